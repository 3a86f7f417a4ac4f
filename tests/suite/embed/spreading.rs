//! A frame's work over several calls.

use TextureFormat::Rgba32Float;
use autoenc::embed::Inference;
use autoenc::gpu::Precision;

use super::*;

const SIZE: Pair = [130, 196];

struct Scene {
    gpu: Gpu,
    network: Autoencoder,
    input: wgpu::Texture,
    /// What one call gives, and its work.
    expected: Vec<f32>,
    flops: u64,
}

impl Scene {
    fn new(gpu: Gpu, memory_bytes: u64) -> Self {
        let model = Model::new(Recipe::built_in("unet").unwrap(), Shape::image(3, 16, 16)).unwrap();
        let network = Autoencoder::new(&gpu, &model).unwrap();
        let input = source(&gpu, Rgba32Float, SIZE, &uniform(4 * SIZE[0] * SIZE[1], 1));
        let output = target(&gpu, Rgba32Float, SIZE, TextureUsages::STORAGE_BINDING);
        let whole = network.bind_reconstruct(&input, &output, Budget { memory_bytes, ..Budget::default() }).unwrap();
        submit(&gpu, |encoder| whole.record(encoder));
        Self { expected: texels(&gpu, &output), flops: whole.flops(), gpu, network, input }
    }

    fn bind(&self, usage: TextureUsages, budget: Budget) -> (Inference, wgpu::Texture) {
        let output = target(&self.gpu, Rgba32Float, SIZE, usage);
        (self.network.bind_reconstruct(&self.input, &output, budget).unwrap(), output)
    }

    /// Completes a frame, and tells how many calls that took.
    fn finish(&self, inference: &mut Inference) -> usize {
        (1..).find(|_| submit(&self.gpu, |encoder| inference.record_some(encoder))).unwrap()
    }
}

#[test]
fn ten_calls_repeat_no_arithmetic_and_give_the_same_bits() {
    let own = crate::device::gpu();
    let as_gpu = own.with_software_rules(false).with_inner_loop("tiled").unwrap();
    for (gpu, memory_bytes) in [
        (host(), u64::MAX),
        (host(), 4 << 20),
        (own, u64::MAX),
        (as_gpu.with_precision(Precision::F16), u64::MAX),
        (as_gpu, u64::MAX),
    ] {
        let scene = Scene::new(gpu, memory_bytes);
        let budget = Budget { memory_bytes, flops: scene.flops * 2 / 19 };
        let (mut inference, output) = scene.bind(TextureUsages::STORAGE_BINDING, budget);
        assert_eq!(inference.pieces() > 1, memory_bytes < u64::MAX);
        assert_eq!((scene.finish(&mut inference), inference.calls(), inference.flops()), (10, 10, scene.flops));
        assert!(texels::<f32>(&scene.gpu, &output) == scene.expected, "{:?}", scene.gpu.target());
    }
}

#[test]
fn other_work_between_the_calls_does_not_spoil_the_frame() {
    let scene = Scene::new(host(), u64::MAX);
    let (gpu, budget) = (&scene.gpu, Budget { flops: scene.flops / 4, ..Budget::default() });
    let (black, spare) = (
        source(gpu, Rgba32Float, SIZE, &vec![0f32; 4 * SIZE[0] * SIZE[1]]),
        scene.bind(TextureUsages::STORAGE_BINDING, budget).1,
    );
    let other = scene.network.bind_reconstruct(&black, &spare, Budget::default()).unwrap();
    let (mut inference, output) = scene.bind(TextureUsages::STORAGE_BINDING, budget);
    while !submit(gpu, |encoder| (inference.record_some(encoder), other.record(encoder)).0) {}
    assert!(texels::<f32>(gpu, &output) == scene.expected);

    // A whole frame in the same memory makes the spread one start again.
    let (mut inference, output) = scene.bind(TextureUsages::STORAGE_BINDING, budget);
    let sibling = inference.with_frames(&black, &spare).unwrap();
    submit(gpu, |encoder| (inference.record_some(encoder), sibling.record(encoder)));
    assert_eq!(scene.finish(&mut inference), inference.calls());
    assert!(texels::<f32>(gpu, &output) == scene.expected);
}

#[test]
fn a_frame_that_lost_a_call_keeps_the_old_pixels_until_the_next() {
    let scene = Scene::new(host(), u64::MAX);
    let (gpu, budget) = (&scene.gpu, Budget { flops: scene.flops / 4, ..Budget::default() });
    for (usage, lost) in [(TextureUsages::STORAGE_BINDING, 0), (TextureUsages::RENDER_ATTACHMENT, 2)] {
        let (mut inference, output) = scene.bind(usage, budget);
        (0..lost).for_each(|_| _ = submit(gpu, |encoder| inference.record_some(encoder)));
        inference.record_some(&mut gpu.device().create_command_encoder(&Default::default()));
        scene.finish(&mut inference);
        assert!(texels::<f32>(gpu, &output).iter().all(|&value| value == 0.0), "{usage:?}");
        scene.finish(&mut inference);
        assert!(texels::<f32>(gpu, &output) == scene.expected, "{usage:?}");
    }
}

#[test]
fn bindings_that_share_one_memory_take_turns_and_each_gets_its_own_picture() {
    let (gpu, shape) = (host(), Shape::image(3, 24, 30));
    let (network, images) = (network(&gpu, SKIPPING, 3), [1, 2, 3].map(|seed| uniform(shape.values(), seed)));
    let expected = images.each_ref().map(|image| by_array(&network, shape, image));
    for (memory_bytes, flops) in [(u64::MAX, 300_000), (u64::MAX, 200_000), (30_000, 200_000)] {
        let (inputs, outputs) =
            (images.each_ref().map(|it| buffer(&gpu, it)), images.each_ref().map(|it| buffer(&gpu, it)));
        let frames = |at: usize| [&inputs[at], &outputs[at]].map(|buffer| Frame::buffer(buffer, shape));
        let mut first = network.bind_reconstruct(&frames(0)[0], &frames(0)[1], Budget { memory_bytes, flops }).unwrap();
        let mut ring = [0, 1, 2].map(|at| first.with_frames(&frames(at)[0], &frames(at)[1]).unwrap());
        let (calls, mut pictures) = (first.calls(), [0; 3]);
        // One that goes in the middle of its frame leaves the turn to the next.
        assert!(!submit(&gpu, |encoder| first.record_some(encoder)));
        drop(first);
        for at in (0..3).cycle().take(9 * calls) {
            if submit(&gpu, |encoder| ring[at].record_some(encoder)) {
                assert_near(&floats(&gpu, &outputs[at]), &expected[at], 1e-6, (calls, at));
                pictures[at] += 1;
            }
        }
        assert!(pictures.iter().all(|&count| count >= 2), "{pictures:?} in {calls} calls each");
    }
}
