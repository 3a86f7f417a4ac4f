//! Export of a decoder as a WGSL function, for the host's own shaders.
//!
//! The graph runs on symbols: each value of a tensor is a number, or a lane of a vector in the shader. Moving values
//! about therefore costs nothing, and only arithmetic leaves code behind.

mod body;
mod names;
mod nodes;
mod texels;

use super::Model;
use crate::data::Scale;
use crate::nn::op::{Arithmetic, Op};
use crate::{Error, Result};
use body::{Body, Scalar};
use texels::Decoder;

impl Model {
    /// The decoder as WGSL: the function `name`, and the helpers that it calls, whose names start with that.
    ///
    /// It is `fn name(code: array<vec4f, N>) -> array<vec4f, M>`, with four values in each vector. It needs no
    /// binding and no extension, and gives what [`decode`](crate::Autoencoder::decode) does, in the data's own units.
    ///
    /// Where the code is an image, the function takes the channels of one texel, and gives those of one. If the decoder
    /// makes a block of different texels of each, it also takes the output's `texel: vec2u`. A comment in the result
    /// says where to read the code.
    ///
    /// It is an error if the decoder needs more than one texel of the code, or is beyond the `SHADER_`
    /// [limits](crate::nn::limits), or if `name` cannot be a function's.
    ///
    /// ```
    /// use autoenc::{Layer, Model, Recipe, Shape};
    ///
    /// let model = Model::new(Recipe::new([Layer::conv(4, 1)]), Shape::image(9, 64, 64))?;
    /// assert!(model.to_wgsl("brick")?.contains("fn brick(code: array<vec4f, 1>) -> array<vec4f, 3>"));
    /// # Ok::<(), autoenc::Error>(())
    /// ```
    pub fn to_wgsl(&self, name: &str) -> Result<String> {
        names::check(name)?;
        let (decoder, mut body) = (Decoder::of(&self.architecture)?, Body::default());
        let code = Vec::from_iter((0..decoder.dims(decoder.code).iter().product()).map(Scalar::of_code));
        let output = nodes::run(&decoder, self.weights(), &code, &mut body)?;
        let output = self.unscale(&decoder, output, &mut body)?;

        let array = |values: &[Scalar]| format!("array<vec4f, {}>", values.len().div_ceil(4));
        let texel = if decoder.reads_position() { ", texel: vec2u" } else { "" };
        let signature = format!("(code: {}{texel}) -> {}", array(&code), array(&output));
        let (body, helpers) = names::with_helpers(&body.returning(&output)?, name);
        Ok(format!("{}fn {name}{signature} {{\n{body}}}\n{helpers}", usage(&decoder, &code, &output)))
    }

    /// Takes the decoder's `values` to the data's own units, and the scores of a table's categories to chances.
    fn unscale(&self, decoder: &Decoder, mut values: Vec<Scalar>, body: &mut Body) -> Result<Vec<Scalar>> {
        let (transform, mut start) = (self.preprocessing.output(), 0);
        transform.check_fits_f32("a shader's vectors")?;
        if transform.scales.len() > values.len() || (decoder.zoom().is_some() && !decoder.graph.columns.is_empty()) {
            return Err(Error::Model("the model scales each pixel on its own, so no one function suits all".into()));
        }
        for &categories in &decoder.graph.columns {
            let column = start..start + categories.unwrap_or(1);
            start = column.end;
            if categories.is_some() {
                let chances = body.softmax(&values[column.clone()])?;
                values[column].copy_from_slice(&chances);
            }
        }
        if transform.scales.iter().all(|&scale| scale == Scale::IDENTITY) {
            return Ok(values);
        }
        let scales =
            Vec::from_iter((0..values.len()).map(|at| transform.scales[at * transform.scales.len() / values.len()]));
        let numbers =
            |field: fn(&Scale) -> f64| Vec::from_iter(scales.iter().map(|it| Scalar::Number(field(it) as f32)));
        body.comment("Back to the data's own units");
        let spread = body.map(&Op::Binary(Arithmetic::Mul), &[&values, &numbers(|scale| scale.spread)])?;
        body.map(&Op::Binary(Arithmetic::Add), &[&spread, &numbers(|scale| scale.offset)])
    }
}

/// The comment that tells a caller what to pass.
fn usage(decoder: &Decoder, code: &[Scalar], output: &[Scalar]) -> String {
    let (version, takes, gives) = (env!("CARGO_PKG_VERSION"), code.len(), output.len());
    let (what, place) = match decoder.zoom() {
        None => ("values", "Images are in channel, height, width order.".into()),
        Some([1, 1]) => ("channels", "Read the code at the output's texel.".into()),
        Some(_) if decoder.is_filtered => {
            ("channels", "Sample the code at the output texel's centre, with a linear filter and clamped edges.".into())
        }
        Some([down, across]) => ("channels", format!("Read the code at the output's texel / vec2u({across}, {down}).")),
    };
    format!(
        "// A decoder from autoenc {version}: {takes} {what} of the code to {gives} of the output, four in each vector.\n\
         // {place}\n"
    )
}
