//! Whole steps of a model, on random data that is already on the device.

use std::fmt;
use std::time::Instant;

use super::inference::Inference;
use super::runner::Runner;
use super::timing::Pace;
use super::training::Training;
use super::{DispatchTime, Measurement, Results};
use crate::gpu::Gpu;
use crate::model::Model;
use crate::recipe::{Precision, Recipe};
use crate::{Error, Pair, Random, Result, Shape, Weights};

/// For a recipe that leaves its input to the data.
const USUAL_INPUT: Shape = Shape::image(1, 28, 28);
/// Scales the last weights of a residual branch, so that a chain of them keeps its values of order 1.
const BRANCH_GAIN: f32 = 0.3;
/// Biases are drawn up to this size, since a check could not miss those of zero.
const BIAS: f32 = 0.05;

/// What a step does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Forward, backward and the optimiser's update.
    Training,
    /// The same for the lowest layer, as the recipe's `[pretrain]` table trains it.
    Pretraining,
    /// From the input to the output.
    Inference,
}

/// How a workload is timed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timing {
    /// The number of timed steps. Without one, there are as many as fill `seconds`, and at least three.
    pub steps: Option<usize>,
    /// See `steps`.
    pub seconds: f64,
    /// Whether each dispatch is timed too.
    pub profile: bool,
    /// Whether inference is also timed from an array on the host to an array on the host.
    pub round_trip: bool,
}

impl Default for Timing {
    fn default() -> Self {
        Self { steps: None, seconds: 2.0, profile: false, round_trip: false }
    }
}

/// A model to time, at its recipe's batch size and precision.
#[derive(Clone, Debug)]
pub struct Workload {
    name: String,
    model: Model,
    mode: Mode,
}

impl Workload {
    /// The built-in recipes that are the standard workloads of training.
    pub const TRAINING: [&str; 3] = ["deep", "conv", "unpool"];
    /// Those of inference.
    pub const INFERENCE: [&str; 3] = ["oidn", "oidn-small", "taesd"];

    /// `name` labels the results. Without an `input` in the recipe, the examples are 28 by 28 grey images.
    ///
    /// A recipe that only pre-trains is timed doing that. A classifier is refused, since random data has no labels.
    pub fn new(name: &str, recipe: Recipe, mode: Mode) -> Result<Self> {
        if recipe.classifier.is_some() {
            return Err(Error::Recipe(format!("`{name}` is a classifier; only autoencoders and stacks are timed")));
        }
        let only_pretrains = recipe.pretrain.is_some() && recipe.train.epochs == 0;
        let mode = if mode == Mode::Training && only_pretrains { Mode::Pretraining } else { mode };
        let input = recipe.model.input.unwrap_or(USUAL_INPUT);
        Ok(Self { name: name.to_owned(), model: random_model(recipe, input)?, mode })
    }

    /// The `[height, width]` at which [inference](Self::INFERENCE) is timed on `gpu`, unless another is asked for.
    pub fn usual_size(gpu: &Gpu) -> Pair {
        if gpu.target().is_software { [192, 256] } else { [1080, 1920] }
    }

    /// The same for an output of this `[height, width]`, or of the next larger one that the layers can give.
    pub fn with_size(&self, size: Pair) -> Result<Self> {
        if !self.model.architecture().takes_any_size() {
            return Err(Error::Recipe(format!("`{}` is not fully convolutional, so it has one size only", self.name)));
        }
        if size.iter().any(|&side| side == 0 || side > i32::MAX as usize) {
            return Err(Error::Limit(format!("there is no image of {}x{}", size[1], size[0])));
        }
        let own = self.model.architecture();
        let layers = own.fitted_to(own.input.with_size(own.input_size_for(size)))?.unpadded();
        let (mut recipe, [height, width]) = (self.model.recipe().clone(), layers.output().size().unwrap_or(size));
        recipe.model.input = Some(layers.input);
        Self::new(&format!("{} {width}x{height}", self.name), recipe, self.mode)?.with_weights(self.model.weights())
    }

    /// The same with these weights in place of random ones.
    pub fn with_weights(self, weights: &Weights) -> Result<Self> {
        Ok(Self { model: self.model.with_weights(weights.clone())?, ..self })
    }

    /// The `[height, width]` of its output, if that is an image.
    pub fn size(&self) -> Option<Pair> {
        self.model.architecture().output().size()
    }

    /// Times `steps` steps after a warm-up. With `profile`, it also times each dispatch.
    pub fn time(&self, gpu: &Gpu, steps: usize, profile: bool) -> Result<Results> {
        self.time_with(gpu, Timing { steps: Some(steps), profile, ..Timing::default() })
    }

    /// Takes one step and checks it against the host's, warms the device up, and times further steps.
    pub fn time_with(&self, gpu: &Gpu, timing: Timing) -> Result<Results> {
        let (start, pace) = (Instant::now(), Pace::of_workload(gpu, timing));
        if self.mode != Mode::Inference {
            return self.measure(&mut Training::new(gpu, &self.model, self.mode)?, start, pace, timing.profile);
        }
        let mut inference = self.inference(gpu)?;
        let mut results = self.measure(&mut inference, start, pace, timing.profile)?;
        results.tiles = Some(inference.tiles).filter(|&tiles| tiles > 1);
        if timing.round_trip {
            let seconds = inference.time_round_trips(pace)?;
            let round_trip = Measurement::new(format!("{self}, host to host"), seconds, inference.flops()?, 0);
            results.round_trip_ms = Some(round_trip.median_ms);
            results.measurements.push(round_trip);
        }
        Ok(results)
    }

    fn measure(&self, runner: &mut dyn Runner, start: Instant, pace: Pace, profile: bool) -> Result<Results> {
        runner.run(1)?;
        let first_step_s = start.elapsed().as_secs_f64();
        let mebibytes = runner.memory().bytes() as f64 / f64::from(1 << 20);
        let checked = runner.check_first_step().map_err(|error| match error {
            Error::Device(fault) => Error::Device(format!("{fault} ({self}, with {mebibytes:.1} MiB on the device)")),
            other => other,
        })?;
        let step = Measurement::new(self.to_string(), pace.time(|steps| runner.run(steps))?, runner.flops()?, 0);
        let profile = if profile { runner.profile()? } else { Vec::new() };
        runner.check_later_steps()?;
        Ok(Results {
            step_ms: Some(step.median_ms),
            first_step_s: Some(first_step_s),
            device_bytes: Some(runner.memory().bytes()),
            checked: Some(checked),
            measurements: vec![step],
            profile,
            ..Results::on(runner.memory().gpu())
        })
    }

    /// Times each dispatch of a step. It is compared with the host's only if it `needs_check`, which takes a while.
    pub(super) fn profile(&self, gpu: &Gpu, needs_check: bool) -> Result<Vec<DispatchTime>> {
        let mut runner: Box<dyn Runner> = match self.mode {
            Mode::Inference => Box::new(self.inference(gpu)?),
            mode => Box::new(Training::new(gpu, &self.model, mode)?),
        };
        if needs_check {
            runner.run(1)?;
            runner.check_first_step()?;
        }
        Pace::brief(gpu).warm_up(&mut |steps| runner.run(steps))?;
        let times = runner.profile()?;
        runner.check_later_steps().map(|()| times)
    }

    pub(super) fn precision(&self) -> Precision {
        self.model.recipe().train.precision
    }

    fn inference(&self, gpu: &Gpu) -> Result<Inference<'_>> {
        Inference::new(gpu, &self.model, self.model.recipe().train.batch_size)
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mode = match self.mode {
            Mode::Training => "training",
            Mode::Pretraining => "pre-training",
            Mode::Inference => "inference",
        };
        write!(f, "{} {mode}, batch {}, {}", self.name, self.model.recipe().train.batch_size, self.precision())
    }
}

/// An untrained model with random biases and modest residual branches.
fn random_model(recipe: Recipe, input: Shape) -> Result<Model> {
    let model = Model::new(recipe, input)?;
    let (mut weights, mut random) = (model.weights().clone(), Random::new(model.recipe().train.seed, 1));
    for (_, bias) in weights.iter_mut().filter(|(name, _)| name.ends_with(".bias")) {
        bias.values_mut().iter_mut().for_each(|value| *value += BIAS * (2.0 * random.uniform() - 1.0));
    }
    for pair in model.architecture().stages.windows(2).filter(|pair| pair[1].kind == "add") {
        let last = weights.get_mut(&format!("{}.weight", pair[0].id));
        last.into_iter().flat_map(|weight| weight.values_mut()).for_each(|value| *value *= BRANCH_GAIN);
    }
    model.with_weights(weights)
}
