//! The start-up code and nothing else. Footprints are the growth over this image.

#![no_std]
#![no_main]

use transom_firmware::{board, halt};

#[board::entry]
fn main() -> ! {
    halt()
}
