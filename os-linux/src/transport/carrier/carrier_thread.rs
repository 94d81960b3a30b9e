//! The thread that pumps an endpoint's muxes while its user is away.
//!
//! Over shared memory, a send that has completed arrives whatever its sender does next, and a peer
//! that computes is not taken for dead. Over a carrier, both need someone to answer and to send
//! again. The carrier thread is no part of the fast path: it does nothing while the endpoint is being called.

use std::os::fd::OwnedFd;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustix::event::{EventfdFlags, eventfd};

use super::mux::SharedMux;
use crate::SetupError;
use crate::error::Doing;
use crate::sys::clock::{self, MILLISECOND};
use crate::sys::fd;
use crate::sys::poller::{Poller, Token};
use crate::sys::signals::without_signals;

/// How long the user must have been away.
const ABSENCE: u64 = 5 * MILLISECOND;
/// The pause while packets come, and the longest to which it doubles when none do.
const SHORTEST: u64 = MILLISECOND / 5;
const LONGEST: u64 = 250 * MILLISECOND;

struct Shared {
    muxes: Mutex<Vec<SharedMux>>,
    /// Wakes the endpoint for packets that the carrier thread took off a descriptor.
    bell: OwnedFd,
    visited: AtomicBool,
    /// In a pause so long that a visit must end it.
    dozing: AtomicBool,
    stopped: AtomicBool,
}

pub(super) struct CarrierThread {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

impl CarrierThread {
    pub fn start(poller: &Poller) -> Result<Self, SetupError> {
        let flags = EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK;
        let bell = eventfd(0, flags).and_then(fd::raise).doing("create an eventfd")?;
        let (muxes, visited, dozing, stopped) = Default::default();
        let shared = Arc::new(Shared { muxes, bell, visited, dozing, stopped });
        let (theirs, builder) =
            (shared.clone(), thread::Builder::new().name("transom-carrier".into()));
        let thread = without_signals(|| builder.stack_size(256 << 10).spawn(move || theirs.keep()));
        let carrier_thread = Self { shared, thread: Some(thread.doing("start a thread")?) };
        poller.add(&carrier_thread.shared.bell, Token::CarrierThread).map(|()| carrier_thread)
    }

    pub fn muxes(&self) -> MutexGuard<'_, Vec<SharedMux>> {
        self.shared.muxes()
    }

    /// Says that the user is here.
    pub fn visit(&self) {
        self.shared.visited.store(true, Relaxed);
        if self.shared.dozing.load(Relaxed) {
            self.shared.dozing.store(false, Relaxed);
            self.thread.iter().for_each(|thread| thread.thread().unpark());
        }
    }

    pub fn acknowledge(&self) {
        let _ = rustix::io::read(&self.shared.bell, &mut [0; 8]);
    }
}

impl Drop for CarrierThread {
    fn drop(&mut self) {
        self.shared.stopped.store(true, Relaxed);
        if let Some(thread) = self.thread.take() {
            thread.thread().unpark();
            let _ = thread.join();
        }
    }
}

impl Shared {
    fn muxes(&self) -> MutexGuard<'_, Vec<SharedMux>> {
        self.muxes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn keep(&self) {
        let mut pause = ABSENCE;
        while !self.stopped.load(Relaxed) {
            self.dozing.store(pause > ABSENCE, Relaxed);
            thread::park_timeout(Duration::from_nanos(pause));
            pause = if self.visited.swap(false, Relaxed) { ABSENCE } else { self.pump(pause) };
        }
    }

    /// Returns the next pause.
    fn pump(&self, last: u64) -> u64 {
        let (now, mut pause) = (clock::now(), (2 * last).min(LONGEST));
        for mux in self.muxes().iter() {
            let mut mux = mux.get();
            let came = mux.pump(now);
            pause = if came { 0 } else { pause.min(mux.deadline(now).saturating_sub(now)) };
            if came || mux.actions().next().is_some() {
                let _ = rustix::io::write(&self.bell, &1u64.to_ne_bytes());
            }
        }
        pause.max(SHORTEST)
    }
}
