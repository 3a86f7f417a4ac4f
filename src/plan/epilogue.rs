//! Writes a kernel's `finish`: its group's element-wise nodes as straight-line WGSL, then the stores.

use std::collections::HashMap;
use std::fmt::Write;

use super::access::{Place, type_name, width_for};
use super::fuse::Group;
use super::kernel::Kernel;
use crate::graph::{Activation, Binary, Contents, Element, NodeId, Op, Run, Unary};

/// What becomes of a kernel's results.
#[derive(Clone, Copy)]
pub(super) enum Epilogue<'a> {
    /// They are stored as they are, for a later stage of the same operation.
    Store(&'a Place),
    /// They are added to those of earlier dispatches.
    Accumulate { place: &'a Place, is_first: bool },
    /// They go through the group. `places` holds the place of every node that has one, and `indices` are those of
    /// the group's pool.
    Fused { graph: &'a Contents, group: &'a Group, places: &'a HashMap<NodeId, Place>, indices: Option<NodeId> },
}

impl Epilogue<'_> {
    /// Declares `fn name(ix, column, value)`. The kernel passes `ix % columns` as `column`, if it has `columns`.
    /// Where a pool follows, the function returns that pool's input.
    ///
    /// It has two halves, so that a kernel can wait for the loads of several results at once: `name_inputs(ix, column)`
    /// gives a `name_Inputs`, which `name_with(ix, value, inputs)` takes.
    pub fn declare(self, kernel: &mut Kernel, name: &str, columns: Option<usize>) {
        let result = format!("{name}_result_0");
        let (mut returns, mut records, mut loads) = ("", false, Vec::new());
        let body = match self {
            Self::Store(place) => {
                kernel.output(&result, place, kernel.width);
                format!("    set_{result}(ix, value);\n")
            }
            Self::Accumulate { place, is_first } => {
                kernel.output(&result, place, kernel.width);
                kernel.input("earlier", place, kernel.width).param("is_first", is_first.into());
                loads.push(("Value", "earlier(ix)".to_owned()));
                format!("    set_{result}(ix, select(inputs.load_0 + value, value, params.is_first != 0u));\n")
            }
            Self::Fused { graph, group, places, indices } => {
                if let Some(pool) = group.pool {
                    (returns, records) = (" -> Value", indices.is_some());
                    kernel.output("pooled", &places[&pool], kernel.width);
                }
                if let Some(indices) = indices {
                    kernel.output("indices", &places[&indices], 1);
                }
                let value = |id: NodeId| {
                    if graph.nodes[id].element == Element::Word { "bitcast<Word>(value)" } else { "value" }
                };
                let names = group.anchor.map(|anchor| (anchor, value(anchor).to_owned())).into_iter().collect();
                let (loads, body) = (&mut loads, String::new());
                Writer { kernel, function: name, graph, places, columns, names, loads, body }.write(group)
            }
        };
        if !returns.is_empty() {
            kernel.option("pools", true).option("records", records);
        }
        // A struct cannot be empty.
        loads.resize(loads.len().max(1), ("u32", "0u".to_owned()));
        let fields: String = loads.iter().enumerate().map(|(at, load)| format!("load_{at}: {}, ", load.0)).collect();
        let values = Vec::from_iter(loads.into_iter().map(|load| load.1)).join(", ");
        let gives = if returns.is_empty() { "" } else { "return " };
        let _ = write!(
            kernel.code,
            "struct {name}_Inputs {{ {fields}}}\n\
             fn {name}_inputs(ix: u32, column: u32) -> {name}_Inputs {{ return {name}_Inputs({values}); }}\n\
             fn {name}_with(ix: u32, value: Value, inputs: {name}_Inputs){returns} {{\n{body}}}\n\
             fn {name}(ix: u32, column: u32, value: Value){returns} {{ \
             {gives}{name}_with(ix, value, {name}_inputs(ix, column)); }}\n"
        );
    }

    /// For labels: how much is fused.
    pub fn describe(self) -> String {
        match self {
            Self::Fused { group, .. } if group.pool.is_some() => format!(" + {} fused + pool", group.members.len()),
            Self::Fused { group, .. } if !group.members.is_empty() => format!(" + {} fused", group.members.len()),
            _ => String::new(),
        }
    }
}

struct Writer<'a, 't> {
    kernel: &'a mut Kernel<'t>,
    function: &'a str,
    graph: &'a Contents,
    places: &'a HashMap<NodeId, Place>,
    columns: Option<usize>,
    names: HashMap<NodeId, String>,
    /// The type and the expression of each value that it reads from memory.
    loads: &'a mut Vec<(&'static str, String)>,
    body: String,
}

impl Writer<'_, '_> {
    fn write(mut self, group: &Group) -> String {
        for &member in &group.members {
            let node = &self.graph.nodes[member];
            let inputs: Vec<_> = node.inputs.iter().map(|&input| self.name(input)).collect();
            self.define(member, &formula(&node.op, &inputs));
            if is_rare(&node.op) {
                self.kernel.option("calls_rare_functions", true);
            }
        }
        let kept =
            group.nodes().filter(|&id| group.pool != Some(id) && self.places.contains_key(&id)).map(|id| (id, id));
        let assigned = group.assignments.iter().map(|assignment| (assignment.variable, assignment.value));
        let stores: Vec<_> = kept.chain(assigned).collect();
        for (index, (destination, value)) in stores.into_iter().enumerate() {
            let (value, result) = (self.name(value), format!("{}_result_{index}", self.function));
            self.kernel.output(&result, &self.places[&destination], self.kernel.width);
            let _ = writeln!(self.body, "    set_{result}(ix, {value});");
        }
        if let Some(pool) = group.pool {
            let value = self.name(self.graph.nodes[pool].inputs[0]);
            let _ = writeln!(self.body, "    return {value};");
        }
        self.body
    }

    /// Names count up in the order of use, so that equal chains in different layers give equal code.
    fn define(&mut self, id: NodeId, expression: &str) -> String {
        let name = format!("v{}", self.names.len());
        let _ = writeln!(self.body, "    let {name} = {expression};");
        self.names.insert(id, name.clone());
        name
    }

    fn name(&mut self, id: NodeId) -> String {
        let id = self.graph.source(id);
        self.names.get(&id).cloned().unwrap_or_else(|| {
            let (node, mut expression) = (&self.graph.nodes[id], self.fetch(id));
            if !matches!(node.op, Op::Constant(_) | Op::Index { .. }) {
                let field = format!("inputs.load_{}", self.loads.len());
                self.loads
                    .push((type_name(node.element, self.kernel.width), std::mem::replace(&mut expression, field)));
            }
            self.define(id, &expression)
        })
    }

    /// An expression for a node that the group does not compute.
    fn fetch(&mut self, id: NodeId) -> String {
        let (node, width) = (&self.graph.nodes[id], self.kernel.width);
        let (name, result) = (format!("{}_input_{}", self.function, self.names.len()), type_name(node.element, width));
        match node.op {
            Op::Constant(0) => format!("{result}()"),
            // A run-time constant lets recipes that differ in a rate or a batch size share a pipeline.
            Op::Constant(bits) => {
                self.kernel.param(&name, bits as usize);
                format!("{result}(bitcast<{}>(params.{name}))", type_name(node.element, 1))
            }
            Op::Index { period } => {
                self.kernel.divisor(&name, period);
                if width == 4 {
                    format!("remainder4(ix + QUAD, params.{name})")
                } else {
                    format!("remainder(ix, params.{name})")
                }
            }
            Op::Broadcast(ref runs) => {
                format!("{result}({})", self.repeat(&name, self.graph.source(node.inputs[0]), runs))
            }
            _ => {
                self.kernel.input(&name, &self.places[&id], width);
                format!("{name}(ix)")
            }
        }
    }

    /// The loads for a broadcast of `source`: one vector, one value for all lanes, or one for each.
    fn repeat(&mut self, name: &str, source: NodeId, runs: &[Run]) -> String {
        let width = self.kernel.width;
        self.kernel.input(name, &self.places[&source], if keeps_vectors(runs) { width } else { 1 });
        match runs {
            [_] => return format!("{name}(0u)"),
            [_, last] if last.is_kept && width_for(&[last.extent]) >= width && self.columns == Some(last.extent) => {
                return format!("{name}(column)");
            }
            _ => {}
        }
        // Each kept run is a digit of the result's index, and a step in the source.
        let (mut terms, mut inner, mut step) = (Vec::new(), 1, 1);
        for (at, run) in runs.iter().enumerate().rev() {
            if run.is_kept {
                let mut term = "INDEX".to_owned();
                for (function, divisor) in [("quotient", inner), ("remainder", if at > 0 { run.extent } else { 1 })] {
                    if divisor > 1 {
                        self.kernel.divisor(&format!("{name}_{function}_{at}"), divisor);
                        term = format!("{function}({term}, params.{name}_{function}_{at})");
                    }
                }
                if step > 1 {
                    self.kernel.param(&format!("{name}_step_{at}"), step);
                    term = format!("{term} * params.{name}_step_{at}");
                }
                terms.push(term);
                step *= run.extent;
            }
            inner *= run.extent;
        }
        let is_aligned = runs.last().is_some_and(|last| width_for(&[last.extent]) >= width);
        let read = |lane: usize| format!("{name}({})", terms.join(" + ").replace("INDEX", &format!("ix + {lane}u")));
        Vec::from_iter((0..if is_aligned { 1 } else { width }).map(read)).join(", ")
    }
}

/// Whether four neighbouring values of a broadcast are one vector of its source.
pub(super) fn keeps_vectors(runs: &[Run]) -> bool {
    runs.last().is_some_and(|last| last.is_kept && last.extent.is_multiple_of(4))
}

/// Whether its function is in `shared/rare_functions.wgsl`, which other kernels need not compile.
fn is_rare(op: &Op) -> bool {
    use Activation::{Elu, GeluErf, HardSigmoid, HardSwish, Mish, Relu6, Selu};
    matches!(
        op,
        Op::Unary(Unary::Sin | Unary::Cos | Unary::Erf)
            | Op::Unary(Unary::Activate(Elu | Selu | Mish | Relu6 | HardSigmoid | HardSwish | GeluErf))
    )
}

/// An element-wise operation on `inputs`, in the types and functions of `shaders/shared/`.
pub(crate) fn formula(op: &Op, inputs: &[String]) -> String {
    let call = |function: &str| format!("{function}({})", inputs.join(", "));
    let infix = |operator: &str| inputs.join(operator);
    match op {
        Op::Unary(op) => call(match op {
            Unary::Copy | Unary::Detach | Unary::Activate(Activation::Linear) => "",
            Unary::Activate(Activation::Tanh) => "stable_tanh",
            Unary::Activate(activation) => activation.name(),
            Unary::Negate => "-",
            Unary::Abs => "abs",
            Unary::Sign => "sign",
            Unary::Exp => "exp",
            Unary::Log => "log",
            Unary::Sqrt => "sqrt",
            Unary::Sin => "sine",
            Unary::Cos => "cosine",
            Unary::Erf => "erf",
            Unary::Floor => "floor",
            Unary::Round => "round",
            Unary::IsFinite => "is_finite",
            Unary::ToFloat => "Value",
            Unary::ToWord => "Word",
        }),
        Op::Binary(Binary::Add) => infix(" + "),
        Op::Binary(Binary::Subtract) => infix(" - "),
        Op::Binary(Binary::Multiply) => infix(" * "),
        Op::Binary(Binary::Divide) => infix(" / "),
        Op::Binary(Binary::Greater) => format!("Value({})", infix(" > ")),
        Op::Binary(Binary::Min) => call("min"),
        Op::Binary(Binary::Max) => call("max"),
        Op::Binary(Binary::Hash) => call("hash"),
        Op::Binary(Binary::Uniform) => call("random_uniform"),
        _ => format!("select({}, {}, {} != Value())", inputs[2], inputs[1], inputs[0]),
    }
}
