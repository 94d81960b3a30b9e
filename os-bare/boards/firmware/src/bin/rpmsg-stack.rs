//! The RPMsg stack alone, whose footprint is measured. It polls, and answers each message with its length.

#![no_std]
#![no_main]

use transom_bare::rpmsg::Stack;
use transom_firmware::{board, rpmsg};

#[board::entry]
fn main() -> ! {
    // SAFETY: `main` runs once.
    let mut device = core::hint::black_box(unsafe { rpmsg::device() });
    loop {
        let mut heard = None;
        device.receive(&mut |from, message| heard = Some((from, message.len())));
        if let Some((from, len)) = heard {
            device.send(from, core::hint::black_box(&len.to_le_bytes()));
        }
    }
}
