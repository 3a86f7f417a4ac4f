//! Each kind of stage as ONNX operators.

use std::collections::HashMap;

use super::builder::Builder;
use super::proto::{Attribute, signed};
use crate::model::Model;
use crate::recipe::{Activation, Operation, Source, Stage};
use crate::{Pair, Window};

/// Exports a model's stages in order, and remembers the values that later stages refer to.
pub struct Exporter<'a> {
    pub builder: Builder,
    model: &'a Model,
    outputs: HashMap<usize, String>,
    switches: HashMap<usize, String>,
}

impl<'a> Exporter<'a> {
    pub fn new(model: &'a Model) -> Self {
        Self { builder: Builder::default(), model, outputs: HashMap::new(), switches: HashMap::new() }
    }

    /// Runs `value` through these stages. They must not refer to any before the one that gave `value`.
    pub fn stages(&mut self, range: std::ops::Range<usize>, input: &str, mut value: String) -> String {
        let stages = &self.model.architecture().stages;
        for index in range {
            if let Some(previous) = index.checked_sub(1) {
                self.outputs.insert(previous, value.clone());
            }
            self.builder.scope = stages[index].id.clone();
            value = self.operation(index, input, &value);
            value = self.activation(stages[index].activation, value);
        }
        value
    }

    fn operation(&mut self, index: usize, input: &str, x: &str) -> String {
        let stages = &self.model.architecture().stages;
        let stage = &stages[index];
        match stage.operation {
            Operation::Dense => {
                let flat = self.builder.node("Flatten", &[x], []);
                // A tied stage reads the encoder's [out, in] matrix as its own [in, out].
                self.product("Gemm", stage, &flat, [Attribute::of_int("transB", stage.tied_to.is_none().into())])
            }
            Operation::Conv(window) => {
                let [kernel, strides, dilations] = geometry(&window);
                self.product("Conv", stage, x, [kernel, strides, dilations, pads(window.padding, overhang(&window))])
            }
            Operation::Deconv(window) => self.deconv(stage, &window, x),
            Operation::MaxPool(window) => {
                let undone = stages.iter().any(|later| later.operation == Operation::Unpool { pool: index });
                self.max_pool(&window, x, undone.then_some(index))
            }
            Operation::AvgPool(window) => {
                let [kernel, strides, _] = geometry(&window);
                self.builder.node("AveragePool", &[x], [kernel, strides])
            }
            Operation::Unpool { pool } => self.unpool(stage, pool, x),
            Operation::Repeat { scale, offset } => {
                let [from, to] = [stage.input, stage.output].map(|shape| shape.size().unwrap_or([1; 2]));
                (0..2).fold(x.into(), |x: String, axis| {
                    let sources = (0..to[axis]).map(|i| ((i + offset[axis]) / scale[axis]).min(from[axis] - 1) as i64);
                    let sources = self.builder.ints(&sources.collect::<Vec<_>>());
                    self.builder.node("Gather", &[&x, &sources], [Attribute::of_int("axis", 2 + axis as i64)])
                })
            }
            Operation::Reshape => self.builder.reshape(x, &stage.output.dims()),
            Operation::Concat(source) | Operation::Add(source) => {
                let earlier = match source {
                    Source::Input => input,
                    Source::Stage(index) => &self.outputs[&index],
                };
                match stage.operation {
                    Operation::Add(_) => self.builder.node("Add", &[x, earlier], []),
                    _ => self.builder.node("Concat", &[x, earlier], [Attribute::of_int("axis", 1)]),
                }
            }
            Operation::BatchNorm => {
                let [weight, bias, mean, variance] =
                    ["weight", "bias", "running_mean", "running_var"].map(|suffix| self.tensor(stage, suffix));
                self.builder.node("BatchNormalization", &[x, &weight, &bias, &mean, &variance], [])
            }
            Operation::Dropout { .. } => x.into(),
        }
    }

    fn activation(&mut self, activation: Activation, x: String) -> String {
        let builder = &mut self.builder;
        let op = match activation {
            Activation::Linear => return x,
            Activation::Relu => "Relu",
            Activation::LeakyRelu => "LeakyRelu",
            Activation::Sigmoid => "Sigmoid",
            Activation::Tanh => "Tanh",
            Activation::Softplus => "Softplus",
            Activation::Elu => "Elu",
            Activation::Selu => "Selu",
            Activation::Mish => "Mish",
            Activation::Relu6 => "Relu6",
            Activation::HardSigmoid => "HardSigmoid",
            Activation::HardSwish => "HardSwish",
            Activation::GeluErf => "Gelu",
            Activation::Silu => {
                let gate = builder.node("Sigmoid", &[&x], []);
                return builder.node("Mul", &[&x, &gate], []);
            }
            // The tanh form is x * sigmoid(x * (a + b x^2)). Older runtimes lack the Gelu operator.
            Activation::Gelu => {
                let a = 2.0 * std::f32::consts::FRAC_2_PI.sqrt();
                let [a, b] = [a, a * 0.044715].map(|number| builder.scalar(number));
                let inner = [("Mul", &x), ("Mul", &b), ("Add", &a), ("Mul", &x)]
                    .into_iter()
                    .fold(x.clone(), |value, (op, operand)| builder.node(op, &[&value, operand], []));
                let gate = builder.node("Sigmoid", &[&inner], []);
                return builder.node("Mul", &[&x, &gate], []);
            }
        };
        builder.node(op, &[&x], [])
    }

    fn tensor(&mut self, stage: &Stage, suffix: &str) -> String {
        let name = format!("{}.{suffix}", stage.id);
        let array = &self.model.weights()[&name];
        self.builder.tensor(name, array)
    }

    fn weight(&mut self, stage: &Stage) -> String {
        self.tensor(stage.tied_to.map_or(stage, |owner| &self.model.architecture().stages[owner]), "weight")
    }

    /// An operator that takes the input, the stage's weight and any bias.
    fn product<const N: usize>(&mut self, op: &str, stage: &Stage, x: &str, attributes: [Attribute; N]) -> String {
        let (weight, bias) = (self.weight(stage), stage.bias.then(|| self.tensor(stage, "bias")));
        let inputs: Vec<_> = [x, &weight].into_iter().chain(bias.as_deref()).collect();
        self.builder.node(op, &inputs, attributes)
    }

    fn deconv(&mut self, stage: &Stage, window: &Window, x: &str) -> String {
        let [kernel, strides, dilations] = geometry(window);
        let overhang = overhang(window);
        let spare = overhang.map(|count| (-count).max(0) as usize);
        if (0..2).all(|axis| spare[axis] < window.stride[axis]) {
            let (pads, spare) = (pads(window.padding, overhang), Attribute::of_ints("output_padding", &spare));
            return self.product("ConvTranspose", stage, x, [kernel, strides, dilations, pads, spare]);
        }
        // Runtimes refuse an output padding of a whole stride, so the rows that no tap reaches are added by hand.
        let weight = self.weight(stage);
        let full = self.builder.node("ConvTranspose", &[x, &weight], [kernel, strides, dilations]);
        let output = self.builder.pad(&full, window.padding.map(|count| -(count as i64)), overhang.map(|n| -n), 0.0);
        if !stage.bias {
            return output;
        }
        let (bias, axes) = (self.tensor(stage, "bias"), self.builder.ints(&[1, 2]));
        let bias = self.builder.node("Unsqueeze", &[&bias, &axes], []);
        self.builder.node("Add", &[&output, &bias], [])
    }

    /// Uneven padding stands in for ceil mode, on which runtimes disagree.
    fn max_pool(&mut self, window: &Window, x: &str, switches_of: Option<usize>) -> String {
        let [kernel, strides, _] = geometry(window);
        let output = self.builder.node("MaxPool", &[x], [kernel, strides, pads(window.padding, overhang(window))]);
        if let Some(index) = switches_of {
            self.switches.insert(index, self.builder.further_output("switches"));
        }
        output
    }

    /// A scatter that adds, because `MaxUnpool` keeps only one value where overlapping windows share a winner.
    fn unpool(&mut self, stage: &Stage, pool: usize, x: &str) -> String {
        let builder = &mut self.builder;
        let (small, large) = (stage.input.values(), stage.output.values());
        let values = builder.reshape(x, &[small]);
        // PoolIndices count through the whole batch; the remainder counts within one example.
        let switches = builder.reshape(&self.switches[&pool], &[small]);
        let example = builder.ints(&signed(&[large]));
        let places = builder.node("Mod", &[&switches, &example], []);

        let batch = builder.node("Shape", &[x], [Attribute::of_int("end", 1)]);
        let shape = builder.node("Concat", &[&batch, &example], [Attribute::of_int("axis", 0)]);
        let zeros = builder.node("ConstantOfShape", &[&shape], []);
        let adding = [Attribute::of_int("axis", 1), Attribute::of_text("reduction", "add")];
        let canvas = builder.node("ScatterElements", &[&zeros, &places, &values], adding);
        builder.reshape(&canvas, &stage.output.dims())
    }
}

fn geometry(window: &Window) -> [Attribute; 3] {
    [("kernel_shape", window.kernel), ("strides", window.stride), ("dilations", window.dilation)]
        .map(|(name, pair)| Attribute::of_ints(name, &pair))
}

/// How far the last window reaches past the end of the large image; negative where it stops short.
fn overhang(window: &Window) -> [i64; 2] {
    [0, 1].map(|axis| {
        let reach = (window.small[axis] - 1) * window.stride[axis] + (window.kernel[axis] - 1) * window.dilation[axis];
        (reach + 1) as i64 - (window.padding[axis] + window.large[axis]) as i64
    })
}

fn pads(before: Pair, after: [i64; 2]) -> Attribute {
    Attribute::of_ints("pads", &[before, after.map(|count| count.max(0) as usize)].concat())
}
