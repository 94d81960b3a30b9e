//! Step 2 of `docs/rpmsg.md`: an endpoint that echoes in a window, or in the channel if Linux cannot
//! attach that. Its stack stands in for a team's own, which calls back from the mailbox's interrupt.

#![no_std]
#![no_main]

use core::cell::RefCell;

use critical_section::Mutex;
use transom_bare::lock::Local;
use transom_bare::rpmsg::{Channel, Role, Stack, virtio};
use transom_bare::{Builder, Config, Endpoint, Filter, Half, Storage, memory};
use transom_firmware::rpmsg::{self, SIGNAL};
use transom_firmware::{GEOMETRY, board, buffers, halt, handlers, keep, window};

type Hook = fn(u32, &[u8]) -> bool;
type Port = transom_bare::Port<4, memory::Device, rpmsg::Bell<Hook>>;

const CONFIG: Config = Config::new().eager_limit(256).share(1024);
const STORE: usize = CONFIG.store_entries(2, 0);

// SAFETY: it is the only device.
static STACK: Mutex<RefCell<virtio::Device>> = Mutex::new(RefCell::new(unsafe { rpmsg::device() }));
static CHANNEL: Channel<Hook> = Channel::new(|to, message| with_stack(|it| it.send(to, message)));

fn with_stack(call: impl FnOnce(&mut virtio::Device) -> bool) -> bool {
    critical_section::with(|cs| STACK.borrow(cs).try_borrow_mut().is_ok_and(|mut it| call(&mut it)))
}

fn on_mailbox() {
    while with_stack(|stack| stack.receive(&mut |from, message| CHANNEL.receive(from, message))) {}
    SIGNAL.raise();
}

handlers! { doorbell: on_mailbox() }

#[board::entry]
fn main() -> ! {
    // SAFETY: the linker script keeps the window for this link, and `main` runs once.
    let (endpoint, [buffer, ..]) = unsafe {
        let shared = Builder::new(window(Half::Second), GEOMETRY);
        let links = [
            shared.doorbell(CHANNEL.doorbell(rpmsg::waiter())),
            rpmsg::carry(&CHANNEL, Role::Fallback),
        ];
        let storage = keep!(Storage<Port, 2, STORE, 2>, Storage::UNUSED);
        let Ok(endpoint) = Endpoint::<_, Local, 2>::new(links, storage, CONFIG) else { halt() };
        (endpoint, buffers(Half::Second))
    };
    // Linux may have been ready before the interrupt was on.
    on_mailbox();
    loop {
        if let Ok(message) = endpoint.recv(Filter::UNTAGGED, buffer)
            && let Some(bytes) = buffer.get(..message.len)
        {
            let _ = endpoint.send(message.peer, bytes);
        }
    }
}
