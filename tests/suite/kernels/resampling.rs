//! Pooling, unpooling and repeating, each with its adjoint.

use autoenc::Window;
use autoenc::graph::Graph;

use super::case::Case;
use super::products::Extents;
use crate::device::{checked_gpu, gpu};
use crate::reference::Values;

/// Windows may overlap, leave gaps, start in the padding and hang over the far edge, as under `ceil`.
fn random_window(case: &mut Case) -> Window {
    let mut pair = |least, most| [0; 2].map(|_| case.between(least, most));
    let (kernel, stride, large, padding) = (pair(1, 4), pair(1, 3), pair(4, 9), pair(0, 2));
    let small = [0, 1].map(|axis| (large[axis] + 2 * padding[axis] - kernel[axis]).div_ceil(stride[axis]) + 1);
    Window { kernel, stride, padding, dilation: [1, 1], large, small }
}

pub fn pools(case: &mut Case, extents: Extents) {
    let (window, channels, batch) = (random_window(case), extents.pick(case, 1, 8), case.between(1, 3));
    // Seventeen different values make for many ties.
    let [(x, x_values), (large, large_values), (small, small_values)] =
        [window.large, window.large, window.small].map(|size| case.eighths(&[batch, size[0], size[1], channels]));
    let ((pooled, switches), (pooled_values, winners)) = (x.max_pool(window), x_values.max_pool(&window));
    for (name, tensor, values) in [
        ("max_pool", pooled, pooled_values),
        ("unpool", small.unpool(switches), small_values.unpool(&winners, window.large)),
        ("pick", large.pick(switches), large_values.pick(&winners, window.small)),
        ("window_sum", x.window_sum(window), x_values.window_sum(&window)),
        ("window_spread", small.window_spread(window), small_values.window_spread(&window)),
        ("max_pool alone", large.max_pool(window).0, large_values.max_pool(&window).0),
    ] {
        case.expect_exactly(&format!("{name} {window:?}"), tensor, values);
    }
}

pub fn repeats(case: &mut Case, extents: Extents) {
    let mut pair = |least, most| [0; 2].map(|_| case.between(least, most));
    let (small, scale, offset, size) = (pair(1, 5), pair(1, 3), pair(0, 2), pair(3, 14));
    let channels = extents.pick(case, 1, 8);
    let [(x, x_values), (upstream, upstream_values)] =
        [small, size].map(|size| case.eighths(&[2, size[0], size[1], channels]));
    let (repeated, sources) = (x.repeat(scale, offset, size), x_values.repeat_sources(scale, offset, size));
    case.expect_exactly("repeat", repeated, x_values.pick(&sources, size));
    let gradient = case.graph.gradients(repeated * upstream, &[x])[0];
    case.expect_exactly("repeat's gradient", gradient, upstream_values.unpool(&sources, small));
}

#[test]
fn random_windows_and_scales() {
    for seed in 0..8 {
        let graph = Graph::new();
        let (mut case, extents) = (Case::new(&graph, seed), Extents::BOTH[seed as usize % 2]);
        case.offset = if seed < 6 { 8 } else { 5 };
        pools(&mut case, extents);
        repeats(&mut case, extents);
        case.check(&if seed % 4 < 2 { gpu() } else { checked_gpu() });
    }
}

#[test]
fn a_window_with_more_taps_than_a_byte_counts() {
    let graph = Graph::new();
    let mut case = Case::new(&graph, 0);
    let window = Window {
        kernel: [17, 16],
        stride: [17, 16],
        padding: [0; 2],
        dilation: [1; 2],
        large: [17, 16],
        small: [1; 2],
    };
    let (x, x_values) = case.given(Values::from_fn(&[1, 17, 16, 4], |at| at as f64));
    let ((pooled, switches), (pooled_values, winners)) = (x.max_pool(window), x_values.max_pool(&window));
    case.expect_exactly("unpool", pooled.unpool(switches), pooled_values.unpool(&winners, window.large));
    case.check(&gpu());
}
