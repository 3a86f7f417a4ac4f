//! The structure of ONNX exports. `tests/onnx_check.py` compares their numbers, with ONNX Runtime.

use std::collections::HashSet;

use autoenc::Shape;
use autoenc::model::Model;
use autoenc::nn::Entry;
use autoenc::recipe::{Decoder, Layer, Recipe};
use prost::Message;

use super::file::VERSION_1;
use crate::recipe::text::assert_mentions;

#[derive(Message)]
struct File {
    #[prost(message, required, tag = "7")]
    graph: Graph,
}

#[derive(Message)]
struct Graph {
    #[prost(message, repeated, tag = "1")]
    nodes: Vec<Node>,
    #[prost(message, repeated, tag = "5")]
    tensors: Vec<Tensor>,
    #[prost(message, required, tag = "11")]
    input: Port,
    #[prost(message, required, tag = "12")]
    output: Port,
}

#[derive(Message)]
struct Node {
    #[prost(string, repeated, tag = "1")]
    inputs: Vec<String>,
    #[prost(string, repeated, tag = "2")]
    outputs: Vec<String>,
}

#[derive(Message)]
struct Tensor {
    #[prost(string, tag = "8")]
    name: String,
    #[prost(bytes = "vec", tag = "9")]
    data: Vec<u8>,
}

#[derive(Message)]
struct Port {
    #[prost(string, tag = "1")]
    name: String,
}

/// Exports a part, and checks that each value is made once and before it is used.
fn export(model: &Model, part: Entry) -> Graph {
    let graph = File::decode(&model.to_onnx(part).unwrap()[..]).unwrap().graph;
    let mut made = HashSet::from([&graph.input.name]);
    assert!(graph.tensors.iter().all(|tensor| made.insert(&tensor.name)));
    for node in &graph.nodes {
        assert!(node.inputs.iter().all(|input| input.is_empty() || made.contains(input)), "{node:?}");
        assert!(node.outputs.iter().all(|output| made.insert(output)), "{node:?}");
    }
    assert!(made.contains(&graph.output.name));
    graph
}

#[test]
fn an_export_holds_every_weight() {
    let model = Model::from_bytes(VERSION_1).unwrap();
    let graph = export(&model, Entry::Reconstruct);
    for (name, array) in model.weights() {
        let tensor = graph.tensors.iter().find(|tensor| tensor.name == *name).unwrap();
        assert_eq!(tensor.data, bytemuck::cast_slice::<_, u8>(array.values()));
    }
}

#[test]
fn each_part_has_its_own_ports_and_tensors() {
    let mut recipe = Recipe::new([Layer::dense(2)]);
    recipe.model.decoder = Decoder::Tied;
    let model = Model::new(recipe, Shape::Features(3)).unwrap();
    for (part, ports, tensors) in [
        (Entry::Reconstruct, ["input", "output"], "encoder.0.weight encoder.0.bias decoder.0.bias"),
        (Entry::Encode, ["input", "code"], "encoder.0.weight encoder.0.bias"),
        (Entry::Decode, ["code", "output"], "encoder.0.weight decoder.0.bias"),
    ] {
        let graph = export(&model, part);
        let names = graph.tensors.into_iter().map(|tensor| tensor.name).filter(|name| !name.starts_with("constant"));
        assert_eq!(names.collect::<Vec<_>>().join(" "), tensors);
        assert_eq!([graph.input.name, graph.output.name], ports);
    }
}

#[test]
fn a_classifier_gives_probabilities() {
    let mut recipe = Recipe::new([Layer::dense(2)]);
    recipe.set("classifier.classes=3").unwrap();
    let model = Model::new(recipe, Shape::Features(3)).unwrap();
    let graph = export(&model, Entry::Classify);
    assert!(graph.output.name == "probabilities" && graph.tensors.iter().any(|tensor| tensor.name == "head.weight"));
    assert_mentions(model.to_onnx(Entry::Reconstruct).unwrap_err(), &["without a decoder"]);
}

#[test]
fn a_decoder_that_needs_more_than_the_code_is_refused() {
    let model = Model::from_bytes(VERSION_1).unwrap();
    assert_mentions(model.to_onnx(Entry::Decode).unwrap_err(), &["codes alone", "indices of encoder.1"]);
}
