//! Models as assets: their loader, and their copy on the device.

use std::sync::{Arc, Mutex, PoisonError};

use autoenc::{Autoencoder, Gpu, Model};
use bevy::asset::io::Reader;
use bevy::asset::{AssetLoader, LoadContext};
use bevy::prelude::*;
use bevy::render::render_asset::{PrepareAssetError, RenderAsset};

/// A model, loaded from a `.safetensors` file or made with `assets.add(model)`. Cameras follow when it changes.
#[derive(Asset, TypePath, Clone, Debug)]
pub struct ModelAsset(pub Model);

impl From<Model> for ModelAsset {
    fn from(model: Model) -> Self {
        Self(model)
    }
}

#[derive(TypePath)]
pub(crate) struct ModelLoader;

impl AssetLoader for ModelLoader {
    type Asset = ModelAsset;
    type Settings = ();
    type Error = BevyError;

    async fn load(&self, reader: &mut dyn Reader, _: &(), _: &mut LoadContext<'_>) -> Result<ModelAsset> {
        let mut bytes = Vec::new();
        reader.read_to_end(&mut bytes).await?;
        Ok(Model::from_bytes(&bytes)?.into())
    }

    fn extensions(&self) -> &[&str] {
        &["safetensors"]
    }
}

/// One version of an asset. Its clones are equal to it, and share its weights on the device.
#[derive(Clone)]
pub(crate) struct GpuModel {
    pub model: Arc<Model>,
    network: Arc<Mutex<Option<Autoencoder>>>,
}

impl GpuModel {
    /// The first caller uploads the weights, so this is not for the frame loop.
    pub fn network(&self, gpu: &Gpu) -> autoenc::Result<Autoencoder> {
        let mut network = self.network.lock().unwrap_or_else(PoisonError::into_inner);
        match &*network {
            Some(uploaded) => Ok(uploaded.clone()),
            None => Ok(network.insert(Autoencoder::new(gpu, &self.model)?).clone()),
        }
    }
}

impl PartialEq for GpuModel {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.model, &other.model)
    }
}

impl RenderAsset for GpuModel {
    type SourceAsset = ModelAsset;
    type Param = ();

    fn prepare_asset(
        asset: ModelAsset,
        _: AssetId<ModelAsset>,
        _: &mut (),
        _: Option<&Self>,
    ) -> Result<Self, PrepareAssetError<ModelAsset>> {
        Ok(Self { model: Arc::new(asset.0), network: Arc::default() })
    }
}
