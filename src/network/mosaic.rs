//! Reconstructing images on the host that need padding or tiles.

use std::sync::{Mutex, PoisonError};

use super::rows::RowMapper;
use super::slicing::{is_modest, is_small_tile};
use super::{DeviceWeights, Feed, Fitted, Forward, Section, Tile, Tiles};
use crate::data::{Dataset, Encoding};
use crate::model::Model;
use crate::plan::Plan;
use crate::{Array, Error, Pair, Result, Shape};

/// How images of one size go through a fully convolutional model.
pub(crate) struct Mosaic<'a> {
    model: &'a Model,
    weights: &'a DeviceWeights,
    fitted: Fitted,
    tiles: Tiles,
    size: Pair,
    /// The shape of the whole result.
    pub output: Shape,
}

impl<'a> Mosaic<'a> {
    /// Tiles keep to the budget if the model's reach allows, or else to one submission, or else to the device.
    pub fn new(model: &'a Model, weights: &'a DeviceWeights, size: Pair) -> Result<Self> {
        let (fitted, target) = (Fitted::new(model, size)?, weights.gpu().target());
        let cut = |fits: Fits| cut_tiles(model, weights, &fitted, fits);
        let tiles = cut(&|plan, ends| is_modest(plan, target) && is_small_tile(plan, ends, target))
            .or_else(|_| cut(&|plan, _| is_modest(plan, target)))
            .or_else(|_| cut(&|_, _| true))?;
        Ok(Self { model, weights, output: fitted.output, fitted, tiles, size })
    }

    /// Whether the images can go through as they are.
    pub fn is_needless(&self) -> bool {
        self.tiles.tiles.len() == 1 && self.tiles.layers.input.size() == Some(self.size)
    }

    /// Hands `sink` the output for each of `images` once it is complete.
    pub fn reconstruct(&self, images: &dyn Dataset, mut sink: impl FnMut(Array) -> Result<()>) -> Result<()> {
        // The image read last, and its row: tiles are read in order, so each image is read once.
        let latest = Mutex::new((Vec::new(), None));
        let read = |row: usize, corner: Pair, tile: Pair, out: &mut [u8]| {
            let (image, held) = &mut *latest.lock().unwrap_or_else(PoisonError::into_inner);
            if *held != Some(row) {
                *held = None;
                image.resize(images.shape().values() * images.encoding().bytes(), 0);
                images.read(row, 0, image)?;
                *held = Some(row);
            }
            cut(image, self.size, corner, tile, images.encoding(), out);
            Ok(())
        };
        let mut values = Vec::new();
        self.run(Feed::of(images), images.len(), &read, |tile, is_last, part| {
            values.resize(self.output.values(), 0.0);
            self.paste(tile.corner, tile.extent, &part, &mut values);
            if is_last {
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
        let read = |_, corner: Pair, tile: Pair, out: &mut [u8]| {
            let corner = [0, 1].map(|axis| corner[axis].min(self.size[axis] - 1));
            let size = [0, 1].map(|axis| tile[axis].min(self.size[axis] - corner[axis]));
            cut(bytemuck::cast_slice(&window(corner, size)), size, [0; 2], tile, Encoding::Float, out);
            Ok(())
        };
        self.run(Feed::floats(self.tiles.layers.input), 1, &read, |tile, _, part| sink(tile.corner, tile.extent, part))
    }

    /// Copies the planes of the output's `part` to their place in those of the `whole`.
    pub fn paste(&self, corner: Pair, size: Pair, part: &[f32], whole: &mut [f32]) {
        let [height, width] = sides(self.output);
        for (index, line) in part.chunks_exact(size[1]).enumerate() {
            let (channel, y) = (index / size[0], corner[0] + index % size[0]);
            whole[(channel * height + y) * width + corner[1]..][..line.len()].copy_from_slice(line);
        }
    }

    /// Runs every tile of a number of `images`. It hands `sink` each tile, whether that is its image's last, and the
    /// part of its result that is kept. If the device runs out of memory, the tiles are cut smaller.
    fn run(
        &self,
        feed: Feed,
        images: usize,
        read: ReadTile,
        mut sink: impl FnMut(&Tile, bool, Vec<f32>) -> Result<()>,
    ) -> Result<()> {
        let smaller = |tiles: &Tiles| {
            let most = tiles.layers.input.values() / 2;
            cut_tiles(self.model, self.weights, &self.fitted, &|_, ends| ends[0].values() <= most).ok()
        };
        let (Tiles { layers, tiles }, mapper) = self.weights.gpu().shrinking(self.tiles.clone(), smaller, |cut| {
            let (layers, feeds) = (&cut.layers, [Feed { shape: cut.layers.input, ..feed }]);
            let mapper = RowMapper::new(self.weights, &feeds, images * cut.tiles.len(), 0, |pass, batches| {
                Forward::new(layers).reconstruct(pass, batches[0].values(layers.input))
            });
            Ok((cut.clone(), mapper?))
        })?;
        let pieces = Pieces { feed: Feed { shape: layers.input, ..feed }, images, tiles: &tiles, read };
        let mut order = tiles.iter().cycle();
        mapper.run(&[&pieces], true, |results| {
            let mut results = results.rows().zip(&mut order);
            results.try_for_each(|(result, tile)| {
                sink(tile, Some(tile) == tiles.last(), kept(result, layers.output(), tile))
            })
        })
    }
}

/// Judges a tile by its plan, and the shapes that it takes and gives.
type Fits<'a> = &'a dyn Fn(&Plan, [Shape; 2]) -> bool;

/// The fewest tiles that `fits` accepts.
fn cut_tiles(model: &Model, weights: &DeviceWeights, fitted: &Fitted, fits: Fits) -> Result<Tiles> {
    fitted.cut(model, Section::Whole, |layers| {
        let fits = fits(&Section::Whole.plan(weights, layers, 1)?, Section::Whole.ends(layers));
        fits.then_some(()).ok_or_else(|| Error::Limit("a tile is too much for one submission".to_owned()))
    })
}

/// Fills `out` with the tile at this corner and of this `size` of an `image`. Beyond the edge, the last pixel repeats.
fn cut(image: &[u8], [height, width]: Pair, [top, left]: Pair, size: Pair, encoding: Encoding, out: &mut [u8]) {
    let bytes = encoding.bytes();
    for (index, to) in out.chunks_exact_mut(size[1] * bytes).enumerate() {
        let (channel, y) = (index / size[0], (top + index % size[0]).min(height - 1));
        let line = &image[(channel * height + y) * width * bytes..][left.min(width - 1) * bytes..width * bytes];
        let (inside, beyond) = to.split_at_mut(line.len().min(to.len()));
        inside.copy_from_slice(&line[..inside.len()]);
        beyond.chunks_exact_mut(bytes).for_each(|value| value.copy_from_slice(&line[line.len() - bytes..]));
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

/// Fills its buffer with the tile of an image that starts at a corner and has a size.
type ReadTile<'a> = &'a (dyn Fn(usize, Pair, Pair, &mut [u8]) -> Result<()> + Sync);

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
        (self.read)(row / self.tiles.len(), self.tiles[row % self.tiles.len()].source, sides(self.feed.shape), out)
    }
}
