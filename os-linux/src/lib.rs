//! Messages between Linux processes, over shared memory.
//!
//! ```
//! use transom_linux::Endpoint;
//!
//! let mut server = Endpoint::bind("echo-in-the-docs")?;
//! std::thread::spawn(move || {
//!     let mut buffer = [0; 1024];
//!     while let Ok(message) = server.recv(&mut buffer) {
//!         let _ = server.send(message.peer, &buffer[..message.len]);
//!     }
//! });
//!
//! let mut client = Endpoint::new()?;
//! let server = client.connect("echo-in-the-docs")?;
//! client.send(server, b"hello")?;
//! let mut buffer = [0; 1024];
//! let reply = client.recv(&mut buffer)?;
//! assert_eq!(&buffer[..reply.len], b"hello");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Start at [`Endpoint`]. The protocols are in `transom-core`; this crate supplies names, memory,
//! doorbells, peer copy and news of a peer's death.

#![warn(missing_debug_implementations)]

mod access;
mod api;
mod config;
mod driver;
mod error;
mod event;
mod options;
mod peer;
mod sys;
mod transport;
#[doc(hidden)]
pub mod units;

#[cfg(feature = "tokio")]
pub use api::endpoint::shared::AsyncEndpoint;
pub use api::endpoint::shared::SharedEndpoint;
pub use api::endpoint::viewed::Viewed;
pub use api::endpoint::{Endpoint, PeerInfo, Timed};
pub use api::inspect;
#[cfg(feature = "tokio")]
pub use api::stream::{AsyncListener, AsyncStream};
pub use api::stream::{Listener, Stream};
pub use config::{Config, Waiting};
pub use driver::engine::MAX_HANDLERS;
pub use error::{PostError, SetupError, WindowError};
pub use event::{Completion, Event};
pub use peer::{Credentials, GpuIpc, PeerCopy, PeerPath};
#[doc(hidden)]
pub use sys::cancel::NoCancel;
#[cfg(feature = "dsa")]
#[doc(hidden)]
pub use sys::dsa::records as dsa_records;
pub use sys::memory::{Bytes, Packer};
#[doc(hidden)]
pub use sys::waker::Waker;
pub use transom_core::endpoint::{
    Accesses, Active, At, Atomic, Claim, End, Error, Filter, Key, Loan, Message, OpId, Options,
    PeerId, Rights, To, UnknownId, View, Written,
};
pub use transom_core::layout::{Geometry, GeometryError};
pub use transom_core::link::{
    Area, Count, Counters, LinkError, PlacementError, Protocol, Traffic, Violation,
};
pub use transom_core::transfer::Spans;
pub use transom_core::transfer::atomic::{Number, NumberType, Operation};
pub use transport::address::check_address;
pub use transport::local::{MAX_FDS, MAX_NAME};
pub use transport::relay::{Relay, RelayEvent};
pub use transport::segment::{Imported, ReadOnly, Segment, Writable};
pub use transport::window::{Attachment, Doorbell};

/// What a bridge tells of itself, for [`PeerInfo`] and [`RelayEvent`].
pub mod bridge {
    #[doc(inline)]
    pub use transom_core::bridge::{Counts, Outcome};
}

#[cfg(doctest)]
#[doc = include_str!("../../docs/operations.md")]
mod operations {}

#[cfg(all(doctest, feature = "tokio"))]
#[doc = include_str!("../../docs/services.md")]
mod services {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/windows.md")]
mod windows {}
