//! A model on the device.

use autoenc::nn::Entry;
use autoenc::{Autoencoder, Gpu, Model};
use wasm_bindgen::prelude::*;

use crate::data::{Data, Output};
use crate::{Device, Result};

#[wasm_bindgen]
pub struct Network {
    pub(crate) model: Model,
    pub(crate) autoencoder: Autoencoder,
}

#[wasm_bindgen]
impl Network {
    pub fn load(device: &Device, bytes: &[u8]) -> Result<Network> {
        Self::upload(&device.0, Model::from_bytes(bytes)?)
    }

    pub fn input(&self) -> Vec<usize> {
        self.model.architecture().input.dims()
    }

    pub fn code(&self) -> Vec<usize> {
        self.model.architecture().code().dims()
    }

    pub fn parameters(&self) -> usize {
        self.model.architecture().parameter_count()
    }

    #[wasm_bindgen(js_name = takesAnySize)]
    pub fn takes_any_size(&self) -> bool {
        self.model.architecture().takes_any_size()
    }

    pub async fn encode(&self, data: Data) -> Result<Output> {
        self.run(Entry::Encode, data).await
    }

    pub async fn decode(&self, codes: Data) -> Result<Output> {
        self.run(Entry::Decode, codes).await
    }

    pub async fn reconstruct(&self, data: Data) -> Result<Output> {
        self.run(Entry::Reconstruct, data).await
    }

    pub async fn save(&self) -> Result<Vec<u8>> {
        // While the weights on the device are the model's own, it keeps its usual errors.
        let weights = self.autoencoder.weights().download_async().await?;
        let is_unchanged = weights == *self.model.weights();
        Ok(if is_unchanged { self.model.to_bytes() } else { self.model.with_weights(weights)?.to_bytes() })
    }
}

impl Network {
    pub(crate) fn upload(gpu: &Gpu, model: Model) -> Result<Self> {
        Ok(Self { autoencoder: Autoencoder::new(gpu, &model)?, model })
    }

    async fn run(&self, entry: Entry, data: Data) -> Result<Output> {
        let (layers, stored) = (self.model.architecture(), self.model.preprocessing());
        let usual = if entry == Entry::Decode { layers.code() } else { layers.input };
        let examples = data.examples(&stored.input, Some(usual), layers.takes_any_size())?;
        Ok(Output(self.autoencoder.run_async(entry, &examples).await?, stored.output().clone()))
    }
}
