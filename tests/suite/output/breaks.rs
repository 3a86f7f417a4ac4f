//! What is left after a signal.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::thread::sleep;
use std::time::Duration;

use super::{hidden, with_models};
use crate::command::breaks::{on_hang_up, send};
use crate::run::folder::{Folder, plane};

/// Enough rows for the writing to be caught in its course.
const MANY: usize = 50_000;

/// Sends `signal` to a `reconstruct` while it writes `out.csv`. One that outpaces that is begun again.
fn signalled(folder: &Folder, signal: libc::c_int, hang_up: libc::sighandler_t) -> ExitStatus {
    folder.write_rows("many.npy", &plane(MANY, 0.0, 0));
    let staged = || folder.path(".out.csv.autoenc-part").metadata().map_or(0, |found| found.len());
    for _ in 0..20 {
        let mut command = folder.command("reconstruct m many.npy --out out.csv --quiet");
        let mut child = on_hang_up(&mut command, hang_up).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        while child.try_wait().unwrap().is_none() && staged() == 0 {
            sleep(Duration::from_millis(1));
        }
        if child.try_wait().unwrap().is_none() {
            send(&child, signal);
            let status = child.wait().unwrap();
            if !status.success() || hang_up == libc::SIG_IGN {
                return status;
            }
        }
        fs::remove_file(folder.path("out.csv")).unwrap();
    }
    panic!("the signal never stopped the command");
}

#[test]
fn a_rerun_clears_what_a_killed_command_left() {
    let folder = with_models();
    assert_eq!(signalled(&folder, libc::SIGKILL, libc::SIG_DFL).signal(), Some(libc::SIGKILL));
    assert!(!hidden(&folder, ".").is_empty() && !folder.path("out.csv").exists());
    folder.succeeds("reconstruct m t.csv --out out.csv");
    assert_eq!(hidden(&folder, "."), [""; 0]);
}

#[test]
fn a_rerun_clears_the_images_that_a_killed_command_left() {
    let folder = with_models();
    // Beside a folder that was not there yet, and then in it.
    for left in [&[".out"][..], &[".out", "out/.files"]] {
        for name in left {
            fs::create_dir_all(folder.path(&format!("{name}.autoenc-part/dark"))).unwrap();
            folder.write(&format!("{name}.autoenc-part/dark/10.png"), "half an image");
            folder.write(&format!("{name}.autoenc-lock"), "");
        }
        folder.succeeds("reconstruct p photos --out out --force");
        assert_eq!((hidden(&folder, "."), folder.list("out")), (vec![], vec!["dark".into(), "light".into()]));
    }
}

#[test]
fn a_hang_up_leaves_nothing_unless_it_is_ignored() {
    let folder = with_models();
    assert_eq!(signalled(&folder, libc::SIGHUP, libc::SIG_DFL).code(), Some(130));
    assert!(hidden(&folder, ".").is_empty() && !folder.path("out.csv").exists());
    assert!(signalled(&folder, libc::SIGHUP, libc::SIG_IGN).success());
    assert_eq!(folder.text("out.csv").lines().count(), 1 + MANY);
}
