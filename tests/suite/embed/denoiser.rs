//! An imported HDR denoiser on a renderer's textures.

use TextureFormat::{Rgba8UnormSrgb, Rgba32Float};

use super::refusals::assert_names;
use super::*;
use crate::import::oidn::{import, passing, random};

/// A colour of any brightness with a NaN and an infinity in it, then an albedo and a normal, each as RGBA pixels.
fn render(pixels: usize) -> [Vec<f32>; 3] {
    let rising = uniform(4 * pixels, 1)
        .into_iter()
        .enumerate()
        .map(|(at, x)| x * (6.0 * at as f32 / pixels as f32 - 9.0).exp2());
    let mut colour = Vec::from_iter(rising);
    (colour[5], colour[4 * pixels - 2]) = (f32::NAN, f32::NEG_INFINITY);
    [colour, uniform(4 * pixels, 2), uniform(4 * pixels, 3).iter().map(|x| 2.0 * x - 1.0).collect()]
}

#[test]
fn it_equals_the_array_path_whole_in_tiles_and_spread() {
    let (size, model) = ([37, 900], import("rt_hdr_alb_nrm.tza", &random(9)));
    let (images, shape) = (render(size[0] * size[1]), Shape::image(3, size[0], size[1]));
    let mut given = images.each_ref().map(|image| planes(image, 4, 0..3)).concat();
    given.iter_mut().filter(|value| !value.is_finite()).for_each(|value| *value = 0.0);
    let expected = by_array(&Autoencoder::new(&host(), &model).unwrap(), Shape::image(9, size[0], size[1]), &given);
    let [colour, albedo, normal] = images.map(|image| source(&host(), Rgba32Float, size, &image));
    let input = Frame::texture(&colour).and(&albedo).and(&normal);

    let usual = Budget::default();
    for (gpu, budget, is_tiled) in [
        (host(), usual, false),
        (host(), Budget { memory_bytes: 4 << 20, flops: 10_000_000 }, true),
        // Too small for the whole colour, so the exposure is measured in bands.
        (host().with_buffer_limit(90_000), usual, false),
    ] {
        let (network, output) =
            (Autoencoder::new(&gpu, &model).unwrap(), buffer(&gpu, &vec![f32::NAN; shape.values()]));
        let bound = network.bind_reconstruct(&input, Frame::buffer(&output, shape), budget);
        let mut inference = bound.unwrap();
        assert!(!is_tiled || (inference.pieces() > 1 && inference.calls() > 1));
        while !submit(&gpu, |encoder| inference.record_some(encoder)) {}
        assert_near(&floats(&gpu, &output), &expected, 1e-4, budget);
    }
}

/// Its output is 5.2328 times an even grey that is exposed to 0.18.
fn brightening(gpu: &Gpu) -> Autoencoder {
    Autoencoder::new(gpu, &import("rt_hdr.tza", &passing(3, 0, 0.1))).unwrap()
}

#[test]
fn the_exposure_is_each_examples_own_or_the_hosts() {
    let (gpu, shape) = (host(), Shape::image(3, 4, 4));
    let (network, output) = (brightening(&gpu), buffer(&gpu, &[0.0; 96]));
    let (input, output_frame) =
        (Frame::buffer(&buffer(&gpu, &[[0.18; 48], [36.0; 48]].concat()), shape), Frame::buffer(&output, shape));
    let measuring = network.bind_reconstruct(&input, &output_frame, Budget::default()).unwrap();
    let is_right = |inference: &autoenc::embed::Inference| {
        submit(&gpu, |encoder| inference.record(encoder));
        let values = floats(&gpu, &output);
        [values[0] / 0.18, values[48] / 36.0].map(|gain| (gain / 5.2328 - 1.0).abs() < 1e-3)
    };
    assert_eq!(is_right(&measuring), [true, true]);
    let fixed = network.bind_reconstruct(input.clone().exposure(0.005), &output_frame, Budget::default()).unwrap();
    assert_eq!(is_right(&fixed), [false, true]);
    assert_names(fixed.with_frames(&input, &output_frame), "this one needs one too");

    let usage = BufferUsages::STORAGE | BufferUsages::COPY_DST;
    let own =
        gpu.device().create_buffer(&wgpu::BufferDescriptor { label: None, size: 16, usage, mapped_at_creation: false });
    let following = measuring.with_frames(input.clone().exposure(&own), &output_frame).unwrap();
    for (exposure, expected) in
        [(0.005, [false, true]), (1.0, [true, false]), (0.0, [true, false]), (f32::NAN, [true, false])]
    {
        gpu.queue().write_buffer(&own, 0, bytemuck::bytes_of(&exposure));
        assert_eq!(is_right(&following), expected, "{exposure}");
    }
    assert_names(measuring.with_frames(input.clone().exposure(-1.0), &output_frame), "positive and finite, not -1");
    assert_names(measuring.with_frames(&input, output_frame.exposure(1.0)), "the output has an exposure");
    assert_names(
        network.bind_training(input.clone().exposure(1.0), &input, Default::default()),
        "each patch's exposure",
    );
}

#[test]
fn an_srgb_texture_holds_linear_light_for_it_and_infinity_is_bright() {
    let (gpu, shape) = (host(), Shape::image(3, 1, 1));
    let network = Autoencoder::new(&gpu, &import("rt_hdr_alb.tza", &passing(6, 0, 0.0))).unwrap();
    let grey = source::<u8>(&gpu, Rgba8UnormSrgb, [1, 1], &[128; 4]);
    assert_near(&reconstruction(&network, Frame::texture(&grey).and(&grey), shape), &[0.21586; 3], 1e-3, "grey");
    let sun = source::<f32>(&gpu, Rgba32Float, [1, 1], &[f32::INFINITY; 4]);
    assert!(reconstruction(&network, Frame::texture(&sun).and(&grey), shape).iter().all(|&value| value > 1e29));
}

#[test]
fn other_frames_make_no_buffer() {
    let (application, shape) = (Host::new(), Shape::image(3, 4, 4));
    let gpu = application.gpu();
    let [input, first, second] = [(); 3].map(|()| Frame::buffer(&buffer(&gpu, &[1.0; 48]), shape));
    for input in [input.clone(), input.exposure(2.0)] {
        let inference = brightening(&gpu).bind_reconstruct(&input, &first, Budget::default()).unwrap();
        let buffers = || application.instance.generate_report().unwrap().hub.buffers.num_allocated;
        let (before, _other) = (buffers(), inference.with_frames(&input, &second).unwrap());
        assert_eq!(buffers(), before);
    }
}
