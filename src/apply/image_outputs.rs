//! A model's outputs for images of any size, even if it takes patches of one.

use crate::data::{Dataset, Examples};
use crate::model::Model;
use crate::network::Autoencoder;
use crate::{Error, Pair, Result, Shape};

/// The shapes of a model's input and output as images, each if it is one. It may take or give them flattened.
pub(crate) fn image_shapes(model: &Model) -> [Option<Shape>; 2] {
    let (layers, stored) = (model.architecture(), model.preprocessing());
    [stored.input.image_shape(layers.input), stored.output().image_shape(layers.output())]
}

/// Hands `sink` the output for each of `inputs`, in the model's units, with its shape as an image.
pub(crate) fn image_outputs(
    network: &Autoencoder,
    inputs: &dyn Dataset,
    mut sink: impl FnMut(Shape, &[f32]) -> Result<()>,
) -> Result<()> {
    let (model, network, shape) = (network.model(), network.clone().in_model_units(), inputs.shape());
    let [patch, Some(output)] = image_shapes(model) else {
        return Err(Error::Model("this needs a model that gives images".into()));
    };
    let (layers, stored) = (model.architecture(), &model.preprocessing().input);
    let is_cut = |patch: &Shape| stored.patches && !layers.takes_any_size() && !shape.can_be_read_as(*patch);
    let Some(patch) = patch.filter(|patch| is_cut(patch) && patch.channels() == shape.channels()) else {
        let whole = layers.fitted_to(shape)?.output();
        let whole = if whole.size().is_some() { whole } else { output };
        return network.reconstruct_into(inputs, |outputs| outputs.rows().try_for_each(|values| sink(whole, values)));
    };
    let [size, from, to] = [shape, patch, output].map(|shape| shape.size().unwrap_or([1; 2]));
    if size[0] < from[0] || size[1] < from[1] {
        return Err(Error::Data(format!("an image of {shape} is smaller than the model's patches of {patch}")));
    }
    let starts = |axis: usize| (0..size[axis]).step_by(from[axis]).map(move |at| at.min(size[axis] - from[axis]));
    let corners = Vec::from_iter(starts(0).flat_map(|top| starts(1).map(move |left| [top, left])));
    let zoomed = |place: Pair| [0, 1].map(|axis| place[axis] * to[axis] / from[axis]);
    let whole = output.with_size(zoomed(size));
    for row in 0..inputs.len() {
        let image = stored.scaled(inputs).values(row)?;
        let tiles = corners.iter().flat_map(|&corner| crop(&image, shape, corner, from));
        let tiles = network.reconstruct(&stored.marked(&Examples::from_floats(patch, tiles.collect())?))?;
        let mut values = vec![0.0; whole.values()];
        for (tile, &corner) in tiles.rows().zip(&corners) {
            let lines = tile.chunks_exact(to[1]).zip(line_starts(whole, zoomed(corner), to[0]));
            lines.for_each(|(line, start)| values[start..][..line.len()].copy_from_slice(line));
        }
        sink(whole, &values)?;
    }
    Ok(())
}

/// The planes of the part of an `image` that has this `corner` and `size`.
pub(crate) fn crop(image: &[f32], shape: Shape, corner: Pair, size: Pair) -> Vec<f32> {
    Vec::from_iter(line_starts(shape, corner, size[0]).map(|start| &image[start..][..size[1]])).concat()
}

/// Where each of so many `lines` from a `corner` starts, in each plane of an image.
fn line_starts(shape: Shape, [top, left]: Pair, lines: usize) -> impl Iterator<Item = usize> {
    let [height, width] = shape.size().unwrap_or([1; 2]);
    (0..shape.channels()).flat_map(move |plane| (top..top + lines).map(move |y| (plane * height + y) * width + left))
}
