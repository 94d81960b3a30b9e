//! The native part of the Python package `transom`. `docs/python.md` is the guide.
//!
//! | Module | Holds |
//! |---|---|
//! | `error`, `fork`, `buffer`, `settings` | exceptions, forks, the buffer protocol and keywords |
//! | `shared`, `pending` | waiting, for threads and for asyncio |
//! | `mailbox`, `endpoint` | messages |
//! | `stream`, `member`, `topic`, `service` | byte streams, topics and calls |
//!
//! It is empty without the feature `extension`, so that the workspace builds without Python.

#![cfg(feature = "extension")]
#![allow(unsafe_code)]

mod buffer;
mod endpoint;
mod error;
mod fork;
mod mailbox;
mod member;
mod pending;
mod service;
mod settings;
mod shared;
mod stream;
mod topic;

#[pyo3::pymodule(gil_used = true)]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        buffer::{Buffer, Segment},
        endpoint::{Endpoint, Event, Message, Peer},
        member::Member,
        pending::Pending,
        service::{Client, Request, Server},
        settings::Credentials,
        shared::Watch,
        stream::Socket,
        topic::{Loan, Publisher, Sample, Subscriber},
    };

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        crate::fork::count_forks();
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
