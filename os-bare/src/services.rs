//! What an endpoint can do beyond messages, if it asks for it.
//!
//! [`Builder::services`](crate::Builder::services) takes any of the constants below, joined by `|`.
//! The code of the others is not in the image, and a peer that asks for one gets
//! [`Error::Unsupported`](crate::Error::Unsupported) at once.
//!
//! ```no_run
//! use transom_bare::services::{ACTIVE, ATOMICS, Active, KeyEntry, Rights, Services, TargetEntry};
//! use transom_bare::{Builder, Config, Endpoint, Storage};
//!
//! # fn run(link: Builder<4>, counters: &'static mut [u8]) -> Result<(), Box<dyn std::error::Error>> {
//! # let buffers = vec![0; 2 * 256].leak();
//! const CONFIG: Config = Config::new().eager_limit(256).share(1024);
//! let mut echo = |message: &mut Active| _ = message.reply(0, message.header, message.payload);
//! let mut handlers = [Some(&mut echo as _)];
//! let (mut keys, mut targets) = ([KeyEntry::uninit()], [TargetEntry::uninit()]);
//! // `buffers` is a `&'static mut [u8]` with room for two payloads.
//! let services = Services::new().active(&mut handlers, buffers, 256).memory(&mut keys, &mut targets);
//!
//! let mut storage = Storage::<_, 4, { CONFIG.store_entries(1, 0) }>::UNUSED;
//! let link = link.services::<{ ACTIVE | ATOMICS }>();
//! let endpoint: Endpoint<_> = Endpoint::with_services([link], &mut storage, CONFIG, services)?;
//!
//! let counters = endpoint.register(counters, Rights::READ | Rights::WRITE, None)?;
//! let peer = endpoint.join_until(0, || false)?;
//! endpoint.send(peer, &counters.key().to_bytes())?;
//! while counters.with(|bytes| bytes[0] == 0) == Ok(true) {
//!     endpoint.progress();
//! }
//! # Ok(())
//! # }
//! ```

pub use transom_core::endpoint::{
    Active, At, Atomic, Claim, Handler, Key, KeyEntry, Loan, Rights, TargetEntry, UnknownId, View,
    Written,
};
pub use transom_core::memory::{Bytes, Packer};
use transom_core::transfer::CopyEngine;
pub use transom_core::transfer::atomic::{Number, NumberType, Operation};
use transom_core::{endpoint, layout, link};

use crate::SetupError;

/// Active messages: sending them, handling them, and replying.
pub const ACTIVE: u32 = layout::CAP_ACTIVE;
/// Writes and reads of registered memory, in both directions.
pub const RMA: u32 = layout::CAP_RMA;
/// [`RMA`], and atomics on this side's integers.
pub const ATOMICS: u32 = RMA | layout::CAP_ATOMICS;
/// [`ATOMICS`], also on floats and complex numbers.
pub const FLOAT_ATOMICS: u32 = ATOMICS | layout::CAP_FLOAT_ATOMICS;
/// Messages that are written and read in place, in a buffer of the pool.
pub const LOANS: u32 = layout::CAP_LOANS;
/// Messages and RMA in place in the [`Aperture`](crate::copy::Aperture)s of the link's engine.
pub const SEGMENTS: u32 = layout::CAP_SEGMENTS;
/// Hearing that a peer has room again after it refused a try call. The peer is not told of this one.
pub const ROOM: u32 = 1 << 31;
/// All of the above.
pub const ALL: u32 = ACTIVE | FLOAT_ATOMICS | LOANS | SEGMENTS | ROOM;

/// The storage for [`ACTIVE`] and for [`RMA`]. The other services need none.
#[derive(Default)]
#[must_use]
pub struct Services<'s> {
    handlers: &'s mut [Option<Handler<'s>>],
    buffers: &'s mut [u8],
    largest: usize,
    keys: &'s mut [KeyEntry],
    targets: &'s mut [TargetEntry],
}

impl<'s> Services<'s> {
    /// No storage yet.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// The handlers, which ids index, and from 2 to 32 buffers of `largest` bytes for payloads.
    ///
    /// A handler runs under the endpoint's lock, in whichever context makes progress. The buffers
    /// are `'static` because DMA may be filling one when the endpoint is forgotten.
    #[inline]
    pub fn active(
        self,
        handlers: &'s mut [Option<Handler<'s>>],
        buffers: &'static mut [u8],
        largest: usize,
    ) -> Self {
        Self { handlers, buffers, largest, ..self }
    }

    /// An entry for each key that may be registered at a time, and one for each link.
    #[inline]
    pub fn memory(self, keys: &'s mut [KeyEntry], targets: &'s mut [TargetEntry]) -> Self {
        Self { keys, targets, ..self }
    }

    #[inline(always)]
    pub(crate) fn hand_to<P: link::Port + CopyEngine>(
        self,
        core: &mut endpoint::Endpoint<'s, P>,
    ) -> Result<(), SetupError> {
        let Self { handlers, buffers, largest, keys, targets } = self;
        if P::PROFILE.services.bits() & ACTIVE != 0 {
            let error = SetupError::Active { largest, buffers: buffers.len() };
            core.serve_active(handlers, buffers, largest).or(Err(error))?;
        }
        if P::PROFILE.services.bits() & RMA != 0 {
            let error = SetupError::Targets(targets.len());
            core.serve_memory(keys, targets).or(Err(error))?;
        }
        Ok(())
    }
}
