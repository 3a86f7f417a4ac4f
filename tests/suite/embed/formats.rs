//! Each format, in and out, beside the array path.

use TextureFormat::*;
use autoenc::data::{Preprocessing, Scale, Transform};
use autoenc::embed::Transfer;
use half::f16;

use super::*;

const DRAWN: TextureUsages = TextureUsages::RENDER_ATTACHMENT;
const STORED: TextureUsages = TextureUsages::STORAGE_BINDING;

/// Between RGBA order and the order of `format`.
fn swizzled(format: TextureFormat, mut values: Vec<f32>) -> Vec<f32> {
    if format.remove_srgb_suffix() == Bgra8Unorm {
        values.chunks_mut(4).for_each(|pixel| pixel.swap(0, 2));
    }
    values
}

fn encode(format: TextureFormat, values: Vec<f32>) -> Vec<u8> {
    let values = swizzled(format, values).into_iter();
    match format {
        R32Float | Rgba32Float => values.flat_map(f32::to_le_bytes).collect(),
        Rgba16Float => values.flat_map(|value| f16::from_f32(value).to_le_bytes()).collect(),
        _ => values.map(|value| (255.0 * value).round() as u8).collect(),
    }
}

fn decode(format: TextureFormat, bytes: &[u8]) -> Vec<f32> {
    match format {
        R32Float | Rgba32Float => bytemuck::pod_collect_to_vec(bytes),
        Rgba16Float => bytemuck::pod_collect_to_vec(bytes).into_iter().map(f16::to_f32).collect(),
        _ => swizzled(format, bytes.iter().map(|&byte| f32::from(byte) / 255.0).collect()),
    }
}

#[test]
fn every_format_gives_the_array_paths_result_and_carries_alpha() {
    let (gpu, size, byte) = (host(), [7, 13], 0.501 / 255.0);
    let (colour, grey) =
        (network(&gpu, SKIPPING, 3), Autoencoder::new(&gpu, &super::training::affine(0.7, 0.1)).unwrap());
    for (format, usages, rounding) in [
        (R8Unorm, DRAWN, byte),
        (Rgba8Unorm, DRAWN | STORED, byte),
        (Rgba8UnormSrgb, DRAWN, byte),
        (Bgra8Unorm, DRAWN, byte),
        (Bgra8UnormSrgb, DRAWN, byte),
        (Rgba16Float, DRAWN | STORED, 1.0 / 2048.0),
        (R32Float, DRAWN | STORED, 1e-6),
        (Rgba32Float, DRAWN | STORED, 1e-6),
    ] {
        let components = usize::from(format.components());
        let (network, channels) = if components == 1 { (&grey, 1) } else { (&colour, 3) };
        let bytes = encode(format, uniform(size[0] * size[1] * components, 1));
        let (input, pixels) = (source(&gpu, format, size, &bytes), decode(format, &bytes));
        let mut expected =
            by_array(network, Shape::image(channels, size[0], size[1]), &planes(&pixels, components, 0..channels));
        expected.extend(planes(&pixels, components, channels..components));
        for usage in usages {
            let output = target(&gpu, format, size, usage);
            reconstruct(network, &input, &output);
            let got = planes(&decode(format, &texels(&gpu, &output)), components, 0..components);
            assert_near(&got, &expected, rounding, (format, usage));
        }
    }
}

#[test]
fn every_byte_of_a_28x28_texture_makes_the_round_trip() {
    let (gpu, bytes) = (host(), (0..28 * 28 * 4).map(|at| (at / 4 + at % 4 * 50) as u8).collect::<Vec<_>>());
    for (format, usage, channels) in [(Rgba8Unorm, STORED, 3), (Rgba8Unorm, STORED, 4), (Rgba8UnormSrgb, DRAWN, 3)] {
        let output = target(&gpu, format, [28, 28], usage);
        reconstruct(&network(&gpu, IDENTITY, channels), &source(&gpu, format, [28, 28], &bytes), &output);
        assert_eq!(texels::<u8>(&gpu, &output), bytes, "{format:?}");
    }
}

#[test]
fn a_model_sees_an_srgb_texture_as_it_sees_an_image_file() {
    let gpu = host();
    let seen = |input: Frame, channels| {
        reconstruction(&network(&gpu, IDENTITY, channels), input, Shape::image(channels, 1, 1))
    };
    let texture = source::<u8>(&gpu, Rgba8UnormSrgb, [1, 1], &[128, 255, 10, 7]);
    assert_near(&seen(Frame::texture(&texture), 3), &[0.50196, 1.0, 0.039216], 1e-5, "sRGB");
    assert_near(&seen(Frame::texture(&texture), 1), &[0.299 * 0.50196 + 0.587 + 0.114 * 0.039216], 1e-5, "luma");
    let linear = source::<f32>(&gpu, Rgba32Float, [1, 1], &[0.21586, 1.0, 0.001, 1.0]);
    assert_near(
        &seen(Frame::texture(&linear).transfer(Transfer::Srgb), 3),
        &[0.50196, 1.0, 0.01292],
        1e-4,
        "linear light",
    );
}

#[test]
fn high_dynamic_range_goes_through_the_logarithm_and_back() {
    let (gpu, pixels) = (host(), [60_000.0, 0.25, -3.0, 0.5, f32::NAN, f32::INFINITY, 1e30, 1.0]);
    let identity = network(&gpu, IDENTITY, 3);
    let input = Frame::texture(&source(&gpu, Rgba32Float, [1, 2], &pixels)).transfer(Transfer::Log);
    let expected = [60_001f32.ln(), 0.0, 1.25f32.ln(), 0.0, -(4f32.ln()), 1e30f32.ln()];
    assert_near(&reconstruction(&identity, &input, Shape::image(3, 1, 2)), &expected, 1e-5, "compressed");

    let output = target(&gpu, Rgba16Float, [1, 2], STORED);
    reconstruct(&identity, input, Frame::texture(&output).transfer(Transfer::Log));
    let expected = [60_000.0, 0.25, -3.0, 0.5, 0.0, 0.0, 65_504.0, 1.0];
    assert_near(&decode(Rgba16Float, &texels(&gpu, &output)), &expected, 1e-3, "expanded");
}

#[test]
fn several_textures_and_buffers_make_one_frame_in_the_models_units() {
    let (gpu, size, shape) = (host(), [2, 3], Shape::image(6, 2, 3));
    let (colour, depth, motion) = (uniform(24, 1), uniform(24, 2), uniform(12, 3));
    let input = Frame::texture(&source(&gpu, Rgba32Float, size, &colour))
        .and(Frame::texture(&source(&gpu, Rgba32Float, size, &depth)).channels(1))
        .and(Frame::buffer(&buffer(&gpu, &motion), Shape::image(2, 2, 3)));
    let scaled = |first: f64| {
        let scales =
            (0..6).map(|at| Scale { offset: first + f64::from(at), spread: first * f64::from(at + 1) }).collect();
        Transform { scales, ..Transform::default() }
    };
    let mut expected = [planes(&colour, 4, 0..3), planes(&depth, 4, 0..1), motion].concat();
    scaled(2.0).apply(shape, &mut expected);
    scaled(0.5).undo(shape, &mut expected);

    let preprocessing = Preprocessing { input: scaled(2.0), target: Some(scaled(0.5)), ..Preprocessing::default() };
    let network = Autoencoder::new(&gpu, &model(IDENTITY, shape).with_preprocessing(preprocessing).unwrap()).unwrap();
    let outputs = [STORED, DRAWN].map(|usage| target(&gpu, Rgba32Float, size, usage));
    reconstruct(&network, input, Frame::texture(&outputs[0]).and(&outputs[1]));
    assert_near(&outputs.map(|output| planes(&texels(&gpu, &output), 4, 0..3)).concat(), &expected, 1e-5, "channels");
}

#[test]
fn a_dense_model_encodes_and_decodes_the_cells_of_a_sheet() {
    let (gpu, cell, code) = (host(), [2, 4], Shape::Features(4));
    let model = model("[model]\nencoder = [{ type = 'dense', units = 4 }]", Shape::Features(8));
    let (network, sheet) = (Autoencoder::new(&gpu, &model).unwrap(), uniform(10 * 8, 1));
    // Five rows of two cells.
    let by_cell = |sheet: &[f32]| {
        (0..80).map(|at| sheet[(at / 16 * 2 + at / 4 % 2) * 8 + at / 8 % 2 * 4 + at % 4]).collect::<Vec<_>>()
    };
    let examples = Examples::from_floats(Shape::Features(8), by_cell(&sheet)).unwrap();

    // Three examples a piece, so that the last piece overlaps the one before.
    let budget = Budget { flops: 3 * 2 * 8 * 4, ..Budget::default() };
    let (input, codes) = (source(&gpu, R32Float, [10, 8], &sheet), buffer(&gpu, &[0.0; 40]));
    let encoder = network.bind_encode(Frame::texture(&input).cells(cell), Frame::buffer(&codes, code), budget).unwrap();
    assert_eq!((encoder.pieces(), network.code_shape(cell).unwrap()), (4, code));
    submit(&gpu, |commands| encoder.record(commands));
    assert_near(&floats(&gpu, &codes), network.encode(&examples).unwrap().values(), 1e-6, "codes");

    for usage in [STORED, DRAWN] {
        let output = target(&gpu, R32Float, [10, 8], usage);
        let decoder =
            network.bind_decode(Frame::buffer(&codes, code), Frame::texture(&output).cells(cell), budget).unwrap();
        submit(&gpu, |commands| decoder.record(commands));
        assert_near(&by_cell(&texels(&gpu, &output)), network.reconstruct(&examples).unwrap().values(), 1e-6, usage);
    }
}
