//! ONNX files. What depends on the input is traced into a graph, and all else is worked out on the way.

mod arithmetic;
mod arranging;
mod constant;
mod files;
mod images;
mod item;
mod normalising;
mod step;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;
use std::rc::Rc;

use constant::Constant;
use item::{Context, Item, Live};
use prost::Message;
use step::{Operator, Step};

use super::Imported;
use crate::data::Transform;
use crate::model::onnx::proto;
use crate::nn::op::Id;
use crate::nn::{Activation, Architecture, Entry, Port, Role, Scope, Stage, Value};
use crate::shape::count_of;
use crate::{Error, Result, Shape};

/// The oldest operator set that broadcasts as NumPy does.
const OLDEST_SET: i64 = 7;
/// The side at which a free height and width are traced.
const FREE_SIDE: usize = 64;
/// Limits the values of all the constants that nodes give.
const MADE_VALUES: usize = 1 << 21;
const MADE_FOR_EACH_STORED: usize = 4;
/// `TensorProto.DataType`: FLOAT, FLOAT16 and DOUBLE.
const FLOAT_TYPES: [i32; 3] = [1, 10, 11];

fn operator(node: &proto::Node) -> Option<Operator> {
    let families = [arithmetic::operator, arranging::operator, images::operator, normalising::operator];
    families.iter().find_map(|family| family(&node.op_type)).filter(|_| ["", "ai.onnx"].contains(&node.domain.as_str()))
}

pub(super) fn import(path: &Path, asked: Option<Shape>) -> Result<Imported> {
    let bytes = std::fs::metadata(path).map_err(Error::io(path))?.len() as usize;
    let file = proto::Model::decode(&super::read(path)?[..])
        .map_err(|error| refused(format!("it is damaged, or no ONNX file: {error}")))?;
    let mut graph = file.graph.ok_or_else(|| refused("it is damaged, or no ONNX file: it has no graph".into()))?;
    let output = graph.output.first().ok_or_else(|| refused("its graph has no output".into()))?.name.clone();
    let (nodes, wanted) = needed(&graph.node, &output);
    let missing =
        BTreeSet::from_iter(nodes.iter().filter(|node| operator(node).is_none()).map(|node| node.op_type.as_str()));
    if !missing.is_empty() {
        return Err(refused(format!("these operators are not supported: {}", Vec::from_iter(missing).join(", "))));
    }
    // What is wrong with the graph's ends is put on the operators there.
    let at_end = |node: Option<&&proto::Node>, fault: String| {
        refused(format!("{}: {fault}", node.map_or("its graph", |it| &it.op_type)))
    };
    let sets = file.opset_import.iter().filter(|set| ["", "ai.onnx"].contains(&set.domain.as_str()));
    let opset = sets.map(|set| set.version).max().filter(|&set| set >= OLDEST_SET);
    let opset =
        opset.ok_or_else(|| at_end(nodes.first(), format!("operator sets before {OLDEST_SET} are not supported")))?;

    let locations = graph.initializer.iter().flat_map(|tensor| &tensor.external_data).filter(|it| it.key == "location");
    let files = Vec::from_iter(BTreeSet::from_iter(locations.map(|entry| path.with_file_name(&entry.value))));
    let mut constants = HashMap::new();
    for tensor in
        std::mem::take(&mut graph.initializer).into_iter().filter(|tensor| wanted.contains(tensor.name.as_str()))
    {
        let name = tensor.name.clone();
        let reader = || nodes.iter().find(|node| node.input.contains(&name));
        let constant = files::initializer(tensor, path).map_err(|error| at_end(reader(), error.to_string()))?;
        constants.insert(name, Rc::new(constant));
    }
    let inputs = Vec::from_iter(
        graph.input.iter().filter(|it| wanted.contains(it.name.as_str()) && !constants.contains_key(&it.name)),
    );
    let [input] = inputs[..] else {
        return Err(at_end(
            nodes.last(),
            format!("the first output depends on {} inputs, and must on one", inputs.len()),
        ));
    };
    let (batch, stated) = declared(input).map_err(|fault| at_end(nodes.first(), fault))?;
    let dims = asked.map_or_else(|| stated.iter().map(|size| size.unwrap_or(FREE_SIDE)).collect(), Shape::dims);
    if dims.len() != stated.len() {
        return Err(at_end(nodes.first(), format!("an example has {} axes, unlike {dims:?}", stated.len())));
    }
    let shape = Shape::try_from(dims.clone()).unwrap_or(Shape::Features(count_of(&dims)));

    let (weights, stored) =
        (RefCell::default(), (bytes / 4).max(constants.values().map(|constant| constant.count()).sum()));
    let traced = Architecture::trace(shape, &|scope, x| {
        let context = Context { scope: scope.clone(), input: x, batch, opset, weights: &weights };
        let mut items = HashMap::from_iter(
            constants.iter().map(|(name, constant)| (name.as_str(), Item::Constant(Rc::<Constant>::clone(constant)))),
        );
        items.insert(
            &input.name,
            Item::Live(Live::new(if shape.dims() == dims { x } else { x.reshape_rows(dims.clone()) })),
        );
        let mut made = 0;
        for (number, node) in nodes.iter().enumerate() {
            let blame = |error: Error| error.map(|fault| format!("{} {:?}: {fault}", node.op_type, node.name));
            let results = run(&context, number, node, &items).map_err(blame)?;
            // A constant without a name is copied for each node that reads it.
            let read = node.input.iter().filter_map(|name| items.get(name.as_str())?.constant());
            let copies = read.filter(|it| it.name.is_none()).chain(results.iter().filter_map(Item::constant));
            made += copies.map(Constant::count).sum::<usize>();
            if made > MADE_VALUES + MADE_FOR_EACH_STORED * stored {
                return Err(blame(Error::Limit("the file works out far more constants than it stores".into())));
            }
            items.extend(node.output.iter().map(String::as_str).zip(results));
        }
        let result = items.get(output.as_str()).and_then(|item| item.live());
        finish(
            scope,
            result
                .filter(|it| context.rows_axis(it.value) == Some(0) && it.value.size(0) == 1)
                .ok_or_else(|| {
                    at_end(nodes.last(), "the output must be its first result, with one row for each example".into())
                })?
                .value,
        )
    });
    let mut graph = traced.map_err(|error| if let Error::Recipe(fault) = error { refused(fault) } else { error })?;
    // A file may hold a fixed side as a plain number, such as the divisor of a sum along it.
    let is_fixed = |axis: usize| stated.get(1 + axis).is_none_or(Option::is_some);
    if (0..2).any(|axis| is_fixed(axis) && graph.receptive_field(Entry::Reconstruct, axis, false).is_none()) {
        if stated.iter().zip(&dims).any(|(stated, dim)| stated.is_some_and(|size| size != *dim)) {
            return Err(refused(format!("it was exported for one shape, which is not {shape}")));
        }
        graph.keep_own_size();
    }
    if asked.is_none() && stated.contains(&None) && !graph.takes_any_size() {
        return Err(refused(
            "its input has free extents, but the graph holds for one size at a time; give the input's shape".into(),
        ));
    }
    let mut weights: crate::Weights = weights.into_inner();
    weights.retain(|name, _| graph.tensors.iter().any(|tensor| tensor.name == *name));
    Ok(Imported {
        source: "ONNX",
        graph,
        weights,
        files,
        input: Transform::default(),
        learning_rate: 1e-3,
        batch_size: 32,
    })
}

fn refused(fault: String) -> Error {
    Error::Model(fault)
}

/// The nodes that `output` depends on, in order, and the names of all that they read.
fn needed<'a>(nodes: &'a [proto::Node], output: &'a str) -> (Vec<&'a proto::Node>, HashSet<&'a str>) {
    let (mut kept, mut wanted) = (Vec::new(), HashSet::from([output]));
    for node in nodes.iter().rev() {
        if node.output.iter().any(|name| wanted.contains(name.as_str())) {
            wanted.extend(node.input.iter().map(String::as_str).filter(|name| !name.is_empty()));
            kept.push(node);
        }
    }
    kept.reverse();
    (kept, wanted)
}

/// The batch size and the extents of one example, where they are fixed.
fn declared(input: &proto::ValueInfo) -> Result<(Option<usize>, Vec<Option<usize>>), String> {
    let tensor = &input.kind.tensor_type;
    let sizes = Vec::from_iter(tensor.shape.dim.iter().map(|dim| dim.value.and_then(|it| usize::try_from(it).ok())));
    match sizes.split_first().filter(|_| FLOAT_TYPES.contains(&tensor.elem_type) && !sizes.contains(&Some(0))) {
        Some((&batch, own)) => Ok((batch, own.into())),
        None => Err("the input must hold floats, with the examples on its first axis".into()),
    }
}

/// The results of one node. If its first is computed from the input, that is a stage of the model.
fn run<'n>(
    context: &Context<'_, 'n>,
    number: usize,
    node: &proto::Node,
    items: &HashMap<&str, Item<'n>>,
) -> Result<Vec<Item<'n>>> {
    let find = |name: &String| match items.get(name.as_str()) {
        None if !name.is_empty() => {
            Err(refused(format!("its input {name:?} is no supported result of an earlier node")))
        }
        found => Ok(found.cloned()),
    };
    let step = Step::new(context, node, number, node.input.iter().map(find).collect::<Result<_>>()?)?;
    let (start, apply) = (context.scope.start(), operator(node).ok_or_else(|| refused("it is not supported".into()))?);
    let results = apply(&step);
    let mut results = context.scope.check().and(results)?;
    step.check_attributes()?;
    if let (Some(x), Some(Item::Live(result))) = (step.first_with_rows(), results.first_mut()) {
        let has_weights = ["Conv", "ConvTranspose", "Gemm", "MatMul"].contains(&node.op_type.as_str())
            && context.scope.start() != start;
        let made = (node.op_type.as_str(), if has_weights { Role::Weights } else { Role::Other }, result.value);
        result.value = context.scope.end_stage(start, &format!("node.{number}"), x.value, made, Activation::Linear)?;
    }
    Ok(results)
}

/// Marks the output and the code, and drops the tensors that neither needs.
fn finish<'n>(scope: &Scope<'n>, result: Value<'n>) -> Result<()> {
    let example = |_: &Scope<'n>| {
        Ok(("output", Role::Resamples, if (2..=4).contains(&result.rank()) { result } else { result.flatten(1) }))
    };
    let output = scope.stage("output", result, Activation::Linear, example)?;
    let code = narrowest(&scope.graph(), output.id);
    scope.mark(Port::Output, output);
    scope.mark(Port::Code, scope.value(code));
    let used = scope.graph().used_tensors();
    scope.graph_mut().tensors.retain(|tensor| used.contains_key(&tensor.name));
    Ok(())
}

/// The code: the smallest result through which everything passes, after any activation. Where none is smaller than the
/// input, as in a U-Net, it is the smallest of all.
fn narrowest(graph: &Architecture, output: Id) -> Id {
    let (follows, mut last_read) = (graph.following(0), vec![0; graph.nodes.len()]);
    for id in graph.needed([output], |_| false, true) {
        graph.nodes[id].1.iter().filter(|&&input| follows[input]).for_each(|&input| last_read[input] = id);
    }
    let reach = last_read.iter().scan(0, |reach: &mut Id, &read| Some(std::mem::replace(reach, read.max(*reach))));
    let is_gate = Vec::from_iter(reach.zip(0..).map(|(reach, id)| reach <= id));
    let is_example = |stage: &&Stage| last_read[stage.nodes[2]] > 0 && graph.is_example(stage.nodes[2]);
    let (all, size) = (Vec::from_iter(graph.stages.iter().filter(is_example)), |stage: &&&Stage| stage.output.values());
    let gates = Vec::from_iter(
        all.iter().copied().filter(|it| is_gate[it.nodes[2]] && it.output.values() < graph.input.values()),
    );
    let choices = if gates.is_empty() { all } else { gates };
    let Some(least) = choices.iter().min_by_key(size) else { return output };
    let next_weights = graph
        .stages
        .iter()
        .find(|it| it.has_weights() && it.nodes[2] > least.nodes[2])
        .map_or(output, |it| it.nodes[2]);
    choices.iter().rfind(|it| it.output == least.output && it.nodes[2] < next_weights).unwrap_or(least).nodes[2]
}
