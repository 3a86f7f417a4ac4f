//! Arrays, tables, documents and paths on their way in, and results on their way out.

use std::path::PathBuf;

use autoenc::Array;
use autoenc::data::InMemory;
use autoenc::run::DataFiles;
use numpy::{PyArray1, PyArrayDyn, PyArrayMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyList;

use crate::arrow::Columns;
use crate::errors::exception;

/// What `autoenc._data.source` gives: a C-contiguous array, a list of strings, an Arrow table or a path.
pub struct Data(pub DataFiles);

impl<'py> FromPyObject<'_, 'py> for Data {
    type Error = PyErr;

    fn extract(data: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Ok(Self(if let Ok(array) = data.cast::<PyUntypedArray>() {
            let kind = array.dtype().getattr(intern!(data.py(), "str"))?;
            InMemory::array(kind.extract()?, array.shape(), Values::of(&array)?).map_err(exception)?.into()
        } else if data.is_instance_of::<PyList>() {
            InMemory::texts(data.extract::<Vec<String>>()?).into()
        } else if data.hasattr("__arrow_c_stream__")? {
            Columns::of(&data)?.to_table(data.py())?.into()
        } else {
            DataFiles::new(data.extract::<PathBuf>()?)
        }))
    }
}

impl Data {
    pub fn with_targets(self, targets: Option<Self>) -> DataFiles {
        match targets {
            Some(targets) => self.0.with_targets(targets.0),
            None => self.0,
        }
    }
}

/// An array's own memory.
struct Values(PyUntypedBuffer);

impl Values {
    fn of(array: &Bound<PyUntypedArray>) -> PyResult<Self> {
        match array.is_c_contiguous() {
            true => PyUntypedBuffer::get(array).map(Self),
            false => Err(PyValueError::new_err("the array is not C-contiguous")),
        }
    }
}

impl AsRef<[u8]> for Values {
    fn as_ref(&self) -> &[u8] {
        if self.0.len_bytes() == 0 {
            return &[];
        }
        // SAFETY: the buffer is contiguous, and its owner neither frees nor moves it while it is held. As with NumPy's own
        // functions, the caller must not write to it from another thread meanwhile.
        unsafe { std::slice::from_raw_parts(self.0.buf_ptr().cast(), self.0.len_bytes()) }
    }
}

pub type Floats<'py> = Bound<'py, PyArrayDyn<f32>>;

/// NumPy takes the values over, without a copy.
pub fn to_numpy(py: Python, array: Array) -> PyResult<Floats> {
    let dims = array.dims().to_vec();
    PyArray1::from_vec(py, array.into_values()).reshape(dims)
}

/// What `--json` would print of `value`, as dictionaries and lists.
pub fn to_python<'py>(py: Python<'py>, value: &impl serde::Serialize) -> PyResult<Bound<'py, PyAny>> {
    let text = serde_json::to_string(value).map_err(|cause| PyValueError::new_err(cause.to_string()))?;
    py.import(intern!(py, "json"))?.call_method1(intern!(py, "loads"), (text,))
}
