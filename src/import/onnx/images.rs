//! Operators on images and sequences.

use super::item::Item;
use super::step::{Operator, Step, unsupported};
use crate::nn::layers::{shuffle, unshuffle};
use crate::nn::op::Op;
use crate::nn::{Border, Extent, Filter, Geometry, Value, limits};
use crate::{Pair, Result};

pub(super) fn operator(name: &str) -> Option<Operator> {
    Some(match name {
        "Conv" => conv,
        "ConvTranspose" => deconv,
        "MaxPool" | "AveragePool" => pool,
        "Resize" => resize,
        "DepthToSpace" | "SpaceToDepth" => blocks,
        _ => return None,
    })
}

fn image<'n>(step: &Step<'_, 'n>) -> Result<Value<'n>> {
    step.require(matches!(step.rank()?, 3 | 4), "anything but one or two spatial axes").and_then(|()| step.value(0))
}

/// An attribute with `N` numbers for each spatial axis. A sequence has the `default` along its missing one.
fn pairs<const N: usize>(step: &Step, name: &'static str, default: usize) -> Result<Option<[Pair; N]>> {
    let (Some(attribute), axes) = (step.attribute(name), step.rank()? - 2) else { return Ok(None) };
    let is_sound =
        attribute.ints.len() == N * axes && attribute.ints.iter().all(|it| (0..=limits::WINDOW as i64).contains(it));
    step.require(is_sound, &format!("this `{name}`"))?;
    let pair = |own: &[i64]| [if axes == 2 { own[0] as usize } else { default }, own[axes - 1] as usize];
    Ok(Some(std::array::from_fn(|side| pair(&attribute.ints[side * axes..]))))
}

/// A node's windows over `x`, whose kernel is that of any `weight`.
fn geometry(step: &Step, x: Value, weight: Option<Value>) -> Result<Geometry> {
    let pair = |name| pairs::<1>(step, name, 1).map(|found| found.map_or([1; 2], |[pair]| pair));
    let (stated, stride, dilation) = (pair("kernel_shape")?, pair("strides")?, pair("dilations")?);
    let kernel =
        weight.map_or(stated, |weight| [weight.size(weight.rank().max(2) - 2), weight.size(weight.rank() - 1)]);
    let padding = pairs(step, "pads", 0)?.or(Some([[0; 2]; 2]));
    let mut geometry = Geometry { kernel, stride, dilation, padding }.for_rank(x.rank());
    geometry.check("kernel_shape")?;
    match step.text("auto_pad", "NOTSET") {
        "NOTSET" | "VALID" => {}
        "SAME_UPPER" => geometry.padding = None,
        "SAME_LOWER" => {
            let same = Geometry { padding: None, ..geometry };
            let large = [0, 1].map(|axis| step.context.number(&x.image_size()[axis]) as usize);
            let large =
                [0, 1].map(|axis| large[axis] * if step.operator() == "ConvTranspose" { stride[axis] } else { 1 });
            let sides =
                [0, 1].map(|axis| same.sides(axis, large[axis].into()).map(|side| step.context.number(&side) as usize));
            geometry.padding = Some([1, 0].map(|side| sides.map(|sides| sides[side])));
        }
        _ => return Err(unsupported("this `auto_pad`")),
    }
    Ok(geometry)
}

fn with_bias<'n>(step: &Step<'_, 'n>, y: Value<'n>) -> Result<Vec<Item<'n>>> {
    step.gives(step.weight(2)?.map_or(y, |bias| y + bias.per_channel(y)))
}

fn conv<'n>(step: &Step<'_, 'n>) -> Result<Vec<Item<'n>>> {
    let (x, weight) = (image(step)?, step.weight(1)?.ok_or_else(|| unsupported("leaving out the weight"))?);
    step.require(
        step.int("group", 1).checked_mul(weight.size(1) as i64) == Some(x.size(1) as i64),
        "a weight for other channels",
    )?;
    with_bias(step, x.conv(weight, geometry(step, x, Some(weight))?))
}

fn deconv<'n>(step: &Step<'_, 'n>) -> Result<Vec<Item<'n>>> {
    let (x, weight) = (image(step)?, step.weight(1)?.ok_or_else(|| unsupported("leaving out the weight"))?);
    let (geometry, [extra]) = (geometry(step, x, Some(weight))?, pairs(step, "output_padding", 0)?.unwrap_or_default());
    step.require(
        geometry.padding.is_some() || (extra == [0; 2] && (0..2).all(|it| geometry.span(it) >= geometry.stride[it])),
        "this `auto_pad`",
    )?;
    let size = [0, 1].map(|axis| geometry.enlarged(axis, x.image_size()[axis].clone(), extra[axis]));
    with_bias(step, x.deconv(weight, geometry, usize::try_from(step.int("group", 1)).unwrap_or(0), size))
}

fn pool<'n>(step: &Step<'_, 'n>) -> Result<Vec<Item<'n>>> {
    let x = image(step)?;
    let stated = geometry(step, x, None)?;
    let geometry = if step.int("ceil_mode", 0) == 0 { stated } else { stated.rounding_up() };
    step.require(stated.dilation == [1; 2], "a dilation")?;
    step.require(
        stated.padding.iter().flatten().all(|side| (0..2).all(|it| side[it] < stated.kernel[it])),
        "a pad as wide as the window",
    )?;
    if step.operator() == "MaxPool" {
        step.ignore(&["storage_order"]);
        return step.gives(x.max_pool(geometry));
    }
    let (mean, counts_padding) = (x.avg_pool(geometry), step.int("count_include_pad", 0) != 0);
    if geometry == stated && (counts_padding || stated.padding == Some([[0; 2]; 2])) {
        return step.gives(mean);
    }
    // The share of each window that counts is the same pool of ones.
    let ones = x.slice(1, 0, 1).is_finite().select(1.0, 1.0);
    let share = match stated.padding.zip(geometry.padding).filter(|_| counts_padding) {
        Some(([before, after], [_, beyond])) => {
            let own = |axis: usize| axis + 2 - x.rank();
            let padded = (2..x.rank())
                .fold(ones, |ones, axis| ones.pad(axis, [before[own(axis)], after[own(axis)]], Border::Replicate));
            padded.avg_pool(Geometry {
                padding: Some([[0; 2], [0, 1].map(|axis| beyond[axis] - after[axis])]),
                ..geometry
            })
        }
        None => ones.avg_pool(geometry),
    };
    step.gives(mean / share)
}

fn resize<'n>(step: &Step<'_, 'n>) -> Result<Vec<Item<'n>>> {
    let (context, x) = (step.context, image(step)?);
    step.require(context.opset >= 11, "its form before operator set 11")?;
    step.ignore(&["extrapolation_value"]);
    let is_plain = step.int("antialias", 0) == 0
        && step.int("exclude_outside", 0) == 0
        && step.float("cubic_coeff_a", -0.75) == -0.75;
    step.require(is_plain && step.text("keep_aspect_ratio_policy", "stretch") == "stretch", "this kind of filter")?;
    let axes = step.axes("axes", usize::MAX, x.rank())?.unwrap_or_else(|| (0..x.rank()).collect());
    let (mut size, mut scale, scales, sizes) =
        (x.image_size(), [1.0; 2], step.floats(2)?, step.list("sizes", 3)?.unwrap_or_default());
    step.require(
        axes.len() == scales.len() + sizes.len() && (scales.is_empty() || sizes.is_empty()),
        "such a number of sizes",
    )?;
    for (at, &axis) in axes.iter().enumerate() {
        let (own, factor) = (x.extent(axis), scales.get(at).copied().map_or(1.0, f64::from));
        let new = match sizes.get(at) {
            Some(size) => size.clone(),
            None if factor.fract() == 0.0 => own.clone() * factor as usize,
            None if factor.recip().fract() == 0.0 => own.clone() / factor.recip() as usize,
            None => ((context.number(&own) as f64 * factor) as usize).into(),
        };
        match axis {
            0 | 1 => step.require(context.number(&new) == context.number(&own), "resizing the rows or the channels")?,
            _ => (size[axis + 2 - x.rank()], scale[axis + 2 - x.rank()]) = (new, factor),
        }
    }
    let ends = [0, 1].map(|axis| [&x.image_size()[axis], &size[axis]].map(|side| context.number(side)));
    let is_exact =
        (0..2).all(|axis| sizes.len() + usize::from(ends[axis][0] as f64 * scale[axis] == ends[axis][1] as f64) > 0);
    let whole_factors =
        (!scales.is_empty() && scale.iter().all(|it| it.fract() == 0.0)).then(|| scale.map(|it| it as usize));
    let (coordinates, rounding) =
        (step.text("coordinate_transformation_mode", "half_pixel"), step.text("nearest_mode", "round_prefer_floor"));
    let is_centred = coordinates == "half_pixel"
        || (coordinates == "pytorch_half_pixel" && size.iter().skip(4 - x.rank()).all(|it| context.number(it) > 1));
    let filter = match (step.text("mode", "nearest"), whole_factors) {
        ("nearest", Some(factors))
            if (coordinates, rounding) == ("asymmetric", "floor") || (is_centred && rounding.starts_with("round")) =>
        {
            return step.gives(x.upsample(factors, Filter::Nearest));
        }
        ("nearest", _) if (coordinates, rounding) == ("asymmetric", "floor") => Filter::Nearest,
        ("linear", _) if is_centred || (coordinates == "align_corners" && is_exact) => Filter::Bilinear,
        ("cubic", _) if is_centred || (coordinates == "align_corners" && is_exact) => Filter::Bicubic,
        _ => return Err(unsupported("this mode with these coordinates")),
    };
    let scale = (!scales.is_empty()).then_some(scale);
    step.gives(x.on_image(Op::Resize { size, scale, filter, aligns_corners: coordinates == "align_corners" }, &[]))
}

/// ONNX's own order has a block's pixels outside the channels, where PyTorch's has them inside.
fn blocks<'n>(step: &Step<'_, 'n>) -> Result<Vec<Item<'n>>> {
    let (x, side) = (image(step)?, step.int("blocksize", 0).clamp(0, limits::WINDOW as i64) as usize);
    let swapped = |x: Value<'n>, outer: Extent| {
        let [height, width] = x.image_size();
        x.reshape_rows([outer.clone(), x.extent(1) / outer, height, width])
            .permute([0, 2, 1, 3, 4])
            .reshape(x.extents())
    };
    let is_pytorchs = step.text("mode", "DCR") == "CRD";
    step.gives(match (step.operator(), is_pytorchs) {
        ("DepthToSpace", true) => shuffle(x, side)?,
        ("DepthToSpace", false) => shuffle(swapped(x, (side * side).into()), side)?,
        (_, true) => unshuffle(x, side)?,
        (_, false) => swapped(unshuffle(x, side)?, x.extent(1)),
    })
}
