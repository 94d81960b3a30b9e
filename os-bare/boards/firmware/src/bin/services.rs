//! Active messages, RMA, atomics and loans, as target and as initiator. `host/src/services.rs` is
//! the other side. With the feature `rpmsg`, RPMsg carries the link.

#![no_std]
#![no_main]

use transom_bare::services::{
    ACTIVE, Active, FLOAT_ATOMICS, Handler, Key, KeyEntry, LOANS, Operation, Rights, Services,
    TargetEntry,
};
use transom_bare::{Config, Error, Filter, Half, PeerId, Storage};
use transom_firmware::{board, buffers, halt, handlers, keep};

const CONFIG: Config = Config::new().eager_limit(1024).share(4096);
const SERVICES: u32 = ACTIVE | FLOAT_ATOMICS | LOANS;
const ACTIVE_LIMIT: usize = 4096;

const KEY: u64 = 1 << 63 | 1;
const LOAN: u64 = 1 << 63 | 2;
const DONE: u64 = 1 << 63 | 3;
const ANSWER: u32 = 1;
const COUNTED: u32 = 2;
/// The length of the reads and writes.
const LEN: usize = 6000;
const MEMORY: usize = 8192;

type Port = transom_bare::Port<
    4,
    transom_bare::memory::Device,
    link::Bell,
    transom_bare::copy::NoEngine,
    SERVICES,
>;
type Endpoint = transom_bare::Endpoint<'static, Port>;

#[cfg(feature = "rpmsg")]
use transom_firmware::rpmsg as link;

#[cfg(not(feature = "rpmsg"))]
mod link {
    use transom_bare::{Builder, Half, Interrupt, Signal, memory::Device};
    use transom_firmware::{GEOMETRY, board, window};

    pub type Bell = Interrupt<'static>;
    pub static SIGNAL: Signal = Signal::new();

    /// # Safety
    /// It is called once.
    pub unsafe fn start() -> Builder<4, Device, Bell> {
        board::start_doorbell();
        // SAFETY: the linker script keeps the window for this link.
        unsafe { Builder::new(window(Half::Second), GEOMETRY) }
            .doorbell(SIGNAL.doorbell(board::ring))
    }
}

handlers! { doorbell: link::SIGNAL.raise() }

/// Adds the payload's bytes to the header, and replies with the first eight.
fn ask(message: &mut Active) {
    let sum = message.payload.iter().fold(message.header, |sum, &it| sum.wrapping_add(it.into()));
    let _ = message.reply(ANSWER, sum, message.payload.get(..8).unwrap_or(message.payload));
}

/// Copies one part of the host's memory to the next, and adds to the counter behind them.
fn visit(endpoint: &Endpoint, peer: PeerId, key: Key, buffer: &mut [u8; LEN]) -> Result<(), Error> {
    let (never, mut former) = (|| false, [0u64]);
    endpoint.read_until(peer.at(key, 0), buffer, never)?;
    endpoint.write_until(peer.at(key, LEN as u64).data(7), buffer, never)?;
    endpoint.atomic_until(
        peer.at(key, 2 * LEN as u64),
        Operation::Sum,
        &[2],
        &mut former,
        never,
    )?;
    endpoint.send(peer.active(COUNTED, former[0]), &[])?;

    let loan = endpoint.lend(peer, 100)?;
    endpoint.fill(&loan, |packer| packer.push(&buffer[..100]))?;
    endpoint.finish(endpoint.post_loan(peer.tag(LOAN), loan)?, never).map(drop)
}

/// Lets the host at `memory` until it is done, and then shows it what has become of that.
fn host(endpoint: &Endpoint, peer: PeerId, memory: &'static mut [u8]) -> Result<(), Error> {
    memory.fill(0);
    let memory = endpoint.register(memory, Rights::READ | Rights::WRITE, Some(peer))?;
    endpoint.send(peer.tag(KEY), &memory.key().to_bytes())?;
    endpoint.recv(Filter::tag(DONE), &mut [])?;
    endpoint.send(peer.tag(DONE), memory.withdraw()?)
}

#[board::entry]
fn main() -> ! {
    // SAFETY: `main` runs once.
    let (endpoint, [first, second, ..]) = unsafe {
        let link = link::start().services::<SERVICES>();
        let table = keep!([Option<Handler>; 1], [Some(keep!(fn(&mut Active), ask))]);
        let services = Services::new()
            .active(table, keep!([u8; 2 * ACTIVE_LIMIT], [0; _]), ACTIVE_LIMIT)
            .memory(
                keep!([KeyEntry; 1], [KeyEntry::uninit()]),
                keep!([TargetEntry; 1], [TargetEntry::uninit()]),
            );
        let storage = keep!(Storage<Port, 8, { CONFIG.store_entries(1, 0) }>, Storage::UNUSED);
        let Ok(endpoint) = Endpoint::with_services([link], storage, CONFIG, services) else {
            halt()
        };
        (&*keep!(Endpoint, endpoint), buffers(Half::Second))
    };
    let mut key = [0; 16];
    if let Ok(message) = endpoint.recv(Filter::tag(KEY), &mut key)
        && let Some(buffer) = first.first_chunk_mut()
    {
        let _ = visit(endpoint, message.peer, Key::from_bytes(key), buffer)
            .and_then(|()| host(endpoint, message.peer, &mut second[..MEMORY]));
    }
    loop {
        let _ = endpoint.run_until(|| None::<()>, || false);
    }
}
