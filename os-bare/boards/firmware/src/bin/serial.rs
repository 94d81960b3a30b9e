//! A plain link on a serial line alone, which echoes messages of up to 256 KiB.

#![no_std]
#![no_main]

use transom_bare::Half;
use transom_bare::serial::Settings;
use transom_firmware::{board, buffers, echo, halt, line};

#[cortex_m_rt::exception]
unsafe fn DefaultHandler(_: i16) {
    line::serve();
}

#[cortex_m_rt::exception]
fn SysTick() {
    line::tick();
}

#[board::entry]
fn main() -> ! {
    // SAFETY: `main` runs once.
    let (link, [buffer, ..]) = unsafe { (line::start(Settings::CALLING), buffers(Half::Second)) };
    let Ok(mut link) = link.plain() else { halt() };
    echo!(link, buffer)
}
