//! A model's graph while training, in PyTorch's axis order throughout.

use std::collections::BTreeMap;

use autoenc::Window;
use autoenc::nn::op::{Arithmetic, Function, Node, Op, Operator, Reduction};
use autoenc::nn::{Architecture, Border, Extent, Filter, Geometry, Port};

use super::{Values, erf};

/// The value at the port `to`, with `given` at the port `from`.
pub fn between(
    graph: &Architecture,
    weights: &BTreeMap<String, Values>,
    [from, to]: [Port; 2],
    given: &Values,
) -> Values {
    let ([from, to], mut values) = ([from, to].map(|port| graph.port(port).unwrap()), Vec::<Values>::new());
    for (id, Node(op, inputs)) in graph.nodes[..=to].iter().enumerate() {
        let extent = |extent: &Extent| evaluate(extent, &values) as usize;
        let value = match op {
            _ if id == from => given.clone(),
            // Only its shape matters to a decoder.
            Op::Input => Values::zeros(&[vec![given.dims[0]], graph.input.dims()].concat()),
            Op::Parameter { name, dims } => weights.get(name).cloned().unwrap_or_else(|| Values::zeros(dims)),
            Op::Constant { dims, values } => Values::from_fn(dims, |at| values[at].into()),
            _ => apply(op, &Vec::from_iter(inputs.iter().map(|&input| &values[input])), &extent),
        };
        values.push(value);
    }
    values.swap_remove(to)
}

fn evaluate(extent: &Extent, values: &[Values]) -> i64 {
    match extent {
        Extent::Fixed(number) => *number,
        Extent::Axis(id, axis) => values[*id].dims[*axis] as i64,
        Extent::Formula(operator, a, b) => match (operator, evaluate(a, values), evaluate(b, values)) {
            (Operator::Add, a, b) => a + b,
            (Operator::Sub, a, b) => a - b,
            (Operator::Mul, a, b) => a * b,
            (Operator::Div, a, b) => a.div_euclid(b),
            (Operator::Min, a, b) => a.min(b),
            (Operator::Max, a, b) => a.max(b),
        },
    }
}

fn apply(op: &Op, inputs: &[&Values], extent: &dyn Fn(&Extent) -> usize) -> Values {
    let (x, other) = (inputs[0], inputs[inputs.len() - 1]);
    let image = |of: &dyn Fn(Values, Values) -> Values| {
        of(x.permute(&[0, 2, 3, 1]), other.permute(&[0, 2, 3, 1])).permute(&[0, 3, 1, 2])
    };
    let size = |image: &Values| [image.dims[2], image.dims[3]];
    let copies = |axis: usize, sources: Vec<usize>| {
        x.resample(axis, &Vec::from_iter(sources.into_iter().map(|at| vec![(at, 1.0)])))
    };
    match op {
        Op::Unary(Function::Activate(activation)) => x.activate(*activation),
        Op::Unary(function) => x.map(match function {
            Function::Neg => |x: f64| -x,
            Function::Abs => f64::abs,
            Function::Exp => f64::exp,
            Function::Log => f64::ln,
            Function::Sqrt => f64::sqrt,
            Function::Sin => f64::sin,
            Function::Erf => erf,
            Function::Detach => |x| x,
            other => panic!("the reference has no {other:?}"),
        }),
        Op::Binary(arithmetic) => {
            let dims = joint(&x.dims, &other.dims);
            x.broadcast(&dims).zip(&other.broadcast(&dims), |a, b| match arithmetic {
                Arithmetic::Add => a + b,
                Arithmetic::Sub => a - b,
                Arithmetic::Mul => a * b,
                Arithmetic::Div => a / b,
                Arithmetic::Min => a.min(b),
                Arithmetic::Max => a.max(b),
                Arithmetic::Greater => (a > b).into(),
            })
        }
        Op::Reduce(Reduction::Sum, axes) => x.sum_over(axes),
        Op::Reduce(Reduction::Mean, axes) => mean(x, axes),
        Op::Reduce(Reduction::Max, axes) => x.max_over(axes),
        Op::MatMul => {
            let [a, b] = [x, other].map(|side| side.dims.split_at(side.dims.len() - 2));
            let outer = joint(a.0, b.0);
            let stack = |side: &Values, own: &[usize]| {
                side.broadcast(&[&outer[..], own].concat()).reshape(&[&[outer.iter().product()][..], own].concat())
            };
            stack(x, a.1).products(&stack(other, b.1), [false; 2]).reshape(&[&outer[..], &[a.1[0], b.1[1]]].concat())
        }
        Op::Reshape(extents) => x.reshape(&Vec::from_iter(extents.iter().map(extent))),
        Op::Expand(extents) => x.broadcast(&Vec::from_iter(extents.iter().map(extent))),
        Op::Permute(order) => x.permute(order),
        Op::Concat { axis } => x.concat_along(*axis, other),
        Op::Slice { axis, first, count, step: 1 } => x.slice(*axis, extent(first) as isize, extent(count)),
        Op::Pad { axis, sides, border } => {
            let ([before, after], last) =
                (sides.each_ref().map(|side| extent(side) as isize), x.dims[*axis] as isize - 1);
            let places = (-before..=last + after).map(|at| match border {
                Border::Reflect => last - (last - at.abs()).abs(),
                Border::Circular => at.rem_euclid(last + 1),
                _ => at.clamp(0, last),
            });
            let places = Vec::from_iter(places.map(|at| at as usize));
            if *border == Border::Zeros { x.slice(*axis, -before, places.len()) } else { copies(*axis, places) }
        }
        Op::Gather { axis } => x.gather(*axis, other),
        Op::TopK(count) => x.top_k(*count),
        Op::Scatter(columns) => x.scatter(1, other, *columns),
        Op::Conv(geometry) => image(&|x, weight| {
            x.conv(&weight.ungrouped(x.columns() / weight.columns()), &window(geometry, size(inputs[0])))
        }),
        Op::Deconv { geometry, groups, size: large } => {
            let window = Window { small: size(x), ..window(geometry, large.each_ref().map(extent)) };
            image(&|x, weight| x.deconv(&weight.ungrouped(*groups), &window))
        }
        Op::MaxPool(geometry) => image(&|own, _| own.max_pool(&window(geometry, size(x))).0),
        Op::AvgPool(geometry) => image(&|own, _| own.window_sum(&window(geometry, size(x))))
            .map(|sum| sum / (geometry.kernel[0] * geometry.kernel[1]) as f64),
        Op::Unpool(geometry) => {
            image(&|own, large| own.unpool(&large.max_pool(&window(geometry, size(other))).1, size(other)))
        }
        Op::Repeat { scale, offset, size } => image(&|own, _| own.repeat(*scale, *offset, size.each_ref().map(extent))),
        Op::Resize { size, filter: Filter::Bilinear, aligns_corners: false, .. } => {
            (2..4).fold(x.clone(), |x, axis| {
                let (from, to) = (x.dims[axis], extent(&size[axis - 2]));
                let centres =
                    (0..to).map(|at| ((at as f32 + 0.5) * from as f32 / to as f32 - 0.5).clamp(0.0, from as f32 - 1.0));
                x.resample(
                    axis,
                    &Vec::from_iter(
                        centres.map(|at| vec![(at as usize, 1.0 - at.fract()), (at.ceil() as usize, at.fract())]),
                    ),
                )
            })
        }
        Op::BatchNorm { epsilon, .. } => {
            let axes = Vec::from_iter((0..x.dims.len()).filter(|&axis| axis != 1));
            let centred = x.zip(&mean(x, &axes).broadcast(&x.dims), |x, mean| x - mean);
            centred.zip(&mean(&centred.times(&centred), &axes).broadcast(&x.dims), |x, variance| {
                x / (variance + f64::from(*epsilon)).sqrt()
            })
        }
        other => panic!("the reference has no {other:?}"),
    }
}

fn mean(x: &Values, axes: &[usize]) -> Values {
    x.sum_over(axes).map(|sum| sum / axes.iter().map(|&axis| x.dims[axis] as f64).product::<f64>())
}

/// The shape that two broadcast to.
fn joint(a: &[usize], b: &[usize]) -> Vec<usize> {
    let from_end = |dims: &[usize], back: usize| dims.len().checked_sub(back).map_or(1, |axis| dims[axis]);
    (1..=a.len().max(b.len())).rev().map(|back| from_end(a, back).max(from_end(b, back))).collect()
}

fn window(&Geometry { kernel, stride, dilation, padding }: &Geometry, large: [usize; 2]) -> Window {
    let span = |axis: usize| dilation[axis] * (kernel[axis] - 1) + 1;
    let small = [0, 1].map(|axis| match padding {
        Some([before, after]) => {
            (large[axis] + before[axis] + after[axis]).saturating_sub(span(axis)) / stride[axis] + 1
        }
        None => large[axis].div_ceil(stride[axis]),
    });
    let same = [0, 1].map(|axis| ((small[axis] - 1) * stride[axis] + span(axis)).saturating_sub(large[axis]) / 2);
    Window { kernel, stride, dilation, padding: padding.map_or(same, |[before, _]| before), large, small }
}
