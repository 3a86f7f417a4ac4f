//! Results and tunings as JSON files.

use std::io::ErrorKind;
use std::path::Path;

use serde::de::DeserializeOwned;

use super::{Results, Tuning};
use crate::output::{Door, Place};
use crate::{Error, Result};

fn read_json<T: DeserializeOwned>(path: &Path, what: &str) -> Result<T> {
    // A shell may have saved standard output as UTF-16, or with a byte-order mark.
    let text = encoding_rs_io::DecodeReaderBytes::new(std::fs::File::open(path).map_err(Error::io(path))?);
    serde_json::from_reader(std::io::BufReader::new(text))
        .map_err(|error| Error::Data(format!("{} is not {what}: {error}", path.display())))
}

impl Results {
    /// Reads what `autoenc bench --json` printed.
    pub fn load(path: &Path) -> Result<Self> {
        read_json(path, "the output of `autoenc bench --json`")
    }
}

impl Tuning {
    /// Reads a tuning file. If there is none, nothing is tuned.
    pub fn load(path: &Path) -> Result<Self> {
        match read_json(path, "a tuning file (deleting it does no harm)") {
            Err(Error::Io { cause, .. }) if cause.kind() == ErrorKind::NotFound => Ok(Self::default()),
            result => result,
        }
    }

    /// Writes the file atomically, making its folder if need be.
    pub fn save(&self, path: &Path) -> Result<()> {
        self.write(&Door::new([], true).claim(path)?)
    }

    /// Reads the file, applies `change` and writes it back. Nobody else can write it meanwhile.
    pub fn update<T>(path: &Path, change: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let place = Door::new([], true).claim(path)?;
        let mut tuning = Self::load(place.real())?;
        let result = change(&mut tuning)?;
        tuning.write(&place).map(|()| result)
    }

    fn write(&self, place: &Place) -> Result<()> {
        place.write(&serde_json::to_vec_pretty(self).map_err(|error| Error::io(place.real())(error.into()))?)
    }
}
