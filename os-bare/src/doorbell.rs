//! Ringing the peer, and waiting to be rung.

use core::cell::RefCell;
use core::sync::atomic::{AtomicBool, Ordering};
use core::task::Waker;

use critical_section::Mutex;
use transom_core::link::Sleep;

use crate::cpu;

/// Both directions of a link's doorbell. [`Polling`] and [`Interrupt`] serve bare metal and async
/// executors. Under an RTOS, implement it with a semaphore.
#[doc(alias("mailbox", "kick"))]
pub trait Doorbell: Copy {
    /// What the peer is told about this side's waiting. [`Sleep::WithTimer`] does not compile.
    const SLEEP: Sleep = Sleep::UntilRung;

    /// Rings the peer. It must not block: if a ring is still pending, that one will do.
    fn ring(&self);

    /// Sleeps unless this side has been rung or woken since the last call. It may return early.
    fn wait(&self);

    /// Stands for [`wait`](Self::wait) in a blocking call that polls: does its work, if it has any.
    fn spin_once(&self) {
        core::hint::spin_loop();
    }

    /// Wakes a task when this side is next rung or woken. It may do so early.
    fn listen(&self, waker: &Waker) {
        waker.wake_by_ref();
    }

    /// Wakes this side's waiters as a ring would, because another context has done their work.
    fn wake(&self);
}

/// No doorbell: both sides poll.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Polling;

impl Doorbell for Polling {
    const SLEEP: Sleep = Sleep::Never;

    fn ring(&self) {}

    fn wait(&self) {
        core::hint::spin_loop();
    }

    fn wake(&self) {}
}

/// What the doorbell interrupt tells the code that waits for it.
///
/// One blocking call and up to `TASKS` tasks can sleep on it. Any further task polls.
pub struct Signal<const TASKS: usize = 0> {
    raised: AtomicBool,
    wakers: [Mutex<RefCell<Option<Waker>>>; TASKS],
}

impl<const TASKS: usize> Signal<TASKS> {
    /// A signal that has not been raised.
    pub const fn new() -> Self {
        let wakers = [const { Mutex::new(RefCell::new(None)) }; TASKS];
        Self { raised: AtomicBool::new(false), wakers }
    }

    /// Wakes all that waits. Call it from the interrupt handler, after acknowledging the interrupt.
    #[inline]
    pub fn raise(&self) {
        self.raised.store(true, Ordering::Release);
        for slot in &self.wakers {
            let take = |cs: critical_section::CriticalSection| {
                slot.borrow(cs).try_borrow_mut().ok()?.take()
            };
            if let Some(waker) = critical_section::with(take) {
                waker.wake();
            }
        }
    }

    /// A doorbell that waits on this signal, and rings the peer with `ring`, which must not block.
    pub const fn doorbell<R: Fn() + Copy>(&self, ring: R) -> Interrupt<'_, R, TASKS> {
        Interrupt { signal: self, ring }
    }
}

impl<const TASKS: usize> Default for Signal<TASKS> {
    fn default() -> Self {
        Self::new()
    }
}

/// A doorbell whose blocking calls sleep in WFI, and whose tasks are woken, by a [`Signal`].
#[derive(Clone, Copy)]
pub struct Interrupt<'a, R = fn(), const TASKS: usize = 0> {
    signal: &'a Signal<TASKS>,
    ring: R,
}

impl<R: Fn() + Copy, const TASKS: usize> Doorbell for Interrupt<'_, R, TASKS> {
    #[inline]
    fn ring(&self) {
        (self.ring)();
    }

    fn wait(&self) {
        // With interrupts masked, none can come between the look and the sleep.
        cpu::masked(|| {
            if !self.signal.raised.load(Ordering::Relaxed) {
                cpu::wait_for_interrupt();
            }
        });
        // The caller looks at the link next, so a ring that this erases is not lost.
        self.signal.raised.store(false, Ordering::SeqCst);
    }

    fn listen(&self, waker: &Waker) {
        let kept = critical_section::with(|cs| {
            // Slots fill from the front and are all emptied together.
            self.signal.wakers.iter().any(|slot| {
                let slot = slot.borrow(cs).try_borrow_mut();
                slot.is_ok_and(|mut slot| {
                    slot.get_or_insert_with(|| waker.clone()).will_wake(waker)
                })
            })
        });
        if !kept {
            waker.wake_by_ref();
        }
    }

    #[inline]
    fn wake(&self) {
        self.signal.raise();
    }
}
