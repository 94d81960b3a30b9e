//! Step 1 of `docs/rpmsg.md` with no other stack: a plain link in the channel, which echoes messages of
//! up to 256 KiB.

#![no_std]
#![no_main]

use transom_bare::Half;
use transom_firmware::rpmsg::{self, SIGNAL};
use transom_firmware::{board, buffers, echo, halt, handlers};

handlers! { doorbell: SIGNAL.raise() }

#[board::entry]
fn main() -> ! {
    // SAFETY: `main` runs once.
    let (link, [buffer, ..]) = unsafe { (rpmsg::start(), buffers(Half::Second)) };
    let Ok(mut link) = link.plain() else { halt() };
    echo!(link, buffer)
}
