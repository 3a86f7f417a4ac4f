//! Images at their own sizes.

use std::path::Path;

use super::decode::Style;
use crate::data::Transform;
use crate::data::read::listing::Listing;
use crate::{Array, Error, Result, Shape};

/// Image files that are decoded one at a time, each at its own size.
#[derive(Clone, Debug)]
pub struct ImageFiles {
    listing: Listing,
    style: Style,
    transform: Transform,
}

impl ImageFiles {
    pub(in crate::data::read) fn new(path: &Path, transform: &Transform, channels: usize) -> Result<Self> {
        if ![0, channels].contains(&transform.scales.len()) {
            return Err(Error::Data("the model's scaling is for images of one size".into()));
        }
        Ok(Self {
            listing: Listing::images(path)?,
            style: Style::new(transform, channels)?,
            transform: transform.for_pixels(),
        })
    }

    /// Each image's path below the folder, in sorted order.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.listing.files.iter().map(|image| image.name.as_str())
    }

    /// Sentences for a summary.
    pub fn notes(&self) -> Vec<String> {
        self.listing.notes()
    }

    /// Image `index` as the model's numbers, shaped `[channels, height, width]`.
    pub fn read(&self, index: usize) -> Result<Array> {
        let image = self.listing.files.get(index).ok_or_else(|| Error::Data(format!("there is no image {index}")))?;
        let (planes, [height, width]) = self.style.decode(&image.path, None)?;
        let shape = Shape::image(self.style.channels, height, width);
        let mut values: Vec<f32> = planes.into_iter().map(|level| f32::from(level) / 65535.0).collect();
        self.transform.apply(shape, &mut values);
        Array::new(shape.dims(), values)
    }
}
