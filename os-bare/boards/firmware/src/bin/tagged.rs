//! A tagged endpoint in a 1 KiB window, which echoes messages of up to 256 KiB with their tags.

#![no_std]
#![no_main]

use transom_bare::memory::Device;
use transom_bare::{Builder, Config, Endpoint, Filter, Half, Interrupt, Signal, Storage};
use transom_firmware::{SMALL_GEOMETRY, board, buffers, halt, handlers, keep, small_window};

type Port = transom_bare::Port<2, Device, Interrupt<'static>>;

const CONFIG: Config = Config::new().eager_limit(256).share(512);
const STORE: usize = CONFIG.store_entries(1, 0);

static SIGNAL: Signal = Signal::new();

handlers! { doorbell: SIGNAL.raise() }

#[board::entry]
fn main() -> ! {
    board::start_doorbell();
    // SAFETY: the linker script keeps the window for this link, and `main` runs once.
    let (endpoint, [buffer, ..]) = unsafe {
        let link = Builder::new(small_window(), SMALL_GEOMETRY);
        let link = link.doorbell(SIGNAL.doorbell(board::ring as fn()));
        let storage = keep!(Storage<Port, 2, STORE>, Storage::UNUSED);
        let Ok(endpoint) = Endpoint::new([link], storage, CONFIG) else { halt() };
        (keep!(Endpoint<Port>, endpoint), buffers(Half::Second))
    };
    loop {
        if let Ok(message) = endpoint.recv(Filter::ANY_TAG, buffer)
            && let Some(bytes) = buffer.get(..message.len)
        {
            let _ = endpoint.send(message.peer.tag(message.tag), bytes);
        }
    }
}
