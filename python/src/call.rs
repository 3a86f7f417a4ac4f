//! A library call without the GIL. It takes that back now and then, for Ctrl-C and the progress bar.

use std::cell::Cell;
use std::time::{Duration, Instant};

use autoenc::Gpu;
use autoenc::run::{Event, Monitor};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::device::device;
use crate::errors::exception;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A shorter call shows no bar, unless one is asked for.
const BAR_DELAY: Duration = Duration::from_secs(1);

/// The `adapter` to run on, and whether to show a bar: by default, only where somebody watches.
#[derive(FromPyObject)]
pub struct Options {
    #[pyo3(from_py_with = name)]
    adapter: Option<String>,
    #[pyo3(from_py_with = truth)]
    verbose: Option<bool>,
}

/// An adapter may be given by its number.
fn name(value: &Bound<PyAny>) -> PyResult<Option<String>> {
    (!value.is_none()).then(|| value.str()?.extract()).transpose()
}

/// scikit-learn's users write `verbose=1`.
fn truth(value: &Bound<PyAny>) -> PyResult<Option<bool>> {
    (!value.is_none()).then(|| value.is_truthy()).transpose()
}

struct Call {
    started: Instant,
    polled: Instant,
    verbose: Option<bool>,
    /// What is being done, how far that is, and its end.
    progress: Option<(String, u64, u64)>,
    loss: Option<f32>,
    bar: Option<Py<PyAny>>,
    notes: Vec<String>,
    /// What a signal's handler or the bar raised.
    raised: Option<PyErr>,
}

thread_local! {
    /// The call that this thread is in. Python runs signal handlers on its main thread alone, so others cannot poll.
    static CALL: Cell<Option<Call>> = const { Cell::new(None) };
}

impl Options {
    /// Runs `work` on the device, and logs its notes.
    pub fn run<T: Send>(&self, py: Python, work: impl FnOnce(&Gpu) -> autoenc::Result<T> + Send) -> PyResult<T> {
        let (gpu, now) = (device(py, self.adapter.as_deref())?, Instant::now());
        let (progress, loss, bar, notes, raised) = Default::default();
        CALL.set(Some(Call { started: now, polled: now, verbose: self.verbose, progress, loss, bar, notes, raised }));
        let result = py.detach(|| work(&gpu));
        CALL.take().map_or(Ok(()), |call| call.finish(py))?;
        result.map_err(exception)
    }
}

impl Call {
    fn hear(&mut self, event: Event) {
        match event {
            Event::Note(note) => self.notes.push(note.into()),
            Event::Reading { done, total } => self.progress = Some(("reading".into(), done as u64, total as u64)),
            Event::Applying { done, total } => self.progress = Some(("running".into(), done as u64, total as u64)),
            Event::Phase { name, step, steps, .. } => self.progress = Some((name.into(), step, steps)),
            Event::Step(report) => self.progress.iter_mut().for_each(|(_, done, _)| *done = report.step),
            Event::Epoch(epoch) => self.loss = Some(epoch.training_loss),
            _ => {}
        }
    }

    fn poll(&mut self) {
        if self.raised.is_none() && self.polled.elapsed() >= POLL_INTERVAL {
            // A thread that outlives the interpreter has nobody to ask.
            self.raised = Python::try_attach(|py| py.check_signals().and_then(|()| self.draw(py)).err()).flatten();
            self.polled = Instant::now();
        }
    }

    fn draw(&mut self, py: Python) -> PyResult<()> {
        let is_due = self.verbose.unwrap_or_else(|| self.started.elapsed() >= BAR_DELAY);
        let Some((doing, done, total)) = self.progress.as_ref().filter(|_| is_due) else { return Ok(()) };
        if self.bar.is_none() {
            self.bar = Some(py.import("autoenc._progress")?.call_method1("Bar", (self.verbose.is_some(),))?.unbind());
        }
        self.bar.iter().try_for_each(|bar| bar.call_method1(py, "show", (doing, done, total, self.loss)).map(drop))
    }

    fn finish(mut self, py: Python) -> PyResult<()> {
        static LOG: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        if self.raised.is_none() && (self.bar.is_some() || self.verbose == Some(true)) {
            self.raised = self.draw(py).err();
        }
        self.bar.map(|bar| bar.call_method0(py, "close")).transpose()?;
        self.raised.map_or(Ok(()), Err)?;
        if self.notes.is_empty() {
            Ok(())
        } else {
            LOG.import(py, "autoenc._notes", "log")?.call1((self.notes,)).map(drop)
        }
    }
}

/// Does `change` to this thread's call. That is taken out meanwhile, since Python code may make another.
fn with_call<T>(change: impl FnOnce(&mut Call) -> T) -> Option<T> {
    let mut call = CALL.take()?;
    let result = change(&mut call);
    CALL.set(Some(call));
    Some(result)
}

/// Whether this thread's call is to end, as after Ctrl-C.
pub fn is_interrupted() -> bool {
    let polled = with_call(|call| {
        call.poll();
        call.raised.is_some()
    });
    polled.unwrap_or(false)
}

/// Passes each event to the call of the thread that it comes from.
pub struct Caller;

impl Caller {
    /// Those of this thread's call so far.
    pub fn notes() -> Vec<String> {
        with_call(|call| call.notes.clone()).unwrap_or_default()
    }
}

impl Monitor for Caller {
    fn event(&self, event: Event) {
        with_call(|call| call.hear(event));
    }

    fn wants_stop(&self) -> bool {
        is_interrupted()
    }
}
