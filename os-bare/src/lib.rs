//! Transom for firmware: messages of any size to Linux or to another core, over shared memory.
//!
//! ```no_run
//! use transom_bare::{Builder, Geometry, Half, Placement, Signal, area};
//!
//! const GEOMETRY: Geometry =
//!     Geometry { line: 32, slot_size: 64, slot_count: 2, buffer_size: 128, buffer_count: 2 };
//! static SIGNAL: Signal = Signal::new(); // The mailbox interrupt calls `SIGNAL.raise()`.
//! # fn ring_mailbox() {}
//! # #[unsafe(no_mangle)] static __transom_window: u8 = 0;
//! # #[unsafe(no_mangle)] static __transom_window_end: u8 = 0;
//!
//! let placement = Placement::split(area!(__transom_window, __transom_window_end), Half::Second);
//! // SAFETY: the linker script keeps the window for this link alone.
//! let builder = unsafe { Builder::<2>::new(placement, GEOMETRY) };
//! let mut link = builder.doorbell(SIGNAL.doorbell(ring_mailbox)).plain()?;
//! let mut buffer = [0; 4096];
//! loop {
//!     if let Ok(len) = link.recv(&mut buffer) {
//!         let _ = link.send(&buffer[..len]);
//!     }
//! }
//! # Ok::<(), transom_bare::SetupError>(())
//! ```
//!
//! A [`Builder`] describes one link: where it lies, its kind of [`memory`], its [`Doorbell`] and any
//! [`copy`] engine. It becomes a [`Short`] or a [`Plain`] link, or a link of an [`Endpoint`], which
//! adds tags, several operations and peers, sharing by a [`lock`], and any [`services`]. All join each
//! new session of the peer by themselves. The protocols are in `transom-core`.

#![no_std]
#![cfg_attr(
    not(test),
    deny(clippy::indexing_slicing, clippy::panic, clippy::unwrap_used, clippy::expect_used)
)]

/// Logs through defmt, or not at all.
macro_rules! log {
    ($level:ident, $format:literal $(, $value:expr)*) => {{
        #[cfg(feature = "defmt")]
        defmt::$level!($format $(, $value)*);
        #[cfg(not(feature = "defmt"))]
        let _ = ($(&$value,)*);
    }};
}

mod builder;
pub mod channel;
pub mod copy;
mod cpu;
mod doorbell;
mod endpoint;
mod error;
pub mod lock;
pub mod memory;
mod plain;
mod port;
#[cfg(feature = "rpmsg")]
pub mod rpmsg;
#[cfg(feature = "serial")]
pub mod serial;
pub mod services;

pub use builder::Builder;
pub use doorbell::{Doorbell, Interrupt, Polling, Signal};
#[doc(hidden)]
pub use endpoint::windows;
pub use endpoint::{Endpoint, Registered, Status, Storage};
pub use error::SetupError;
pub use plain::{Plain, Short};
pub use port::Port;
pub use transom_core::endpoint::{
    Completion, Config, End, Error, Filter, Message, OpId, Options, PeerId, StoreTooSmall, To, Wait,
};
pub use transom_core::layout::{Geometry, GeometryError};
pub use transom_core::link::{
    Area, Farewell, Half, Heartbeat, LinkError, Placement, PlacementError, Sleep, Unanswered,
    Violation,
};
pub use transom_core::transfer::Spans;
#[doc(inline)]
pub use transom_core::transfer::plain::{Error as PlainError, Plain as Steps, Step};
#[doc(inline)]
pub use transom_core::transfer::short::Short as ShortSteps;
#[doc(inline)]
#[doc(inline)]
pub use transom_patterns::node;

/// The [`Area`] between two symbols of the linker script.
#[macro_export]
macro_rules! area {
    ($start:ident, $end:ident) => {{
        unsafe extern "C" {
            static $start: u8;
            static $end: u8;
        }
        let start = (&raw const $start).expose_provenance();
        let size = (&raw const $end).addr().wrapping_sub(start);
        $crate::Area { start: start as u64, size: size as u64 }
    }};
}

#[cfg(doctest)]
#[doc = include_str!("../tests/misuse.md")]
struct Misuse;

/// Compiles the guide's examples.
#[cfg(doctest)]
#[doc = include_str!("../../docs/firmware.md")]
struct Guide;

#[cfg(doctest)]
#[doc = include_str!("../../docs/channels.md")]
struct ChannelsGuide;

#[cfg(all(doctest, feature = "serial"))]
#[doc = include_str!("../../docs/bridge.md")]
struct BridgeGuide;
