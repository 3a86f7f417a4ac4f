//! Real runs that are killed, interrupted or short of disk space, and then resumed.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Output, Stdio};
use std::thread::sleep;
use std::time::Duration;

use autoenc::Random;

use crate::run::folder::{Folder, assert_close, assert_has};

const TRAIN: &str = "train recipe.toml --data data.npy --set epochs=60 --no-reports --quiet";

fn with_unbroken_run() -> Folder {
    let folder = Folder::new();
    folder.succeeds(&format!("{TRAIN} --out unbroken.safetensors"));
    folder
}

/// The tests themselves may run under `nohup`, which a command would inherit.
pub fn on_hang_up(command: &mut Command, action: libc::sighandler_t) -> &mut Command {
    // SAFETY: `signal` may be called between `fork` and `exec`, and the default and ignoring run no code.
    unsafe {
        command.pre_exec(move || {
            libc::signal(libc::SIGHUP, action);
            Ok(())
        })
    }
}

/// Resumes the run, and calls `disturb` once it has saved `checkpoints` more. A run that outpaces that is begun again.
fn disturbed(folder: &Folder, checkpoints: usize, mut disturb: impl FnMut(&mut Child)) -> Output {
    for _ in 0..20 {
        let read = || std::fs::read(folder.path("broken.checkpoint")).ok();
        let (mut last, mut seen) = (read(), 0);
        let mut command = folder.command(&format!("{TRAIN} --out broken.safetensors --resume --checkpoint-every 0"));
        let mut child =
            on_hang_up(&mut command, libc::SIG_DFL).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        while child.try_wait().unwrap().is_none() {
            if seen == checkpoints {
                disturb(&mut child);
                break;
            }
            sleep(Duration::from_millis(1));
            let now = read();
            seen += usize::from(now != last);
            last = now;
        }
        let output = child.wait_with_output().unwrap();
        if !output.status.success() {
            return output;
        }
        folder.assert_same_run("unbroken", "broken");
        for name in ["broken.safetensors", "broken.checkpoint"] {
            std::fs::remove_file(folder.path(name)).unwrap();
        }
    }
    panic!("the run was never disturbed");
}

fn assert_resumes(folder: &Folder) {
    folder.succeeds(&format!("{TRAIN} --out broken.safetensors --resume"));
    folder.assert_same_run("unbroken", "broken");
    assert!(folder.list(".").iter().all(|name| !name.starts_with('.')), "{:?}", folder.list("."));
}

#[test]
fn a_run_killed_at_twelve_moments_ends_with_the_same_bits() {
    let (folder, mut random) = (with_unbroken_run(), Random::new(9, 0));
    for _ in 0..12 {
        let (checkpoints, delay) = (random.below(12), Duration::from_micros(random.below(8000) as u64));
        let output = disturbed(&folder, checkpoints, |child| {
            sleep(delay);
            child.kill().unwrap();
        });
        assert_eq!(output.status.signal(), Some(libc::SIGKILL), "{}", String::from_utf8_lossy(&output.stderr));
    }
    assert_resumes(&folder);
}

pub fn send(child: &Child, signal: libc::c_int) {
    // SAFETY: the call touches no memory, and the child has not been waited for, so the id is still its own.
    assert_eq!(unsafe { libc::kill(child.id() as libc::pid_t, signal) }, 0);
}

#[test]
fn ctrl_c_or_a_hang_up_leaves_a_checkpoint_and_says_how_to_go_on() {
    let folder = with_unbroken_run();
    for signal in [libc::SIGINT, libc::SIGHUP] {
        let output = disturbed(&folder, 2, |child| send(child, signal));
        assert_eq!(output.status.code(), Some(130));
        assert_has(&String::from_utf8_lossy(&output.stderr), &["Interrupted", "broken.checkpoint holds", "--resume"]);
    }
    assert_resumes(&folder);
}

#[test]
#[cfg(target_os = "linux")]
fn a_failing_write_loses_nothing() {
    let folder = with_unbroken_run();
    let output = disturbed(&folder, 2, |child| {
        let limit = libc::rlimit { rlim_cur: 1000, rlim_max: 1000 };
        // SAFETY: `limit` outlives the call, and the child has not been waited for, so the id is still its own.
        unsafe { libc::prlimit(child.id() as libc::pid_t, libc::RLIMIT_FSIZE, &limit, std::ptr::null_mut()) };
    });
    assert_eq!(output.status.code(), Some(1));
    assert_has(&String::from_utf8_lossy(&output.stderr), &["error: broken.", "too large", "--resume"]);
    assert!(folder.list(".").iter().all(|name| !name.starts_with('.')), "{:?}", folder.list("."));
    assert_resumes(&folder);
}

/// With the data and the recipe of the fixture checkpoint.
fn folder_of_version_1() -> Folder {
    let folder = Folder::new();
    folder.write("data.csv", include_bytes!("../../fixtures/checkpoint-v1.csv"));
    folder.write("recipe.toml", include_bytes!("../../fixtures/checkpoint-v1.toml"));
    folder
}

/// The fixtures must never be written anew: every later release has to resume them.
#[test]
fn a_checkpoint_of_each_format_version_resumes_with_its_history_and_its_optimiser() {
    assert_old_run_resumes(include_bytes!("../../fixtures/checkpoint-v1.checkpoint"), "step 36");
    assert_old_run_resumes(include_bytes!("../../fixtures/checkpoint-v2.checkpoint"), "step 4.");
}

fn assert_old_run_resumes(checkpoint: &[u8], step: &str) {
    let folder = folder_of_version_1();
    folder.write("old.checkpoint", checkpoint);
    let train = "train recipe.toml --data data.csv --no-reports --resume --out old.safetensors";
    assert_has(&String::from_utf8_lossy(&folder.command(train).output().unwrap().stderr), &[step]);

    let metrics = folder.text("old.metrics.csv");
    let losses =
        [1, 50, 200].map(|epoch| metrics.lines().nth(epoch).unwrap().split(',').nth(2).unwrap().parse().unwrap());
    assert_close(&losses, &[3.694_547_4, 0.515_735_9, 0.019_072_44], 1e-4);
}

#[test]
fn a_checkpoint_of_release_0_2_that_asks_for_f16_is_finished_in_f32() {
    let folder = folder_of_version_1();
    let mut checkpoint = include_bytes!("../../fixtures/checkpoint-v1.checkpoint").to_vec();
    let at = checkpoint.windows(5).position(|text| text == br#"\"f32"#).unwrap() + 2;
    let [single, half] = ["f32", "f16"].map(|precision| {
        checkpoint[at..][..3].copy_from_slice(precision.as_bytes());
        folder.write(&format!("{precision}.checkpoint"), &checkpoint);
        let options = format!("--set precision={precision} --no-reports --resume --out {precision}.safetensors");
        folder.succeeds(&format!("train recipe.toml --data data.csv {options}"));
        folder.text(&format!("{precision}.metrics.csv"))
    });
    assert_eq!(half, single);
}

/// Release 0.2.0 stopped this after step 9, and the losses are its own. It scaled by all rows, had no softmax, left masks
/// unscaled and let the decoder grow.
#[test]
fn a_checkpoint_is_finished_under_the_defaults_that_it_began_with() {
    let folder = Folder::new();
    folder.write("t.csv", include_bytes!("../../fixtures/checkpoint-v1-table.csv"));
    folder.write("old.checkpoint", include_bytes!("../../fixtures/checkpoint-v1-table.checkpoint"));
    let keys = "encoder=[{type='dense',units=4}] epochs=60 learning_rate=0.05 l1=0.05 noise.type=mask noise.rate=0.2";
    let keys = keys.replace(' ', " --set ");
    let summary = folder.json(&format!("train --data t.csv --set {keys} --no-reports --resume --out old.safetensors"));
    let losses = ["training_loss", "held_out_loss"].map(|key| summary["epochs"][59][key].as_f64().unwrap() as f32);
    assert_close(&losses, &[0.986_729_86, 0.409_114_9], 1e-3);
}
