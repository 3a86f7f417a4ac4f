//! Collects the nodes and constants of an ONNX graph. Values are referred to by name.

use std::cell::RefCell;

use super::proto::{self, Attribute, Graph, Node, Tensor, signed};

#[derive(Default)]
pub struct Builder(pub RefCell<Graph>);

impl Builder {
    /// Adds a node without attributes, and returns the name of its output.
    pub fn call(&self, op: &str, inputs: &[&str]) -> String {
        self.node(op, inputs, [])
    }

    pub fn node(&self, op: &str, inputs: &[&str], attributes: impl IntoIterator<Item = Attribute>) -> String {
        let nodes = &mut self.0.borrow_mut().node;
        let (name, input) = (format!("{op}_{}", nodes.len()), inputs.iter().map(|&input| input.into()).collect());
        let (output, attribute) = (vec![name.clone()], attributes.into_iter().collect());
        nodes.push(Node { input, output, name: name.clone(), op_type: op.into(), attribute, domain: String::new() });
        name
    }

    /// Gives the latest node, whose output is `first`, a second one, and returns its name.
    pub fn second_output(&self, first: &str) -> String {
        let name = format!("{first}_indices");
        self.0.borrow_mut().node.last_mut().into_iter().for_each(|node| node.output.push(name.clone()));
        name
    }

    /// Stores a tensor, once however often it is used. Without a `name` it gets one.
    pub fn floats(&self, name: Option<&str>, dims: &[usize], values: &[f32]) -> String {
        self.constant(name, dims, proto::FLOAT, || values.iter().flat_map(|value| value.to_le_bytes()).collect())
    }

    pub fn scalar(&self, value: f32) -> String {
        self.floats(None, &[], &[value])
    }

    pub fn ints(&self, values: &[i64]) -> String {
        self.constant(None, &[values.len()], proto::INT64, || values.iter().flat_map(|it| it.to_le_bytes()).collect())
    }

    pub fn cast(&self, value: &str, to: i32) -> String {
        self.node("Cast", &[value], [Attribute::of_int("to", to.into())])
    }

    pub fn concat(&self, axis: usize, parts: &[String]) -> String {
        self.node("Concat", &Vec::from_iter(parts.iter().map(String::as_str)), [Attribute::of_int("axis", axis as i64)])
    }

    /// Gives each example these extents.
    pub fn reshape(&self, value: &str, dims: &[usize]) -> String {
        // An extent of 0 keeps the input's, here the batch size.
        self.call("Reshape", &[value, &self.ints(&signed(&[&[0], dims].concat()))])
    }

    fn constant(&self, name: Option<&str>, dims: &[usize], data_type: i32, bytes: impl FnOnce() -> Vec<u8>) -> String {
        let all = &mut self.0.borrow_mut().initializer;
        if let Some(known) = name.and_then(|name| all.iter().find(|tensor| tensor.name == name)) {
            return known.name.clone();
        }
        let name = name.map_or_else(|| format!("constant_{}", all.len()), String::from);
        all.push(Tensor { dims: signed(dims), data_type, name: name.clone(), raw_data: bytes(), ..Tensor::default() });
        name
    }
}
