//! Tiles that overlap so far that they leave no seam.
//!
//! All tiles have one size, and start a whole number of [strides](Architecture::size_multiple) into the padded image,
//! so every window lies where it would without tiles.

use super::{DeviceWeights, Forward, Pass};
use crate::graph::Graph;
use crate::nn::{Architecture, Entry, Port, ReceptiveField};
use crate::{Error, Pair, Result};

/// One tile, in pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tile {
    /// Where it starts in the entry's input.
    pub source: Pair,
    /// Where the part of its result that is kept starts: in that result, and in the whole output.
    pub inset: Pair,
    pub corner: Pair,
    /// The size of that part.
    pub extent: Pair,
}

/// How an image goes through a model.
#[derive(Clone, Debug)]
pub(crate) struct Tiles {
    /// The graph at the size of a tile.
    pub layers: Architecture,
    pub tiles: Vec<Tile>,
}

impl Tiles {
    /// The buffers that a tile's graph reads and writes. Images lie in them with their channels last.
    pub const INPUT: &str = "tile.input";
    pub const OUTPUT: &str = "tile.output";
    pub const STATISTICS: &str = "tile.statistics";

    /// Inference on `rows` tiles. With `has_statistics`, it is given those of the whole image.
    pub fn graph(
        weights: &DeviceWeights,
        layers: &Architecture,
        entry: Entry,
        rows: usize,
        has_statistics: bool,
    ) -> Result<Graph> {
        let (graph, mut forward) = (Graph::new(), Forward::new(layers));
        let variable = |name, port| graph.variable(name, layers.shape_at(port).device_dims(rows));
        let (mut pass, [from, to]) = (Pass::new(&graph, &weights.layout, rows, 0, false), entry.ports());
        forward.set(from, variable(Self::INPUT, from))?;
        if has_statistics {
            forward.set(Port::Statistics, variable(Self::STATISTICS, Port::Statistics))?;
        }
        forward.get(&mut pass, to)?.output(Self::OUTPUT);
        pass.finish();
        Ok(graph)
    }

    /// The padded image of `fitted` as one tile.
    pub fn whole(fitted: &Architecture, entry: Entry) -> Self {
        let extent = fitted.ends(entry)[1].size().unwrap_or_default();
        Self { layers: fitted.unpadded(), tiles: vec![Tile { source: [0; 2], inset: [0; 2], corner: [0; 2], extent }] }
    }

    /// The fewest tiles whose graph passes `check`, which refuses larger ones with [`Error::Limit`]. A model that is not
    /// local has one tile.
    pub fn cut(
        fitted: &Architecture,
        entry: Entry,
        has_statistics: bool,
        check: impl Fn(&Architecture) -> Result<()>,
    ) -> Result<Self> {
        let whole = Self::whole(fitted, entry);
        let refusal = match check(&whole.layers) {
            Err(Error::Limit(refusal)) => refusal,
            checked => return checked.map(|()| whole),
        };
        let fields = [0, 1].map(|axis| whole.layers.receptive_field(entry, axis, has_statistics));
        let ([Some(down), Some(across)], Some(padded)) = (fields, whole.layers.input.size()) else {
            return Err(Error::Limit(refusal));
        };
        let (axes, multiple, result) = ([Axis(down), Axis(across)], fitted.size_multiple(), whole.tiles[0].extent);
        let cut = |removed: Pair| -> Result<Self> {
            let layers = whole.layers.at([0, 1].map(|a| padded[a].saturating_sub(removed[a] * multiple[a])))?;
            check(&layers)?;
            let [rows, columns] = [0, 1].map(|axis| axes[axis].spans(removed[axis], result[axis]));
            let tiles = rows.iter().flat_map(|row| {
                columns.iter().map(move |column| {
                    let [source, inset, corner, extent] = [0, 1, 2, 3].map(|field| [row[field], column[field]]);
                    Tile { source, inset, corner, extent }
                })
            });
            Ok(Self { tiles: tiles.collect(), layers })
        };
        // The strides to remove so that a tile keeps within a side, or as many as can be.
        let within = |side: usize| {
            [0usize, 1]
                .map(|a| padded[a].saturating_sub(side).div_ceil(multiple[a]).min(axes[a].room().saturating_sub(1)))
        };
        let (mut fitting, mut too_large) = (0usize, padded[0].max(padded[1]));
        while too_large - fitting > 1 {
            let side = fitting.midpoint(too_large);
            *if cut(within(side)).is_ok() { &mut fitting } else { &mut too_large } = side;
        }
        let removed = within(fitting);
        cut([0, 1].map(|axis| axes[axis].evened(removed[axis]))).or_else(|_| cut(removed)).map_err(|error| {
            Error::Limit(if removed == [0; 2] { refusal } else { format!("even in the smallest tiles, {error}") })
        })
    }
}

/// How tiles can lie along one axis. A tile is the padded image less some strides, which are called `removed`.
struct Axis(ReceptiveField);

impl Axis {
    /// How many strides a tile may start after the one before it, if none were removed.
    fn room(&self) -> usize {
        self.0.sound.len() / self.0.steps[1]
    }

    /// The most strides that can be removed without needing more tiles than with `removed`.
    fn evened(&self, removed: usize) -> usize {
        let later_tiles = removed.div_ceil((self.room() - removed).max(1));
        later_tiles * self.room() / (later_tiles + 1)
    }

    /// The fields of tiles that together give the first `length` pixels of the result. The last ends with the image.
    fn spans(&self, removed: usize, length: usize) -> Vec<[usize; 4]> {
        let (mut spans, mut start, mut done, [source_step, step]) = (Vec::new(), 0, 0, self.0.steps);
        while done < length {
            let end = if start == removed { length } else { self.0.sound.end - (removed - start) * step };
            spans.push([start * source_step, done - start * step, done, end.min(length) - done]);
            (start, done) = ((start + self.room() - removed).min(removed), end);
        }
        spans
    }
}
