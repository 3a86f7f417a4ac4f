//! Panics as ordinary errors.

use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, PoisonError};

/// Where in the source the latest panic was.
static PLACE: Mutex<String> = Mutex::new(String::new());

/// Keeps Rust from printing panics. The library catches some, such as a decoder's, and reports them as errors.
pub fn silence() {
    panic::set_hook(Box::new(|info| {
        let place = info.location().map(|place| format!(" at {place}"));
        *PLACE.lock().unwrap_or_else(PoisonError::into_inner) = place.unwrap_or_default();
    }));
}

/// The result of `work`, or a message on the panic that ended it.
pub fn catch<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|payload| {
        let cause = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        let place = PLACE.lock().unwrap_or_else(PoisonError::into_inner);
        format!("a bug in autoenc stopped the command{place}: {}", cause.unwrap_or("the cause is unknown"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_panic_that_nothing_else_catches_is_reported() {
        silence();
        let handled = catch(|| panic::catch_unwind(|| panic!("in a decoder")).is_err());
        let unhandled: Result<(), _> = catch(|| panic!("row {}", line!()));
        drop(panic::take_hook());
        assert_eq!(handled, Ok(true));
        let message = unhandled.unwrap_err();
        assert!(message.contains("panics.rs:") && message.contains(": row "), "{message}");
    }
}
