//! `transom_copies` and `transom_dma`, as the parts of a copier.

use core::ffi::c_void;
use core::ptr::{with_exposed_provenance, with_exposed_provenance_mut};

use transom_bare::copy::{self, Aperture, Copying, Engine, Limits, Ticket};
use transom_bare::memory::Cache;
use transom_c_core::{Status, arguments, status};

use crate::hooks::{Hooks, Upkeep};

pub type Copier = copy::Copier<Controller, Lines>;

/// Only C makes one, and promises what the header asks of each function.
#[repr(C)]
struct Dma {
    context: *mut c_void,
    align: usize,
    min: usize,
    max: usize,
    start: Option<unsafe extern "C" fn(*mut c_void, *mut c_void, *const c_void, usize) -> i32>,
    poll: Option<unsafe extern "C" fn(*mut c_void, i32) -> Status>,
    stop: Option<unsafe extern "C" fn(*mut c_void, i32)>,
}

/// Only C makes one, and promises that its lists are so long, and last.
#[repr(C)]
pub struct Copies {
    lent: *const Aperture,
    lent_count: usize,
    borrowed: *const Aperture,
    borrowed_count: usize,
    dma: Option<&'static Dma>,
    clean: Upkeep,
    invalidate: Upkeep,
}

/// What is wrong, the value that was found, and the one that is wanted.
pub type Flaw = (&'static core::ffi::CStr, usize, usize);

impl Copies {
    pub const NONE: Self = Self {
        lent: core::ptr::null(),
        lent_count: 0,
        borrowed: core::ptr::null(),
        borrowed_count: 0,
        dma: None,
        clean: None,
        invalidate: None,
    };

    pub fn keep_a_cache(&self) -> bool {
        self.clean.is_some()
    }

    fn apertures(&self) -> Option<[&'static [Aperture]; 2]> {
        // SAFETY: see `Copies`.
        let list = |start, count| Some(unsafe { &*arguments::array(start, count).ok()? });
        Some([list(self.lent, self.lent_count)?, list(self.borrowed, self.borrowed_count)?])
    }

    /// `unit` is the cache line if there is a cache, and else a word.
    #[inline(always)]
    pub fn check(&self, unit: usize) -> Result<(), Flaw> {
        let [_, borrowed] = self.apertures().ok_or((c"a list of apertures is NULL", 0, 0))?;
        for &Aperture { local, size, .. } in borrowed {
            if (local | size) & (unit - 1) != 0 {
                let found = if local & (unit - 1) != 0 { local } else { size };
                return Err((c"a borrowed aperture is not whole words and lines", found, unit));
            } else if local == 0 || local.checked_add(size.saturating_sub(1)).is_none() {
                return Err((c"a borrowed aperture is NULL, or wraps around", local, 0));
            }
        }
        match self.dma {
            _ if self.clean.is_some() != self.invalidate.is_some() => {
                Err((c"the copies' clean and invalidate come in pairs", 1, 2))
            }
            Some(dma) if dma.start.is_none() || dma.poll.is_none() || dma.stop.is_none() => {
                Err((c"dma needs start, poll and stop", 0, 0))
            }
            Some(dma) if !dma.align.is_power_of_two() => {
                Err((c"dma's align is no power of two", dma.align, 0))
            }
            Some(dma) if dma.max < dma.min.max(dma.align).max(unit) => {
                Err((c"dma's max is too small", dma.max, dma.min.max(dma.align).max(unit)))
            }
            _ => Ok(()),
        }
    }

    /// The copier for the regions at these addresses, which gives DMA only whole `line`s.
    ///
    /// # Safety
    /// [`check`](Self::check) has passed, and the borrowed memory is what the header asks.
    pub unsafe fn copier(
        &'static self,
        hooks: &'static Hooks,
        line: usize,
        at: [usize; 2],
    ) -> Copier {
        let [lent, borrowed] = self.apertures().unwrap_or_default();
        let copier = Copier::new(Controller { dma: self.dma, line }, Lines(self, hooks)).lend(lent);
        // SAFETY: the caller makes the same promise.
        let mut copier = unsafe { Copier::borrow(copier, borrowed) };
        copier.set_regions(at[0], at[1]);
        copier
    }
}

/// A window's DMA controller, if it has one.
pub struct Controller {
    dma: Option<&'static Dma>,
    line: usize,
}

// SAFETY: the header asks the same of C's functions.
unsafe impl copy::Dma for Controller {
    const LIMITS: Option<Limits> = None;

    fn limits(&self) -> Option<Limits> {
        let &Dma { align, min, max, .. } = self.dma?;
        Some(Limits { align: align.max(self.line), min, max })
    }

    unsafe fn start(&mut self, from: usize, to: usize, len: usize) -> Option<Ticket> {
        let (dma, to, from) =
            (self.dma?, with_exposed_provenance_mut(to), with_exposed_provenance(from));
        // SAFETY: see `Dma`.
        unsafe { dma.start?(dma.context, to, from, len) }.try_into().ok().map(Ticket)
    }

    fn poll(&mut self, ticket: Ticket) -> Copying {
        // SAFETY: as above.
        match self.dma.and_then(|dma| Some(unsafe { dma.poll?(dma.context, ticket.0 as i32) })) {
            Some(status::OK) => Copying::Done,
            Some(status::PENDING) => Copying::Running(ticket),
            _ => Copying::Declined,
        }
    }

    fn finish(&mut self, ticket: Ticket) {
        if let Some(&Dma { context, stop: Some(stop), .. }) = self.dma {
            // SAFETY: as above.
            unsafe { stop(context, ticket.0 as i32) }
        }
    }
}

/// The upkeep of buffers and apertures: that of the copies, or else the window's.
#[derive(Clone, Copy)]
pub struct Lines(&'static Copies, &'static Hooks);

impl Cache for Lines {
    /// It is known only at run time, so the controller's limits have it.
    const LINE: usize = 1;

    fn clean(&self, address: usize, len: usize) {
        let (Self(copies, hooks), start) = (self, with_exposed_provenance(address));
        hooks.keep_up(copies.clean, start, len).unwrap_or_else(|| hooks.clean(start, len));
    }

    unsafe fn invalidate(&self, address: usize, len: usize) {
        let (Self(copies, hooks), start) = (self, with_exposed_provenance(address));
        hooks
            .keep_up(copies.invalidate, start, len)
            .unwrap_or_else(|| hooks.invalidate(start, len));
    }
}
