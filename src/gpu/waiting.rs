//! Waiting for the device, in a future or by blocking.
//!
//! A browser calls back by itself. Elsewhere something must poll the device: the caller's thread if that blocks
//! anyway, and otherwise a thread that lasts as long as the wait, so that any executor will do.

use std::cell::Cell;
use std::future::poll_fn;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Waker};
use std::time::Duration;

use super::Gpu;
use crate::{Error, Result};

thread_local! {
    static IS_BLOCKING: Cell<bool> = const { Cell::new(false) };
}

/// Refuses in a browser, where nothing finishes until the caller has returned.
pub(crate) fn check_may_block() -> Result<()> {
    if cfg!(target_family = "wasm") {
        return Err(Error::Device(
            "this call would block, which a browser does not allow; use its `_async` form, or `Readback::receive`"
                .into(),
        ));
    }
    Ok(())
}

/// Runs a future of this module's waits on the calling thread.
pub(crate) fn block_on<T>(future: impl Future<Output = Result<T>>) -> Result<T> {
    check_may_block()?;
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_BLOCKING.set(self.0);
        }
    }
    let _restore = Restore(IS_BLOCKING.replace(true));
    pollster::block_on(future)
}

/// Counts the callbacks that the device still owes.
#[derive(Clone, Default)]
pub(super) struct Callbacks(Arc<(Mutex<State>, Condvar)>);

#[derive(Default)]
struct State {
    owed: usize,
    has_failed: bool,
    waker: Option<Waker>,
}

impl State {
    fn is_over(&self) -> bool {
        self.owed == 0 || self.has_failed
    }
}

impl Callbacks {
    /// One more to wait for. It takes whether all went well.
    pub fn expect(&self) -> impl FnOnce(bool) + Send + use<> {
        self.state().owed += 1;
        let own = self.clone();
        move |is_good| {
            own.update(|state| {
                state.owed -= 1;
                state.has_failed |= !is_good;
            })
        }
    }

    /// Waits for all of them and for any `submission`, but not for commands submitted later.
    pub async fn wait(&self, gpu: &Gpu, submission: Option<wgpu::SubmissionIndex>) -> Result<()> {
        if cfg!(not(target_family = "wasm")) && !self.state().is_over() {
            let (own, gpu) = (self.clone(), gpu.clone());
            let drive = move || {
                if own.drive(&gpu, submission).is_err() {
                    own.update(|state| state.has_failed = true);
                }
            };
            if IS_BLOCKING.get() || std::thread::Builder::new().spawn(drive.clone()).is_err() {
                drive();
            }
        }
        poll_fn(|context| {
            let mut state = self.state();
            if !state.is_over() {
                state.waker = Some(context.waker().clone());
                return Poll::Pending;
            }
            Poll::Ready(if state.has_failed { Err(gpu.failure()) } else { Ok(()) })
        })
        .await
    }

    fn drive(&self, gpu: &Gpu, submission: Option<wgpu::SubmissionIndex>) -> Result<()> {
        if submission.is_some() {
            gpu.poll(wgpu::PollType::Wait { submission_index: submission, timeout: None })?;
        }
        loop {
            gpu.poll(wgpu::PollType::Poll)?;
            // Another thread's poll may be the one that runs the callbacks.
            let waited = self.0.1.wait_timeout_while(self.state(), Duration::from_millis(1), |state| !state.is_over());
            if waited.unwrap_or_else(PoisonError::into_inner).0.is_over() {
                return Ok(());
            }
        }
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state();
        change(&mut state);
        let waker = state.waker.take();
        drop(state);
        self.0.1.notify_all();
        if let Some(waker) = waker {
            waker.wake();
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
