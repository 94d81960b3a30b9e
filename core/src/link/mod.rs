//! Two regions joined: frames, buffers, credit and wake-up.
//!
//! A [`Link`] writes only its own region and reads only the peer's, so it needs no lock and no
//! read-modify-write. It carries frames without knowing what they mean. [SAR](crate::transfer::sar)
//! has an example.
//!
//! Fresh regions serve one session. On a fixed window, whose [`Placement`] both sides know, a
//! session handshake joins them again after each reset, and a [`Heartbeat`] reports a silent peer.
//!
//! The first value that breaks the format is kept as the link's [`fault`](Link::fault), and whoever
//! drives the link then ends its session.

mod banks;
mod buffers;
mod claim;
mod closing;
mod counters;
mod error;
mod frame;
mod futex;
mod habit;
pub(crate) mod header;
mod heartbeat;
mod packed;
mod packing;
mod placement;
mod pool;
mod port;
mod receive;
mod ringing;
mod room;
#[cfg(feature = "gpu")]
mod runs;
mod send;
pub(crate) mod session;
mod slots;
mod source;
#[cfg(feature = "gpu")]
mod staged;
mod state;
mod survey;
mod wake;

pub use closing::{Farewell, Unanswered};
pub use counters::{Count, Counters, Protocol, Traffic};
pub(crate) use error::Faulted;
pub use error::{LinkError, Violation};
pub use frame::{Extent, Head, Incoming};
#[doc(hidden)]
pub use futex::FutexBell;
pub use heartbeat::Heartbeat;
pub use placement::{Area, Half, Placement, PlacementError};
#[doc(hidden)]
pub use pool::Buffer;
pub use pool::PoolEntry;
#[doc(hidden)]
pub use port::out_of_line;
pub use port::{Polled, Port};
pub(crate) use receive::STREAM_AHEAD;
#[doc(hidden)]
pub use session::Session;
#[doc(hidden)]
pub use slots::Addresses;
pub(crate) use slots::{Slot, Stamped};
pub use source::Source;
#[doc(hidden)]
pub use state::CARRIED;
pub use state::{Config, Link};
#[doc(hidden)]
pub use survey::Survey;
#[doc(hidden)]
pub use wake::Recheck;

#[doc(hidden)]
pub use crate::profile::Profile;
pub use crate::profile::Sleep;
