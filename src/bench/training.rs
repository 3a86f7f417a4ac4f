//! A training step as a workload, checked against the host's loss, gradients and update.

use std::cell::Cell;
use std::sync::Arc;

use super::Mode;
use super::host::{Gradients, Network};
use super::inference::Inference;
use super::rows::Rows;
use super::runner::{Runner, wrong};
use crate::gpu::{Gpu, Memory, Program};
use crate::model::Model;
use crate::network::{DeviceWeights, Feed};
use crate::nn::Entry;
use crate::recipe::{Loss, Optimizer, Precision, Regularisers, TrainSettings};
use crate::stack::{InitContext, LayerTraining};
use crate::train::{Objective, Reconstruction, StepOptions, Stepper, TrainingState};
use crate::{Error, Result, Weights};

/// The most multiply-adds in the forward pass of an example that the host takes a whole step on.
const MAX_HOST_WORK: usize = 2_000_000_000;
/// Under f16, steps are skipped until the loss scale has fallen far enough. It reaches its floor within this many.
const MAX_SKIPPED_STEPS: usize = 24;
/// Adam's `1 - beta1` and epsilon.
const FIRST_DECAY: f64 = 0.1;
const EPSILON: f64 = 1e-8;

pub(super) struct Training<'a> {
    model: &'a Model,
    mode: Mode,
    gpu: Gpu,
    stepper: Stepper,
    /// The weights before the first step.
    initial: Weights,
    rows: Rows,
    steps: Cell<u64>,
}

impl<'a> Training<'a> {
    pub fn new(gpu: &Gpu, model: &'a Model, mode: Mode) -> Result<Self> {
        let (layers, (weights, objective, settings)) = (model.architecture(), method(gpu, model, mode)?);
        let mut shapes = vec![layers.input, layers.output()];
        shapes.dedup();
        let feeds = Vec::from_iter(shapes.iter().copied().map(Feed::floats));
        // The number of steps is not known yet, so a schedule stays at its start.
        let options = StepOptions { total_steps: u32::MAX.into(), skips_non_finite: false };
        let stepper = Stepper::new(&weights, objective, &feeds, &settings, options)?;
        let slice_rows = stepper.slices(settings.batch_size).map(|slice| slice.rows).max().unwrap_or(1);
        let rows = Rows::new(layers, &shapes, slice_rows, settings.seed)?;
        for (feed, (_, name)) in stepper.feeds().iter().enumerate() {
            stepper.memory().write(name, &rows.values(feed))?;
        }
        let initial = if mode == Mode::Pretraining { weights.download()? } else { model.weights().clone() };
        Ok(Self { model, mode, gpu: gpu.clone(), stepper, initial, rows, steps: Cell::new(0) })
    }

    fn settings(&self) -> &TrainSettings {
        &self.model.recipe().train
    }

    /// The host's loss and gradients, unless the step has chance, penalties or batch statistics in it, or is too large.
    fn on_host(&self) -> Result<Option<(f64, Gradients)>> {
        let (layers, settings) = (self.model.architecture(), self.settings());
        let is_comparable = self.mode == Mode::Training
            && settings.regularisers == Regularisers::default()
            && settings.loss != Loss::Custom
            && layers.multiplications(Entry::Reconstruct) <= MAX_HOST_WORK as f64;
        let network = if is_comparable { Network::new(layers, self.model.weights())? } else { None };
        let Some(network) = network.filter(Network::trains_as_it_infers) else { return Ok(None) };
        let examples = self.rows.examples().enumerate().map(|(example, (input, target))| {
            let all_rows = self.stepper.slices(settings.batch_size).flat_map(|slice| &self.rows.order[..slice.rows]);
            (input, target, all_rows.filter(|&&other| other == example).count() as f64 / settings.batch_size as f64)
        });
        Ok(Some(network.loss_and_gradients(settings.loss, examples)))
    }

    fn check_running(&self) -> Result<()> {
        match self.stepper.outcome()?.halted {
            true => Err(Error::NonFinite { step: self.stepper.state()?.steps.into() }),
            false => Ok(()),
        }
    }

    fn check_loss(&self, wanted: f64) -> Result<()> {
        let got = f64::from(self.stepper.outcome()?.loss);
        let tolerance = if self.settings().precision == Precision::F16 { 1e-2 } else { 1e-4 };
        if (got - wanted).abs() <= tolerance * wanted.abs() {
            return Ok(());
        }
        Err(wrong(&self.gpu, format_args!("the first step's loss is {got:.6}, and the host's {wanted:.6}")))
    }

    /// Checks the forward pass of one example, in place of a step that the host cannot take.
    fn check_forward_pass(&self) -> Result<String> {
        let mut inference = Inference::new(&self.gpu, self.model, 1)?;
        inference.run(1)?;
        inference.check_first_step()
    }

    /// The state after the first step that is not skipped. It must have changed the weights.
    fn first_update(&self) -> Result<TrainingState> {
        for _ in 0..MAX_SKIPPED_STEPS {
            if self.stepper.outcome()?.applied {
                break;
            }
            self.run(1)?;
        }
        self.check_running()?;
        let state = self.stepper.state()?;
        if state.weights == self.initial && self.settings().learning_rate > 0.0 {
            return Err(wrong(&self.gpu, "a step leaves the weights as they were"));
        }
        Ok(state)
    }

    /// Checks Adam's first update. Returns the largest relative error of a tensor's gradient.
    fn check_adam(&self, state: &TrainingState, gradients: &Gradients) -> Result<f64> {
        let settings = self.settings();
        // One `relu` or maximum that rounding tips the other way changes a gradient by a few percent.
        let tolerance = if settings.precision == Precision::F16 { 0.25 } else { 0.05 };
        // A gradient that cancels out is left with the rounding errors of the others.
        let floor = 1e-4 * norm(gradients.values().flatten().copied()) + f64::MIN_POSITIVE;
        let warmth = (f64::from(state.steps) / (settings.warmup_steps as f64).max(1.0)).min(1.0);
        let (rate, mut worst) = (f64::from(settings.learning_rate) * warmth, 0f64);
        for (name, wanted) in gradients {
            // The first moment holds the gradient without f16's loss scale.
            let moment = state.moments[&format!("{name}.first_moment")].values();
            let got = || moment.iter().map(|&value| f64::from(value) / FIRST_DECAY);
            let error = norm(got().zip(wanted).map(|(got, wanted)| got - wanted));
            let error = error / norm(wanted.iter().copied()).max(floor);
            if error.is_nan() || error > tolerance {
                let percent = 100.0 * error;
                return Err(wrong(&self.gpu, format_args!("the gradient of `{name}` is {percent:.0}% off the host's")));
            }
            worst = worst.max(error);

            let changes = self.initial[name].values().iter().zip(state.weights[name].values());
            let is_right = |(gradient, (&before, &after)): (f64, (&f32, &f32))| {
                let wanted = f64::from(before) - rate * gradient / (gradient.abs() + EPSILON);
                (f64::from(after) - wanted).abs() <= 1e-2 * rate + 1e-6 * wanted.abs()
            };
            if !got().zip(changes).all(is_right) {
                return Err(wrong(&self.gpu, format_args!("the first step does not move `{name}` as Adam does")));
            }
        }
        Ok(worst)
    }
}

impl Runner for Training<'_> {
    fn memory(&self) -> &Memory {
        self.stepper.memory()
    }

    fn slices(&self) -> Result<Vec<Vec<&Program>>> {
        let slices = self.stepper.slices(self.settings().batch_size);
        slices.map(|slice| Ok(self.stepper.programs(slice)?.collect())).collect()
    }

    fn steps(&self) -> &Cell<u64> {
        &self.steps
    }

    fn check_first_step(&mut self) -> Result<String> {
        self.check_running()?;
        let Some((loss, gradients)) = self.on_host()? else {
            let outputs = self.check_forward_pass()?;
            return self.first_update().map(|_| format!("{outputs}, and a step changes the weights"));
        };
        self.check_loss(loss)?;
        let (state, settings) = (self.first_update()?, self.settings());
        let is_plain_adam = matches!(settings.optimizer, Optimizer::Adam | Optimizer::AdamW)
            && settings.weight_decay == 0.0
            && settings.clip_norm.is_none();
        if !is_plain_adam {
            return Ok("the loss is the host's, and a step changes the weights".to_owned());
        }
        let error = self.check_adam(&state, &gradients)?;
        Ok(format!("the loss and the update are the host's, and the gradients to within {error:.0e}"))
    }

    fn check_later_steps(&self) -> Result<()> {
        self.check_running()?;
        match (u64::from(self.stepper.state()?.steps), self.steps.get()) {
            (taken, submitted) if taken == submitted => Ok(()),
            (taken, submitted) => Err(wrong(&self.gpu, format_args!("it took {taken} of {submitted} steps"))),
        }
    }
}

/// What a training step changes, what it minimises, and how.
fn method(gpu: &Gpu, model: &Model, mode: Mode) -> Result<(DeviceWeights, Arc<dyn Objective>, TrainSettings)> {
    let settings = &model.recipe().train;
    if mode != Mode::Pretraining {
        let objective = Reconstruction::new(model.architecture(), settings);
        return Ok((DeviceWeights::of(gpu, model)?, Arc::new(objective), settings.clone()));
    }
    let lowest = LayerTraining::of_recipe(model)?.into_iter().next();
    let lowest = lowest.ok_or_else(|| Error::Recipe("the recipe has no [pretrain] table".into()))?;
    let (batch_size, objective) = (settings.batch_size, Arc::new(lowest.objective(model)));
    let input_means = &vec![0.5; lowest.layer.visible().channels()];
    let weights = lowest.upload(gpu, &InitContext { model, batch_rows: batch_size, input_means })?;
    Ok((weights, objective, TrainSettings { batch_size, ..lowest.settings }))
}

fn norm(values: impl Iterator<Item = f64>) -> f64 {
    values.map(|value| value * value).sum::<f64>().sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::inference::tests::tiny_model;

    #[test]
    fn a_dropped_step_a_wrong_gradient_and_a_missing_update_are_refused() {
        let model = tiny_model();
        let mut runner = Training::new(&Gpu::new().unwrap(), &model, Mode::Training).unwrap();
        assert!(runner.check_first_step().unwrap_err().to_string().contains("loss is 0.0"));
        runner.run(1).unwrap();
        runner.check_first_step().unwrap();

        let (state, (_, mut gradients)) = (runner.stepper.state().unwrap(), runner.on_host().unwrap().unwrap());
        let unmoved = TrainingState { weights: runner.initial.clone(), ..state.clone() };
        assert!(runner.check_adam(&unmoved, &gradients).unwrap_err().to_string().contains("does not move"));
        gradients.get_mut("encoder.0.bias").unwrap().iter_mut().for_each(|value| *value *= 1.1);
        assert!(runner.check_adam(&state, &gradients).unwrap_err().to_string().contains("`encoder.0.bias` is 9%"));
        runner.steps.set(2);
        assert!(runner.check_later_steps().unwrap_err().to_string().contains("took 1 of 2 steps"));
    }
}
