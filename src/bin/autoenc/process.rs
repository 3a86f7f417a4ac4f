//! The process's environment and signals.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

/// The exit status that shells give a command ended by Ctrl-C.
pub const INTERRUPTED: u8 = 130;

static STOP: AtomicBool = AtomicBool::new(false);

/// Keeps drivers quiet, and turns a file size limit into an error like a full disk's.
///
/// # Safety
///
/// No other thread may be running.
pub unsafe fn prepare() {
    // Drivers look for a Wayland display, and print an error if they have neither a folder nor a full path for it.
    if cfg!(target_os = "linux") && ["XDG_RUNTIME_DIR", "WAYLAND_DISPLAY"].map(std::env::var_os) == [None, None] {
        // SAFETY: the caller promises that no other thread can read the environment.
        unsafe { std::env::set_var("WAYLAND_DISPLAY", "/dev/null") };
    }
    #[cfg(unix)]
    // SAFETY: ignoring a signal runs no code.
    unsafe {
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
    }
}

/// Whether Ctrl-C or a request to terminate has come. Until this is first asked, either ends the process at once.
pub fn stop_requested() -> bool {
    static CATCH: Once = Once::new();
    CATCH.call_once(|| {
        for signal in [libc::SIGINT, libc::SIGTERM] {
            // SAFETY: the handler only stores to an atomic and calls `signal`, both of which a handler may do.
            unsafe { libc::signal(signal, request_stop as extern "C" fn(_) as libc::sighandler_t) };
        }
    });
    STOP.load(Ordering::Relaxed)
}

extern "C" fn request_stop(signal: libc::c_int) {
    STOP.store(true, Ordering::Relaxed);
    // SAFETY: restoring the default runs no code. A second Ctrl-C then ends the process at once.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}
