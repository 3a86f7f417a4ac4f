//! Examples as images, for pictures.

use crate::data::{Dataset, Transform};
use crate::{Array, Result, Shape};

/// The shape of examples as images, if they are images. A model may take those flattened.
pub(super) fn image_shape(shape: Shape, transform: &Transform) -> Option<Shape> {
    shape.size().map(|_| shape).or(transform.image)
}

/// A model's `values` as images in the data's own units.
pub(super) fn in_own_units(mut values: Vec<f32>, image: Shape, transform: &Transform) -> Result<Array> {
    transform.undo(image, &mut values);
    Array::new([vec![values.len() / image.values()], image.dims()].concat(), values)
}

/// All the examples' values, one after another.
pub(super) fn values(data: &dyn Dataset) -> Result<Vec<f32>> {
    Ok((0..data.len()).map(|row| data.values(row)).collect::<Result<Vec<_>>>()?.concat())
}
