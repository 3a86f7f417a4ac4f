//! Drives a running application from another thread, so that a test reads from top to bottom.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Sender, TryRecvError, channel};
use std::time::{Duration, Instant};

use bevy::platform::cell::SyncCell;
use bevy::prelude::*;
use bevy::render::render_resource::{BufferDescriptor, BufferUsages};
use bevy::render::renderer::{RenderDevice, RenderQueue};
use bevy::render::view::screenshot::{Screenshot, ScreenshotCaptured};
use bevy::render::{Render, RenderApp, RenderPlugin, RenderSystems};
use bevy_autoenc::{AutoencPlugin, ModelStatus};

use crate::log;

const PATIENCE: Duration = Duration::from_secs(120);

/// Whether the device is still busy when a frame begins, as a real GPU is. A software driver finishes before it presents.
pub static LAGS: AtomicBool = AtomicBool::new(false);

type Job = Box<dyn FnOnce(&mut World) + Send>;

pub struct Remote(Sender<Job>);

/// Runs an application on this thread, as windows require, and `script` on another.
pub fn drive(assets: &Path, script: impl FnOnce(&Remote) + Send) {
    let (sender, jobs) = channel::<Job>();
    let window = Window { resolution: (96, 64).into(), ..default() };
    let plugins = DefaultPlugins
        .set(log::plugin())
        .set(WindowPlugin { primary_window: Some(window), ..default() })
        .set(RenderPlugin { synchronous_pipeline_compilation: true, ..default() })
        .set(AssetPlugin { file_path: assets.to_str().unwrap().into(), ..default() });
    let mut app = App::new();
    app.add_plugins((plugins, AutoencPlugin));
    let mut jobs = SyncCell::new(jobs);
    app.add_systems(Update, move |world: &mut World| match jobs.get().try_recv() {
        Ok(job) => job(world),
        Err(TryRecvError::Disconnected) => drop(world.write_message(AppExit::Success)),
        Err(_) => {}
    });
    app.sub_app_mut(RenderApp).add_systems(Render, (log::start_frame, lag).after(RenderSystems::Render));
    std::thread::scope(|scope| {
        scope.spawn(move || script(&Remote(sender)));
        assert_eq!(app.run(), AppExit::Success);
    });
}

fn lag(device: Res<RenderDevice>, queue: Res<RenderQueue>) {
    if LAGS.load(Ordering::Relaxed) {
        let usage = BufferUsages::COPY_DST;
        let buffer =
            device.create_buffer(&BufferDescriptor { label: None, size: 32 << 20, usage, mapped_at_creation: false });
        let mut encoder = device.create_command_encoder(&default());
        (0..20).for_each(|_| encoder.clear_buffer(&buffer, 0, None));
        queue.submit([encoder.finish()]);
    }
}

impl Remote {
    /// Runs `job` in the next frame.
    pub fn run<T: Send + 'static>(&self, job: impl FnOnce(&mut World) -> T + Send + 'static) -> T {
        let (sender, result) = channel();
        self.0.send(Box::new(move |world| sender.send(job(world)).unwrap())).unwrap();
        result.recv_timeout(PATIENCE).unwrap()
    }

    pub fn spawn(&self, bundle: impl Bundle) -> Entity {
        self.run(|world| world.spawn(bundle).id())
    }

    pub fn insert(&self, entity: Entity, bundle: impl Bundle) {
        self.run(move |world| _ = world.entity_mut(entity).insert(bundle));
    }

    pub fn skip(&self, frames: usize) {
        (0..frames).for_each(|_| self.run(|_| ()));
    }

    pub fn resize(&self, width: u32, height: u32) {
        self.run(move |world| {
            world.query::<&mut Window>().single_mut(world).unwrap().resolution.set_physical_resolution(width, height);
        });
    }

    /// The camera's status, once the last change has reached it and it has stopped waiting.
    pub fn settle(&self, camera: Entity) -> ModelStatus {
        self.skip(5);
        let mut status = ModelStatus::Waiting;
        until("the model settles", || {
            status = self.run(move |world| world.get::<ModelStatus>(camera).unwrap().clone());
            status != ModelStatus::Waiting
        });
        status
    }

    pub fn screenshot(&self) -> Image {
        let (sender, image) = channel();
        let send = move |captured: On<ScreenshotCaptured>| sender.send(captured.image.clone()).unwrap();
        self.skip(5);
        self.run(|world| _ = world.spawn(Screenshot::primary_window()).observe(send));
        image.recv_timeout(PATIENCE).unwrap()
    }
}

pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
    }
}
