//! Collects the nodes and constants of an ONNX graph. Values are referred to by name.

use super::proto::{self, Attribute, Graph, Node, Tensor, signed};
use crate::Array;

#[derive(Default)]
pub struct Builder {
    pub graph: Graph,
    /// What new values are named after: the stage being exported.
    pub scope: String,
}

impl Builder {
    /// Adds a node and returns the name of its output.
    pub fn node<const N: usize>(&mut self, op: &str, inputs: &[&str], attributes: [Attribute; N]) -> String {
        let name = format!("{}/{op}_{}", self.scope, self.graph.node.len());
        self.graph.node.push(Node {
            input: inputs.iter().map(|&input| input.into()).collect(),
            output: vec![name.clone()],
            name: name.clone(),
            op_type: op.into(),
            attribute: attributes.into(),
        });
        name
    }

    /// Gives the latest node one more output, and returns its name.
    pub fn further_output(&mut self, label: &str) -> String {
        let name = format!("{}/{label}", self.scope);
        self.graph.node.last_mut().into_iter().for_each(|node| node.output.push(name.clone()));
        name
    }

    /// Makes `value` an output of the graph.
    pub fn output(&mut self, name: &str, value: &str, dims: &[usize]) {
        let (input, output) = (vec![value.into()], vec![name.into()]);
        self.graph.node.push(Node { input, output, name: name.into(), op_type: "Identity".into(), attribute: vec![] });
        self.graph.output.push(proto::ValueInfo::batch(name, dims));
    }

    /// Stores a model's tensor under its own name, once however often it is used.
    pub fn tensor(&mut self, name: String, array: &Array) -> String {
        if !self.graph.initializer.iter().any(|tensor| tensor.name == name) {
            let raw_data = array.values().iter().flat_map(|value| value.to_le_bytes()).collect();
            let dims = signed(array.dims());
            self.graph.initializer.push(Tensor { dims, data_type: proto::FLOAT, name: name.clone(), raw_data });
        }
        name
    }

    pub fn floats(&mut self, dims: &[usize], values: impl IntoIterator<Item = f32>) -> String {
        self.constant(dims, proto::FLOAT, values.into_iter().flat_map(f32::to_le_bytes).collect())
    }

    pub fn scalar(&mut self, value: f32) -> String {
        self.floats(&[], [value])
    }

    pub fn ints(&mut self, values: &[i64]) -> String {
        self.constant(&[values.len()], proto::INT64, values.iter().flat_map(|value| value.to_le_bytes()).collect())
    }

    /// Gives each example these extents.
    pub fn reshape(&mut self, value: &str, dims: &[usize]) -> String {
        // An extent of 0 keeps the input's, here the batch size.
        let shape = self.ints(&signed(&[&[0], dims].concat()));
        self.node("Reshape", &[value, &shape], [])
    }

    /// Adds rows and columns of `fill` to an image, or cuts them off where a count is negative.
    pub fn pad(&mut self, image: &str, before: [i64; 2], after: [i64; 2], fill: f32) -> String {
        let mut image = image.to_owned();
        let counts = [0, 0, before[0], before[1], 0, 0, after[0], after[1]];
        if counts.iter().any(|&count| count > 0) {
            let (counts, fill) = (self.ints(&counts.map(|count| count.max(0))), self.scalar(fill));
            image = self.node("Pad", &[&image, &counts, &fill], []);
        }
        if counts.iter().any(|&count| count < 0) {
            let starts = self.ints(&before.map(|count| (-count).max(0)));
            let ends = self.ints(&after.map(|count| if count < 0 { count } else { i64::MAX }));
            let axes = self.ints(&[2, 3]);
            image = self.node("Slice", &[&image, &starts, &ends, &axes], []);
        }
        image
    }

    fn constant(&mut self, dims: &[usize], data_type: i32, raw_data: Vec<u8>) -> String {
        let name = format!("{}/constant_{}", self.scope, self.graph.initializer.len());
        self.graph.initializer.push(Tensor { dims: signed(dims), data_type, name: name.clone(), raw_data });
        name
    }
}
