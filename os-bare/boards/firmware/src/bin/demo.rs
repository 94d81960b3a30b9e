//! Three embassy tasks echo through one endpoint, which they share with the timer's interrupt.

#![no_std]
#![no_main]

use core::cell::Cell;

use critical_section::Mutex;
use embassy_executor::Executor;
use transom_bare::lock::Interrupts;
use transom_bare::{Builder, Config, Filter, Half, Heartbeat, Interrupt, Signal, Storage, To};
use transom_firmware::copies::{Count, Counted, DMA, MEMORY, Memory, PULLS};
use transom_firmware::{GEOMETRY, TICK, board, buffers, halt, handlers, keep, window};

const TASKS: usize = 3;
const CONFIG: Config = Config::new().eager_limit(4096).share(8192);
const STORE: usize = CONFIG.store_entries(1, 0);

type Port = transom_bare::Port<4, Memory, Interrupt<'static, fn(), TASKS>, Counted>;
type Endpoint = transom_bare::Endpoint<'static, Port, Interrupts>;

static SIGNAL: Signal<TASKS> = Signal::new();
static ENDPOINT: Mutex<Cell<Option<&Endpoint>>> = Mutex::new(Cell::new(None));
static RINGS: Count = Count::new();
static TICKS: Count = Count::new();

handlers! { doorbell: rung(), timer: tick() }

fn rung() {
    RINGS.add();
    SIGNAL.raise();
}

fn tick() {
    if let Some(endpoint) = critical_section::with(|cs| ENDPOINT.borrow(cs).get()) {
        endpoint.tick(u64::from(TICKS.add()) * TICK);
    }
}

/// Sends back each message that `filter` takes.
#[embassy_executor::task(pool_size = TASKS)]
async fn echo(endpoint: &'static Endpoint, filter: Filter, mut buffer: &'static mut [u8]) {
    loop {
        let mut result;
        (result, buffer) = endpoint.recv_async(filter, buffer).await;
        if let Ok(message) = result {
            let to = To::new(message.peer);
            let to = if filter == Filter::UNTAGGED { to } else { to.tag(message.tag) };
            (result, buffer) = endpoint.send_async(to, buffer, message.len).await;
        }
        match result {
            Ok(message) if message.len >= 100_000 => defmt::info!(
                "echoed {} bytes with tag {}; so far {} interrupts, {} pulls, {} DMA copies",
                message.len,
                message.tag,
                RINGS.get(),
                PULLS.get(),
                DMA.get()
            ),
            Ok(_) => {}
            Err(error) => defmt::warn!("an echo failed: {}", error),
        }
    }
}

#[board::entry]
fn main() -> ! {
    defmt::info!("booted");
    board::start_doorbell();
    // SAFETY: the linker script keeps the window for this link, and `main` runs once.
    let (endpoint, executor, buffers) = unsafe {
        let link = Builder::new(window(Half::Second), GEOMETRY)
            .memory(MEMORY)
            .doorbell(SIGNAL.doorbell(board::ring as fn()))
            .engine(Counted::new(Half::Second));
        let storage = keep!(Storage<Port, 8, STORE>, Storage::UNUSED);
        let endpoint = Endpoint::new([link], storage, CONFIG).unwrap_or_else(|error| {
            defmt::error!("no endpoint: {}", error);
            halt()
        });
        (&*keep!(Endpoint, endpoint), keep!(Executor, Executor::new()), buffers(Half::Second))
    };
    endpoint.set_heartbeat(Heartbeat::every(2 * TICK));
    critical_section::with(|cs| ENDPOINT.borrow(cs).set(Some(endpoint)));
    board::start_timer();

    // Even tags, odd tags, and no tag.
    let filters = [Filter::tag(0).ignore(!1), Filter::tag(1).ignore(!1), Filter::UNTAGGED];
    executor.run(|spawner| {
        for (filter, buffer) in filters.into_iter().zip(buffers) {
            spawner.spawn(defmt::unwrap!(echo(endpoint, filter, buffer).ok()));
        }
    })
}
