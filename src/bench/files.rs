//! Results, reports and tunings as files.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use super::{Report, Results, Tuning};
use crate::output::{Door, NewFolder, Place};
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

/// The folder that a [`Report`] goes into, as `report.json` and `report.md`.
pub struct ReportFolder {
    inputs: Vec<PathBuf>,
    force: bool,
    path: PathBuf,
}

impl ReportFolder {
    const FILES: [&str; 2] = ["report.json", "report.md"];

    /// Refuses a folder that cannot take a report, before any time is spent on one. `force` allows an earlier report
    /// to be replaced, but never one of the `inputs`.
    pub fn new(path: &Path, inputs: Vec<PathBuf>, force: bool) -> Result<Self> {
        let folder = Self { inputs, force, path: path.to_owned() };
        folder.claim().map(|_| folder)
    }

    /// Writes both files, or neither. A later call replaces them.
    pub fn write(&mut self, report: &Report) -> Result<()> {
        let (mut folder, [json, markdown]) = (self.claim()?, Self::FILES.map(Path::new));
        folder.add(json, |file| file.write_all(&serde_json::to_vec_pretty(report)?))?;
        folder.add(markdown, |file| file.write_all(report.to_markdown().as_bytes()))?;
        folder.commit()?;
        self.force = true;
        Ok(())
    }

    fn claim(&self) -> Result<NewFolder> {
        let folder = Door::new(self.inputs.clone(), self.force).claim_folder(&self.path)?;
        Self::FILES.iter().try_for_each(|name| folder.check(name.as_ref())).map(|()| folder)
    }
}
