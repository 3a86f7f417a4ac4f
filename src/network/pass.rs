//! What the layers of one forward pass share: the weights, the mode, and random numbers.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::f32::consts::PI;
use std::sync::Arc;

use super::Layout;
use crate::graph::{Graph, Tensor};
use crate::{Random, Result};

/// Sets the device's random streams apart from every other use of the seed.
const STREAMS: u64 = u64::from_be_bytes(*b"noise\0\0\0");

/// One forward pass over some rows, being built.
pub struct Pass<'g> {
    graph: &'g Graph,
    layout: &'g Layout,
    /// What the layout calls the tensors, where that is not their own name.
    names: Arc<BTreeMap<String, String>>,
    is_training: bool,
    rows: usize,
    seed: u64,
    streams: u64,
    /// Whether its rows begin their batch.
    pub(crate) starts_batch: bool,
    notes_batch_position: bool,
    /// See [`TrainSettings::first_rules`](crate::recipe::TrainSettings).
    pub(crate) first_rules: bool,
    batch_statistic: Cell<Option<&'static str>>,
    /// The sums of the terms that were [noted](Self::note).
    pub(crate) terms: Vec<(String, Tensor<'g>)>,
}

impl<'g> Pass<'g> {
    /// The buffer that counts the rows of earlier passes. Random numbers are keyed by it.
    pub(crate) const POSITION: &'static str = "position";
    /// The buffer that holds that count as it was at the start of the batch.
    const BATCH_POSITION: &'static str = "position.batch";
    /// The companion in which a training step gathers changes to statistics, until the step proves good.
    pub(crate) const PENDING: &'static str = ".pending";

    pub(crate) fn new(graph: &'g Graph, layout: &'g Layout, rows: usize, seed: u64, is_training: bool) -> Self {
        let (names, notes_batch_position, first_rules, batch_statistic) = Default::default();
        Self {
            graph,
            layout,
            names,
            is_training,
            rows,
            seed,
            streams: 0,
            starts_batch: true,
            notes_batch_position,
            first_rules,
            batch_statistic,
            terms: Vec::new(),
        }
    }

    /// Moves the random streams on for the next pass, if this one used any.
    pub(crate) fn finish(self) {
        if self.streams > 0 {
            self.position().assign(self.position() + self.graph.word(self.rows as u32));
        }
        if self.notes_batch_position {
            self.graph.word_variable(Self::BATCH_POSITION, [1]).assign(self.position());
        }
    }

    /// The graph.
    pub fn graph(&self) -> &'g Graph {
        self.graph
    }

    /// Whether dropout drops and `batch_norm` uses the batch's own statistics.
    pub fn is_training(&self) -> bool {
        self.is_training
    }

    /// Declares that the cost takes a statistic over the rows, for the setting `name`. Slices would give another result,
    /// so a batch then goes through whole, if need be with its tensors in pieces.
    pub fn needs_whole_batch(&self, name: &'static str) {
        self.batch_statistic.set(Some(name));
    }

    /// A setting that [needs the whole batch](Self::needs_whole_batch).
    pub(crate) fn batch_statistic(&self) -> Option<&'static str> {
        self.batch_statistic.get()
    }

    /// Whether this pass trains the tensor of this name.
    pub(crate) fn trains(&self, name: &str) -> bool {
        self.is_training && self.layout.trainable_names().any(|trainable| trainable == self.stored_name(name))
    }

    /// Builds part of a training pass as it would be at inference: for frozen layers.
    pub fn frozen<T>(&mut self, build: impl FnOnce(&mut Self) -> T) -> T {
        let was_training = std::mem::replace(&mut self.is_training, false);
        let built = build(self);
        self.is_training = was_training;
        built
    }

    /// Builds part of a pass in which each tensor of `names` stands for the one beside it.
    pub(crate) fn renaming<T>(
        &mut self,
        names: &Arc<BTreeMap<String, String>>,
        build: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let outer = std::mem::replace(&mut self.names, names.clone());
        let built = build(self);
        self.names = outer;
        built
    }

    fn stored_name<'n>(&'n self, name: &'n str) -> &'n str {
        self.names.get(name).map_or(name, String::as_str)
    }

    /// The tensor of this name. One of four axes has its second axis last.
    pub fn weight(&self, name: &str) -> Result<Tensor<'g>> {
        self.layout.variable(self.graph, self.stored_name(name), "")
    }

    /// A tensor that is not trained but kept up to date. While training, assign to it: the change takes effect if
    /// the step turns out finite.
    pub fn statistic(&self, name: &str) -> Result<Tensor<'g>> {
        self.layout.variable(self.graph, self.stored_name(name), if self.is_training { Self::PENDING } else { "" })
    }

    /// Fresh random numbers in (0, 1), one row for each of the pass's rows.
    ///
    /// They depend on the seed, the call's place in the pass and the row's place in the run, and so not on slicing.
    pub fn uniform(&mut self, dims: impl Into<Vec<usize>>) -> Tensor<'g> {
        let dims = dims.into();
        let stream = self.next_stream();
        let rows = dims.first().copied().unwrap_or(0);
        let row_numbers = self.graph.indices([rows], rows);
        let keys = if rows == self.rows {
            stream.hash(self.position() + row_numbers)
        } else {
            stream.hash(self.position()).hash(row_numbers)
        };
        keys.uniform(dims.iter().skip(1).product()).reshape(dims)
    }

    /// `x` with a random share `rate` of its values zeroed, and the others scaled up to keep their mean.
    pub fn dropout(&mut self, x: Tensor<'g>, rate: f32) -> Tensor<'g> {
        self.uniform(x.dims()).greater(rate).select(x * (1.0 / (1.0 - rate)).min(f32::MAX), 0.0)
    }

    /// A row of `columns` fresh random numbers for each word of `keys`. Equal keys get equal rows within the batch.
    pub fn uniform_by(&mut self, keys: Tensor<'g>, columns: usize) -> Tensor<'g> {
        self.notes_batch_position = self.starts_batch;
        let start =
            self.graph.word_variable(if self.starts_batch { Self::POSITION } else { Self::BATCH_POSITION }, [1]);
        self.next_stream().hash(start).hash(keys).uniform(columns)
    }

    /// Fresh draws from the standard normal distribution, likewise.
    pub fn normal(&mut self, dims: impl Into<Vec<usize>>) -> Tensor<'g> {
        let dims = dims.into();
        // A driver's logarithm may come out just above zero near 1.
        let radius = (self.uniform(dims.clone()).ln() * -2.0).max(0.0).sqrt();
        radius * (self.uniform(dims) * PI).cos()
    }

    fn next_stream(&mut self) -> Tensor<'g> {
        self.streams += 1;
        self.graph.word(Random::new(self.seed, STREAMS + self.streams - 1).bits() as u32)
    }

    fn position(&self) -> Tensor<'g> {
        self.graph.word_variable(Self::POSITION, [1])
    }
}
