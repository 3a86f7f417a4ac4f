//! Life in a host's frame loop.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use TextureFormat::{R32Float, Rgba8UnormSrgb};
use autoenc::Error;
use autoenc::embed::{Background, TrainingOptions};
use autoenc::gpu::{helpful_features, helpful_limits};

use super::training::{affine, pair};
use super::*;

/// How often wgpu has reused the next free identifiers of buffers, views and bind groups. Making an object changes its
/// kind's count even if it is dropped at once.
fn reuses(gpu: &Gpu, texture: &wgpu::Texture) -> [u32; 3] {
    let layout = &gpu.device().create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: &[] });
    let group = gpu.device().create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &[] });
    let probes: [&dyn std::fmt::Debug; 3] = [&buffer(gpu, &[]), &texture.create_view(&Default::default()), &group];
    probes.map(|probe| {
        let text = format!("{probe:?}");
        text.split_once("Id(").unwrap().1.split([',', ')']).nth(1).unwrap().trim().parse().unwrap()
    })
}

#[test]
fn two_thousand_frames_on_a_ring_of_targets_create_nothing_and_lose_no_loss() {
    let application = Host::new();
    let gpu = application.gpu();
    let (network, [input, wanted]) =
        (Autoencoder::new(&gpu, &affine(0.0, 0.0)).unwrap(), pair(&gpu, [4, 5], |_, _| {}));
    let usages = [TextureUsages::RENDER_ATTACHMENT, TextureUsages::STORAGE_BINDING, TextureUsages::RENDER_ATTACHMENT];
    let outputs = usages.map(|usage| target(&gpu, R32Float, [4, 5], usage));
    let training = network.bind_training(&input, &wanted, TrainingOptions::default()).unwrap();
    let inference = network.bind_reconstruct(&input, &outputs[0], Budget::default()).unwrap();
    let mut ring = outputs
        .each_ref()
        .map(|output| (training.with_frames(&input, &wanted).unwrap(), inference.with_frames(&input, output).unwrap()));
    let (mut losses, mut steps) = (training.loss_readback().unwrap(), Vec::new());
    let objects = || {
        let hub = application.instance.generate_report().unwrap().hub;
        let kinds = [
            hub.buffers,
            hub.textures,
            hub.texture_views,
            hub.bind_groups,
            hub.compute_pipelines,
            hub.render_pipelines,
        ];
        kinds.map(|kind| kind.num_allocated)
    };

    let (reuses_before, objects_before) = (reuses(&gpu, &input), objects());
    for frame in 1..=2000 {
        let (training, inference) = &mut ring[frame % 3];
        submit(&gpu, |encoder| {
            training.record(encoder);
            inference.record(encoder);
            losses.record(encoder);
        });
        if frame % 100 == 0 {
            gpu.device().poll(wgpu::PollType::wait_indefinitely()).unwrap();
        }
        while let Some(arrived) = losses.receive().unwrap() {
            steps.extend(arrived);
        }
    }
    assert_eq!((objects(), reuses(&gpu, &input)), (objects_before, reuses_before.map(|count| count + 1)));
    submit(&gpu, |encoder| losses.record(encoder));
    steps.extend(losses.wait().unwrap());
    assert!(steps.iter().map(|step| step.step).eq(1..=2000));
}

#[test]
fn calls_before_one_submit_do_not_disturb_each_other() {
    let (gpu, shape) = (host(), Shape::image(1, 2, 2));
    let network = Autoencoder::new(&gpu, &affine(2.0, 1.0)).unwrap();
    let buffers = [1.0, 0.0, 10.0].map(|value| buffer(&gpu, &[value; 4]));
    let bind = |from: usize| {
        network.bind_reconstruct(
            Frame::buffer(&buffers[from], shape),
            Frame::buffer(&buffers[1], shape),
            Budget::default(),
        )
    };
    let (first, second) = (bind(0).unwrap(), bind(2).unwrap());
    let mut readback = Readback::of_buffer(&gpu, &buffers[1]).unwrap();
    for _ in 0..5 {
        assert!(readback.record(&mut gpu.device().create_command_encoder(&Default::default())));
    }
    let recorded = submit(&gpu, |encoder| {
        let recorded = [&first, &second, &first, &second].map(|inference| {
            inference.record(encoder);
            readback.record(encoder)
        });
        assert_eq!(readback.receive().unwrap(), None);
        recorded
    });
    assert_eq!(recorded, [true, true, true, false]);
    assert_eq!([(); 3].map(|()| readback.wait().unwrap()[3]), [3.0, 21.0, 3.0]);
    assert!(readback.wait().unwrap_err().to_string().contains("no copy to wait for"));
}

#[test]
fn a_destroyed_device_gives_an_error_and_the_hosts_handlers_stay() {
    let application = Host::new();
    let [errors, losses] = [(); 2].map(|()| Arc::new(AtomicUsize::new(0)));
    let [error_count, loss_count] = [errors.clone(), losses.clone()];
    application.device.on_uncaptured_error(Arc::new(move |_| _ = error_count.fetch_add(1, Ordering::Relaxed)));
    application.device.set_device_lost_callback(move |_, _| _ = loss_count.fetch_add(1, Ordering::Relaxed));
    let (gpu, shape) = (application.gpu(), Shape::image(1, 1, 1));
    let (network, buffers) = (network(&gpu, IDENTITY, 1), [1.0, 0.0].map(|value| buffer(&gpu, &[value])));
    let bind = || {
        network.bind_reconstruct(
            Frame::buffer(&buffers[0], shape),
            Frame::buffer(&buffers[1], shape),
            Budget::default(),
        )
    };
    let (inference, mut readback) = (bind().unwrap(), Readback::of_buffer(&gpu, &buffers[1]).unwrap());
    let mut frame = || {
        submit(&gpu, |encoder| {
            inference.record(encoder);
            readback.record(encoder)
        });
        readback.wait()
    };
    assert_eq!(frame().unwrap(), [1.0]);
    target(&gpu, R32Float, [0, 0], TextureUsages::empty());
    assert_eq!(errors.load(Ordering::Relaxed), 1);

    application.device.destroy();
    for error in [frame().unwrap_err(), frame().unwrap_err(), bind().unwrap_err()] {
        assert!(matches!(&error, Error::Device(message) if message.contains("lost")), "{error}");
    }
    assert_eq!(losses.load(Ordering::Relaxed), 1);
}

fn adapter(backends: wgpu::Backends) -> wgpu::Adapter {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        backends,
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    });
    pollster::block_on(instance.request_adapter(&Default::default())).expect("an adapter; scripts/test installs one")
}

#[test]
fn a_device_with_what_helps_gets_the_kernels_of_the_engines_own() {
    let adapter = adapter(wgpu::Backends::PRIMARY);
    let (required_features, required_limits) =
        (helpful_features(&adapter), helpful_limits(&adapter, Default::default()));
    let descriptor = wgpu::DeviceDescriptor { required_features, required_limits, ..Default::default() };
    let (device, queue) = pollster::block_on(adapter.request_device(&descriptor)).unwrap();
    let own = Gpu::open(&autoenc::gpu::GpuOptions { adapter: Some(adapter.get_info().name), ..Default::default() });
    assert_eq!(Gpu::from_host(&device, &queue, None).unwrap().target(), own.unwrap().target());
}

#[test]
fn frames_go_on_while_a_model_is_bound_in_the_background() {
    let gpu = device_with(wgpu::Features::empty(), &adapter(wgpu::Backends::PRIMARY)).unwrap();
    let (shape, (go, wait)) = (Shape::image(1, 1, 1), std::sync::mpsc::channel());
    let (own, [input, output]) = (gpu.clone(), [3.0, 0.0].map(|value| buffer(&gpu, &[value])));
    let frames = [&input, &output].map(|buffer| Frame::buffer(buffer, shape));
    let mut background = Background::start(&gpu, move || {
        wait.recv().unwrap();
        Autoencoder::new(&own, &affine(2.0, 1.0))?.bind_reconstruct(&frames[0], &frames[1], Budget::default())
    });
    assert!(background.take().is_none());
    go.send(()).unwrap();
    let inference = std::iter::repeat_with(|| (floats(&gpu, &input), background.take())).find_map(|it| it.1).unwrap();
    submit(&gpu, |encoder| inference.unwrap().record(encoder));
    assert_eq!((floats(&gpu, &output), background.take().is_none()), (vec![7.0], true));
}

#[test]
fn uploading_and_binding_submit_nothing() {
    let (gpu, shape) = (Host::new().gpu().with_buffer_limit(64), Shape::Features(12));
    let submissions = || format!("{:?}", gpu.queue().submit([])).replace(|letter: char| !letter.is_numeric(), "");
    let model = model("[model]\nencoder = [{ type = 'dense', units = 9 }]", shape);
    let [input, output] = [0.5, 0.0].map(|value| buffer(&gpu, &[value; 12]));
    let before: u64 = submissions().parse().unwrap();
    let network = Autoencoder::new(&gpu, &model).unwrap();
    let inference =
        network.bind_reconstruct(Frame::buffer(&input, shape), Frame::buffer(&output, shape), Budget::default());
    assert_eq!(submissions(), (before + 1).to_string());
    submit(&gpu, |encoder| inference.unwrap().record(encoder));
    let own = Autoencoder::new(&crate::device::gpu(), &model).unwrap();
    assert_near(&floats(&gpu, &output), &by_array(&own, shape, &[0.5; 12]), 1e-6, "weights in several pages");
}

/// A device with one optional feature, if the adapter has that.
fn device_with(required_features: wgpu::Features, adapter: &wgpu::Adapter) -> Option<Gpu> {
    let descriptor = wgpu::DeviceDescriptor { required_features, ..Default::default() };
    let (device, queue) = pollster::block_on(adapter.request_device(&descriptor)).ok()?;
    Some(Gpu::from_host(&device, &queue, None).unwrap())
}

/// Only Vulkan has pipeline caches.
#[cfg(target_os = "linux")]
#[test]
fn every_pipeline_goes_through_the_hosts_cache() {
    let (adapter, shape) = (adapter(wgpu::Backends::VULKAN), Shape::image(1, 1, 1));
    let [gpu, other] = [(); 2].map(|()| device_with(wgpu::Features::PIPELINE_CACHE, &adapter).unwrap());
    let bind = |owner: &Gpu, recipe, format| {
        let descriptor = wgpu::PipelineCacheDescriptor { label: None, data: None, fallback: true };
        // SAFETY: no data is given.
        let cache = unsafe { owner.device().create_pipeline_cache(&descriptor) };
        let output = target(&gpu, format, [1, 1], TextureUsages::RENDER_ATTACHMENT);
        let input = Frame::buffer(&buffer(&gpu, &[1.0]), shape);
        network(&gpu.with_pipeline_cache(&cache), recipe, 1).bind_reconstruct(input, &output, Budget::default())
    };
    bind(&gpu, IDENTITY, R32Float).unwrap();
    // A driver need not put anything in a cache, but wgpu notices one of another device.
    for (recipe, format) in [(AFFINE, R32Float), (IDENTITY, Rgba8UnormSrgb)] {
        super::refusals::assert_names(bind(&other, recipe, format), "PipelineCache");
    }
}

#[test]
fn the_host_gets_the_times_at_which_each_call_begins_and_ends() {
    let gpu = device_with(wgpu::Features::TIMESTAMP_QUERY, &adapter(wgpu::Backends::PRIMARY)).expect("timestamps");
    let (network, input) = (network(&gpu, SKIPPING, 3), source(&gpu, Rgba8UnormSrgb, [40, 40], &[9u8; 6400]));
    let output = target(&gpu, Rgba8UnormSrgb, [40, 40], TextureUsages::RENDER_ATTACHMENT);
    let mut inference =
        network.bind_reconstruct(&input, &output, Budget { memory_bytes: 40_000, flops: u64::MAX }).unwrap();
    let mut training = network.bind_training(&input, &input, TrainingOptions::default()).unwrap();
    let descriptor = wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count: 4 };
    let query_set = &gpu.device().create_query_set(&descriptor);
    let writes = |first| wgpu::ComputePassTimestampWrites {
        query_set,
        beginning_of_pass_write_index: Some(first),
        end_of_pass_write_index: Some(first + 1),
    };
    inference.set_timestamps(Some(&writes(0)));
    training.set_timestamps(Some(&writes(2)));
    submit(&gpu, |encoder| (inference.record(encoder), training.record(encoder)));

    let usage = BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC;
    let times =
        gpu.device().create_buffer(&wgpu::BufferDescriptor { label: None, size: 32, usage, mapped_at_creation: false });
    submit(&gpu, |encoder| encoder.resolve_query_set(query_set, 0..4, &times, 0));
    let ticks: Vec<u64> = bytemuck::pod_collect_to_vec(&floats(&gpu, &times));
    assert!(inference.pieces() > 1 && 0 < ticks[0] && ticks[0] < ticks[1] && ticks[2] < ticks[3], "{ticks:?}");
    assert!(ticks[0] < ticks[2] && ticks[1] < ticks[3], "{ticks:?}");
}

/// Other systems have no OpenGL with compute shaders to rely on.
#[cfg(target_os = "linux")]
#[test]
fn the_gl_back_end_trains_and_reconstructs_as_the_default_one_does() {
    let (device, queue) = pollster::block_on(adapter(wgpu::Backends::GL).request_device(&Default::default())).unwrap();
    let bytes: Vec<_> = (0..4 * 9 * 11).map(|at| (at / 44 * 12 + at % 4 * 40) as u8).collect();
    let [(losses, pixels), (expected_losses, expected_pixels)] =
        [Gpu::from_host(&device, &queue, None).unwrap(), host()].map(|gpu| {
            let (network, input) = (network(&gpu, SKIPPING, 3), source(&gpu, Rgba8UnormSrgb, [9, 11], &bytes));
            let mut training = network.bind_training(&input, &input, TrainingOptions::default()).unwrap();
            submit(&gpu, |encoder| (0..30).for_each(|_| training.record(encoder)));
            let outputs = [
                (Rgba8UnormSrgb, TextureUsages::RENDER_ATTACHMENT),
                (TextureFormat::Rgba8Unorm, TextureUsages::STORAGE_BINDING),
            ];
            let pixels = outputs.map(|(format, usage)| {
                let output = target(&gpu, format, [9, 11], usage);
                reconstruct(&network, &input, &output);
                texels::<u8>(&gpu, &output)
            });
            (fetch(&gpu, training.loss_readback()).iter().map(|step| step.loss).collect::<Vec<_>>(), pixels.concat())
        });
    assert!(losses[29] < losses[0] / 4.0, "{losses:?}");
    assert_near(&losses, &expected_losses, 1e-3, "losses");
    assert!(pixels.iter().zip(expected_pixels).all(|(got, expected)| got.abs_diff(expected) <= 1));
}

#[cfg(target_os = "linux")]
#[test]
fn the_gl_back_end_writes_one_mip_level_from_another() {
    let gpu = device_with(wgpu::Features::empty(), &adapter(wgpu::Backends::GL)).unwrap();
    let identity = network(&gpu, IDENTITY, 3);
    let levels = |usage| {
        let usage = usage | TextureUsages::TEXTURE_BINDING | TextureUsages::STORAGE_BINDING;
        let mipped =
            wgpu::TextureDescriptor { mip_level_count: 2, ..descriptor(TextureFormat::Rgba8Unorm, [2, 2], usage) };
        let bytes = [[51; 16].as_slice(), &[0; 4]].concat();
        let texture = gpu.device().create_texture_with_data(gpu.queue(), &mipped, Default::default(), &bytes);
        (Frame::texture(&texture).rect([0, 0], [1, 1]), Frame::texture(&texture).mip(1))
    };
    let (upper, lower) = levels(TextureUsages::RENDER_ATTACHMENT);
    reconstruct(&identity, upper, &lower);
    assert_near(&reconstruction(&identity, lower, Shape::image(3, 1, 1)), &[0.2; 3], 1e-6, "the second level");
    let (upper, lower) = levels(TextureUsages::empty());
    super::refusals::assert_names(identity.bind_reconstruct(upper, lower, Budget::default()), "RENDER_ATTACHMENT");
}
