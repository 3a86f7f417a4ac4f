//! `autoenc._native`: Python's values in, library calls, Python's values out. The package's classes wrap these.

mod arrow;
mod call;
mod data;
mod device;
mod errors;
mod index;
mod model;
mod training;

use std::ffi::OsString;

use pyo3::prelude::*;

/// Runs the `autoenc` command, and gives its exit status.
#[pyfunction]
fn command(py: Python, arguments: Vec<OsString>) -> u8 {
    // SAFETY: only the package's `__main__` calls this, in a process that has imported nothing which starts a thread.
    py.detach(|| unsafe { autoenc::cli::main(arguments) })
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<model::Model>()?;
    module.add_class::<index::Index>()?;
    module.add_class::<training::Training>()?;
    module.add_function(wrap_pyfunction!(command, module)?)?;
    module.add_function(wrap_pyfunction!(device::devices, module)?)
}
