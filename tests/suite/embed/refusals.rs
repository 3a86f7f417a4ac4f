//! What cannot be bound is refused by name.

use TextureFormat::{R8Unorm, Rgba8Uint, Rgba8Unorm};
use autoenc::embed::TrainingOptions;

use super::*;

#[track_caller]
pub fn assert_names<T: std::fmt::Debug>(result: autoenc::Result<T>, words: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(words), "{message}");
}

#[test]
fn a_wrong_usage_size_or_format_is_named() {
    let gpu = host();
    let (network, budget) = (network(&gpu, SKIPPING, 3), Budget::default());
    let usable = TextureUsages::TEXTURE_BINDING | TextureUsages::RENDER_ATTACHMENT;
    let (texture, shape) = (|format, size| target(&gpu, format, size, usable), Shape::image(3, 8, 14));
    let (good, other) = (texture(Rgba8Unorm, [8, 14]), texture(Rgba8Unorm, [8, 14]));
    let bare = gpu.device().create_texture(&descriptor(Rgba8Unorm, [8, 14], TextureUsages::COPY_DST));
    let multisampled = wgpu::TextureDescriptor { sample_count: 4, ..descriptor(Rgba8Unorm, [8, 14], usable) };
    let mut layered = descriptor(Rgba8Unorm, [8, 14], usable);
    layered.size.depth_or_array_layers = 2;
    let layered = gpu.device().create_texture(&layered);
    let unbindable =
        wgpu::BufferDescriptor { label: None, size: 4 * 336, usage: BufferUsages::COPY_DST, mapped_at_creation: false };
    let unbindable = gpu.device().create_buffer(&unbindable);

    for (input, words) in [
        (Frame::texture(&bare), "the input texture lacks the usage TEXTURE_BINDING"),
        (Frame::buffer(&unbindable, shape), "the input buffer lacks the usage STORAGE"),
        (Frame::buffer(&buffer(&gpu, &[0.0; 5]), shape), "20 bytes is no whole number of [3, 8, 14] floats"),
        (Frame::texture(&texture(Rgba8Unorm, [8, 12])), "output has the wrong size: it is 14x8, but must be 12x8"),
        (Frame::texture(&texture(R8Unorm, [8, 14])), "has 1 channels, but the model has 3"),
        (Frame::texture(&texture(R8Unorm, [8, 14])).channels(3), "R8Unorm cannot hold 3 channels"),
        (Frame::texture(&texture(Rgba8Uint, [8, 14])), "Rgba8Uint is not a float"),
        (Frame::texture(&gpu.device().create_texture(&multisampled)), "multisampled"),
        (Frame::texture(&other).channels(2).and(&texture(R8Unorm, [4, 4])), "different sizes: 14x8 and 4x4"),
        (Frame::texture(&other).cells([0, 7]), "no whole number of cells of 7x0"),
        (Frame::texture(&other).mip(1), "has 1 mip levels, so it has no level 1"),
        (Frame::texture(&layered), "has 2 layers; choose one from 0 to 1"),
        (Frame::texture(&layered).layer(2), "has 2 layers"),
        (Frame::texture(&other).rect([1, 0], [8, 14]), "14x8 at x 0, y 1, which is no part of its 14x8"),
        (Frame::texture(&other).rect([0, usize::MAX], [8, 1]), "no part of"),
        (Frame::texture(&other).rect([0, 0], [0, 14]), "no part of"),
        (Frame::buffer(&unbindable, shape).interleaved(4, 2), "stride of 4 floats cannot hold 3 values from float 2"),
        (Frame::buffer(&unbindable, shape).interleaved(4, 0), "[3, 8, 14] floats at a stride of 4"),
        (Frame::texture(&other).scale(0.0), "has the scale 0.0"),
        (Frame::texture(&other).clamp(1.0, f32::NAN), "the clamp from 1.0 to NaN"),
        (Frame::texture(&other).exposure(1.0), "only the input of an HDR denoiser"),
        (Frame::texture(&good), "the input is also the output"),
    ] {
        assert_names(network.bind_reconstruct(input, &good, budget), words);
    }
    assert_names(
        network.bind_reconstruct(&good, &bare, budget),
        "lacks the usage STORAGE_BINDING or RENDER_ATTACHMENT",
    );
    assert_names(
        network.bind_reconstruct(&good, &other, Budget { memory_bytes: 64, ..budget }),
        "`memory_bytes` is 64",
    );
    let (bound, larger) = (network.bind_reconstruct(&good, &other, budget).unwrap(), texture(Rgba8Unorm, [8, 16]));
    assert_names(bound.with_frames(&larger, &other), "the input has the wrong size: it is 16x8, but must be 14x8");
    assert_names(bound.with_frames(&other, &other), "the input is also the output");
    assert_names(network.bind_decode(&good, &other, budget), "skip connection");
    assert_names(Readback::of_texture(&gpu, &bare), "COPY_SRC");
    assert_names(Readback::of_buffer(&gpu, &unbindable), "COPY_SRC");

    let (options, tiny) = (TrainingOptions::default(), texture(Rgba8Unorm, [3, 14]));
    assert_names(network.bind_training(&tiny, &tiny, options), "14x3 is too small for the model's patches of 4x4");
    assert_names(network.bind_training(&good, &tiny, options), "the target has the wrong size");
    let starved = TrainingOptions { budget: Budget { flops: 1, ..budget }, ..options };
    assert_names(network.bind_training(&good, &other, starved), "`flops` is 1");
    let classifier = super::network(&gpu, &format!("{SKIPPING}\n[classifier]\nclasses = 2\nreconstruction = 1"), 3);
    assert_names(classifier.bind_training(&good, &other, options), "a classifier needs labels");
}
