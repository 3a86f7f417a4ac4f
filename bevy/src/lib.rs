//! Runs an [`autoenc`] model on a Bevy camera's output, on Bevy's own device and within its frame.
//!
//! Add [`AutoencPlugin`], and give a camera a [`CameraModel`]. The manual's page is `docs/bevy.md`.

mod asset;
mod binding;
mod camera;
mod rebinding;
mod render;

pub use asset::ModelAsset;
pub use autoenc;
pub use camera::{CameraModel, ModelStatus};
pub use render::ModelSystems;

use bevy::prelude::*;
use bevy::render::RenderApp;
use bevy::render::extract_component::ExtractComponentPlugin;
use bevy::render::render_asset::RenderAssetPlugin;

/// Loads [`ModelAsset`]s and runs [`CameraModel`]s. Add it after `DefaultPlugins`.
#[derive(Debug, Default)]
pub struct AutoencPlugin;

impl Plugin for AutoencPlugin {
    fn build(&self, app: &mut App) {
        app.init_asset::<ModelAsset>()
            .register_asset_loader(asset::ModelLoader)
            .add_observer(camera::remove_status)
            .add_plugins(RenderAssetPlugin::<asset::GpuModel>::default())
            .add_plugins(ExtractComponentPlugin::<CameraModel>::default());
        if let Some(render_app) = app.get_sub_app_mut(RenderApp) {
            render::add_systems(render_app);
        }
    }
}

#[cfg(doctest)]
#[doc = include_str!("../../docs/bevy.md")]
struct Manual;
