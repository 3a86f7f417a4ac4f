//! Export to ONNX.

mod builder;
mod proto;
mod stages;

use prost::Message;

use super::Model;
use crate::data::{Scale, Transform};
use crate::recipe::{ClassifierMethod, Head};
use crate::{Error, Result, Shape};
use builder::Builder;
use proto::{Attribute, ValueInfo};
use stages::Exporter;

/// The first operator set with a scatter that adds is 16; 17 is the one that most runtimes support.
const OPERATOR_SET: i64 = 17;
const IR_VERSION: i64 = 8;

/// The part of a model to export.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Part {
    /// From `input` to `output`.
    #[default]
    Whole,
    /// From `input` to `code`, which is flat: `[batch, code values]`.
    Encoder,
    /// From a flat `code` to `output`.
    Decoder,
    /// From `input` to the `probabilities` of a softmax classifier: `[batch, classes]`.
    Classifier,
}

impl Model {
    /// A part of the model as an ONNX file that takes any batch size.
    ///
    /// Inputs and outputs are in the data's own units, with pixels in [0, 1]: any stored standardisation is part of
    /// the graph.
    pub fn to_onnx(&self, part: Part) -> Result<Vec<u8>> {
        let architecture = self.architecture();
        let (encoder_len, code) = (architecture.encoder_len, architecture.code());
        match part {
            Part::Whole | Part::Decoder => architecture.require_decoder()?,
            Part::Classifier if architecture.require_head()?.method != ClassifierMethod::Softmax => {
                return Err(Error::Model("only a softmax classifier can be exported".into()));
            }
            Part::Encoder | Part::Classifier => {}
        }
        if let (Part::Decoder, Some(bypass)) = (part, architecture.bypasses().first()) {
            return Err(Error::Model(format!("the decoder cannot work from the code alone: {bypass}")));
        }

        let sides = [(self.preprocessing.output(), matches!(part, Part::Whole | Part::Decoder))];
        let sides = sides.into_iter().chain([(&self.preprocessing.input, part != Part::Decoder)]);
        sides
            .filter(|&(_, is_used)| is_used)
            .try_for_each(|(side, _)| side.check_fits_f32("ONNX inputs and outputs"))?;

        let mut exporter = Exporter::new(self);
        let (input, value) = if part == Part::Decoder {
            exporter.builder.graph.input.push(ValueInfo::batch("code", &[code.values()]));
            (String::new(), exporter.builder.reshape("code", &code.dims()))
        } else {
            exporter.builder.graph.input.push(ValueInfo::batch("input", &architecture.input.dims()));
            let input = scale_input(&mut exporter.builder, &self.preprocessing.input, architecture.input);
            (input.clone(), exporter.stages(0..encoder_len, &input, input.clone()))
        };
        if part == Part::Encoder {
            let flat = exporter.builder.reshape(&value, &[code.values()]);
            exporter.builder.output("code", &flat, &[code.values()]);
        } else if part == Part::Classifier {
            let builder = &mut exporter.builder;
            builder.scope = "head".into();
            let flat = builder.reshape(&value, &[code.values()]);
            let [weight, bias] =
                [Head::WEIGHT, Head::BIAS].map(|name| builder.tensor(name.into(), &self.weights()[name]));
            let scores = builder.node("Gemm", &[&flat, &weight, &bias], [Attribute::of_int("transB", 1)]);
            let probabilities = builder.node("Softmax", &[&scores], []);
            builder.output("probabilities", &probabilities, &[architecture.require_head()?.classes]);
        } else {
            let output = exporter.stages(encoder_len..architecture.stages.len(), &input, value);
            let output = softmax(&mut exporter.builder, &architecture.columns, output);
            let output = unscale(&mut exporter.builder, self.preprocessing.output(), architecture.output(), output);
            exporter.builder.output("output", &output, &architecture.output().dims());
        }

        let file = proto::Model {
            ir_version: IR_VERSION,
            producer_name: "autoenc".into(),
            producer_version: env!("CARGO_PKG_VERSION").into(),
            graph: Some(proto::Graph { name: "autoenc".into(), ..exporter.builder.graph }),
            opset_import: vec![proto::OperatorSet { version: OPERATOR_SET }],
            metadata_props: self.metadata().into_iter().map(|(key, value)| proto::Entry { key, value }).collect(),
        };
        match file.encoded_len() {
            length if length > i32::MAX as usize => {
                Err(Error::Limit(format!("the model takes {length} bytes, and an ONNX file holds under 2 GiB")))
            }
            _ => Ok(file.encode_to_vec()),
        }
    }
}

/// The graph's input as the model sees it.
fn scale_input(builder: &mut Builder, transform: &Transform, shape: Shape) -> String {
    builder.scope = "preprocessing".into();
    let mut value = "input".to_owned();
    if let Some([offsets, spreads]) = scales(builder, transform, shape) {
        let centred = builder.node("Sub", &[&value, &offsets], []);
        value = builder.node("Div", &[&centred, &spreads], []);
    }
    if transform.table.is_some() {
        let (empty, zero) = (builder.node("IsNaN", &[&value], []), builder.scalar(0.0));
        value = builder.node("Where", &[&empty, &zero, &value], []);
    }
    value
}

/// Turns the scores of each category column into chances.
fn softmax(builder: &mut Builder, columns: &[Option<usize>], scores: String) -> String {
    builder.scope = "categories".into();
    let (mut parts, mut start) = (Vec::new(), 0);
    for run in columns.chunk_by(|a, b| a.is_none() && b.is_none()) {
        let end = start + run[0].unwrap_or(run.len()) as i64;
        let [from, to, axis] = [start, end, 1].map(|number| builder.ints(&[number]));
        let part = builder.node("Slice", &[&scores, &from, &to, &axis], []);
        parts.push(if run[0].is_some() { builder.node("Softmax", &[&part], []) } else { part });
        start = end;
    }
    if parts.is_empty() {
        return scores;
    }
    builder.node("Concat", &Vec::from_iter(parts.iter().map(String::as_str)), [Attribute::of_int("axis", 1)])
}

fn unscale(builder: &mut Builder, transform: &Transform, shape: Shape, value: String) -> String {
    builder.scope = "postprocessing".into();
    let Some([offsets, spreads]) = scales(builder, transform, shape) else { return value };
    let stretched = builder.node("Mul", &[&value, &spreads], []);
    builder.node("Add", &[&stretched, &offsets], [])
}

/// The offsets and spreads as constants that broadcast over examples of `shape`.
fn scales(builder: &mut Builder, transform: &Transform, shape: Shape) -> Option<[String; 2]> {
    let scales = &transform.scales;
    let dims = match scales.len() {
        0 => return None,
        1 => vec![1],
        count if count == shape.values() => shape.dims(),
        channels => vec![channels, 1, 1],
    };
    let fields: [fn(&Scale) -> f32; 2] = [|scale| scale.offset as f32, |scale| scale.spread as f32];
    Some(fields.map(|field| builder.floats(&dims, scales.iter().map(field))))
}
