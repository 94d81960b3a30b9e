//! Streams a sensor's frames to Linux, and takes commands. `host/src/sensor.rs` is the other side.
//!
//! A sensor does not wait, so a frame that Linux has no room for is dropped. Each frame has its
//! number, by which Linux sees the gap.

#![no_std]
#![no_main]

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use transom_bare::{Builder, Config, Endpoint, Error, Filter, Half, PeerId, Signal, Storage};
use transom_firmware::{GEOMETRY, board, halt, handlers, window};

/// One byte: the gain, or 0 to stop. Each is answered under the same tag.
const COMMAND: u64 = 1;
/// The gain, and then the samples.
const FRAME: u64 = 2;
const FRAME_LEN: usize = 1024;
const CONFIG: Config = Config::new().eager_limit(FRAME_LEN).share(1024);

static SIGNAL: Signal = Signal::new();
/// The number of the frame that the sensor has ready.
static READY: AtomicU32 = AtomicU32::new(0);

handlers! { doorbell: SIGNAL.raise(), timer: sampled() }

fn sampled() {
    READY.store(READY.load(Relaxed).wrapping_add(1), Relaxed);
    SIGNAL.raise();
}

/// QEMU has no sensor, so this one gives a sawtooth.
fn read_sensor(number: u32, gain: u8) -> [u8; FRAME_LEN] {
    let sample = |at| (number as u8).wrapping_add(at as u8).wrapping_mul(gain);
    core::array::from_fn(|at| if at == 0 { gain } else { sample(at) })
}

#[board::entry]
fn main() -> ! {
    board::start_doorbell();
    board::start_timer();
    // SAFETY: the linker script keeps the window for this link.
    let link = unsafe { Builder::<4>::new(window(Half::Second), GEOMETRY) };
    let link = link.doorbell(SIGNAL.doorbell(board::ring));
    let mut storage = Storage::<_, 2, { CONFIG.store_entries(1, 0) }>::UNUSED;
    let Ok(endpoint) = Endpoint::<_>::new([link], &mut storage, CONFIG) else { halt() };

    let (mut stream, mut sent) = (None::<(PeerId, u8)>, 0);
    loop {
        let mut gain = [0];
        let frame_is_due = || stream.is_some() && READY.load(Relaxed) != sent;
        if let Ok(command) = endpoint.recv_until(Filter::tag(COMMAND), &mut gain, frame_is_due) {
            stream = (gain != [0]).then_some((command.peer, gain[0]));
            let _ = endpoint.send(command.peer.tag(COMMAND), &gain);
        } else if let Some((peer, gain)) = stream {
            sent = READY.load(Relaxed);
            match endpoint.try_send(peer.tag(FRAME).data(sent.into()), &read_sensor(sent, gain)) {
                Ok(()) | Err(Error::WouldBlock) => {}
                // The program has gone. The next one asks for a stream of its own.
                Err(_) => stream = None,
            }
        }
    }
}
