//! Training a new model, or a stored one further.

use std::ops::ControlFlow;
use std::sync::Arc;

use autoenc::data::{DataSettings, Dataset, Preprocessing, Scaling, Transform};
use autoenc::recipe::Draft;
use autoenc::{Autoencoder, Examples, Gpu, Model, Recipe, Shape, Trainer};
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
        let draft = Draft::new(recipe.as_deref(), settings)?;
        let (given, reading) = (draft.recipe(), &draft.recipe().data);
        check_followed(given, &inputs)?;
        let side = |data: Data, shape: Option<Shape>| {
            let (fit, background) = (reading.fit.unwrap_or_default(), reading.background);
            let transform = Transform { pixels: data.is_pixels(), fit, background, ..Transform::default() };
            let shape = shape.filter(|shape| shape.size().is_some()).or(data.image_shape(reading)).or(shape);
            let examples = data.examples(&transform, shape, false)?;
            let image = examples.shape().size().map(|_| examples.shape());
            Result::Ok((examples, Transform { image, ..transform }))
        };
        let (inputs, input) = side(inputs, given.model.input)?;
        let output = recipe.map(|_| given.architecture(inputs.shape())).transpose()?.map(|layers| layers.output());
        let (targets, target) = targets.map(|targets| side(targets, output)).transpose()?.unzip();
        let mut preprocessing = Preprocessing { input, target, classes: Vec::new() };
        let recipe = draft.settle(&inputs, targets.as_ref().map(|it| it as _), &mut preprocessing)?;
        let model = Model::new(recipe, inputs.shape())?.with_preprocessing(preprocessing)?;
        let model = model.starting_at_mean(&model.recipe().training_rows(targets.as_ref().unwrap_or(&inputs))?)?;
        Self::new(&device.0, model, inputs, targets)
    }

    /// Starts from the model in the file `source`.
    pub fn further(
        device: &Device,
        source: &[u8],
        settings: Vec<String>,
        inputs: Data,
        targets: Option<Data>,
    ) -> Result<Training> {
        let source = Model::from_bytes(source)?;
        let (layers, stored) = (source.architecture(), source.preprocessing());
        let inputs = inputs.examples(&stored.input, Some(layers.input), layers.takes_any_size())?;
        let source = source.fitted_to(inputs.shape())?;
        let (layers, stored) = (source.architecture(), source.preprocessing());
        let targets = targets.map(|data| data.examples(stored.output(), Some(layers.output()), false)).transpose()?;
        let mut recipe = source.recipe().clone();
        recipe.set_all(&settings)?;
        if (&recipe.data, &recipe.pretrain) != (&source.recipe().data, &source.recipe().pretrain) {
            return Err(JsError::new("a model that is trained further keeps its `[data]` and `[pretrain]` tables"));
        }
        let model = Model::new(recipe, layers.input)?.with_preprocessing(stored.clone())?;
        Self::new(&device.0, model.with_weights(source.weights().clone())?, inputs, targets)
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

/// Refuses the parts of a recipe that only the command can follow.
fn check_followed(recipe: &Recipe, inputs: &Data) -> Result<()> {
    let DataSettings { scaling, fit, background, size, channels, .. } = recipe.data;
    let mut followed = DataSettings { scaling, ..DataSettings::default() };
    if inputs.image_shape(&recipe.data).is_some() {
        followed = DataSettings { fit, background, size, channels, ..followed };
    }
    let fault = if recipe.pretrain.is_some() {
        "the recipe has a `[pretrain]` table, which only the command can follow"
    } else if recipe.data != followed {
        "of `[data]`, the package follows only `scaling` and, for images, `fit`, `background`, `size` and `channels`"
    } else if scaling == Some(if inputs.is_pixels() { Scaling::None } else { Scaling::Pixels }) {
        "bytes and images are pixels here, and floats are not; leave out `data.scaling`"
    } else {
        return Ok(());
    };
    Err(JsError::new(fault))
}
