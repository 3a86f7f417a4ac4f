//! Makes bindings on other threads.

use std::sync::Arc;
use std::time::Duration;

use autoenc::Gpu;
use autoenc::embed::Background;
use bevy::prelude::*;

use crate::binding::{Binding, Request};

/// Each job holds a clone until it ends, even if its camera goes first.
#[derive(Resource)]
pub(crate) struct Binder(Arc<Gpu>);

impl Binder {
    pub fn new(gpu: Gpu) -> Self {
        Self(Arc::new(gpu))
    }

    pub fn start(&self, request: Request) -> Background<Binding> {
        let gpu = self.0.clone();
        Background::start(&self.0, move || Binding::new(&gpu, &request))
    }

    /// Jobs submit their uploads. If one does so while a window's surface is being configured, wgpu fails and Bevy quits.
    pub fn wait(&self) {
        while Arc::strong_count(&self.0) > 1 {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

/// The process must not exit while a job is inside the driver.
impl Drop for Binder {
    fn drop(&mut self) {
        self.wait();
    }
}
