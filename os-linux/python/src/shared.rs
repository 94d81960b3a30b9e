//! One pollable object for any number of threads and event loops.
//!
//! Every call on it is an attempt that does not wait, made under a lock. Whoever waits sleeps on the
//! object's descriptor and on a bell of its own. An attempt may take the news that a sleeper waits
//! for off the descriptor, so each ends by arming again, and rings the bells if that fails.
//!
//! No Python code runs under the lock, and nobody waits for the GIL there.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use rustix::event::{EventfdFlags, eventfd};

use crate::error::{os_error, raise, seconds};
use crate::fork::Maker;

/// How long a sleep lasts at most. Only then is a signal noticed that came just before it, or that
/// another thread has taken.
pub const SLICE: Duration = Duration::from_millis(100);
/// Every so many waits spin in full, to find out whether that pays again.
const PROBE_EVERY: u32 = 64;

pub trait Pollable: Send + 'static {
    /// What errors call it.
    const NAME: &str;

    /// As `Endpoint::arm`.
    fn arm(&mut self) -> bool;
    fn fd(&self) -> RawFd;
}

struct Bell(OwnedFd);

impl Bell {
    fn new() -> PyResult<Arc<Self>> {
        let flags = EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK;
        // A duplicate is never one of the three standard descriptors.
        let fd = eventfd(0, flags).map_err(raise)?.try_clone().map_err(raise)?;
        Ok(Arc::new(Self(fd)))
    }

    fn ring(&self) {
        let _ = rustix::io::write(&self.0, &1u64.to_ne_bytes());
    }
}

struct State<T> {
    /// Gone once it is closed.
    inner: Option<T>,
    /// The bells of those who sleep, until they are rung.
    sleepers: Vec<Arc<Bell>>,
    spare: Vec<Arc<Bell>>,
    /// While it is being closed, what its operations still point to.
    kept: Option<Vec<Box<dyn Send>>>,
}

impl<T: Pollable> State<T> {
    fn inner(&mut self) -> PyResult<&mut T> {
        let closed = || PyValueError::new_err(format!("the {} is closed", T::NAME));
        self.inner.as_mut().ok_or_else(closed)
    }

    fn wake_all(&mut self) {
        self.sleepers.drain(..).for_each(|bell| bell.ring());
    }

    /// Arms, and returns whether that has worked.
    fn arm(&mut self) -> bool {
        let armed = self.inner.as_mut().is_some_and(T::arm);
        if !armed {
            self.wake_all();
        }
        armed
    }

    fn call<R>(&mut self, call: impl FnOnce(&mut T) -> PyResult<R>) -> PyResult<R> {
        let result = call(self.inner()?);
        if !self.sleepers.is_empty() {
            self.arm();
        }
        result
    }

    /// Ends a sleep, and silences its bell.
    fn leave(&mut self, bell: &Arc<Bell>) {
        match self.sleepers.iter().position(|it| Arc::ptr_eq(it, bell)) {
            Some(index) => drop(self.sleepers.swap_remove(index)),
            None => _ = rustix::io::read(&bell.0, &mut [0; 8]),
        }
    }
}

pub struct Shared<T> {
    state: Mutex<State<T>>,
    maker: Maker,
    spin: Duration,
    /// How many spins in a row have been in vain. Each halves the next.
    vain_spins: AtomicU32,
}

impl<T: Pollable> Shared<T> {
    pub fn new(inner: T, spin: f64) -> PyResult<Arc<Self>> {
        Ok(Arc::new(Self {
            state: State {
                inner: Some(inner),
                sleepers: Vec::new(),
                spare: Vec::new(),
                kept: None,
            }
            .into(),
            maker: Maker::new(),
            spin: seconds("spin", Some(spin))?,
            vain_spins: 0.into(),
        }))
    }

    fn lock(&self) -> PyResult<MutexGuard<'_, State<T>>> {
        self.maker.check(T::NAME)?;
        Ok(self.state.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Makes a call that does not wait.
    pub fn call<R>(&self, call: impl FnOnce(&mut T) -> PyResult<R>) -> PyResult<R> {
        self.lock()?.call(call)
    }

    /// Has all who wait try again, after a change that arming does not tell of.
    pub fn wake_all(&self) {
        if let Ok(mut state) = self.lock() {
            state.wake_all();
        }
    }

    /// Repeats an attempt until it finds something, or raises `TimeoutError`.
    pub fn wait<R: Send>(
        &self,
        py: Python<'_>,
        timeout: Option<f64>,
        mut attempt: impl FnMut(&mut T) -> PyResult<Option<R>> + Send,
    ) -> PyResult<R> {
        let timeout = seconds("timeout", timeout)?;
        if let Some(found) = self.call(&mut attempt)? {
            return Ok(found);
        }
        let (start, mut spin) = (Instant::now(), self.next_spin());
        while let Some(left) = timeout.checked_sub(start.elapsed()).filter(|it| !it.is_zero()) {
            let (now, slice) = (Instant::now(), left.min(SLICE));
            let found = py.detach(|| match self.spin(now + spin.min(slice), &mut attempt)? {
                None if spin < slice => self.sleep(now + slice, &mut attempt),
                found => Ok(found),
            })?;
            if let Some(found) = found {
                return Ok(found);
            }
            spin = spin.saturating_sub(slice);
            py.check_signals()?;
        }
        Err(os_error(libc::ETIMEDOUT, "timed out"))
    }

    fn next_spin(&self) -> Duration {
        match self.vain_spins.load(Relaxed) % PROBE_EVERY {
            _ if self.spin == Duration::MAX => self.spin,
            halvings => self.spin / (1 << halvings.min(31)),
        }
    }

    fn spin<R>(
        &self,
        until: Instant,
        attempt: &mut impl FnMut(&mut T) -> PyResult<Option<R>>,
    ) -> PyResult<Option<R>> {
        while Instant::now() < until {
            if let Some(found) = self.call(&mut *attempt)? {
                self.vain_spins.store(0, Relaxed);
                return Ok(Some(found));
            }
        }
        self.vain_spins.fetch_add(1, Relaxed);
        Ok(None)
    }

    /// Attempts and sleeps by turns, until this time or a signal.
    fn sleep<R>(
        &self,
        until: Instant,
        attempt: &mut impl FnMut(&mut T) -> PyResult<Option<R>>,
    ) -> PyResult<Option<R>> {
        let (mut state, mut interrupted) = (self.lock()?, false);
        loop {
            let (found, left) = (state.call(&mut *attempt)?, until - Instant::now());
            if found.is_some() || left.is_zero() || interrupted {
                return Ok(found);
            }
            if !state.arm() {
                continue;
            }
            let (fd, bell) = (state.inner()?.fd(), state.spare.pop().map_or_else(Bell::new, Ok)?);
            state.sleepers.push(bell.clone());
            drop(state);
            interrupted = poll([fd, bell.0.as_raw_fd()], left).is_err();
            state = self.lock()?;
            state.leave(&bell);
            state.spare.push(bell);
        }
    }

    /// Closes it without the GIL, and ends every wait. That may take as long as its linger.
    pub fn close(
        &self,
        py: Python<'_>,
        close: impl FnOnce(T) -> PyResult<()> + Send,
    ) -> PyResult<()> {
        let Ok(mut state) = self.lock() else {
            self.in_child(|inner| *inner = None);
            return Ok(());
        };
        let Some(inner) = state.inner.take() else { return Ok(()) };
        state.wake_all();
        (state.spare, state.kept) = (Vec::new(), Some(Vec::new()));
        // Those who have been woken need the lock, and may hold the GIL.
        drop(state);
        let result = py.detach(|| close(inner));
        let _kept = self.lock()?.kept.take();
        result
    }

    /// Drops `memory` once no close that has begun can read it.
    pub fn keep(&self, memory: impl Send + 'static) {
        if let Ok(mut state) = self.lock()
            && let Some(kept) = &mut state.kept
        {
            kept.push(Box::new(memory));
        }
    }

    /// Lets a forked child drop things, whose destructors know what is the parent's. The lock may be
    /// held by a thread that the child does not have.
    pub fn in_child(&self, drop: impl FnOnce(&mut Option<T>)) {
        if let (Err(_), Ok(mut state)) = (self.maker.check(T::NAME), self.state.try_lock()) {
            drop(&mut state.inner);
        }
    }

    pub fn watch(self: &Arc<Self>) -> PyResult<Watch> {
        let mut state = self.lock()?;
        // SAFETY: the object has it open while it is locked.
        let fd = unsafe { BorrowedFd::borrow_raw(state.inner()?.fd()) }.try_clone_to_owned();
        Ok(Watch { shared: self.clone(), fd: fd.map_err(raise)?, bell: Bell::new()? })
    }
}

/// It takes raw descriptors because another thread may close the first, and then rings the second.
fn poll(fds: [RawFd; 2], timeout: Duration) -> io::Result<()> {
    let mut fds = fds.map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
    let timeout =
        libc::timespec { tv_sec: timeout.as_secs() as _, tv_nsec: timeout.subsec_nanos() as _ };
    // SAFETY: both pointers are to locals of the stated size.
    match unsafe { libc::ppoll(fds.as_mut_ptr(), 2, &timeout, std::ptr::null()) } {
        0.. => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

trait Watched: Send + Sync {
    fn enter(&self, bell: &Arc<Bell>) -> PyResult<()>;
    fn leave(&self, bell: &Arc<Bell>) -> PyResult<()>;
}

impl<T: Pollable> Watched for Shared<T> {
    fn enter(&self, bell: &Arc<Bell>) -> PyResult<()> {
        let mut state = self.lock()?;
        // An attempt follows, so what has happened until now needs no ring.
        state.arm();
        state.sleepers.push(bell.clone());
        Ok(())
    }

    fn leave(&self, bell: &Arc<Bell>) -> PyResult<()> {
        self.lock().map(|mut state| state.leave(bell))
    }
}

/// An event loop's place among the sleepers. After `enter` and one more attempt, either descriptor
/// becomes readable when the next is worthwhile.
#[pyclass(frozen, module = "transom._native")]
pub struct Watch {
    shared: Arc<dyn Watched>,
    /// A duplicate, so that the number is not given out again while the loop knows it.
    fd: OwnedFd,
    bell: Arc<Bell>,
}

#[pymethods]
impl Watch {
    #[getter]
    fn fds(&self) -> (RawFd, RawFd) {
        (self.fd.as_raw_fd(), self.bell.0.as_raw_fd())
    }

    fn enter(&self) -> PyResult<()> {
        self.shared.enter(&self.bell)
    }

    fn leave(&self) -> PyResult<()> {
        self.shared.leave(&self.bell)
    }
}
