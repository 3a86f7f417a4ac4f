//! The library's errors as Python's exceptions.

use autoenc::Error;
use pyo3::exceptions::{PyKeyboardInterrupt, PyOSError};
use pyo3::prelude::*;

mod raised {
    use pyo3::import_exception;

    import_exception!(autoenc._errors, Error);
    import_exception!(autoenc._errors, DataError);
    import_exception!(autoenc._errors, DeviceError);
    import_exception!(autoenc._errors, LimitError);
    import_exception!(autoenc._errors, ModelError);
    import_exception!(autoenc._errors, NonFiniteError);
    import_exception!(autoenc._errors, OutOfMemoryError);
    import_exception!(autoenc._errors, RecipeError);
}

pub fn exception(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::Recipe(_) | Error::Graph(_) => raised::RecipeError::new_err(message),
        Error::Data(_) => raised::DataError::new_err(message),
        Error::Model(_) => raised::ModelError::new_err(message),
        Error::Limit(_) => raised::LimitError::new_err(message),
        Error::Device(_) => raised::DeviceError::new_err(message),
        Error::OutOfMemory(_) => raised::OutOfMemoryError::new_err(message),
        Error::NonFinite { .. } => raised::NonFiniteError::new_err(message),
        Error::Interrupted => PyKeyboardInterrupt::new_err(()),
        // Python picks the subclass, such as `FileNotFoundError`, by the number.
        Error::Io { path, cause } => match cause.raw_os_error() {
            Some(number) if cfg!(unix) => PyOSError::new_err((number, cause.kind().to_string(), path.into_os_string())),
            _ => std::io::Error::new(cause.kind(), message).into(),
        },
        _ => raised::Error::new_err(message),
    }
}
