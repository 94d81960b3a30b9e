//! Byte streams and listeners, as sockets without a face. `transom.streams` makes files of them.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, RawFd};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};
use rustc_hash::FxHashMap;
use transom_linux::{Config, Listener, SetupError, Stream};

use crate::buffer::Input;
use crate::error::{raise, seconds};
use crate::pending::Pending;
use crate::settings::{self, Credentials, text};
use crate::shared::{Pollable, Shared, Watch};

/// The most that one read gives, which is one message of the stream.
const CHUNK: usize = 16 << 10;
/// The listener's key in a family.
const LISTENER: u64 = 0;

/// The sockets on one endpoint: a listener and its streams, or a stream that has connected.
#[derive(Default)]
struct Family {
    listener: Option<Listener>,
    streams: FxHashMap<u64, Stream>,
    last_key: u64,
}

impl Pollable for Family {
    const NAME: &str = "stream";

    fn arm(&mut self) -> bool {
        let stream = || self.streams.values().next().is_some_and(Stream::arm);
        self.listener.as_ref().map_or_else(stream, Listener::arm)
    }

    fn fd(&self) -> RawFd {
        let stream = || self.streams.values().next().map_or(-1, Stream::as_raw_fd);
        self.listener.as_ref().map_or_else(stream, Listener::as_raw_fd)
    }
}

fn closed() -> PyErr {
    PyValueError::new_err("the stream or listener is closed")
}

impl Family {
    fn add(&mut self, stream: Stream) -> u64 {
        stream.set_read_timeout(Some(Duration::ZERO));
        stream.set_write_timeout(Some(Duration::ZERO));
        self.last_key += 1;
        self.streams.insert(self.last_key, stream);
        self.last_key
    }

    fn stream(&mut self, key: u64) -> PyResult<&mut Stream> {
        self.streams.get_mut(&key).ok_or_else(closed)
    }
}

/// The result of a call without time to wait, as an attempt's.
fn attempted<T>(result: io::Result<T>) -> PyResult<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::TimedOut => Ok(None),
        result => result.map(Some).map_err(raise),
    }
}

type Answer = Mutex<Option<io::Result<Stream>>>;

/// Connects for as long as anybody waits for the answer.
fn connect(
    config: Config,
    address: &str,
    timeout: Duration,
    answer: &Weak<Answer>,
) -> io::Result<Stream> {
    let start = Instant::now();
    loop {
        let left = timeout.saturating_sub(start.elapsed());
        let result =
            Stream::connect_with(config.clone().fail_fast(true).connect_timeout(left), address);
        let cause = result.as_ref().err().and_then(|it| it.get_ref()?.downcast_ref());
        if !matches!(cause, Some(SetupError::Absent(_)))
            || left.is_zero()
            || answer.strong_count() == 0
        {
            return result;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[pyclass(frozen, module = "transom._native")]
pub struct Socket {
    shared: Arc<Shared<Family>>,
    key: u64,
}

#[pymethods]
impl Socket {
    #[staticmethod]
    fn listen(address: PathBuf, settings: &Bound<'_, PyDict>) -> PyResult<Self> {
        let (config, spin) = settings::endpoint(Some(settings))?;
        let listener = Some(Listener::bind_with(config, &text(address)?).map_err(raise)?);
        let shared = Shared::new(Family { listener, ..Family::default() }, spin)?;
        Ok(Self { shared, key: LISTENER })
    }

    /// A stream can only connect by blocking, so a thread does that.
    #[staticmethod]
    fn connect(
        address: PathBuf,
        timeout: Option<f64>,
        settings: &Bound<'_, PyDict>,
    ) -> PyResult<Pending> {
        let (config, spin) = settings::endpoint(Some(settings))?;
        let (address, timeout) = (text(address)?, seconds("timeout", timeout)?);
        let answer = Arc::new(Answer::default());
        let weak = Arc::downgrade(&answer);
        let thread = std::thread::Builder::new().name("transom-connect".into()).spawn(move || {
            let result = connect(config, &address, timeout, &weak);
            weak.upgrade().and_then(|answer| answer.lock().ok()?.replace(result));
        });
        thread.map_err(raise)?;
        Ok(Pending::new(move |_| {
            let Some(result) = answer.lock().ok().and_then(|mut it| it.take()) else {
                return Ok(None);
            };
            let mut family = Family::default();
            let key = family.add(result.map_err(raise)?);
            Ok(Some(Self { shared: Shared::new(family, spin)?, key }))
        }))
    }

    fn accept(&self, py: Python<'_>, timeout: Option<f64>) -> PyResult<Self> {
        let key = self.shared.wait(py, timeout, |family| {
            let accepted =
                family.listener.as_ref().ok_or_else(closed)?.accept_timeout(Duration::ZERO);
            Ok(attempted(accepted)?.map(|(stream, _)| family.add(stream)))
        })?;
        Ok(Self { shared: self.shared.clone(), key })
    }

    fn read(&self, py: Python<'_>, size: usize, timeout: Option<f64>) -> PyResult<Py<PyBytes>> {
        let mut chunk = vec![0; size.min(CHUNK)];
        let len =
            self.shared.wait(py, timeout, |it| attempted(it.stream(self.key)?.read(&mut chunk)))?;
        Ok(PyBytes::new(py, &chunk[..len]).unbind())
    }

    /// Waits until some of the bytes have gone, and returns how many.
    fn write(&self, data: &Bound<'_, PyAny>, timeout: Option<f64>) -> PyResult<usize> {
        let (py, data) = (data.py(), Input::new(data)?);
        self.shared.wait(py, timeout, |it| attempted(it.stream(self.key)?.write(data.bytes())))
    }

    fn flush(&self, py: Python<'_>, timeout: Option<f64>) -> PyResult<()> {
        self.shared.wait(py, timeout, |it| attempted(it.stream(self.key)?.flush()))
    }

    /// Ends writing. A flush must follow.
    fn write_eof(&self) -> PyResult<()> {
        self.shared.call(|it| attempted(it.stream(self.key)?.shutdown(Shutdown::Write)))?;
        self.shared.wake_all();
        Ok(())
    }

    fn credentials(&self) -> PyResult<Option<Credentials>> {
        self.shared.call(|it| Ok(it.stream(self.key)?.credentials().map(Into::into)))
    }

    fn close(&self, py: Python<'_>) {
        let close = |family: &mut Family| {
            match self.key {
                LISTENER => family.listener = None,
                key => drop(family.streams.remove(&key)),
            }
            Ok(())
        };
        if py.detach(|| self.shared.call(close)).is_err() {
            self.shared.in_child(|family| _ = family.as_mut().map(close));
        }
        self.shared.wake_all();
    }

    fn _watch(&self) -> PyResult<Watch> {
        self.shared.watch()
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        Python::try_attach(|py| self.close(py));
    }
}
