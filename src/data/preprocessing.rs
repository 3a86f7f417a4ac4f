//! What training learnt or decided about its data.
//!
//! Model files hold this as JSON. Fields may be added, with defaults that keep old files' meaning, but never renamed.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::{Fit, Layout, Scaling, Schema, Vocabulary};
use crate::{Error, Result, Shape};

/// The most that two neighbouring `f32` values may differ by, in the model's units.
const COARSEST_STEP: f64 = 0.01;

/// Everything needed to treat later data as the training data was treated.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Preprocessing {
    /// How inputs become the model's numbers.
    pub input: Transform,
    /// The same for targets, if training had separate ones.
    pub target: Option<Transform>,
    /// The names of the classes that the training data came with, by class number.
    pub classes: Vec<String>,
}

/// The way from one kind of file to a model's numbers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Transform {
    /// What the training data was.
    pub kind: DataKind,
    /// The scaling that was asked for or chosen, if any.
    pub scaling: Option<Scaling>,
    /// Whether the training values were pixels, brought to [0, 1] before `scales`.
    pub pixels: bool,
    /// Whether those pixels had more than 8 bits.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub deep: bool,
    /// The least and the greatest training value before `scales`.
    pub range: Option<[f32; 2]>,
    /// Whether all those values were whole numbers.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub whole: bool,
    /// One for each feature or channel, one for all, or none.
    pub scales: Vec<Scale>,
    /// Whether `scales` apply before values are narrowed to `f32`. In models of release 0.2 they apply after.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub in_f64: bool,
    /// Whether the model gives a softmax for each of a table's category columns.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub softmax: bool,
    /// Where the training array had its channel axis.
    pub layout: Option<Layout>,
    /// The shape of the examples as images, if they were images; the model may take them flattened.
    pub image: Option<Shape>,
    /// How images are brought to the model's size.
    pub fit: Fit,
    /// The colour behind transparent pixels; white if there is none.
    pub background: Option<[u8; 3]>,
    /// Whether images are cut into patches instead of being fitted.
    pub patches: bool,
    /// Whether the model deals with NaN and the infinities itself, so that arrays may hold them.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub takes_non_finite: bool,
    /// The columns of a table.
    pub table: Option<Schema>,
    /// The windows of a time series, and its columns.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub series: Option<super::SeriesForm>,
    /// The words of a corpus.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vocabulary: Option<Vocabulary>,
}

/// The kinds of data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DataKind {
    /// An IDX, `.npy` or `.npz` file, or numbers in memory.
    #[default]
    Array,
    /// Image files.
    Images,
    /// A CSV or TSV file.
    Table,
    /// Documents.
    Text,
}

/// The model sees `(value - offset) / spread`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scale {
    /// Subtracted first.
    pub offset: f64,
    /// The divisor; above zero.
    pub spread: f64,
}

impl Preprocessing {
    /// The transform that a model's output is expressed in.
    pub fn output(&self) -> &Transform {
        self.target.as_ref().unwrap_or(&self.input)
    }

    /// Checks what was read from a file against the shapes of its model.
    pub fn validate(&self, input: Shape, output: Shape) -> Result<()> {
        self.input.validate(input)?;
        self.target.as_ref().map_or(Ok(()), |target| target.validate(output))
    }
}

impl Transform {
    /// Turns whole examples of `shape` from the data's units, with pixels in [0, 1], into the model's.
    pub fn apply(&self, shape: Shape, values: &mut [f32]) {
        Scale::map_all(&self.scales, shape.values(), values, Scale::apply);
    }

    /// The inverse of [`apply`](Self::apply).
    pub fn undo(&self, shape: Shape, values: &mut [f32]) {
        Scale::map_all(&self.scales, shape.values(), values, Scale::undo);
    }

    /// The same way to the model's numbers, but from an image's pixels in [0, 1] instead of the data's own units.
    #[must_use]
    pub fn for_pixels(&self) -> Self {
        let mut scales = self.scales.clone();
        if let Some([black, white]) = self.black_and_white().filter(|levels| *levels != [0.0, 1.0]) {
            scales.resize(scales.len().max(1), Scale::IDENTITY);
            for Scale { offset, spread } in &mut scales {
                (*offset, *spread) = ((*offset - black) / (white - black), *spread / (white - black));
            }
        }
        Self { scales, pixels: true, range: None, ..self.clone() }
    }

    /// Where each column lies in a row of `width` values, and whether it holds categories. Without a table, each value
    /// is a column.
    pub(crate) fn columns(&self, width: usize) -> Vec<(std::ops::Range<usize>, bool)> {
        match &self.table {
            Some(schema) => schema.spans().map(|(column, span)| (span, !column.categories.is_empty())).collect(),
            None => (0..width).map(|at| (at..at + 1, false)).collect(),
        }
    }

    /// The name of each value, if they are a table's or words. A category's is `column=category`.
    pub fn value_names(&self) -> Option<Vec<String>> {
        let names = |column: &super::Column| match &column.categories[..] {
            [] => vec![column.name.clone()],
            categories => categories.iter().map(|category| format!("{}={category}", column.name)).collect(),
        };
        let table = self.table.as_ref().or_else(|| self.series.as_ref()?.table.as_ref());
        let of_table = table.map(|schema| schema.columns.iter().flat_map(names).collect());
        of_table.or_else(|| Some(self.vocabulary.as_ref()?.words.clone()))
    }

    /// One of its scales, or the identity if it has none.
    pub(crate) fn scale(&self, at: usize) -> Scale {
        self.scales.get(at).copied().unwrap_or(Scale::IDENTITY)
    }

    /// The shape of examples as images, if they are images. A model may take those flattened.
    pub(crate) fn image_shape(&self, shape: Shape) -> Option<Shape> {
        shape.size().map(|_| shape).or(self.image)
    }

    /// Whether errors are stated in the data's own units, although the model has others. That is so where nobody
    /// asked for a particular scaling. A table's columns have no common unit.
    pub(crate) fn is_transparent(&self) -> bool {
        self.scaling == Some(Scaling::Auto) && self.table.is_none() && self.series.is_none()
    }

    /// What takes a squared error from the model's units to those in which it is stated, if one factor does.
    pub(crate) fn error_unit(&self) -> Option<f64> {
        let Some(first) = self.scales.first().filter(|_| self.is_transparent()) else { return Some(1.0) };
        self.scales.iter().all(|scale| scale.spread == first.spread).then(|| first.spread.powi(2))
    }

    /// Refuses scales that would magnify the rounding of an `f32` value into a wrong result. `what` holds such values.
    pub(crate) fn check_fits_f32(&self, what: &str) -> Result<()> {
        let is_coarse = |&Scale { offset, spread }: &Scale| match spread {
            // That of a constant, whose only value is the offset.
            1.0 => (offset - f64::from(offset as f32)).abs() > COARSEST_STEP,
            _ => offset.abs() * f64::from(f32::EPSILON) > COARSEST_STEP * spread,
        };
        let Some(at) = self.scales.iter().position(is_coarse) else { return Ok(()) };
        let column = self.table.iter().flat_map(Schema::spans).find(|(_, span)| span.contains(&at));
        let name = column.map_or_else(|| format!("value {at}"), |(column, _)| format!("the column {:?}", column.name));
        let Scale { offset, spread } = self.scales[at];
        Err(Error::Model(format!(
            "{what} hold 32-bit floats, which are too coarse for {name}: it lies within about {spread:.3e} of {offset:.3e}. \
             Subtract that level from the data, and train again"
        )))
    }

    /// The usual levels that the training values filled, give or take a little overshoot, or else their own range.
    fn black_and_white(&self) -> Option<[f64; 2]> {
        let [least, most] = self.range.filter(|_| !self.pixels)?.map(f64::from);
        let fills = |&(dimmest, white): &(f64, f64)| {
            (-0.1 * white..=white).contains(&least) && (dimmest..=1.1 * white).contains(&most)
        };
        let usual = [(1.0 / 64.0, 1.0), (32.0, 255.0), (8192.0, 65535.0)].into_iter().find(fills);
        usual.map(|(_, white)| [0.0, white]).or((least < most).then_some([least, most]))
    }

    /// Checks that this can describe examples of `shape`.
    pub fn validate(&self, shape: Shape) -> Result<()> {
        self.validate_series(shape)?;
        let damaged = |fault: String| Err(Error::Model(format!("the stored preprocessing is damaged: {fault}")));
        if ![0, 1, shape.channels(), shape.values()].contains(&self.scales.len()) {
            return damaged(format!("it has {} scales for the shape {shape}", self.scales.len()));
        }
        let sound = |scale: &Scale| scale.offset.is_finite() && scale.spread.is_finite() && scale.spread > 0.0;
        if let Some(index) = self.scales.iter().position(|scale| !sound(scale)) {
            return damaged(format!("scale {index} is not finite and positive"));
        }
        if self.range.is_some_and(|[least, most]| !(least.is_finite() && most.is_finite() && least <= most)) {
            return damaged("its range is not finite and in order".into());
        }
        if let Some(image) = self.image.filter(|image| image.values() != shape.values() || image.size().is_none()) {
            return damaged(format!("its images of {image} do not fit the shape {shape}"));
        }
        if let Some(fault) = self.vocabulary.as_ref().and_then(|vocabulary| vocabulary.fault(shape.values())) {
            return damaged(fault);
        }
        let Some(schema) = &self.table else { return Ok(()) };
        if schema.features() != shape.values() || ![0, shape.values()].contains(&self.scales.len()) {
            return damaged(format!("its {} table features and scales do not fit {shape}", schema.features()));
        }
        let mut names = HashSet::new();
        match schema.columns.iter().find(|column| !names.insert(&column.name)) {
            Some(column) => damaged(format!("it has the column {:?} twice", column.name)),
            None => Ok(()),
        }
    }
}

impl Scale {
    /// Leaves values as they are.
    pub const IDENTITY: Self = Self { offset: 0.0, spread: 1.0 };

    /// Cuts whole examples of `width` values into the runs that each of `scales` is for.
    pub(super) fn runs<'a, T>(
        scales: &'a [Self],
        width: usize,
        values: &'a mut [T],
    ) -> impl Iterator<Item = (&'a mut [T], Self)> {
        values.chunks_mut((width / scales.len().max(1)).max(1)).zip(scales.iter().copied().cycle())
    }

    /// Takes each value of whole examples of `width` values through `map`, with its own of `scales`.
    pub(super) fn map_all(scales: &[Self], width: usize, values: &mut [f32], map: impl Fn(Self, f64) -> f64) {
        for (values, scale) in Self::runs(scales, width, values) {
            values.iter_mut().for_each(|value| *value = map(scale, f64::from(*value)) as f32);
        }
    }

    pub(super) fn apply(self, value: f64) -> f64 {
        (value - self.offset) / self.spread
    }

    pub(crate) fn undo(self, value: f64) -> f64 {
        value * self.spread + self.offset
    }
}
