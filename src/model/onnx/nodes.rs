//! Each operation of a model as ONNX operators.

use std::collections::HashMap;

use super::builder::Builder;
use super::proto::{Attribute, BOOL, FLOAT, INT64, signed};
use crate::Weights;
use crate::nn::op::{Arithmetic, Function, Id, Node, Op, Reduction};
use crate::nn::{Activation, Architecture, Border, Extent, Filter, Geometry};

#[derive(Clone)]
pub struct Exporter<'a> {
    pub onnx: &'a Builder,
    pub graph: &'a Architecture,
    pub weights: &'a Weights,
    /// Whether the height and width are left to the input.
    pub is_free: bool,
    /// The node that the export starts from.
    pub start: Id,
    /// The graph that sizes are counted from, unless the start has its own size.
    pub aligned: &'a Architecture,
    pub names: HashMap<Id, String>,
}

impl Exporter<'_> {
    /// The name of the node `wanted`, after adding all that it needs.
    pub fn export(&mut self, wanted: Id) -> String {
        for id in self.graph.needed([wanted], |id| self.names.contains_key(&id), false) {
            self.names.insert(id, self.operation(id));
        }
        self.names[&wanted].clone()
    }

    fn operation(&self, id: Id) -> String {
        let (onnx, Node(op, ids)) = (self.onnx, &self.graph.nodes[id]);
        let inputs = Vec::from_iter(ids.iter().filter_map(|input| self.names.get(input)).map(String::as_str));
        let (x, along) =
            (inputs.first().copied().unwrap_or(""), |axis: usize| [Attribute::of_int("axis", axis as i64)]);
        let side = |input: usize, axis: usize| Extent::Axis(ids[input], axis);
        match op {
            Op::Parameter { name, dims } => onnx.floats(Some(name), dims, self.weights[name].values()),
            Op::Constant { dims, values } => onnx.floats(None, dims, values),
            Op::Input | Op::Target | Op::WhileTraining | Op::Unary(Function::Detach) => x.into(),
            Op::Noise { is_normal } => {
                onnx.call(if *is_normal { "RandomNormalLike" } else { "RandomUniformLike" }, &[x])
            }
            Op::Unary(Function::Activate(activation)) => activate(onnx, *activation, x),
            Op::Unary(Function::IsFinite) => {
                let is_not = onnx.call("Or", &[&onnx.call("IsNaN", &[x]), &onnx.call("IsInf", &[x])]);
                onnx.cast(&onnx.call("Not", &[&is_not]), FLOAT)
            }
            Op::Binary(Arithmetic::Greater) => onnx.cast(&onnx.call("Greater", &inputs), FLOAT),
            // These have ONNX's own names.
            Op::Unary(function) => onnx.call(&format!("{function:?}"), &inputs),
            Op::Binary(arithmetic) => onnx.call(&format!("{arithmetic:?}"), &inputs),
            Op::Select => onnx.call("Where", &[&onnx.cast(x, BOOL), inputs[1], inputs[2]]),
            Op::Reduce(Reduction::Sum, axes) => onnx.call("ReduceSum", &[x, &onnx.ints(&signed(axes))]),
            Op::Reduce(how, axes) => onnx.node(&format!("Reduce{how:?}"), &[x], [Attribute::of_ints("axes", axes)]),
            Op::MatMul => onnx.call("MatMul", &inputs),
            Op::BatchNorm { epsilon, .. } => {
                let count = self.graph.shapes.dims(id, 1)[1];
                let [ones, zeros] = [1.0, 0.0].map(|value| onnx.floats(None, &[count], &vec![value; count]));
                onnx.node(
                    "BatchNormalization",
                    &[x, &ones, &zeros, inputs[1], inputs[2]],
                    [Attribute::of_float("epsilon", *epsilon)],
                )
            }

            Op::Reshape(extents) => onnx.call("Reshape", &[x, &self.extents(extents)]),
            Op::Expand(extents) => onnx.call("Expand", &[x, &self.extents(extents)]),
            Op::Permute(order) => onnx.node("Transpose", &[x], [Attribute::of_ints("perm", order)]),
            Op::Concat { axis } => onnx.node("Concat", &inputs, along(*axis)),
            Op::Slice { axis, first, count, step } => self.slice(x, *axis, first.clone(), count.clone(), *step),
            Op::Pad { axis, sides: [before, after], border: Border::Circular } => {
                let positions = self.range(before.clone() + side(0, *axis) + after.clone());
                let shifted = onnx.call("Sub", &[&positions, &self.extents(std::slice::from_ref(before))]);
                self.gather(x, *axis, &onnx.call("Mod", &[&shifted, &self.extents(&[side(0, *axis)])]))
            }
            Op::Pad { axis, sides, border } => {
                self.pad(x, self.graph.shapes.dims(id, 1).len(), *axis, sides.clone(), *border)
            }
            Op::Take { axis, indices } => self.take(x, *axis, indices),
            Op::Gather { axis } => onnx.node("GatherElements", &[x, &onnx.cast(inputs[1], INT64)], along(*axis)),
            Op::TopK(count) => {
                onnx.cast(&onnx.second_output(&onnx.call("TopK", &[x, &onnx.ints(&[*count as i64])])), FLOAT)
            }
            Op::Scatter(columns) => {
                let zeros = onnx.call("ConstantOfShape", &[&self.extents(&[side(0, 0), (*columns).into()])]);
                onnx.node("ScatterElements", &[&zeros, &onnx.cast(inputs[1], INT64), x], along(1))
            }
            Op::Lookup => self.gather(inputs[1], 0, &onnx.cast(x, INT64)),

            Op::Conv(geometry) => {
                let [channels, in_group] = [0, 1].map(|input| self.graph.shapes.dims(ids[input], 1)[1]);
                let groups = Attribute::of_int("group", (channels / in_group) as i64);
                // Runtimes refuse automatic padding beside a dilation.
                let pads = self.pads(geometry, ids[0]);
                let pad =
                    |x: String, axis| self.pad(&x, 4, axis, geometry.sides(axis - 2, side(0, axis)), Border::Zeros);
                let x = if pads.is_some() { x.into() } else { (2..4).fold(x.into(), pad) };
                onnx.node("Conv", &[&x, inputs[1]], sliding(geometry).into_iter().chain(pads).chain([groups]))
            }
            Op::Deconv { geometry, groups, size } => {
                // All that the taps reach, with a stride or a dilation to spare, is cut to size.
                let spare = Attribute::of_ints("output_padding", &geometry.stride.map(|stride| stride - 1));
                let attributes =
                    sliding(geometry).into_iter().chain([spare, Attribute::of_int("group", *groups as i64)]);
                (0..2).fold(onnx.node("ConvTranspose", &inputs, attributes), |x, axis| {
                    let more = geometry.dilation[axis].saturating_sub(geometry.stride[axis]);
                    let x =
                        if more > 0 { self.pad(&x, 4, 2 + axis, [0.into(), more.into()], Border::Zeros) } else { x };
                    let [before, _] = geometry.sides(axis, size[axis].clone());
                    self.slice(&x, 2 + axis, before, size[axis].clone(), 1)
                })
            }
            Op::MaxPool(geometry) => self.pool("MaxPool", geometry, ids[0], None),
            Op::AvgPool(geometry) => {
                self.pool("AveragePool", geometry, ids[0], Some(Attribute::of_int("count_include_pad", 1)))
            }
            // A scatter that adds, because `MaxUnpool` keeps only one value where overlapping windows share a winner.
            Op::Unpool(geometry) => {
                let places = onnx.second_output(&self.pool("MaxPool", geometry, ids[1], None));
                let flat = |value: &str| onnx.call("Reshape", &[value, &onnx.ints(&[-1])]);
                let shape = onnx.call("Shape", &[inputs[1]]);
                let zeros = flat(&onnx.call("ConstantOfShape", &[&shape]));
                let added = onnx.node(
                    "ScatterElements",
                    &[&zeros, &flat(&places), &flat(x)],
                    [Attribute::of_text("reduction", "add")],
                );
                onnx.call("Reshape", &[&added, &shape])
            }
            Op::Repeat { scale, offset: [0, 0], size }
                if (0..2).all(|axis| size[axis] == side(0, 2 + axis) * scale[axis]) =>
            {
                resize(
                    onnx,
                    &[x, "", &onnx.floats(None, &[4], &[1.0, 1.0, scale[0] as f32, scale[1] as f32])],
                    Filter::Nearest,
                    false,
                )
            }
            Op::Repeat { scale, offset, size } => (0..2).fold(x.into(), |x: String, axis| {
                let steps = [("Add", offset[axis].into()), ("Div", scale[axis].into()), ("Min", side(0, 2 + axis) - 1)];
                self.gather(&x, 2 + axis, &self.positions(size[axis].clone(), steps))
            }),
            // Each axis in turn, by a matrix that says which bin each pixel is in.
            Op::Resize { size, filter: Filter::Bins, .. } => [1, 0].into_iter().fold(x.into(), |x: String, axis| {
                let (pixels, bins) = (side(0, 2 + axis), size[axis].clone());
                let steps = [("Mul", bins.clone()), ("Add", bins.clone() - 1), ("Div", pixels.clone())];
                let owners = onnx.call("Unsqueeze", &[&self.positions(pixels, steps), &onnx.ints(&[1])]);
                let members = onnx.cast(&onnx.call("Equal", &[&owners, &self.range(bins)]), FLOAT);
                let shares = onnx.call("Div", &[&members, &onnx.call("ReduceSum", &[&members, &onnx.ints(&[0])])]);
                onnx.node(
                    "Transpose",
                    &[&onnx.call("MatMul", &[&x, &shares])],
                    [Attribute::of_ints("perm", &[0, 1, 3, 2])],
                )
            }),
            Op::Resize { scale: Some([down, across]), filter, aligns_corners, .. } => resize(
                onnx,
                &[x, "", &onnx.floats(None, &[4], &[1.0, 1.0, *down as f32, *across as f32])],
                *filter,
                *aligns_corners,
            ),
            Op::Resize { size, filter, aligns_corners, .. } => resize(
                onnx,
                &[x, "", "", &self.extents(&[&[side(0, 0), side(0, 1)], &size[..]].concat())],
                *filter,
                *aligns_corners,
            ),
        }
    }

    /// A formula on only those axes that can change, and that belong to nodes which the export has.
    fn settled(&self, extent: &Extent) -> Extent {
        let (shapes, growth) = (&self.graph.shapes, self.graph.growth().filter(|_| self.is_free));
        extent.substitute(&|id, axis| {
            let (own, steps) = (shapes.dims(id, 1)[axis], growth.map_or([0; 2], |growth| growth.steps(id, axis)));
            match (steps, growth) {
                ([0, 0], _) if shapes.rows_axis(id) == Some(axis) => Extent::Axis(self.start, 0) * own,
                ([0, 0], _) | (_, None) => own.into(),
                _ if self.names.contains_key(&id) => Extent::Axis(id, axis),
                // A node that was only measured, or that lies before the start, grows in step with the start.
                (_, Some(growth)) => match &self.graph.nodes[id] {
                    Node(Op::Reshape(extents), _) if id > self.start => self.settled(&extents[axis]),
                    _ => {
                        let base = &self.aligned.shapes;
                        let grown = (0..2).fold(base.dims(id, 1)[axis].into(), |sum: Extent, side| {
                            let more = self.side(side) - base.dims(self.start, 1)[2 + side];
                            let step = growth.steps(self.start, 2 + side)[side];
                            if steps[side] == 0 { sum } else { sum + more * steps[side] / step }
                        });
                        let is_own = Extent::Fixed(1) - self.has_other_size();
                        if base == shapes { grown } else { grown.clone() + is_own * (Extent::from(own) - grown) }
                    }
                },
            }
        })
    }

    /// The start's height (0) or width (1).
    pub fn side(&self, axis: usize) -> Extent {
        Extent::Axis(self.start, 2 + axis)
    }

    /// 0 if the start has the size that it has in the graph, and otherwise 1.
    pub fn has_other_size(&self) -> Extent {
        let [down, across] = [0, 1].map(|axis| self.side(axis) - self.graph.shapes.dims(self.start, 1)[2 + axis]);
        (down.clone() * down + across.clone() * across).min(1)
    }

    /// A vector of their values.
    pub fn extents(&self, extents: &[Extent]) -> String {
        let settled = Vec::from_iter(extents.iter().map(|extent| self.settled(extent)));
        match settled.iter().map(Extent::fixed).collect::<Option<Vec<_>>>() {
            Some(numbers) => self.onnx.ints(&numbers),
            None => self.onnx.concat(0, &Vec::from_iter(settled.iter().map(|extent| self.formula(extent)))),
        }
    }

    fn formula(&self, extent: &Extent) -> String {
        let onnx = self.onnx;
        match extent {
            Extent::Fixed(number) => onnx.ints(&[*number]),
            Extent::Axis(id, axis) => {
                onnx.call("Gather", &[&onnx.call("Shape", &[&self.names[id]]), &onnx.ints(&[*axis as i64])])
            }
            Extent::Formula(operator, a, b) => {
                onnx.call(&format!("{operator:?}"), &[&self.formula(a), &self.formula(b)])
            }
        }
    }

    /// The numbers from 0 to just before `count`.
    fn range(&self, count: Extent) -> String {
        let [first, end, step] =
            [0.into(), count, 1.into()].map(|it| self.onnx.call("Squeeze", &[&self.extents(&[it])]));
        self.onnx.call("Range", &[&first, &end, &step])
    }

    /// Those numbers, after each of the operators `steps` in turn.
    fn positions(&self, count: Extent, steps: [(&str, Extent); 3]) -> String {
        steps.into_iter().fold(self.range(count), |at, (op, by)| self.onnx.call(op, &[&at, &self.extents(&[by])]))
    }

    fn gather(&self, x: &str, axis: usize, positions: &str) -> String {
        self.onnx.node("Gather", &[x, positions], [Attribute::of_int("axis", axis as i64)])
    }

    pub fn take(&self, x: &str, axis: usize, indices: &[usize]) -> String {
        self.gather(x, axis, &self.onnx.ints(&signed(indices)))
    }

    pub fn slice(&self, x: &str, axis: usize, first: Extent, count: Extent, step: i32) -> String {
        let onnx = self.onnx;
        if step < 0 {
            let steps = onnx.call("Mul", &[&self.range(count), &onnx.ints(&[step.into()])]);
            let positions = onnx.call("Add", &[&steps, &self.extents(&[first])]);
            return self.gather(x, axis, &positions);
        }
        let end = first.clone() + count * step as usize;
        let [first, end, axis, step] = [first, end, axis.into(), (step as usize).into()].map(|it| self.extents(&[it]));
        onnx.call("Slice", &[x, &first, &end, &axis, &step])
    }

    fn pad(&self, x: &str, rank: usize, axis: usize, [before, after]: [Extent; 2], border: Border) -> String {
        let mut counts = vec![Extent::Fixed(0); 2 * rank];
        (counts[axis], counts[rank + axis]) = (before, after);
        let mode = match border {
            Border::Reflect => "reflect",
            Border::Replicate => "edge",
            Border::Zeros | Border::Circular => "constant",
        };
        self.onnx.node("Pad", &[x, &self.extents(&counts)], [Attribute::of_text("mode", mode)])
    }

    /// The padding of the `image`, unless it depends on a free size.
    fn pads(&self, geometry: &Geometry, image: Id) -> Option<Attribute> {
        let sides = [0, 1].map(|axis| geometry.sides(axis, self.settled(&Extent::Axis(image, 2 + axis))));
        let counts =
            [0, 1].into_iter().flat_map(|side| sides.each_ref().map(|axis| axis[side].fixed().map(|it| it as usize)));
        counts.collect::<Option<Vec<_>>>().map(|counts| Attribute::of_ints("pads", &counts))
    }

    fn pool(&self, op: &str, geometry: &Geometry, image: Id, further: Option<Attribute>) -> String {
        let pads = self.pads(geometry, image).unwrap_or_else(|| Attribute::of_text("auto_pad", "SAME_UPPER"));
        let [kernel, strides, _] = sliding(geometry);
        self.onnx.node(op, &[&self.names[&image]], [kernel, strides, pads].into_iter().chain(further))
    }
}

fn sliding(geometry: &Geometry) -> [Attribute; 3] {
    [("kernel_shape", geometry.kernel), ("strides", geometry.stride), ("dilations", geometry.dilation)]
        .map(|(name, pair)| Attribute::of_ints(name, &pair))
}

fn resize(onnx: &Builder, inputs: &[&str], filter: Filter, aligns_corners: bool) -> String {
    let (mode, coordinates) = match filter {
        Filter::Bilinear => ("linear", "half_pixel"),
        Filter::Bicubic => ("cubic", "half_pixel"),
        _ => ("nearest", "asymmetric"),
    };
    let coordinates = if aligns_corners { "align_corners" } else { coordinates };
    let texts = [("mode", mode), ("coordinate_transformation_mode", coordinates), ("nearest_mode", "floor")];
    onnx.node("Resize", inputs, texts.map(|(name, text)| Attribute::of_text(name, text)))
}

fn activate(onnx: &Builder, activation: Activation, x: &str) -> String {
    let gated = |gate: String| onnx.call("Mul", &[x, &gate]);
    let with = |value: String, (op, number): (&str, f32)| onnx.call(op, &[&value, &onnx.scalar(number)]);
    match activation {
        Activation::Linear => x.into(),
        Activation::Silu => gated(onnx.call("Sigmoid", &[x])),
        Activation::Mish => gated(onnx.call("Tanh", &[&onnx.call("Softplus", &[x])])),
        Activation::Relu6 => onnx.call("Clip", &[x, &onnx.scalar(0.0), &onnx.scalar(6.0)]),
        Activation::HardSigmoid => onnx.node("HardSigmoid", &[x], [Attribute::of_float("alpha", 1.0 / 6.0)]),
        // Older runtimes lack the Gelu operator. Its tanh form is x * sigmoid(x * (a + b x^2)).
        Activation::Gelu => {
            let a = 2.0 * std::f32::consts::FRAC_2_PI.sqrt();
            let inner = [("Mul", a * 0.044715), ("Add", a)].into_iter().fold(gated(x.into()), with);
            gated(onnx.call("Sigmoid", &[&gated(inner)]))
        }
        Activation::GeluErf => {
            let erf = onnx.call("Erf", &[&with(x.into(), ("Mul", std::f32::consts::FRAC_1_SQRT_2))]);
            gated([("Add", 1.0), ("Mul", 0.5)].into_iter().fold(erf, with))
        }
        // The others have ONNX's own names and defaults.
        _ => onnx.call(&format!("{activation:?}"), &[x]),
    }
}
