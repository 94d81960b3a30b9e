//! `transom_window`: where a link lies, its geometry, and its hooks.

use core::ffi::{CStr, c_char, c_void};
use core::ptr::from_ref;

use transom_bare::{Area, Builder, Doorbell, Geometry, Placement, PlacementError, SetupError};
use transom_c_core::arguments::{In, Out};
use transom_c_core::{Status, status};
use transom_core::layout::GeometryError;

use crate::copies::{Copier, Copies};
use crate::hooks::Hooks;

/// `TRANSOM_MAX_BUFFERS`.
pub const MAX_BUFFERS: usize = 16;
/// `TRANSOM_NORMAL_MEMORY`.
const NORMAL_MEMORY: u32 = 1;
/// `TRANSOM_COPIES`.
pub const COPIES: u32 = 0x100;

#[repr(C)]
pub struct Window {
    own: *mut c_void,
    own_size: usize,
    peer: *const c_void,
    peer_size: usize,
    flags: u32,
    pub geometry: Geometry,
    pub hooks: Hooks,
}

/// A window with the flag [`COPIES`]. One without it may end before this does.
#[repr(C)]
struct Extended {
    window: Window,
    copies: Option<&'static Copies>,
}

pub type Described = &'static Window;

impl Window {
    pub fn is_normal_memory(&self) -> bool {
        self.flags & NORMAL_MEMORY != 0
    }

    #[inline(always)]
    pub fn placement(&self) -> Placement {
        let area = |start: *const c_void, size: usize| Area {
            start: start.expose_provenance() as u64,
            size: size as u64,
        };
        Placement { own: area(self.own, self.own_size), peer: area(self.peer, self.peer_size) }
    }

    /// Where the two regions start.
    pub fn starts(&self) -> [*mut u8; 2] {
        [self.own.cast(), self.peer.cast_mut().cast()]
    }

    pub fn sizes(&self) -> [usize; 2] {
        [self.own_size, self.peer_size]
    }

    /// Whether both write the same bytes, or read the same peer.
    pub fn clashes(&self, other: &Self) -> bool {
        let overlap = |a: Area, b: Area| {
            a.start.wrapping_sub(b.start) < b.size || b.start.wrapping_sub(a.start) < a.size
        };
        let (this, other) = (self.placement(), other.placement());
        overlap(this.own, other.own) || overlap(this.peer, other.peer)
    }

    fn copies(&self) -> Option<&'static Copies> {
        if self.flags & COPIES == 0 {
            return Some(&Copies::NONE);
        }
        // SAFETY: the flag says that the field is there, and C has exposed all of its struct.
        unsafe { (*core::ptr::with_exposed_provenance::<Extended>(from_ref(self).addr())).copies }
    }

    /// The unit in which memory is cleaned and invalidated.
    fn cache_line(&self) -> usize {
        let has_cache =
            self.hooks.keep_a_cache() || self.copies().is_some_and(Copies::keep_a_cache);
        if has_cache { self.geometry.line as usize } else { 1 }
    }

    /// # Safety
    /// [`check`](Self::check) has passed, and the window is what the header asks.
    pub unsafe fn copier(&'static self) -> Copier {
        let (copies, at) = (self.copies().unwrap_or(&Copies::NONE), self.starts());
        // SAFETY: the caller makes the same promise.
        unsafe {
            copies.copier(&self.hooks, self.cache_line(), at.map(|it| it.expose_provenance()))
        }
    }

    /// Refuses what [`misfit`] describes. `optional` is [`COPIES`] or 0.
    #[inline(never)]
    pub fn check(&self, optional: u32) -> Result<(), Status> {
        if self.flags & !(NORMAL_MEMORY | optional) != 0 || !self.hooks.are_paired() {
            return Err(status::BAD_SETTING);
        }
        match self.placement().check(&self.geometry) {
            Ok(()) if self.is_addressable() => {}
            Err(PlacementError::Geometry(_)) => return Err(status::BAD_SETTING),
            _ => return Err(status::WINDOW_ERROR),
        }
        if self.geometry.buffer_count as usize > MAX_BUFFERS {
            return Err(status::BAD_SETTING);
        }
        let is_sound = |copies: &Copies| copies.check(self.cache_line().max(4)).is_ok();
        (optional == 0 || self.copies().is_some_and(is_sound))
            .then_some(())
            .ok_or(status::BAD_SETTING)
    }

    /// Whether neither region, which is not empty, starts at 0 or wraps around.
    #[inline(always)]
    fn is_addressable(&self) -> bool {
        let fits = |start: usize, size: usize| size <= start.wrapping_neg();
        fits(self.own.addr(), self.own_size) && fits(self.peer.addr(), self.peer_size)
    }

    /// # Safety
    /// As for [`Builder::new`].
    #[inline(always)]
    pub unsafe fn builder<const BUFFERS: usize>(
        &'static self,
    ) -> Result<Builder<BUFFERS, Mapping, Bell>, Status> {
        if self.flags & !NORMAL_MEMORY != 0 || !self.hooks.are_paired() {
            return Err(status::BAD_SETTING);
        }
        // SAFETY: the caller makes the same promise.
        let builder = unsafe { Builder::new(self.placement(), self.geometry) };
        Ok(builder.memory(Mapping(self)).doorbell(Bell(self)))
    }
}

#[inline(always)]
pub fn status_of(error: SetupError) -> Status {
    match error {
        SetupError::Placement(PlacementError::Geometry(_)) => status::BAD_SETTING,
        SetupError::Placement(_) | SetupError::Unreachable(_) => status::WINDOW_ERROR,
        _ => status::BAD_SETTING,
    }
}

/// The window's kind of memory.
#[derive(Clone, Copy)]
pub struct Mapping(pub Described);

/// It only rings. Each C call waits and wakes by itself, because it knows the timeout and who sleeps.
#[derive(Clone, Copy)]
pub struct Bell(pub Described);

impl Doorbell for Bell {
    fn ring(&self) {
        self.0.hooks.ring();
    }

    fn wait(&self) {}

    fn wake(&self) {}
}

#[repr(C)]
struct Misfit {
    what: *const c_char,
    found: usize,
    wanted: usize,
}

/// What `Builder` would refuse, in words and numbers. Only firmware that asks has the text.
fn misfit(window: &Window) -> Option<(Status, &'static CStr, u64, u64)> {
    let setting = |what, found: u32, wanted: u32| {
        Some((status::BAD_SETTING, what, found.into(), wanted.into()))
    };
    let place = |what, found, wanted| Some((status::WINDOW_ERROR, what, found, wanted));
    let (Geometry { line, buffer_count, .. }, placement) = (window.geometry, window.placement());
    if window.flags & !(NORMAL_MEMORY | COPIES) != 0 {
        return setting(c"a flag is unknown", window.flags, NORMAL_MEMORY | COPIES);
    } else if window.flags & COPIES != 0 && !cfg!(feature = "copies") {
        return setting(c"the library was built without the service copies", window.flags, 0);
    } else if !window.hooks.are_paired() {
        return setting(c"lock and unlock, and clean and invalidate, come in pairs", 1, 2);
    }
    match placement.check(&window.geometry) {
        Ok(()) if !window.is_addressable() => place(c"a region is NULL, or wraps around", 0, 0),
        Ok(()) if buffer_count as usize > MAX_BUFFERS => {
            setting(c"there are too many buffers", buffer_count, MAX_BUFFERS as u32)
        }
        Ok(()) => {
            let copies = window.copies().ok_or((c"copies is NULL", 0, 0));
            let flaw = copies.and_then(|it| it.check(window.cache_line().max(4))).err()?;
            Some((status::BAD_SETTING, flaw.0, flaw.1 as u64, flaw.2 as u64))
        }
        Err(PlacementError::Geometry(error)) => match error {
            GeometryError::Line(it) => setting(c"line is no power of two from 8 to 4096", it, 0),
            GeometryError::SlotSize(it) => {
                setting(c"slot_size is no multiple of line from 64 to 65536", it, line)
            }
            GeometryError::SlotCount(it) => {
                setting(c"slot_count is no power of two up to 16384", it, 0)
            }
            GeometryError::BufferSize(it) => {
                setting(c"buffer_size is no multiple of line", it, line)
            }
            _ => setting(c"the region is larger than 1 GiB", 0, 0),
        },
        Err(PlacementError::TooSmall { area, needed }) => {
            place(c"a region is too small", area.size, needed.into())
        }
        Err(PlacementError::Misaligned { area, line }) => {
            let found = if area.start as u32 & (line - 1) != 0 { area.start } else { area.size };
            place(c"a region's start or size is no multiple of line", found, line.into())
        }
        Err(_) => place(c"the regions at these overlap", placement.own.start, placement.peer.start),
    }
}

#[unsafe(no_mangle)]
extern "C" fn transom_check_window(window: In<Window>, why: Out<Misfit>) -> Status {
    let Some(window) = window.get() else { return status::BAD_ARGUMENT };
    let Some((status, what, found, wanted)) = misfit(window) else { return status::OK };
    why.put(Misfit { what: what.as_ptr(), found: found as usize, wanted: wanted as usize });
    status
}
