//! Any size: padding, tiles and budgets.

use TextureFormat::Rgba32Float;

use super::*;

#[test]
fn an_odd_size_gives_the_crop_of_the_image_with_its_edge_reflected() {
    let (gpu, values) = (host(), uniform(3 * 7 * 13, 1));
    let (network, shape) = (network(&gpu, SKIPPING, 3), Shape::image(3, 7, 13));
    let padded: Vec<_> = (0..3 * 8 * 14)
        .map(|at| values[(at / 112 * 7 + (at / 14 % 8).min(12 - at / 14 % 8)) * 13 + (at % 14).min(24 - at % 14)])
        .collect();
    let whole = by_array(&network, Shape::image(3, 8, 14), &padded);
    let expected: Vec<_> = (0..3 * 7 * 13).map(|at| whole[(at / 91 * 8 + at / 13 % 7) * 14 + at % 13]).collect();
    assert_near(
        &reconstruction(&network, Frame::buffer(&buffer(&gpu, &values), shape), shape),
        &expected,
        1e-6,
        "frame",
    );
    assert_near(&by_array(&network, shape, &values), &expected, 1e-6, "array");
}

#[test]
fn tiles_leave_no_seam_whatever_the_layers() {
    let (gpu, shape) = (host(), Shape::image(1, 45, 58));
    let values = uniform(2 * shape.values(), 1);
    let input = Frame::buffer(&buffer(&gpu, &values), shape);
    for layers in [
        "encoder = [{ type = 'conv', channels = 2, kernel = [3, 4], stride = [2, 3], padding = 'same', dilation = [2, 1] }]",
        "encoder = [{ type = 'max_pool', size = 3, stride = 2, padding = 1, ceil = true }]\nunpooling = 'indexed'",
        "encoder = [{ type = 'max_pool', size = 3, stride = 2, padding = 1 }, { type = 'avg_pool', size = 2 }]",
        "encoder = [{ type = 'avg_pool', size = [2, 5], stride = 1 }]\ndecoder = [{ type = 'max_pool', size = 2, stride = 1 }]",
        "encoder = [{ type = 'max_pool', size = 3, stride = 2, padding = 1 }]\ndecoder = [{ type = 'upsample', scale = 4 }]",
    ] {
        let model = model(&format!("[model]\n{layers}"), Shape::image(1, 12, 12));
        let network = Autoencoder::new(&gpu, &model).unwrap();
        let examples = Examples::from_floats(shape, values.clone()).unwrap();
        let expected = network.reconstruct(&examples).unwrap();
        let small = Autoencoder::new(&gpu.with_buffer_limit(1200), &model).unwrap().reconstruct(&examples).unwrap();
        assert_near(small.values(), expected.values(), 1e-6, ("array", layers));

        let budget = Budget { memory_bytes: 6000, ..Budget::default() };
        let fresh = |shape: Shape| buffer(&gpu, &vec![f32::NAN; 2 * shape.values()]);
        let (result, code) =
            (Shape::try_from(expected.dims()[1..].to_vec()).unwrap(), network.code_shape([45, 58]).unwrap());
        let (output, codes, decoded) = (fresh(result), fresh(code), fresh(result));
        let mut bound = vec![network.bind_reconstruct(&input, Frame::buffer(&output, result), budget).unwrap()];
        let mut outputs = vec![output];
        if model.architecture().bypasses().is_empty() {
            bound.push(network.bind_encode(&input, Frame::buffer(&codes, code), budget).unwrap());
            bound.push(
                network.bind_decode(Frame::buffer(&codes, code), Frame::buffer(&decoded, result), budget).unwrap(),
            );
            outputs.push(decoded);
        }
        for inference in bound {
            assert!(inference.pieces() >= 6 && inference.memory_bytes() <= budget.memory_bytes, "{layers}");
            submit(&gpu, |encoder| inference.record(encoder));
        }
        outputs.iter().for_each(|output| assert_near(&floats(&gpu, output), expected.values(), 1e-6, layers));
    }
}

#[test]
fn a_frame_spread_over_several_equals_one_done_at_once() {
    let (gpu, size) = (host(), [31, 41]);
    let (network, input) = (network(&gpu, SKIPPING, 3), source(&gpu, Rgba32Float, size, &uniform(4 * 31 * 41, 1)));
    let whole = target(&gpu, Rgba32Float, size, TextureUsages::STORAGE_BINDING);
    reconstruct(&network, &input, &whole);
    let expected = texels(&gpu, &whole);

    for usage in [TextureUsages::STORAGE_BINDING, TextureUsages::RENDER_ATTACHMENT] {
        let (output, budget) = (target(&gpu, Rgba32Float, size, usage), Budget { flops: 250_000, ..Budget::default() });
        let mut inference = network.bind_reconstruct(&input, &output, budget).unwrap();
        let frames = (1..).find(|_| submit(&gpu, |encoder| inference.record_some(encoder))).unwrap();
        assert!(frames >= 4 && inference.flops() <= frames * budget.flops, "{frames} frames");
        assert_near(&texels(&gpu, &output), &expected, 1e-6, usage);
    }
}

#[test]
fn the_frame_benchmark_checks_and_times_tiled_frames() {
    let results =
        autoenc::bench::time_frames(&crate::device::gpu().with_buffer_limit(80_000), &[[48, 72]], |_| {}).unwrap();
    let [frame] = &results.measurements[..] else { panic!("{results:?}") };
    assert!(frame.name == "unet 72x48" && frame.gflops.is_some() && frame.conversion_share.is_some());
    assert!(autoenc::bench::time_frames(&host(), &[[48, 50]], |_| {}).unwrap_err().to_string().contains("50x48"));
}

#[test]
fn under_the_default_binding_limit_a_1080p_frame_binds_whole_and_a_larger_one_in_tiles() {
    let (gpu, model) = (host(), Model::new(Recipe::built_in("unet").unwrap(), Shape::image(3, 16, 16)).unwrap());
    assert_eq!(gpu.device().limits().max_storage_buffer_binding_size, 128 << 20);
    for (size, pieces) in [([1080, 1920], 1..=1), ([1440, 2560], 2..=4)] {
        let usages = [TextureUsages::TEXTURE_BINDING, TextureUsages::STORAGE_BINDING];
        let [input, output] = usages.map(|usage| target(&gpu, TextureFormat::Rgba8Unorm, size, usage));
        let inference =
            Autoencoder::new(&gpu, &model).unwrap().bind_reconstruct(&input, &output, Budget::default()).unwrap();
        assert!(pieces.contains(&inference.pieces()), "{size:?} in {}", inference.pieces());
        assert!(inference.memory_bytes() <= Budget::default().memory_bytes);
    }
}

#[test]
fn tiles_shrink_below_the_budget_when_the_device_runs_out_of_memory() {
    let (gpu, size) = (host(), [31, 41]);
    let input = source(&gpu, Rgba32Float, size, &uniform(4 * 31 * 41, 1));
    let [(whole, expected), (pieces, found)] = [gpu.clone(), gpu.with_memory_limit(30_000)].map(|gpu| {
        let output = target(&gpu, Rgba32Float, size, TextureUsages::STORAGE_BINDING);
        let inference = network(&gpu, SKIPPING, 3).bind_reconstruct(&input, &output, Budget::default()).unwrap();
        submit(&gpu, |encoder| inference.record(encoder));
        (inference.pieces(), texels(&host(), &output))
    });
    assert!(whole == 1 && pieces > 1);
    assert_near(&found, &expected, 1e-6, "in tiles");
}
