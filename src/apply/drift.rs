//! Learning from a stream, and noticing when it changes.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use serde::Serialize;

use super::{anomalies, auroc};
use crate::data::{Dataset, Subset};
use crate::gpu::Gpu;
use crate::model::{Model, UsualErrors};
use crate::network::Autoencoder;
use crate::recipe::{Schedule, TrainSettings};
use crate::train::{Lesson, Trainer};
use crate::{Error, Random, Result};

/// Sets the order of a window's rows apart from every other use of the seed.
const PASSES: u64 = u64::from_be_bytes(*b"stream\0\0");
/// A shift is so many standard errors of the rank statistic, and large enough to matter however long the windows are.
const SURE: f64 = 4.0;
const LEAST_EFFECT: f64 = 0.15;
/// With fewer rows, not even a complete change would be sure.
const LEAST_WINDOW: usize = 16;
/// The order of all passes is held in memory.
const MOST_ROWS: usize = 1 << 28;

/// The way in which errors have moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Shift {
    /// The data has become less like what the model knew.
    Rose,
    /// It has become more like what the starting model knew.
    Fell,
}

/// Some consecutive rows of a stream. Their errors are taken before the model learns from them.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Window {
    /// Its rows.
    pub rows: Range<usize>,
    /// Their mean [anomaly score](super::Anomaly::score) under the model that has learnt from all earlier rows.
    pub error: f64,
    /// The same under the starting model.
    pub error_without_learning: f64,
    /// Whether the data changed here.
    pub shift: Option<Shift>,
}

/// Takes a model through data in its order, window by window: first measuring, then learning.
///
/// A shift is reported when the starting model's errors leave their level since the last shift, or the learning
/// model's rise above the window before. The first test sees slow drift, which learning hides; the second sees a
/// change between two kinds of data that are equally strange to the starting model.
pub struct Stream {
    start: Autoencoder,
    trainer: Trainer,
    data: Arc<dyn Dataset>,
    /// The windows to come, last first, each with the step at which it has been learnt.
    windows: Vec<(Range<usize>, u64)>,
    level: Vec<f32>,
    latest: Vec<f32>,
}

impl Stream {
    /// Prepares windows of `window` rows; the last takes the rest. Each is gone over `settings.epochs` times, at a
    /// constant rate.
    pub fn new(
        gpu: &Gpu,
        model: &Model,
        data: Arc<dyn Dataset>,
        window: usize,
        settings: &TrainSettings,
    ) -> Result<Self> {
        if model.preprocessing().input.series.is_some() {
            let mend = "score the new rows to see their drift, and train from this model to learn them";
            return Err(Error::Model(format!("a model of a time series does not follow a stream; {mend}")));
        }
        if window.min(data.len()) < LEAST_WINDOW {
            return Err(Error::Data(format!("a window and a stream need at least {LEAST_WINDOW} rows")));
        }
        if model.architecture().head.is_some() || model.preprocessing().target.is_some() {
            return Err(Error::Model(
                "only a model that reconstructs its input, with no head, can follow a stream".into(),
            ));
        }
        if settings.epochs == 0 || settings.epochs.saturating_mul(data.len()) > MOST_ROWS {
            return Err(Error::Limit(format!("`epochs` times the stream's rows must be from 1 to {MOST_ROWS}")));
        }
        let batch_size = settings.batch_size.clamp(1, window.min(data.len()));
        let (count, mut random) = ((data.len() / window).max(1), Random::new(settings.seed, PASSES));
        let (mut order, mut windows) = (Vec::new(), Vec::new());
        for number in 0..count {
            let rows = number * window..if number + 1 == count { data.len() } else { (number + 1) * window };
            // Whole batches, so that no step sees rows that are yet to be measured.
            let end = order.len() + (settings.epochs * rows.len()).next_multiple_of(batch_size);
            while order.len() < end {
                let start = order.len();
                order.extend(rows.clone());
                random.shuffle(&mut order[start..]);
            }
            order.truncate(end);
            windows.push((rows, (end / batch_size) as u64));
        }
        windows.reverse();
        let once =
            TrainSettings { batch_size, epochs: 1, shuffle: false, schedule: Schedule::Constant, ..settings.clone() };
        let lesson = Lesson::reconstruction(model, data.clone(), None)?;
        let lesson = Lesson { data: vec![Arc::new(Subset::new(lesson.data[0].clone(), order)?)], ..lesson };
        let usual =
            model.usual_errors().filter(|_| scores_rows(model)).map_or_else(Vec::new, |usual| usual.scores().into());
        let (start, trainer) = (Autoencoder::new(gpu, model)?, lesson.trainer(gpu, model.weights(), &once)?);
        Ok(Self { start, trainer, data, windows, level: usual.clone(), latest: usual })
    }

    /// Measures and learns the next window, if there is one.
    pub fn advance(&mut self) -> Result<Option<Window>> {
        let Some((rows, learnt)) = self.windows.pop() else { return Ok(None) };
        let examples = Subset::new(self.data.as_ref(), rows.clone().collect())?;
        let scores = |network: &Autoencoder| {
            Result::Ok(Vec::from_iter(anomalies(network, &examples, None)?.iter().map(|anomaly| anomaly.score)))
        };
        let unchanged = scores(&self.start)?;
        let learning = scores(&Autoencoder::with_weights(self.start.model(), self.trainer.weights()))?;
        let rise = shift(&self.latest, &learning).filter(|&shift| shift == Shift::Rose);
        let shift = shift(&self.level, &unchanged).or(rise);
        let mean = |scores: &[f32]| scores.iter().copied().map(f64::from).sum::<f64>() / scores.len() as f64;
        let window = Window { rows, error: mean(&learning), error_without_learning: mean(&unchanged), shift };
        if shift.is_some() || self.level.len() < LEAST_WINDOW {
            self.level = unchanged;
        }
        self.latest = learning;
        self.trainer.advance(learnt, |_| ControlFlow::Continue(()))?;
        Ok(Some(window))
    }

    /// The model as it stands. Its usual errors are the latest window's, so a later stream goes on from them.
    pub fn model(&self) -> Result<Model> {
        let model = self.start.model().with_weights(self.trainer.state()?.weights)?;
        let usual = UsualErrors::new(self.latest.iter().copied()).ok().filter(|_| scores_rows(&model));
        Ok(model.with_usual_errors(usual))
    }
}

/// Whether a model's usual errors are those of rows, and not of whole images, which a stream cuts up.
fn scores_rows(model: &Model) -> bool {
    model.recipe().train.score_patch.is_none() || !model.preprocessing().input.patches
}

/// The Mann-Whitney test, which asks nothing of the errors' distribution.
pub(super) fn shift(before: &[f32], now: &[f32]) -> Option<Shift> {
    let (effect, [m, n]) = (auroc(before, now)? - 0.5, [before.len() as f64, now.len() as f64]);
    let standard_error = ((m + n + 1.0) / (12.0 * m * n)).sqrt();
    (effect.abs() > LEAST_EFFECT.max(SURE * standard_error)).then_some(if effect > 0.0 {
        Shift::Rose
    } else {
        Shift::Fell
    })
}
