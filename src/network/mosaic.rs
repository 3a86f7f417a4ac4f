//! Reconstructing images on the host that need padding or tiles.

use std::sync::{Mutex, PoisonError};

use super::slicing::{is_modest, is_small_tile};
use super::{DeviceWeights, Feed, Fitted, Forward, Section, Tile, Tiles};
use crate::data::{Dataset, Encoding};
use crate::model::Model;
use crate::plan::Plan;
use crate::{Array, Error, Pair, Result, Shape};

/// How images of one size go through a fully convolutional model.
pub(crate) struct Mosaic<'a> {
    weights: &'a DeviceWeights,
    tiles: Tiles,
    size: Pair,
    /// The shape of the whole result.
    pub output: Shape,
}

impl<'a> Mosaic<'a> {
    /// Tiles keep to the budget if the model's reach allows, or else to one submission, or else to the device.
    pub fn new(model: &Model, weights: &'a DeviceWeights, size: Pair) -> Result<Self> {
        let (fitted, target) = (Fitted::new(model, size)?, weights.gpu().target());
        let cut = |fits: &dyn Fn(&Plan, [Shape; 2]) -> bool| {
            fitted.cut(model, Section::Whole, |layers| {
                let fits = fits(&Section::Whole.plan(weights, layers, 1)?, Section::Whole.ends(layers));
                fits.then_some(()).ok_or_else(|| Error::Limit("a tile is too much for one submission".to_owned()))
            })
        };
        let tiles = cut(&|plan, ends| is_modest(plan, target) && is_small_tile(plan, ends))
            .or_else(|_| cut(&|plan, _| is_modest(plan, target)))
            .or_else(|_| cut(&|_, _| true))?;
        Ok(Self { weights, tiles, size, output: fitted.output })
    }

    /// Whether the images can go through as they are.
    pub fn is_needless(&self) -> bool {
        self.tiles.tiles.len() == 1 && self.tiles.layers.input.size() == Some(self.size)
    }

    /// Hands `sink` the output for each of `images` once it is complete.
    pub fn reconstruct(&self, images: &dyn Dataset, mut sink: impl FnMut(Array) -> Result<()>) -> Result<()> {
        // The image read last, and its row: tiles are read in order, so each image is read once.
        let latest = Mutex::new((Vec::new(), None));
        let read = |row: usize, corner: Pair, out: &mut [u8]| {
            let (image, held) = &mut *latest.lock().unwrap_or_else(PoisonError::into_inner);
            if *held != Some(row) {
                *held = None;
                image.resize(images.shape().values() * images.encoding().bytes(), 0);
                images.read(row, 0, image)?;
                *held = Some(row);
            }
            self.cut(image, self.size, corner, images.encoding(), out);
            Ok(())
        };
        let (mut values, last) = (Vec::new(), self.tiles.tiles.last());
        self.run(Feed::of(images), images.len(), &read, |tile, part| {
            values.resize(self.output.values(), 0.0);
            self.paste(tile.corner, tile.extent, &part, &mut values);
            if Some(tile) == last {
                sink(Array::new([vec![1], self.output.dims()].concat(), std::mem::take(&mut values))?)?;
            }
            Ok(())
        })
    }

    /// Reconstructs one image without ever holding all its values. `window` gives the planes of the input's part at a
    /// corner and of a size, and `sink` gets the output's parts likewise.
    #[cfg(feature = "report")]
    pub fn stream(
        &self,
        window: impl Fn(Pair, Pair) -> Vec<f32> + Sync,
        mut sink: impl FnMut(Pair, Pair, Vec<f32>) -> Result<()>,
    ) -> Result<()> {
        let read = |_, corner: Pair, out: &mut [u8]| {
            let corner = [0, 1].map(|axis| corner[axis].min(self.size[axis] - 1));
            let size = [0, 1].map(|axis| sides(self.tiles.layers.input)[axis].min(self.size[axis] - corner[axis]));
            self.cut(bytemuck::cast_slice(&window(corner, size)), size, [0; 2], Encoding::Float, out);
            Ok(())
        };
        self.run(Feed::floats(self.tiles.layers.input), 1, &read, |tile, part| sink(tile.corner, tile.extent, part))
    }

    /// Copies the planes of the output's `part` to their place in those of the `whole`.
    pub fn paste(&self, corner: Pair, size: Pair, part: &[f32], whole: &mut [f32]) {
        let [height, width] = sides(self.output);
        for (index, line) in part.chunks_exact(size[1]).enumerate() {
            let (channel, y) = (index / size[0], corner[0] + index % size[0]);
            whole[(channel * height + y) * width + corner[1]..][..line.len()].copy_from_slice(line);
        }
    }

    /// Runs every tile of a number of `images`, and hands `sink` the part of each result that is kept.
    fn run(
        &self,
        feed: Feed,
        images: usize,
        read: ReadTile,
        mut sink: impl FnMut(&Tile, Vec<f32>) -> Result<()>,
    ) -> Result<()> {
        let Tiles { layers, tiles } = &self.tiles;
        let pieces = Pieces { feed: Feed { shape: layers.input, ..feed }, images, tiles, read };
        let mut order = tiles.iter().cycle();
        self.weights.map_rows(
            &[&pieces],
            0,
            |pass, batches| Forward::new(layers).reconstruct(pass, batches[0].values(layers.input)),
            |results| {
                let mut results = results.rows().zip(&mut order);
                results.try_for_each(|(result, tile)| sink(tile, kept(result, layers.output(), tile)))
            },
        )
    }

    /// Fills `out` with the tile at this corner of an `image` of this size. Beyond the edge, the last pixel repeats.
    fn cut(&self, image: &[u8], [height, width]: Pair, [top, left]: Pair, encoding: Encoding, out: &mut [u8]) {
        let (size, bytes) = (sides(self.tiles.layers.input), encoding.bytes());
        for (index, to) in out.chunks_exact_mut(size[1] * bytes).enumerate() {
            let (channel, y) = (index / size[0], (top + index % size[0]).min(height - 1));
            let line = &image[(channel * height + y) * width * bytes..][left.min(width - 1) * bytes..width * bytes];
            let (inside, beyond) = to.split_at_mut(line.len().min(to.len()));
            inside.copy_from_slice(&line[..inside.len()]);
            beyond.chunks_exact_mut(bytes).for_each(|value| value.copy_from_slice(&line[line.len() - bytes..]));
        }
    }
}

fn sides(shape: Shape) -> Pair {
    shape.size().unwrap_or([1; 2])
}

/// The planes of the part of a tile's `result` that is kept.
fn kept(result: &[f32], shape: Shape, tile: &Tile) -> Vec<f32> {
    let ([height, width], [top, left]) = (sides(shape), tile.inset);
    let lines = result.chunks_exact(height * width).flat_map(|plane| {
        plane.chunks_exact(width).skip(top).take(tile.extent[0]).map(move |line| &line[left..][..tile.extent[1]])
    });
    Vec::from_iter(lines).concat()
}

/// Fills its buffer with the tile of an image that starts at a corner.
type ReadTile<'a> = &'a (dyn Fn(usize, Pair, &mut [u8]) -> Result<()> + Sync);

/// Every tile of every image.
struct Pieces<'a> {
    feed: Feed,
    images: usize,
    tiles: &'a [Tile],
    read: ReadTile<'a>,
}

impl Dataset for Pieces<'_> {
    fn len(&self) -> usize {
        self.images * self.tiles.len()
    }

    fn shape(&self) -> Shape {
        self.feed.shape
    }

    fn encoding(&self) -> Encoding {
        self.feed.encoding
    }

    fn has_missing(&self) -> bool {
        self.feed.has_missing
    }

    fn read(&self, row: usize, _draw: u64, out: &mut [u8]) -> Result<()> {
        (self.read)(row / self.tiles.len(), self.tiles[row % self.tiles.len()].source, out)
    }
}
