//! Operators that normalise.

use super::item::{Item, Live};
use super::step::{Operator, Step, unsupported};
use crate::Result;
use crate::nn::Value;
use crate::nn::layers::{BatchNorm, GroupNorm};

pub(super) fn operator(name: &str) -> Option<Operator> {
    Some(match name {
        "BatchNormalization" => batch,
        "InstanceNormalization" => instance,
        "GroupNormalization" => group,
        "LayerNormalization" | "RMSNormalization" => layer,
        _ => return None,
    })
}

fn epsilon(step: &Step) -> Result<f32> {
    step.ignore(&["stash_type"]);
    let epsilon = step.float("epsilon", 1e-5);
    step.require((0.0..f32::MAX).contains(&epsilon), "this `epsilon`").map(|()| epsilon)
}

/// `y` with the node's gain and bias, which `spread` shapes.
fn affine<'n>(step: &Step<'_, 'n>, y: Value<'n>, spread: impl Fn(Value<'n>) -> Value<'n>) -> Result<Vec<Item<'n>>> {
    let scaled = step.weight(1)?.map_or(y, |gain| y * spread(gain));
    step.gives(step.weight(2)?.map_or(scaled, |bias| scaled + spread(bias)))
}

fn batch<'n>(step: &Step<'_, 'n>) -> Result<Vec<Item<'n>>> {
    step.ignore(&["momentum"]);
    step.require(step.int("training_mode", 0) == 0 && step.int("spatial", 1) == 1, "the training mode")?;
    // Each layer moves its own statistics, even where the file shares equal ones.
    let running = |index, name| {
        let stored = step.constant(index)?.ok_or_else(|| unsupported("leaving out the statistics"))?;
        step.context.store(&format!("node.{}.{name}", step.number), stored, false)
    };
    let (x, gain) = (step.value(0)?, step.constant(1)?.and_then(|gain| gain.name.clone()).unwrap_or_default());
    let layer = BatchNorm { epsilon: epsilon(step)?.into() };
    affine(step, layer.normalise(x, [running(3, "running_mean")?, running(4, "running_var")?], gain), |it| {
        it.per_channel(x)
    })
}

/// PyTorch writes group normalisation as this between two reshapes, which would move every value twice.
fn instance<'n>(step: &Step<'_, 'n>) -> Result<Vec<Item<'n>>> {
    let (live, epsilon) = (step.context.lift(step.item(0)?, false)?, epsilon(step)?);
    let (x, is_all) =
        (live.value, |index, wanted| step.floats(index).is_ok_and(|it| it.iter().all(|&it| it == wanted)));
    let is_grouped = |image: &Value| {
        x.rank() == 3 && image.rank() > 1 && image.dims(2)[0] == x.dims(2)[0] && image.size(1).is_multiple_of(x.size(1))
    };
    match live.origin.filter(|image| is_grouped(image) && is_all(1, 1.0) && is_all(2, 0.0)) {
        Some(image) => {
            let normalised = GroupNorm { groups: x.size(1), epsilon: epsilon.into() }.normalise(image)?;
            Ok(vec![Item::Live(Live { value: normalised.reshape(x.extents()), origin: Some(normalised), ..live })])
        }
        None => affine(step, x.standardised(2..x.rank(), epsilon), |it| it.per_channel(x)),
    }
}

fn group<'n>(step: &Step<'_, 'n>) -> Result<Vec<Item<'n>>> {
    let (x, groups) = (step.value(0)?, usize::try_from(step.int("num_groups", 0)).unwrap_or(0));
    step.require(step.context.opset >= 21, "its form before operator set 21")?;
    affine(step, GroupNorm { groups, epsilon: epsilon(step)?.into() }.normalise(x)?, |it| it.per_channel(x))
}

fn layer<'n>(step: &Step<'_, 'n>) -> Result<Vec<Item<'n>>> {
    let (x, epsilon) = (step.value(0)?, epsilon(step)?);
    let axes = step.axis(step.int("axis", -1), x.rank())?..x.rank();
    let y = match step.operator() {
        "LayerNormalization" => x.standardised(axes, epsilon),
        _ => x / (x.square().mean(axes) + epsilon).sqrt(),
    };
    affine(step, y, |it| it)
}
