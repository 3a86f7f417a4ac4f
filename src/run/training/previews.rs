//! The pictures that are drawn again and again while a run trains.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::{Duration, Instant};

use super::history::History;
use super::reports::outputs;
use super::setup::Setup;
use crate::model::Model;
use crate::network::{Autoencoder, DeviceWeights};
use crate::report::{LinePlot, Picture, smoothed};
use crate::run::files::{Beside, RunFiles};
use crate::{Error, Result};

/// After drawing, a run trains at least so many times as long before it draws again.
const PAUSE: u32 = 50;
/// A PNG text chunk, after the header, by which a resumed run tells its previews from a user's pictures.
const MARK: &[u8] = b"tEXtComment\0autoenc preview";
const HEADER_BYTES: usize = 33;

pub(super) struct Previews<'a> {
    files: &'a RunFiles,
    /// The run whose reconstructions are shown, unless there are several tasks.
    setup: Option<&'a Setup>,
    interval: Duration,
    drawn: Instant,
    wait: Duration,
}

impl<'a> Previews<'a> {
    pub fn new(files: &'a RunFiles, setup: Option<&'a Setup>, interval: Duration) -> Self {
        Self { files, setup, interval, drawn: Instant::now(), wait: interval }
    }

    pub fn are_due(&self) -> bool {
        self.drawn.elapsed() >= self.wait
    }

    /// Replaces the loss `curve`, and the reconstructions if the `weights` are those of the whole `model`.
    ///
    /// What cannot be drawn is passed over: the reports at the run's end tell why.
    pub fn draw(&mut self, curve: impl FnOnce() -> Result<Picture>, model: &Model, weights: Option<&DeviceWeights>) {
        let started = Instant::now();
        let write = |file, picture: Result<Picture>| self.files.place(file)?.write(&marked(&picture?.png()?));
        let _ = write(Beside::Loss, curve());
        let shows_outputs = model.recipe().has_decoder() && model.preprocessing().output().vocabulary.is_none();
        if let Some((setup, weights)) = self.setup.zip(weights).filter(|_| shows_outputs) {
            let (network, rows) = (Autoencoder::with_weights(model, weights), setup.held_out.as_ref());
            let picture = outputs(&network.in_model_units(), model, rows.unwrap_or(&setup.training));
            let _ = write(Beside::Reconstructions, picture);
        }
        (self.drawn, self.wait) = (Instant::now(), self.interval.max(started.elapsed() * PAUSE));
    }
}

fn marked(png: &[u8]) -> Vec<u8> {
    let [length, checksum] = [MARK.len() as u32 - 4, crc32fast::hash(MARK)].map(u32::to_be_bytes);
    [&png[..HEADER_BYTES], &length, MARK, &checksum, &png[HEADER_BYTES..]].concat()
}

pub(super) fn is_preview(path: &Path) -> bool {
    let mut start = [0; HEADER_BYTES + 4 + MARK.len()];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start.ends_with(MARK)
}

/// The loss of `phase` by step, with the held-out loss at the end of each epoch of so many `steps`.
pub(super) fn curve_by_step(title: &str, history: &History, phase: usize, steps: u64) -> Result<Picture> {
    let training = history.steps.losses(phase);
    if training.len() < 2 {
        return Err(Error::Report("it takes two steps to make one".into()));
    }
    let epochs = history.of(phase).iter();
    let held_out = epochs.filter_map(|epoch| Some(((epoch.number as u64 * steps) as f64, epoch.held_out_loss?.into())));
    LinePlot::new(title, "step", "loss").line("training", smoothed(&training)).line("held out", held_out).draw()
}
