//! The buffer protocol, both ways.

use std::ffi::c_int;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::{PyBufferError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyMemoryView, PyTuple};
use pyo3::{PyClass, ffi};

use crate::error::raise;

/// Anything that is kept only for what dropping it does.
pub type Guard = Arc<dyn Send + Sync>;

/// The bytes of an argument, which stay where they are for as long as this lives.
pub enum Input {
    Bytes(PyBackedBytes),
    Buffer(PyUntypedBuffer),
}

impl Input {
    pub fn new(data: &Bound<'_, PyAny>) -> PyResult<Self> {
        if let Ok(bytes) = data.cast::<PyBytes>() {
            return Ok(Self::Bytes(bytes.clone().into()));
        }
        // A memoryview fills in what exporters may leave out, such as the strides of ctypes.
        let view = PyMemoryView::from(data)?;
        match PyUntypedBuffer::get(&view) {
            Ok(buffer) if buffer.is_c_contiguous() => Ok(Self::Buffer(buffer)),
            _ => Self::new(&view.call_method0("tobytes")?),
        }
    }

    /// Transom only copies them, so a thread that writes them meanwhile spoils only the message.
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Buffer(buffer) if buffer.len_bytes() == 0 => &[],
            // SAFETY: the exporter keeps these contiguous bytes until the buffer is released.
            Self::Buffer(buffer) => unsafe {
                std::slice::from_raw_parts(buffer.buf_ptr().cast(), buffer.len_bytes())
            },
        }
    }
}

/// Bytes that lie in place, for `memoryview`, `numpy.frombuffer` and the like.
///
/// Each of those shares the hold on the bytes' content. The memory itself stays for as long as this
/// object does, because some, such as `numpy.ndarray(buffer=)`, keep only a reference to it.
#[pyclass(frozen, subclass, module = "transom")]
pub struct Buffer {
    bytes: NonNull<[u8]>,
    writable: bool,
    /// Gone once this object has been released.
    hold: Mutex<Option<Guard>>,
    _memory: Guard,
}

// SAFETY: the pointer is only handed on or copied from, and `_memory` keeps it good on any thread.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// # Safety
    /// `memory` keeps the bytes readable, and if `writable` also writable.
    pub unsafe fn new(bytes: NonNull<[u8]>, writable: bool, memory: Guard, hold: Guard) -> Self {
        Self { bytes, writable, hold: Some(hold).into(), _memory: memory }
    }

    pub fn owning(mut bytes: Vec<u8>, writable: bool, hold: Guard) -> Self {
        // SAFETY: the bytes do not move with their vector, which is not used again.
        unsafe { Self::new(bytes.as_mut_slice().into(), writable, Arc::new(bytes), hold) }
    }

    pub fn copied(bytes: Vec<u8>) -> Self {
        Self::owning(bytes, false, Arc::new(()))
    }

    pub fn with<T: PyClass<BaseType = Self>>(self, subclass: T) -> PyClassInitializer<T> {
        PyClassInitializer::from(self).add_subclass(subclass)
    }

    fn lock(&self) -> MutexGuard<'_, Option<Guard>> {
        self.hold.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn hold(&self) -> PyResult<Guard> {
        self.lock().clone().ok_or_else(|| PyValueError::new_err("the buffer has been released"))
    }

    /// Hands the bytes on and releases them, unless an array could still write to them.
    pub fn seal(&self, hand_on: impl FnOnce(NonNull<[u8]>) -> PyResult<()>) -> PyResult<()> {
        let hold = self.hold()?;
        if Arc::strong_count(&hold) > 2 {
            let text = "an array or memoryview could still write to the loan: delete it first";
            return Err(PyBufferError::new_err(text));
        }
        hand_on(self.bytes).map(|()| self.release())
    }
}

#[pymethods]
impl Buffer {
    /// Gives the bytes back to their sender, as soon as no array or memoryview of them is left.
    /// Deleting the last reference does the same.
    fn release(&self) {
        let hold = self.lock().take();
        drop(hold);
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (*_error))]
    fn __exit__(&self, _error: &Bound<'_, PyTuple>) {
        self.release();
    }

    fn __len__(&self) -> usize {
        self.bytes.len()
    }

    /// An empty message is a message.
    fn __bool__(&self) -> bool {
        true
    }

    fn __bytes__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        let _hold = self.hold()?;
        // SAFETY: `_memory` keeps them readable.
        Ok(unsafe { PyBytes::from_ptr(py, self.bytes.as_ptr().cast(), self.bytes.len()) })
    }

    unsafe fn __getbuffer__(
        this: Bound<'_, Self>,
        view: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        let (Self { bytes, writable, .. }, hold) = (this.get(), this.get().hold()?);
        let (start, len, read_only) = (bytes.as_ptr().cast(), bytes.len() as _, (!writable).into());
        // SAFETY: Python passes a view to fill, which then has a reference to this object.
        unsafe {
            if ffi::PyBuffer_FillInfo(view, this.as_ptr(), start, len, read_only, flags) != 0 {
                return Err(PyErr::fetch(this.py()));
            }
            (*view).internal = Box::into_raw(Box::new(hold)).cast();
        }
        Ok(())
    }

    unsafe fn __releasebuffer__(&self, view: *mut ffi::Py_buffer) {
        // SAFETY: `__getbuffer__` has put it there, and Python releases each view once.
        drop(unsafe { Box::from_raw((*view).internal.cast::<Guard>()) });
    }
}

/// Zeroed memory that peers can map. A receiver may read a message from any part of it in place.
#[pyclass(frozen, extends = Buffer, module = "transom")]
pub struct Segment;

#[pymethods]
impl Segment {
    #[new]
    fn new(py: Python<'_>, size: usize) -> PyResult<PyClassInitializer<Self>> {
        let segment = py.detach(|| transom_linux::Segment::new(size)).map_err(raise)?;
        // SAFETY: the segment keeps its writable mapping, and is never borrowed as a slice.
        let buffer =
            unsafe { Buffer::new(segment.as_non_null(), true, Arc::new(segment), Arc::new(())) };
        Ok(buffer.with(Self))
    }
}
