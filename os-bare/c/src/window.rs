//! `transom_window`: where a link lies, its geometry, and its hooks.

use core::ffi::{CStr, c_char, c_void};

use transom_bare::{Area, Builder, Doorbell, Geometry, Placement, PlacementError, SetupError};
use transom_c_core::arguments::{In, Out};
use transom_c_core::{Status, status};
use transom_core::layout::GeometryError;

use crate::hooks::Hooks;

/// `TRANSOM_MAX_BUFFERS`.
pub const MAX_BUFFERS: usize = 16;
/// `TRANSOM_NORMAL_MEMORY`.
const NORMAL_MEMORY: u32 = 1;

#[repr(C)]
pub struct Window {
    own: *mut c_void,
    own_size: usize,
    peer: *const c_void,
    peer_size: usize,
    flags: u32,
    geometry: Geometry,
    pub hooks: Hooks,
}

pub type Described = &'static Window;

impl Window {
    pub fn is_normal_memory(&self) -> bool {
        self.flags & NORMAL_MEMORY != 0
    }

    #[inline(always)]
    fn placement(&self) -> Placement {
        let area = |start: *const c_void, size: usize| Area {
            start: start.expose_provenance() as u64,
            size: size as u64,
        };
        Placement { own: area(self.own, self.own_size), peer: area(self.peer, self.peer_size) }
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
    if window.flags & !NORMAL_MEMORY != 0 {
        return setting(c"a flag is unknown", window.flags, NORMAL_MEMORY);
    } else if !window.hooks.are_paired() {
        return setting(c"lock and unlock, and clean and invalidate, come in pairs", 1, 2);
    }
    match placement.check(&window.geometry) {
        Ok(()) if window.own.is_null() || window.peer.is_null() => place(c"a region is NULL", 0, 0),
        Ok(()) if buffer_count as usize > MAX_BUFFERS => {
            setting(c"there are too many buffers", buffer_count, MAX_BUFFERS as u32)
        }
        Ok(()) => None,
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
