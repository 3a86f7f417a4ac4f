//! A layer and a loss from outside the crate. The saved model opens, trains on and exports without this code.

use std::sync::Arc;

use autoenc::nn::{Entry, Initial, Module, Scope, Value};
use autoenc::{Autoencoder, Gpu, Layer, Model, Recipe, Result, Trainer, data::Dataset, sample};

/// `x + sin²(a x) / a`, with a learned `a` for each channel.
#[derive(Debug)]
struct Snake;

impl Module for Snake {
    fn forward<'n>(&self, scope: &Scope<'n>, x: Value<'n>) -> Result<Value<'n>> {
        let a = scope.parameter("log_frequency", [x.size(1)], Initial::Constant(0.0)).exp().per_channel(x);
        Ok(x + (a * x).sin().square() / a)
    }
}

fn main() -> Result<()> {
    let snake = || Layer::custom("snake", Snake);
    let encoder = [Layer::conv(8, 4).stride(2).padding(1), snake(), Layer::conv(2, 4).stride(2).padding(1)];
    let decoder = [Layer::deconv(8, 4).stride(2).padding(1), snake(), Layer::deconv(1, 4).stride(2).padding(1)];
    let mut recipe = Recipe::new(encoder).with_decoder(decoder).with_loss(|y, t| ((y - t).square() + 1e-3).sqrt());
    recipe.set_all(["epochs=3", "learning_rate=0.01"])?;

    let (gpu, images) = (Gpu::new()?, Arc::new(sample::training()?.0));
    let model = Model::new(recipe, images.shape())?;
    let trained = model.with_weights(Trainer::new(&gpu, &model, images, None)?.finish()?)?;

    let (loaded, held_out) = (Model::from_bytes(&trained.to_bytes())?, sample::held_out()?.0);
    let error = |model| Autoencoder::new(&gpu, model)?.evaluate(&held_out, None).map(|found| found.squared_error);
    println!("squared error: {:.1} before training, {:.1} after", error(&model)?, error(&loaded)?);
    println!("as ONNX: {} bytes", loaded.to_onnx(Entry::Reconstruct)?.len());
    Ok(())
}
