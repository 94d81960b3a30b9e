//! Errors as Python's built-in exceptions, and seconds as durations.

use std::io::{self, ErrorKind};
use std::time::Duration;

use pyo3::exceptions::{PyOSError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use transom_linux::SetupError;
use transom_topics::Error;

/// The exception for any error of Transom's. `OSError` picks its subclass by the number.
pub fn raise(error: impl Into<io::Error>) -> PyErr {
    let error = error.into();
    let errno = match error.kind() {
        _ if let Some(mismatch @ Error::Mismatch { .. }) = cause(&error) => {
            return PyTypeError::new_err(mismatch.to_string());
        }
        _ if let Some(Error::Setup(setup)) = cause(&error)
            && let SetupError::Os { error, .. } = &**setup =>
        {
            error.raw_os_error()
        }
        _ if let Some(SetupError::Os { error, .. }) = cause(&error) => error.raw_os_error(),
        ErrorKind::InvalidInput => return PyValueError::new_err(error.to_string()),
        ErrorKind::TimedOut => Some(libc::ETIMEDOUT),
        ErrorKind::WouldBlock => Some(libc::EAGAIN),
        ErrorKind::BrokenPipe => Some(libc::EPIPE),
        ErrorKind::ConnectionReset => Some(libc::ECONNRESET),
        ErrorKind::ConnectionRefused => Some(libc::ECONNREFUSED),
        ErrorKind::ConnectionAborted => Some(libc::ECONNABORTED),
        ErrorKind::NotConnected => Some(libc::EPIPE),
        ErrorKind::PermissionDenied => Some(libc::EACCES),
        ErrorKind::AddrInUse => Some(libc::EADDRINUSE),
        ErrorKind::InvalidData => Some(libc::EPROTO),
        ErrorKind::QuotaExceeded => Some(libc::ENOBUFS),
        ErrorKind::Unsupported => Some(libc::EOPNOTSUPP),
        _ => error.raw_os_error(),
    };
    os_error(errno.unwrap_or(libc::EIO), error)
}

fn cause<E: std::error::Error + 'static>(error: &io::Error) -> Option<&E> {
    error.get_ref()?.downcast_ref()
}

pub fn os_error(errno: i32, text: impl ToString) -> PyErr {
    PyOSError::new_err((errno, text.to_string()))
}

/// A time in seconds, of which `None` and infinity are both for ever.
pub fn seconds(name: &str, value: Option<f64>) -> PyResult<Duration> {
    match value {
        None => Ok(Duration::MAX),
        Some(value) if value >= 0.0 => {
            Ok(Duration::try_from_secs_f64(value).unwrap_or(Duration::MAX))
        }
        Some(value) => {
            Err(PyValueError::new_err(format!("{name} is {value}, but must be 0 or more")))
        }
    }
}
