//! All that is printed: the result on standard output, and progress and messages on standard error.
//!
//! Names and values come from files, so every control character in them is shown as text.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::run::{Epoch, Event, Monitor};
use crate::train::StepReport;
use crate::{Error, Result};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use super::options::Globals;
use super::text::{count, escaped, number, percent};

/// Quick epochs get a line no more often than this.
const LINE_INTERVAL: Duration = Duration::from_secs(1);
const BURST: Duration = Duration::from_millis(2);
const BAR_INTERVAL: Duration = Duration::from_millis(100);

pub struct Console {
    json: bool,
    quiet: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    bar: Option<ProgressBar>,
    pace: Option<Pace>,
    /// What is left of an unfinished run.
    kept: Option<String>,
}

/// How a phase of training is getting on.
struct Pace {
    start: Mark,
    /// The end of the first steps, which waited for the driver to compile and so say little about the speed.
    warm: Option<Mark>,
    step: u64,
    steps: u64,
    epochs: usize,
    rows: usize,
    /// The loss summed over the rows since the bar was last drawn, and their number.
    recent: (f64, usize),
    last_drawn: Instant,
    last_line: Option<Instant>,
}

#[derive(Clone, Copy)]
struct Mark {
    time: Instant,
    step: u64,
    rows: usize,
}

impl Pace {
    fn speed(&self) -> String {
        let since = self.warm.filter(|warm| warm.step < self.step).unwrap_or(self.start);
        let seconds = since.time.elapsed().as_secs_f64();
        let left = seconds / (self.step - since.step).max(1) as f64 * self.steps.saturating_sub(self.step) as f64;
        let (rate, left) = (count(((self.rows - since.rows) as f64 / seconds) as usize), left.round() as u64);
        format!("{rate} examples/s  {}:{:02}:{:02} left", left / 3600, left / 60 % 60, left % 60)
    }
}

impl Console {
    pub fn new(globals: &Globals) -> Self {
        Self { json: globals.json, quiet: globals.quiet, state: Mutex::default() }
    }

    /// Prints a command's result: `value` under `--json`, and otherwise `text`.
    pub fn answer(&self, value: &impl Serialize, text: &str) -> Result<()> {
        self.state().clear_bar();
        let line = if self.json { serde_json::to_string(value).map_err(io::Error::from) } else { Ok(text.to_owned()) };
        match line.and_then(|line| print(io::stdout().lock(), line)) {
            // A reader such as `head` has seen enough.
            Err(cause) if cause.kind() == ErrorKind::BrokenPipe => Ok(()),
            result => result.map_err(Error::io("standard output")),
        }
    }

    /// Prints a message, unless under `--quiet`.
    pub fn say(&self, message: impl Display) {
        if !self.quiet {
            self.state().clear_bar();
            to_stderr(message);
        }
    }

    pub fn fail(&self, error: &Error) {
        let mut state = self.state();
        state.clear_bar();
        match error {
            Error::Interrupted => to_stderr("Interrupted."),
            _ => to_stderr(format_args!("error: {error}")),
        }
        let mend = match error {
            Error::NonFinite { .. } => {
                "Start again with `--force`, or from its weights with `--init` and another `--out`."
            }
            _ => "Add `--resume` to the same command to go on.",
        };
        state.kept.iter().for_each(|kept| to_stderr(format_args!("{kept} {mend}")));
    }

    /// Reports a panic.
    pub fn crash(&self, message: &str) {
        self.state().clear_bar();
        to_stderr(format_args!("error: {message}"));
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Monitor for Console {
    fn event(&self, event: Event) {
        let mut state = self.state();
        match event {
            Event::Kept { checkpoint, step } => {
                state.kept = Some(format!("{} holds the run after step {step}.", checkpoint.display()));
            }
            _ if self.quiet => {}
            Event::Note(note) => {
                state.clear_bar();
                to_stderr(note);
            }
            Event::Reading { done, total } => state.show_count("reading", done, total),
            Event::Applying { done, total } => state.show_count("writing", done, total),
            Event::Sampling { done, total } => state.show_count("sampling", done, total),
            Event::Phase { name, step, steps, epochs } => state.start_phase(name, step, steps, epochs),
            Event::Step(report) => state.show_step(report),
            Event::Epoch(epoch) => state.show_epoch(epoch),
            _ => state.clear_bar(),
        }
    }

    fn wants_stop(&self) -> bool {
        super::process::stop_requested()
    }
}

impl State {
    fn clear_bar(&mut self) {
        self.bar.take().inspect(|bar| bar.finish_and_clear());
    }

    fn show_count(&mut self, doing: &str, done: usize, total: usize) {
        let bar = self.bar.get_or_insert_with(|| bar(doing, total as u64, "{human_pos}/{human_len}  {eta} left"));
        bar.set_position(done as u64);
        if done == total {
            self.clear_bar();
        }
    }

    fn start_phase(&mut self, name: &str, step: u64, steps: u64, epochs: usize) {
        self.clear_bar();
        self.bar = Some(bar(name, steps, "{wide_msg}").with_position(step));
        let now = Instant::now();
        self.pace = Some(Pace {
            start: Mark { time: now, step, rows: 0 },
            warm: None,
            step,
            steps,
            epochs,
            rows: 0,
            recent: (0.0, 0),
            last_drawn: now,
            last_line: None,
        });
    }

    fn show_step(&mut self, report: StepReport) {
        let (Some(bar), Some(pace)) = (&self.bar, &mut self.pace) else { return };
        (pace.step, pace.rows) = (report.step, pace.rows + report.rows);
        // The steps of one submission are reported together.
        let time = pace.warm.map_or_else(Instant::now, |warm| warm.time);
        if time.elapsed() < BURST {
            pace.warm = Some(Mark { time, step: pace.step, rows: pace.rows });
        }
        pace.recent = (pace.recent.0 + f64::from(report.loss) * report.rows as f64, pace.recent.1 + report.rows);
        if pace.last_drawn.elapsed() >= BAR_INTERVAL {
            let (loss, rows) = std::mem::take(&mut pace.recent);
            bar.set_position(report.step);
            bar.set_message(format!("loss {}  {}", number(loss / rows as f64), pace.speed()));
            pace.last_drawn = Instant::now();
        }
    }

    fn show_epoch(&mut self, epoch: Epoch) {
        let (Some(bar), Some(pace)) = (&self.bar, &mut self.pace) else { return };
        if epoch.number < pace.epochs && pace.last_line.is_some_and(|time| time.elapsed() < LINE_INTERVAL) {
            return;
        }
        pace.last_line = Some(Instant::now());
        let held_out = epoch.held_out_loss.map(|loss| format!("  held-out {}", number(loss))).unwrap_or_default();
        let held_out =
            held_out + &epoch.held_out_accuracy.map(|share| format!("  {} right", percent(share))).unwrap_or_default();
        // In a log file there is no bar to show the speed.
        let speed = if bar.is_hidden() { format!("  {}", pace.speed()) } else { String::new() };
        let (width, loss) = (pace.epochs.to_string().len(), number(epoch.training_loss));
        let phase = if bar.prefix().starts_with("pretrain") { bar.prefix() + "  " } else { String::new() };
        bar.suspend(|| {
            to_stderr(format_args!(
                "{phase}epoch {:width$}/{}  loss {loss}{held_out}{speed}",
                epoch.number, pace.epochs
            ))
        });
    }
}

fn bar(doing: &str, length: u64, tail: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(&format!("{{prefix}} {{bar:22}} {tail}"));
    ProgressBar::new(length)
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        .with_prefix(escaped(doing))
}

/// Prints the help, the version, or what is wrong with the command line.
pub fn usage(usage: &clap::Error) {
    let text = usage.render().ansi().to_string();
    if usage.use_stderr() { to_stderr(text.trim_end()) } else { drop(print(io::stdout(), text.trim_end())) }
}

/// Unlike `eprintln!`, this does not panic when nobody is listening.
fn to_stderr(message: impl Display) {
    let _ = print(io::stderr(), message);
}

fn print(mut stream: impl Write, line: impl Display) -> io::Result<()> {
    stream.write_all(escaped(&format!("{line}\n")).as_bytes())?;
    stream.flush()
}
