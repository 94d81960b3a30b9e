//! Clients, servers and their requests.

use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use rustc_hash::FxHashMap;
use transom_topics::{self as topics, CallId, Error};

use crate::buffer::{Buffer, Input};
use crate::error::{raise, seconds};
use crate::fork::Unforked;
use crate::member::Member;
use crate::pending::Pending;
use crate::settings::{self, Credentials};
use crate::shared::{Pollable, Shared};
use crate::topic::{attempted, payload};

struct Calls {
    client: topics::Client,
    /// The calls that have ended, until their callers look.
    ended: FxHashMap<CallId, Result<topics::Sample, Error>>,
    /// Whether any has since the last `arm`.
    has_news: bool,
}

impl Pollable for Calls {
    const NAME: &str = "client";

    fn arm(&mut self) -> bool {
        !std::mem::take(&mut self.has_news) && self.client.arm()
    }

    fn fd(&self) -> RawFd {
        self.client.as_fd().as_raw_fd()
    }
}

/// One call, which dropping cancels.
struct Call {
    shared: Arc<Shared<Calls>>,
    request: Input,
    /// Only from the request's leaving to the call's end.
    id: Option<CallId>,
    start: Instant,
    timeout: Duration,
}

impl Call {
    fn attempt(&mut self, calls: &mut Calls) -> PyResult<Option<Buffer>> {
        if self.id.is_none() {
            let left = self.timeout.saturating_sub(self.start.elapsed());
            match calls.client.try_start(self.request.bytes(), left) {
                Err(Error::Absent(_)) if !left.is_zero() => {}
                Err(Error::WouldBlock | Error::TooManyCalls(_)) => {}
                started => (self.id, calls.has_news) = (Some(started.map_err(raise)?), true),
            }
        }
        while let Some((id, outcome)) = attempted(calls.client.wait_any(Duration::ZERO))? {
            calls.ended.insert(id, outcome);
            calls.has_news = true;
        }
        let Some(outcome) = self.id.and_then(|id| calls.ended.remove(&id)) else { return Ok(None) };
        self.id = None;
        let reply = outcome.map_err(raise)?;
        Ok(Some(payload(&reply)(Unforked::new(reply))))
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let Some(id) = self.id else { return };
        let _ = self.shared.call(|calls| {
            calls.client.cancel(id);
            calls.has_news = true;
            Ok(calls.ended.remove(&id))
        });
    }
}

/// Calls the server of a service. It connects with its first call, and again after a restart.
#[pyclass(frozen, extends = Member, module = "transom")]
pub struct Client(Arc<Shared<Calls>>);

impl Client {
    fn prepare(&self, request: &Bound<'_, PyAny>, timeout: Option<f64>) -> PyResult<Call> {
        let (request, timeout) = (Input::new(request)?, seconds("timeout", timeout)?);
        Ok(Call { shared: self.0.clone(), request, id: None, start: Instant::now(), timeout })
    }
}

#[pymethods]
impl Client {
    #[new]
    #[pyo3(signature = (service, **settings))]
    fn new(
        service: &str,
        settings: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<PyClassInitializer<Self>> {
        let (service, spin) = settings::service(service, settings)?;
        let client = service.client().map_err(raise)?;
        Member::of(Calls { client, ended: FxHashMap::default(), has_news: false }, spin, Self)
    }

    /// Sends any buffer, once, and waits for the reply. The timeout covers the wait for a server.
    #[pyo3(signature = (request, timeout=None))]
    fn call(&self, request: &Bound<'_, PyAny>, timeout: Option<f64>) -> PyResult<Buffer> {
        let mut call = self.prepare(request, timeout)?;
        self.0.wait(request.py(), timeout, |calls| call.attempt(calls))
    }

    fn _start_call(&self, request: &Bound<'_, PyAny>) -> PyResult<Pending> {
        let (shared, mut call) = (self.0.clone(), self.prepare(request, None)?);
        Ok(Pending::new(move |_| shared.call(|calls| call.attempt(calls))))
    }
}

/// A request. Releasing it without a reply fails its call with `ConnectionAbortedError`.
#[pyclass(frozen, extends = Buffer, module = "transom")]
pub struct Request {
    /// The buffer's hold.
    request: Weak<Unforked<Mutex<topics::Request>>>,
    /// Who the client is.
    #[pyo3(get)]
    credentials: Credentials,
}

#[pymethods]
impl Request {
    /// Answers with a copy of any buffer. It never waits, and succeeds even if the client has gone.
    fn reply(&self, data: &Bound<'_, PyAny>) -> PyResult<()> {
        let data = Input::new(data)?;
        let over = || PyValueError::new_err("the request has been answered or released");
        let hold = self.request.upgrade().ok_or_else(over)?;
        match hold.get()?.lock().unwrap_or_else(PoisonError::into_inner).answer(data.bytes()) {
            Err(Error::UnknownCall) => Err(over()),
            result => result.map_err(raise),
        }
    }
}

impl Pollable for topics::Server {
    const NAME: &str = "server";

    fn arm(&mut self) -> bool {
        self.arm()
    }

    fn fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}

/// Takes the requests of all clients of a service. They may be answered in any order.
#[pyclass(frozen, extends = Member, module = "transom")]
pub struct Server(Arc<Shared<topics::Server>>);

#[pymethods]
impl Server {
    #[new]
    #[pyo3(signature = (service, **settings))]
    fn new(
        service: &str,
        settings: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<PyClassInitializer<Self>> {
        let (service, spin) = settings::service(service, settings)?;
        Member::of(service.server().map_err(raise)?, spin, Self)
    }

    /// Waits for a request.
    #[pyo3(signature = (timeout=None))]
    fn recv(&self, py: Python<'_>, timeout: Option<f64>) -> PyResult<Py<Request>> {
        let request = self.0.wait(py, timeout, |it| attempted(it.try_recv()))?;
        let (buffer, credentials) = (payload(&request), request.credentials().into());
        let hold = Unforked::new(Mutex::new(request));
        let request = Arc::downgrade(&hold);
        Py::new(py, buffer(hold).with(Request { request, credentials }))
    }

    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> PyResult<Py<Request>> {
        self.recv(py, None)
    }
}
