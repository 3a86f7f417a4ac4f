//! Many images of one kind on one sheet: samples, and a model's filters.

use super::images::images_across;
use super::{Levels, Picture, image_rows};
use crate::model::Model;
use crate::{Array, Error, Result};

const ACROSS: usize = 16;
const FILTERS_SHOWN: usize = 96;

/// A sheet of `images`, which is `[examples, channels, height, width]`, line after line.
pub fn image_grid(title: &str, images: &Array, levels: Levels) -> Result<Picture> {
    let [count, channels, height, width] = *images.dims() else {
        return Err(Error::Report(format!("a sheet needs images, but these have the shape {:?}", images.dims())));
    };
    let fewest_lines = count.div_ceil(ACROSS.min(images_across(images)?));
    let (across, values) = (count.div_ceil(fewest_lines), channels * height * width);
    let line = |line: &[f32]| Array::new([line.len() / values, channels, height, width], line.into());
    let lines = images.values().chunks(across * values).map(line).collect::<Result<Vec<_>>>()?;
    image_rows(title, &Vec::from_iter(lines.iter().map(|line| ("", line))), levels)
}

/// What the first layer's units look for in an image: the strongest of them, strongest first. Mid-grey is zero.
pub fn filters(model: &Model) -> Result<Picture> {
    let layers = model.architecture();
    let image = layers.input.size().map(|_| layers.input).or(model.preprocessing().input.image);
    let first = layers.stages.iter().find_map(|stage| {
        Some((stage, model.weights().get(stage.tensors.first()?).filter(|weight| weight.dims().len() > 1)?))
    });
    let (dims, weight) = match (first, image) {
        (Some((stage, weight)), _) if stage.kind == "conv" && weight.dims().len() == 4 => {
            (weight.dims()[1..].into(), weight)
        }
        (Some((stage, weight)), Some(image)) if stage.kind == "dense" => {
            let seen = stage.input.size().map(|_| stage.input);
            (seen.unwrap_or(image).dims(), weight)
        }
        _ => return Err(Error::Report("the first layer is no `dense` or `conv` layer on images".into())),
    };
    let mut units: Vec<_> = weight.rows().map(|unit| (unit.iter().map(|x| x * x).sum::<f32>(), unit)).collect();
    units.sort_by(|a, b| b.0.total_cmp(&a.0));
    let (all, shown) = (units.len(), units.len().min(FILTERS_SHOWN));
    let values = units[..shown].iter().flat_map(|&(_, unit)| unit).copied().collect();
    let title = if shown < all { format!("The strongest {shown} of {all} filters") } else { "Filters".into() };
    image_grid(&title, &Array::new([vec![shown], dims].concat(), values)?, Levels::Symmetric)
}
