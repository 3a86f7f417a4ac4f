//! The manual's Rust, word for word, with what it takes for granted.

use std::sync::{Arc, LazyLock};

use autoenc::data::{Dataset, Examples};
use autoenc::gpu::Gpu;
use autoenc::model::Model;
use autoenc::recipe::{Layer, Recipe};
use autoenc::{Random, Shape, wgpu};

type Outcome = Result<(), Box<dyn std::error::Error>>;

pub fn assert_is_run(code: &str) {
    let bare = |text: &str| String::from_iter(text.split_whitespace());
    assert!(bare(include_str!("snippets.rs")).contains(&bare(code)), "copy this into {}:\n{code}", file!());
}

/// Makes the stand-ins' folder the current one. The other tests use full paths only.
fn among_stand_ins() {
    static ENTERED: LazyLock<()> = LazyLock::new(|| {
        let folder = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("manual");
        crate::stand_ins::write(&folder);
        std::env::set_current_dir(folder).unwrap();
    });
    *ENTERED
}

fn small_model() -> autoenc::Result<(Gpu, Model, Examples)> {
    let (shape, mut random) = (Shape::Features(6), Random::new(0, 0));
    let examples = Examples::from_floats(shape, (0..600).map(|_| random.normal()).collect())?;
    Ok((Gpu::new()?, Model::new(Recipe::new([Layer::dense(4)]), shape)?, examples))
}

#[test]
#[rustfmt::skip]
fn recipes() -> Outcome {
    use autoenc::recipe::{Activation, Layer, Loss, Recipe};

    let mut recipe = Recipe::new([Layer::conv(16, 3).stride(2).activation(Activation::Relu), Layer::dense(32)]);
    recipe.train.loss = Loss::Bce;
    println!("{}", recipe.to_toml());
    assert_eq!(Recipe::from_toml(&recipe.to_toml())?, recipe);
    Ok(())
}

#[test]
#[rustfmt::skip]
fn layers() -> Outcome {
    use autoenc::nn::{Initial, Module, Scope, Value};
    use autoenc::{Layer, Model, Recipe, Shape};

    #[derive(Debug)]
    struct Snake;

    impl Module for Snake {
        fn forward<'n>(&self, scope: &Scope<'n>, x: Value<'n>) -> autoenc::Result<Value<'n>> {
            let a = scope.parameter("log_frequency", [x.size(1)], Initial::Constant(0.0)).exp().per_channel(x);
            Ok(x + (a * x).sin().square() / a)
        }
    }

    let recipe = Recipe::new([Layer::conv(8, 3).same(), Layer::custom("snake", Snake)])
        .with_decoder([Layer::conv(3, 3).same()])
        .with_loss(|output, target| ((output - target).square() + 1e-3).sqrt());
    let model = Model::new(recipe, Shape::image(3, 32, 32))?;
    assert!(Model::from_bytes(&model.to_bytes())?.architecture().takes_any_size());
    Ok(())
}

#[test]
#[rustfmt::skip]
fn methods() -> Outcome {
    use autoenc::recipe::{Layer, Noise, Recipe};

    let mut recipe = Recipe::new([Layer::dense(64)]);
    recipe.train.regularisers.noise = Some(Noise::Mask { rate: 0.3 });
    recipe.train.regularisers.l1 = 0.1;
    assert!(recipe.to_toml().contains("l1 = 0.1"));
    Ok(())
}

#[test]
#[rustfmt::skip]
fn data() -> Outcome {
    among_stand_ins();
    use autoenc::data::{DataSource, Examples};

    let training = DataSource::new("measurements.csv").open(None)?;
    let shape = training.examples.shape();
    let later = DataSource::new("today.csv").open_as(&training.preprocessing, shape, shape)?;
    let in_memory = Examples::from_floats(shape, vec![0.0; shape.values()])?;
    assert_eq!((later.examples.shape(), in_memory.len()), (Shape::Features(3), 1));
    Ok(())
}

#[test]
#[rustfmt::skip]
fn search() -> Outcome {
    let (gpu, model, examples) = small_model()?;
    use autoenc::apply::{Distance, Entries, Index};

    let mut index = Index::new(model.clone(), Distance::Centred);
    index.add(&gpu, &examples, Entries::default())?;
    let hits = index.search(&gpu, &examples, 10)?;
    assert_eq!(hits[3][0].row, 3);
    Ok(())
}

#[test]
#[rustfmt::skip]
fn contributing() -> Outcome {
    let (gpu, model, examples) = small_model()?;
    use autoenc::network::{Batch, DeviceWeights, Forward, Pass};
    use autoenc::recipe::Architecture;
    use autoenc::train::{Cost, Objective, Trainer};

    struct Steady(Architecture);

    impl Objective for Steady {
        fn cost<'g>(&self, pass: &mut Pass<'g>, batches: &[Batch<'g>]) -> autoenc::Result<Cost<'g>> {
            let (input, mut forward) = (batches[0].values(self.0.input), Forward::new(&self.0));
            let dimmed = Forward::new(&self.0).encode(pass, input * 0.5)?;
            let code = forward.encode(pass, input)?;
            let error = (forward.decode(pass, code)? - input).square();
            let drift = (code - dimmed).square();
            pass.note("drift", drift);
            Ok(Cost { minimised: error.sum() + drift.sum(), reported: error })
        }
    }

    let (weights, objective) = (DeviceWeights::of(&gpu, &model)?, Arc::new(Steady(model.architecture().clone())));
    let mut trainer = Trainer::with_objective(&weights, objective, vec![Arc::new(examples)], &model.recipe().train)?;
    let trained = model.with_weights(trainer.finish()?)?;
    assert_ne!(trained.weights(), model.weights());
    Ok(())
}

#[test]
#[rustfmt::skip]
fn embedding() -> Outcome {
    among_stand_ins();
    let layers = "[model]\nencoder = [{ type = 'conv', channels = 3, kernel = 1 }]\ndecoder = [{ type = 'upsample', scale = 1 }]";
    Model::new(Recipe::from_toml(layers)?, Shape::image(9, 16, 16))?.save("denoiser.safetensors")?;
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
    let adapter = pollster::block_on(instance.request_adapter(&Default::default()))?;
    let descriptor = wgpu::DeviceDescriptor {
        required_features: autoenc::gpu::helpful_features(&adapter),
        required_limits: autoenc::gpu::helpful_limits(&adapter, wgpu::Limits::default()),
        ..Default::default()
    };
    let (device, queue) = pollster::block_on(adapter.request_device(&descriptor))?;
    let [colour, albedo, normal, target, denoised] = [(); 5].map(|()| device.create_texture(&wgpu::TextureDescriptor {
        label: None,
        size: wgpu::Extent3d { width: 24, height: 20, depth_or_array_layers: 1 },
        mip_level_count: 1,
        sample_count: 1,
        dimension: wgpu::TextureDimension::D2,
        format: wgpu::TextureFormat::Rgba8Unorm,
        usage: wgpu::TextureUsages::TEXTURE_BINDING | wgpu::TextureUsages::RENDER_ATTACHMENT | wgpu::TextureUsages::COPY_DST,
        view_formats: &[],
    }));
    let layout = wgpu::TexelCopyBufferLayout { bytes_per_row: Some(4 * 24), ..Default::default() };
    queue.write_texture(target.as_image_copy(), &[200; 4 * 24 * 20], layout, target.size());
    let mut encoder = device.create_command_encoder(&Default::default());
    use autoenc::{Autoencoder, Gpu, Model, embed::Budget, embed::Frame};

    // Once.
    let gpu = Gpu::from_host(&device, &queue, Some(&adapter))?;  // or None for the adapter
    let network = Autoencoder::new(&gpu, &Model::from_bytes(&std::fs::read("denoiser.safetensors")?)?)?;

    // Once, and again on a resize. The weights and pipelines stay.
    let noisy = Frame::texture(&colour).and(&albedo).and(&normal);
    let denoiser = network.bind_reconstruct(&noisy, &denoised, Budget::default())?;

    // Every frame.
    denoiser.record(&mut encoder);

    let (targets, frame, mut ready) = ([denoised.clone()], 3, None);
    let ring = targets.iter().map(|target| denoiser.with_frames(&noisy, target)).collect::<Result<Vec<_>, _>>()?;
    ring[frame % ring.len()].record(&mut encoder);

    use autoenc::embed::Background;
    let (own, input, output) = (network.clone(), noisy.clone(), denoised.clone());
    let mut binding = Background::start(&gpu, move || own.bind_reconstruct(input, &output, Budget::default()));

    // Every frame.
    if let Some(bound) = binding.take() {
        ready = Some(bound?);
    }
    drop(ready);

    use autoenc::{Shape, embed::TrainingOptions, recipe::Recipe};

    // A new model, for patches of 3 channels and 16x16 pixels. A loaded one trains on in the same way.
    let model = Model::new(Recipe::built_in("unet")?, Shape::image(3, 16, 16))?;
    let network = Autoencoder::new(&gpu, &model)?;
    let mut training = network.bind_training(&colour, &target, TrainingOptions::default())?;
    let mut losses = training.loss_readback()?;

    // Every frame.
    training.record(&mut encoder);
    losses.record(&mut encoder);
    queue.submit([encoder.finish()]);
    for step in losses.receive()?.into_iter().flatten() {
        println!("step {}: {}", step.step, step.loss);
    }
    assert!(network.weights().download()? != *model.weights());
    Ok(())
}
