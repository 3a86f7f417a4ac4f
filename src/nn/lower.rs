//! Each operation of a model as operations of the engine. Shape inference runs it too, so it checks all that it gets.

use super::layout::{CHANNELS_LAST, Placed, line_up};
use super::op::{Arithmetic, Function, Op, Reduction};
use super::{Border, Extent, taps};
use crate::graph::{Graph, Tensor};
use crate::shape::count_of;
use crate::{Error, Pair, Result, Window};

/// The longest axis for which a table of taps is made.
const LONGEST_TABLE: usize = 1 << 22;

/// The result of `op`, with `extent` giving the value of any formula. What needs a training pass is as at inference.
///
/// Where only the shape is wanted, `is_trial` spares the tables of taps, which grow with the image.
pub(crate) fn lower<'g>(
    graph: &'g Graph,
    op: &Op,
    inputs: &[Placed<'g>],
    extent: &dyn Fn(&Extent) -> i64,
    is_trial: bool,
) -> Result<Placed<'g>> {
    if let Op::Constant { dims, values } = op {
        let flat = if let [value] = values[..] { graph.constant(value, [1]) } else { graph.constants(values.clone()) };
        return Ok(Placed::plain(flat.reshape(dims.clone())));
    }
    let x = inputs.first().ok_or_else(|| Error::Graph("an input or a parameter has no value".into()))?;
    let (dims, rank) = (x.dims(), x.order.len());
    let length = |formula: &Extent| usize::try_from(extent(formula)).unwrap_or(0);
    let need = |holds: bool| if holds { Ok(()) } else { Err(Error::Graph("the axes do not agree".into())) };
    need(op.axis().is_none_or(|axis| axis < rank))?;
    let resample = |tensor: Tensor<'g>, axis: usize, count: usize, taps: &dyn Fn() -> taps::Taps| {
        need(count.max(dims[axis]) <= LONGEST_TABLE)?;
        Result::Ok(if is_trial {
            tensor.slice(x.position(axis), 0, count)
        } else {
            tensor.resample(x.position(axis), &taps())
        })
    };
    let along = |axis: usize, count: usize, source: &dyn Fn(usize) -> usize| {
        resample(x.tensor, axis, count, &|| taps::copies((0..count).map(source))).map(|tensor| x.with(tensor))
    };
    Ok(match *op {
        Op::Input | Op::Target | Op::Parameter { .. } | Op::Constant { .. } | Op::Noise { .. } => x.clone(),
        Op::WhileTraining => need(inputs[1].dims() == dims).map(|()| x.clone())?,
        Op::BatchNorm { epsilon, .. } => {
            need(rank > 1 && inputs[1..].iter().all(|statistic| statistic.dims() == [dims[1]]))?;
            let x = x.channels_last();
            x.with((x.tensor - inputs[1].tensor) / (inputs[2].tensor + epsilon).sqrt())
        }
        Op::Unary(function) => x.with(apply(function, x.tensor)),
        Op::Binary(arithmetic) => {
            let (sides, order) = line_up(inputs);
            Placed { tensor: combine(arithmetic, sides[0], sides[1]), order }
        }
        Op::Select => {
            let (sides, order) = line_up(inputs);
            Placed { tensor: sides[0].select(sides[1], sides[2]), order }
        }
        Op::Reduce(reduction, ref axes) => {
            need(!axes.is_empty() && axes.is_sorted_by(|a, b| a < b) && axes.iter().all(|&axis| axis < rank))?;
            let axes = Vec::from_iter((0..rank).filter(|&position| axes.contains(&x.order[position])));
            let result = if reduction == Reduction::Max { x.tensor.max_over(&axes) } else { x.tensor.sum_over(&axes) };
            x.with(if reduction == Reduction::Mean {
                result / (x.tensor.count() / result.count()) as f32
            } else {
                result
            })
        }
        Op::MatMul => need(rank > 1 && inputs[1].order.len() > 1).map(|()| matmul(x, &inputs[1]))?,

        Op::Reshape(ref to) => x.reshaped(to.iter().map(length).collect()),
        Op::Permute(ref order) => {
            let moved = x.order.iter().filter_map(|axis| order.iter().position(|source| source == axis));
            let moved = Vec::from_iter(moved);
            need(order.len() == rank && moved.len() == rank)?;
            Placed { tensor: x.tensor, order: moved }
        }
        Op::Expand(ref to) => {
            let x = need(to.len() >= rank).map(|()| x.widened(to.len()))?;
            x.with(x.tensor.broadcast(Vec::from_iter(x.order.iter().map(|&axis| length(&to[axis])))))
        }
        Op::Concat { axis } => {
            let (sides, order) = need(inputs[1].order.len() == rank).map(|()| line_up(inputs))?;
            let first = Placed { tensor: sides[0], order };
            first.with(sides[0].concat_along(first.position(axis), sides[1]))
        }
        Op::Slice { axis, ref first, ref count, step } => {
            let (first, count) = (extent(first), length(count));
            let source = |at: usize| first.saturating_add((at as i64).saturating_mul(step.into()));
            need([first, source(count.max(1) - 1)].iter().all(|at| (0..dims[axis] as i64).contains(at)))?;
            match step {
                1 if count == dims[axis] => x.clone(),
                1 => x.with(x.tensor.slice(x.position(axis), first as isize, count)),
                _ => along(axis, count, &|at| source(at) as usize)?,
            }
        }
        Op::Pad { axis, ref sides, border } => {
            need(sides.iter().all(|side| (0..1 << 30).contains(&extent(side))))?;
            let (before, count) = (extent(&sides[0]), dims[axis].saturating_add(length(&sides[0]) + length(&sides[1])));
            match border {
                _ if count == dims[axis] => x.clone(),
                Border::Zeros => x.with(x.tensor.slice(x.position(axis), -before as isize, count)),
                _ => along(axis, count, &|at| border.source(at as i64 - before, dims[axis]))?,
            }
        }
        Op::Take { axis, ref indices } => {
            need(indices.iter().all(|&index| index < dims[axis]))?;
            along(axis, indices.len(), &|at| indices[at])?
        }
        Op::Gather { axis } => {
            need(inputs[1].order.len() == rank)?;
            x.with(x.tensor.gather(x.position(axis), inputs[1].arranged(&x.order)))
        }
        Op::TopK(count) => {
            let order = Vec::from_iter(x.order.iter().copied().filter(|&axis| axis != rank - 1).chain([rank - 1]));
            Placed { tensor: x.arranged(&order).top_k(count), order }
        }
        Op::Scatter(columns) => {
            need(rank == 2 && inputs[1].dims() == dims && columns <= LONGEST_TABLE)?;
            let [values, positions] = [x, &inputs[1]].map(|side| side.in_order().reshape([dims[0], dims[1], 1]));
            Placed::plain(values.scatter(positions, columns).reshape([dims[0], columns]))
        }
        Op::Lookup => {
            let (table, count) = (inputs[1].in_order(), x.tensor.count());
            let rows = graph.constant(1.0, [count, 1]).sparse_product(x.tensor.reshape([count, 1]), table);
            let tensor = rows.reshape([x.tensor.dims(), vec![table.columns()]].concat());
            Placed { tensor, order: [&x.order[..], &[rank]].concat() }
        }

        Op::Conv(_) | Op::Deconv { .. } | Op::MaxPool(_) | Op::AvgPool(_) | Op::Unpool(_) => {
            need(inputs.iter().all(|input| input.order.len() == 4))?;
            let window = window(op, &Vec::from_iter(inputs.iter().map(Placed::dims)), extent)?;
            let (x, other) = (x.to_device(), inputs[inputs.len() - 1].to_device());
            let tensor = match *op {
                Op::Conv(_) => x.conv(other, window),
                Op::Deconv { groups, .. } => x.deconv_in_groups(other, window, groups),
                Op::MaxPool(_) => x.max_pool(window).0,
                Op::AvgPool(_) => x.window_sum(window) / window.taps() as f32,
                _ => x.unpool(other.max_pool(window).1),
            };
            Placed { tensor, order: CHANNELS_LAST.into() }
        }
        Op::Repeat { scale, offset, ref size } => {
            need(rank == 4)?;
            Placed::from_device(x.to_device().repeat(scale, offset, size.each_ref().map(length)))
        }
        Op::Resize { ref size, scale, filter, aligns_corners } => {
            let ends = need(rank == 4).map(|()| [0, 1].map(|axis| [dims[2 + axis], length(&size[axis])]))?;
            x.with((0..2).try_fold(x.tensor, |tensor, axis| match scale.map(|scale| scale[axis]) {
                None | Some(1.0) if ends[axis][0] == ends[axis][1] => Ok(tensor),
                scale => resample(tensor, 2 + axis, ends[axis][1], &|| {
                    taps::resizing(ends[axis], scale, filter, aligns_corners)
                }),
            })?)
        }
    })
}

/// The windows of a convolution, a pool or an adjoint of those, whose inputs are images with these extents.
pub(super) fn window(op: &Op, inputs: &[Vec<usize>], extent: &dyn Fn(&Extent) -> i64) -> Result<Window> {
    let geometry = op.geometry().ok_or_else(|| Error::Graph("it has no window".into()))?;
    let size_of = |input: usize| -> Pair { [inputs[input][2], inputs[input][3]] };
    geometry.check("kernel")?;
    let window = match op {
        Op::Deconv { size, .. } => {
            let large = size.each_ref().map(|side| usize::try_from(extent(side)).unwrap_or(0));
            Window { small: size_of(0), ..geometry.window(large) }
        }
        _ => geometry.window(size_of(usize::from(matches!(op, Op::Unpool(_))))),
    };
    match (window.small.contains(&0), window.large.contains(&0)) {
        (true, _) => Err(Error::Recipe(format!("its window is larger than its input {:?}", &inputs[0][1..]))),
        (_, true) => Err(Error::Recipe(format!("its `padding` leaves no output from its input {:?}", &inputs[0][1..]))),
        _ => Ok(window),
    }
}

impl Placed<'_> {
    /// With its second axis last.
    pub fn channels_last(&self) -> Self {
        let order = Vec::from_iter([0].into_iter().chain(2..self.order.len()).chain([1]));
        Self { tensor: self.arranged(&order), order }
    }
}

fn apply(function: Function, x: Tensor<'_>) -> Tensor<'_> {
    match function {
        Function::Activate(activation) => x.activate(activation),
        Function::Detach => x.detach(),
        Function::Neg => -x,
        Function::Abs => x.abs(),
        Function::Sign => x.sign(),
        Function::Exp => x.exp(),
        Function::Log => x.ln(),
        Function::Sqrt => x.sqrt(),
        Function::Sin => x.sin(),
        Function::Cos => x.cos(),
        Function::Erf => x.erf(),
        Function::Floor => x.floor(),
        Function::Round => x.round(),
        Function::IsFinite => x.is_finite(),
    }
}

fn combine<'g>(arithmetic: Arithmetic, a: Tensor<'g>, b: Tensor<'g>) -> Tensor<'g> {
    match arithmetic {
        Arithmetic::Add => a + b,
        Arithmetic::Sub => a - b,
        Arithmetic::Mul => a * b,
        Arithmetic::Div => a / b,
        Arithmetic::Min => a.min(b),
        Arithmetic::Max => a.max(b),
        Arithmetic::Greater => a.greater(b),
    }
}

/// A product reads a transposed matrix as it lies.
fn matmul<'g>(a: &Placed<'g>, b: &Placed<'g>) -> Placed<'g> {
    let rank = a.order.len().max(b.order.len());
    let swapped = |rank: usize| Vec::from_iter((0..rank - 2).chain([rank - 1, rank - 2]));
    let matrices = |x: &Placed<'g>| match x.order.len() {
        rank if x.order == swapped(rank) || (x.is_in(&swapped(rank)) && !x.is_in(&Vec::from_iter(0..rank))) => {
            (x.arranged(&swapped(rank)), true)
        }
        _ => (x.in_order(), false),
    };
    if b.order.len() == 2 && rank > 2 {
        // All the other axes are rows of one matrix, in whichever order they lie.
        let order = Vec::from_iter(a.order.iter().copied().filter(|&axis| axis != rank - 1).chain([rank - 1]));
        let (rows, (b, is_transposed)) = (a.arranged(&order), matrices(b));
        let flat = rows.reshape([rows.count() / rows.columns(), rows.columns()]).product(b, [false, is_transposed]);
        let outer = rows.dims().into_iter().take(rank - 1);
        return Placed { tensor: flat.reshape(Vec::from_iter(outer.chain([flat.columns()]))), order };
    }
    let [a, b] = [a, b].map(|side| side.widened(rank));
    let outer = Vec::from_iter(a.dims().into_iter().zip(b.dims()).take(rank - 2).map(|(a, b)| a.max(b)));
    let [(a, a_is_transposed), (b, b_is_transposed)] = [a, b].map(|side| {
        let (tensor, is_transposed) = matrices(&side);
        let own = Vec::from_iter(tensor.dims().into_iter().skip(rank - 2));
        let stack = tensor.broadcast([&outer[..], &own].concat());
        (if rank == 2 { stack } else { stack.reshape([&[count_of(&outer)], &own[..]].concat()) }, is_transposed)
    });
    let result = a.product(b, [a_is_transposed, b_is_transposed]);
    let own = result.dims().into_iter().skip(usize::from(rank > 2));
    Placed::plain(result.reshape(Vec::from_iter(outer.into_iter().chain(own))))
}
