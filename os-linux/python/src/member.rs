//! What publishers, subscribers, clients and servers have in common.

use std::sync::Arc;

use pyo3::PyClass;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::shared::{Pollable, Shared, Watch};

trait AnyShared: Send + Sync {
    fn close(&self, py: Python<'_>) -> PyResult<()>;
    fn watch(self: Arc<Self>) -> PyResult<Watch>;
}

impl<T: Pollable> AnyShared for Shared<T> {
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        self.close(py, |_| Ok(()))
    }

    fn watch(self: Arc<Self>) -> PyResult<Watch> {
        Shared::watch(&self)
    }
}

/// A member of a topic or a service.
#[pyclass(frozen, subclass, module = "transom._native")]
pub struct Member(Arc<dyn AnyShared>);

impl Member {
    /// An object of the subclass that `wrap` makes.
    pub fn of<T: Pollable, C: PyClass<BaseType = Self>>(
        inner: T,
        spin: f64,
        wrap: fn(Arc<Shared<T>>) -> C,
    ) -> PyResult<PyClassInitializer<C>> {
        let shared = Shared::new(inner, spin)?;
        Ok(PyClassInitializer::from(Self(shared.clone())).add_subclass(wrap(shared)))
    }
}

#[pymethods]
impl Member {
    /// Leaves the topic or the service. Open calls fail, and samples stay as they are, those that
    /// still wait for a subscriber included.
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        self.0.close(py)
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (*_error))]
    fn __exit__(&self, _error: &Bound<'_, PyTuple>) -> PyResult<()> {
        self.close(_error.py())
    }

    fn _watch(&self) -> PyResult<Watch> {
        self.0.clone().watch()
    }
}
