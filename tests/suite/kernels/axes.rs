//! Broadcasts, reductions, rearrangements and lookups along any axis.

use autoenc::graph::{Graph, Tensor};

use super::case::{Case, check_at_both_widths};
use super::products::Extents;
use crate::device::gpu;
use crate::reference::{Values, erf};

pub fn functions(case: &mut Case, extents: Extents) {
    let count = extents.pick(case, 200, 210);
    let (x, values) = case.floats(&[count]);
    for scale in [0.25, 4.0] {
        case.expect_within(1e-6, "erf", (x * scale).erf(), values.map(|x| erf(x * f64::from(scale))));
    }
    for scale in [4.0, 32_768.0] {
        let (angles, wanted) = (x * scale, values.map(|x| x * f64::from(scale)));
        case.expect_within(1e-5, "sin", angles.sin(), wanted.map(f64::sin));
        case.expect_within(1e-5, "cos", angles.cos(), wanted.map(f64::cos));
    }
    let (x, values) = case.eighths(&[count]);
    case.expect_exactly("floor", (x * 4.0).floor(), values.map(|x| (4.0 * x).floor()));
    case.expect_exactly("round", (x * 4.0).round(), values.map(|x| (4.0 * x).round_ties_even()));
}

pub fn broadcasts_and_reductions(case: &mut Case, extents: Extents) {
    let dims = [4, 3, 5, extents.pick(case, 3, 8)];
    let (x, values) = case.floats(&dims);
    let (whole, whole_values) = case.eighths(&dims);
    for axes in [&[][..], &[1], &[0, 2], &[1, 3], &[3, 0], &[0, 1, 2, 3]] {
        let (sums, wanted) = (whole.sum_over(axes), whole_values.sum_over(axes));
        case.expect_exactly("broadcast", whole - sums, whole_values.zip(&wanted.broadcast(&dims), |x, sum| x - sum));
        case.expect_exactly("sum_over", sums, wanted);
        case.expect_exactly("max_over", x.max_over(axes), values.max_over(axes));
    }
    let [(a, a_values), (b, b_values)] = [&[4, 1, 5, 1][..], &[3, 1, dims[3]]].map(|dims| case.eighths(dims));
    case.expect_exactly("both stretch", a * b, a_values.broadcast(&dims).times(&b_values.broadcast(&dims)));
}

pub fn rearrangements(case: &mut Case, extents: Extents) {
    let dims = [2, 3, 1, 5, extents.pick(case, 3, 8)];
    let (x, values) = case.eighths(&dims);
    let orders = [[2, 0, 1, 3, 4], [0, 3, 2, 1, 4], [4, 3, 2, 1, 0], [3, 4, 0, 2, 1], [1, 0, 4, 2, 3]];
    for (order, next) in orders.iter().zip(orders.iter().cycle().skip(2)) {
        let (turned, wanted) = (x.permute(order), values.permute(order));
        case.expect_exactly("two permutations", turned.permute(next), wanted.permute(next));
        let other = [5, dims[4], 6];
        case.expect_exactly("with a reshape", turned.reshape(other).transpose(), wanted.reshape(&other).transpose());
        case.expect_exactly("permute", turned, wanted);
    }
    for axis in [0, 1, 3, 4] {
        let (part, wanted) = (x.slice(axis, 1, 4), values.slice(axis, 1, 4));
        case.expect_exactly("concat_along", part.concat_along(axis, x), wanted.concat_along(axis, &values));
        case.expect_exactly("padding", x.slice(axis, -2, 12), values.slice(axis, -2, 12));
    }
}

fn random_taps(case: &mut Case, from: usize, to: usize) -> Vec<Vec<(usize, f32)>> {
    let mut list =
        |taps| Vec::from_iter((0..taps).map(|_| (case.between(0, from - 1), case.between(1, 8) as f32 / 4.0)));
    (0..to).map(|at| list(at % 4)).collect()
}

pub fn resamplings(case: &mut Case, extents: Extents) {
    let dims = [3, 7, extents.pick(case, 3, 8)];
    let (x, values) = case.eighths(&dims);
    for (axis, &from) in dims.iter().enumerate() {
        let taps = random_taps(case, from, 10);
        case.expect_exactly("resample", x.resample(axis, &taps), values.resample(axis, &taps));
    }
}

/// A gather of `count` values along `axis`, some from beyond its ends, and its gradient.
fn gather(case: &mut Case, dims: [usize; 3], axis: usize, count: usize) {
    let mut taken = dims;
    taken[axis] = count;
    let indices = Values::from_fn(&taken, |_| case.between(0, dims[axis] + 1) as f64 - 1.0);
    let ((x, values), (at, indices), (upstream, sent)) =
        (case.eighths(&dims), case.given(indices), case.eighths(&taken));
    case.expect_exactly("gather", x.gather(axis, at), values.gather(axis, &indices));
    let gradient = case.graph.gradients(x.gather(axis, at) * upstream, &[x])[0];
    case.expect_exactly("scatter", gradient, sent.scatter(axis, &indices, dims[axis]));
}

/// These need workgroup memory on every device.
pub fn gathers_and_ranks(case: &mut Case, extents: Extents) {
    let dims = [5, 30, extents.pick(case, 9, 12)];
    (0..3).for_each(|axis| gather(case, dims, axis, 8));
    for (x, values) in [case.eighths(&dims), case.floats(&dims), case.eighths(&[5, 40])] {
        for k in [1, 4, x.columns()] {
            case.expect_exactly("top_k", x.top_k(k), values.top_k(k));
        }
    }
}

pub const BUILDERS: [fn(&mut Case, Extents); 4] = [functions, broadcasts_and_reductions, rearrangements, resamplings];

#[test]
fn operations_along_any_axis() {
    check_at_both_widths(|case, extents| BUILDERS.iter().for_each(|build| build(case, extents)));
}

#[test]
fn gathers_their_gradients_and_top_k() {
    check_at_both_widths(gathers_and_ranks);
}

#[test]
fn rows_and_lists_too_long_for_one_loop() {
    let graph = Graph::new();
    let mut case = Case::new(&graph, 0);
    for (x, values) in [case.eighths(&[2, 70_001]), case.floats(&[2, 32_768])] {
        for k in [1024, 2500] {
            case.expect_exactly("top_k", x.top_k(k), values.top_k(k));
        }
    }
    gather(&mut case, [2, 3, 1], 1, 70_001);
    gather(&mut case, [2, 32_768, 1], 1, 1024);
    let ((x, values), taps) = (case.eighths(&[70_001]), [(0..70_001).map(|at| (at, 0.5)).collect(), vec![(7, 1.0)]]);
    case.expect_exactly("resample", x.resample(0, &taps), values.resample(0, &taps));
    case.check(&gpu());
}

#[test]
fn a_large_gathers_gradient_needs_little_memory() {
    let graph = Graph::new();
    let mut case = Case::new(&graph, 0);
    gather(&mut case, [1, 1 << 18, 1], 1, (1 << 18) + 1);
    assert!(case.plan(gpu().target()).scratch_bytes() < 32 << 20);
    case.check(&gpu());
}

#[test]
fn top_k_puts_nan_first_and_takes_both_zeros_as_equal() {
    let graph = Graph::new();
    let mut case = Case::new(&graph, 0);
    let (x, _) = case.given(Values::new(&[6], &[-0.0, f64::NEG_INFINITY, 0.0, f64::INFINITY, -f64::NAN, -1.0]));
    case.expect_exactly("top_k", x.top_k(6), Values::new(&[6], &[4.0, 3.0, 0.0, 2.0, 5.0, 1.0]));
    case.check(&gpu());
}

#[test]
fn positions_stay_exact_under_f16() {
    let graph = Graph::new();
    let mut case = Case::new(&graph, 0);
    let (x, _) = case.given(Values::from_fn(&[1, 4100], |at| f64::from(at == 4099)));
    let best: Tensor = graph.constants([1.0, 1.0]).reshape([2, 1]).matmul(x).top_k(1);
    case.expect_exactly("top_k", best.concat(best), Values::from_fn(&[2, 2], |_| 4099.0));
    case.check(&gpu().with_precision(autoenc::recipe::Precision::F16));
}
