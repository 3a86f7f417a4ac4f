//! Freeing buffers in a browser, where a dropped one keeps its memory until the garbage collector next runs.

use std::sync::atomic::Ordering;

use super::Gpu;

/// Destroys its buffer when it is dropped.
#[derive(Debug)]
pub(super) struct Destroyer(wgpu::Buffer);

impl Drop for Destroyer {
    fn drop(&mut self) {
        self.0.destroy();
    }
}

impl Gpu {
    /// From now on, frees each new buffer as soon as the engine is done with it.
    ///
    /// The caller must then submit what it records, and stop using any `wgpu::Buffer` that it was given, before it
    /// drops their owner.
    pub fn destroy_dropped_buffers(&self) {
        self.shared.destroys_buffers.store(true, Ordering::Relaxed);
    }

    pub(super) fn destroyer(&self, buffer: &wgpu::Buffer) -> Option<Destroyer> {
        self.shared.destroys_buffers.load(Ordering::Relaxed).then(|| Destroyer(buffer.clone()))
    }
}
