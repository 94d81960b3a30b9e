//! Takes and gives streams, through the carrier and as plain messages of the same stack.
//! `tests/kernel/src/stream.rs` is the other side.

#![no_std]
#![no_main]

use transom_bare::Half;
use transom_bare::memory::Coherent;
use transom_bare::rpmsg::{Channel, MTU, Role, Stack, virtio::Device};
use transom_firmware::rpmsg::{self, MOST_BUFFERS, SIGNAL};
use transom_firmware::{board, buffers, halt, handlers};

/// The first byte of a plain message. That of a packet is 0, or one more than a multiple of 4.
const DATA: u8 = 0xFF;
const PING: u8 = 0xFE;
const PULL: u8 = 0xFB;

/// Serves the plain messages, and passes the rest on.
struct Both {
    device: Device,
    /// How many messages are owed, and to whom.
    owed: (u32, u32),
    /// How many packets have passed in either direction since the last `PING`, which is told.
    packets: u32,
}

impl Stack for Both {
    fn send(&mut self, to: u32, message: &[u8]) -> bool {
        self.device.send(to, message)
    }

    fn queue(&mut self, to: u32, message: &[u8]) -> bool {
        let sent = self.device.queue(to, message);
        self.packets += u32::from(sent);
        sent
    }

    fn flush(&mut self) {
        self.device.flush();
    }

    fn receive(&mut self, deliver: &mut dyn FnMut(u32, &[u8])) -> bool {
        let Self { device, owed, packets } = self;
        while owed.0 != 0 && device.send(owed.1, &[DATA; MTU]) {
            owed.0 -= 1;
        }
        let mut asker = None;
        let came = device.receive(&mut |from, message| match *message {
            [DATA, ..] => {}
            [PING, ..] => asker = Some(from),
            [PULL, a, b, c] => *owed = (u32::from_le_bytes([a, b, c, 0]), from),
            _ => {
                *packets += 1;
                deliver(from, message);
            }
        });
        if let Some(to) = asker {
            device.send(to, &(core::mem::take(packets) << 8 | u32::from(PING)).to_le_bytes());
        }
        came
    }

    fn signals_room(&self) -> bool {
        true
    }
}

static CHANNEL: Channel<Both> =
    // SAFETY: it is the only device.
    Channel::new(Both { device: unsafe { rpmsg::device() }, owed: (0, 0), packets: 0 });

handlers! { doorbell: SIGNAL.raise() }

#[board::entry]
fn main() -> ! {
    // SAFETY: `main` runs once.
    let (link, [buffer, ..]) =
        unsafe { (rpmsg::carry::<MOST_BUFFERS, _>(&CHANNEL, Role::Alone), buffers(Half::Second)) };
    let Ok(mut link) = link.memory(Coherent).plain() else { halt() };
    loop {
        // Two words ask for messages of a size and for how many, and then for an empty one.
        if link.recv(buffer) == Ok(8) {
            let word =
                |at: usize| u32::from_le_bytes(core::array::from_fn(|byte| buffer[at + byte]));
            let _ = (0..word(4)).try_for_each(|_| link.send(&buffer[..word(0) as usize]));
            let _ = link.send(&[]);
        }
    }
}
