//! Transom beside RPMsg, for a Linux image that is to stay as it is.
//!
//! A [`Channel`] is one RPMsg endpoint of a [`Stack`]: your own, such as rpmsg-lite or OpenAMP, or
//! with the feature `virtio` this crate's. It serves in either way or in both:
//!
//! | Linux's address | The link comes from | Its messages travel |
//! |---|---|---|
//! | `rpmsg:NAME` | [`Channel::carry`] | in RPMsg's buffers |
//! | `window:PATH,bell=rpmsg:NAME` | a [`Builder`] with [`Channel::doorbell`] | in the window |
//!
//! The link's blocking and async calls drive the channel, which needs no task and no clock.
#![allow(unsafe_code)]

mod carrier;
mod channel;
#[cfg(feature = "virtio")]
pub mod virtio;

use core::ptr::NonNull;
use core::task::Waker;

#[doc(hidden)]
pub use carrier::Carrier;
pub use carrier::{Role, Space};
pub use channel::{Channel, Stack};
#[doc(hidden)]
pub use channel::{Exclusion, Masked};
pub use transom_core::bridge::rpmsg::MTU;

use crate::memory::Kind;
use crate::{Area, Builder, Doorbell, Geometry, Half, Placement, Sleep};

/// The doorbell of a link that a [`Channel`] serves. It rings through the channel, and drives the
/// channel before it waits on `D`, whose own `ring` is never called.
pub struct Bell<'a, S, D> {
    channel: &'a Channel<S>,
    waiter: D,
    has_window: bool,
}

impl<S, D: Copy> Copy for Bell<'_, S, D> {}

impl<S, D: Copy> Clone for Bell<'_, S, D> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<S: Stack, D: Doorbell> Doorbell for Bell<'_, S, D> {
    const SLEEP: Sleep = D::SLEEP;

    fn ring(&self) {
        // A carried link's report may be left for the next wait, so a task must come back to one.
        if !self.channel.ring(self.has_window) || !self.has_window {
            self.waiter.wake();
        }
    }

    fn wait(&self) {
        if self.channel.poll() { self.waiter.wait() } else { self.waiter.wake() }
    }

    fn spin_once(&self) {
        self.channel.poll();
    }

    fn listen(&self, waker: &Waker) {
        self.waiter.listen(waker);
        if !self.channel.poll() {
            self.waiter.wake();
        }
    }

    fn wake(&self) {
        self.waiter.wake();
    }
}

impl<S: Stack> Channel<S> {
    /// The doorbell for a link in a window. Wake `waiter` after each [`receive`](Self::receive), or
    /// from the mailbox's interrupt if the stack is polled.
    pub fn doorbell<D: Doorbell>(&self, waiter: D) -> Bell<'_, S, D> {
        Bell { channel: self, waiter, has_window: true }
    }

    /// A link whose messages travel in the channel, in place of any earlier one. `waiter` is as for
    /// [`doorbell`](Self::doorbell). Beside a window in one [`Endpoint`](crate::Endpoint), `kind` is
    /// the window's; else take [`Coherent`](crate::memory::Coherent).
    pub fn carry<const BUFFERS: usize, const REGION: usize, K: Kind, D: Doorbell>(
        &self,
        space: &'static mut Space<REGION>,
        geometry: Geometry,
        kind: K,
        waiter: D,
        role: Role,
    ) -> Builder<BUFFERS, K, Bell<'_, S, D>> {
        const {
            assert!(K::LINE <= align_of::<Space<0>>(), "a cache line is longer than 128 bytes");
            assert!(REGION != 0 && REGION.is_multiple_of(128), "REGION is not a multiple of 128");
        }
        let start = NonNull::from(&mut space.regions).cast::<u8>();
        let area = Area { start: start.expose_provenance().get() as u64, size: 2 * REGION as u64 };
        let placement = Placement::split(area, Half::Second);
        // SAFETY: the regions are aligned and live for ever, and this was the only way to them.
        let mut link = unsafe {
            self.carry_between(&mut space.carrier, placement, role);
            Builder::new(placement, geometry)
        };
        link.private = true;
        link.memory(kind).doorbell(Bell { channel: self, waiter, has_window: false })
    }
}

#[cfg(all(doctest, feature = "virtio"))]
#[doc = include_str!("../../../docs/rpmsg.md")]
struct Guide;
