//! The kernels for 3x3 layers: every method, with each source that it reads on the fly and with a pool after it.

use autoenc::gpu::Gpu;
use autoenc::graph::{Graph, Tensor};
use autoenc::plan::{InnerLoop, Method, Target, Tiling};
use autoenc::recipe::Activation;
use autoenc::{Pair, Window};

use super::case::Case;
use crate::device::{checked_gpu, gpu};
use crate::reference::Values;

#[derive(Clone, Copy)]
pub enum Source {
    Plain(usize),
    Planar(usize),
    Upsampled(usize),
    Unpooled(usize),
}
use Source::{Plain, Planar, Unpooled, Upsampled};

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Conv,
    ConvAndPool,
    Deconv,
    /// With the bias gradient. The output's gradient is unpooled where its channels allow.
    WeightGradient,
}

#[derive(Clone, Copy)]
pub struct Layer {
    role: Role,
    batch: usize,
    size: Pair,
    sources: &'static [Source],
    outputs: usize,
}

/// Sizes are ragged against every tile, and channels against vectors and matrices.
pub const LAYERS: [Layer; 9] = [
    Layer { role: Role::ConvAndPool, batch: 2, size: [19, 21], sources: &[Plain(20)], outputs: 24 },
    Layer { role: Role::Conv, batch: 1, size: [18, 34], sources: &[Upsampled(8), Planar(3)], outputs: 72 },
    Layer { role: Role::ConvAndPool, batch: 3, size: [6, 10], sources: &[Plain(5), Upsampled(3)], outputs: 7 },
    Layer { role: Role::Conv, batch: 1, size: [35, 33], sources: &[Plain(8)], outputs: 3 },
    Layer { role: Role::Deconv, batch: 2, size: [17, 7], sources: &[Unpooled(20)], outputs: 12 },
    Layer { role: Role::Deconv, batch: 5, size: [1, 3], sources: &[Plain(3)], outputs: 5 },
    Layer { role: Role::WeightGradient, batch: 2, size: [9, 14], sources: &[Plain(12)], outputs: 8 },
    Layer { role: Role::WeightGradient, batch: 3, size: [6, 6], sources: &[Planar(3), Upsampled(4)], outputs: 5 },
    Layer { role: Role::Conv, batch: 2, size: [5, 4], sources: &[Plain(1)], outputs: 1 },
];

fn halving(large: Pair) -> Window {
    Window {
        kernel: [2; 2],
        stride: [2; 2],
        padding: [0; 2],
        dilation: [1; 2],
        large,
        small: large.map(|side| side / 2),
    }
}

impl Layer {
    pub fn output_values(&self) -> usize {
        self.batch * self.size[0] * self.size[1] * self.outputs
    }

    fn source<'g>(&self, case: &mut Case<'g>, source: Source) -> (Tensor<'g>, Values) {
        let (batch, size @ [height, width]) = (self.batch, self.size);
        match source {
            Plain(channels) => case.eighths(&[batch, height, width, channels]),
            Planar(channels) => {
                let (x, values) = case.eighths(&[batch, channels, height, width]);
                let values = values.reshape(&[batch, channels, height * width]).transpose();
                (x.channels_last(), values.reshape(&[batch, height, width, channels]))
            }
            Upsampled(channels) => {
                let (x, values) = case.eighths(&[batch, height / 2, width / 2, channels]);
                (x.repeat([2; 2], [0; 2], size), values.repeat([2; 2], [0; 2], size))
            }
            Unpooled(channels) => {
                let (pooled, pooled_values) = case.floats(&[batch, height, width, channels]);
                let (x, values) = case.eighths(&[batch, height / 2, width / 2, channels]);
                let (switches, winners) = (pooled.max_pool(halving(size)).1, pooled_values.max_pool(&halving(size)).1);
                (x.unpool(switches), values.unpool(&winners, size))
            }
        }
    }

    /// Adds it to a case. Only Winograd rounds: on eighths the other methods are exact, ties included.
    pub fn add(&self, case: &mut Case, method: Method) {
        let tolerance = if method == Method::Winograd { 5e-5 } else { 0.0 };
        let (size, outputs) = (self.size, self.outputs);
        let window = Window { kernel: [3; 2], stride: [1; 2], padding: [1; 2], small: size, ..halving(size) };
        let parts = Vec::from_iter(self.sources.iter().map(|&source| self.source(case, source)));
        let (x, x_values) = parts.into_iter().reduce(|a, b| (a.0.concat(b.0), a.1.concat(&b.1))).unwrap();
        if self.role == Role::WeightGradient {
            let (upstream, values) =
                self.source(case, if outputs % 4 == 0 { Unpooled(outputs) } else { Plain(outputs) });
            let wanted = values.conv_weight_gradient(&x_values, &window);
            case.expect_within(tolerance, "weight gradient", upstream.conv_weight_gradient(x, window), wanted);
            return case.expect_exactly("bias gradient", upstream.sum_over_rows(), values.sum_over_rows());
        }

        let (bias, bias_values) = case.eighths(&[outputs]);
        let (sums, wanted) = if self.role == Role::Deconv {
            let (weight, values) = case.eighths(&[x.columns(), 3, 3, outputs]);
            (x.deconv(weight, window), x_values.deconv(&values, &window))
        } else {
            // Winograd breaks ties its own way, so it gets none.
            let dims = [outputs, 3, 3, x.columns()];
            let (weight, values) = if method == Method::Winograd { case.floats(&dims) } else { case.eighths(&dims) };
            (x.conv(weight, window), x_values.conv(&values, &window))
        };
        let (y, wanted) =
            ((sums + bias).activate(Activation::Relu), wanted.plus(&bias_values).activate(Activation::Relu));
        if self.role != Role::ConvAndPool {
            return case.expect_within(tolerance, "convolution", y, wanted);
        }
        let ((pooled, switches), (wanted, winners)) = (y.max_pool(halving(size)), wanted.max_pool(&halving(size)));
        let (marks, mark_values) = case.floats(&y.dims());
        case.expect_within(tolerance, "pooled", pooled, wanted);
        case.expect_exactly("switches", marks.pick(switches), mark_values.pick(&winners, halving(size).small));
    }

    pub fn has(&self, method: Method) -> bool {
        method != Method::Direct || self.role != Role::WeightGradient
    }
}

/// Each tiling of `method` for the case's product, as a target's tilings.
pub fn tilings(case: &Case, target: &Target, method: Method) -> Vec<(String, Tiling)> {
    let product = super::products::product_of(case, target);
    let candidates = product.candidates(target).into_iter().filter(|tiling| tiling.method == method);
    candidates.map(|tiling| (product.key(target.inner_loop), tiling)).collect()
}

/// Takes the layers through a method, each on its next tile.
fn check_layers(gpu: &Gpu, method: Method) {
    for (index, layer) in LAYERS.iter().enumerate().filter(|(_, layer)| layer.has(method)) {
        let graph = Graph::new();
        let mut case = Case::new(&graph, index as u64);
        layer.add(&mut case, method);
        let tilings = tilings(&case, gpu.target(), method);
        let gpu = gpu.with_tilings([tilings[index % tilings.len()].clone()].into());
        let plan = case.plan(gpu.target());
        let count = |kernel| plan.dispatches.iter().filter(|dispatch| dispatch.shader.kernel() == kernel).count();
        assert!(count(if method == Method::Direct { "direct" } else { "winograd" }) > 0, "{plan}");
        assert_eq!(["repeat", "columns", "unpool", "transpose"].map(count), [0; 4], "{plan}");
        assert!(layer.role != Role::ConvAndPool || count("max_pool") == 0, "{plan}");
        case.check(&gpu);
    }
}

#[test]
fn direct_through_workgroup_memory() {
    check_layers(&checked_gpu().with_software_rules(false), Method::Direct);
}

#[test]
fn direct_as_a_cpu_runs_it() {
    check_layers(&gpu().with_software_rules(true), Method::Direct);
}

#[test]
fn direct_on_matrix_units_where_there_are_any() {
    let has_units = gpu().inner_loops().iter().any(|inner_loop| matches!(inner_loop, InnerLoop::Cooperative(_)));
    assert_eq!(gpu().with_inner_loop("cooperative").map(|gpu| check_layers(&gpu, Method::Direct)).is_ok(), has_units);
}

#[test]
fn winograd() {
    check_layers(&gpu(), Method::Winograd);
}

#[test]
fn winograd_in_several_chunks_as_a_gpu_runs_it() {
    let gpu = checked_gpu().with_inner_loop("tiled").unwrap().with_software_rules(false).with_buffer_limit(60_000);
    for role in [Role::Conv, Role::WeightGradient] {
        let graph = Graph::new();
        let mut case = Case::new(&graph, 0);
        Layer { role, batch: 3, size: [25, 30], sources: &[Plain(12)], outputs: 8 }.add(&mut case, Method::Winograd);
        let gpu = gpu.with_tilings([tilings(&case, gpu.target(), Method::Winograd).remove(0)].into());
        let plan = case.plan(gpu.target());
        assert_eq!(plan.dispatches.iter().filter(|dispatch| dispatch.flops > 0).count(), 3, "{plan}");
        assert_eq!(plan.flops(), 2 * 3 * 25 * 30 * 9 * 12 * 8);
        case.check(&gpu);
    }
}

/// A 3x3 layer on 32x32 images that keeps their channels, then a pool that may be undone.
fn pooled_layer<'g>(image: Tensor<'g>, weight: Tensor<'g>, unpools: bool) -> Tensor<'g> {
    let size = [32, 32];
    let window = Window { kernel: [3; 2], stride: [1; 2], padding: [1; 2], small: size, ..halving(size) };
    let (pooled, switches) = image.conv(weight, window).max_pool(halving(size));
    if unpools { pooled.unpool(switches) } else { pooled }
}

#[test]
fn winograd_is_not_offered_where_ties_decide_an_unpooling() {
    let methods = |unpools: bool| {
        let graph = Graph::new();
        let weight = graph.variable("weight", [32, 3, 3, 32]);
        let result = pooled_layer(graph.variable("x", [4, 32, 32, 32]), weight, unpools);
        graph.gradients(result.square(), &[weight])[0].output("gradient");
        tilings(&Case::new(&graph, 0), gpu().target(), Method::Winograd).len()
    };
    assert_eq!([methods(false), methods(true)], [1, 0]);
}

#[test]
fn the_phases_of_an_upsampling_are_not_offered_where_ties_decide_an_unpooling() {
    let is_offered = |unpools: bool| {
        let graph = Graph::new();
        let image = graph.variable("x", [4, 16, 16, 8]).repeat([2; 2], [0; 2], [32, 32]);
        pooled_layer(image, graph.variable("weight", [8, 3, 3, 8]), unpools).output("y");
        !tilings(&Case::new(&graph, 0), gpu().target(), Method::Direct).is_empty()
    };
    assert_eq!([is_offered(false), is_offered(true)], [true, false]);
}
