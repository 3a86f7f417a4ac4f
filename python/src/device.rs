//! The devices that this process has opened. All models share them, and so their compiled kernels.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, PoisonError};

use autoenc::{Error, Gpu};
use pyo3::prelude::*;
use pyo3::sync::MutexExt;

use crate::call;
use crate::errors::exception;

/// Each is listed under the name that it was asked for by.
static OPEN: Mutex<Vec<(Option<String>, Gpu)>> = Mutex::new(Vec::new());
/// The process that first called a driver, or 0.
static OWNER: AtomicU32 = AtomicU32::new(0);

/// The device of this `adapter`, or the best one. The first call opens it.
pub fn device(py: Python, adapter: Option<&str>) -> PyResult<Gpu> {
    claim_drivers()?;
    let mut open = OPEN.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner);
    if let Some((_, gpu)) = open.iter().find(|(name, _)| name.as_deref() == adapter) {
        return Ok(gpu.clone());
    }
    let gpu = quietly(py, || autoenc::cli::open_device(adapter))?.interruptible(call::is_interrupted);
    open.push((adapter.map(String::from), gpu.clone()));
    Ok(gpu)
}

/// A line on each adapter, best first.
#[pyfunction]
pub fn devices(py: Python) -> PyResult<Vec<String>> {
    claim_drivers()?;
    Ok(quietly(py, autoenc::gpu::adapters)?.iter().map(ToString::to_string).collect())
}

/// A fork copies no thread, so the drivers and the thread pool of a forked process would wait for ever.
fn claim_drivers() -> PyResult<()> {
    let own = std::process::id();
    match OWNER.compare_exchange(0, own, Ordering::Relaxed, Ordering::Relaxed) {
        Err(owner) if owner != own => Err(exception(Error::Device(
            "this process was forked from one that had used a device, and so can use none; start workers with \
             `multiprocessing.get_context(\"spawn\")`"
                .into(),
        ))),
        _ => Ok(()),
    }
}

/// Calls the drivers without the GIL, and keeps them from printing.
fn quietly<T: Send>(py: Python, work: impl FnOnce() -> autoenc::Result<T> + Send) -> PyResult<T> {
    let (os, variable) = (py.import("os")?, autoenc::cli::quieting_variable());
    variable.map(|[name, value]| os.call_method1("putenv", (name, value))).transpose()?;
    let result = py.detach(work);
    variable.map(|[name, _]| os.call_method1("unsetenv", (name,))).transpose()?;
    result.map_err(exception)
}
