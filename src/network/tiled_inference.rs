//! Reconstructing images on the host tile by tile.

use std::sync::{Mutex, PoisonError};

use super::rows::RowMapper;
use super::slicing::{is_modest, is_small_tile};
use super::{DeviceWeights, Feed, Forward, Tile, Tiles};
use crate::data::{Dataset, Encoding, Examples, Subset};
use crate::nn::{Architecture, Border, Entry, Port};
use crate::plan::Plan;
use crate::{Array, Error, Pair, Result, Shape};

/// How images of one size go through a model that takes any size.
pub(crate) struct TiledInference<'a> {
    weights: &'a DeviceWeights,
    fitted: Architecture,
    tiles: Tiles,
    size: Pair,
    /// The shape of the whole result.
    pub output: Shape,
}

impl<'a> TiledInference<'a> {
    /// Tiles keep to the budget if the model's receptive field allows, or else to one submission, or else to the
    /// device's buffers. Failing that there is one, whose tensors the planner splits.
    pub fn new(fitted: &Architecture, weights: &'a DeviceWeights) -> Result<Self> {
        fitted.require_decoder()?;
        let target = weights.gpu().target();
        let cut = |fits: Fits| cut_tiles(weights, fitted, fits);
        let tiles = cut(&|plan, ends| is_modest(plan, target) && is_small_tile(plan, ends, target))
            .or_else(|_| cut(&|plan, _| is_modest(plan, target)))
            .or_else(|_| cut(&|_, _| true))
            .unwrap_or_else(|_| Tiles::whole(fitted, Entry::Reconstruct));
        Ok(Self { weights, output: fitted.output(), fitted: fitted.clone(), tiles, size: sides(fitted.input) })
    }

    /// Whether the images can go through whole.
    pub fn is_needless(&self) -> bool {
        self.tiles.tiles.len() == 1
    }

    /// What each tile must be told of its whole image, if the model takes such statistics.
    async fn statistics(&self, images: &dyn Dataset) -> Result<Option<Examples>> {
        let layers = &self.fitted;
        if !layers.has_statistics() {
            return Ok(None);
        }
        let (data, mut values) = ([images], Vec::new());
        let mapped = self.weights.map_rows_async(
            &data,
            0,
            |pass, batches| {
                Forward::new(layers).set(Port::Input, batches[0].values(layers.input))?.get(pass, Port::Statistics)
            },
            |rows| {
                values.extend(rows.values());
                Ok(())
            },
        );
        mapped.await?;
        Examples::from_floats(layers.shape_at(Port::Statistics), values).map(Some)
    }

    /// Hands `sink` the output for each of `images` once it is complete.
    pub async fn reconstruct(&self, images: &dyn Dataset, mut sink: impl FnMut(Array) -> Result<()>) -> Result<()> {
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
            cut(image, self.size, [corner, [0; 2], self.size], tile, images.encoding(), out);
            Ok(())
        };
        let mut values = Vec::new();
        self.run(Feed::of(images), images.len(), self.statistics(images).await?, &read, |tile, is_last, part| {
            values.resize(self.output.values(), 0.0);
            self.paste(tile.corner, tile.extent, &part, &mut values);
            if is_last {
                sink(Array::new([vec![1], self.output.dims()].concat(), std::mem::take(&mut values))?)?;
            }
            Ok(())
        })
        .await
    }

    /// Reconstructs one image without ever holding all its values. `window` gives the planes of the input's part at a
    /// corner and of a size, and `sink` gets the output's parts likewise.
    #[cfg(feature = "report")]
    pub async fn stream(
        &self,
        window: impl Fn(Pair, Pair) -> Vec<f32> + Sync,
        mut sink: impl FnMut(Pair, Pair, Vec<f32>) -> Result<()>,
    ) -> Result<()> {
        let read = |_, corner: Pair, tile: Pair, out: &mut [u8]| {
            // Beyond the edge, a tile may mirror pixels from before its own corner.
            let sources = |axis: usize| (0..tile[axis]).map(move |at| reflected(corner[axis] + at, self.size[axis]));
            let first = [0, 1].map(|axis| sources(axis).min().unwrap_or(0));
            let size = [0, 1].map(|axis| sources(axis).max().unwrap_or(0) + 1 - first[axis]);
            cut(
                bytemuck::cast_slice(&window(first, size)),
                self.size,
                [corner, first, size],
                tile,
                Encoding::Float,
                out,
            );
            Ok(())
        };
        let statistics = match self.fitted.has_statistics() {
            true => self.statistics(&Examples::from_floats(self.fitted.input, window([0; 2], self.size))?).await?,
            false => None,
        };
        let feed = Feed::floats(self.tiles.layers.input);
        self.run(feed, 1, statistics, &read, |tile, _, part| sink(tile.corner, tile.extent, part)).await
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
    async fn run(
        &self,
        feed: Feed,
        images: usize,
        statistics: Option<Examples>,
        read: ReadTile<'_>,
        mut sink: impl FnMut(&Tile, bool, Vec<f32>) -> Result<()>,
    ) -> Result<()> {
        let smaller = |tiles: &Tiles| {
            let most = tiles.layers.input.values() / 2;
            cut_tiles(self.weights, &self.fitted, &|_, ends| ends[0].values() <= most).ok()
        };
        let (Tiles { layers, tiles }, mut mapper) =
            self.weights.gpu().shrinking(self.tiles.clone(), smaller, |cut| {
                let (layers, own) = (&cut.layers, Feed { shape: cut.layers.input, ..feed });
                let feeds = Vec::from_iter([own].into_iter().chain(statistics.iter().map(|rows| Feed::of(rows))));
                let mapper = RowMapper::new(self.weights, &feeds, images * cut.tiles.len(), 0, |pass, batches| {
                    let mut forward = Forward::new(layers);
                    for (port, batch) in [Port::Input, Port::Statistics].into_iter().zip(batches) {
                        forward.set(port, batch.values(layers.shape_at(port)))?;
                    }
                    forward.get(pass, Port::Output)
                });
                Ok((cut.clone(), mapper?))
            })?;
        let pieces = Pieces { feed: Feed { shape: layers.input, ..feed }, images, tiles: &tiles, read };
        let owners = Vec::from_iter((0..pieces.len()).map(|piece| piece / tiles.len()));
        let statistics = statistics.as_ref().map(|rows| Subset::new(rows, owners)).transpose()?;
        let data = Vec::from_iter([&pieces as &dyn Dataset].into_iter().chain(statistics.iter().map(|rows| rows as _)));
        let mut order = tiles.iter().cycle();
        mapper
            .run(&data, true, |results| {
                let mut results = results.rows().zip(&mut order);
                results.try_for_each(|(result, tile)| {
                    sink(tile, Some(tile) == tiles.last(), kept(result, layers.output(), tile))
                })
            })
            .await
    }
}

/// Judges a tile by its plan, and the shapes that it takes and gives.
type Fits<'a> = &'a dyn Fn(&Plan, [Shape; 2]) -> bool;

/// The fewest tiles that `fits` accepts.
fn cut_tiles(weights: &DeviceWeights, fitted: &Architecture, fits: Fits) -> Result<Tiles> {
    let (entry, has_statistics) = (Entry::Reconstruct, fitted.has_statistics());
    Tiles::cut(fitted, entry, has_statistics, |layers| {
        let plan = Plan::unsplit(&Tiles::graph(weights, layers, entry, 1, has_statistics)?, weights.gpu().target())?;
        fits(&plan, layers.ends(entry))
            .then_some(())
            .ok_or_else(|| Error::Limit("a tile is too much for one submission".into()))
    })
}

fn reflected(at: usize, len: usize) -> usize {
    Border::Reflect.source(at as i64, len)
}

/// Fills `out` with a tile of this `size`, at a `corner` of an image of the `whole` size. Beyond its edge lies its mirror
/// image. `part` holds the planes of a part of it, which starts at `first` and has the size `held`.
fn cut(part: &[u8], whole: Pair, [corner, first, held]: [Pair; 3], size: Pair, encoding: Encoding, out: &mut [u8]) {
    let (bytes, inside) = (encoding.bytes(), size[1].min(whole[1].saturating_sub(corner[1])));
    for (index, to) in out.chunks_exact_mut(size[1] * bytes).enumerate() {
        let (channel, y) = (index / size[0], reflected(corner[0] + index % size[0], whole[0]) - first[0]);
        let from = |x: usize| {
            &part[((channel * held[0] + y) * held[1] + reflected(corner[1] + x, whole[1]) - first[1]) * bytes..]
        };
        to[..inside * bytes].copy_from_slice(&from(0)[..inside * bytes]);
        (inside..size[1]).for_each(|x| to[x * bytes..][..bytes].copy_from_slice(&from(x)[..bytes]));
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
