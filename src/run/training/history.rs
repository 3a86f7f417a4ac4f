//! The losses of each epoch: their file, their form in a checkpoint, and what early stopping makes of them.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::steps::Steps;
use crate::run::files::{Beside, RunFiles};
use crate::train::Judgement;
use crate::{Array, Error, Result};

/// The losses of one epoch, each summed over an example's values and averaged over examples.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Epoch {
    /// The phase of the run that it belongs to, from 0.
    pub phase: usize,
    /// Its number in that phase, from 1.
    pub number: usize,
    /// The loss on the training rows, as their batches met it.
    pub training_loss: f32,
    /// The loss on the held-out rows at its end.
    pub held_out_loss: Option<f32>,
    /// Their squared error.
    pub held_out_squared_error: Option<f32>,
    /// The share of them that a classifier gets right.
    pub held_out_accuracy: Option<f32>,
}

impl Epoch {
    fn held_out(&self) -> [Option<f32>; 3] {
        [self.held_out_loss, self.held_out_squared_error, self.held_out_accuracy]
    }

    /// Its values, under the names of their columns.
    pub(super) fn measures(&self) -> impl Iterator<Item = (&'static str, Option<f32>)> {
        let names = MetricsFile::HEADER.trim_end().split(',').skip(2);
        names.zip([Some(self.training_loss)].into_iter().chain(self.held_out()))
    }
}

/// The epochs and the steps of all phases, in order.
#[derive(Clone, Debug, Default)]
pub(super) struct History {
    pub epochs: Vec<Epoch>,
    pub steps: Steps,
}

impl History {
    const COLUMNS: usize = 5;

    /// Adds the next epoch of `phase`.
    pub fn push(&mut self, phase: usize, training_loss: f32, held_out: Option<Judgement>) -> Epoch {
        let measure = |field: fn(Judgement) -> Option<f64>| held_out.and_then(field).map(|value| value as f32);
        let epoch = Epoch {
            phase,
            number: self.of(phase).len() + 1,
            training_loss,
            held_out_loss: measure(|found| Some(found.loss)),
            held_out_squared_error: measure(|found| found.squared_error),
            held_out_accuracy: measure(|found| found.accuracy),
        };
        self.epochs.push(epoch);
        epoch
    }

    pub fn of(&self, phase: usize) -> &[Epoch] {
        let start = |phase| self.epochs.partition_point(|epoch| epoch.phase < phase);
        &self.epochs[start(phase)..start(phase.saturating_add(1))]
    }

    /// The number of the first epoch of `phase` with the lowest held-out loss.
    pub fn best(&self, phase: usize) -> Option<usize> {
        let losses = self.of(phase).iter().filter_map(|epoch| Some((epoch.held_out_loss?, epoch.number)));
        losses.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, number)| number)
    }

    /// A tensor keeps every bit, and does not count towards the limit on a file's header.
    pub fn to_array(&self) -> Result<Array> {
        let rows = self.epochs.iter().flat_map(|epoch| {
            let [loss, error, accuracy] = epoch.held_out().map(|x| x.unwrap_or(f32::NAN));
            [epoch.phase as f32, epoch.training_loss, loss, error, accuracy]
        });
        Array::new([self.epochs.len(), Self::COLUMNS], rows.collect())
    }

    pub fn from_array(array: &Array) -> Option<Self> {
        let mut history = Self::default();
        for &[phase, training_loss, held_out @ ..] in array.values().as_chunks::<{ Self::COLUMNS }>().0 {
            history.epochs.last().is_none_or(|last| last.phase <= phase as usize).then_some(())?;
            let [loss, squared_error, accuracy] = held_out.map(|value| (!value.is_nan()).then_some(f64::from(value)));
            history.push(phase as usize, training_loss, loss.map(|loss| Judgement { loss, squared_error, accuracy }));
        }
        Some(history)
    }
}

/// The CSV file with a line for each epoch.
pub(super) struct MetricsFile {
    path: PathBuf,
    file: File,
    phase_names: Vec<String>,
}

impl MetricsFile {
    const HEADER: &str = "phase,epoch,training_loss,held_out_loss,held_out_squared_error,held_out_accuracy\n";

    /// Whether the file at `path` is one that a run wrote.
    pub fn is_at(path: &Path) -> bool {
        starts_with(path, "phase,epoch,training_loss,held_out_loss,")
    }

    /// Writes the file anew, which drops the epochs that a broken run logged after its last checkpoint.
    pub fn new(files: &RunFiles, phase_names: Vec<String>, history: &History) -> Result<Self> {
        let mut text = String::from(Self::HEADER);
        text.extend(history.epochs.iter().map(|epoch| line(&phase_names, epoch)));
        let file = files.place(Beside::Metrics)?.start_log(text.as_bytes())?;
        Ok(Self { path: files.path(Beside::Metrics), file, phase_names })
    }

    pub fn append(&mut self, epoch: &Epoch) -> Result<()> {
        self.file.write_all(line(&self.phase_names, epoch).as_bytes()).map_err(Error::io(&self.path))
    }
}

pub(super) fn starts_with(path: &Path, text: &str) -> bool {
    let mut start = vec![0; text.len()];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == text.as_bytes()
}

fn line(phase_names: &[String], epoch: &Epoch) -> String {
    let phase = phase_names.get(epoch.phase).map_or("", String::as_str);
    let [loss, error, accuracy] =
        epoch.held_out().map(|value| value.map(|value| value.to_string()).unwrap_or_default());
    format!("{phase},{},{},{loss},{error},{accuracy}\n", epoch.number, epoch.training_loss)
}
