//! Runs models with known effects in a real window, and compares screenshots with and without them.

mod log;
mod remote;

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bevy::anti_alias::fxaa::Fxaa;
use bevy::camera::{CompositingSpace, Hdr, Viewport};
use bevy::core_pipeline::tonemapping::{DebandDither, Tonemapping};
use bevy::prelude::*;
use bevy_autoenc::autoenc::embed::{Budget, Transfer};
use bevy_autoenc::autoenc::{Array, Layer, Model, Recipe, Shape};
use bevy_autoenc::{AutoencPlugin, CameraModel, ModelStatus};
use remote::{Remote, until};

/// In 8-bit levels: one rounding on the way in and one on the way out.
const TOLERANCE: f32 = 2.0;

macro_rules! named {
    ($($test:ident),* $(,)?) => { [$((stringify!($test), $test as fn(&Remote, &Path))),*] };
}

fn main() {
    let tests = named![
        every_kind_of_camera_shows_the_model_srgb_levels,
        linear_and_log_models_see_light_before_tone_mapping,
        the_model_follows_a_resize_and_goes_when_removed,
        a_resize_during_an_upload_is_no_error,
        viewports_have_their_own_models_and_leave_the_rest,
        a_small_budget_spreads_a_picture_over_frames,
        steady_frames_create_nothing,
        a_changed_file_is_loaded_again,
        a_model_that_does_not_fit_logs_one_error,
    ];
    let filter = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    let folder = tempfile::tempdir().unwrap();
    remote::drive(folder.path(), |app| {
        app.run(spawn_scene);
        // Looking for adapters may log errors about drivers that are not used.
        log::take_errors();
        for (name, test) in tests.into_iter().filter(|(name, _)| name.contains(&filter)) {
            println!("{name}");
            test(app, folder.path());
            assert_eq!(log::take_errors(), [""; 0]);
            app.run(despawn_cameras);
            app.resize(96, 64);
        }
    });
    // A server has no renderer.
    App::new().add_plugins((MinimalPlugins, AssetPlugin::default(), AutoencPlugin)).update();
}

/// Tiles of many colours, so that a shifted or mirrored picture differs.
fn spawn_scene(world: &mut World) {
    world.insert_resource(ClearColor(Color::srgb(0.2, 0.4, 0.7)));
    let tile = world.add_asset::<Mesh>(Rectangle::from_length(0.8));
    for index in 0..12 {
        let (column, row) = ((index % 4) as f32, (index / 4) as f32);
        let base_color = Color::srgb(0.1 + 0.25 * column, 0.9 - 0.35 * row, 0.3);
        let paint = world.add_asset::<StandardMaterial>(StandardMaterial { base_color, unlit: true, ..default() });
        world.spawn((Mesh3d(tile.clone()), MeshMaterial3d(paint), Transform::from_xyz(column - 1.5, row - 1.0, -4.0)));
    }
}

fn despawn_cameras(world: &mut World) {
    let cameras = Vec::from_iter(world.query_filtered::<Entity, With<Camera>>().iter(world));
    cameras.into_iter().for_each(|camera| _ = world.despawn(camera));
}

fn camera_3d() -> impl Bundle {
    (Camera3d::default(), Tonemapping::Reinhard, DebandDither::Disabled)
}

/// `gain * x + bias` in each of `channels`.
fn affine(channels: usize, gain: f32, bias: f32) -> Model {
    let recipe = Recipe::new([Layer::conv(channels, 1)]).with_decoder([Layer::conv(channels, 1)]);
    let model = Model::new(recipe, Shape::image(channels, 8, 8)).unwrap();
    let weights = model.weights().iter().map(|(name, array)| {
        let (gain, bias) = if name.starts_with("decoder") { (gain, bias) } else { (1.0, 0.0) };
        let diagonal = (0..channels * channels).map(|at| if at % (channels + 1) == 0 { gain } else { 0.0 });
        let values = if name.ends_with("bias") { vec![bias; channels] } else { diagonal.collect() };
        (name.clone(), Array::new(array.dims(), values).unwrap())
    });
    model.with_weights(weights.collect()).unwrap()
}

fn settings(app: &Remote, model: Model) -> CameraModel {
    CameraModel::new(app.run(|world| world.add_asset(model)))
}

fn inverter(app: &Remote) -> CameraModel {
    settings(app, affine(3, -1.0, 1.0))
}

#[track_caller]
fn start(app: &Remote, camera: Entity, settings: CameraModel) {
    app.insert(camera, settings);
    assert_eq!(app.settle(camera), ModelStatus::Running);
}

/// The largest difference, in 8-bit levels, between `shown` and what `effect` makes of `plain`'s sRGB levels.
fn difference(shown: &Image, plain: &Image, effect: impl Fn(UVec2, Vec3) -> Vec3) -> f32 {
    assert_eq!(shown.size(), plain.size());
    let levels = |image: &Image, at: UVec2| image.get_color_at(at.x, at.y).unwrap().to_srgba().to_vec3();
    let pixels = (0..plain.height()).flat_map(|y| (0..plain.width()).map(move |x| uvec2(x, y)));
    pixels.map(|at| 255.0 * (levels(shown, at) - effect(at, levels(plain, at))).abs().max_element()).fold(0.0, f32::max)
}

#[track_caller]
fn assert_shows(shown: &Image, plain: &Image, effect: impl Fn(UVec2, Vec3) -> Vec3) {
    let difference = difference(shown, plain, effect);
    assert!(difference <= TOLERANCE, "a pixel is off by {difference} levels");
}

fn inverted(_: UVec2, levels: Vec3) -> Vec3 {
    1.0 - levels
}

fn unchanged(_: UVec2, levels: Vec3) -> Vec3 {
    levels
}

fn every_kind_of_camera_shows_the_model_srgb_levels(app: &Remote, _: &Path) {
    fn check(app: &Remote, kind: &str, camera: impl Bundle) {
        println!("  {kind}");
        let camera = app.spawn(camera);
        let plain = app.screenshot();
        start(app, camera, settings(app, affine(3, -0.5, 0.75)));
        assert_shows(&app.screenshot(), &plain, |_, levels| 0.75 - 0.5 * levels);
        app.run(move |world| world.despawn(camera));
    }
    let glare = Camera { clear_color: Color::linear_rgb(4.0, 0.5, 0.1).into(), ..default() };
    check(app, "3D", camera_3d());
    check(app, "3D, HDR", (camera_3d(), Hdr));
    check(app, "3D, HDR, no MSAA", (camera_3d(), Hdr, Msaa::Off));
    check(app, "2D", Camera2d);
    check(app, "2D, HDR, no tone mapping", (Camera2d, Hdr, glare));
    check(app, "2D, sRGB compositing", (Camera2d, CompositingSpace::Srgb));
    // FXAA treats edges by their brightness, so here it gets a picture without any.
    check(app, "3D, FXAA", (camera_3d(), Hdr, Fxaa::default(), Transform::default().looking_to(Vec3::Z, Vec3::Y)));
}

fn linear_and_log_models_see_light_before_tone_mapping(app: &Remote, _: &Path) {
    let camera = app.spawn((Camera2d, Hdr, Tonemapping::Reinhard, DebandDither::Disabled));
    let lit = |light: f32| {
        let clear_color = Color::linear_rgb(light, light, light).into();
        app.run(move |world| world.get_mut::<Camera>(camera).unwrap().clear_color = clear_color);
        app.screenshot()
    };
    let dim = lit(2.0);
    assert!(difference(&lit(8.0), &dim, unchanged) > 10.0 * TOLERANCE);
    // 2 is a quarter of 8, and ln(1 + 2) half of ln(1 + 8).
    for (transfer, gain) in [(Transfer::Linear, 0.25), (Transfer::Log, 0.5)] {
        start(app, camera, CameraModel { transfer: Some(transfer), ..settings(app, affine(3, gain, 0.0)) });
        assert_shows(&app.screenshot(), &dim, unchanged);
    }
    app.insert(camera, CompositingSpace::Oklab);
    assert!(matches!(app.settle(camera), ModelStatus::Failed(reason) if reason.contains("not Oklab")));
    assert_eq!(log::take_errors().len(), 1);
}

fn the_model_follows_a_resize_and_goes_when_removed(app: &Remote, _: &Path) {
    let camera = app.spawn(camera_3d());
    start(app, camera, inverter(app));
    (0..30).for_each(|step| app.resize(102 + step, 48 + step));
    assert_eq!(app.settle(camera), ModelStatus::Running);
    let shown = app.screenshot();
    assert_eq!(shown.size(), uvec2(131, 77));
    app.run(move |world| _ = world.entity_mut(camera).remove::<CameraModel>());
    assert_shows(&shown, &app.screenshot(), inverted);
    assert!(app.run(move |world| world.get::<ModelStatus>(camera).is_none()));
}

/// wgpu cannot configure a surface while another thread submits, and Bevy would log that and quit.
fn a_resize_during_an_upload_is_no_error(app: &Remote, _: &Path) {
    // Of many sizes, so that their uploads end at different times in the next few frames.
    let wide = |width| Recipe::new([Layer::conv(width, 1), Layer::conv(width, 1)]).with_decoder([Layer::conv(3, 1)]);
    let models = [400, 600, 800, 1000, 1200, 1400].map(|width| Model::new(wide(width), Shape::image(3, 8, 8)).unwrap());
    let budget = Budget { flops: 100_000_000, ..default() };
    remote::LAGS.store(true, Relaxed);
    for round in 0..3 {
        let models = models.clone();
        app.run(move |world| {
            for (order, model) in (10 * round..).zip(models) {
                let settings = CameraModel { budget, ..CameraModel::new(world.add_asset(model)) };
                world.spawn((Camera2d, Camera { order, ..default() }, settings));
            }
        });
        (0..10).for_each(|step| app.resize(100 + step, 64));
        app.run(despawn_cameras);
    }
    remote::LAGS.store(false, Relaxed);
}

fn viewports_have_their_own_models_and_leave_the_rest(app: &Remote, _: &Path) {
    let rects = [URect::new(3, 5, 40, 30), URect::new(50, 20, 95, 61), URect::new(3, 34, 40, 59)];
    app.spawn(camera_3d());
    let cameras = [0, 1, 2].map(|index| {
        let viewport =
            Viewport { physical_position: rects[index].min, physical_size: rects[index].size(), ..default() };
        let clear_color = ClearColorConfig::None;
        app.spawn((
            camera_3d(),
            Camera { order: 1 + index as isize, viewport: Some(viewport), clear_color, ..default() },
        ))
    });
    // Like a camera for the UI, this one shows all that the others left in their shared texture.
    let away = Transform::default().looking_to(Vec3::Z, Vec3::Y);
    app.spawn((camera_3d(), away, Camera { order: 9, clear_color: ClearColorConfig::None, ..default() }));
    // Each of the two that share a model is halfway through a picture while the other works.
    let (plain, budget) = (app.screenshot(), Budget { flops: 8000, ..default() });
    let shared = CameraModel { budget, ..inverter(app) };
    start(app, cameras[0], shared.clone());
    start(app, cameras[1], shared);
    start(app, cameras[2], settings(app, affine(3, 0.5, 0.0)));
    assert_shows(&app.screenshot(), &plain, |at, levels| {
        match rects.iter().position(|rect| at.cmpge(rect.min).all() && at.cmplt(rect.max).all()) {
            Some(0 | 1) => 1.0 - levels,
            Some(_) => 0.5 * levels,
            None => levels,
        }
    });
}

fn a_small_budget_spreads_a_picture_over_frames(app: &Remote, _: &Path) {
    let camera = app.spawn(camera_3d());
    let plain = app.screenshot();
    // A pixel takes 36 operations, so the picture takes at least 96 frames.
    app.insert(camera, CameraModel { budget: Budget { flops: 36 * 64, ..default() }, ..inverter(app) });
    app.skip(40);
    assert_shows(&app.screenshot(), &plain, unchanged);
    assert_eq!(app.settle(camera), ModelStatus::Running);
    assert_shows(&app.screenshot(), &plain, inverted);
}

fn steady_frames_create_nothing(app: &Remote, _: &Path) {
    let created_in_a_frame = || {
        app.skip(30);
        let frames = log::CREATED.lock().unwrap();
        frames.iter().rev().skip(1).take(20).max().copied().unwrap()
    };
    // Tone mapping swaps the main textures once, so they alternate from frame to frame.
    let camera = app.spawn((camera_3d(), Hdr));
    let by_bevy = created_in_a_frame();
    assert!(by_bevy > 0, "wgpu's calls are not being counted");
    start(app, camera, inverter(app));
    assert_eq!(created_in_a_frame(), by_bevy);
}

fn a_changed_file_is_loaded_again(app: &Remote, assets: &Path) {
    let save = |model: Model| std::fs::write(assets.join("model.safetensors"), model.to_bytes()).unwrap();
    let camera = app.spawn(camera_3d());
    let plain = app.screenshot();
    save(affine(3, -1.0, 1.0));
    start(app, camera, CameraModel::new(app.run(|world| world.load_asset("model.safetensors"))));
    assert_shows(&app.screenshot(), &plain, inverted);
    save(affine(3, 0.5, 0.0));
    until("the new model shows", || difference(&app.screenshot(), &plain, |_, levels| 0.5 * levels) <= TOLERANCE);
}

fn a_model_that_does_not_fit_logs_one_error(app: &Remote, _: &Path) {
    let camera = app.spawn(camera_3d());
    let plain = app.screenshot();
    start(app, camera, inverter(app));
    app.insert(camera, settings(app, affine(9, -1.0, 1.0)));
    for width in [120, 96] {
        assert!(matches!(app.settle(camera), ModelStatus::Failed(reason) if reason.contains("the model has 9")));
        app.resize(width, 64);
        // Long enough for another try, which leaves the status as it is.
        std::thread::sleep(Duration::from_secs(1));
    }
    assert_shows(&app.screenshot(), &plain, unchanged);
    let errors = log::take_errors();
    assert!(matches!(&errors[..], [error] if error.contains("the model has 9")), "{errors:?}");
    start(app, camera, inverter(app));
    assert_shows(&app.screenshot(), &plain, inverted);
}
