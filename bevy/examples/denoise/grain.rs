//! Stands in for a noisy renderer: a pass that adds grain to the scene's light.

use bevy::asset::uuid_handle;
use bevy::core_pipeline::Core3dSystems;
use bevy::core_pipeline::fullscreen_material::{FullscreenMaterial, FullscreenMaterialPlugin};
use bevy::ecs::schedule::ScheduleConfigs;
use bevy::ecs::system::BoxedSystem;
use bevy::prelude::*;
use bevy::render::RenderApp;
use bevy::render::extract_component::ExtractComponent;
use bevy::render::render_resource::ShaderType;
use bevy::shader::ShaderRef;
use bevy_autoenc::ModelSystems;

const SHADER: Handle<Shader> = uuid_handle!("6f0c1b52-8d37-4a5e-9c41-2e7b90d3a8f6");

#[derive(Component, ExtractComponent, ShaderType, Clone, Copy, Default)]
#[extract_app(RenderApp)]
pub struct Grain {
    seed: u32,
}

impl FullscreenMaterial for Grain {
    fn fragment_shader() -> ShaderRef {
        SHADER.into()
    }

    fn schedule_configs(system: ScheduleConfigs<BoxedSystem>) -> ScheduleConfigs<BoxedSystem> {
        system.after(Core3dSystems::MainPass).before(ModelSystems::BeforeTonemapping)
    }
}

pub fn plugin(app: &mut App) {
    let shader = Shader::from_wgsl(include_str!("grain.wgsl"), "grain.wgsl");
    app.world_mut().resource_mut::<Assets<Shader>>().insert(&SHADER, shader).expect("a UUID is always a valid id");
    app.add_plugins(FullscreenMaterialPlugin::<Grain>::default()).add_systems(Update, reseed);
}

fn reseed(mut grains: Query<&mut Grain>) {
    grains.iter_mut().for_each(|mut grain| grain.seed = grain.seed.wrapping_add(1));
}
