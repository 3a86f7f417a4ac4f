//! Export to ONNX.

mod builder;
mod edges;
mod nodes;
pub(crate) mod proto;

use prost::Message;

use super::Model;
use crate::data::{Scale, Transform};
use crate::nn::{Entry, Port};
use crate::{Error, Result, Shape};
use builder::Builder;
use nodes::Exporter;
use proto::ValueInfo;

/// The first operator set with a scatter that adds is 16; 17 is the one that most runtimes support.
const OPERATOR_SET: i64 = 17;
const IR_VERSION: i64 = 8;

impl Model {
    /// An entry of the model as an ONNX file that takes any batch size, and any height and width if the model does.
    ///
    /// Its ends are called `input`, `code`, `output` and `probabilities`. Inputs and outputs are in the data's own
    /// units, with pixels in [0, 1]: any stored standardisation is part of the graph. A code of a fixed size is flat.
    pub fn to_onnx(&self, entry: Entry) -> Result<Vec<u8>> {
        let (graph, onnx, [from, to]) = (&self.architecture.unpadded(), &Builder::default(), entry.ports());
        let ([start, end], [takes, gives]) = ([graph.port(from)?, graph.port(to)?], self.architecture.ends(entry));
        if entry == Entry::Decode {
            graph.require_decodable()?;
        }
        let sides =
            [(&self.preprocessing.input, from == Port::Input), (self.preprocessing.output(), to == Port::Output)];
        let used = sides.map(|(side, is_used)| is_used.then_some(side));
        used.iter().flatten().try_for_each(|side| side.check_fits_f32("ONNX inputs and outputs"))?;
        let scales_pixels =
            |(side, shape): (Option<&Transform>, Shape)| side.is_some_and(|it| it.scales.len() > shape.channels());
        let is_free = graph.takes_any_size()
            && takes.size().is_some()
            && !used.into_iter().zip([takes, gives]).any(scales_pixels);
        let info = |name: &str, shape: Shape| match is_free && shape.size().is_some() {
            false if name == "code" => ValueInfo::batch(name, &[shape.values()], false),
            is_free => ValueInfo::batch(name, &shape.dims(), is_free),
        };

        let (input, value) = match used[0] {
            Some(side) => ("input", scale_input(onnx, side, takes)),
            None => ("code", if is_free { "code".into() } else { onnx.reshape("code", &takes.dims()) }),
        };
        let aligned = &if entry == Entry::Decode { graph.aligned() } else { graph.clone() };
        let names = [(start, value)].into();
        let given = Exporter { onnx, graph, weights: self.weights(), is_free, start, aligned, names };
        let (mut inner, mut is_padded) = (given.clone(), self.architecture.padded.is_some());
        if from == Port::Input
            && let Some(padded) = given.padded_start(self, entry)
        {
            (inner.names, is_padded) = ([(start, padded)].into(), true);
        }
        let value = inner.export(end);
        let value = if is_padded && to == Port::Output { given.cropped(value, entry, gives) } else { value };
        let (output, value) = match used[1] {
            Some(side) => ("output", unscale(onnx, side, gives, softmax(onnx, &graph.columns, value))),
            None if to == Port::Scores => ("probabilities", onnx.call("Softmax", &[&value])),
            None => ("code", if is_free { value } else { onnx.reshape(&value, &[gives.values()]) }),
        };
        onnx.call("Identity", &[&value]);
        let mut graph = proto::Graph {
            name: "autoenc".into(),
            input: vec![info(input, takes)],
            output: vec![info(output, gives)],
            ..onnx.0.take()
        };
        graph.node.last_mut().into_iter().for_each(|last| last.output = vec![output.into()]);

        let metadata = self.metadata().into_iter().filter(|(key, _)| key != super::file::GRAPH);
        let file = proto::Model {
            ir_version: IR_VERSION,
            producer_name: "autoenc".into(),
            producer_version: env!("CARGO_PKG_VERSION").into(),
            graph: Some(graph),
            opset_import: vec![proto::OperatorSet { domain: String::new(), version: OPERATOR_SET }],
            metadata_props: metadata.map(|(key, value)| proto::Entry { key, value }).collect(),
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
fn scale_input(onnx: &Builder, transform: &Transform, shape: Shape) -> String {
    let value = match scales(onnx, transform, shape) {
        Some([offsets, spreads]) => onnx.call("Div", &[&onnx.call("Sub", &["input", &offsets]), &spreads]),
        None => "input".into(),
    };
    match transform.table {
        Some(_) => onnx.call("Where", &[&onnx.call("IsNaN", &[&value]), &onnx.scalar(0.0), &value]),
        None => value,
    }
}

/// Turns the scores of each category column into chances.
fn softmax(onnx: &Builder, columns: &[Option<usize>], scores: String) -> String {
    let (mut parts, mut start) = (Vec::new(), 0);
    for run in columns.chunk_by(|a, b| a.is_none() && b.is_none()) {
        let end = start + run[0].unwrap_or(run.len()) as i64;
        let [from, to, axis] = [start, end, 1].map(|number| onnx.ints(&[number]));
        let part = onnx.call("Slice", &[&scores, &from, &to, &axis]);
        parts.push(if run[0].is_some() { onnx.call("Softmax", &[&part]) } else { part });
        start = end;
    }
    if parts.is_empty() { scores } else { onnx.concat(1, &parts) }
}

fn unscale(onnx: &Builder, transform: &Transform, shape: Shape, value: String) -> String {
    let Some([offsets, spreads]) = scales(onnx, transform, shape) else { return value };
    onnx.call("Add", &[&onnx.call("Mul", &[&value, &spreads]), &offsets])
}

/// The offsets and spreads as constants that broadcast over examples of `shape`.
fn scales(onnx: &Builder, transform: &Transform, shape: Shape) -> Option<[String; 2]> {
    let scales = &transform.scales;
    let dims = match scales.len() {
        0 => return None,
        count if count == shape.values() => shape.dims(),
        channels => [vec![channels], vec![1; shape.dims().len() - 1]].concat(),
    };
    let fields: [fn(&Scale) -> f32; 2] = [|scale| scale.offset as f32, |scale| scale.spread as f32];
    Some(fields.map(|field| onnx.floats(None, &dims, &Vec::from_iter(scales.iter().map(field)))))
}
