//! Images in memory, with the four bytes a pixel that a canvas has.

use image::RgbaImage;

use super::style::{Planes, Style, to_byte};
use crate::data::Transform;
use crate::{Error, Pair, Result, Shape};

impl Transform {
    /// RGBA `pixels` of this height and width as an example of `shape`, in the data's own units. They are fitted and
    /// composited as an image file's are.
    pub fn example_of_rgba(&self, pixels: Vec<u8>, [height, width]: Pair, shape: Shape) -> Result<Vec<f32>> {
        let (shape, size) = self.as_image(shape)?;
        let count = pixels.len();
        let image = RgbaImage::from_raw(width as u32, height as u32, pixels)
            .filter(|_| count > 0 && count == Shape::image(4, height, width).values())
            .ok_or_else(|| Error::Data(format!("{count} bytes are no RGBA image of {width}x{height}")))?;
        let mut values = match Style::new(self, shape.channels())?.planes(image.into(), false, size) {
            Planes::Levels(levels) => levels.into_iter().map(|level| f32::from(to_byte(level)) / 255.0).collect(),
            Planes::Floats(values) => values,
        };
        convert(&self.for_pixels(), self, shape, &mut values);
        Ok(values)
    }

    /// The RGBA pixels of an example of `shape` that is in the data's own units, and their height and width.
    pub fn rgba_of_example(&self, mut values: Vec<f32>, shape: Shape) -> Result<(Vec<u8>, Pair)> {
        let (shape, size) = self.as_image(shape)?;
        if values.len() != shape.values() {
            return Err(Error::Data(format!("{} values do not fill an image of {shape}", values.len())));
        }
        convert(self, &self.for_pixels(), shape, &mut values);
        let planes = Vec::from_iter(values.chunks(size[0] * size[1]));
        let planes = if let [grey] = planes[..] { vec![grey; 3] } else { planes };
        let mut pixels = vec![[u8::MAX; 4]; size[0] * size[1]];
        for (channel, plane) in planes.into_iter().enumerate() {
            pixels.iter_mut().zip(plane).for_each(|(pixel, value)| pixel[channel] = (value * 255.0).round() as u8);
        }
        Ok((pixels.into_flattened(), size))
    }

    /// A model may take its images flattened.
    fn as_image(&self, shape: Shape) -> Result<(Shape, Pair)> {
        let image = self.image.filter(|image| shape.size().is_none() && image.values() == shape.values());
        let image = image.unwrap_or(shape);
        let size = image.size().filter(|_| matches!(image.channels(), 1 | 3 | 4) && image.values() > 0);
        size.map(|size| (image, size)).ok_or_else(|| Error::Data(format!("{shape} is no image of 1, 3 or 4 channels")))
    }
}

/// Takes `values` from the units that one transform starts from to those of another.
fn convert(from: &Transform, to: &Transform, shape: Shape, values: &mut [f32]) {
    if from.scales != to.scales {
        from.apply(shape, values);
        to.undo(shape, values);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pixels_take_the_units_of_the_training_data_and_come_back() {
        let image = Some(Shape::image(1, 1, 3));
        let (levels, flat) =
            (Transform { image, range: Some([0.0, 255.0]), ..Transform::default() }, Shape::Features(3));
        let pixels = [[51, 51, 51, 255], [255, 0, 0, 255], [0; 4]].concat();
        let values = levels.example_of_rgba(pixels.clone(), [1, 3], flat).unwrap();
        assert_eq!(Vec::from_iter(values.iter().map(|value| value.round())), [51.0, 76.0, 255.0]);
        let greys = [51, 76, 255].map(|grey| [grey, grey, grey, 255]).concat();
        assert_eq!(levels.rgba_of_example(values, flat).unwrap(), (greys, [1, 3]));
        assert!(levels.example_of_rgba(pixels, [1, 2], flat).is_err());
    }
}
