//! The product template: matrix products, convolutions and their gradients.
//!
//! Each variant costs the driver a compilation, so forms, tiles, alignments and devices are covered pair by pair.

use std::collections::HashSet;

use autoenc::Window;
use autoenc::gpu::Gpu;
use autoenc::graph::Graph;
use autoenc::plan::{InnerLoop, Method, Product, Target, Tiling};
use autoenc::recipe::Activation;

use super::case::Case;
use crate::device::{checked_gpu, gpu};
use crate::reference::Values;

/// Whether extents let a kernel move one, two or four values at a time.
#[derive(Clone, Copy, PartialEq)]
pub enum Extents {
    Odd,
    Fours,
    Twos,
}

impl Extents {
    /// Only products tell the twos from the odd.
    pub const BOTH: [Self; 2] = [Self::Odd, Self::Fours];

    /// A random extent near `least..=most`.
    pub fn pick(self, case: &mut Case, least: usize, most: usize) -> usize {
        let extent = case.between(least, most);
        match self {
            Self::Odd => extent | 1,
            Self::Twos => extent / 4 * 4 + 2,
            Self::Fours => extent.next_multiple_of(4),
        }
    }
}

/// Adds one product of random size to a case.
pub type Form = fn(&mut Case, Extents);

/// Each with the kind of product that it must be planned as.
pub const FORMS: [(&str, Form); 11] = [
    ("matmul_nn", |case, extents| matmul(case, extents, [false, false], 70)),
    ("matmul_nt", |case, extents| dense(case, extents, 70)),
    ("matmul_tn", |case, extents| matmul(case, extents, [true, false], 70)),
    ("matmul_tt", |case, extents| matmul(case, extents, [true, true], 70)),
    ("conv", |case, extents| Layer::wide(case, extents, 1).conv(case)),
    ("conv", |case, extents| Layer::wide(case, extents, 0).conv(case)),
    ("deconv", |case, extents| Layer::wide(case, extents, 1).deconv(case)),
    ("conv_weight_gradient", |case, extents| Layer::wide(case, extents, 1).weight_gradient(case)),
    ("conv_taps", |case, extents| Layer::thin(case, extents).conv(case)),
    ("thin_weight_gradient", |case, extents| Layer::thin(case, extents).weight_gradient(case)),
    ("deconv_taps", |case, extents| {
        let Layer { batch, channels: [large, small], .. } = Layer::thin(case, extents);
        Layer { batch, channels: [small, large], window: random_window(case, 2, 3, 1) }.deconv(case)
    }),
];

/// Also the sums of the first factor's rows, where those are a bias gradient that the product can take on its way.
fn matmul(case: &mut Case, extents: Extents, transposed: [bool; 2], most: usize) {
    let [rows, columns, depth] = [0; 3].map(|_| extents.pick(case, 2, most));
    let (a, a_values) = case.eighths(&if transposed[0] { [depth, rows] } else { [rows, depth] });
    let (b, b_values) = case.eighths(&if transposed[1] { [columns, depth] } else { [depth, columns] });
    case.expect_exactly("product", a.product(b, transposed), a_values.product(&b_values, transposed));
    if transposed == [true, false] {
        case.expect_exactly("bias gradient", a.sum_over_rows(), a_values.sum_over_rows());
    }
}

fn dense(case: &mut Case, extents: Extents, most: usize) {
    let size = [0; 3].map(|_| extents.pick(case, 2, most));
    dense_of(case, size);
}

fn dense_of(case: &mut Case, [rows, columns, depth]: [usize; 3]) {
    let ((x, x_values), (weight, weight_values)) = (case.eighths(&[rows, depth]), case.eighths(&[columns, depth]));
    let (bias, bias_values) = case.eighths(&[columns]);
    let wanted = x_values.product(&weight_values, [false, true]).plus(&bias_values).activate(Activation::Relu);
    case.expect_exactly("dense", (x.matmul_transposed(weight) + bias).activate(Activation::Relu), wanted);
}

/// A window whose settings differ between the axes, with some of the image left over as `output_padding` leaves it.
pub fn random_window(case: &mut Case, least_kernel: usize, most_stride: usize, least_padding: usize) -> Window {
    let mut pair = |least, most| [0; 2].map(|_| case.between(least, most));
    let (kernel, stride, dilation) = (pair(least_kernel, 3), pair(1, most_stride), pair(1, 2));
    let (padding, small, spare) = (pair(least_padding, 2 * least_padding), pair(2, 6), pair(0, 2));
    let large = [0, 1].map(|axis| {
        let reach = (small[axis] - 1) * stride[axis] + (kernel[axis] - 1) * dilation[axis] + 1;
        (reach + spare[axis] % stride[axis]).saturating_sub(2 * padding[axis]).max(1)
    });
    Window { kernel, stride, padding, dilation, large, small }
}

/// A convolution's geometry.
struct Layer {
    batch: usize,
    /// Of the large image and of the small one.
    channels: [usize; 2],
    window: Window,
}

impl Layer {
    fn wide(case: &mut Case, extents: Extents, least_padding: usize) -> Self {
        let channels = [0; 2].map(|_| extents.pick(case, 5, 20));
        Self { batch: case.between(1, 3), channels, window: random_window(case, 2, 3, least_padding) }
    }

    /// Few channels in the small image, at stride 1.
    fn thin(case: &mut Case, extents: Extents) -> Self {
        let channels = [extents.pick(case, 9, 20), extents.pick(case, 1, 3)];
        Self { batch: case.between(1, 3), channels, window: random_window(case, 2, 1, 1) }
    }

    /// Of the large image, the small image and the weight.
    fn dims(&self) -> [[usize; 4]; 3] {
        let (Window { large, small, kernel, .. }, [large_channels, small_channels]) = (self.window, self.channels);
        [
            [self.batch, large[0], large[1], large_channels],
            [self.batch, small[0], small[1], small_channels],
            [small_channels, kernel[0], kernel[1], large_channels],
        ]
    }

    fn conv(&self, case: &mut Case) {
        let ([large, small, weight], window) = (self.dims(), self.window);
        let [(x, x_values), (weight, weight_values), (bias, bias_values)] =
            [&large[..], &weight, &small[3..]].map(|dims| case.eighths(dims));
        let wanted = x_values.conv(&weight_values, &window).plus(&bias_values);
        case.expect_exactly(&format!("conv {window:?}"), x.conv(weight, window) + bias, wanted);
    }

    fn deconv(&self, case: &mut Case) {
        let ([large, small, weight], window) = (self.dims(), self.window);
        let [(x, x_values), (weight, weight_values), (bias, bias_values)] =
            [&small[..], &weight, &large[3..]].map(|dims| case.eighths(dims));
        let wanted = x_values.deconv(&weight_values, &window).plus(&bias_values);
        case.expect_exactly(&format!("deconv {window:?}"), x.deconv(weight, window) + bias, wanted);
    }

    fn weight_gradient(&self, case: &mut Case) {
        let ([large, small, _], window) = (self.dims(), self.window);
        let ((x, x_values), (upstream, upstream_values)) = (case.eighths(&large), case.eighths(&small));
        let wanted = upstream_values.conv_weight_gradient(&x_values, &window);
        case.expect_exactly(&format!("weight gradient {window:?}"), upstream.conv_weight_gradient(x, window), wanted);
        case.expect_exactly("bias gradient", upstream.sum_over_rows(), upstream_values.sum_over_rows());
    }

    fn forward_and_backward(&self, case: &mut Case) {
        self.conv(case);
        self.deconv(case);
        self.weight_gradient(case);
    }
}

fn each_inner_loop(gpu: &Gpu) -> impl Iterator<Item = Gpu> {
    gpu.inner_loops().into_iter().map(|inner_loop| gpu.with_inner_loop(inner_loop.name()).unwrap())
}

/// The case's first product.
pub fn product_of(case: &Case, target: &Target) -> Product {
    case.plan(target).dispatches.iter().find_map(|dispatch| dispatch.product).unwrap()
}

/// The first candidate of each tile of the general product.
pub fn tiles(product: &Product, target: &Target) -> Vec<Tiling> {
    let mut seen = HashSet::new();
    let general = product.candidates(target).into_iter().filter(|tiling| tiling.method == Method::General);
    general.filter(|&tiling| seen.insert(Tiling { splits: 1, ..tiling })).collect()
}

fn forcing(gpu: &Gpu, product: &Product, tiling: Tiling) -> Gpu {
    gpu.with_tilings([(product.key(gpu.target().inner_loop), tiling)].into())
}

fn check_forms(extents: Extents) {
    for (index, (kind, form)) in FORMS.into_iter().enumerate() {
        let turn = index + extents as usize;
        let gpu = if turn.is_multiple_of(2) { gpu() } else { checked_gpu() };
        let gpus = if extents == Extents::Twos { vec![gpu] } else { each_inner_loop(&gpu).collect() };
        for (number, gpu) in gpus.into_iter().enumerate() {
            let gpu = gpu.with_software_rules((index / 2 + number) % 3 != 0);
            for seed in 0..4 {
                let graph = Graph::new();
                let mut case = Case::new(&graph, 100 * index as u64 + seed);
                form(&mut case, extents);
                let product = product_of(&case, gpu.target());
                assert_eq!(product.kind, kind);
                let tiles = tiles(&product, gpu.target());
                case.check(&forcing(&gpu, &product, tiles[(index + 3 * extents as usize) % tiles.len()]));
            }
        }
    }
}

#[test]
fn every_form_with_odd_extents() {
    check_forms(Extents::Odd);
}

#[test]
fn every_form_with_pairs() {
    check_forms(Extents::Twos);
}

#[test]
fn every_form_with_vectors() {
    check_forms(Extents::Fours);
}

/// Checks each tile on each inner loop, and that asking for it has an effect.
fn check_tiles(case: &Case, splits: usize) {
    for gpu in each_inner_loop(&gpu()) {
        let (product, mut shaders) = (product_of(case, gpu.target()), HashSet::new());
        for tiling in tiles(&product, gpu.target()) {
            let gpu = forcing(&gpu, &product, Tiling { splits, ..tiling });
            let dispatch = case.plan(gpu.target()).dispatches.swap_remove(0);
            assert_eq!(dispatch.workgroups[2] as usize, splits, "{}", dispatch.label);
            assert!(shaders.insert(dispatch.shader), "{tiling:?} was ignored");
            case.check(&gpu);
        }
    }
}

#[test]
fn every_tile_with_ragged_edges_and_a_fused_ending() {
    let graph = Graph::new();
    let mut case = Case::new(&graph, 1);
    dense_of(&mut case, [133, 140, 36]);
    check_tiles(&case, 1);
}

#[test]
fn every_tile_with_a_split_depth_and_bias_sums() {
    let graph = Graph::new();
    let mut case = Case::new(&graph, 2);
    // Rounding the splits up to whole steps leaves the last one short or empty.
    let window =
        Window { kernel: [3, 2], stride: [2, 1], padding: [1, 1], dilation: [1, 2], large: [9, 7], small: [5, 7] };
    Layer { batch: 2, channels: [23, 131], window }.weight_gradient(&mut case);
    check_tiles(&case, 4);
}

#[test]
fn phases_of_unequal_depth_can_be_split() {
    let graph = Graph::new();
    let mut case = Case::new(&graph, 3);
    // Along the width, one phase in three meets no tap at all.
    let window =
        Window { kernel: [3, 2], stride: [2, 3], padding: [1, 0], dilation: [1, 1], large: [8, 12], small: [4, 4] };
    Layer { batch: 2, channels: [8, 24], window }.deconv(&mut case);
    for gpu in each_inner_loop(&gpu()) {
        let product = product_of(&case, gpu.target());
        let gpu = forcing(&gpu, &product, Tiling { splits: 3, ..tiles(&product, gpu.target())[0] });
        assert_eq!(case.plan(gpu.target()).dispatches[0].workgroups[2], 3);
        case.check(&gpu);
    }
}

#[test]
fn tensors_that_start_between_vectors() {
    let graph = Graph::new();
    let mut case = Case::new(&graph, 4);
    case.offset = 3;
    dense_of(&mut case, [12, 36, 20]);
    each_inner_loop(&gpu()).for_each(|gpu| case.check(&gpu));
}

#[test]
fn random_geometries_under_the_planners_own_choice() {
    for seed in 0..24 {
        let graph = Graph::new();
        let mut case = Case::new(&graph, seed);
        let channels = [0; 2].map(|_| [1, 3, 7][case.between(0, 2)]);
        let window = random_window(&mut case, 1, 3, 1);
        Layer { batch: case.between(1, 2), channels, window }.forward_and_backward(&mut case);
        case.check(&gpu());
    }
}

#[test]
fn extents_of_one() {
    let graph = Graph::new();
    let mut case = Case::new(&graph, 5);
    for size in [[1, 1, 1], [1, 1, 9], [1, 9, 1], [9, 1, 1]] {
        dense_of(&mut case, size);
    }
    case.check(&gpu());
}

#[test]
fn sums_longer_than_an_old_drivers_loops() {
    let graph = Graph::new();
    let mut case = Case::new(&graph, 6);
    let window = Window {
        kernel: [1, 2],
        stride: [1, 2],
        padding: [0, 0],
        dilation: [1, 1],
        large: [100, 200],
        small: [100, 100],
    };
    Layer { batch: 10, channels: [1, 3], window }.weight_gradient(&mut case);
    each_inner_loop(&gpu()).for_each(|gpu| case.check(&gpu));
}

#[test]
fn more_tiles_than_one_dimension_of_workgroups_holds() {
    let (graph, gpu) = (Graph::new(), gpu());
    let mut case = Case::new(&graph, 9);
    // An odd number of tiles, so that the grid has one to spare.
    dense_of(&mut case, [(32 << 16) + 1, 1, 1]);
    let product = product_of(&case, gpu.target());
    let mut forced = tiles(&product, gpu.target()).into_iter().map(|tiling| forcing(&gpu, &product, tiling));
    case.check(&forced.find(|gpu| case.plan(gpu.target()).dispatches[0].workgroups[1] > 1).unwrap());
}

#[test]
fn f32_products_keep_f32_precision() {
    let graph = Graph::new();
    let mut case = Case::new(&graph, 7);
    let ((a, a_values), (b, b_values)) = (case.floats(&[20, 64]), case.floats(&[64, 24]));
    // Factors rounded to f16 would be off by about 1e-3.
    case.expect_within(1e-5, "product", a.matmul(b), a_values.product(&b_values, [false; 2]));
    assert!(!matches!(gpu().target().inner_loop, InnerLoop::Cooperative(_)));
    each_inner_loop(&gpu())
        .filter(|gpu| !matches!(gpu.target().inner_loop, InnerLoop::Cooperative(_)))
        .for_each(|gpu| case.check(&gpu));
}

#[test]
fn a_nan_spoils_only_the_results_that_depend_on_it() {
    let graph = Graph::new();
    let mut case = Case::new(&graph, 8);
    // Places past an edge read the first value instead, which must not leak.
    let (a, a_values) = case.given(Values::from_fn(&[5, 7], |at| if at == 0 { f64::NAN } else { 1.0 }));
    let (b, b_values) = case.eighths(&[7, 3]);
    case.expect_exactly("product", a.matmul(b), a_values.product(&b_values, [false; 2]));
    each_inner_loop(&gpu()).for_each(|gpu| case.check(&gpu));
}
