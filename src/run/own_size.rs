//! Running a fully convolutional model on images of any size.

use std::ops::Range;

use crate::data::Examples;
use crate::model::Model;
use crate::network::Autoencoder;
use crate::recipe::{Architecture, Operation};
use crate::{Array, Error, Pair, Result, Shape};

/// The most values in a layer's result for one tile: 128 MiB.
const TILE_VALUES: usize = 1 << 25;

/// The output of a fully convolutional `model`, which `network` runs, for `images` shaped `[N, C, H, W]`.
///
/// Where the layers need a multiple, the edge pixels are repeated and the output is cropped again. An image too large
/// for the device goes through in tiles, which overlap so far that they leave no seam.
pub fn reconstruct_at_own_size(model: &Model, network: &Autoencoder, images: &Array) -> Result<Array> {
    let &[count @ (1..), _, height @ (1..), width @ (1..)] = images.dims() else {
        return Err(Error::Data(format!("images are [N, C, H, W], not {:?}", images.dims())));
    };
    let (layers, size) = (model.architecture(), [height, width]);
    let Some(zoom) = zoom(layers).filter(|_| layers.is_fully_convolutional()) else {
        return network.reconstruct(&Examples::from_array(images.clone())?);
    };
    let (margin, limit) = (margin(layers), network.weights().gpu().target().max_buffer_values);
    let core = core(layers, size, margin, limit.min(TILE_VALUES));
    let full = [height * zoom[0], width * zoom[1]];
    let mut output = Array::from_fn([count, layers.output().channels(), full[0], full[1]], || 0.0);
    for corner in (0..height).step_by(core[0]).flat_map(|y| (0..width).step_by(core[1]).map(move |x| [y, x])) {
        let kept = [0, 1].map(|axis| corner[axis]..size[axis].min(corner[axis] + core[axis]));
        let start = [0, 1].map(|axis| corner[axis].saturating_sub(margin[axis]));
        let extent = [0, 1].map(|axis| size[axis].min(kept[axis].end + margin[axis]) - start[axis]);
        let tile = cut(images, start, fitting_size(model, extent, zoom)?)?;
        let result = network.reconstruct(&Examples::from_array(tile)?)?;
        let zoomed = [0, 1].map(|axis| kept[axis].start * zoom[axis]..kept[axis].end * zoom[axis]);
        paste(&result, [start[0] * zoom[0], start[1] * zoom[1]], zoomed, &mut output);
    }
    Ok(output)
}

/// How many times larger the output is than the input, if that is a whole number along each axis.
fn zoom(layers: &Architecture) -> Option<Pair> {
    let (from, to) = (layers.input.size()?, layers.output().size()?);
    (0..2).all(|axis| to[axis].is_multiple_of(from[axis])).then(|| [0, 1].map(|axis| to[axis] / from[axis]))
}

/// At least the distance over which an input pixel has any effect, in whole strides.
fn margin(layers: &Architecture) -> Pair {
    let multiple = layers.size_multiple();
    [0, 1].map(|axis| {
        let reaches = layers.stages.iter().map(|stage| match stage.operation {
            Operation::Conv(window) | Operation::Deconv(window) | Operation::AvgPool(window) => {
                (window.kernel[axis] - 1) * window.dilation[axis]
            }
            // Once for pooling, and once for unpooling.
            Operation::MaxPool(window) => 2 * (window.kernel[axis] - 1),
            Operation::Repeat { .. } => 1,
            _ => 0,
        });
        reaches.sum::<usize>().saturating_mul(multiple[axis])
    })
}

/// The size of the part of a tile that is kept, in whole strides, or the whole `size` if that fits in `values`.
fn core(layers: &Architecture, size: Pair, margin: Pair, values: usize) -> Pair {
    let widest = layers.stages.iter().map(|stage| stage.output.values()).fold(layers.input.values(), usize::max);
    let own_pixels = layers.input.values() / layers.input.channels();
    // Half is left for padding, and for layers whose share grows with the image.
    let pixels = values / 2 / widest.div_ceil(own_pixels);
    if size[0] * size[1] <= pixels {
        return size;
    }
    let multiple = layers.size_multiple();
    [0, 1].map(|axis| {
        let room = pixels.isqrt().saturating_sub(margin[axis].saturating_mul(2));
        (room / multiple[axis] * multiple[axis]).max(margin[axis]).max(multiple[axis])
    })
}

/// A size, no less than `size`, at which the layers line up and give `zoom` times as much.
fn fitting_size(model: &Model, size: Pair, zoom: Pair) -> Result<Pair> {
    let layers = model.architecture();
    let (own, multiple) = (layers.input.size().unwrap_or(size), layers.size_multiple());
    // The layers line up at the model's own size, and so at whole strides from it.
    let padded = [0, 1].map(|axis| match size[axis].checked_sub(own[axis]) {
        Some(more) => own[axis] + more.next_multiple_of(multiple[axis]),
        None => own[axis] - (own[axis] - size[axis]) / multiple[axis] * multiple[axis],
    });
    let fits = |size: &Pair| {
        let wanted = Shape::image(layers.output().channels(), size[0] * zoom[0], size[1] * zoom[1]);
        model.architecture_at(*size).is_ok_and(|layers| layers.output() == wanted)
    };
    let large_enough = [0, 1].map(|axis| padded[axis].max(own[axis]));
    [size, padded, large_enough]
        .into_iter()
        .find(fits)
        .ok_or_else(|| Error::Limit(format!("the model's layers cannot restore an image of {}x{}", size[1], size[0])))
}

/// The part of `images` of this `size` from `start` on. Beyond their edges, the last pixel repeats.
fn cut(images: &Array, start: Pair, size: Pair) -> Result<Array> {
    let (dims, mut values) = (images.dims(), Vec::new());
    let (height, width) = (dims[2], dims[3]);
    for plane in images.values().chunks_exact(height * width) {
        for y in start[0]..start[0] + size[0] {
            let line = &plane[y.min(height - 1) * width..][start[1]..width];
            values.extend_from_slice(&line[..line.len().min(size[1])]);
            values.extend(std::iter::repeat_n(line[line.len() - 1], size[1].saturating_sub(line.len())));
        }
    }
    Array::new([dims[0], dims[1], size[0], size[1]], values)
}

/// Copies the `rows` and `columns` of `output` from a `tile` whose corner lies at `start` in it.
fn paste(tile: &Array, start: Pair, [rows, columns]: [Range<usize>; 2], output: &mut Array) {
    let [(tile_height, tile_width), (height, width)] = [tile.dims(), output.dims()].map(|dims| (dims[2], dims[3]));
    let planes = tile.values().chunks_exact(tile_height * tile_width);
    for (from, to) in planes.zip(output.values_mut().chunks_exact_mut(height * width)) {
        for y in rows.clone() {
            let line = &from[(y - start[0]) * tile_width + columns.start - start[1]..][..columns.len()];
            to[y * width..][columns.clone()].copy_from_slice(line);
        }
    }
}
