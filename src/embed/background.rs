//! Uploading, compiling and binding off a host's frame loop.

use std::thread::JoinHandle;

use crate::gpu::Gpu;
use crate::{Error, Result};

/// Work that runs on a thread of its own, such as [`Autoencoder::new`](crate::Autoencoder::new) and a `bind_` method.
///
/// OpenGL cannot compile beside other work, and a browser compiles in the background by itself. On those, the work is
/// done at once.
///
/// Dropping it waits for the work, since a process that exits while a driver compiles may crash.
#[derive(Debug)]
pub struct Background<T> {
    thread: Option<JoinHandle<Result<T>>>,
    result: Option<Result<T>>,
}

impl<T: Send + 'static> Background<T> {
    /// Starts `work`, which uses `gpu`.
    pub fn start(gpu: &Gpu, work: impl FnOnce() -> Result<T> + Send + 'static) -> Self {
        if cfg!(target_family = "wasm") || gpu.is_opengl() {
            return Self { thread: None, result: Some(work()) };
        }
        match std::thread::Builder::new().name("autoenc".to_owned()).spawn(work) {
            Ok(thread) => Self { thread: Some(thread), result: None },
            Err(error) => {
                Self { thread: None, result: Some(Err(Error::Limit(format!("no thread can start: {error}")))) }
            }
        }
    }

    /// The result, in the first call after the work is done. It never waits.
    pub fn take(&mut self) -> Option<Result<T>> {
        let joined = self.thread.take_if(|thread| thread.is_finished()).map(JoinHandle::join);
        let crashed = |_| Err(Error::Device("the work in the background crashed".to_owned()));
        joined.map(|joined| joined.unwrap_or_else(crashed)).or_else(|| self.result.take())
    }
}

impl<T> Drop for Background<T> {
    fn drop(&mut self) {
        self.thread.take().map(JoinHandle::join);
    }
}
