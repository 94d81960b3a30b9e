//! What the images share: the board's drivers, the places in shared memory, and the geometries.

#![no_std]

#[cfg_attr(any(feature = "an385", feature = "an386", feature = "an521"), path = "board/mps2.rs")]
#[cfg_attr(any(feature = "riscv32", feature = "riscv64"), path = "board/virt.rs")]
#[cfg_attr(feature = "r5", path = "board/r5.rs")]
#[cfg_attr(feature = "aarch64", path = "board/aarch64.rs")]
pub mod board;
#[cfg(feature = "demo")]
pub mod copies;
#[cfg(feature = "serial")]
#[path = "board/line.rs"]
pub mod line;
#[cfg(all(feature = "an386", not(feature = "rpmsg-stream")))]
#[path = "board/mem.rs"]
mod mem;
#[cfg(any(feature = "r5", feature = "aarch64"))]
#[path = "board/pl011.rs"]
mod pl011;
#[cfg(feature = "rpmsg")]
#[path = "board/rpmsg.rs"]
pub mod rpmsg;

use transom_bare::{Area, Geometry, Half, Placement, area};

/// The period of the timer interrupt, in nanoseconds.
pub const TICK: u64 = 10_000_000;

/// A region for the 64 KiB window.
pub const GEOMETRY: Geometry =
    Geometry { line: 32, slot_size: 64, slot_count: 8, buffer_size: 2048, buffer_count: 4 };

/// A region for the 1 KiB window.
pub const SMALL_GEOMETRY: Geometry =
    Geometry { line: 32, slot_size: 64, slot_count: 2, buffer_size: 128, buffer_count: 2 };

const _: () = assert!(GEOMETRY.region_size() <= 32 << 10 && SMALL_GEOMETRY.region_size() <= 512);

/// The 64 KiB window, for the side that writes this half.
#[inline(always)]
pub fn window(half: Half) -> Placement {
    Placement::split(area!(__window_start, __window_end), half)
}

/// The 1 KiB window, opposite Linux.
#[inline(always)]
pub fn small_window() -> Placement {
    Placement::split(area!(__window_start, __small_window_end), Half::Second)
}

/// Where the writer of this half keeps its message buffers.
#[inline(always)]
pub fn buffer_area(half: Half) -> Area {
    match half {
        Half::First => area!(__first_buffers_start, __first_buffers_end),
        Half::Second => area!(__second_buffers_start, __second_buffers_end),
    }
}

/// The length of a message buffer.
pub const BUFFER: usize = 256 << 10;

/// The four message buffers of the writer of this half.
///
/// # Safety
/// It is called once.
#[inline(always)]
pub unsafe fn buffers(half: Half) -> &'static mut [[u8; BUFFER]; 4] {
    // SAFETY: the linker script sets a megabyte aside, which only this side writes.
    unsafe { &mut *core::ptr::with_exposed_provenance_mut(buffer_area(half).start as usize) }
}

/// Moves a value into a static of its own, and gives a `&'static mut` to it.
///
/// # Safety
/// Each use runs once.
#[macro_export]
macro_rules! keep {
    ($type:ty, $value:expr) => {{
        static mut PLACE: core::mem::MaybeUninit<$type> = core::mem::MaybeUninit::uninit();
        (*(&raw mut PLACE)).write($value)
    }};
}

/// Sends back each message of a plain or a short link, for good.
#[macro_export]
macro_rules! echo {
    ($link:ident, $buffer:ident) => {
        loop {
            if let Ok(len) = $link.recv($buffer)
                && let Some(message) = $buffer.get(..len)
            {
                let _ = $link.send(message);
            }
        }
    };
}

/// Makes a function the one that the board's start-up code calls.
#[macro_export]
macro_rules! main {
    ($main:ident) => {
        #[cfg_attr(not(any(feature = "r5", feature = "aarch64")), $crate::board::entry)]
        #[cfg_attr(any(feature = "r5", feature = "aarch64"), unsafe(no_mangle))]
        fn board_main() -> ! {
            $main()
        }
    };
}

/// Stops for good.
pub fn halt() -> ! {
    loop {
        board::sleep();
    }
}

#[cfg(not(feature = "demo"))]
#[panic_handler]
#[inline(never)]
fn panic(info: &core::panic::PanicInfo) -> ! {
    // The optimiser must not drop a panic's traces, which the footprint script looks for.
    core::hint::black_box(info);
    halt()
}

#[cfg(feature = "demo")]
#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    use defmt_semihosting as _;

    defmt::error!("panic at {}", info.location().map(|at| (at.file(), at.line())));
    halt()
}
