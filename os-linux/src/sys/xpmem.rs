//! XPMEM: a kernel module by which a process maps another's private memory.
//!
//! A process offers all its addresses once, to its own user. A reader attaches the ranges that it needs
//! and keeps them, since the module follows later changes of the owner's mappings.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::{fmt, io, ptr};

use libloading::Library;
use rustix::mm::{MprotectFlags, mprotect};

use super::cancel::NoCancel;
use super::fork::Maker;

/// The module attaches nothing that is only readable.
const XPMEM_RDWR: c_int = 2;
const XPMEM_PERMIT_MODE: c_int = 1;
const XPMEM_MAXADDR_SIZE: usize = usize::MAX;
const OWN_USER: usize = 0o600;

/// An attachment starts and ends on a multiple of this, so that it serves its neighbours too.
const GRAIN: u64 = 2 << 20;
/// The most attachments that one link keeps. Each is at most two grains longer than a pull.
const MOST: usize = 64;

#[repr(C)]
struct Address {
    apid: i64,
    offset: libc::off_t,
}

struct Api {
    make: unsafe extern "C" fn(*mut c_void, usize, c_int, *mut c_void) -> i64,
    get: unsafe extern "C" fn(i64, c_int, c_int, *mut c_void) -> i64,
    release: unsafe extern "C" fn(i64) -> c_int,
    attach: unsafe extern "C" fn(Address, usize, *mut c_void) -> *mut c_void,
    detach: unsafe extern "C" fn(*mut c_void) -> c_int,
}

static API: LazyLock<Result<Api, String>> =
    LazyLock::new(|| load().map_err(|error| error.to_string()));
/// The name under which this process has offered its memory. It is never withdrawn, since that would
/// fault a reader.
static OFFERED: Mutex<Option<(Maker, i64)>> = Mutex::new(None);

fn load() -> Result<Api, libloading::Error> {
    // SAFETY: this is the module's library, whose functions have these types. It stays loaded.
    unsafe {
        let library = std::mem::ManuallyDrop::new(Library::new("libxpmem.so.0")?);
        Ok(Api {
            make: *library.get(b"xpmem_make")?,
            get: *library.get(b"xpmem_get")?,
            release: *library.get(b"xpmem_release")?,
            attach: *library.get(b"xpmem_attach")?,
            detach: *library.get(b"xpmem_detach")?,
        })
    }
}

fn failed(call: &str) -> String {
    format!("{call} failed: {}", io::Error::last_os_error())
}

/// One link's way into its peer's memory.
pub(crate) struct Reader {
    api: &'static Api,
    /// The name of this process's own memory, until the peer has been told.
    pub untold: Option<i64>,
    /// The right to attach the peer's, or why there is none.
    permit: Result<i64, String>,
    /// The peer's addresses, and where they are here. The one used last comes first.
    attached: Vec<(Range<u64>, usize)>,
    /// How many pulls there have been, and how many of them had to attach.
    pulls: u64,
    misses: u64,
    /// Why the last attach that failed did.
    failure: Option<String>,
}

impl Reader {
    /// Offers this process's memory, or says why it cannot.
    pub fn new() -> Result<Self, String> {
        let (mut offered, _no_cancel) =
            (OFFERED.lock().unwrap_or_else(PoisonError::into_inner), NoCancel::enter());
        let api = API.as_ref().map_err(String::clone)?;
        if !offered.is_some_and(|(maker, _)| maker.is_here()) {
            let mode = ptr::without_provenance_mut(OWN_USER);
            // SAFETY: it only tells the module who may attach.
            let name =
                unsafe { (api.make)(ptr::null_mut(), XPMEM_MAXADDR_SIZE, XPMEM_PERMIT_MODE, mode) };
            *offered = Some((
                Maker::new(),
                Some(name).filter(|&it| it != -1).ok_or_else(|| failed("xpmem_make"))?,
            ));
        }
        let (untold, permit) =
            (offered.map(|it| it.1), Err("the peer has not offered its memory".into()));
        Ok(Self { api, untold, permit, attached: Vec::new(), pulls: 0, misses: 0, failure: None })
    }

    /// Takes the name under which the peer has offered its memory. Only the first that works counts.
    pub fn open(&mut self, name: i64) {
        if self.permit.is_err() {
            // SAFETY: the module checks the name, and this side's right to it.
            let permit =
                unsafe { (self.api.get)(name, XPMEM_RDWR, XPMEM_PERMIT_MODE, ptr::null_mut()) };
            self.permit = Some(permit).filter(|&it| it != -1).ok_or_else(|| failed("xpmem_get"));
        }
    }

    pub fn is_open(&self) -> bool {
        self.permit.is_ok()
    }

    /// Copies from the peer's memory, unless that cannot be attached. If the peer has not mapped those
    /// bytes, or dies meanwhile, this process gets a `SIGBUS`.
    ///
    /// # Safety
    /// `len` bytes at `to` are writable, and nothing else uses them.
    pub unsafe fn pull(&mut self, from: u64, to: *mut u8, len: usize) -> Option<()> {
        let end = from.checked_add(len as u64)?;
        let found =
            self.attached.iter().position(|(range, _)| range.start <= from && end <= range.end);
        let index = found
            .or_else(|| self.attach(from / GRAIN * GRAIN..end.checked_next_multiple_of(GRAIN)?))?;
        self.attached[..=index].rotate_right(1);
        let (range, start) = &self.attached[0];
        let from = ptr::with_exposed_provenance(start + (from - range.start) as usize);
        // SAFETY: the source is within the attachment, and the caller vouches for the target.
        unsafe { transom_core::memory::copy(from, to, len) };
        self.pulls += 1;
        Some(())
    }

    fn attach(&mut self, range: Range<u64>) -> Option<usize> {
        let address =
            Address { apid: *self.permit.as_ref().ok()?, offset: range.start.try_into().ok()? };
        let len = (range.end - range.start) as usize;
        // SAFETY: the module picks an unused address.
        let start = unsafe { (self.api.attach)(address, len, ptr::null_mut()) };
        if start == libc::MAP_FAILED {
            self.failure = Some(failed("xpmem_attach"));
            return None;
        }
        // No process writes another's private memory, not even by mistake.
        // SAFETY: nothing uses the new mapping yet.
        let _ = unsafe { mprotect(start, len, MprotectFlags::READ) };
        self.detach_from(MOST - 1);
        self.attached.push((range, start.expose_provenance()));
        self.misses += 1;
        Some(self.attached.len() - 1)
    }

    fn detach_from(&mut self, index: usize) {
        for (_, start) in self.attached.drain(index.min(self.attached.len())..) {
            // SAFETY: no pull is under way.
            unsafe { (self.api.detach)(ptr::with_exposed_provenance_mut(start)) };
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.detach_from(0);
        // SAFETY: nothing is attached by it any more.
        self.permit.iter().for_each(|&permit| _ = unsafe { (self.api.release)(permit) });
    }
}

impl fmt::Display for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Err(why) = &self.permit {
            return write!(f, "off: {why}");
        }
        write!(f, "on: {} pulls, {} attachments", self.pulls, self.misses)?;
        self.failure.iter().try_for_each(|why| write!(f, "; once {why}"))
    }
}
