//! What training learnt or decided about its data.
//!
//! Model files hold this as JSON. Fields may be added, with defaults that keep old files' meaning, but never renamed.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::{Fit, Layout, Scaling, Schema, Vocabulary};
use crate::{Error, Result, Shape};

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
    /// The scaling that the recipe asked for, if any.
    pub scaling: Option<Scaling>,
    /// Whether the training values were pixels, brought to [0, 1] before `scales`.
    pub pixels: bool,
    /// The least and the greatest training value before `scales`, unless they were pixels.
    pub range: Option<[f32; 2]>,
    /// One for each feature or channel, or none.
    pub scales: Vec<Scale>,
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
    /// The columns of a table.
    pub table: Option<Schema>,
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
        self.map(shape, values, Scale::apply);
    }

    /// The inverse of [`apply`](Self::apply).
    pub fn undo(&self, shape: Shape, values: &mut [f32]) {
        self.map(shape, values, Scale::undo);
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

    /// The usual levels that the training values filled, give or take a little overshoot, or else their own range.
    fn black_and_white(&self) -> Option<[f64; 2]> {
        let [least, most] = self.range?.map(f64::from);
        let fills = |&(dimmest, white): &(f64, f64)| {
            (-0.1 * white..=white).contains(&least) && (dimmest..=1.1 * white).contains(&most)
        };
        let usual = [(1.0 / 64.0, 1.0), (32.0, 255.0), (8192.0, 65535.0)].into_iter().find(fills);
        usual.map(|(_, white)| [0.0, white]).or((least < most).then_some([least, most]))
    }

    fn map(&self, shape: Shape, values: &mut [f32], map: impl Fn(Scale, f64) -> f64) {
        let run = (shape.values() / self.scales.len().max(1)).max(1);
        for (values, &scale) in values.chunks_mut(run).zip(self.scales.iter().cycle()) {
            values.iter_mut().for_each(|value| *value = map(scale, f64::from(*value)) as f32);
        }
    }

    /// Checks that this can describe examples of `shape`.
    pub fn validate(&self, shape: Shape) -> Result<()> {
        let damaged = |fault: String| Err(Error::Model(format!("the stored preprocessing is damaged: {fault}")));
        if ![0, shape.channels(), shape.values()].contains(&self.scales.len()) {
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

    pub(super) fn apply(self, value: f64) -> f64 {
        (value - self.offset) / self.spread
    }

    pub(super) fn undo(self, value: f64) -> f64 {
        value * self.spread + self.offset
    }
}
