//! What the graph and the planner promise, which takes no device to check.

use autoenc::graph::{Graph, Region, Tensor};
use autoenc::plan::{Buffer, InnerLoop, Method, Plan, Target, Tiling};
use autoenc::recipe::Activation;
use autoenc::{Error, Window};

const POOL: Window =
    Window { kernel: [2; 2], stride: [2; 2], padding: [0; 2], dilation: [1; 2], large: [4; 2], small: [2; 2] };

fn plan(graph: &Graph) -> Plan {
    Plan::new(graph, &Target::default()).unwrap()
}

/// Dense layers of 64 units on 32 rows. Returns the output, and each layer's weight and bias.
fn dense_stack(graph: &Graph, layers: usize) -> (Tensor<'_>, Vec<Tensor<'_>>) {
    let (mut x, mut parameters) = (graph.variable("x", [32, 64]), Vec::new());
    for layer in 0..layers {
        let weight = graph.variable(format!("weight {layer}").as_str(), [64, 64]);
        let bias = graph.variable(format!("bias {layer}").as_str(), [64]);
        x = (x.matmul_transposed(weight) + bias).activate(Activation::Relu);
        parameters.extend([weight, bias]);
    }
    (x, parameters)
}

#[test]
fn bias_and_activation_are_fused_into_the_product() {
    let graph = Graph::new();
    dense_stack(&graph, 1).0.output("y");
    let plan = plan(&graph);
    assert_eq!((plan.dispatches.len(), plan.scratch_bytes(), plan.flops()), (1, 0, 2 * 32 * 64 * 64), "{plan}");
}

#[test]
fn a_deep_stack_shares_two_buffers_and_one_pipeline() {
    let graph = Graph::new();
    dense_stack(&graph, 12).0.output("y");
    let plan = plan(&graph);
    assert_eq!(plan.scratch, [32 * 64; 2]);
    assert!(plan.dispatches.iter().all(|dispatch| dispatch.shader == plan.dispatches[0].shader));
}

#[test]
fn the_backward_pass_has_no_first_input_gradient_and_no_pass_of_its_own_for_activations_or_biases() {
    let graph = Graph::new();
    let (output, parameters) = dense_stack(&graph, 3);
    for (index, gradient) in graph.gradients(output.square(), &parameters).into_iter().enumerate() {
        gradient.output(&format!("gradient {index}"));
    }
    let plan = plan(&graph);
    let (products, others): (Vec<_>, Vec<_>) = plan.dispatches.iter().partition(|dispatch| dispatch.product.is_some());
    assert_eq!(products.len(), 3 + 3 + 2, "{plan}");
    assert!(others.is_empty(), "{plan}");
}

#[test]
fn a_small_product_fills_a_large_gpu_in_one_dispatch() {
    let graph = Graph::new();
    graph.variable("x", [256, 1000]).matmul_transposed(graph.variable("weight", [500, 1000])).output("y");
    let plan = plan(&graph);
    assert_eq!((plan.dispatches.len(), plan.dispatches[0].workgroups), (1, [128, 1, 1]), "{plan}");
}

#[test]
fn a_thin_deep_product_gives_each_core_of_a_gpu_several_workgroups() {
    let graph = Graph::new();
    let [first, second] = ["first", "second"].map(|name| graph.variable(name, [1 << 19, 32]));
    first.product(second, [true, false]).output("y");
    let workgroups: u32 = plan(&graph).dispatches[0].workgroups.iter().product();
    assert!(workgroups as usize >= 2 * Target::default().busy_workgroups, "{workgroups}");
}

#[test]
fn a_sum_too_deep_for_a_cpus_cache_is_split_though_its_tiles_fill_the_cores() {
    let target =
        Target { inner_loop: InnerLoop::Broadcast, is_software: true, busy_workgroups: 8, ..Target::default() };
    let splits = |depth| {
        let graph = Graph::new();
        graph.variable("x", [256, depth]).matmul_transposed(graph.variable("weight", [256, depth])).output("y");
        Plan::new(&graph, &target).unwrap().dispatches[0].workgroups[2]
    };
    assert_eq!([splits(2048), splits(16_384)], [1, 16]);
}

#[test]
fn no_dispatch_binds_a_buffer_that_it_writes_twice() {
    let graph = Graph::new();
    let part = |offset, len| graph.variable(Region { buffer: "bank".to_owned(), offset }, [len]);
    // Vectors and a single value of one buffer.
    part(0, 8).assign(part(0, 8) * part(9, 1));
    assert_eq!(plan(&graph).dispatches[0].buffers, [Buffer::Variable("bank".to_owned())]);
}

/// A U-Net of one level and 32 channels on a colour frame.
fn u_net(size: [usize; 2], target: &Target) -> Plan {
    let (graph, half) = (Graph::new(), size.map(|side| side / 2));
    let conv = |x, name, channels| {
        let (x, dims): (Tensor, _) = (x, Tensor::dims(x));
        let size = [dims[1], dims[2]];
        let window = Window { kernel: [3; 2], stride: [1; 2], padding: [1; 2], large: size, small: size, ..POOL };
        x.conv(graph.variable(name, [channels, 3, 3, dims[3]]), window).activate(Activation::Relu)
    };
    let input = graph.variable("x", [1, 3, size[0], size[1]]).channels_last();
    let pooled = conv(conv(input, "a", 32), "b", 32).max_pool(Window { large: size, small: half, ..POOL }).0;
    let joined = conv(pooled, "c", 32).repeat([2; 2], [0; 2], size).concat(input);
    conv(conv(joined, "d", 32), "e", 3).output("y");
    Plan::new(&graph, target).unwrap()
}

#[test]
fn a_u_net_packs_its_weights_then_takes_one_dispatch_a_convolution_and_a_resize_compiles_nothing() {
    let shaders = |size| Vec::from_iter(u_net(size, &Target::default()).dispatches.into_iter().map(|it| it.shader));
    let kernels = Vec::from_iter(shaders([720, 1280]).iter().map(|shader| shader.kernel()));
    assert_eq!(kernels, [["pack_weights"; 5], ["direct"; 5]].concat());
    assert!([[486, 862], [70, 66]].into_iter().all(|size| shaders(size) == shaders([720, 1280])));
}

#[test]
fn f16_halves_the_scratch_memory() {
    let bytes = |stores_half| u_net([720, 1280], &Target { stores_half, ..Target::default() }).scratch_bytes() as f64;
    assert!(bytes(true) < 0.51 * bytes(false));
}

#[test]
fn an_elementwise_update_is_one_dispatch_in_place() {
    let graph = Graph::new();
    let [weight, moment, gradient] = ["weight", "moment", "gradient"].map(|name| graph.variable(name, [1000]));
    moment.assign(moment * 0.9 + gradient);
    weight.assign(weight - (moment * 0.9 + gradient) * 0.1);
    let plan = plan(&graph);
    assert_eq!((plan.dispatches.len(), plan.scratch_bytes()), (1, 0), "{plan}");
}

#[test]
fn a_product_never_writes_a_variable_that_it_reads() {
    let graph = Graph::new();
    let x = graph.variable("x", [8, 8]);
    x.assign(x.matmul(x));
    let plan = plan(&graph);
    assert_eq!(plan.dispatches.len(), 2);
    assert!(plan.dispatches.iter().all(|dispatch| dispatch.buffers.contains(&Buffer::Scratch(0))), "{plan}");
}

#[test]
fn what_no_assignment_needs_is_left_out() {
    let graph = Graph::new();
    dense_stack(&graph, 2);
    graph.variable("a", [4]).exp().output("b");
    let plan = plan(&graph);
    assert_eq!((plan.dispatches.len(), Vec::from_iter(plan.variables.keys().map(String::as_str))), (1, vec!["a", "b"]));
}

#[test]
fn a_strided_transposed_convolution_multiplies_no_inserted_zero() {
    let graph = Graph::new();
    let window = Window { kernel: [4; 2], padding: [1; 2], large: [16; 2], small: [8; 2], ..POOL };
    graph.variable("x", [1, 8, 8, 32]).deconv(graph.variable("weight", [32, 4, 4, 16]), window).output("y");
    assert_eq!(plan(&graph).flops(), 2 * (8 * 8 * 32) * (4 * 4 * 16));
}

#[test]
fn an_unsound_stored_tiling_is_ignored() {
    let graph = Graph::new();
    dense_stack(&graph, 1).0.output("y");
    let by_rule = plan(&graph).dispatches.remove(0);
    let (product, mut target) = (by_rule.product.unwrap(), Target::default());
    let sound = product.candidates(&target)[0];
    let splits = [0, usize::MAX].map(|splits| Tiling { splits, ..sound });
    for tiling in [Tiling { rows: 7, ..sound }, Tiling { method: Method::Direct, ..sound }].into_iter().chain(splits) {
        target.tilings.insert(product.key(target.inner_loop), tiling);
        assert_eq!(Plan::new(&graph, &target).unwrap().dispatches[0].label, by_rule.label);
    }
}

#[test]
fn tensors_beyond_one_buffer_give_errors_unless_they_can_be_split() {
    let builders: [fn(&Graph) -> Tensor<'_>; 6] = [
        |graph| {
            let window = Window { kernel: [1; 2], stride: [60_000; 2], large: [60_000; 2], small: [1; 2], ..POOL };
            graph.variable("x", [1; 4]).deconv(graph.variable("weight", [1; 4]), window)
        },
        |graph| graph.variable("x", [(32 << 20) + 1]),
        |graph| graph.variable("x", [usize::MAX, usize::MAX]).sum(),
        |graph| graph.variable("x", [1 << 13, 1]).matmul(graph.variable("y", [1, 1 << 13])).sum(),
        |graph| graph.variable(Region { buffer: "x".to_owned(), offset: 32 << 20 }, [1]),
        |graph| graph.variable(Region { buffer: "x".to_owned(), offset: usize::MAX }, [4]),
    ];
    for (index, build) in builders.into_iter().enumerate() {
        let graph = Graph::new();
        build(&graph).output("result");
        assert!(matches!(Plan::unsplit(&graph, &Target::default()), Err(Error::Limit(_))), "graph {index}");
        let is_refused = matches!(Plan::new(&graph, &Target::default()), Err(Error::Limit(_)));
        assert_eq!(is_refused, [0, 2, 5].contains(&index), "graph {index}");
    }
}

/// Gets a matrix of 2 by 3 and one image of 4 by 4 with 2 channels.
type Misuse = for<'g> fn(Tensor<'g>, Tensor<'g>) -> Tensor<'g>;

const MISUSES: &[(&str, Misuse)] = &[
    ("empty", |matrix, _| matrix.graph().variable("z", [3, 0])),
    ("empty", |matrix, _| matrix.stretch(0)),
    ("empty", |matrix, _| matrix.slice_columns(0, 0)),
    ("empty", |_, image| image.repeat([1; 2], [0; 2], [0, 4])),
    ("reshape", |matrix, _| matrix.reshape([7])),
    ("reshape", |matrix, _| matrix.reshape([usize::MAX, 3])),
    ("permute", |matrix, _| matrix.graph().variable("z", [2, 2, usize::MAX, 2]).channels_last()),
    ("permute", |matrix, _| matrix.graph().variable("z", [2, 2, usize::MAX, 2]).channels_first()),
    ("broadcast", |matrix, image| matrix + image),
    ("matmul", |matrix, _| matrix.matmul(matrix)),
    ("matmul", |matrix, image| matrix.matmul(image)),
    ("transpose", |matrix, _| matrix.sum().transpose()),
    ("concat", |matrix, _| matrix.concat(matrix.transpose())),
    ("broadcast", |matrix, _| matrix.broadcast([3])),
    ("permute", |matrix, _| matrix.permute(&[0, 0])),
    ("permute", |matrix, _| matrix.permute(&[0, usize::MAX])),
    ("axes", |matrix, _| matrix.sum_over(&[2])),
    ("axes", |matrix, _| matrix.max_over(&[usize::MAX])),
    ("slice", |matrix, _| matrix.slice(2, 0, 1)),
    ("empty", |matrix, _| matrix.slice(0, isize::MIN, 0)),
    ("concat", |matrix, _| matrix.concat_along(2, matrix)),
    ("resample", |matrix, _| matrix.resample(0, &[vec![(2, 1.0)]])),
    ("resample", |matrix, _| matrix.graph().variable("z", [1 << 40]).resample(0, &[vec![]])),
    ("empty", |matrix, _| matrix.resample(0, &[])),
    ("gather", |matrix, _| matrix.gather(0, matrix.transpose())),
    ("top_k", |matrix, _| matrix.top_k(4)),
    ("empty", |matrix, _| matrix.top_k(0)),
    ("matmul", |_, image| image.reshape([2, 4, 4]).matmul(image.reshape([1, 4, 8]))),
    ("conv", |_, image| image.conv(image.graph().variable("z", [3, 2, 2, 1]), POOL)),
    ("conv", |_, image| image.conv(image.graph().variable("z", [3, 2, 2, 4]), POOL)),
    ("deconv", |_, image| image.deconv_in_groups(image.graph().variable("z", [2, 2, 2, 1]), POOL, 0)),
    ("cannot take", |matrix, _| matrix.to_word() + matrix),
    ("cannot take", |matrix, _| matrix.to_word().exp()),
    ("cannot take", |matrix, _| matrix.uniform(3)),
    ("needs floats", |matrix, _| matrix.to_word().transpose()),
    ("select", |matrix, _| matrix.to_word().select(matrix, matrix)),
    ("unpack_bytes", |matrix, _| matrix.to_word().unpack_bytes([25])),
    ("conv", |matrix, image| image.conv(matrix.sum(), POOL)),
    ("deconv", |matrix, image| image.deconv(matrix, POOL)),
    ("conv_weight_gradient", |_, image| image.conv_weight_gradient(image, POOL)),
    ("MaxPool", |matrix, _| matrix.max_pool(POOL).0),
    ("MaxPool", |_, image| image.max_pool(Window { stride: [0, 1], ..POOL }).0),
    ("MaxPool", |_, image| image.max_pool(Window { kernel: [usize::MAX; 2], ..POOL }).0),
    ("dilation", |_, image| image.window_sum(Window { dilation: [2; 2], ..POOL })),
    ("Unpool", |_, image| image.unpool(image.max_pool(POOL).1)),
    ("Pick", |matrix, image| matrix.pick(image.max_pool(POOL).1)),
    ("repeat", |matrix, _| matrix.repeat([2; 2], [0; 2], [4; 2])),
    ("repeat", |_, image| image.repeat([0, 2], [0; 2], [4; 2])),
    ("repeat", |_, image| image.repeat([usize::MAX; 2], [usize::MAX; 2], [usize::MAX; 2])),
    ("assign", |matrix, _| {
        matrix.exp().assign(matrix);
        matrix
    }),
    ("assign", |matrix, image| {
        matrix.assign(image);
        matrix
    }),
];

#[test]
fn misuse_gives_an_error_that_names_it_however_building_goes_on() {
    for (cause, misuse) in MISUSES {
        let graph = Graph::new();
        let (matrix, image) = (graph.variable("matrix", [2, 3]), graph.variable("image", [1, 4, 4, 2]));
        let spoilt = misuse(matrix, image);
        for (_, next) in MISUSES {
            graph.gradients(next(spoilt, spoilt), &[matrix, image])[0].output("gradient");
        }
        let error = Plan::new(&graph, &Target::default()).unwrap_err();
        assert!(matches!(&error, Error::Graph(message) if message.contains(cause)), "{cause}: {error}");
    }
}

#[test]
fn extreme_column_ranges_do_not_overflow() {
    let graph = Graph::new();
    let x = graph.variable("x", [2, 3]);
    graph.gradients(x.slice_columns(isize::MIN, 2), &[x])[0].output("gradient");
    assert_eq!(plan(&graph).variables["gradient"], 6);
    let vast = graph.variable("vast", [usize::MAX]);
    vast.concat(vast).output("joined");
    assert!(matches!(Plan::new(&graph, &Target::default()), Err(Error::Limit(_))));
}

#[test]
fn tensors_of_two_graphs_do_not_mix() {
    let mixes: [Misuse; 5] = [
        |own, foreign| own + foreign,
        |own, foreign| own.concat(foreign),
        |own, foreign| own.pick(foreign.max_pool(POOL).1),
        |own, foreign| own.graph().gradients(own, &[foreign])[0],
        |own, foreign| {
            own.assign(foreign);
            own
        },
    ];
    for (index, mix) in mixes.into_iter().enumerate() {
        let (graph, other) = (Graph::new(), Graph::new());
        mix(graph.variable("x", [1, 4, 4, 2]), other.variable("x", [1, 4, 4, 2]));
        assert!(matches!(graph.check(), Err(Error::Graph(_))), "mix {index}");
    }
}
