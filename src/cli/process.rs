//! The process's environment and signals.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Once};

use signal_hook::consts::signal;
use signal_hook::flag;

/// The exit status that shells give a command ended by Ctrl-C.
pub const INTERRUPTED: u8 = 130;

static STOP: AtomicBool = AtomicBool::new(false);

/// The environment variable and its value that keep drivers quiet while a device is opened, if one is needed.
pub fn quieting_variable() -> Option<[&'static str; 2]> {
    // Drivers look for a Wayland display, and print an error if they have neither a folder nor a full path for it.
    let has_neither = ["XDG_RUNTIME_DIR", "WAYLAND_DISPLAY"].map(std::env::var_os) == [None, None];
    (cfg!(target_os = "linux") && has_neither).then_some(["WAYLAND_DISPLAY", "/dev/null"])
}

/// Keeps drivers quiet, and turns a file size limit into an error like a full disk's.
///
/// # Safety
///
/// No other thread may be running.
pub unsafe fn prepare() {
    if let Some([name, value]) = quieting_variable() {
        // SAFETY: the caller promises that no other thread can read the environment.
        unsafe { std::env::set_var(name, value) };
    }
    #[cfg(unix)]
    flag::register(signal::SIGXFSZ, Arc::new(AtomicBool::new(false))).ok();
}

/// Ends the process without running the drivers' exit handlers, which can crash while another thread is in a driver.
pub fn end_at_once(has_succeeded: bool) -> ! {
    // Standard output is flushed at each line's end.
    signal_hook::low_level::exit((!has_succeeded).into())
}

/// Whether Ctrl-C, a hang-up or a request to terminate has come. Until this is first asked, each ends the process at once.
pub fn stop_requested() -> bool {
    static CATCH: Once = Once::new();
    // A signal that cannot be caught goes on ending the process.
    CATCH.call_once(|| drop(catch_stop_signals()));
    STOP.load(Ordering::Relaxed)
}

fn catch_stop_signals() -> std::io::Result<()> {
    for signal in [signal::SIGINT, signal::SIGTERM] {
        // Actions run in this order, so it is the second Ctrl-C that ends the process at once.
        let has_come = Arc::new(AtomicBool::new(false));
        flag::register_conditional_default(signal, has_come.clone())?;
        flag::register(signal, has_come)?;
        flag::register(signal, &STOP)?;
    }
    // A closing terminal may hang up twice, so the second time is no more urgent.
    #[cfg(unix)]
    if !is_under_nohup() {
        flag::register(signal::SIGHUP, &STOP)?;
    }
    Ok(())
}

/// signal-hook cannot tell whether a signal is ignored.
#[cfg(unix)]
fn is_under_nohup() -> bool {
    // SAFETY: zeros are a valid `sigaction`, which the call only fills in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal::SIGHUP, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}
