//! How examples enter a graph.

use crate::data::{Dataset, Encoding};
use crate::graph::{Graph, Tensor};
use crate::{Error, Result, Shape};

/// The form of one stream of examples. Its buffer holds them one after another, in channel, height, width order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Feed {
    /// The shape of one example.
    pub shape: Shape,
    /// How its values are stored.
    pub encoding: Encoding,
    /// Whether values that are not finite stand for missing ones.
    pub has_missing: bool,
}

impl Feed {
    /// Complete examples of `f32`.
    pub fn floats(shape: Shape) -> Self {
        Self { shape, encoding: Encoding::Float, has_missing: false }
    }

    /// The form in which `data` gives its examples.
    pub fn of(data: &dyn Dataset) -> Self {
        Self { shape: data.shape(), encoding: data.encoding(), has_missing: data.has_missing() }
    }

    /// The feeds of data sets that are read side by side, and so must be equally long.
    pub(crate) fn of_all(data: &[&dyn Dataset]) -> Result<Vec<Self>> {
        match data.iter().find(|other| other.len() != data[0].len()) {
            Some(other) => {
                Err(Error::Data(format!("{} inputs do not pair up with {} targets", data[0].len(), other.len())))
            }
            None if data.first().is_none_or(|first| first.is_empty()) => {
                Err(Error::Data("there are no examples".into()))
            }
            None => Ok(data.iter().map(|&data| Self::of(data)).collect()),
        }
    }

    /// The size of one example.
    pub(crate) fn row_bytes(&self) -> usize {
        self.shape.values() * self.encoding.bytes()
    }

    /// The size of `rows` examples, in whole words.
    pub(crate) fn bytes(&self, rows: usize) -> usize {
        (rows * self.row_bytes()).next_multiple_of(4)
    }

    /// The first `rows` examples in the buffer `name`.
    pub fn batch<'g>(&self, graph: &'g Graph, name: &str, rows: usize) -> Batch<'g> {
        let dims = [vec![rows], self.shape.dims()].concat();
        let raw = match self.encoding {
            Encoding::Float => graph.variable(name, dims),
            Encoding::Byte => graph.word_variable(name, [self.bytes(rows) / 4]).unpack_bytes(dims),
        };
        Batch { raw, has_missing: self.has_missing }
    }
}

/// Some examples of a [`Feed`], in a graph.
#[derive(Clone, Copy, Debug)]
pub struct Batch<'g> {
    raw: Tensor<'g>,
    has_missing: bool,
}

impl<'g> From<Tensor<'g>> for Batch<'g> {
    /// A layer's output as complete examples.
    fn from(values: Tensor<'g>) -> Self {
        Self { raw: values.channels_first(), has_missing: false }
    }
}

impl<'g> Batch<'g> {
    /// The examples, read as `shape` and with the channels last. A missing value is 0.
    pub fn values(self, shape: Shape) -> Tensor<'g> {
        let values = self.arranged(shape);
        self.mask(shape).map_or(values, |mask| mask.select(values, 0.0))
    }

    /// 1 where a value is present and 0 where it is missing, if any can be.
    pub fn mask(self, shape: Shape) -> Option<Tensor<'g>> {
        self.has_missing.then(|| self.arranged(shape).is_finite())
    }

    fn arranged(self, shape: Shape) -> Tensor<'g> {
        self.raw.reshape([vec![self.raw.rows()], shape.dims()].concat()).channels_last()
    }
}

/// Refuses examples that cannot be read as `wanted`. A flat vector and an image with as many values can.
pub(crate) fn check_shape(what: &str, given: Shape, wanted: Shape) -> Result<()> {
    if given.can_be_read_as(wanted) {
        return Ok(());
    }
    Err(Error::Data(format!("the {what} have the shape {given}, but the model needs {wanted}")))
}
