//! The components of a camera.

use autoenc::embed::{Budget, Transfer};
use bevy::ecs::query::QueryItem;
use bevy::prelude::*;
use bevy::render::RenderApp;
use bevy::render::extract_component::ExtractComponent;
use bevy::render::sync_component::SyncComponent;

use crate::ModelAsset;
use crate::rebinding::Rebinding;

/// Replaces what a 2D or 3D camera draws in its viewport with a model's reconstruction of it.
///
/// The picture is unchanged until the model is ready, and if the model does not fit it.
#[derive(Component, Clone, Debug, Default)]
#[require(ModelStatus)]
pub struct CameraModel {
    /// A model from pictures to pictures of the same size.
    pub model: Handle<ModelAsset>,
    /// Caps on memory, and on the work in one frame. A picture that needs more `flops` takes several frames.
    pub budget: Budget,
    /// What the model sees: with `Srgb`, levels after tone mapping, and with `Linear` or `Log`, light before it.
    ///
    /// `None` is `Linear` for an imported HDR denoiser, and `Srgb` for every other model.
    pub transfer: Option<Transfer>,
}

impl CameraModel {
    /// Runs `model` on every frame whole.
    pub fn new(model: Handle<ModelAsset>) -> Self {
        Self { model, ..default() }
    }
}

impl SyncComponent<RenderApp> for CameraModel {
    type Target = (Self, Rebinding);
}

impl ExtractComponent<RenderApp> for CameraModel {
    type QueryData = &'static Self;
    type QueryFilter = ();
    type Out = Self;

    fn extract_component(settings: QueryItem<Self::QueryData>) -> Option<Self> {
        Some(settings.clone())
    }
}

/// How a [`CameraModel`] fared in the last frame that was rendered. The plugin adds it and keeps it up to date.
#[derive(Component, Clone, Debug, Default, PartialEq, Eq)]
pub enum ModelStatus {
    /// The model is being loaded or bound, or its first picture is not complete.
    #[default]
    Waiting,
    /// The camera shows the model's output.
    Running,
    /// The model cannot run on this camera, for this reason.
    Failed(String),
}

pub(crate) fn remove_status(removed: On<Remove<CameraModel>>, mut commands: Commands) {
    commands.entity(removed.entity).try_remove::<ModelStatus>();
}
