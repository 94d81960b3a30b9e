//! Publishers, subscribers and their samples.

use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::ptr::NonNull;
use std::sync::{Arc, Weak};
use std::time::Duration;

use pyo3::exceptions::{PyBufferError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};
use transom_topics::{self as topics, Error};

use crate::buffer::{Buffer, Guard, Input};
use crate::error::raise;
use crate::fork::Unforked;
use crate::member::Member;
use crate::settings;
use crate::shared::{Pollable, Shared};

/// The result of a try call, as an attempt's.
pub fn attempted<T>(result: Result<T, Error>) -> PyResult<Option<T>> {
    match result {
        Err(Error::WouldBlock) => Ok(None),
        result => result.map(Some).map_err(raise),
    }
}

/// The payload of a sample that `hold` will keep, in place unless it is short.
pub fn payload(sample: &topics::Sample) -> impl FnOnce(Guard) -> Buffer + use<> {
    let place = sample.mapping().map(|it| (sample.as_ptr(), it)).ok_or_else(|| sample.to_vec());
    move |hold| match place {
        // SAFETY: that is what the mapping is for.
        Ok((bytes, mapping)) => unsafe { Buffer::new(bytes, false, mapping, hold) },
        Err(copy) => Buffer::owning(copy, false, hold),
    }
}

/// A sample of a topic. It does not change while it, or any array of it, is held.
#[pyclass(frozen, get_all, extends = Buffer, module = "transom")]
pub struct Sample {
    header: Py<PyBytes>,
    /// How many samples its publisher had published before it.
    sequence: u64,
    /// How many of those this subscriber has missed just before it.
    dropped: u64,
}

impl Pollable for topics::Subscriber {
    const NAME: &str = "subscriber";

    fn arm(&mut self) -> bool {
        self.arm()
    }

    fn fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}

/// Receives the samples of all publishers of a topic, present and future.
#[pyclass(frozen, extends = Member, module = "transom")]
pub struct Subscriber(Arc<Shared<topics::Subscriber>>);

#[pymethods]
impl Subscriber {
    #[new]
    #[pyo3(signature = (topic, **settings))]
    fn new(
        py: Python<'_>,
        topic: &str,
        settings: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<PyClassInitializer<Self>> {
        let (topic, spin) = settings::topic(topic, settings, false)?;
        Member::of(py.detach(|| topic.subscriber()).map_err(raise)?, spin, Self)
    }

    /// Waits for a sample.
    #[pyo3(signature = (timeout=None))]
    fn recv(&self, py: Python<'_>, timeout: Option<f64>) -> PyResult<Py<Sample>> {
        let sample = self.0.wait(py, timeout, |it| attempted(it.try_recv()))?;
        let header = PyBytes::new(py, &sample.header_to_vec()).unbind();
        let fields = Sample { header, sequence: sample.sequence(), dropped: sample.dropped() };
        Py::new(py, payload(&sample)(Unforked::new(sample)).with(fields))
    }

    /// How many publishers it has, those that have gone but left samples included.
    fn publishers(&self) -> PyResult<usize> {
        self.0.call(|it| Ok(it.publishers()))
    }

    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> PyResult<Py<Sample>> {
        self.recv(py, None)
    }
}

struct Outlet {
    publisher: topics::Publisher,
    /// The hold on the open loan, of which a publisher has one.
    loan: Weak<()>,
    /// Whether room has been taken since the last `arm`, so that those who wait must look again.
    has_news: bool,
}

impl Pollable for Outlet {
    const NAME: &str = "publisher";

    fn arm(&mut self) -> bool {
        !std::mem::take(&mut self.has_news) && self.publisher.arm()
    }

    fn fd(&self) -> RawFd {
        self.publisher.as_fd().as_raw_fd()
    }
}

impl Outlet {
    fn lend(&mut self, len: usize) -> PyResult<Option<topics::Loan<'_>>> {
        if self.loan.strong_count() != 0 {
            let text = "an earlier loan is open: publish or release it, and delete its arrays";
            return Err(PyBufferError::new_err(text));
        }
        let Some(()) = attempted(self.publisher.ready(Duration::ZERO))? else { return Ok(None) };
        self.has_news = true;
        self.publisher.loan(len).map(Some).map_err(raise)
    }
}

/// A header that is left out is zeros.
fn set_header(loan: &mut topics::Loan<'_>, header: Option<&Input>) -> PyResult<()> {
    let (Some(header), room) = (header.map(Input::bytes), loan.header_bytes_mut()) else {
        return Ok(());
    };
    if header.len() != room.len() {
        let text =
            format!("the header has {} bytes, where its type has {}", header.len(), room.len());
        return Err(PyValueError::new_err(text));
    }
    room.copy_from_slice(header);
    Ok(())
}

/// A sample that is being written in place. It starts as what an earlier one has left.
#[pyclass(frozen, extends = Buffer, module = "transom")]
pub struct Loan {
    shared: Arc<Shared<Outlet>>,
    /// Whether it is short, and so lies in a vector until it is published.
    is_copied: bool,
}

#[pymethods]
impl Loan {
    /// Publishes it. This never waits, and raises `BufferError` while an array of it is left.
    #[pyo3(signature = (*, header=None))]
    fn publish(this: &Bound<'_, Self>, header: Option<&Bound<'_, PyAny>>) -> PyResult<()> {
        let (header, Self { shared, is_copied }) =
            (header.map(Input::new).transpose()?, this.get());
        this.as_super().get().seal(|bytes| {
            shared.call(|outlet| {
                let mut loan = outlet.publisher.pending().expect("only this loan is open");
                set_header(&mut loan, header.as_ref())?;
                if *is_copied {
                    // SAFETY: the buffer keeps its vector.
                    loan.copy_from_slice(unsafe { bytes.as_ref() });
                }
                loan.publish();
                Ok(())
            })
        })
    }
}

/// Publishes samples to all subscribers of a topic. It waits only for lossless ones.
#[pyclass(frozen, extends = Member, module = "transom")]
pub struct Publisher(Arc<Shared<Outlet>>);

#[pymethods]
impl Publisher {
    #[new]
    #[pyo3(signature = (topic, **settings))]
    fn new(
        py: Python<'_>,
        topic: &str,
        settings: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<PyClassInitializer<Self>> {
        let (topic, spin) = settings::topic(topic, settings, true)?;
        let publisher = py.detach(|| topic.publisher()).map_err(raise)?;
        Member::of(Outlet { publisher, loan: Weak::new(), has_news: false }, spin, Self)
    }

    /// Publishes a copy of any buffer.
    #[pyo3(signature = (data, *, header=None, timeout=None))]
    fn publish(
        &self,
        data: &Bound<'_, PyAny>,
        header: Option<&Bound<'_, PyAny>>,
        timeout: Option<f64>,
    ) -> PyResult<()> {
        let (py, data, header) =
            (data.py(), Input::new(data)?, header.map(Input::new).transpose()?);
        self.0.wait(py, timeout, |outlet| {
            let Some(mut loan) = outlet.lend(data.bytes().len())? else { return Ok(None) };
            set_header(&mut loan, header.as_ref())?;
            // The data may be a stale array of this very chunk.
            // SAFETY: both have this length.
            unsafe { std::ptr::copy(data.bytes().as_ptr(), loan.as_mut_ptr(), loan.len()) };
            loan.publish();
            Ok(Some(()))
        })
    }

    /// Borrows a sample of `size` bytes, to be written in place.
    #[pyo3(signature = (size, timeout=None))]
    fn loan(&self, py: Python<'_>, size: usize, timeout: Option<f64>) -> PyResult<Py<Loan>> {
        let (buffer, is_copied) = self.0.wait(py, timeout, |outlet| {
            let (Some(mut loan), hold) = (outlet.lend(size)?, Arc::new(())) else {
                return Ok(None);
            };
            let (bytes, mapping) = (NonNull::from(&mut *loan), loan.mapping());
            outlet.loan = Arc::downgrade(&hold);
            Ok(Some(match mapping {
                // SAFETY: that is what the mapping is for.
                Some(mapping) => (unsafe { Buffer::new(bytes, true, mapping, hold) }, false),
                None => (Buffer::owning(vec![0; size], true, hold), true),
            }))
        })?;
        Py::new(py, buffer.with(Loan { shared: self.0.clone(), is_copied }))
    }

    /// How many subscribers it has.
    fn subscribers(&self) -> PyResult<usize> {
        self.0.call(|it| Ok(it.publisher.subscribers()))
    }
}
