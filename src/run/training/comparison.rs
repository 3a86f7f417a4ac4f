//! What a second domain or further tasks were worth: the same model, trained without them.

use std::ops::ControlFlow;

use serde::Serialize;

use super::phase::judge;
use super::setup::Setup;
use super::skipping::attempt;
use super::tasks::TaskList;
use crate::gpu::Gpu;
use crate::model::Model;
use crate::network::DeviceWeights;
use crate::run::{Event, Monitor};
use crate::train::Rows;
use crate::{Error, Result};

/// A model beside its twin, which had the same start, settings and number of steps, but only its own task's source data.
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

/// Trains the twins of a run's models.
pub(super) struct Twins<'a> {
    pub gpu: &'a Gpu,
    pub monitor: &'a dyn Monitor,
    pub setups: &'a [Setup],
    /// The epoch whose weights the run kept, under early stopping.
    pub best_epoch: Option<usize>,
}

impl Twins<'_> {
    /// A comparison for each of the `tasks`, or for a target domain. Other runs have none.
    pub fn compare(&self, tasks: Option<&TaskList>, models: &[Model], skipped: &mut Vec<String>) -> Vec<Comparison> {
        let mut comparisons = Vec::new();
        for (number, (model, setup)) in models.iter().zip(self.setups).enumerate() {
            let (name, rows, why_none) = match (tasks, &setup.target) {
                (Some(list), _) => (
                    &*list.tasks[number].name,
                    setup.held_out.as_ref(),
                    "no labelled rows are held out, as `--set validation_split=0.1` would do",
                ),
                (_, Some((rows, _))) => ("target", Some(rows), "it has no labels of its own"),
                _ => continue,
            };
            let comparison =
                self.compare_one(name, (model, setup), rows).and_then(|it| it.ok_or(Error::Report(why_none.into())));
            comparisons.extend(attempt(skipped, &format!("The comparison for {name}"), comparison));
        }
        comparisons
    }

    fn compare_one(
        &self,
        name: &str,
        (model, setup): (&Model, &Setup),
        rows: Option<&Rows>,
    ) -> Result<Option<Comparison>> {
        if model.recipe().pretrain.is_some() {
            return Err(Error::Report("it would take a second pre-training".into()));
        }
        let Some(together) = judge(model, &DeviceWeights::of(self.gpu, model)?, rows)? else { return Ok(None) };
        let settings = &self.setups[0].model.recipe().train;
        let lesson = setup.training.lesson(&setup.model)?.repeated_to(self.rows_in_epoch()?);
        let mut twin = lesson.trainer(self.gpu, setup.model.weights(), settings)?;
        let epochs = self.best_epoch.unwrap_or(settings.epochs);
        let steps = twin.steps_per_epoch() * epochs as u64;
        self.monitor.event(Event::Phase { name: &format!("baseline for {name}"), step: 0, steps, epochs });
        twin.advance(steps, |report| {
            self.monitor.event(Event::Step(report));
            if self.monitor.wants_stop() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        if twin.step() < steps {
            return Err(Error::Interrupted);
        }
        Ok(judge(model, twin.weights(), rows)?.map(|alone| Comparison {
            name: name.into(),
            loss: together.loss,
            loss_alone: alone.loss,
            accuracy: together.accuracy,
            accuracy_alone: alone.accuracy,
        }))
    }

    /// Those of the longest task or domain.
    fn rows_in_epoch(&self) -> Result<usize> {
        self.setups.iter().try_fold(0, |most: usize, setup| {
            let target = setup.target.as_ref().map_or(0, |(rows, _)| rows.len());
            Ok(most.max(target).max(setup.training.lesson(&setup.model)?.rows()))
        })
    }
}
