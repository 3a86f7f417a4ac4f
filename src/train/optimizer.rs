//! The second half of a step, as a graph: judging the gradient, the schedule, and the optimiser's update.
//!
//! All that changes from step to step lives on the device, so that many steps can be recorded before one submit.

use std::f32::consts::FRAC_PI_2;

use super::{Objective, StepOptions, muon};
use crate::graph::{Graph, Region, Tensor};
use crate::network::{Bank, Layout, Pass};
use crate::nn::MaxNorm;
use crate::recipe::{Optimizer, Schedule, TrainSettings};

/// PyTorch's defaults for Adam, as 1 - beta.
const FIRST_DECAY: f32 = 0.1;
const SECOND_DECAY: f32 = 0.001;
const EPSILON: f32 = 1e-8;

/// Under f16 the loss is multiplied by a scale, so that small gradients survive rounding. The scale halves when a
/// gradient overflows, and doubles after a streak of steps without.
pub(super) const FIRST_LOSS_SCALE: f32 = 1024.0;
const LOSS_SCALE_RANGE: [f32; 2] = [1.0 / 1024.0, 16_777_216.0];
const STREAK_TO_GROW: f32 = 500.0;

/// The companions of a bank of weights.
pub(super) const GRADIENT: &str = ".gradient";
pub(super) const MOMENTS: [&str; 2] = [".first_moment", ".second_moment"];

/// The floats in the buffer [`Control::BUFFER`].
#[derive(Clone, Copy)]
pub(super) enum Control {
    /// The latest step's.
    Loss,
    /// Whether the latest step changed the weights.
    Applied,
    /// Set by the first step that fails for good. No later step changes anything.
    Halted,
    LossScale,
    Streak,
    /// Adam's `1 - beta^t`, kept as running values since a driver's `pow` is too coarse near 1.
    FirstCorrection,
    SecondCorrection,
    /// The latest step's, for its report.
    LearningRate,
    GradientNorm,
}

impl Control {
    pub const BUFFER: &str = "control";
    /// The loss's terms follow so many values.
    pub const COUNT: usize = Self::GradientNorm as usize + 1;

    pub fn variable(self, graph: &Graph) -> Tensor<'_> {
        Self::at(graph, self as usize)
    }

    pub fn term(graph: &Graph, number: usize) -> Tensor<'_> {
        Self::at(graph, Self::COUNT + number)
    }

    fn at(graph: &Graph, offset: usize) -> Tensor<'_> {
        graph.variable(Region { buffer: Self::BUFFER.to_owned(), offset }, [1])
    }
}

/// Two words: the steps taken, and how many of those were skipped.
pub(super) const COUNTERS: &str = "counters";

pub(super) fn build_update(
    graph: &Graph,
    layout: &Layout,
    objective: &dyn Objective,
    settings: &TrainSettings,
    options: &StepOptions,
    scales_loss: bool,
) {
    let control = |field: Control| field.variable(graph);
    let bank_variable =
        |bank: &Bank, suffix: &str| graph.variable(format!("{}{suffix}", bank.name).as_str(), [bank.len]);
    let [steps, skipped] =
        [0, 1].map(|offset| graph.word_variable(Region { buffer: COUNTERS.to_owned(), offset }, [1]));

    // One NaN or infinity anywhere makes the norm non-finite. Statistics must be finite too, but are no part of it.
    let total = |trainable: bool, term: &dyn Fn(&Bank) -> _| {
        layout.banks.iter().filter(|bank| bank.trainable == trainable).map(term).reduce(|sum: Tensor, next| sum + next)
    };
    let faults = total(false, &|bank| (1.0 - bank_variable(bank, Pass::PENDING).is_finite()).sum());
    let squared_norm =
        total(true, &|bank| bank_variable(bank, GRADIENT).square().sum()).unwrap_or(graph.constant(0.0, [1]));
    let forward_is_finite = faults
        .map_or(control(Control::Loss).is_finite(), |faults| faults.select(0.0, control(Control::Loss).is_finite()));
    let (gradient_is_finite, is_running) = (squared_norm.is_finite(), 1.0 - control(Control::Halted));
    let applies = gradient_is_finite * forward_is_finite * is_running;
    control(Control::Applied).assign(applies);
    steps.assign(steps + is_running.to_word());
    skipped.assign(skipped + (is_running - applies).to_word());

    let mut gradient_factor = graph.constant(1.0, [1]);
    let mut is_recoverable = graph.constant(if options.skips_non_finite { 1.0 } else { 0.0 }, [1]);
    if scales_loss {
        gradient_factor = 1.0 / control(Control::LossScale);
        is_recoverable =
            is_recoverable.max(forward_is_finite * control(Control::LossScale).greater(LOSS_SCALE_RANGE[0]));
        adapt_loss_scale(graph, applies, forward_is_finite * is_running);
    }
    control(Control::Halted).assign(1.0 - is_running * applies.max(is_recoverable));
    let (norm, rate) =
        (squared_norm.sqrt() * gradient_factor, learning_rate(settings, options.total_steps, steps.to_float()));
    control(Control::GradientNorm).assign(norm);
    control(Control::LearningRate).assign(rate);
    if let Some(limit) = settings.clip_norm {
        gradient_factor = gradient_factor * (limit / (norm + 1e-6)).min(1.0);
    }

    let update = Update::new(graph, settings, rate, applies);
    for (index, bank) in layout.banks.iter().enumerate() {
        if bank.trainable {
            for span in spans(layout, index, objective, settings) {
                let part = |suffix: &str| {
                    let region = Region { buffer: format!("{}{suffix}", bank.name), offset: span.offset };
                    graph.variable(region, span.dims.clone())
                };
                update.apply(span.rule, part(""), part(GRADIENT) * gradient_factor, MOMENTS.map(part));
            }
        } else {
            let (weights, pending) = (bank_variable(bank, ""), bank_variable(bank, Pass::PENDING));
            let settled = applies.select(pending, weights);
            weights.assign(settled);
            pending.assign(settled);
        }
    }
}

/// What sets one tensor's update apart from another's.
#[derive(Clone, Copy, PartialEq)]
struct Rule {
    rate_factor: f32,
    /// The next two are for matrices and kernels alone.
    shrinks: bool,
    orthogonalises: bool,
    max_norm: Option<MaxNorm>,
}

/// Part of a bank that is updated as one.
struct Span {
    offset: usize,
    dims: Vec<usize>,
    rule: Rule,
}

/// Neighbours under the same rule share a span, so that most settings update a whole bank in one dispatch.
fn spans(layout: &Layout, bank: usize, objective: &dyn Objective, settings: &TrainSettings) -> Vec<Span> {
    let mut spans: Vec<Span> = Vec::new();
    for (name, offset, dims) in layout.tensors_in(bank) {
        let (is_matrix, values) = (dims.len() > 1, dims.iter().product::<usize>());
        let rule = Rule {
            rate_factor: objective.rate_factor(name),
            shrinks: is_matrix && settings.regularisers.weight_l1 > 0.0,
            orthogonalises: is_matrix && settings.optimizer == Optimizer::Muon,
            max_norm: layout.max_norm(name).filter(|_| !settings.first_rules),
        };
        let end = offset + values.next_multiple_of(4);
        match spans.last_mut() {
            _ if rule.orthogonalises || rule.max_norm.is_some() => {
                // On the device, a kernel's second axis comes last.
                spans.push(Span { offset, dims: vec![dims[0], values / dims[0] / dims[1], dims[1]], rule });
            }
            Some(last) if last.rule == rule => last.dims = vec![end - last.offset],
            _ => spans.push(Span { offset, dims: vec![end - offset], rule }),
        }
    }
    spans
}

/// `is_judged` is 0 for a step that says nothing about the scale.
fn adapt_loss_scale<'g>(graph: &'g Graph, applies: Tensor<'g>, is_judged: Tensor<'g>) {
    let (scale, streak) = (Control::LossScale.variable(graph), Control::Streak.variable(graph));
    let grows = (streak + 1.0).greater(STREAK_TO_GROW - 0.5);
    let adapted = scale * applies.select(grows + 1.0, 0.5);
    scale.assign(is_judged.select(adapted.max(LOSS_SCALE_RANGE[0]).min(LOSS_SCALE_RANGE[1]), scale));
    streak.assign(applies * (1.0 - grows) * (streak + 1.0));
}

/// The rate after `steps` steps. It rises linearly during the warm-up; the cosine then falls to zero at the end.
fn learning_rate<'g>(settings: &TrainSettings, total_steps: u64, steps: Tensor<'g>) -> Tensor<'g> {
    let warmup = settings.warmup_steps as f32;
    let rate = ((steps + 1.0) / warmup.max(1.0)).min(1.0) * settings.learning_rate;
    match settings.schedule {
        Schedule::Constant => rate,
        Schedule::Cosine => {
            let progress = ((steps - warmup) / (total_steps as f32 - warmup).max(1.0)).max(0.0).min(1.0);
            rate * (progress * FRAC_PI_2).cos().square()
        }
    }
}

/// One step's scalars. Making them all before any bank is touched lets them share one dispatch.
struct Update<'a, 'g> {
    settings: &'a TrainSettings,
    applies: Tensor<'g>,
    rate: Tensor<'g>,
    /// Adam's rate over its first correction, and the root of one over its second.
    adam: Option<[Tensor<'g>; 2]>,
}

impl<'a, 'g> Update<'a, 'g> {
    fn new(graph: &'g Graph, settings: &'a TrainSettings, rate: Tensor<'g>, applies: Tensor<'g>) -> Self {
        let advance = |field: Control, decay: f32| {
            let correction = field.variable(graph);
            let advanced = correction + (1.0 - correction) * decay;
            correction.assign(applies.select(advanced, correction));
            advanced
        };
        let adam = (settings.optimizer != Optimizer::Sgd).then(|| {
            [
                rate / advance(Control::FirstCorrection, FIRST_DECAY),
                1.0 / advance(Control::SecondCorrection, SECOND_DECAY).sqrt(),
            ]
        });
        Self { settings, applies, rate, adam }
    }

    fn apply(&self, rule: Rule, weights: Tensor<'g>, mut gradient: Tensor<'g>, [first, second]: [Tensor<'g>; 2]) {
        let TrainSettings { optimizer, weight_decay, momentum, regularisers, .. } = *self.settings;
        let set = |variable: Tensor<'g>, value: Tensor<'g>| {
            variable.assign(self.applies.select(value, variable));
            value
        };
        let rate = self.rate * rule.rate_factor;
        let mut decayed = weights;
        match optimizer {
            _ if weight_decay == 0.0 => {}
            Optimizer::Muon if !rule.orthogonalises => {}
            Optimizer::AdamW | Optimizer::Muon => decayed = weights - weights * weight_decay * rate,
            Optimizer::Adam | Optimizer::Sgd => gradient = gradient + weights * weight_decay,
        }
        // `reach` is how far a steady gradient of 1 would move a weight.
        let (change, reach) = match self.adam {
            _ if rule.orthogonalises => {
                let mean = set(first, gradient + (first - gradient) * muon::MOMENTUM);
                let ahead = (gradient + (mean - gradient) * muon::MOMENTUM).flatten();
                (muon::orthogonalise(ahead).reshape(weights.dims()) * rate, rate)
            }
            Some([step_size, second_scale]) => {
                let mean = set(first, first + (gradient - first) * FIRST_DECAY);
                let power = set(second, second + (gradient.square() - second) * SECOND_DECAY);
                let spread = power.sqrt() * second_scale + EPSILON;
                (mean * (step_size * rule.rate_factor) / spread, rate / spread)
            }
            None if momentum > 0.0 => (set(first, first * momentum + gradient) * rate, rate / (1.0 - momentum)),
            None => (gradient * rate, rate),
        };
        let moved = decayed - change;
        // The proximal step of the L1 norm: towards zero, but never past it.
        let shrunk = || moved.sign() * (moved.abs() - reach * regularisers.weight_l1).max(0.0);
        let moved = if rule.shrinks { shrunk() } else { moved };
        set(weights, rule.max_norm.map_or(moved, |cap| capped(moved, weights, cap)));
    }
}

/// `moved` with each unit's weights shortened to the cap. Those that were longer `before`, as a trained model's may be,
/// keep that length at most.
fn capped<'g>(moved: Tensor<'g>, before: Tensor<'g>, MaxNorm { axis, length, is_exact }: MaxNorm) -> Tensor<'g> {
    let lengths = |weights: Tensor<'g>| match axis {
        1 => weights.square().sum_over_rows().sqrt(),
        _ => weights.square().sum_each_row().sqrt(),
    };
    let most = lengths(before).max(length);
    let factors = if is_exact { length / lengths(moved).max(EPSILON) } else { most / lengths(moved).max(most) };
    moved * if axis == 1 { factors } else { factors.stretch(moved.count() / moved.rows()).reshape(moved.dims()) }
}
