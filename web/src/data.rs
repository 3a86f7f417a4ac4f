//! Typed arrays and `ImageData`, to and from the library's examples.

use autoenc::data::{DataSettings, Transform};
use autoenc::{Array, Examples, Pair, Shape};
use js_sys::{Float32Array, Uint8ClampedArray};
use wasm_bindgen::prelude::*;

use crate::Result;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(typescript_type = "ImageData")]
    pub type ImageData;
    #[wasm_bindgen(constructor, catch)]
    fn new(data: Uint8ClampedArray, width: usize) -> std::result::Result<ImageData, JsValue>;
    #[wasm_bindgen(method, getter)]
    fn data(this: &ImageData) -> Vec<u8>;
    #[wasm_bindgen(method, getter)]
    fn height(this: &ImageData) -> usize;
    #[wasm_bindgen(method, getter)]
    fn width(this: &ImageData) -> usize;
}

/// A copy of the caller's values, and the shape of one example if that was stated.
#[wasm_bindgen]
pub struct Data(Values, Option<Vec<usize>>);

enum Values {
    Floats(Vec<f32>),
    Bytes(Vec<u8>),
    Images(Vec<(Vec<u8>, Pair)>),
}

#[wasm_bindgen]
impl Data {
    pub fn floats(values: Vec<f32>, shape: Option<Vec<usize>>) -> Self {
        Self(Values::Floats(values), shape)
    }

    pub fn bytes(values: Vec<u8>, shape: Option<Vec<usize>>) -> Self {
        Self(Values::Bytes(values), shape)
    }

    pub fn images(images: Vec<ImageData>) -> Self {
        Self(Values::Images(images.iter().map(|image| (image.data(), [image.height(), image.width()])).collect()), None)
    }
}

impl Data {
    pub fn is_pixels(&self) -> bool {
        !matches!(self.0, Values::Floats(_))
    }

    /// The shape that `settings` give images for a new model, if they are images.
    pub fn image_shape(&self, settings: &DataSettings) -> Option<Shape> {
        let Values::Images(images) = &self.0 else { return None };
        let [height, width] = settings.size.or(images.first().map(|image| image.1))?;
        Some(Shape::image(settings.channels.unwrap_or(3), height, width))
    }

    /// As examples for a model's end that has this `transform` and the shape `usual`, if there is a model yet.
    pub fn examples(self, transform: &Transform, usual: Option<Shape>, takes_any_size: bool) -> Result<Examples> {
        let stated = self.1.map(Shape::try_from).transpose().map_err(|fault| JsError::new(&fault))?;
        let shape = stated.or(usual).ok_or_else(|| JsError::new("a new model needs the data's `shape`"));
        Ok(match self.0 {
            Values::Floats(values) => Examples::from_floats(shape?, values)?,
            Values::Bytes(values) => transform.examples_of_bytes(shape?, values)?,
            Values::Images(images) => {
                let [height, width] = images.first().map_or([1; 2], |image| image.1);
                let own = Shape::image(usual.map_or(3, Shape::channels), height, width);
                let (shape, mut values) = (usual.filter(|_| !takes_any_size).unwrap_or(own), Vec::new());
                for (pixels, size) in images {
                    values.append(&mut transform.example_of_rgba(pixels, size, shape)?);
                }
                Examples::from_floats(shape, values)?
            }
        })
    }
}

/// A result, with the way back to pixels.
#[wasm_bindgen]
pub struct Output(pub(crate) Array, pub(crate) Transform);

#[wasm_bindgen]
impl Output {
    pub fn shape(&self) -> Vec<usize> {
        self.0.dims().to_vec()
    }

    pub fn values(&self) -> Float32Array {
        self.0.values().into()
    }

    pub fn images(&self) -> std::result::Result<Vec<ImageData>, JsValue> {
        let shape = Shape::try_from(self.0.dims()[1..].to_vec()).map_err(|fault| JsError::new(&fault))?;
        let image = |row: &[f32]| {
            let (pixels, [_, width]) = self.1.rgba_of_example(row.to_vec(), shape).map_err(JsError::from)?;
            ImageData::new(pixels[..].into(), width)
        };
        self.0.rows().map(image).collect()
    }
}
