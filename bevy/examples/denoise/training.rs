//! Trains a small denoiser on made-up patches: two shaded colours that meet at an edge.

use std::sync::Arc;

use bevy::prelude::*;
use bevy_autoenc::autoenc::{self, Examples, Gpu, Model, Random, Recipe, Shape, Trainer};

const SIDE: usize = 16;
const PATCHES: usize = 8000;

/// Small enough for a software driver.
const RECIPE: &str = r#"
[model]
encoder = [
  { type = "conv", channels = 16, kernel = 3, padding = "same", activation = "leaky_relu", name = "full" },
  { type = "avg_pool", size = 2 },
  { type = "conv", channels = 16, kernel = 3, padding = "same", activation = "leaky_relu" },
]
decoder = [
  { type = "upsample", scale = 2 },
  { type = "concat", from = "full" },
  { type = "conv", channels = 3, kernel = 3, padding = "same" },
]

[train]
noise = { type = "gaussian", std = 0.1 }
learning_rate = 1e-2
schedule = "cosine"
warmup_steps = 20
batch_size = 8
epochs = 2
"#;

pub fn train() -> autoenc::Result<Model> {
    info!("training a denoiser");
    let (shape, mut random) = (Shape::image(3, SIDE, SIDE), Random::new(0, 0));
    let patches = Examples::from_floats(shape, (0..PATCHES).flat_map(|_| patch(&mut random)).collect())?;
    let model = Model::new(Recipe::from_toml(RECIPE)?, shape)?;
    model.with_weights(Trainer::new(&Gpu::new()?, &model, Arc::new(patches), None)?.finish()?)
}

fn patch(random: &mut Random) -> Vec<f32> {
    let [normal, slope] = [(); 2].map(|()| Vec2::from_angle(random.uniform() * std::f32::consts::TAU));
    let (edge, shading) = (random.normal() * SIDE as f32 / 2.0, random.normal() * 0.01);
    let pixels = (0..SIDE * SIDE).map(|at| vec2((at % SIDE) as f32, (at / SIDE) as f32) - SIDE as f32 / 2.0);
    let channel = |[near, far]: [f32; 2]| {
        pixels.clone().map(move |at| {
            let coverage = (at.dot(normal) - edge).clamp(0.0, 1.0);
            (near + (far - near) * coverage + at.dot(slope) * shading).clamp(0.0, 1.0)
        })
    };
    [(); 3].map(|()| [random.uniform(), random.uniform()]).into_iter().flat_map(channel).collect()
}
