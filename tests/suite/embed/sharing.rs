//! One working memory: rings of targets, and several bindings of one network.

use TextureFormat::Rgba32Float;
use autoenc::embed::TrainingOptions;

use super::*;

const SIZE: Pair = [32, 48];

fn inputs(gpu: &Gpu) -> [wgpu::Texture; 3] {
    [1, 2, 3].map(|seed| source(gpu, Rgba32Float, SIZE, &uniform(4 * SIZE[0] * SIZE[1], seed)))
}

#[test]
fn a_ring_of_three_takes_the_memory_of_one_and_each_gets_its_own_result() {
    for is_swapped in [true, false] {
        let gpu = host().with_memory_limit(u64::MAX);
        let (network, inputs) = (network(&gpu, SKIPPING, 3), inputs(&gpu));
        let usages = [TextureUsages::STORAGE_BINDING, TextureUsages::RENDER_ATTACHMENT, TextureUsages::STORAGE_BINDING];
        let (outputs, weights) = (usages.map(|usage| target(&gpu, Rgba32Float, SIZE, usage)), gpu.allocated_bytes());
        let bind = |at: usize| network.bind_reconstruct(&inputs[at], &outputs[at], Budget::default()).unwrap();
        let first = bind(0);
        let one = gpu.allocated_bytes() - weights;
        let others =
            [1, 2].map(|at| if is_swapped { first.with_frames(&inputs[at], &outputs[at]).unwrap() } else { bind(at) });
        assert_eq!((gpu.allocated_bytes() - weights, first.memory_bytes()), (one, one));

        submit(&gpu, |encoder| others.iter().chain([&first]).for_each(|inference| inference.record(encoder)));
        drop((first, others));
        assert_eq!(gpu.allocated_bytes(), weights);
        for (seed, output) in (1..).zip(&outputs) {
            let given = planes(&uniform(4 * SIZE[0] * SIZE[1], seed), 4, 0..3);
            let expected = by_array(&network, Shape::image(3, SIZE[0], SIZE[1]), &given);
            assert_near(&planes(&texels(&gpu, output), 4, 0..3), &expected, 1e-6, (is_swapped, seed));
        }
    }
}

#[test]
fn smaller_rectangles_and_training_use_the_first_bindings_scratch_within_their_budgets() {
    // On a GPU, tiny frames split their products, and the partial sums outgrow the frame.
    const SIZE: Pair = [320, 480];
    let gpu = host().with_memory_limit(u64::MAX);
    let (network, input) = (network(&gpu, SKIPPING, 3), source(&gpu, Rgba32Float, SIZE, &uniform(4 * 320 * 480, 1)));
    let output = target(&gpu, Rgba32Float, SIZE, TextureUsages::STORAGE_BINDING);
    let bind = |size, memory_bytes| {
        let [from, to] = [&input, &output].map(|texture| Frame::texture(texture).rect([0, 0], size));
        network.bind_reconstruct(from, to, Budget { memory_bytes, ..Budget::default() }).unwrap()
    };
    let (full, before) = (bind(SIZE, u64::MAX), gpu.allocated_bytes());
    let ladder = [[240, 360], [160, 240]].map(|size| bind(size, u64::MAX));
    assert_eq!(gpu.allocated_bytes(), before);
    assert!(bind([160, 240], full.memory_bytes() / 2).memory_bytes() <= full.memory_bytes() / 2);

    let alone = host().with_memory_limit(u64::MAX);
    let [(shared, losses), (own, expected)] =
        [(&gpu, network), (&alone, super::network(&alone, SKIPPING, 3))].map(|(gpu, network)| {
            let before = gpu.allocated_bytes();
            let mut training = network.bind_training(&input, &input, TrainingOptions::default()).unwrap();
            let added = gpu.allocated_bytes() - before;
            for inference in &ladder {
                submit(gpu, |encoder| (training.record(encoder), inference.record(encoder)));
            }
            (added, fetch(gpu, training.loss_readback()))
        });
    assert!(shared < own && losses == expected, "{shared} and {own} bytes, {losses:?} and {expected:?}");
}

#[test]
fn trainings_on_a_ring_share_their_steps() {
    let (gpu, inputs) = (host(), inputs(&host()));
    let bind = || network(&gpu, SKIPPING, 3).bind_training(&inputs[0], &inputs[0], TrainingOptions::default()).unwrap();
    let (first, mut rebound) = (bind(), bind());
    let mut ring = inputs.each_ref().map(|input| first.with_frames(input, input).unwrap());
    for at in (0..3).cycle().take(7) {
        rebound.rebind(&inputs[at], &inputs[at]).unwrap();
        submit(&gpu, |encoder| (ring[at].record(encoder), rebound.record(encoder)));
    }
    let [losses, expected] = [first, rebound].map(|training| fetch(&gpu, training.loss_readback()));
    assert_eq!((losses.len(), &losses), (7, &expected));
}

#[test]
fn a_smaller_frame_is_cut_to_fit_the_memory_of_a_tiled_one() {
    let gpu = host().with_software_rules(false).with_buffer_limit(40_000).with_memory_limit(u64::MAX);
    let usages = [TextureUsages::TEXTURE_BINDING, TextureUsages::STORAGE_BINDING];
    let (network, textures) =
        (network(&gpu, SKIPPING, 3), usages.map(|usage| target(&gpu, Rgba32Float, [200, 320], usage)));
    let bind = |network: &Autoencoder, size| {
        let [from, to] = textures.each_ref().map(|texture| Frame::texture(texture).rect([0, 0], size));
        network.bind_reconstruct(from, to, Budget::default()).unwrap()
    };
    let (full, before) = (bind(&network, [200, 320]), gpu.allocated_bytes());
    let ladder = [[190, 304], [150, 240], [100, 160], [70, 112]].map(|size| bind(&network, size));
    assert!(full.pieces() > 1 && ladder[0].pieces() > 1);
    assert_eq!(gpu.allocated_bytes(), before);

    // The other way round, fitting would cost too much.
    let network = super::network(&gpu, SKIPPING, 3);
    let _small = bind(&network, [16, 16]);
    assert_eq!(bind(&network, [200, 320]).pieces(), full.pieces());
}
