//! Firmware to firmware: takes the host's place opposite `demo`, checks its echoes, and closes.

#![no_std]
#![no_main]

use transom_bare::{
    Builder, Config, Doorbell, Error, Filter, Half, Interrupt, Signal, Status, Storage, Wait,
};
use transom_firmware::copies::{Count, Counted, DMA, MEMORY, Memory, PULLS};
use transom_firmware::{BUFFER, GEOMETRY, TICK, board, buffers, halt, handlers, keep, window};

const CONFIG: Config = Config::new().eager_limit(4096).share(8192);
const STORE: usize = CONFIG.store_entries(1, 0);
const PATIENCE: u64 = 60_000_000_000;

type Port = transom_bare::Port<4, Memory, Interrupt<'static>, Counted>;
type Endpoint = transom_bare::Endpoint<'static, Port>;

static SIGNAL: Signal = Signal::new();
static TICKS: Count = Count::new();

handlers! { doorbell: SIGNAL.raise(), timer: TICKS.add() }

fn now() -> u64 {
    u64::from(TICKS.get()) * TICK
}

/// Returns whether every echo was right.
fn exchange(endpoint: &Endpoint, out: &mut [u8], back: &mut [u8]) -> Result<bool, Error> {
    let expired = || now() > PATIENCE;
    let peer = endpoint.join_until(0, expired)?;
    // Odd lengths and offsets leave the DMA controller a tail, or all, to decline.
    for (tag, (skip, len)) in (0..).zip([(0, 0), (0, 3000), (0, 70_001), (1, 9000), (0, BUFFER)]) {
        let Some(message) = out.get_mut(skip..skip + len) else { return Ok(false) };
        for (byte, at) in message.iter_mut().zip(0u32..) {
            *byte = (at % 251) as u8 ^ tag as u8;
        }
        endpoint.send_until(peer.tag(tag), message, expired)?;
        let reply = endpoint.recv_until(Filter::tag(tag), back, expired)?;
        if back.get(..reply.len) != Some(message) {
            return Ok(false);
        }
        defmt::info!("{} bytes came back; {} pulls, {} DMA copies", len, PULLS.get(), DMA.get());
    }
    Ok(true)
}

#[board::entry]
fn main() -> ! {
    board::start_doorbell();
    board::start_timer();
    let doorbell = SIGNAL.doorbell(board::ring as fn());
    // SAFETY: the linker script keeps the window for this link, and `main` runs once.
    let (endpoint, [out, back, ..]) = unsafe {
        let link = Builder::new(window(Half::First), GEOMETRY).memory(MEMORY).doorbell(doorbell);
        let link = link.engine(Counted::new(Half::First));
        let storage = keep!(Storage<Port, 2, STORE>, Storage::UNUSED);
        let Ok(endpoint) = Endpoint::new([link], storage, CONFIG) else { halt() };
        (keep!(Endpoint, endpoint), buffers(Half::First))
    };
    let result = exchange(endpoint, out, back);
    endpoint.close(0, now() + PATIENCE);
    loop {
        let wait = endpoint.tick(now());
        if let Some(Status::Closed(closed)) = endpoint.status(0) {
            defmt::info!("finished: echoes {}, close {}", result, closed);
            halt();
        }
        if wait != Wait::No {
            doorbell.wait();
        }
    }
}
