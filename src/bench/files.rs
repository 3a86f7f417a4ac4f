//! Results and tunings as JSON files.

use std::io::ErrorKind;
use std::path::Path;

use serde::de::DeserializeOwned;

use super::{Results, Tuning};
use crate::{Error, Result, atomic};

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
        std::fs::create_dir_all(atomic::parent(path)).map_err(Error::io(path))?;
        atomic::write(path, &serde_json::to_vec_pretty(self).map_err(|error| Error::io(path)(error.into()))?)
    }
}
