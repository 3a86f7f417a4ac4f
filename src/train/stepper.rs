//! One training step as programs: gradients slice by slice, then the update.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use super::Objective;
use super::optimizer::{COUNTERS, Control, FIRST_LOSS_SCALE, GRADIENT, MOMENTS, build_update};
use crate::gpu::{CommandEncoder, Memory, Program, Recorder, block_on};
use crate::graph::Graph;
use crate::network::{DeviceWeights, Feed, Layout, Pass, equal_slice, most_rows, plan_slice};
use crate::plan::Plan;
use crate::recipe::{Optimizer, Precision, TrainSettings};
use crate::{Error, Result, Weights};

/// The most [terms](Pass::note) of a loss that a step reports. Later ones are left out.
pub const MOST_TERMS: usize = 16;

/// What a [`Stepper`] needs to know beyond the recipe's settings.
#[derive(Clone, Copy, Debug)]
pub struct StepOptions {
    /// The length of the run, for the schedule.
    pub total_steps: u64,
    /// Whether training goes on after a step whose loss or gradient is not finite. That step never changes the weights.
    pub skips_non_finite: bool,
}

/// Some rows of a batch that go through the device together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slice {
    /// The rows of the whole batch.
    pub batch_rows: usize,
    /// Where it starts in the batch.
    pub start: usize,
    /// Its own rows.
    pub rows: usize,
}

impl Slice {
    /// Whether the update follows it.
    pub fn ends_step(self) -> bool {
        self.start + self.rows == self.batch_rows
    }

    /// Slices with the same key share a program.
    fn key(self) -> (usize, usize, bool) {
        (self.batch_rows, self.rows, self.start == 0)
    }
}

/// How a step went.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StepOutcome {
    /// The batch's loss before the update.
    pub loss: f32,
    /// Whether the weights were updated.
    pub applied: bool,
    /// Whether training has stopped for good, at this step or an earlier one.
    pub halted: bool,
    /// The rate that the schedule gave it.
    pub learning_rate: f32,
    /// The length of its gradient before any clipping, if it was applied.
    pub gradient_norm: Option<f32>,
    /// The terms of its loss, in the order of [`Stepper::term_names`]. The rest are 0.
    pub terms: [f32; MOST_TERMS],
}

impl StepOutcome {
    /// An outcome is this buffer's values.
    pub(crate) const BUFFER: &str = Control::BUFFER;
    pub(crate) const VALUES: usize = Control::COUNT + MOST_TERMS;

    pub(crate) fn new(values: &[f32]) -> Self {
        let value = |field: Control| values[field as usize];
        let applied = value(Control::Applied) != 0.0;
        Self {
            loss: value(Control::Loss),
            applied,
            halted: value(Control::Halted) != 0.0,
            learning_rate: value(Control::LearningRate),
            gradient_norm: applied.then(|| value(Control::GradientNorm)),
            terms: std::array::from_fn(|number| values[Control::COUNT + number]),
        }
    }
}

/// All that a run has on the device. Restoring it on the same adapter continues the run to the bit.
#[derive(Clone, Debug, PartialEq)]
pub struct TrainingState {
    /// The model's tensors.
    pub weights: Weights,
    /// The optimiser's, named `{tensor}.first_moment` and `{tensor}.second_moment`.
    pub moments: Weights,
    /// The steps taken.
    pub steps: u32,
    /// How many of them changed nothing, because they were not finite.
    pub skipped_steps: u32,
    /// The position of the random streams.
    pub position: u32,
    /// The loss scale, the steps since it last changed, and Adam's two bias corrections.
    pub scalars: [f32; 4],
}

/// Records training steps. It never submits or waits while doing so: that is its caller's part.
pub struct Stepper {
    builder: Builder,
    memory: Memory,
    slice_rows: usize,
    is_short_of_memory: bool,
    gradients: HashMap<(usize, usize, bool), Program>,
    update: Program,
}

/// What the graph of a slice's gradients is made from.
#[derive(Clone)]
struct Builder {
    objective: Arc<dyn Objective>,
    layout: Arc<Layout>,
    feeds: Vec<(Feed, String)>,
    seed: u64,
    scales_loss: bool,
    first_rules: bool,
    /// A setting that needs whole batches, once a graph has shown one.
    batch_statistic: OnceLock<&'static str>,
    /// The terms that the first graph noted, which is of a whole batch.
    term_names: OnceLock<Vec<String>>,
}

impl Builder {
    fn graph(&self, slice: Slice) -> Result<Graph> {
        let graph = Graph::new();
        let batches: Vec<_> = self.feeds.iter().map(|(feed, name)| feed.batch(&graph, name, slice.rows)).collect();
        let mut pass = Pass::new(&graph, &self.layout, slice.rows, self.seed, true);
        (pass.starts_batch, pass.first_rules) = (slice.start == 0, self.first_rules);
        let cost = self.objective.cost(&mut pass, &batches)?;
        if let Some(name) = pass.batch_statistic() {
            self.batch_statistic.get_or_init(|| name);
        }

        let variables = |suffix| -> Result<Vec<_>> {
            self.layout.trainable_names().map(|name| self.layout.variable(&graph, name, suffix)).collect()
        };
        let share = 1.0 / slice.batch_rows as f32;
        let mut scaled = cost.minimised * share;
        if self.scales_loss {
            scaled = scaled * Control::LossScale.variable(&graph);
        }
        let mut totals: Vec<_> =
            variables(GRADIENT)?.into_iter().zip(graph.gradients(scaled, &variables("")?)).collect();
        totals.push((Control::Loss.variable(&graph), cost.reported.sum() * share));
        // A term that is the whole loss would say nothing new.
        pass.terms.retain(|(_, term)| !term.is_same(cost.minimised.sum()));
        let names = || pass.terms.iter().take(MOST_TERMS).map(|(name, _)| name.clone()).collect();
        for (number, name) in self.term_names.get_or_init(names).iter().enumerate() {
            let term = pass.terms.iter().find(|(own, _)| own == name).map(|&(_, term)| term * share);
            totals.push((Control::term(&graph, number), term.unwrap_or_else(|| graph.constant(0.0, [1]))));
        }
        for (total, part) in totals {
            total.assign(if slice.start == 0 { part } else { total + part });
        }
        pass.finish();
        Ok(graph)
    }
}

impl Stepper {
    /// Prepares steps that change `weights` in place, on batches of `settings.batch_size` rows of `feeds`.
    ///
    /// If the device runs out of memory, batches go through in smaller [slices](Self::slices).
    pub fn new(
        weights: &DeviceWeights,
        objective: Arc<dyn Objective>,
        feeds: &[Feed],
        settings: &TrainSettings,
        options: StepOptions,
    ) -> Result<Self> {
        Self::within(weights, objective, feeds, settings, options, Ok, Ok)
    }

    /// As [`new`](Self::new), with slices so small that `admit` does not refuse their plan with [`Error::Limit`].
    ///
    /// Slices are halved until the device has the memory both for the stepper and for what `finish` makes of it.
    pub(crate) fn within<T>(
        weights: &DeviceWeights,
        objective: Arc<dyn Objective>,
        feeds: &[Feed],
        settings: &TrainSettings,
        options: StepOptions,
        admit: impl Fn(Plan) -> Result<Plan>,
        mut finish: impl FnMut(Self) -> Result<T>,
    ) -> Result<T> {
        if feeds.is_empty() || settings.batch_size == 0 {
            return Err(Error::Data("a step needs at least one feed and one row".to_owned()));
        }
        let gpu = weights.gpu().with_precision(settings.precision_in_force());
        let builder = Builder {
            objective,
            layout: weights.layout.clone(),
            feeds: feeds.iter().enumerate().map(|(index, &feed)| (feed, format!("batch.{index}"))).collect(),
            seed: settings.seed,
            scales_loss: gpu.target().rounds_to_half(),
            first_rules: settings.first_rules,
            batch_statistic: OnceLock::new(),
            term_names: OnceLock::new(),
        };
        let batch_rows = settings.batch_size;
        let graph = |rows| builder.graph(Slice { batch_rows, start: 0, rows });
        let mut fitting = most_rows(batch_rows, gpu.target(), |rows| {
            admit(plan_slice(&graph(rows)?, rows, &builder.layout, gpu.target())?)
        })?;
        let statistic = builder.batch_statistic.get().filter(|_| !settings.first_rules);
        if statistic.is_some()
            && fitting < batch_rows
            && Plan::new(&graph(batch_rows)?, gpu.target()).and_then(&admit).is_ok()
        {
            fitting = batch_rows;
        }
        let check_whole = |fitting: usize| match statistic {
            Some(name) if fitting < batch_rows => Err(Error::Limit(format!(
                "{name} takes statistics of the whole batch, and {batch_rows} rows do not fit the device at once; set \
                 `batch_size` to at most {fitting}"
            ))),
            _ => Ok(()),
        };
        check_whole(fitting)?;
        let planned = equal_slice(batch_rows, fitting);
        gpu.halving(planned, |most| {
            let (memory, rows) = (weights.memory.planning_for(gpu.clone()), equal_slice(batch_rows, most));
            let stepper = Self::allocate(builder.clone(), memory, rows, settings, options)?;
            let made = finish(Self { is_short_of_memory: rows < planned, ..stepper })?;
            // Only now, so that the advice names a size that fits.
            check_whole(rows).map(|()| made)
        })
    }

    fn allocate(
        builder: Builder,
        mut memory: Memory,
        slice_rows: usize,
        settings: &TrainSettings,
        options: StepOptions,
    ) -> Result<Self> {
        builder.feeds.iter().try_for_each(|(feed, name)| memory.declare(name, feed.bytes(slice_rows) / 4))?;
        for (name, len) in [(Control::BUFFER, StepOutcome::VALUES), (COUNTERS, 2), (Pass::POSITION, 1)] {
            memory.declare(name, len)?;
        }
        // An update may touch only parts of the moments, but a state holds them whole.
        let moments = if settings.optimizer == Optimizer::Sgd { usize::from(settings.momentum > 0.0) } else { 2 };
        for bank in builder.layout.banks.iter().filter(|bank| bank.trainable) {
            MOMENTS[..moments].iter().try_for_each(|it| memory.declare(&format!("{}{it}", bank.name), bank.len))?;
        }
        let graph = Graph::new();
        build_update(&graph, &builder.layout, builder.objective.as_ref(), settings, &options, builder.scales_loss);
        // Muon's products are part of the update, which keeps the master weights' precision.
        let update = memory.load(Plan::new(&graph, memory.gpu().with_precision(Precision::F32).target())?)?;

        let mut stepper =
            Self { builder, memory, slice_rows, is_short_of_memory: false, gradients: HashMap::new(), update };
        stepper.start_from([FIRST_LOSS_SCALE, 0.0, 0.0, 0.0])?;
        stepper.prepare(settings.batch_size)?;
        Ok(stepper)
    }

    /// Makes the programs for batches of `batch_rows` rows, such as an epoch's short last one.
    pub fn prepare(&mut self, batch_rows: usize) -> Result<()> {
        for slice in self.slices(batch_rows) {
            if !self.gradients.contains_key(&slice.key()) {
                self.gradients.insert(slice.key(), self.memory.compile(&self.builder.graph(slice)?)?);
            }
        }
        if !self.gradients.values().chain([&self.update]).any(Program::is_long) {
            self.memory.lend_scratch();
        }
        Ok(())
    }

    /// Whether the device ran out of memory, so that slices are smaller than planned. That changes the last bits.
    pub fn is_short_of_memory(&self) -> bool {
        self.is_short_of_memory
    }

    /// The names of the loss's [terms](Pass::note). There are none if it has just the one.
    pub fn term_names(&self) -> &[String] {
        self.builder.term_names.get().map_or(&[], Vec::as_slice)
    }

    /// The most rows in a slice.
    pub fn slice_rows(&self) -> usize {
        self.slice_rows
    }

    /// The slices of a batch: one, unless the batch is too large for the device.
    /// Their gradients add up to the whole batch's.
    pub fn slices(&self, batch_rows: usize) -> impl Iterator<Item = Slice> + use<> {
        let rows = batch_rows.div_ceil(batch_rows.div_ceil(self.slice_rows).max(1)).max(1);
        (0..batch_rows).step_by(rows).map(move |start| Slice { batch_rows, start, rows: rows.min(batch_rows - start) })
    }

    /// The buffers, among them the feeds'.
    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    /// Each feed, and the name of the buffer that must hold its rows when a slice runs.
    pub fn feeds(&self) -> &[(Feed, String)] {
        &self.builder.feeds
    }

    /// The programs of a [prepared](Self::prepare) slice: its gradients and, after the last slice, the update.
    pub fn programs(&self, slice: Slice) -> Result<impl Iterator<Item = &Program>> {
        let unprepared = || Error::Graph(format!("no step is prepared for {slice:?}"));
        let gradients = self.gradients.get(&slice.key()).ok_or_else(unprepared)?;
        Ok(std::iter::once(gradients).chain(slice.ends_step().then_some(&self.update)))
    }

    /// Records a prepared slice, on the rows that the feeds' buffers hold at that point of `encoder`.
    pub fn record(&self, encoder: &mut CommandEncoder, slice: Slice) -> Result<()> {
        let mut recorder = Recorder::new(encoder);
        self.programs(slice).map(|programs| programs.for_each(|program| program.record_in(&mut recorder)))
    }

    /// The same in the pass that `recorder` has open, but it submits parts of a slice that is too long to go at once.
    pub(crate) fn record_in(&self, recorder: &mut Recorder, slice: Slice) -> Result<()> {
        self.programs(slice).map(|programs| programs.for_each(|program| program.record_in_parts(recorder)))
    }

    /// Waits for submitted work, and tells how the latest step went.
    pub fn outcome(&self) -> Result<StepOutcome> {
        Ok(StepOutcome::new(&self.memory.read(StepOutcome::BUFFER)?))
    }

    /// Waits for submitted work, and reads the latest step's gradients, by tensor. Under f16 they are scaled.
    pub fn gradients(&self) -> Result<Weights> {
        let named = self.builder.layout.download(&self.memory, GRADIENT)?.into_iter();
        Ok(named.map(|(name, array)| (name.trim_end_matches(GRADIENT).to_owned(), array)).collect())
    }

    /// Waits for submitted work, and reads the state back.
    pub fn state(&self) -> Result<TrainingState> {
        block_on(self.state_async())
    }

    /// [`state`](Self::state) without blocking.
    pub async fn state_async(&self) -> Result<TrainingState> {
        let (layout, memory) = (&self.builder.layout, &self.memory);
        let (counters, control) =
            (memory.read_async::<u32>(COUNTERS).await?, memory.read_async::<f32>(Control::BUFFER).await?);
        let mut moments = Weights::new();
        for suffix in MOMENTS {
            moments.extend(layout.download_async(memory, suffix).await?);
        }
        Ok(TrainingState {
            weights: layout.download_async(memory, "").await?,
            moments,
            steps: counters[0],
            skipped_steps: counters[1],
            position: memory.read_async(Pass::POSITION).await?[0],
            scalars: std::array::from_fn(|index| control[Control::LossScale as usize + index]),
        })
    }

    /// Puts a state of the same objective and settings on the device.
    pub fn restore(&mut self, state: &TrainingState) -> Result<()> {
        let (layout, memory) = (&self.builder.layout, &self.memory);
        layout.upload(memory, "", &state.weights)?;
        MOMENTS.into_iter().try_for_each(|suffix| layout.upload(memory, suffix, &state.moments))?;
        memory.write(COUNTERS, &[state.steps, state.skipped_steps])?;
        memory.write(Pass::POSITION, &[state.position])?;
        self.start_from(state.scalars)
    }

    fn start_from(&mut self, scalars: [f32; 4]) -> Result<()> {
        for bank in self.builder.layout.banks.iter().filter(|bank| !bank.trainable) {
            self.memory.copy(&bank.name, &format!("{}{}", bank.name, Pass::PENDING))?;
        }
        self.memory.write(Control::BUFFER, &[&[0.0; Control::LossScale as usize][..], &scalars].concat())
    }
}
