//! An endpoint with a window and a serial line, which echoes on whichever its peer can use.

#![no_std]
#![no_main]

use transom_bare::lock::Local;
use transom_bare::memory::Device;
use transom_bare::serial::Settings;
use transom_bare::{Builder, Config, Endpoint, Filter, Half, Interrupt, Storage};
use transom_firmware::line::{self, SIGNAL};
use transom_firmware::{GEOMETRY, board, buffers, halt, keep, window};

type Port = transom_bare::Port<4, Device, Interrupt<'static>>;

const CONFIG: Config = Config::new().eager_limit(256).share(1024);
const STORE: usize = CONFIG.store_entries(2, 0);

/// The doorbell's interrupt. Any other is the line's.
const DOORBELL: i16 = if cfg!(feature = "an521") { 32 } else { 0 };

#[cortex_m_rt::exception]
unsafe fn DefaultHandler(irq: i16) {
    if irq == DOORBELL {
        board::acknowledge();
        SIGNAL.raise();
    } else {
        line::serve();
    }
}

#[cortex_m_rt::exception]
fn SysTick() {
    line::tick();
}

#[board::entry]
fn main() -> ! {
    board::start_doorbell();
    // SAFETY: the linker script keeps the window for this link, and `main` runs once.
    let (endpoint, [buffer, ..]) = unsafe {
        let shared = Builder::new(window(Half::Second), GEOMETRY);
        let links =
            [shared.doorbell(SIGNAL.doorbell(board::ring as fn())), line::start(Settings::STANDBY)];
        let storage = keep!(Storage<Port, 2, STORE, 2>, Storage::UNUSED);
        let Ok(endpoint) = Endpoint::<_, Local, 2>::new(links, storage, CONFIG) else { halt() };
        (endpoint, buffers(Half::Second))
    };
    loop {
        if let Ok(message) = endpoint.recv(Filter::UNTAGGED, buffer)
            && let Some(bytes) = buffer.get(..message.len)
        {
            let _ = endpoint.send(message.peer, bytes);
        }
    }
}
