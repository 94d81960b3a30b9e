//! An operation that outlasts one attempt, for a coroutine to poll.

use std::time::Duration;

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// How often a connect looks for its answer, of which no descriptor tells.
const RETRY: Duration = Duration::from_millis(2);

type Poll = dyn FnMut(Python<'_>) -> PyResult<Option<Py<PyAny>>> + Send + Sync;

#[pyclass(module = "transom._native")]
pub struct Pending(Option<Box<Poll>>);

impl Pending {
    /// Dropping `attempt` must end the operation.
    pub fn new<R: for<'py> IntoPyObject<'py>>(
        mut attempt: impl FnMut(Python<'_>) -> PyResult<Option<R>> + Send + Sync + 'static,
    ) -> Self {
        Self(Some(Box::new(move |py| attempt(py)?.map(|it| it.into_py_any(py)).transpose())))
    }
}

#[pymethods]
impl Pending {
    /// The result, or `None` if there is none yet.
    fn poll(&mut self, py: Python<'_>) -> PyResult<Option<Py<PyAny>>> {
        self.0.as_mut().ok_or_else(|| PyValueError::new_err("the operation is over"))?(py)
    }

    /// Polls by the clock until there is a result.
    pub fn block(&mut self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        loop {
            if let Some(result) = self.poll(py)? {
                return Ok(result);
            }
            py.detach(|| std::thread::sleep(RETRY));
            py.check_signals()?;
        }
    }

    fn abort(&mut self) {
        self.0 = None;
    }
}
