//! The smallest firmware: a short link, which echoes messages of up to 496 bytes, as RPMsg would.

#![no_std]
#![no_main]

use transom_bare::memory::Device;
use transom_bare::{Builder, Geometry, Half, Interrupt, Short, Signal};
use transom_firmware::{board, buffers, echo, halt, handlers, keep, window};

/// Each message travels in its slot, behind a head of 16 bytes.
const GEOMETRY: Geometry =
    Geometry { line: 32, slot_size: 512, slot_count: 2, buffer_size: 0, buffer_count: 0 };

static SIGNAL: Signal = Signal::new();

handlers! { doorbell: SIGNAL.raise() }

#[board::entry]
fn main() -> ! {
    board::start_doorbell();
    // SAFETY: the linker script keeps the window for this link, and `main` runs once.
    let (link, [buffer, ..]) = unsafe {
        let builder = Builder::new(window(Half::Second), GEOMETRY);
        let Ok(link) = builder.doorbell(SIGNAL.doorbell(board::ring as fn())).short() else {
            halt()
        };
        (keep!(Short<0, Device, Interrupt<'static>>, link), buffers(Half::Second))
    };
    echo!(link, buffer)
}
