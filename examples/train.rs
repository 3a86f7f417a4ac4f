//! Trains a small convolutional autoencoder on the built-in sample, from a typed recipe.

use std::sync::Arc;

use autoenc::data::Dataset;
use autoenc::gpu::Gpu;
use autoenc::model::Model;
use autoenc::network::Autoencoder;
use autoenc::recipe::{Activation, Layer, Recipe};
use autoenc::sample;
use autoenc::train::Trainer;

fn main() -> autoenc::Result<()> {
    let halving = |channels| Layer::conv(channels, 4).stride(2).padding(1).activation(Activation::Relu);
    let mut recipe = Recipe::new([halving(16), halving(32), Layer::dense(32)]).with_output(Activation::Sigmoid);
    recipe.train.learning_rate = 3e-3;
    recipe.train.batch_size = 32;
    recipe.train.epochs = 3;

    let gpu = Gpu::new()?;
    let ((training, _), (held_out, _)) = (sample::training()?, sample::held_out()?);
    let untrained = Model::new(recipe, training.shape())?;
    let weights = Trainer::new(&gpu, &untrained, Arc::new(training), None)?.finish()?;
    let model = untrained.with_weights(weights)?;

    let autoencoder = Autoencoder::new(&gpu, &model)?;
    println!("held-out squared error: {:.2}", autoencoder.evaluate(&held_out, None)?.squared_error);
    println!("codes: {:?}", autoencoder.encode(&held_out)?.dims());
    Ok(())
}
