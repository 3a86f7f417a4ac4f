//! Several products at once: batches of matrices, and groups of channels.

use autoenc::Window;
use autoenc::graph::Graph;
use autoenc::recipe::Precision;

use super::case::{Case, check_at_both_widths};
use super::products::{Extents, random_window};
use crate::device::gpu;

fn batch_of(case: &mut Case, [batch, rows, columns, depth]: [usize; 4], transposed: [bool; 2]) {
    let (a, a_values) = case.eighths(&if transposed[0] { [batch, depth, rows] } else { [batch, rows, depth] });
    let (b, b_values) = case.eighths(&if transposed[1] { [batch, columns, depth] } else { [batch, depth, columns] });
    case.expect_exactly("products", a.product(b, transposed), a_values.products(&b_values, transposed));
    case.expect_exactly("the first factor's sums", a.sum_over_rows(), a_values.sum_over_rows());
}

pub fn batches(case: &mut Case, extents: Extents) {
    let [rows, columns, depth] = [0; 3].map(|_| extents.pick(case, 2, 40));
    for (batch, transposed) in [(1, [false, false]), (3, [false, true]), (rows, [true, false]), (2, [true, true])] {
        batch_of(case, [batch, rows, columns, depth], transposed);
    }
}

/// The three roles, with these channels in a group of the large image and of the small.
fn in_groups(case: &mut Case, groups: usize, [large, small]: [usize; 2], window: Window) {
    let (x, x_values) = case.eighths(&[2, window.large[0], window.large[1], groups * large]);
    let (y, y_values) = case.eighths(&[2, window.small[0], window.small[1], groups * small]);
    let (weight, values) = case.eighths(&[groups * small, window.kernel[0], window.kernel[1], large]);
    let plain = values.ungrouped(groups);
    case.expect_exactly("conv", x.conv(weight, window), x_values.conv(&plain, &window));
    case.expect_exactly("deconv", y.deconv_in_groups(weight, window, groups), y_values.deconv(&plain, &window));
    let wanted = y_values.conv_weight_gradient(&x_values, &window).grouped(groups);
    case.expect_exactly("weight gradient", y.conv_weight_gradient_in_groups(x, window, groups), wanted);
}

pub fn groups(case: &mut Case, extents: Extents) {
    for channels in [[1, 1], [3, 2]] {
        let (groups, window) = (extents.pick(case, 3, 8), random_window(case, 2, 3, 1));
        in_groups(case, groups, channels, window);
    }
}

#[test]
fn batches_of_products() {
    check_at_both_widths(batches);
    let graph = Graph::new();
    let mut case = Case::new(&graph, 0);
    batches(&mut case, Extents::Fours);
    let gpu = gpu().with_software_rules(false);
    for inner_loop in gpu.inner_loops() {
        case.check(&gpu.with_inner_loop(inner_loop.name()).unwrap().with_precision(Precision::F16));
    }
}

#[test]
fn batches_too_deep_for_one_loop_and_too_many_for_one_dispatch() {
    let graph = Graph::new();
    let mut case = Case::new(&graph, 0);
    batch_of(&mut case, [3, 2, 3, 70_001], [false, true]);
    batch_of(&mut case, [66_000, 1, 2, 1], [false, true]);
    case.check(&gpu());
}

#[test]
fn depthwise_convolution_and_narrow_groups() {
    check_at_both_widths(groups);
}

#[test]
fn wide_groups_and_a_weight_gradient_in_parts() {
    let graph = Graph::new();
    let mut case = Case::new(&graph, 0);
    let window = random_window(&mut case, 2, 2, 1);
    in_groups(&mut case, 3, [16, 20], window);
    assert!(case.plan(gpu().target()).dispatches.iter().all(|dispatch| dispatch.shader.kernel() != "grouped"));
    in_groups(&mut case, 2, [1, 2], Window { large: [20, 21], small: [9, 11], ..window });
    case.check(&gpu());
}
