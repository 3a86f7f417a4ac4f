//! Tensors too large for one buffer: the other kernel cases under a tiny limit, and what splitting costs.

use autoenc::gpu::{Gpu, Memory};
use autoenc::graph::{Graph, Region, Tensor};
use autoenc::plan::{Method, Plan, Target};
use autoenc::recipe::{Activation, Precision};
use autoenc::{Error, Window};

use super::case::Case;
use super::products::{Extents, FORMS};
use super::{axes, batches, resampling, stencils, values};
use crate::device::{checked_gpu, gpu};
use crate::reference::Values;

fn check_on(gpu: &Gpu, seed: u64, build: impl FnOnce(&mut Case)) {
    let graph = Graph::new();
    let mut case = Case::new(&graph, seed);
    build(&mut case);
    assert!(matches!(Plan::unsplit(&graph, gpu.target()), Err(Error::Limit(_))), "it fits whole");
    case.check(gpu);
}

fn check(limit: usize, builders: &[fn(&mut Case, Extents)]) {
    for (seed, extents) in (0..).zip(Extents::BOTH) {
        let gpu = if extents == Extents::Odd { checked_gpu() } else { gpu() };
        check_on(&gpu.with_buffer_limit(limit), seed, |case| builders.iter().for_each(|build| build(case, extents)));
    }
}

#[test]
fn elementwise_operations_and_broadcasts() {
    check(24, &[values::broadcasts]);
    check(64, &[values::elementwise]);
}

#[test]
fn reductions_and_rearrangements() {
    check(4000, &[values::reductions]);
    check(40, &[values::rearrangements, axes::broadcasts_and_reductions, axes::rearrangements]);
}

#[test]
fn lookups() {
    check(20, &[axes::resamplings]);
    check(100, &[axes::gathers_and_ranks]);
}

#[test]
fn products_and_convolutions() {
    check(300, &FORMS.map(|form| form.1));
}

#[test]
fn products_and_convolutions_under_f16() {
    let gpu = gpu().with_software_rules(false).with_precision(Precision::F16).with_buffer_limit(300);
    check_on(&gpu, 2, |case| FORMS.iter().for_each(|form| form.1(case, Extents::Fours)));
}

#[test]
fn batches_and_groups() {
    check(200, &[batches::batches, batches::groups]);
}

#[test]
fn pools_and_repeats() {
    for seed in 0..4 {
        let extents = Extents::BOTH[seed as usize % 2];
        check_on(&checked_gpu().with_buffer_limit(70), seed, |case| resampling::pools(case, extents));
        check_on(&checked_gpu().with_buffer_limit(150), seed, |case| resampling::repeats(case, Extents::Fours));
    }
}

#[test]
fn layers_of_3x3_and_what_they_read_through() {
    let gpus = [gpu(), gpu().with_software_rules(false)];
    for (layer, gpu) in stencils::LAYERS.iter().zip(gpus.iter().cycle()) {
        check_on(&gpu.with_buffer_limit((layer.output_values() / 3).max(24)), 0, |case| {
            layer.add(case, Method::Direct)
        });
    }
}

#[test]
fn random_numbers_and_bytes_keep_their_bits() {
    let graph = Graph::new();
    let words = graph.word_variable("words", [50]);
    words.hash(graph.indices([50], 50)).uniform(21).transpose().output("draws");
    words.unpack_bytes([199]).output("bytes");
    let [wanted, found] = [gpu(), gpu().with_buffer_limit(18)].map(|gpu| {
        let mut memory = Memory::new(&gpu);
        let program = memory.compile(&graph).unwrap();
        // Many of these are the bits of a NaN or of a denormal.
        memory.write("words", &Vec::from_iter((0..50u32).map(|at| (at % 3 * 0x7fc0_0000) | at))).unwrap();
        program.run().unwrap();
        ["draws", "bytes"].map(|name| memory.read::<u32>(name).unwrap())
    });
    assert_eq!(found, wanted);
}

#[test]
fn a_paged_variable_is_read_before_it_is_assigned_and_has_no_single_buffer() {
    let (graph, mut memory) = (Graph::new(), Memory::new(&gpu().with_buffer_limit(16)));
    let part = |offset| graph.variable(Region { buffer: "bank".to_owned(), offset }, [45]);
    part(5).assign(part(0) + part(5));
    let program = memory.compile(&graph).unwrap();
    memory.write("bank", &Vec::from_iter((0..50).map(|at| at as f32))).unwrap();
    program.run().unwrap();
    let wanted = Vec::from_iter((0..50).map(|at| if at < 5 { at } else { 2 * at - 5 } as f32));
    assert_eq!(memory.read::<f32>("bank").unwrap(), wanted);
    assert!(matches!(memory.buffer("bank"), Err(Error::Limit(_))));
}

#[test]
fn a_table_of_constants_is_paged_too() {
    check_on(&gpu().with_buffer_limit(16), 0, |case| {
        let table = case.graph.constants((0..50).map(|at| at as f32));
        case.expect_exactly("the start of a table", table.slice(0, 0, 20), Values::from_fn(&[20], |at| at as f64));
    });
}

/// The last blocks of Stable Diffusion's decoder at 512 by 512, so many times.
fn decoder(graph: &Graph, blocks: usize) -> (Tensor<'_>, Vec<Tensor<'_>>) {
    let mut weights = Vec::new();
    let mut weight = |dims: &[usize]| {
        weights.push(graph.variable(format!("weight {}", weights.len()).as_str(), dims));
        weights[weights.len() - 1]
    };
    let size = [512; 2];
    let window = Window { kernel: [3; 2], stride: [1; 2], padding: [1; 2], dilation: [1; 2], large: size, small: size };
    let mut x =
        graph.variable("x", [1, 256, 256, 256]).repeat([2; 2], [0; 2], size).conv(weight(&[256, 3, 3, 256]), window);
    for _ in 0..blocks {
        let (groups, share) = (x.reshape([1, 512 * 512, 32, 8]), 1.0 / (512.0 * 512.0 * 8.0));
        let centred = groups - groups.sum_over(&[1, 3]) * share;
        let normal = (centred / (centred.square().sum_over(&[1, 3]) * share + 1e-6).sqrt()).reshape(x.dims());
        let hidden = (normal * weight(&[256]) + weight(&[256])).activate(Activation::Silu);
        x = x + hidden.conv(weight(&[256, 3, 3, 256]), window) + weight(&[256]);
    }
    (x.conv(weight(&[3, 1, 1, 256]), Window { kernel: [1; 2], padding: [0; 2], ..window }), weights)
}

/// How many times the operations and the traffic of the whole graph's plan those of the split one are.
fn overheads(graph: &Graph) -> [f64; 2] {
    let roomy = Target { max_buffer_values: 512 << 20, ..Target::default() };
    let [whole, split] = [roomy, Target::default()].map(|target| Plan::new(graph, &target).unwrap());
    assert!(Plan::unsplit(graph, &Target::default()).is_err());
    [Plan::flops, Plan::traffic_bytes].map(|measure| measure(&split) as f64 / measure(&whole) as f64)
}

#[test]
fn a_large_decoder_and_its_gradients_cost_little_more_in_pieces() {
    let graph = Graph::new();
    let (image, weights) = decoder(&graph, 3);
    image.output("image");
    let [flops, traffic] = overheads(&graph);
    assert!(flops < 1.03 && traffic < 1.4, "{flops} {traffic}");
    (0..).zip(graph.gradients(image.square(), &weights)).for_each(|(at, it)| it.output(&format!("gradient {at}")));
    let [flops, traffic] = overheads(&graph);
    assert!(flops < 1.03 && traffic < 1.4, "{flops} {traffic}");
}

#[test]
fn large_attention_costs_little_more_in_pieces() {
    let graph = Graph::new();
    let [queries, keys, values] = ["queries", "keys", "values"].map(|name| graph.variable(name, [1, 16_384, 512]));
    let scores = queries.product(keys, [false, true]) * 0.05;
    let weights = (scores - scores.max_over(&[2])).exp();
    (weights / weights.sum_over(&[2])).product(values, [false, false]).output("result");
    let [flops, traffic] = overheads(&graph);
    assert!(flops == 1.0 && traffic < 1.2, "{flops} {traffic}");
}

#[test]
fn a_graph_of_thousands_of_nodes_is_split() {
    let graph = Graph::new();
    let (image, weights) = decoder(&graph, 60);
    (0..).zip(graph.gradients(image.square(), &weights)).for_each(|(at, it)| it.output(&format!("gradient {at}")));
    let plan = Plan::new(&graph, &Target::default()).unwrap();
    assert!(plan.scratch.iter().all(|&values| values <= Target::default().max_buffer_values));
}

#[test]
fn work_of_too_many_blocks_is_refused() {
    let graph = Graph::new();
    let x = graph.variable("x", [1 << 17; 2]);
    x.matmul(x).transpose().output("y");
    assert!(matches!(Plan::new(&graph, &Target::default()), Err(Error::Limit(_))));
}

#[test]
fn attention_never_holds_all_its_scores() {
    let graph = Graph::new();
    let x = graph.variable("x", [1 << 14, 8]);
    let scores = x.matmul(x.transpose());
    let powers = (scores - scores.max_over(&[1])).exp();
    (powers / powers.sum_over(&[1])).matmul(x).output("y");
    let plan = Plan::new(&graph, gpu().with_buffer_limit(1 << 22).target()).unwrap();
    assert!(plan.scratch_bytes() < 4 * scores.count() as u64 / 10, "{}", plan.scratch_bytes());
}
