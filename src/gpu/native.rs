//! Catching the errors of a native back end, which knows them at once. `browser.rs` has the same calls.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use super::{Gpu, lost};
use crate::{Error, Result};

impl Gpu {
    /// Turns the errors that wgpu raises during `action` into ours, before any handler sees them.
    pub(crate) fn guarded<T>(&self, doing: &str, action: impl FnOnce() -> T) -> Result<T> {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
        let [validation, internal, memory] =
            [Validation, Internal, OutOfMemory].map(|f| self.device().push_error_scope(f));
        let result = action();
        let errors = [memory, internal, validation].map(|scope| {
            match pin!(scope.pop()).poll(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(error) => error,
                Poll::Pending => None,
            }
        });
        match errors.into_iter().flatten().next() {
            None => Ok(result),
            Some(wgpu::Error::OutOfMemory { .. }) => Err(Error::OutOfMemory(format!(
                "the device ran out of memory while {doing}; close other programs that use it, or use a smaller model, \
                 smaller images or another adapter"
            ))),
            // Objects made on a lost device are invalid, and using them is what gets reported.
            Some(_) if self.is_lost() => Err(lost()),
            Some(error) => Err(Error::Device(format!("the device failed while {doing}: {error}"))),
        }
    }

    fn is_lost(&self) -> bool {
        let scope = self.device().push_error_scope(wgpu::ErrorFilter::Validation);
        let usage = wgpu::BufferUsages::MAP_READ;
        let probe = self.device().create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: 4,
            usage,
            mapped_at_creation: true,
        });
        let is_lost = probe.get_mapped_range(..).is_err();
        drop(scope);
        is_lost
    }

    /// A mapping's `callback`, which has no errors to wait for.
    pub(crate) fn once_checked<F: FnOnce(bool)>(&self, callback: F) -> F {
        callback
    }

    /// Why a mapping failed.
    pub(crate) fn failure(&self) -> Error {
        lost()
    }
}
