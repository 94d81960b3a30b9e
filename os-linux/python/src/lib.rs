//! The native part of the Python package `transom`. `docs/python.md` is the guide.
//!
//! | Module | Holds |
//! |---|---|
//! | `error`, `buffer` | exceptions, and the buffer protocol |
//! | `shared`, `pending` | waiting, for threads and for asyncio |
//! | `mailbox`, `endpoint` | messages |
//! | `stream` | byte streams |
//!
//! It is empty without the feature `extension`, so that the workspace builds without Python.

#![cfg(feature = "extension")]
#![allow(unsafe_code)]

mod buffer;
mod endpoint;
mod error;
mod mailbox;
mod pending;
mod settings;
mod shared;
mod stream;

#[pyo3::pymodule(gil_used = true)]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        buffer::{Buffer, Segment},
        endpoint::{Endpoint, Event, Message, Peer},
        pending::Pending,
        settings::Credentials,
        shared::Watch,
        stream::Socket,
    };

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        // SAFETY: the hook only adds to an atomic, and Python never unloads a module.
        unsafe { libc::pthread_atfork(None, None, Some(crate::shared::count_fork)) };
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
