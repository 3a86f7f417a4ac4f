//! Frames as engines have them, each beside the array path.

use TextureFormat::*;
use autoenc::embed::{TrainingOptions, Transfer};

use super::*;

const SIZE: Pair = [7, 13];
const SHAPE: Shape = Shape::image(3, SIZE[0], SIZE[1]);
const DRAWN: TextureUsages = TextureUsages::RENDER_ATTACHMENT;
const STORED: TextureUsages = TextureUsages::STORAGE_BINDING;

/// The values of the `SIZE` rectangle at `corner`, in an image of this `width` and `components`, and all the others.
fn split_rect(pixels: &[f32], width: usize, components: usize, corner: Pair) -> [Vec<f32>; 2] {
    let is_inside = |at: usize| {
        let place = [at / components / width, at / components % width];
        (0..2).all(|axis| (corner[axis]..corner[axis] + SIZE[axis]).contains(&place[axis]))
    };
    [true, false].map(|wanted| (0..pixels.len()).filter(|&at| is_inside(at) == wanted).map(|at| pixels[at]).collect())
}

/// What the array path gives for RGBA `pixels`, with their alpha as a fourth plane.
fn expected(network: &Autoencoder, pixels: &[f32]) -> Vec<f32> {
    [by_array(network, SHAPE, &planes(pixels, 4, 0..3)), planes(pixels, 4, 3..4)].concat()
}

#[test]
fn a_mip_level_of_one_layer_goes_to_that_of_another() {
    let (gpu, level_values) = (host(), [4 * 15 * 27, 4 * 7 * 13]);
    let (network, layer_values) = (network(&gpu, SKIPPING, 3), level_values[0] + level_values[1]);
    let values = uniform(3 * layer_values, 1);
    for usage in [STORED, DRAWN] {
        let mut layered = descriptor(Rgba32Float, [15, 27], usage | TextureUsages::TEXTURE_BINDING);
        (layered.mip_level_count, layered.size.depth_or_array_layers) = (2, 3);
        let texture = gpu.device().create_texture_with_data(
            gpu.queue(),
            &layered,
            Default::default(),
            bytemuck::cast_slice(&values),
        );
        let viewed = wgpu::TextureViewDescriptor {
            base_mip_level: 1,
            base_array_layer: 2,
            array_layer_count: Some(1),
            ..Default::default()
        };
        let level = |layer| Frame::texture(&texture).mip(1).layer(layer);
        reconstruct(&network, Frame::view(&texture.create_view(&viewed), &viewed), level(1));

        let read = |layer| reconstruction(&super::network(&gpu, IDENTITY, 4), level(layer), Shape::image(4, 7, 13));
        let stored = |layer: usize| &values[layer * layer_values + level_values[0]..][..level_values[1]];
        assert_near(&read(1), &expected(&network, stored(2)), 1e-6, usage);
        assert_eq!(read(0), planes(stored(0), 4, 0..4));
    }
}

#[test]
fn a_view_in_another_format_is_read_and_written_in_that() {
    let (gpu, shape) = (host(), Shape::image(3, 1, 1));
    let usage = TextureUsages::TEXTURE_BINDING | TextureUsages::COPY_SRC | STORED | DRAWN;
    let plain = wgpu::TextureDescriptor { view_formats: &[Rgba8UnormSrgb], ..descriptor(Rgba8Unorm, [1, 1], usage) };
    let (texture, identity) = (gpu.device().create_texture(&plain), network(&gpu, IDENTITY, 3));
    let viewed = wgpu::TextureViewDescriptor { format: Some(Rgba8UnormSrgb), usage: Some(DRAWN), ..Default::default() };
    let frame = Frame::view(&texture.create_view(&viewed), &viewed).transfer(Transfer::Linear);
    reconstruct(&identity, Frame::buffer(&buffer(&gpu, &[0.21586, 1.0, 0.0]), shape), &frame);
    assert_eq!(texels::<u8>(&gpu, &texture), [128, 255, 0, 255]);
    assert_near(&reconstruction(&identity, frame, shape), &[0.21586, 1.0, 0.0], 1e-3, "linear light");
}

#[test]
fn only_a_rectangle_is_read_and_written() {
    let (gpu, pixels) = (host(), uniform(4 * 12 * 20, 1));
    let (network, input) = (network(&gpu, SKIPPING, 3), source(&gpu, Rgba32Float, [12, 20], &pixels));
    let expected = expected(&network, &split_rect(&pixels, 20, 4, [3, 5])[0]);
    for (usage, memory_bytes) in [(STORED, u64::MAX), (DRAWN, u64::MAX), (STORED, 13_000), (DRAWN, 13_000)] {
        let (output, budget) =
            (target(&gpu, Rgba32Float, [9, 16], usage), Budget { memory_bytes, ..Budget::default() });
        let frames = (Frame::texture(&input).rect([3, 5], SIZE), Frame::texture(&output).rect([1, 2], SIZE));
        let inference = network.bind_reconstruct(frames.0, frames.1, budget).unwrap();
        assert_eq!(inference.pieces() > 1, memory_bytes < u64::MAX);
        submit(&gpu, |encoder| inference.record(encoder));
        let [inside, outside] = split_rect(&texels(&gpu, &output), 16, 4, [1, 2]);
        assert_near(&planes(&inside, 4, 0..4), &expected, 1e-6, usage);
        assert!(outside.iter().all(|&value| value == 0.0));
    }
}

#[test]
fn training_draws_its_patches_from_a_rectangle() {
    let (gpu, pixels) = (host(), uniform(4 * 12 * 20, 1));
    let cropped = source(&gpu, Rgba32Float, SIZE, &split_rect(&pixels, 20, 4, [3, 5])[0]);
    let frames = [Frame::texture(&source(&gpu, Rgba32Float, [12, 20], &pixels)).rect([3, 5], SIZE), (&cropped).into()];
    let [losses, expected] = frames.map(|frame| {
        let mut training =
            network(&gpu, SKIPPING, 3).bind_training(&frame, &frame, TrainingOptions::default()).unwrap();
        submit(&gpu, |encoder| training.record_steps(encoder, 5));
        fetch(&gpu, training.loss_readback())
    });
    assert_eq!((losses.len(), &losses), (5, &expected));
}

#[test]
fn depth_is_written_and_read_in_each_format() {
    let (gpu, shape, depths) = (host(), Shape::image(1, SIZE[0], SIZE[1]), uniform(SIZE[0] * SIZE[1], 1));
    let network = Autoencoder::new(&gpu, &super::training::affine(0.7, 0.1)).unwrap();
    let twice = by_array(&network, shape, &by_array(&network, shape, &depths));
    for (format, rounding) in
        [(Depth32Float, 1e-6), (Depth16Unorm, 2e-5), (Depth24Plus, 1e-6), (Depth24PlusStencil8, 1e-6)]
    {
        let depth = gpu.device().create_texture(&descriptor(format, SIZE, DRAWN | TextureUsages::TEXTURE_BINDING));
        reconstruct(&network, Frame::buffer(&buffer(&gpu, &depths), shape), &depth);
        assert_near(&reconstruction(&network, &depth, shape), &twice, rounding, format);
    }
}

#[test]
fn an_interleaved_buffer_gives_and_takes_its_own_floats_only() {
    let (gpu, pixels) = (host(), uniform(2 * 12 * 20 * 8, 1));
    let (network, output) = (network(&gpu, SKIPPING, 3), buffer(&gpu, &[-1.0; 2 * 7 * 13 * 4]));
    let structs = buffer(&gpu, &pixels);
    let field = |channels, first| Frame::buffer(&structs, Shape::image(channels, 12, 20)).interleaved(8, first);
    let input = field(2, 5).and(field(1, 0)).rect([3, 5], SIZE);
    reconstruct(&network, input, Frame::buffer(&output, SHAPE).interleaved(4, 1));
    for (given, got) in pixels.chunks(12 * 20 * 8).zip(floats(&gpu, &output).chunks(7 * 13 * 4)) {
        let [inside, _] = split_rect(given, 20, 8, [3, 5]);
        let expected = by_array(&network, SHAPE, &[planes(&inside, 8, 5..7), planes(&inside, 8, 0..1)].concat());
        assert_near(&planes(got, 4, 0..4), &[vec![-1.0; 7 * 13], expected].concat(), 1e-6, "interleaved");
    }
}

#[test]
fn each_texture_has_its_own_transfer_scale_offset_and_clamp() {
    let (gpu, light, count) = (host(), uniform(4 * 7 * 13, 1), SIZE[0] * SIZE[1]);
    let (network, bytes) = (network(&gpu, SKIPPING, 3), Vec::from_iter((0..4 * count).map(|at| (7 * at) as u8)));
    let bright = Frame::texture(&source(&gpu, Rgba32Float, SIZE, &light)).channels(2).scale(9.0).clamp(1.0, 5.0);
    let packed = Frame::texture(&source(&gpu, Rgba8UnormSrgb, SIZE, &bytes)).channels(1).scale(2.0).offset(-1.0);
    let output = target(&gpu, Rgba32Float, SIZE, STORED);
    let squeezed = Frame::texture(&output).scale(0.5).offset(0.25).clamp(f32::NEG_INFINITY, 0.5);
    reconstruct(&network, bright.transfer(Transfer::Log).and(packed), squeezed);

    let seen = planes(&light, 4, 0..2).into_iter().map(|x| (9.0 * x).clamp(1.0, 5.0).ln_1p());
    let seen = Vec::from_iter(seen.chain(bytes.iter().step_by(4).map(|&byte| f32::from(byte) / 127.5 - 1.0)));
    let given = by_array(&network, SHAPE, &seen);
    assert!(given.iter().any(|&y| y > 0.5) && given.iter().any(|&y| y < 0.5));
    let expected = Vec::from_iter(given.iter().map(|y| (y.min(0.5) - 0.25) / 0.5).chain(planes(&light, 4, 3..4)));
    assert_near(&planes(&texels(&gpu, &output), 4, 0..4), &expected, 1e-5, "adjusted");
}

#[test]
fn a_flat_example_is_interleaved_as_one_pixel() {
    let (gpu, shape, rows) = (host(), Shape::Features(3), uniform(6 * 4, 1));
    let network = Autoencoder::new(&gpu, &model("[model]\nencoder = [{ type = 'dense', units = 2 }]", shape)).unwrap();
    let given = Vec::from_iter(rows.chunks(4).flat_map(|row| row[1..].to_vec()));
    let (input, output) = (Frame::buffer(&buffer(&gpu, &rows), shape).interleaved(4, 1), buffer(&gpu, &[0.0; 18]));
    reconstruct(&network, input, Frame::buffer(&output, shape));
    assert_near(&floats(&gpu, &output), &by_array(&network, shape, &given), 1e-6, "rows");
}

#[test]
fn a_clamp_limits_infinity_too() {
    let (gpu, shape) = (host(), Shape::image(1, 1, 4));
    let input = Frame::buffer(&buffer(&gpu, &[f32::INFINITY, f32::NEG_INFINITY, f32::NAN, 7.0]), shape);
    assert_eq!(reconstruction(&network(&gpu, IDENTITY, 1), input.clamp(-1.0, 100.0), shape), [100.0, -1.0, 0.0, 7.0]);
}
