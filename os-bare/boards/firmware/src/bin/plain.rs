//! A plain link in a 1 KiB window, which echoes messages of up to 256 KiB.

#![no_std]
#![no_main]

use transom_bare::{Builder, Half, Interrupt, Plain, Signal, memory::Device};
use transom_firmware::{SMALL_GEOMETRY, board, buffers, echo, halt, handlers, keep, small_window};

static SIGNAL: Signal = Signal::new();

handlers! { doorbell: SIGNAL.raise() }

#[board::entry]
fn main() -> ! {
    board::start_doorbell();
    // SAFETY: the linker script keeps the window for this link, and `main` runs once.
    let (link, [buffer, ..]) = unsafe {
        let builder = Builder::new(small_window(), SMALL_GEOMETRY);
        let Ok(link) = builder.doorbell(SIGNAL.doorbell(board::ring as fn())).plain() else {
            halt()
        };
        (keep!(Plain<2, Device, Interrupt<'static>>, link), buffers(Half::Second))
    };
    echo!(link, buffer)
}
