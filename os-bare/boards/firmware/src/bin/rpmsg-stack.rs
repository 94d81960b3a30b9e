//! The RPMsg stack alone, whose footprint is measured. It answers each message with its length.

#![no_std]
#![no_main]

use transom_bare::rpmsg::Stack;
use transom_firmware::{board, handlers, rpmsg};

handlers! { doorbell: () }

#[board::entry]
fn main() -> ! {
    board::start_doorbell();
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
