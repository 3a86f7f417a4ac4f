//! The systems of the render world.

use autoenc::Gpu;
use bevy::anti_alias::{fxaa::fxaa, smaa::smaa};
use bevy::camera::{CameraMainTextureUsages, CompositingSpace};
use bevy::core_pipeline::tonemapping::tonemapping;
use bevy::core_pipeline::{Core2d, Core2dSystems, Core3d, Core3dSystems};
use bevy::ecs::schedule::{ScheduleConfigs, ScheduleLabel};
use bevy::ecs::system::ScheduleSystem;
use bevy::prelude::*;
use bevy::render::render_asset::RenderAssets;
use bevy::render::render_resource::TextureUsages;
use bevy::render::renderer::{RenderAdapter, RenderContext, RenderDevice, RenderQueue, ViewQuery};
use bevy::render::sync_world::MainEntity;
use bevy::render::view::window::prepare_windows;
use bevy::render::view::{ExtractedView, ResolvedCompositingSpace, ViewTarget};
use bevy::render::{MainWorld, Render, RenderStartup, RenderSystems};

use crate::asset::GpuModel;
use crate::binding::{Picture, Request};
use crate::rebinding::Rebinding;
use crate::{CameraModel, ModelStatus};

/// Where models run in the `Core2d` and `Core3d` schedules. Order your own passes against these.
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ModelSystems {
    /// Models that see light: after the main pass, and before TAA, bloom and tone mapping.
    BeforeTonemapping,
    /// Models that see sRGB levels: after tone mapping, and before FXAA, SMAA and the UI.
    AfterTonemapping,
}

#[derive(Resource)]
struct SharedGpu(Gpu);

pub(crate) fn add_systems(app: &mut SubApp) {
    app.world_mut().register_required_components::<CameraModel, Rebinding>();
    let rebind = rebind.in_set(RenderSystems::PrepareResources).after(prepare_windows);
    app.add_systems(RenderStartup, adopt_device)
        .add_systems(ExtractSchedule, report_status)
        .add_systems(Render, allow_copies.after(RenderSystems::ExtractCommands).before(RenderSystems::CreateViews))
        .add_systems(Render, rebind.run_if(resource_exists::<SharedGpu>));
    add_passes(app, Core2d, [Core2dSystems::MainPass, Core2dSystems::EarlyPostProcess, Core2dSystems::PostProcess]);
    add_passes(app, Core3d, [Core3dSystems::MainPass, Core3dSystems::EarlyPostProcess, Core3dSystems::PostProcess]);
}

fn add_passes(app: &mut SubApp, schedule: impl ScheduleLabel, [main, early, late]: [impl SystemSet + Clone; 3]) {
    let before = pass(ModelSystems::BeforeTonemapping).after(main).before(early).before(late.clone());
    let after = pass(ModelSystems::AfterTonemapping).in_set(late).after(tonemapping).before(fxaa).before(smaa);
    app.add_systems(schedule, (before, after));
}

fn pass(stage: ModelSystems) -> ScheduleConfigs<ScheduleSystem> {
    let record = move |view: ViewQuery<(&ViewTarget, &ExtractedView, &mut Rebinding)>, mut context: RenderContext| {
        let (target, view, mut rebinding) = view.into_inner();
        if let Some(binding) = rebinding.binding.as_mut().filter(|binding| binding.stage == stage) {
            binding.record(context.command_encoder(), target.main_texture(), view.viewport.xy());
        }
    };
    record.in_set(stage)
}

/// This runs again when Bevy recovers from a lost device, whose bindings must go.
fn adopt_device(
    mut commands: Commands,
    (device, queue, adapter): (Res<RenderDevice>, Res<RenderQueue>, Res<RenderAdapter>),
    mut cameras: Query<&mut Rebinding>,
) {
    cameras.iter_mut().for_each(|mut rebinding| *rebinding = default());
    commands.remove_resource::<SharedGpu>();
    match Gpu::from_host(device.wgpu_device(), &queue, Some(&adapter)) {
        Ok(gpu) => commands.insert_resource(SharedGpu(gpu)),
        Err(error) => error!("no model can run on this device: {error}"),
    }
}

/// On every camera, since only those with equal usages share their textures and can draw over each other.
fn allow_copies(mut cameras: Query<&mut CameraMainTextureUsages>) {
    cameras.iter_mut().for_each(|mut usages| usages.0 |= TextureUsages::COPY_SRC | TextureUsages::COPY_DST);
}

fn rebind(
    gpu: Res<SharedGpu>,
    models: Res<RenderAssets<GpuModel>>,
    mut cameras: Query<(MainEntity, &CameraModel, &ExtractedView, &ResolvedCompositingSpace, &mut Rebinding)>,
) {
    for (camera, settings, view, space, mut rebinding) in &mut cameras {
        let size = view.viewport.zw();
        let Some(model) = models.get(&settings.model).filter(|_| size.min_element() > 0) else {
            *rebinding = default();
            continue;
        };
        let picture = Picture { size, format: view.target_format, space: space.0.unwrap_or(CompositingSpace::Linear) };
        let request = Request { model: model.clone(), picture, budget: settings.budget, transfer: settings.transfer };
        if let Some(error) = rebinding.update(&gpu.0, request) {
            let name = settings.model.path().map_or("the model".to_owned(), ToString::to_string);
            error!("{name} cannot run on camera {camera}: {error}");
        }
    }
}

fn report_status(mut main_world: ResMut<MainWorld>, cameras: Query<(MainEntity, &Rebinding)>) {
    for (camera, rebinding) in &cameras {
        if let Some(mut status) = main_world.get_mut::<ModelStatus>(camera) {
            status.set_if_neq(rebinding.status());
        }
    }
}
