//! When a link rings: after each frame or report that its peer awaits, or once for all of a burst.
//!
//! The look at a peer that may sleep needs a fence, which waits until that peer has given up every
//! line just written. So a *cork* puts off the look too, and not only the ring.

use core::num::NonZeroU32;

use super::port::Port;
use super::state::Link;
use super::wake;
use crate::layout::{Capabilities, STAMP_BIT};
use crate::memory::Coherent;

impl<P: Port> Link<P> {
    /// Rings if the peer awaits the slot with this stamp, or a report if there is none. Its
    /// `header` is given if that has an address.
    #[inline]
    pub(super) fn notify(&mut self, header: Option<Coherent>, stamp: Option<u32>) {
        // Firmware has no cheaper barrier for the first look, and goes straight to the second.
        let may_sleep = P::PROFILE.compact
            || match header {
                Some(header) => wake::may_sleep(&header),
                None => wake::may_sleep(&self.regions.peer),
            };
        if may_sleep {
            core::hint::cold_path();
            self.ring_if_awaited(stamp);
        }
    }

    #[cfg_attr(not(target_os = "none"), inline(never))]
    fn ring_if_awaited(&mut self, stamp: Option<u32>) {
        if let ([Some(has_report)], [first]) =
            (&mut self.wake.cork[..], &mut self.wake.first_corked[..])
        {
            *first = first.or(stamp.and_then(NonZeroU32::new));
            *has_report |= stamp.is_none();
        } else if self.is_awaited(|wake| Some(wake) == stamp, stamp.is_none()) {
            self.port.ring();
        }
    }

    /// Whether the peer awaits a slot whose stamp `is_new`, or a report if this side `has_report`.
    #[inline]
    fn is_awaited(&mut self, is_new: impl FnOnce(u32) -> bool, has_report: bool) -> bool {
        let is_high = || {
            self.peer.capabilities.contains(Capabilities::LOW_WATER)
                && self.rx.peek_ahead(&self.regions.peer, self.rx.ring().slot_count / 8).is_some()
        };
        let must_ring = self.wake.must_ring(&self.regions, is_new, has_report.then_some(is_high));
        if must_ring {
            self.wake.rung_at.fill(self.tx.count());
        }
        must_ring
    }

    /// Puts off all rings until [`uncork`](Self::uncork). Returns `false` if they already are, or on firmware.
    #[inline]
    #[doc(hidden)]
    pub fn cork(&mut self) -> bool {
        let open = self.wake.cork.first_mut().filter(|it| it.is_none());
        open.map(|it| *it = Some(false)).is_some()
    }

    /// Ends any cork. Returns the port, if the caller must ring it for what has been published meanwhile.
    #[inline]
    #[doc(hidden)]
    #[must_use]
    pub fn uncork(&mut self) -> Option<&mut P> {
        let has_report = self.wake.cork.first_mut()?.take()?;
        let first = self.wake.first_corked.first_mut()?.take().map(NonZeroU32::get);
        let end = self.tx.count();
        let from = |first: u32, count: u32| count.wrapping_sub(first) & !STAMP_BIT;
        let is_new =
            |wake| wake & STAMP_BIT != 0 && first.is_some_and(|it| from(it, wake) < from(it, end));
        ((first.is_some() || has_report) && self.is_awaited(is_new, has_report))
            .then_some(&mut self.port)
    }

    /// Rings at most once for all that `send` publishes, at its end. A peer that is woken on this
    /// same CPU takes it over, and would else do so for each frame.
    #[inline]
    pub(crate) fn in_one_burst<T>(&mut self, send: impl FnOnce(&mut Self) -> T) -> T {
        let corks = self.cork();
        let result = send(self);
        if corks && let Some(port) = self.uncork() {
            port.ring();
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use core::sync::atomic::AtomicU32;

    use super::*;
    use crate::layout::{Geometry, KIND_MESSAGE};
    use crate::link::pool::PoolEntry;
    use crate::link::port::Polled;
    use crate::link::{Config, Head, Sleep};
    use crate::memory::Regions;

    /// The counts wrap on the way.
    #[test]
    fn an_uncork_rings_only_a_peer_that_awaits_one_of_its_frames_or_its_report() {
        let geometry =
            Geometry { line: 32, slot_size: 64, slot_count: 4, buffer_size: 0, buffer_count: 0 };
        let config =
            Config { geometry, capabilities: Capabilities::empty(), sleep: Sleep::UntilRung };
        let memory = [const { [const { AtomicU32::new(0) }; 128] }; 2];
        let [mut near, mut far] = [0, 1].map(|side| {
            let regions = Regions { own: &memory[side][..], peer: &memory[1 - side][..] };
            let (port, pool) = (Polled::<_, 1>::default(), [PoolEntry::UNUSED]);
            let mut link = Link::new(regions, port, pool, config).unwrap();
            link.open_fresh();
            link
        });
        near.attach().and(far.attach()).unwrap();
        // It falls asleep after so many of the three frames, or has done so before an earlier one.
        for sleeps_at in [Some(0), Some(2), None, Some(3), Some(1)].into_iter().cycle().take(60) {
            assert!(near.cork() && !near.cork());
            for taken in 0..=3 {
                (sleeps_at == Some(taken)).then(|| far.arm(false));
                if taken < 3 {
                    assert!(near.send_records(Head::new(KIND_MESSAGE, 0), &[]));
                    far.consume().unwrap();
                }
            }
            assert_eq!(near.uncork().is_some(), matches!(sleeps_at, Some(..3)), "{sleeps_at:?}");
            for awaits_room in [false, true] {
                near.arm(awaits_room);
                far.cork();
                far.report();
                assert_eq!(far.uncork().is_some(), awaits_room);
            }
        }
        assert!(near.cork() && near.uncork().is_none(), "nothing was published");
    }
}
