//! Two cameras on one grainy scene. The right one runs a denoiser.
//!
//! `cargo run --release --example denoise -- [MODEL.safetensors] [--screenshot FILE.png]`
//!
//! Without a model it trains a small one first. With `--screenshot` it saves the first denoised frame and exits.

mod grain;
mod training;

use std::path::PathBuf;

use bevy::asset::UnapprovedPathMode;
use bevy::camera::{Hdr, Viewport};
use bevy::core_pipeline::tonemapping::Tonemapping;
use bevy::prelude::*;
use bevy::render::RenderPlugin;
use bevy::render::view::screenshot::{Screenshot, ScreenshotCaptured, save_to_disk};
use bevy_autoenc::{AutoencPlugin, CameraModel, ModelAsset, ModelStatus};

#[derive(Resource)]
struct Denoiser(Handle<ModelAsset>);

#[derive(Resource)]
struct ScreenshotPath(PathBuf);

fn main() -> Result<AppExit> {
    let (mut arguments, mut model, mut screenshot) = (std::env::args_os().skip(1), None, None);
    while let Some(argument) = arguments.next() {
        if argument == "--screenshot" {
            screenshot = Some(arguments.next().ok_or("--screenshot needs a file name")?);
        } else {
            model = Some(std::fs::canonicalize(&argument).map_err(|error| format!("{}: {error}", argument.display()))?);
        }
    }

    let mut app = App::new();
    let window = Window { title: "bevy_autoenc".into(), resolution: (720, 300).into(), ..default() };
    // Otherwise a screenshot could come before the scene's shaders.
    let synchronous_pipeline_compilation = screenshot.is_some();
    let plugins = DefaultPlugins
        .set(WindowPlugin { primary_window: Some(window), ..default() })
        .set(RenderPlugin { synchronous_pipeline_compilation, ..default() })
        .set(AssetPlugin {
            unapproved_path_mode: UnapprovedPathMode::Allow,
            watch_for_changes_override: Some(false),
            ..default()
        });
    app.add_plugins((plugins, AutoencPlugin, grain::plugin));
    let assets = app.world().resource::<AssetServer>();
    let denoiser = match model {
        Some(path) => assets.load(path),
        None => assets.add(training::train()?.into()),
    };
    if let Some(path) = screenshot {
        app.insert_resource(ScreenshotPath(path.into()));
    }
    app.insert_resource(Denoiser(denoiser)).add_systems(Startup, (spawn_scene, spawn_cameras));
    Ok(app.add_systems(Update, (split_window, take_screenshot.run_if(resource_exists::<ScreenshotPath>))).run())
}

fn spawn_cameras(mut commands: Commands, denoiser: Res<Denoiser>) {
    let camera = |order| {
        let place = Transform::from_xyz(0.0, 2.2, 5.2).looking_at(Vec3::Y * 0.4, Vec3::Y);
        (
            Camera3d::default(),
            Camera { order, ..default() },
            Hdr,
            Tonemapping::AcesFitted,
            grain::Grain::default(),
            place,
        )
    };
    commands.spawn(camera(0));
    commands.spawn((camera(1), CameraModel::new(denoiser.0.clone())));
}

fn spawn_scene(mut commands: Commands, mut meshes: ResMut<Assets<Mesh>>, mut paints: ResMut<Assets<StandardMaterial>>) {
    let mut spawn = |mesh: Mesh, colour: Color, place: Transform| {
        commands.spawn((Mesh3d(meshes.add(mesh)), MeshMaterial3d(paints.add(colour)), place));
    };
    let turned = Transform::from_xyz(1.1, 0.6, -0.4).with_rotation(Quat::from_rotation_y(0.5));
    spawn(Cylinder::new(2.6, 0.2).into(), Color::srgb(0.8, 0.8, 0.75), Transform::from_xyz(0.0, -0.1, 0.0));
    spawn(Sphere::new(0.75).into(), Color::srgb(0.85, 0.25, 0.2), Transform::from_xyz(-1.0, 0.75, 0.0));
    spawn(Cuboid::from_length(1.2).into(), Color::srgb(0.2, 0.45, 0.85), turned);
    spawn(Torus::new(0.25, 0.6).into(), Color::srgb(0.9, 0.7, 0.2), Transform::from_xyz(0.2, 0.18, 1.4));
    let sun = DirectionalLight { illuminance: 4000.0, shadow_maps_enabled: true, ..default() };
    commands.spawn((sun, Transform::from_xyz(-2.0, 4.0, 3.0).looking_at(Vec3::ZERO, Vec3::Y)));
    commands.insert_resource(ClearColor(Color::srgb(0.5, 0.62, 0.75)));
}

fn split_window(window: Single<&Window>, mut cameras: Query<&mut Camera>) {
    let physical_size = (window.physical_size() / uvec2(2, 1)).max(UVec2::ONE);
    for mut camera in &mut cameras {
        let physical_position = uvec2(camera.order as u32 * physical_size.x, 0);
        camera.viewport = Some(Viewport { physical_position, physical_size, ..default() });
    }
}

fn take_screenshot(
    mut commands: Commands,
    path: Res<ScreenshotPath>,
    (status, denoiser, assets): (Single<&ModelStatus>, Res<Denoiser>, Res<AssetServer>),
) {
    if matches!(*status, ModelStatus::Failed(_)) || assets.load_state(&denoiser.0).is_failed() {
        commands.write_message(AppExit::error());
    } else if **status == ModelStatus::Running {
        let exit = |_: On<ScreenshotCaptured>, mut commands: Commands| {
            commands.write_message(AppExit::Success);
        };
        commands.spawn(Screenshot::primary_window()).observe(save_to_disk(path.0.clone())).observe(exit);
        commands.remove_resource::<ScreenshotPath>();
    }
}
