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

mod address;
mod carrier;
mod clock;
mod config;
mod copy;
mod endpoint;
mod engine;
mod error;
mod event;
mod fork;
pub mod inspect;
mod local;
#[cfg(feature = "log")]
mod logging;
mod mapping;
mod memfd;
mod panics;
mod poller;
mod port;
mod segment;
mod status;
mod stream;
mod waiter;
mod window;

pub use address::check_address;
pub use carrier::{PeerPath, Relay, RelayEvent};
pub use config::{Config, Waiting};
#[cfg(feature = "tokio")]
pub use endpoint::shared::AsyncEndpoint;
pub use endpoint::shared::SharedEndpoint;
pub use endpoint::{Endpoint, PeerInfo, Timed};
pub use engine::MAX_HANDLERS;
pub use error::{PostError, SetupError};
pub use event::{Completion, Event};
pub use local::{Credentials, MAX_NAME, PeerCopy};
pub use segment::{ReadOnly, Segment, Writable};
#[cfg(feature = "tokio")]
pub use stream::{AsyncListener, AsyncStream};
pub use stream::{Listener, Stream};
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
pub use window::{Attachment, Doorbell, WindowError};

/// What a bridge tells of itself, for [`PeerInfo`] and [`RelayEvent`].
pub mod bridge {
    #[doc(inline)]
    pub use transom_core::bridge::{Counts, Outcome};
}

/// A message that is read in place. The peer can still write it, so it is no slice.
pub type Bytes<'a> = transom_core::memory::Bytes<'a, port::Memory>;
/// Appends a message's bytes to a buffer in shared memory.
pub type Packer<'a> = transom_core::memory::Packer<'a, port::Memory>;

#[cfg(doctest)]
#[doc = include_str!("../../docs/operations.md")]
mod operations {}

#[cfg(all(doctest, feature = "tokio"))]
#[doc = include_str!("../../docs/services.md")]
mod services {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/windows.md")]
mod windows {}
