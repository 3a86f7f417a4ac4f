//! Each operation of a decoder, on tensors of symbols.

use std::collections::HashMap;

use super::body::{Body, Scalar, ZERO};
use super::texels::{Decoder, Texels};
use crate::nn::op::{Arithmetic, Function, Id, Node, Op, Reduction};
use crate::nn::{Border, Extent};
use crate::shape::count_of;
use crate::{Error, Result, Weights};

#[derive(Clone)]
struct Symbols {
    dims: Vec<usize>,
    values: Vec<Scalar>,
}

/// Writes the way from `code` to the output into `body`, and gives the output.
pub fn run(decoder: &Decoder, weights: &Weights, code: &[Scalar], body: &mut Body) -> Result<Vec<Scalar>> {
    let mut known = HashMap::from([(decoder.code, Symbols { dims: decoder.dims(decoder.code), values: code.into() })]);
    let mut latest = None;
    for &id in &decoder.steps {
        // A layer's name and type are the user's text, so only its number goes into the shader.
        let layer = decoder.graph.decoder().partition_point(|stage| stage.nodes[2] < id);
        if latest.replace(layer) != Some(layer) {
            body.comment(&format!("Layer {layer}"));
        }
        let inputs = Vec::from_iter(decoder.graph.nodes[id].1.iter().filter_map(|input| known.get(input)));
        let result = compute(decoder, id, &inputs, weights, body)
            .and_then(|values| choose_texel(decoder, id, Symbols { dims: decoder.dims(id), values }, body));
        known.insert(id, result.map_err(|error| decoder.graph.blame(id, error))?);
    }
    let output = &known[&decoder.output];
    Ok(match decoder.zoom() {
        Some(_) => output.values.clone(),
        // Without what the input's padding added.
        None => each(&[vec![1], decoder.shape.dims()].concat(), |index| output.at(index)),
    })
}

/// The values of the node `id`.
fn compute(decoder: &Decoder, id: Id, inputs: &[&Symbols], weights: &Weights, body: &mut Body) -> Result<Vec<Scalar>> {
    let (node @ Node(op, _), dims) = (&decoder.graph.nodes[id], &decoder.dims(id));
    let unsupported = || Error::Model("it has an operation that a shader's function cannot have".into());
    let numbers = |values: &[f32]| values.iter().copied().map(Scalar::Number).collect();
    let x = match op {
        Op::Parameter { name, .. } => return weights.get(name).map(|it| numbers(it.values())).ok_or_else(unsupported),
        Op::Constant { values, .. } => return Ok(numbers(values)),
        _ => inputs.first().ok_or_else(unsupported)?,
    };
    let number = |extent: &Extent| decoder.graph.shapes.evaluate(extent, 1);
    let broadcast = |input: &&Symbols| each(dims, |index| input.at(index));
    let along = |axis: usize, source: &dyn Fn(usize) -> Option<usize>| {
        each(dims, |index| source(index[axis]).map_or(ZERO, |at| x.at(&with(index, axis, at))))
    };
    Ok(match *op {
        Op::Unary(_) | Op::Binary(_) | Op::Select => {
            let operands = Vec::from_iter(inputs.iter().map(broadcast));
            body.map(op, &Vec::from_iter(operands.iter().map(Vec::as_slice)))?
        }
        Op::BatchNorm { epsilon, .. } => {
            let variances = body.with(&inputs[2].values, Arithmetic::Add, Scalar::Number(epsilon))?;
            let spreads = body.map(&Op::Unary(Function::Sqrt), &[&variances])?;
            let [means, spreads] = [&inputs[1].values, &spreads].map(|values| each(dims, |index| values[index[1]]));
            let centred = body.map(&Op::Binary(Arithmetic::Sub), &[&x.values, &means])?;
            body.map(&Op::Binary(Arithmetic::Div), &[&centred, &spreads])?
        }
        Op::Reduce(reduction, _) => {
            let (mut groups, mut results) = (vec![Vec::new(); count_of(dims)], Vec::new());
            for (group, &value) in each(&x.dims, |index| offset(dims, index)).into_iter().zip(&x.values) {
                groups[group].push(value);
            }
            for group in &groups {
                results.push(
                    body.reduce(if reduction == Reduction::Max { Arithmetic::Max } else { Arithmetic::Add }, group)?,
                );
            }
            match reduction {
                Reduction::Mean => body.with(&results, Arithmetic::Div, Scalar::Number(groups[0].len() as f32))?,
                _ => results,
            }
        }
        Op::MatMul => {
            let (depth, count, matrix) = (x.dims[x.dims.len() - 1], dims[dims.len() - 1], &inputs[1].values);
            if matrix.len() != depth * count {
                return Err(unsupported());
            }
            let rows = x.values.chunks(depth).map(|row| body.product(row, count, |to, from| matrix[from * count + to]));
            rows.collect::<Result<Vec<_>>>()?.concat()
        }
        Op::Conv(_) | Op::Deconv { .. } => {
            let (window, kernel) = (decoder.graph.shapes.window(node).ok_or_else(unsupported)?, inputs[1]);
            let is_conv = matches!(op, Op::Conv(_));
            let [from, to] = [&x.dims, dims].map(|dims| each(dims, <[usize]>::to_vec));
            let (group_width, groups) = (kernel.dims[1], if is_conv { &x.dims } else { dims }[1] / kernel.dims[1]);
            let weight = |small: &[usize], large: &[usize]| {
                let [down, across] = [0, 1].map(|side| {
                    let reach =
                        (large[2 + side] + window.padding[side]).checked_sub(small[2 + side] * window.stride[side])?;
                    let tap = reach / window.dilation[side];
                    (reach.is_multiple_of(window.dilation[side]) && tap < window.kernel[side]).then_some(tap)
                });
                let is_in_group = small[1] / (kernel.dims[0] / groups) == large[1] / group_width;
                Some(kernel.at(&[small[1], large[1] % group_width, down?, across?])).filter(|_| is_in_group)
            };
            body.product(&x.values, to.len(), |output, input| {
                let (output, input) = (&to[output], &from[input]);
                if is_conv { weight(output, input) } else { weight(input, output) }.unwrap_or(ZERO)
            })?
        }

        Op::Reshape(_) | Op::WhileTraining => x.values.clone(),
        // The caller enlarges the image, by where it reads the code.
        Op::Repeat { .. } | Op::Resize { .. } if decoder.texels.contains_key(&id) => x.values.clone(),
        Op::Repeat { scale, offset, .. } => each(dims, |index| {
            let [y, across] =
                [0, 1].map(|side| ((index[2 + side] + offset[side]) / scale[side]).min(x.dims[2 + side] - 1));
            x.at(&[index[0], index[1], y, across])
        }),
        Op::Expand(_) => broadcast(x),
        Op::Permute(ref order) => each(dims, |index| {
            let mut source = index.to_vec();
            order.iter().zip(index).for_each(|(&axis, &at)| source[axis] = at);
            x.at(&source)
        }),
        Op::Concat { axis } => each(dims, |index| match index[axis].checked_sub(x.dims[axis]) {
            Some(at) => inputs[1].at(&with(index, axis, at)),
            None => x.at(index),
        }),
        Op::Slice { axis, ref first, step, .. } => {
            along(axis, &|at| Some((number(first) + at as i64 * i64::from(step)) as usize))
        }
        Op::Take { axis, ref indices } => along(axis, &|at| Some(indices[at])),
        Op::Pad { axis, ref sides, border } => along(axis, &|at| {
            let (at, len) = (at as i64 - number(&sides[0]), x.dims[axis]);
            (border != Border::Zeros || (0..len as i64).contains(&at)).then(|| border.source(at, len))
        }),
        _ => return Err(unsupported()),
    })
}

/// Of a `block` of texels, the one that the caller asks for. Later layers then work on that alone.
fn choose_texel(decoder: &Decoder, id: Id, mut block: Symbols, body: &mut Body) -> Result<Symbols> {
    let (Some(Texels { axes, .. }), Some(zoom)) = (decoder.texels.get(&id), decoder.zoom_from(id)) else {
        return Ok(block);
    };
    for (side, &axis) in axes.iter().enumerate() {
        let (count, dims) = (block.dims[axis], with(&block.dims, axis, 1));
        let texel = |place: usize| each(&dims, |index| block.at(&with(index, axis, place)));
        let mut values = texel(0);
        for place in 1..count {
            let is_there = vec![body.is_at(side, zoom[side], place, count); values.len()];
            values = body.map(&Op::Select, &[&is_there, &texel(place), &values])?;
        }
        block = Symbols { dims, values };
    }
    Ok(block)
}

impl Symbols {
    fn at(&self, index: &[usize]) -> Scalar {
        self.values[offset(&self.dims, index)]
    }
}

/// The place of `index` in a tensor of `dims`, which is broadcast if need be.
fn offset(dims: &[usize], index: &[usize]) -> usize {
    dims.iter().zip(&index[index.len() - dims.len()..]).fold(0, |offset, (dim, at)| offset * dim + at % dim)
}

/// What `value` gives for each index of a tensor of `dims`, in order.
fn each<T>(dims: &[usize], value: impl Fn(&[usize]) -> T) -> Vec<T> {
    let index = |at: usize| Vec::from_iter((0..dims.len()).map(|axis| at / count_of(&dims[axis + 1..]) % dims[axis]));
    (0..count_of(dims)).map(|at| value(&index(at))).collect()
}

fn with(index: &[usize], axis: usize, at: usize) -> Vec<usize> {
    [&index[..axis], &[at], &index[axis + 1..]].concat()
}
