//! Training a new model, or a stored one further.

use std::ops::ControlFlow;
use std::sync::Arc;

use autoenc::data::{Dataset, Preprocessing, Transform};
use autoenc::{Autoencoder, Examples, Gpu, Model, Recipe, Trainer};
use wasm_bindgen::prelude::*;

use crate::data::Data;
use crate::network::Network;
use crate::{Device, Result};

#[wasm_bindgen]
pub struct Training {
    model: Model,
    trainer: Trainer,
}

#[wasm_bindgen]
impl Training {
    /// `recipe` is TOML, or a built-in one's name. Without it, the data decides.
    pub fn start(
        device: &Device,
        recipe: Option<String>,
        settings: Vec<String>,
        inputs: Data,
        targets: Option<Data>,
    ) -> Result<Training> {
        let read = |text: String| if text.contains('=') { Recipe::from_toml(&text) } else { Recipe::built_in(&text) };
        let mut given = recipe.map(read).transpose()?;
        given.iter_mut().try_for_each(|recipe| recipe.set_all(&settings))?;
        let side = |data: Data, shape| {
            let pixels = data.is_pixels();
            let examples = data.examples(&Transform::default(), shape, false)?;
            let transform = match given.as_ref().and_then(|recipe| recipe.data.scaling) {
                Some(scaling) => Transform::fit(&examples, scaling)?,
                None => Transform { image: examples.shape().size().map(|_| examples.shape()), ..Transform::default() },
            };
            Result::Ok((examples, Transform { pixels, ..transform }))
        };
        let (inputs, input) = side(inputs, given.as_ref().and_then(|recipe| recipe.model.input))?;
        let output =
            given.as_ref().map(|recipe| recipe.architecture(inputs.shape())).transpose()?.map(|it| it.output());
        let (targets, target) = targets.map(|targets| side(targets, output)).transpose()?.unzip();
        let preprocessing = Preprocessing { input, target, classes: Vec::new() };
        let recipe = match given {
            Some(recipe) => recipe,
            None => {
                let mut recipe = Recipe::for_data(&inputs, targets.as_ref().map(|it| it as _), &preprocessing)?;
                recipe.set_all(&settings).map(|()| recipe)?
            }
        };
        if recipe.pretrain.is_some() {
            return Err(JsError::new("the recipe has a `[pretrain]` table, which only the command can follow"));
        }
        let model = Model::new(recipe, inputs.shape())?.with_preprocessing(preprocessing)?;
        Self::new(&device.0, model.starting_at_mean(targets.as_ref().unwrap_or(&inputs))?, inputs, targets)
    }

    /// Starts from a copy of `network`'s weights.
    pub async fn further(
        network: &Network,
        settings: Vec<String>,
        inputs: Data,
        targets: Option<Data>,
    ) -> Result<Training> {
        let source = network.current().await?;
        let (layers, stored) = (source.architecture(), source.preprocessing());
        let inputs = inputs.examples(&stored.input, Some(layers.input), layers.takes_any_size())?;
        let source = source.fitted_to(inputs.shape())?;
        let (layers, stored) = (source.architecture(), source.preprocessing());
        let targets = targets.map(|data| data.examples(stored.output(), Some(layers.output()), false)).transpose()?;
        let mut recipe = source.recipe().clone();
        recipe.set_all(&settings)?;
        let model = Model::new(recipe, layers.input)?.with_preprocessing(stored.clone())?;
        Self::new(network.autoencoder.weights().gpu(), model.with_weights(source.weights().clone())?, inputs, targets)
    }

    #[wasm_bindgen(js_name = totalSteps)]
    pub fn total_steps(&self) -> f64 {
        self.trainer.total_steps() as f64
    }

    #[wasm_bindgen(js_name = stepsPerEpoch)]
    pub fn steps_per_epoch(&self) -> f64 {
        self.trainer.steps_per_epoch() as f64
    }

    pub fn step(&self) -> f64 {
        self.trainer.step() as f64
    }

    /// The model on the live weights.
    pub fn live(&self) -> Network {
        Network {
            model: self.model.clone(),
            autoencoder: Autoencoder::with_weights(&self.model, self.trainer.weights()),
        }
    }

    /// Gives each step's loss.
    pub async fn advance(&mut self, steps: u32) -> Result<Vec<f32>> {
        let (until, mut losses) = (self.trainer.total_steps().min(self.trainer.step() + u64::from(steps)), Vec::new());
        let advanced = self.trainer.advance_async(until, |report| {
            losses.push(report.loss);
            ControlFlow::Continue(())
        });
        advanced.await?;
        Ok(losses)
    }

    #[wasm_bindgen(js_name = heldOutLoss)]
    pub async fn held_out_loss(&self) -> Result<Option<f64>> {
        Ok(self.trainer.held_out_loss_async().await?)
    }

    pub async fn finish(&mut self) -> Result<Network> {
        let model = self.model.with_weights(self.trainer.finish_async().await?)?;
        Network::upload(self.trainer.weights().gpu(), model)
    }
}

impl Training {
    fn new(gpu: &Gpu, model: Model, inputs: Examples, targets: Option<Examples>) -> Result<Self> {
        let trainer = Trainer::new(gpu, &model, Arc::new(inputs), targets.map(|targets| Arc::new(targets) as _))?;
        Ok(Self { model, trainer })
    }
}
