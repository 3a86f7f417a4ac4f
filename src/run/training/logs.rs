//! The files that follow a run step by step: a table, and TensorBoard's events.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::history::{Epoch, History};
use super::steps::{MEASURES, Record};
use super::tensorboard::{self, Times};
use crate::output::Place;
use crate::run::files::{Beside, RunFiles};
use crate::{Error, Result};

/// Lines gather for so long, so that fast steps do not each cost a write.
const FLUSH_EVERY: Duration = Duration::from_secs(1);
/// An event file's name has a number between these.
const EVENTS: [&str; 2] = ["events.out.tfevents.", ".autoenc"];

/// A file that grows by whole lines or records.
struct Log {
    path: PathBuf,
    file: File,
    waiting: Vec<u8>,
}

impl Log {
    fn start(place: &Place, path: PathBuf, bytes: &[u8]) -> Result<Self> {
        Ok(Self { path, file: place.start_log(bytes)?, waiting: Vec::new() })
    }

    fn flush(&mut self) -> Result<()> {
        self.file.write_all(&std::mem::take(&mut self.waiting)).map_err(Error::io(&self.path))
    }
}

/// Both are written anew from the history, which drops what a broken run logged after its last checkpoint.
pub(super) struct Logs {
    phase_names: Vec<String>,
    /// The measures of all phases so far.
    columns: Vec<String>,
    table_place: Place,
    table: Log,
    events: Log,
    flushed: Instant,
}

impl Logs {
    /// `phase` is the one that goes on.
    pub fn new(files: &RunFiles, phase_names: Vec<String>, history: &History, phase: usize) -> Result<Self> {
        let (folder, mut times, mut bytes) = (files.path(Beside::TensorBoard), Times::default(), Vec::new());
        let earlier = event_numbers(&folder);
        if !history.steps.0.is_empty() || !history.epochs.is_empty() {
            earlier.iter().flat_map(|&number| fs::read(event_file(&folder, number))).for_each(|file| times.read(&file));
        }
        tensorboard::start(&mut bytes, &times);
        for (own, measures, record) in finished_records(history, phase) {
            step_event(&mut bytes, name(&phase_names, own), measures, record, &times);
        }
        history.epochs.iter().for_each(|epoch| epoch_event(&mut bytes, name(&phase_names, epoch.phase), epoch, &times));
        // A TensorBoard that is running would go on reading a file that was replaced, so the new one has a later name.
        let number = earlier.last().map_or(0, |last| last.saturating_add(1)).max(tensorboard::now() as u64);
        let path = event_file(&folder, number);
        let events = Log::start(&files.own(&path)?, path, &bytes)?;
        // It gets stuck if the file that it is reading goes, so that one is only emptied.
        for (age, &old) in earlier.range(..number).rev().enumerate() {
            let place = files.own(&event_file(&folder, old))?;
            if age == 0 { place.write(&[]) } else { place.remove() }?;
        }

        let (table_place, (columns, text)) = (files.place(Beside::Steps)?, table(&phase_names, history, phase));
        let table = Log::start(&table_place, files.path(Beside::Steps), &text)?;
        Ok(Self { phase_names, columns, table_place, table, events, flushed: Instant::now() })
    }

    /// Refuses the event files of an earlier run, unless they may be replaced or the run goes on.
    pub fn check_free(files: &RunFiles, resume: bool) -> Result<()> {
        let folder = files.path(Beside::TensorBoard);
        if folder.exists() && !folder.is_dir() {
            return Err(Error::Conflict(format!("{} is a file, not a folder", folder.display())));
        }
        let earlier = event_numbers(&folder).into_iter().filter(|_| !resume);
        earlier.into_iter().try_for_each(|number| files.claim(&event_file(&folder, number)).map(drop))
    }

    /// Gives the table a column for each measure of `phase`, which begins.
    pub fn begin(&mut self, history: &History, phase: usize) -> Result<()> {
        if columns(history) != self.columns {
            let (columns, text) = table(&self.phase_names, history, phase);
            (self.columns, self.table) = (columns, Log::start(&self.table_place, self.table.path.clone(), &text)?);
        }
        Ok(())
    }

    /// Logs the latest record of `phase`: a complete one, or at the phase's `end` one that is not.
    pub fn step(&mut self, history: &History, phase: usize, end: bool) -> Result<()> {
        let Some(steps) = history.steps.0.get(&phase) else { return Ok(()) };
        if let Some(record) = steps.records.last().filter(|record| record.is_complete() != end) {
            let name = name(&self.phase_names, phase);
            line(&mut self.table.waiting, name, &self.columns, &steps.measures, record);
            step_event(&mut self.events.waiting, name, &steps.measures, record, &Times::default());
        }
        if self.flushed.elapsed() >= FLUSH_EVERY { self.flush() } else { Ok(()) }
    }

    pub fn epoch(&mut self, epoch: &Epoch) {
        epoch_event(&mut self.events.waiting, name(&self.phase_names, epoch.phase), epoch, &Times::default());
    }

    pub fn flush(&mut self) -> Result<()> {
        self.flushed = Instant::now();
        self.table.flush().and_then(|()| self.events.flush())
    }
}

fn name(phase_names: &[String], phase: usize) -> &str {
    phase_names.get(phase).map_or("", String::as_str)
}

fn event_file(folder: &Path, number: u64) -> PathBuf {
    folder.join(format!("{}{number:010}{}", EVENTS[0], EVENTS[1]))
}

/// Those of the event files that runs have written in `folder`, or were killed while starting.
fn event_numbers(folder: &Path) -> BTreeSet<u64> {
    let number = |entry: fs::DirEntry| {
        let name = entry.file_name();
        name.to_str()?.trim_start_matches('.').strip_prefix(EVENTS[0])?.split_once(EVENTS[1])?.0.parse().ok()
    };
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(number).collect()
}

/// All but a record that the `current` phase is still adding to, each with its phase and its measures.
fn finished_records(history: &History, current: usize) -> impl Iterator<Item = (usize, &[String], &Record)> {
    history.steps.0.iter().flat_map(move |(&phase, steps)| {
        let finished = steps.records.iter().filter(move |record| phase < current || record.is_complete());
        finished.map(move |record| (phase, &steps.measures[..], record))
    })
}

fn columns(history: &History) -> Vec<String> {
    let mut columns = Vec::from(MEASURES.map(String::from));
    for measure in history.steps.0.values().flat_map(|steps| &steps.measures) {
        if !columns.contains(measure) {
            columns.push(measure.clone());
        }
    }
    columns
}

/// The table's columns, and its text so far.
fn table(phase_names: &[String], history: &History, current: usize) -> (Vec<String>, Vec<u8>) {
    let columns = columns(history);
    let mut text = format!("phase,step,{}\n", columns.join(",")).into_bytes();
    for (phase, measures, record) in finished_records(history, current) {
        line(&mut text, name(phase_names, phase), &columns, measures, record);
    }
    (columns, text)
}

fn line(text: &mut Vec<u8>, phase: &str, columns: &[String], measures: &[String], record: &Record) {
    text.extend(format!("{phase},{}", record.step).bytes());
    for column in columns {
        let value = measures.iter().position(|measure| measure == column).map(|at| record.values[at]);
        text.push(b',');
        text.extend(value.filter(|value| !value.is_nan()).map(|value| value.to_string()).unwrap_or_default().bytes());
    }
    text.push(b'\n');
}

fn step_event(file: &mut Vec<u8>, phase: &str, measures: &[String], record: &Record, times: &Times) {
    let tags = measures.iter().map(|measure| format!("{phase}/{measure}"));
    tensorboard::scalars(file, record.step, tags.zip(record.values.iter().copied()), times);
}

fn epoch_event(file: &mut Vec<u8>, phase: &str, epoch: &Epoch, times: &Times) {
    let values = epoch.measures().filter_map(|(measure, value)| Some((format!("{phase}/epoch_{measure}"), value?)));
    tensorboard::scalars(file, epoch.number as u64, values, times);
}
