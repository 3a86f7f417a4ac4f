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

/// Ends the process without running the drivers' exit handlers, which can crash while another thread is in a driver.
pub fn end_at_once(has_succeeded: bool) -> ! {
    // SAFETY: it runs no code of this process. Standard output is flushed at each line's end.
    unsafe { libc::_exit((!has_succeeded).into()) }
}

/// Whether Ctrl-C, a hang-up or a request to terminate has come. Until this is first asked, each ends the process at once.
pub fn stop_requested() -> bool {
    static CATCH: Once = Once::new();
    CATCH.call_once(|| {
        for signal in [libc::SIGINT, libc::SIGTERM] {
            // SAFETY: the handler only stores to an atomic and calls `signal`, both of which a handler may do.
            unsafe { libc::signal(signal, request_stop as extern "C" fn(_) as libc::sighandler_t) };
        }
        #[cfg(unix)]
        catch_hang_up();
    });
    STOP.load(Ordering::Relaxed)
}

/// A closing terminal may hang up twice, so the second time is no more urgent. Under `nohup` it stays ignored.
#[cfg(unix)]
fn catch_hang_up() {
    extern "C" fn hang_up(_: libc::c_int) {
        STOP.store(true, Ordering::Relaxed);
    }

    // SAFETY: zeros are a valid `sigaction`, which the first call only fills in. The handler only stores to an atomic.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut action);
        if action.sa_sigaction != libc::SIG_IGN {
            libc::signal(libc::SIGHUP, hang_up as extern "C" fn(_) as libc::sighandler_t);
        }
    }
}

extern "C" fn request_stop(signal: libc::c_int) {
    STOP.store(true, Ordering::Relaxed);
    // SAFETY: restoring the default runs no code. A second Ctrl-C then ends the process at once.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}
