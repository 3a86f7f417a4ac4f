//! Reconstructing images on the host that need padding or tiles.

use std::sync::{Mutex, PoisonError};

use super::{DeviceWeights, Forward, Tile, Tiles};
use crate::data::{Dataset, Encoding};
use crate::{Array, Result, Shape};

/// Runs `tiles` of each of `images`, and hands `sink` each image's `output` once it is complete.
pub(super) fn reconstruct(
    weights: &DeviceWeights,
    images: &dyn Dataset,
    tiles: &Tiles,
    output: Shape,
    mut sink: impl FnMut(Array) -> Result<()>,
) -> Result<()> {
    let layers = &tiles.layers;
    let pieces = Pieces { images, tiles, latest: Mutex::default() };
    let (mut values, mut order) = (Vec::new(), tiles.tiles.iter().zip(1..).cycle());
    weights.map_rows(
        &[&pieces],
        0,
        |pass, batches| Forward::new(layers).reconstruct(pass, batches[0].values(layers.input)),
        |results| {
            for (result, (tile, count)) in results.rows().zip(&mut order) {
                values.resize(output.values(), 0.0);
                paste(result, layers.output(), tile, &mut values, output);
                if count == tiles.tiles.len() {
                    sink(Array::new([vec![1], output.dims()].concat(), std::mem::take(&mut values))?)?;
                }
            }
            Ok(())
        },
    )
}

/// Copies the part of a tile's `result` that is kept to its place in `whole`.
fn paste(result: &[f32], result_shape: Shape, tile: &Tile, whole: &mut [f32], whole_shape: Shape) {
    let [from_size, to_size] = [result_shape, whole_shape].map(|shape| shape.size().unwrap_or([1; 2]));
    let planes = result.chunks_exact(from_size[0] * from_size[1]).zip(whole.chunks_exact_mut(to_size[0] * to_size[1]));
    for (from, to) in planes {
        for y in 0..tile.extent[0] {
            let line = &from[(tile.inset[0] + y) * from_size[1] + tile.inset[1]..][..tile.extent[1]];
            to[(tile.corner[0] + y) * to_size[1] + tile.corner[1]..][..line.len()].copy_from_slice(line);
        }
    }
}

/// Every tile of every image. Beyond an image's edge, its last pixel repeats.
struct Pieces<'a> {
    images: &'a dyn Dataset,
    tiles: &'a Tiles,
    /// The image read last, and its row: tiles are read in order, so each image is read once.
    latest: Mutex<(Vec<u8>, Option<usize>)>,
}

impl Dataset for Pieces<'_> {
    fn len(&self) -> usize {
        self.images.len() * self.tiles.tiles.len()
    }

    fn shape(&self) -> Shape {
        self.tiles.layers.input
    }

    fn encoding(&self) -> Encoding {
        self.images.encoding()
    }

    fn has_missing(&self) -> bool {
        self.images.has_missing()
    }

    fn read(&self, row: usize, draw: u64, out: &mut [u8]) -> Result<()> {
        let (tiles, bytes) = (&self.tiles.tiles, self.encoding().bytes());
        let (image_row, [top, left]) = (row / tiles.len(), tiles[row % tiles.len()].source);
        let (image, held) = &mut *self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        if *held != Some(image_row) {
            *held = None;
            image.resize(self.images.shape().values() * bytes, 0);
            self.images.read(image_row, draw, image)?;
            *held = Some(image_row);
        }
        let [[height, width], size] = [self.images.shape(), self.shape()].map(|shape| shape.size().unwrap_or([1; 2]));
        for (index, to) in out.chunks_exact_mut(size[1] * bytes).enumerate() {
            let (channel, y) = (index / size[0], (top + index % size[0]).min(height - 1));
            let line = &image[(channel * height + y) * width * bytes..][left.min(width - 1) * bytes..width * bytes];
            let (inside, beyond) = to.split_at_mut(line.len().min(to.len()));
            inside.copy_from_slice(&line[..inside.len()]);
            beyond.chunks_exact_mut(bytes).for_each(|value| value.copy_from_slice(&line[line.len() - bytes..]));
        }
        Ok(())
    }
}
