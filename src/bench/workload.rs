//! Whole steps of a model, on random data that is already on the device.

use std::sync::Arc;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::timing::ROUNDS;
use super::{Measurement, Results};
use crate::data::Examples;
use crate::gpu::{Conveyor, Gpu, Memory, Program};
use crate::graph::Graph;
use crate::model::Model;
use crate::network::{Autoencoder, DeviceWeights, Feed, Forward, Pass, slice_rows, slices_per_submission};
use crate::plan::{Plan, Product};
use crate::recipe::{Operation, Precision, Recipe, Regularisers, TrainSettings};
use crate::stack::{LayerTraining, Outset};
use crate::train::{Objective, Reconstruction, StepOptions, Stepper};
use crate::{Array, Error, Random, Result, Shape};

/// The steps between the first one and the timed ones.
const WARM_UP_STEPS: usize = 2;
const PROFILE_RUNS: usize = 3;
/// For a recipe that leaves its input to the data.
const USUAL_INPUT: Shape = Shape::image(1, 28, 28);
const INPUT: &str = "bench.input";
const OUTPUT: &str = "bench.output";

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

/// A model to time, at its recipe's batch size and precision.
#[derive(Clone, Debug)]
pub struct Workload {
    name: String,
    model: Model,
    mode: Mode,
}

/// One dispatch of a step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DispatchTime {
    /// What it computes.
    pub label: String,
    /// Its time by the device's clock: the least of a few runs.
    pub ms: f64,
    /// The floating-point operations of its product.
    pub flops: u64,
    /// The size of the tensors that it reads and writes.
    pub bytes: u64,
    /// The product that it is part of.
    #[serde(skip)]
    pub product: Option<Product>,
}

impl Workload {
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
        Ok(Self { name: name.to_owned(), model: Model::new(recipe, input)?, mode })
    }

    /// Times `steps` steps after a warm-up. With `profile`, it also times each dispatch.
    pub fn time(&self, gpu: &Gpu, steps: usize, profile: bool) -> Result<Results> {
        let start = Instant::now();
        let runner = Runner::new(self, gpu, steps)?;
        runner.run(1)?;
        let first_step_s = start.elapsed().as_secs_f64();
        let first_loss = runner.check()?;

        runner.run(WARM_UP_STEPS)?;
        let rounds = ROUNDS.min(steps).max(1);
        let seconds = (0..rounds).map(|round| runner.run((steps.max(1) + round) / rounds)).collect::<Result<_>>()?;
        runner.check()?;
        self.check_against_inference(gpu, &runner, first_loss)?;

        let (settings, programs) = (&self.model.recipe().train, runner.programs()?.concat());
        let mode = match self.mode {
            Mode::Training => "training",
            Mode::Pretraining => "pre-training",
            Mode::Inference => "inference",
        };
        let name = format!("{} {mode}, batch {}, {}", self.name, settings.batch_size, settings.precision);
        let step = Measurement::new(name, seconds, programs.iter().map(|program| program.plan().flops()).sum(), 0);
        Ok(Results {
            step_ms: Some(step.median_ms),
            first_step_s: Some(first_step_s),
            device_bytes: Some(runner.memory().bytes()),
            measurements: vec![step],
            profile: if profile { runner.profile()? } else { Vec::new() },
            ..Results::on(runner.memory().gpu())
        })
    }

    /// Times each dispatch of a step.
    pub(super) fn profile(&self, gpu: &Gpu) -> Result<Vec<DispatchTime>> {
        let runner = Runner::new(self, gpu, 0)?;
        let times = runner.profile()?;
        runner.check().map(|_| times)
    }

    pub(super) fn precision(&self) -> Precision {
        self.model.recipe().train.precision
    }

    /// What a training step changes, what it minimises, and how.
    fn method(&self, gpu: &Gpu) -> Result<(DeviceWeights, Arc<dyn Objective>, TrainSettings)> {
        let (model, settings) = (&self.model, &self.model.recipe().train);
        if self.mode != Mode::Pretraining {
            let objective = Reconstruction::new(model.architecture(), settings);
            return Ok((DeviceWeights::of(gpu, model)?, Arc::new(objective), settings.clone()));
        }
        let lowest = LayerTraining::of_recipe(model)?.into_iter().next();
        let lowest = lowest.ok_or_else(|| Error::Recipe("the recipe has no [pretrain] table".into()))?;
        let (batch_size, objective) = (settings.batch_size, Arc::new(lowest.objective(model)));
        let input_means = &vec![0.5; lowest.layer.visible().channels()];
        let weights = lowest.upload(gpu, &Outset { model, batch_rows: batch_size, input_means })?;
        Ok((weights, objective, TrainSettings { batch_size, ..lowest.settings }))
    }

    /// The first loss must be the one that the host finds from the model's outputs, where training adds no chance.
    fn check_against_inference(&self, gpu: &Gpu, runner: &Runner, first_loss: Option<f32>) -> Result<()> {
        let is_plain = |operation| !matches!(operation, Operation::BatchNorm | Operation::Dropout { .. });
        let is_comparable = self.model.architecture().stages.iter().all(|stage| is_plain(stage.operation))
            && self.mode == Mode::Training
            && self.model.recipe().train.regularisers == Regularisers::default()
            && runner.programs()?.len() == 1;
        let Some(first_loss) = first_loss.filter(|_| is_comparable) else { return Ok(()) };
        let wanted = Autoencoder::new(gpu, &self.model)?
            .evaluate(&runner.data[0], Some(&runner.data[runner.data.len() - 1]))?
            .loss;
        let tolerance = if self.precision() == Precision::F16 { 1e-2 } else { 1e-4 };
        if (f64::from(first_loss) - wanted).abs() > tolerance * wanted.abs() {
            return Err(Error::Device(format!(
                "on {gpu:?} training gives the loss {first_loss}, but inference {wanted}"
            )));
        }
        Ok(())
    }
}

/// A workload on the device.
struct Runner {
    /// What the feeds hold. Every slice of the batch reads the same rows.
    data: Vec<Examples>,
    batch_rows: usize,
    programs: Programs,
}

enum Programs {
    Training(Box<Stepper>),
    /// A program for a full slice, and one for the batch's last.
    Inference {
        memory: Memory,
        slice_rows: usize,
        programs: Box<[Program; 2]>,
    },
}

impl Runner {
    fn new(workload: &Workload, gpu: &Gpu, steps: usize) -> Result<Self> {
        let (layers, settings) = (workload.model.architecture(), &workload.model.recipe().train);
        let (batch_rows, mut random) = (settings.batch_size, Random::new(settings.seed, 0));
        let mut feeds = vec![Feed::floats(layers.input), Feed::floats(layers.output())];
        feeds.dedup();
        let mut fill = |memory: &Memory, name: &str, feed: &Feed, rows: usize| {
            let values = Array::from_fn([rows, feed.shape.values()], || random.uniform()).into_values();
            memory.write(name, &values)?;
            Examples::from_floats(feed.shape, values)
        };

        if workload.mode != Mode::Inference {
            let (weights, objective, settings) = workload.method(gpu)?;
            let total_steps = (steps as u64).saturating_add((1 + WARM_UP_STEPS + PROFILE_RUNS) as u64);
            let options = StepOptions { total_steps, skips_non_finite: false };
            let stepper = Stepper::new(&weights, objective, &feeds, &settings, options)?;
            let rows = stepper.slices(batch_rows).map(|slice| slice.rows).max().unwrap_or(1);
            let data = stepper.feeds().iter().map(|(feed, name)| fill(stepper.memory(), name, feed, rows));
            return Ok(Self {
                data: data.collect::<Result<_>>()?,
                batch_rows,
                programs: Programs::Training(Box::new(stepper)),
            });
        }

        let DeviceWeights { mut memory, layout } =
            DeviceWeights::of(&gpu.with_precision(settings.precision), &workload.model)?;
        let target = memory.gpu().target().clone();
        let plan = |rows| {
            let graph = Graph::new();
            let input = feeds[0].batch(&graph, INPUT, rows).values(layers.input);
            let output = Forward::new(layers).reconstruct(&mut Pass::new(&graph, &layout, rows, 0, false), input)?;
            output.channels_first().output(OUTPUT);
            Plan::new(&graph, &target)
        };
        let slice_rows = slice_rows(batch_rows, &target, plan)?;
        let (full, last) = (memory.load(plan(slice_rows)?)?, memory.load(plan((batch_rows - 1) % slice_rows + 1)?)?);
        let data = vec![fill(&memory, INPUT, &feeds[0], slice_rows)?];
        Ok(Self {
            data,
            batch_rows,
            programs: Programs::Inference { memory, slice_rows, programs: Box::new([full, last]) },
        })
    }

    fn memory(&self) -> &Memory {
        match &self.programs {
            Programs::Training(stepper) => stepper.memory(),
            Programs::Inference { memory, .. } => memory,
        }
    }

    /// The programs of each slice of a step.
    fn programs(&self) -> Result<Vec<Vec<&Program>>> {
        match &self.programs {
            Programs::Training(stepper) => {
                stepper.slices(self.batch_rows).map(|slice| Ok(stepper.programs(slice)?.collect())).collect()
            }
            Programs::Inference { slice_rows, programs, .. } => {
                let [full, last] = &**programs;
                Ok(std::iter::repeat_n(vec![full], (self.batch_rows - 1) / slice_rows).chain([vec![last]]).collect())
            }
        }
    }

    /// Takes `steps` steps, submitted as training submits them, and returns the seconds for one.
    fn run(&self, steps: usize) -> Result<f64> {
        let (gpu, slices) = (self.memory().gpu(), self.programs()?);
        let plans: Vec<_> = slices[0].iter().map(|program| program.plan()).collect();
        let together = slices_per_submission(&plans, 0, gpu.target());
        let mut waiting = std::iter::repeat_n(&slices, steps).flatten().peekable();
        let mut conveyor = Conveyor::new(gpu, 0, 0)?;
        let start = Instant::now();
        while waiting.peek().is_some() {
            conveyor.send(&[], |load| {
                waiting.by_ref().take(together).flatten().for_each(|program| program.record(load.encoder));
                Ok(())
            })?;
        }
        conveyor.receive()?;
        Ok(start.elapsed().as_secs_f64() / steps as f64)
    }

    /// Refuses results that are not finite. Returns the latest training loss.
    fn check(&self) -> Result<Option<f32>> {
        match &self.programs {
            Programs::Training(stepper) => match stepper.outcome()? {
                outcome if outcome.halted => Err(Error::NonFinite { step: stepper.state()?.steps.into() }),
                outcome => Ok(Some(outcome.loss)),
            },
            Programs::Inference { memory, .. } if memory.read::<f32>(OUTPUT)?.iter().all(|value| value.is_finite()) => {
                Ok(None)
            }
            Programs::Inference { .. } => Err(Error::Device("the model's outputs are not finite".to_owned())),
        }
    }

    fn profile(&self) -> Result<Vec<DispatchTime>> {
        let programs = self.programs()?.concat();
        let dispatches = programs.iter().flat_map(|program| &program.plan().dispatches);
        let mut times: Vec<_> = dispatches
            .map(|work| DispatchTime {
                label: work.label.clone(),
                ms: f64::MAX,
                flops: work.flops,
                bytes: work.bytes,
                product: work.product,
            })
            .collect();
        for _ in 0..PROFILE_RUNS {
            let run = programs.iter().map(|program| program.profile()).collect::<Result<Vec<_>>>()?.concat();
            times.iter_mut().zip(run).for_each(|(time, took)| time.ms = time.ms.min(took.as_secs_f64() * 1e3));
        }
        Ok(times)
    }
}
