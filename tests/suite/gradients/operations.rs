//! Each operation's gradient rule.

use autoenc::Window;
use autoenc::gpu::Memory;
use autoenc::graph::{Graph, Tensor};
use autoenc::recipe::Activation;

use crate::device::gpu;
use crate::kernels::case::Case;
use crate::reference::{Values, slopes};

const WINDOW: Window =
    Window { kernel: [3, 2], stride: [2, 1], padding: [1, 0], dilation: [1, 1], large: [6, 4], small: [3, 3] };
pub const DILATED: Window = Window { dilation: [1, 2], small: [3, 2], ..WINDOW };
const LARGE: &[usize] = &[2, 6, 4, 3];
const SMALL: &[usize] = &[2, 3, 3, 3];
pub const MATRIX: &[usize] = &[3, 5];

/// Checks an operation on random inputs of these shapes, and the gradient of a random mix of its results:
/// whole, and with buffers so small that it goes in pieces.
pub fn check<const N: usize>(
    name: &str,
    shapes: [&[usize]; N],
    operation: impl for<'g> Fn([Tensor<'g>; N]) -> Tensor<'g>,
    reference: impl Fn([&Values; N]) -> Values,
) {
    let graph = Graph::new();
    let mut case = Case::new(&graph, 0);
    let inputs = shapes.map(|dims| case.floats(dims));
    let (tensors, values) = (inputs.each_ref().map(|input| input.0), inputs.each_ref().map(|input| &input.1));
    let (result, wanted) = (operation(tensors), reference(values));
    let (mix, mix_values) = case.floats(&wanted.dims);
    case.expect_within(2e-5, name, result, wanted);
    for (index, gradient) in graph.gradients(result * mix, &tensors).into_iter().enumerate() {
        let wanted = slopes(values[index], |moved| {
            reference(std::array::from_fn(|at| if at == index { moved } else { values[at] })).times(&mix_values).total()
        });
        case.expect_within(2e-5, &format!("the gradient of {name} by input {index}"), gradient, wanted);
    }
    case.check(&gpu());
    let limit = values.iter().map(|input| input.data.len() / 3).fold(12, usize::max);
    case.check(&gpu().with_buffer_limit(limit));
}

#[test]
fn activations() {
    for &activation in Activation::ALL {
        check(
            activation.name(),
            [MATRIX],
            |[x]| (x * 4.0).activate(activation),
            |[x]| x.map(|x| 4.0 * x).activate(activation),
        );
    }
}

#[test]
fn arithmetic() {
    check(
        "functions",
        [MATRIX; 4],
        |[a, b, c, d]| -a.abs() + b.exp() + (c + 2.0).ln() + (d + 2.0).sqrt(),
        |[a, b, c, d]| a.zip(b, |a, b| b.exp() - a.abs()).plus(&c.zip(d, |c, d| (c + 2.0).ln() + (d + 2.0).sqrt())),
    );
    check("segments", [MATRIX], |[x]| x.segment_log_softmax(&[2, 1, 2]), |[x]| x.segment_log_softmax(&[2, 1, 2]));
    check("cos", [MATRIX], |[x]| x.cos(), |[x]| x.map(f64::cos));
    check("ratio", [MATRIX; 2], |[x, y]| (x * y - x) / (y + 2.0), |[x, y]| x.zip(y, |x, y| (x * y - x) / (y + 2.0)));
    check(
        "min, max",
        [MATRIX; 2],
        |[x, y]| x.min(y) - x.max(y) * 3.0,
        |[x, y]| x.zip(y, |x, y| x.min(y) - 3.0 * x.max(y)),
    );
    check(
        "select",
        [MATRIX; 2],
        |[x, y]| x.greater(0.0).select(x, y),
        |[x, y]| x.zip(y, |x, y| if x > 0.0 { x } else { y }),
    );
}

#[test]
fn broadcasts_and_reductions() {
    check(
        "broadcasts",
        [MATRIX, &[5], &[3], &[1]],
        |[x, row, column, one]| x * row * column.stretch(5) * one,
        |[x, row, column, one]| x.times(row).times(&column.stretch(5)).times(one),
    );
    check("sum", [MATRIX], |[x]| x.sum(), |[x]| x.sum());
    check("sum_over_rows", [MATRIX], |[x]| x.square().sum_over_rows(), |[x]| x.times(x).sum_over_rows());
    check("sum_each_row", [MATRIX], |[x]| x.sum_each_row(), |[x]| x.fold_each_row(|a, b| a + b));
    check("log_softmax", [MATRIX], |[x]| x.log_softmax(), |[x]| x.log_softmax());
}

#[test]
fn rearrangements() {
    check("transpose", [&[2, 3, 5]], |[x]| x.transpose(), |[x]| x.transpose());
    check("concat", [MATRIX, &[3, 2]], |[x, y]| x.concat(y), |[x, y]| x.concat(y));
    check("slice", [MATRIX], |[x]| x.slice_columns(2, 6), |[x]| x.slice_columns(2, 6));
}

#[test]
fn products() {
    for transposed in [[false, false], [false, true], [true, false], [true, true]] {
        let shapes = [if transposed[0] { &[5, 3] } else { MATRIX }, if transposed[1] { &[7, 5] } else { &[5, 7] }];
        check("product", shapes, |[a, b]| a.product(b, transposed), |[a, b]| a.product(b, transposed));
    }
}

#[test]
fn convolutions() {
    let (small, weight) = (&[2, 3, 2, 5][..], &[5, 3, 2, 3][..]);
    check("conv", [LARGE, weight], |[x, w]| x.conv(w, DILATED), |[x, w]| x.conv(w, &DILATED));
    check("deconv", [small, weight], |[x, w]| x.deconv(w, DILATED), |[x, w]| x.deconv(w, &DILATED));
    check(
        "weight gradient",
        [small, LARGE],
        |[y, x]| y.conv_weight_gradient(x, DILATED),
        |[y, x]| y.conv_weight_gradient(x, &DILATED),
    );
}

#[test]
fn pools() {
    for activation in [Activation::Linear, Activation::Relu, Activation::Tanh] {
        check(
            "max_pool",
            [LARGE],
            |[x]| x.activate(activation).max_pool(WINDOW).0,
            |[x]| x.activate(activation).max_pool(&WINDOW).0,
        );
    }
    check(
        "unpool",
        [LARGE, SMALL],
        |[x, y]| y.unpool(x.max_pool(WINDOW).1),
        |[x, y]| y.unpool(&x.max_pool(&WINDOW).1, WINDOW.large),
    );
    check(
        "pick",
        [LARGE; 2],
        |[x, y]| y.pick(x.max_pool(WINDOW).1),
        |[x, y]| y.pick(&x.max_pool(&WINDOW).1, WINDOW.small),
    );
    check("window_sum", [LARGE], |[x]| x.window_sum(WINDOW), |[x]| x.window_sum(&WINDOW));
    check("window_spread", [SMALL], |[x]| x.window_spread(WINDOW), |[x]| x.window_spread(&WINDOW));
    check("repeat", [SMALL], |[x]| x.repeat([2, 3], [1, 0], [7, 8]), |[x]| x.repeat([2, 3], [1, 0], [7, 8]));
}

#[test]
fn a_gradient_can_be_differentiated_again() {
    check(
        "the input gradient of a sigmoid layer",
        [MATRIX, &[7, 5]],
        |[x, weight]| x.graph().gradients(x.matmul_transposed(weight).sigmoid(), &[x])[0],
        |[x, weight]| {
            let y = x.product(weight, [false, true]).activate(Activation::Sigmoid);
            y.map(|y| y * (1.0 - y)).product(weight, [false, false])
        },
    );
}

#[test]
fn detached_and_unused_tensors_get_zeros() {
    let graph = Graph::new();
    let mut case = Case::new(&graph, 0);
    let ((x, x_values), (unused, _)) = (case.floats(MATRIX), case.floats(&[2]));
    let gradients = graph.gradients(x * x.detach(), &[x, unused]);
    case.expect_exactly("half of a square's gradient", gradients[0], x_values);
    case.expect_exactly("no gradient", gradients[1], Values::zeros(&[2]));
    case.check(&gpu());
}

#[test]
fn a_tensor_keeps_its_gradient_when_the_graph_takes_a_short_cut_past_it() {
    let graph = Graph::new();
    let mut case = Case::new(&graph, 0);
    let ((x, _), (mix, mix_values)) = (case.floats(MATRIX), case.floats(MATRIX));
    // As a dense layer does with an image whose channels were put last.
    let turned = x.transpose();
    let gradient = graph.gradients(turned.transpose() * mix, &[turned])[0];
    case.expect_exactly("two transposes", gradient, mix_values.transpose());
    let gradients = graph.gradients(x.square().sum() * 3.0, &[x.square()]);
    case.expect_exactly("a sum of squares", gradients[0], Values::from_fn(MATRIX, |_| 3.0));
    case.check(&gpu());
}

#[test]
fn transposed_convolution_is_the_adjoint_of_convolution() {
    let mut random = autoenc::Random::new(0, 0);
    for window in [WINDOW, DILATED, Window { stride: [3, 3], small: [2, 1], ..WINDOW }] {
        let (graph, mut memory) = (Graph::new(), Memory::new(&gpu()));
        let (x, weight) = (graph.variable("x", LARGE), graph.variable("weight", [5, 3, 2, 3]));
        let y = graph.variable("y", [2, window.small[0], window.small[1], 5]);
        (x.conv(weight, window) * y).sum().concat((x * y.deconv(weight, window)).sum()).output("both");
        let program = memory.compile(&graph).unwrap();
        for (name, tensor) in [("x", x), ("weight", weight), ("y", y)] {
            let whole_numbers = Vec::from_iter((0..tensor.count()).map(|_| random.below(15) as f32 - 7.0));
            memory.write(name, &whole_numbers).unwrap();
        }
        program.run().unwrap();
        let both = memory.read::<f32>("both").unwrap();
        assert!(both[0] == both[1] && both[0] != 0.0, "{both:?} under {window:?}");
    }
}
