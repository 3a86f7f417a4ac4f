//! What the application logs: its errors, and what wgpu makes on the device.

use std::fmt::Debug;
use std::sync::Mutex;

use bevy::log::tracing_subscriber::{Layer, layer::Context};
use bevy::log::{Level, LogPlugin, tracing};
use bevy::prelude::*;

static ERRORS: Mutex<Vec<String>> = Mutex::new(Vec::new());
/// wgpu's `create_` calls, frame by frame.
pub static CREATED: Mutex<Vec<usize>> = Mutex::new(Vec::new());

pub fn plugin() -> LogPlugin {
    let filter = "wgpu_core::device::global=trace".into();
    LogPlugin { level: Level::WARN, filter, fmt_layer: |_| Some(Box::new(Recorder)), ..default() }
}

pub fn take_errors() -> Vec<String> {
    std::mem::take(&mut ERRORS.lock().unwrap())
}

pub fn start_frame() {
    CREATED.lock().unwrap().push(0);
}

struct Recorder;

impl<S: tracing::Subscriber> Layer<S> for Recorder {
    fn on_event(&self, event: &tracing::Event, _: Context<S>) {
        let mut message = String::new();
        event.record(&mut |field: &tracing::field::Field, value: &dyn Debug| {
            if field.name() == "message" {
                message = format!("{value:?}");
            }
        });
        if *event.metadata().level() == Level::ERROR {
            eprintln!("logged: {message}");
            ERRORS.lock().unwrap().push(message);
            return;
        }
        // Bevy gives each pass an encoder of its own.
        let creates = message.contains("::create_") && !message.contains("create_command_encoder");
        if creates && let Some(count) = CREATED.lock().unwrap().last_mut() {
            *count += 1;
        }
    }
}
