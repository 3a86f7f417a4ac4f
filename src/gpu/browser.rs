//! What differs in a browser: it reports an error only some time after the call that caused it.
//!
//! By then other work may rest on what failed, such as weights that never arrived. So the first error stays, and fails
//! all later work on this [`Gpu`]. A read-back counts as done only once every earlier call has been answered for.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use wasm_bindgen_futures::js_sys::Promise;
use wasm_bindgen_futures::wasm_bindgen::JsValue;
use wasm_bindgen_futures::{JsFuture, future_to_promise};
use wgpu::ErrorFilter::{OutOfMemory, Validation};

use super::{Gpu, lost};
use crate::{Error, Result};

#[derive(Default)]
pub(super) struct LateErrors {
    first: Arc<OnceLock<String>>,
    /// Settles when all the answers so far have come.
    answered: Mutex<Option<Promise>>,
}

impl LateErrors {
    fn in_turn(&self, step: impl Future<Output = ()> + 'static) {
        let mut answered = self.answered.lock().unwrap_or_else(PoisonError::into_inner);
        let earlier = answered.take().map(JsFuture::from);
        *answered = Some(future_to_promise(async move {
            if let Some(earlier) = earlier {
                earlier.await?;
            }
            step.await;
            Ok(JsValue::UNDEFINED)
        }));
    }

    fn check(&self) -> Result<()> {
        self.first.get().map_or(Ok(()), |message| Err(Error::Device(message.clone())))
    }
}

impl Gpu {
    /// Keeps the errors that `action` causes for a later call, and gives one that an earlier call caused.
    pub(crate) fn guarded<T>(&self, doing: &str, action: impl FnOnce() -> T) -> Result<T> {
        // wgpu panics on an internal error. That leaves its pipeline invalid, and so shows when it is used.
        let [validation, memory] = [Validation, OutOfMemory].map(|filter| self.device().push_error_scope(filter));
        let result = action();
        let (late, answers) = (&self.shared.late_errors, [memory.pop(), validation.pop()]);
        let (first, doing) = (late.first.clone(), doing.to_owned());
        late.in_turn(async move {
            for answer in answers {
                let Some(error) = answer.await else { continue };
                first.get_or_init(|| match error {
                    wgpu::Error::OutOfMemory { .. } => format!(
                        "the device ran out of memory while {doing}; open it again with a memory limit, or use a \
                         smaller model or smaller images"
                    ),
                    _ => format!("the device failed while {doing}, and must be opened again: {error}"),
                });
            }
        });
        late.check().map(|()| result)
    }

    /// Makes a mapping's `callback` wait until the errors of all earlier calls are known.
    pub(crate) fn once_checked<F: FnOnce(bool) + Send + 'static>(&self, callback: F) -> impl FnOnce(bool) + use<F> {
        let gpu = self.clone();
        move |is_good| gpu.shared.late_errors.in_turn(async move { callback(is_good) })
    }

    /// Why a mapping failed.
    pub(crate) fn failure(&self) -> Error {
        self.shared.late_errors.check().err().unwrap_or_else(lost)
    }
}
