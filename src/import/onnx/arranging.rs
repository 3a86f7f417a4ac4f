//! Operators that make, move or pick values without changing them.

use super::constant::{Constant, Values};
use super::item::{Item, Live};
use super::step::{Operator, Step, unsupported};
use super::{files, refused};
use crate::Result;
use crate::nn::{Border, Extent, limits};

/// An end beyond this means the end of the axis.
const FAR: i64 = 1 << 30;

pub(super) fn operator(name: &str) -> Option<Operator> {
    Some(match name {
        "Constant" | "ConstantOfShape" | "Range" | "Shape" | "Size" => |step| Ok(vec![make(step)?]),
        "Identity" | "Dropout" => identity,
        "Reshape" | "Flatten" | "Squeeze" | "Unsqueeze" => {
            |step| Ok(vec![step.context.reshape(step.item(0)?, new_shape(step)?)?])
        }
        "Transpose" => |step| {
            let rank = step.rank()?;
            let order = step.axes("perm", 1, rank)?.unwrap_or_else(|| (0..rank).rev().collect());
            Ok(vec![step.context.permute(step.item(0)?, order)?])
        },
        "Expand" => |step| Ok(vec![step.context.expand(step.item(0)?, step.list("shape", 1)?.unwrap_or_default())?]),
        "Tile" => tile,
        "Concat" => concat,
        "Slice" => slice,
        "Split" => split,
        "Gather" => gather,
        "GatherElements" => gather_elements,
        "Pad" => pad,
        _ => return None,
    })
}

fn make<'n>(step: &Step<'_, 'n>) -> Result<Item<'n>> {
    let context = step.context;
    let tensor = || step.attribute("value").and_then(|it| it.tensor.as_deref()).map(files::constant).transpose();
    let whole = |numbers: &[i64]| Values::Whole(numbers.iter().copied().map(Extent::Fixed).collect());
    let constant = match step.operator() {
        "Constant" => match ["value_int", "value_ints", "value_float", "value_floats"].map(|name| step.attribute(name))
        {
            [Some(it), ..] => Constant::new(vec![], whole(&[it.int.unwrap_or(0)]))?,
            [_, Some(it), ..] => Constant::new(vec![it.ints.len()], whole(&it.ints))?,
            [.., Some(it), _] => Constant::new(vec![], Values::Floats(vec![it.float.unwrap_or(0.0)]))?,
            [.., Some(it)] => Constant::new(vec![it.floats.len()], Values::Floats(it.floats.clone()))?,
            _ => tensor()?.ok_or_else(|| unsupported("this kind of value"))?,
        },
        "ConstantOfShape" => {
            let value = Constant::new(vec![], tensor()?.map_or(Values::Floats(vec![0.0]), |tensor| tensor.values))?;
            return context.expand(&value.into(), step.list("shape", 0)?.unwrap_or_default());
        }
        "Range" => {
            let ([first], [end], [by]) = (&step.floats(0)?[..], &step.floats(1)?[..], &step.floats(2)?[..]) else {
                return Err(unsupported("a range without three numbers"));
            };
            let count = ((end - first) / by).ceil().max(0.0) as usize;
            step.require(count <= Constant::MOST_VALUES, "so long a range")?;
            let values = Vec::from_iter((0..count).map(|at| first + at as f32 * by));
            let is_whole = step.constant(0)?.is_some_and(|first| matches!(first.values, Values::Whole(_)));
            Constant::new(
                vec![count],
                if is_whole {
                    whole(&Vec::from_iter(values.iter().map(|&it| it as i64)))
                } else {
                    Values::Floats(values)
                },
            )?
        }
        "Size" => Constant::new(vec![], Values::Whole(vec![Extent::product(&step.item(0)?.extents())]))?,
        _ => {
            let (extents, rank) = (step.item(0)?.extents(), step.rank()? as i64);
            let [start, end] = [step.int("start", 0), step.int("end", rank)]
                .map(|at| if at < 0 { at + rank } else { at }.clamp(0, rank) as usize);
            Constant::list(extents.get(start..end).unwrap_or_default().into())
        }
    };
    Ok(constant.into())
}

/// PyTorch stores equal tensors once, and an `Identity` gives each of the others its name.
fn identity<'n>(step: &Step<'_, 'n>) -> Result<Vec<Item<'n>>> {
    step.ignore(&["ratio", "seed"]);
    step.require(step.floats(2)?.iter().all(|&is_training| is_training == 0.0), "dropping values outside training")?;
    Ok(vec![match step.item(0)? {
        Item::Constant(constant) if constant.name.is_some() => {
            Constant { name: step.node.output.first().cloned(), ..Constant::clone(constant) }.into()
        }
        other => other.clone(),
    }])
}

fn new_shape(step: &Step) -> Result<Vec<Extent>> {
    let (context, own) = (step.context, step.item(0)?.extents());
    match step.operator() {
        "Reshape" => {
            let (asked, copies) = (step.list("shape", 1)?.unwrap_or_default(), step.int("allowzero", 0) == 0);
            step.require(asked.len() <= limits::RANK, "so many axes")?;
            let kept = |(axis, extent): (usize, Extent)| {
                own.get(axis).filter(|_| copies && extent.fixed() == Some(0)).cloned().unwrap_or(extent)
            };
            Ok(asked.into_iter().enumerate().map(kept).collect())
        }
        "Flatten" => {
            let asked = step.int("axis", 1);
            let axis = if asked == own.len() as i64 { own.len() } else { step.axis(asked, own.len())? };
            Ok(vec![Extent::product(&own[..axis]), Extent::product(&own[axis..])])
        }
        "Squeeze" => {
            let ones = || (0..own.len()).filter(|&axis| context.number(&own[axis]) == 1).collect();
            let axes: Vec<_> = step.axes("axes", 1, own.len())?.unwrap_or_else(ones);
            Ok((0..own.len()).filter(|axis| !axes.contains(axis)).map(|axis| own[axis].clone()).collect())
        }
        _ => {
            let rank = own.len() + step.list("axes", 1)?.map_or(0, |axes| axes.len());
            step.require(rank <= limits::RANK, "so many axes")?;
            let (axes, mut own) = (step.axes("axes", 1, rank)?.unwrap_or_default(), own.into_iter());
            Ok((0..rank)
                .map(|axis| if axes.contains(&axis) { 1.into() } else { own.next().unwrap_or(0.into()) })
                .collect())
        }
    }
}

fn tile<'n>(step: &Step<'_, 'n>) -> Result<Vec<Item<'n>>> {
    let (context, mut item) = (step.context, step.item(0)?.clone());
    for (axis, times) in step.list("repeats", 1)?.unwrap_or_default().into_iter().enumerate().take(step.rank()?) {
        let mut extents = item.extents();
        item = match (context.number(&extents[axis]), context.number(&times)) {
            (_, 1) if !context.follows_rows(&times) => item,
            (1, _) if !context.follows_rows(&extents[axis]) => {
                extents[axis] = times;
                context.expand(&item, extents)?
            }
            (own, _) => {
                let count = own.saturating_mul(context.fixed(&times)?);
                step.require(count <= Constant::MOST_VALUES as i64, "so many copies")?;
                context.take(&item, axis, (0..count).map(|at| (at % own) as usize).collect())?
            }
        };
    }
    Ok(vec![item])
}

fn concat<'n>(step: &Step<'_, 'n>) -> Result<Vec<Item<'n>>> {
    let (context, axis) = (step.context, step.axis(step.int("axis", 0), step.rank()?)?);
    let parts = Vec::from_iter(step.inputs.iter().flatten());
    if let Some(constants) = parts.iter().map(|part| part.foldable()).collect::<Option<Vec<_>>>() {
        return Ok(vec![
            constants[1..].iter().try_fold(constants[0].clone(), |all, next| all.concat(axis, next))?.into(),
        ]);
    }
    // In a file for one row, a learned token beside the data is for every row.
    let rows = step.first_with_rows().and_then(|live| Some((context.rows_axis(live.value)?, live.value)));
    let lift = |part: &Item<'n>| {
        let value = context.lift(part, false)?.value;
        Result::Ok(
            match rows.filter(|&(at, _)| context.rows_axis(value).is_none() && at != axis && at < value.rank()) {
                Some((at, like)) => value
                    .expand((0..value.rank()).map(|own| if own == at { like.extent(at) } else { value.extent(own) })),
                None => value,
            },
        )
    };
    step.gives(parts[1..].iter().try_fold(lift(parts[0])?, |all, part| lift(part).map(|next| all.concat(axis, next)))?)
}

fn slice<'n>(step: &Step<'_, 'n>) -> Result<Vec<Item<'n>>> {
    let (context, rank, mut item) = (step.context, step.rank()?, step.item(0)?.clone());
    let [starts, ends, steps] = [("starts", 1), ("ends", 2), ("steps", 4)].map(|(name, index)| step.list(name, index));
    let (axes, steps) =
        (step.axes("axes", 3, rank)?.unwrap_or_else(|| (0..rank).collect()), steps?.unwrap_or_default());
    for (at, (axis, (start, end))) in
        axes.into_iter().zip(starts?.unwrap_or_default().into_iter().zip(ends?.unwrap_or_default())).enumerate()
    {
        let (len, by) =
            (item.extents().swap_remove(axis), steps.get(at).map_or(1, |by| context.number(by)).clamp(-FAR, FAR));
        step.require(by != 0, "a step of 0")?;
        let [least, most] = if by > 0 { [0.into(), len.clone()] } else { [Extent::Fixed(-1), len.clone() - 1] };
        let place = |at: Extent| match context.number(&at) {
            FAR.. if at.fixed().is_some() => most.clone(),
            0 if at.fixed().is_some() => at,
            0.. => at.min(most.clone()),
            number if number <= -FAR && at.fixed().is_some() => least.clone(),
            _ => (len.clone() + at).max(least.clone()),
        };
        let (start, end) = (place(start), place(end));
        if (by, &start, &end) != (1, &least, &most) {
            let count =
                if by > 0 { end - start.clone() } else { start.clone() - end }.div_ceil(by.unsigned_abs() as usize);
            item = context.slice(&item, axis, [start, count], by as i32)?;
        }
    }
    Ok(vec![item])
}

fn split<'n>(step: &Step<'_, 'n>) -> Result<Vec<Item<'n>>> {
    let (item, axis, parts) =
        (step.item(0)?, step.axis(step.int("axis", 0), step.rank()?)?, step.node.output.len().max(1));
    let (len, mut first) = (item.extents().swap_remove(axis), Extent::Fixed(0));
    step.ignore(&["num_outputs"]);
    step.require(parts <= limits::LAYERS, "so many parts")?;
    let sizes = step.list("split", 1)?.unwrap_or_else(|| {
        let each = Extent::Fixed(step.context.number(&len)).div_ceil(parts);
        (0..parts).map(|part| each.clone().min(len.clone() - each.clone() * part)).collect()
    });
    let part = |count: Extent| {
        let next = Extent::Fixed(step.context.fixed(&(first.clone() + count.clone()))?);
        step.context.slice(item, axis, [std::mem::replace(&mut first, next), count], 1)
    };
    sizes.into_iter().take(parts).map(part).collect()
}

fn gather<'n>(step: &Step<'_, 'n>) -> Result<Vec<Item<'n>>> {
    let (context, item, axis) = (step.context, step.item(0)?, step.axis(step.int("axis", 0), step.rank()?)?);
    let (mut extents, indices) = (item.extents(), step.item(1)?);
    let len = context.number(&extents[axis]);
    let taken = if let Some(live) = indices.live() {
        // Rows of a table, such as a codebook.
        step.require(axis == 0 && extents.len() == 2, "looking up anything but the rows of a matrix")?;
        let (table, flat) = (step.weight(0)?.unwrap_or(live.value), live.value.flatten(0));
        let each = flat.reshape([flat.extent(0), 1.into()]).expand([flat.extent(0), table.extent(1)]);
        let looked_up = table.gather(0, each.greater(-0.5).select(each, each + len as f32));
        return step.gives(looked_up.reshape([indices.extents(), vec![table.extent(1)]].concat())).map(not_whole);
    } else {
        let place = |at: &Extent| {
            context
                .fixed(at)
                .and_then(|at| step.axis(at, len as usize).map_err(|_| refused(format!("there is no entry {at}"))))
        };
        context.take(
            item,
            axis,
            step.list("indices", 1)?.unwrap_or_default().iter().map(place).collect::<Result<_>>()?,
        )?
    };
    context.scope.check()?;
    extents.splice(axis..=axis, indices.extents());
    Ok(vec![context.reshape(&taken, extents)?])
}

fn gather_elements<'n>(step: &Step<'_, 'n>) -> Result<Vec<Item<'n>>> {
    let (x, indices) = (step.value(0)?, step.value(1)?);
    let axis = step.axis(step.int("axis", 0), x.rank())?;
    step.gives(x.gather(axis, indices.greater(-0.5).select(indices, indices + x.size(axis) as f32)))
}

fn not_whole(items: Vec<Item<'_>>) -> Vec<Item<'_>> {
    items
        .into_iter()
        .map(|item| item.live().map_or(item, |live| Item::Live(Live { is_whole: false, ..live })))
        .collect()
}

fn pad<'n>(step: &Step<'_, 'n>) -> Result<Vec<Item<'n>>> {
    let (context, x, counts) = (step.context, step.value(0)?, step.list("pads", 1)?.unwrap_or_default());
    let axes = step.axes("axes", 3, x.rank())?.unwrap_or_else(|| (0..x.rank()).collect());
    step.require(counts.len() == 2 * axes.len(), "such a number of pads")?;
    let border = match step.text("mode", "constant") {
        "constant" => Border::Zeros,
        "reflect" => Border::Reflect,
        "edge" => Border::Replicate,
        "wrap" => Border::Circular,
        _ => return Err(unsupported("this mode")),
    };
    step.require(
        border == Border::Zeros || counts.iter().all(|count| context.number(count) >= 0),
        "cropping in this mode",
    )?;
    let padded = |x| {
        axes.iter().zip(counts.iter().zip(&counts[axes.len()..])).fold(
            x,
            |x: crate::nn::Value<'n>, (&axis, (before, after))| {
                let sides = [before, after].map(Extent::clone);
                if sides.iter().all(|side| side.fixed().is_some_and(|it| it >= 0)) || border != Border::Zeros {
                    return x.pad(axis, sides, border);
                }
                // A negative count crops.
                let (first, len) =
                    ((Extent::Fixed(0) - before.clone()).max(0), x.extent(axis) + before.clone() + after.clone());
                x.pad(axis, sides.map(|side| side.max(0)), border).slice(axis, first, len)
            },
        )
    };
    step.gives(match step.floats(2)?.first().copied().unwrap_or(step.float("value", 0.0)) {
        fill if fill == 0.0 || border != Border::Zeros => padded(x),
        fill => padded(x.is_finite().select(1.0, 1.0)).select(padded(x), fill),
    })
}
