//! The gradient rules of operations along any axis, and of products in batches and groups.

use autoenc::graph::Graph;

use super::operations::{DILATED, MATRIX, check};
use crate::device::gpu;
use crate::kernels::case::Case;
use crate::reference::{Values, erf};

const BLOCK: &[usize] = &[2, 3, 4, 5];

#[test]
fn functions() {
    check("sin", [MATRIX], |[x]| (x * 8.0).sin(), |[x]| x.map(|x| (8.0 * x).sin()));
    check("erf", [MATRIX], |[x]| (x * 2.0).erf(), |[x]| x.map(|x| erf(2.0 * x)));
    check("steps", [MATRIX], |[x]| x.floor() + x.round(), |[x]| x.map(|x| x.floor() + x.round_ties_even()));
}

#[test]
fn broadcasts_and_reductions() {
    check("both", [&[2, 1, 4, 1], &[3, 1, 5]], |[x, y]| x * y, |[x, y]| x.broadcast(BLOCK).times(&y.broadcast(BLOCK)));
    for axes in [&[1][..], &[0, 2], &[1, 3]] {
        check("sum_over", [BLOCK], |[x]| x.square().sum_over(axes), |[x]| x.times(x).sum_over(axes));
        check("max_over", [BLOCK], |[x]| x.max_over(axes), |[x]| x.max_over(axes));
    }
}

#[test]
fn maxima_that_tie_share_the_gradient_evenly() {
    let graph = Graph::new();
    let mut case = Case::new(&graph, 0);
    let values = Values::new(&[2, 2, 3], &[7.0, 7.0, 7.0, 0.0, 1.0, 0.0, 0.0, 7.0, 0.0, 0.0, 0.0, 2.0]);
    let wanted = values.map(|x| if x == 7.0 { 0.25 } else { f64::from(x == 2.0) });
    let (x, _) = case.given(values);
    case.expect_within(1e-6, "ties", graph.gradients(x.max_over(&[0, 2]), &[x])[0], wanted);
    case.check(&gpu());
}

#[test]
fn rearrangements_and_lookups() {
    check("permute", [BLOCK], |[x]| x.permute(&[2, 0, 3, 1]), |[x]| x.permute(&[2, 0, 3, 1]));
    check("slice", [BLOCK], |[x]| x.slice(1, -1, 3), |[x]| x.slice(1, -1, 3));
    check("concat", [MATRIX, &[2, 5]], |[x, y]| x.concat_along(0, y), |[x, y]| x.concat_along(0, y));
    let taps = [vec![(2, 0.5), (0, -1.5)], vec![], vec![(2, 1.0), (2, 0.25)], vec![(0, 1.0)]];
    check("resample", [BLOCK], |[x]| x.resample(1, &taps), |[x]| x.resample(1, &taps));
    check("largest", [MATRIX], |[x]| x.gather(1, x.top_k(2)), |[x]| x.gather(1, &x.top_k(2)));
    check(
        "a gather's gradient",
        [MATRIX],
        |[x]| x.graph().gradients(x.gather(1, x.top_k(2)).exp(), &[x])[0],
        |[x]| x.gather(1, &x.top_k(2)).map(f64::exp).scatter(1, &x.top_k(2), 5),
    );
}

#[test]
fn batches_of_products() {
    for transposed in [[false, false], [false, true], [true, false], [true, true]] {
        let first = if transposed[0] { &[2, 5, 3] } else { &[2, 3, 5] };
        let second = if transposed[1] { &[2, 7, 5] } else { &[2, 5, 7] };
        check("products", [first, second], |[a, b]| a.product(b, transposed), |[a, b]| a.products(b, transposed));
    }
}

#[test]
fn convolutions_in_groups() {
    let (large, small, weight) = (&[2, 6, 4, 6][..], &[2, 3, 2, 3][..], &[3, 3, 2, 2][..]);
    check("conv", [large, weight], |[x, w]| x.conv(w, DILATED), |[x, w]| x.conv(&w.ungrouped(3), &DILATED));
    check(
        "deconv",
        [small, weight],
        |[x, w]| x.deconv_in_groups(w, DILATED, 3),
        |[x, w]| x.deconv(&w.ungrouped(3), &DILATED),
    );
    check(
        "weight gradient",
        [small, large],
        |[y, x]| y.conv_weight_gradient_in_groups(x, DILATED, 3),
        |[y, x]| y.conv_weight_gradient(x, &DILATED).grouped(3),
    );
}
