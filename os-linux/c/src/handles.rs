//! What a `transom_endpoint *` stands for.
//!
//! It is no address, but a place in a static table and a serial number. So one that is closed, or
//! was never given out, is refused without a look at memory that may be gone.

use std::ptr::{null_mut, without_provenance_mut};
use std::sync::Once;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicUsize};

use transom_c_core::calls::Handling;
use transom_c_core::table::Entry;
use transom_c_core::{Failure, records, status};
use transom_linux::{Endpoint, Loan};

use crate::failure::setup;
use crate::wake::WakerCell;

const MAX_ENDPOINTS: usize = 4096;
/// A handle holds its slot's offset in the table, which saves each call a shift.
const STRIDE: usize = size_of::<Slot>();
const _: () = assert!(STRIDE.is_power_of_two());

/// A free slot is never idle, so the null handle cannot enter one.
const IN_USE: u8 = 0;
const IDLE: u8 = 1;
const PANICKED: u8 = 2;
/// This process is a fork of the one that made the endpoint.
const INHERITED: u8 = 3;

/// An endpoint, with what C's calls keep beside it.
pub struct Linux {
    pub endpoint: Endpoint,
    pub handle: Handle,
    pub loans: Vec<Entry<Loan>>,
    /// Its slot's. A call finds it here at its end, and so needs no register for it meanwhile.
    state: &'static AtomicU8,
}

/// Each has its cache lines to itself, because each call writes to it.
#[repr(align(128))]
struct Slot {
    /// 0 while the slot is free.
    handle: AtomicUsize,
    state: AtomicU8,
    backend: AtomicPtr<Linux>,
    handling: Handling,
    /// Whether the call under way holds cancels off, so that its handlers need not.
    holds_cancels: AtomicBool,
    waker: WakerCell,
}

static SLOTS: [Slot; MAX_ENDPOINTS] = [const {
    Slot {
        handle: AtomicUsize::new(0),
        state: AtomicU8::new(IN_USE),
        backend: AtomicPtr::new(null_mut()),
        handling: Handling::new(),
        holds_cancels: AtomicBool::new(false),
        waker: WakerCell::empty(),
    }
}; MAX_ENDPOINTS];
/// How many slots have ever been used.
static USED: AtomicUsize = AtomicUsize::new(0);
static SERIAL: AtomicUsize = AtomicUsize::new(0);

extern "C" fn after_fork() {
    for slot in &SLOTS[..USED.load(Relaxed)] {
        slot.state.store(INHERITED, Relaxed);
        slot.waker.forget_users();
    }
}

#[derive(Clone, Copy)]
pub struct Handle(usize);

impl Handle {
    pub fn new(mut endpoint: Endpoint) -> Result<Self, Failure> {
        static AT_FORK: Once = Once::new();
        // SAFETY: the hook only stores to atomics, as a forked child may.
        AT_FORK.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(after_fork)) });

        let waker = endpoint.waker().map_err(setup)?;
        // An odd serial number keeps the handle from being null. It goes above the offset and then
        // on below it, so that even with 32 bits a handle comes back only after 2^19 opens.
        let serial = (SERIAL.fetch_add(2, Relaxed) | 1).rotate_left(size_of_val(&SLOTS).ilog2());
        let serial = serial & !((MAX_ENDPOINTS - 1) * STRIDE);
        let handle = (0..MAX_ENDPOINTS)
            .map(|index| Self(serial + index * STRIDE))
            .find(|it| it.slot().handle.compare_exchange(0, it.0, Acquire, Relaxed).is_ok())
            .ok_or(Failure::because(status::TOO_MANY_ENDPOINTS, "4096 endpoints are open"))?;
        USED.fetch_max(handle.index() + 1, Relaxed);
        let state = &handle.slot().state;
        let backend = Box::new(Linux { endpoint, handle, loans: Vec::new(), state });
        handle.slot().backend.store(Box::into_raw(backend), Relaxed);
        handle.slot().waker.set(waker);
        handle.holds_cancels().store(false, Relaxed);
        handle.slot().state.store(IDLE, Release);
        Ok(handle)
    }

    /// One that is good only for [`enter`](Self::enter), which checks it.
    #[inline(always)]
    pub fn unchecked(pointer: *mut records::Endpoint) -> Self {
        Self(pointer.addr())
    }

    #[inline]
    pub fn find(pointer: *mut records::Endpoint) -> Result<Self, Failure> {
        let handle = Self(pointer.addr());
        let open = handle.0 != 0 && handle.slot().handle.load(Relaxed) == handle.0;
        if open { Ok(handle) } else { Err(status::UNKNOWN_ENDPOINT.into()) }
    }

    pub fn as_ptr(self) -> *mut records::Endpoint {
        without_provenance_mut(self.0)
    }

    #[inline(always)]
    fn slot(self) -> &'static Slot {
        &SLOTS[self.index()]
    }

    #[inline(always)]
    fn index(self) -> usize {
        self.0 / STRIDE % MAX_ENDPOINTS
    }

    #[inline]
    pub fn handling(self) -> &'static Handling {
        &self.slot().handling
    }

    #[inline]
    pub fn holds_cancels(self) -> &'static AtomicBool {
        &self.slot().holds_cancels
    }

    /// The mark is sure to stop a callback or a signal handler, but another thread only mostly:
    /// a read-modify-write would be a fence in every call, and so halve the message rate.
    #[inline(always)]
    pub fn enter<T>(
        self,
        call: impl FnOnce(&mut Linux) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        struct Unwinding<'a>(&'a mut Linux);

        impl Drop for Unwinding<'_> {
            fn drop(&mut self) {
                self.0.state.store(PANICKED, Release);
            }
        }

        let slot = self.slot();
        if slot.handle.load(Relaxed) != self.0 || slot.state.load(Acquire) != IDLE {
            return Err(self.refusal());
        }
        slot.state.store(IN_USE, Relaxed);
        // SAFETY: the handle is open, no call on this thread has the backend, and the header
        // forbids one on another.
        let unwinding = Unwinding(unsafe { &mut *slot.backend.load(Relaxed) });
        let (result, state) = (call(unwinding.0), unwinding.0.state);
        std::mem::forget(unwinding);
        state.store(IDLE, Release);
        result
    }

    /// Ends the endpoint's wait, if it is this process's and open. It is async-signal-safe.
    pub fn wake(self) -> bool {
        let Slot { handle, state, waker, .. } = self.slot();
        waker.wake(|| handle.load(Relaxed) == self.0 && state.load(Relaxed) != INHERITED)
    }

    #[cold]
    #[inline(never)]
    fn refusal(self) -> Failure {
        Self::find(self.as_ptr()).err().unwrap_or_else(|| refusal(self.slot().state.load(Relaxed)))
    }

    /// Closes the endpoint, and only then frees the slot: handlers run until the end, and use it.
    pub fn close(self) -> Result<(), Failure> {
        struct Freeing(&'static Slot);

        impl Drop for Freeing {
            fn drop(&mut self) {
                self.0.handle.store(0, Release);
            }
        }

        let slot = self.slot();
        // The slot stays marked until it is given out again, so that only one close can win.
        let state = slot.state.swap(IN_USE, Acquire);
        if state == IN_USE {
            return Err(refusal(state));
        }
        let _freeing = Freeing(slot);
        slot.waker.clear();
        // SAFETY: it came from `Box::into_raw`, and no call has it or can get it any more.
        let mut backend = unsafe { Box::from_raw(slot.backend.load(Relaxed)) };
        if state == IDLE { Ok(backend.endpoint.close()?) } else { Ok(()) }
    }
}

#[cold]
fn refusal(state: u8) -> Failure {
    match state {
        IN_USE | IDLE => status::IN_USE.into(),
        PANICKED => Failure::because(status::PANICKED, "an earlier call on the endpoint panicked"),
        _ => Failure::because(status::UNKNOWN_ENDPOINT, "the endpoint is the parent process's"),
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::CStr;

    use super::*;
    use crate::failure::{guard, transom_last_error};
    use crate::setup::transom_close;

    #[test]
    #[cfg(target_pointer_width = "32")]
    fn a_closed_handle_does_not_soon_come_back() {
        let open_and_close = || {
            let handle = Handle::new(Endpoint::new().unwrap()).unwrap();
            handle.close().map(|()| handle.0).unwrap()
        };
        let first = open_and_close();
        assert!((0..10_000).all(|_| open_and_close() != first));
    }

    #[test]
    fn a_panic_is_a_status_and_the_endpoint_can_then_only_be_closed() {
        let handle = Handle::new(Endpoint::new().unwrap()).unwrap();
        assert_eq!(guard(|| handle.enter(|_| panic!("a bug at {}", handle.0))), status::PANICKED);
        // SAFETY: it returns a C string.
        let text = unsafe { CStr::from_ptr(transom_last_error()) }.to_str().unwrap();
        assert!(text.ends_with(&format!("a bug at {}", handle.0)), "{text}");
        assert_eq!(guard(|| handle.enter(|_| Ok(status::OK))), status::PANICKED);
        assert_eq!(transom_close(handle.as_ptr()), status::OK);
        assert_eq!(transom_close(handle.as_ptr()), status::UNKNOWN_ENDPOINT);
    }
}
