//! The second half of a step, as a graph: judging the gradient, the schedule, and the optimiser's update.
//!
//! All that changes from step to step lives on the device, so that many steps can be recorded before one submit.

use std::f32::consts::FRAC_PI_2;

use super::StepOptions;
use crate::graph::{Graph, Region, Tensor};
use crate::network::{Bank, Layout, Pass};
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
}

impl Control {
    pub const BUFFER: &str = "control";
    pub const COUNT: usize = 7;

    pub fn variable(self, graph: &Graph) -> Tensor<'_> {
        graph.variable(Region { buffer: Self::BUFFER.to_owned(), offset: self as usize }, [1])
    }
}

/// Two words: the steps taken, and how many of those were skipped.
pub(super) const COUNTERS: &str = "counters";

pub(super) fn build_update(
    graph: &Graph,
    layout: &Layout,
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
    if let Some(limit) = settings.clip_norm {
        gradient_factor = gradient_factor * (limit / (squared_norm.sqrt() * gradient_factor + 1e-6)).min(1.0);
    }

    let update = Update::new(graph, settings, learning_rate(settings, options.total_steps, steps.to_float()), applies);
    for bank in &layout.banks {
        let weights = bank_variable(bank, "");
        if bank.trainable {
            let gradient = bank_variable(bank, GRADIENT) * gradient_factor;
            update.apply(weights, gradient, MOMENTS.map(|suffix| bank_variable(bank, suffix)));
        } else {
            let pending = bank_variable(bank, Pass::PENDING);
            let settled = applies.select(pending, weights);
            weights.assign(settled);
            pending.assign(settled);
        }
    }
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

    fn apply(&self, weights: Tensor<'g>, mut gradient: Tensor<'g>, [first, second]: [Tensor<'g>; 2]) {
        let TrainSettings { optimizer, weight_decay, momentum, .. } = *self.settings;
        let set = |variable: Tensor<'g>, value: Tensor<'g>| {
            variable.assign(self.applies.select(value, variable));
            value
        };
        let mut decayed = weights;
        match optimizer {
            _ if weight_decay == 0.0 => {}
            Optimizer::AdamW => decayed = weights - weights * weight_decay * self.rate,
            _ => gradient = gradient + weights * weight_decay,
        }
        let change = match self.adam {
            Some([step_size, second_scale]) => {
                let mean = set(first, first + (gradient - first) * FIRST_DECAY);
                let power = set(second, second + (gradient.square() - second) * SECOND_DECAY);
                mean * step_size / (power.sqrt() * second_scale + EPSILON)
            }
            None if momentum > 0.0 => set(first, first * momentum + gradient) * self.rate,
            None => gradient * self.rate,
        };
        set(weights, decayed - change);
    }
}
