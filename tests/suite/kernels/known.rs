//! Small inputs whose right results are known by hand, each of a kind that is easy to get wrong.

use autoenc::Window;
use autoenc::graph::{Graph, Tensor};
use autoenc::network::loss_terms;
use autoenc::recipe::{Activation, Loss};

use super::case::Case;
use crate::device::gpu;
use crate::reference::Values;

fn check(build: impl Fn(&mut Case)) {
    let graph = Graph::new();
    let mut case = Case::new(&graph, 0);
    build(&mut case);
    case.check(&gpu());
}

/// One image of one row and one channel. It is also a kernel of one row.
fn line(values: &[f64]) -> Values {
    Values::new(&[1, 1, values.len(), 1], values)
}

fn given_line<'g>(case: &mut Case<'g>, values: &[f64]) -> Tensor<'g> {
    case.given(line(values)).0
}

/// A window along a line, from `large` values to `small`.
fn along(kernel: usize, stride: usize, [large, small]: [usize; 2]) -> Window {
    let (kernel, stride) = ([1, kernel], [1, stride]);
    Window { kernel, stride, padding: [0; 2], dilation: [1; 2], large: [1, large], small: [1, small] }
}

fn halving(large: usize) -> Window {
    Window { kernel: [2; 2], stride: [2; 2], large: [large; 2], small: [large / 2; 2], ..along(1, 1, [1, 1]) }
}

#[test]
fn unpooling_restores_odd_sizes() {
    check(|case| {
        let (x, values) = case.given(Values::from_fn(&[1, 5, 5, 1], |at| at as f64 + 1.0));
        let (pooled, switches) = x.max_pool(halving(5));
        let wanted = values.map(|value| if [7.0, 9.0, 17.0, 19.0].contains(&value) { value } else { 0.0 });
        case.expect_exactly("5-2-5", pooled.unpool(switches), wanted);

        let (x, values) = case.given(Values::from_fn(&[1, 28, 28, 1], |at| at as f64));
        let (x, first) = x.max_pool(halving(28));
        let (x, second) = x.max_pool(halving(14));
        let (x, third) = x.max_pool(halving(7));
        let survives = |at: usize| [at / 28, at % 28].iter().all(|place| [7, 15, 23].contains(place));
        let wanted = values.map(|value| if survives(value as usize) { value } else { 0.0 });
        case.expect_exactly("28-14-7-3 and back", x.unpool(third).unpool(second).unpool(first), wanted);
    });
}

#[test]
fn overlapping_windows_with_one_winner_add_up() {
    check(|case| {
        let (_, switches) = given_line(case, &[1.0, 9.0, 2.0]).max_pool(along(2, 1, [3, 2]));
        let unpooled = given_line(case, &[3.0, 5.0]).unpool(switches);
        case.expect_exactly("unpool", unpooled, line(&[0.0, 8.0, 0.0]));
    });
}

#[test]
fn the_first_of_equals_wins_and_padding_never_does_and_nan_always_does() {
    check(|case| {
        let (whole, equal) = (along(4, 4, [4, 1]), given_line(case, &[2.0; 4]));
        let gradient = case.graph.gradients(equal.max_pool(whole).0, &[equal])[0];
        case.expect_exactly("a tie", gradient, line(&[1.0, 0.0, 0.0, 0.0]));

        let negative = given_line(case, &[-4.0, -3.0, -2.0, -1.0]);
        case.expect_exactly("negative values", negative.max_pool(whole).0, line(&[-1.0]));
        let padded = Window { padding: [0, 1], ..along(6, 6, [4, 1]) };
        case.expect_exactly("beside padding", negative.max_pool(padded).0, line(&[-1.0]));

        let spoilt = given_line(case, &[1.0, f64::NAN, 5.0, 6.0]);
        case.expect_exactly("NaN", spoilt.max_pool(whole).0, line(&[f64::NAN]));
    });
}

#[test]
fn transposed_convolution_with_stride_padding_and_dilation() {
    check(|case| {
        let (x, kernel) = (given_line(case, &[1.0, 2.0]), given_line(case, &[1.0, 10.0, 100.0]));
        let window = Window { padding: [0, 1], ..along(3, 2, [4, 2]) };
        case.expect_exactly("output padding", x.deconv(kernel, window), line(&[10.0, 102.0, 20.0, 200.0]));

        let (kernel, upstream) = (given_line(case, &[2.0]), given_line(case, &[1.0, 5.0, 3.0]));
        let gradient = case.graph.gradients(x.deconv(kernel, along(1, 2, [3, 2])) * upstream, &[x])[0];
        case.expect_exactly("a stride beyond the kernel", gradient, line(&[2.0, 6.0]));

        let (x, kernel) = (given_line(case, &[1.0, 2.0, 3.0]), given_line(case, &[1.0, 10.0]));
        let dilated = x.deconv(kernel, Window { dilation: [1, 2], ..along(2, 1, [6, 3]) });
        case.expect_exactly("dilation", dilated, line(&[1.0, 2.0, 13.0, 20.0, 30.0, 0.0]));
        case.expect_exactly("its gradient", case.graph.gradients(dilated, &[x])[0], line(&[11.0; 3]));
    });
}

#[test]
fn channels_that_do_not_fill_a_vector_all_count() {
    check(|case| {
        for (channels, total) in [(3, 6.0), (5, 15.0), (6, 21.0), (7, 28.0), (9, 45.0)] {
            let (ones, _) = case.given(Values::from_fn(&[1, 1, 1, channels], |_| 1.0));
            let (weight, _) = case.given(Values::from_fn(&[channels, 1, 1, 1], |at| at as f64 + 1.0));
            case.expect_exactly("1x1 deconv", ones.deconv(weight, along(1, 1, [1, 1])), line(&[total]));
        }
    });
}

#[test]
fn more_workgroups_than_one_dimension_holds() {
    let (graph, count, gpu) = (Graph::new(), 4_194_241, gpu().with_software_rules(true));
    let mut case = Case::new(&graph, 0);
    let wanted = Values::from_fn(&[count], |at| (at % 1_000_003) as f64);
    case.expect_exactly("indices", graph.indices([count], 1_000_003).to_float(), wanted);
    assert_eq!(case.plan(gpu.target()).dispatches[0].workgroups[1], 2);
    case.check(&gpu);
}

#[test]
fn a_sum_of_70_000_ones() {
    check(|case| {
        let (ones, _) = case.given(Values::from_fn(&[1, 70_000], |_| 1.0));
        case.expect_exactly("sum", ones.sum(), Values::new(&[1], &[70_000.0]));
        case.expect_exactly("product", ones.matmul_transposed(ones), Values::new(&[1, 1], &[70_000.0]));
    });
}

#[test]
fn activations_reach_their_limits_with_finite_gradients() {
    check(|case| {
        let (x, values) = case.given(Values::new(&[8], &[44.0, -44.0, 89.0, -89.0, 1000.0, -1000.0, 1e30, -1e30]));
        for &activation in Activation::ALL {
            let (y, wanted) = (x.activate(activation), values.activate(activation));
            // So far out, each is a straight line.
            let slope = values.map(|x| 2.0 * x).activate(activation).zip(&wanted, |far, near| far - near);
            let slope = slope.zip(&values, |rise, run| rise / run);
            case.expect_within(1e-6, activation.name(), y, wanted);
            case.expect_within(1e-6, &format!("{activation}'s slope"), case.graph.gradients(y, &[x])[0], slope);
        }
    });
}

#[test]
fn binary_cross_entropy_of_large_logits() {
    check(|case| {
        let [logits, target] = [[100.0, -100.0, 0.0], [0.0, 1.0, 0.0]].map(|values| given_line(case, &values));
        let loss = loss_terms(Loss::Bce, logits.sigmoid(), Some(logits), target, None).unwrap();
        case.expect_within(1e-6, "loss", loss, line(&[100.0, 100.0, std::f64::consts::LN_2]));
        case.expect_within(1e-6, "gradient", case.graph.gradients(loss, &[logits])[0], line(&[1.0, -1.0, 0.5]));
    });
}
