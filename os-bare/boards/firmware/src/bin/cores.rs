//! Two harts echo through one endpoint: hart 0 the even tags, and hart 1 the odd ones.

#![no_std]
#![no_main]

use core::sync::atomic::{AtomicPtr, Ordering};

use transom_bare::lock::Cores;
use transom_bare::memory::Coherent;
use transom_bare::{Builder, Config, Filter, Half, Interrupt, Signal, Storage};
use transom_firmware::{BUFFER, GEOMETRY, board, buffers, halt, handlers, keep, window};

const CONFIG: Config = Config::new().eager_limit(4096).share(8192);
const STORE: usize = CONFIG.store_entries(1, 0);

type Port = transom_bare::Port<4, Coherent, Interrupt<'static>>;
type Endpoint = transom_bare::Endpoint<'static, Port, Cores>;
type Work = (&'static Endpoint, &'static mut [u8; BUFFER]);

static SIGNAL: Signal = Signal::new();
static SECOND_HART: AtomicPtr<Work> = AtomicPtr::new(core::ptr::null_mut());

handlers! { doorbell: SIGNAL.raise() }

fn echo(hart: u64, (endpoint, buffer): &mut Work) -> ! {
    loop {
        if let Ok(message) = endpoint.recv(Filter::tag(hart).ignore(!1), *buffer)
            && let Some(bytes) = buffer.get(..message.len)
        {
            let _ = endpoint.send(message.peer.tag(message.tag), bytes);
        }
    }
}

#[board::entry]
fn main(hart: usize) -> ! {
    if hart == 1 {
        // SAFETY: hart 0 has handed this over, and does not use it.
        echo(1, unsafe { &mut *SECOND_HART.load(Ordering::Acquire) });
    }
    board::start_doorbell();
    // SAFETY: the linker script keeps the window for this link, and only hart 0 comes here.
    let (endpoint, buffer) = unsafe {
        let link = Builder::new(window(Half::Second), GEOMETRY).memory(Coherent);
        let link = link.doorbell(SIGNAL.doorbell(board::ring as fn()));
        let storage = keep!(Storage<Port, 4, STORE>, Storage::UNUSED);
        let Ok(endpoint) = Endpoint::new([link], storage, CONFIG) else { halt() };
        let (endpoint, [first, second, ..]) = (&*keep!(Endpoint, endpoint), buffers(Half::Second));
        SECOND_HART.store(keep!(Work, (endpoint, second)), Ordering::Release);
        (endpoint, first)
    };
    board::start_second_hart();
    echo(0, &mut (endpoint, buffer))
}
