//! What a second domain or further tasks were worth: the same model, trained without them.

use std::ops::ControlFlow;

use serde::Serialize;

use super::phase::judge;
use super::setup::Setup;
use super::split::Rows;
use crate::gpu::Gpu;
use crate::model::Model;
use crate::network::DeviceWeights;
use crate::recipe::TrainSettings;
use crate::run::{Event, Monitor};
use crate::{Error, Result};

/// A model beside its twin, which had the same start and settings but only its own task's source data.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    /// The task, whose held-out rows are measured, or `target` for the target domain.
    pub name: String,
    /// The model's loss.
    pub loss: f64,
    /// The twin's.
    pub loss_alone: f64,
    /// A classifier's accuracy.
    pub accuracy: Option<f64>,
    /// The twin's.
    pub accuracy_alone: Option<f64>,
}

impl Comparison {
    /// Trains the twin of `model`, and measures both on `rows`.
    pub(super) fn make(
        name: &str,
        (model, setup, settings): (&Model, &Setup, &TrainSettings),
        rows: Option<&Rows>,
        gpu: &Gpu,
        monitor: &dyn Monitor,
    ) -> Result<Self> {
        let measure = |weights: &DeviceWeights| {
            judge(model, weights, rows)?.ok_or_else(|| Error::Report("there are no labelled rows to judge by".into()))
        };
        if model.recipe().pretrain.is_some() {
            return Err(Error::Report("it would take a second pre-training".into()));
        }
        let together = measure(&DeviceWeights::of(gpu, model)?)?;
        let mut twin = setup.training.lesson(&setup.model)?.trainer(gpu, setup.model.weights(), settings)?;
        let (steps, epochs) = (twin.total_steps(), settings.epochs);
        monitor.event(Event::Phase { name: &format!("baseline for {name}"), step: 0, steps, epochs });
        twin.advance(steps, |report| {
            monitor.event(Event::Step(report));
            if monitor.wants_stop() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        if twin.step() < steps {
            return Err(Error::Interrupted);
        }
        let alone = measure(twin.weights())?;
        let (loss, accuracy) = (together.loss, together.accuracy);
        Ok(Self { name: name.into(), loss, loss_alone: alone.loss, accuracy, accuracy_alone: alone.accuracy })
    }
}
