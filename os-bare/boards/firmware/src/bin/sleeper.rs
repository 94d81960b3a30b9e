//! An endpoint for any core, which echoes tagged messages. It counts the turns of its waits where
//! the host can see them, so a core that spins in place of sleeping shows.

#![no_std]
#![no_main]

use transom_bare::{Builder, Config, Endpoint, Filter, Half, Signal, Storage};
use transom_firmware::{GEOMETRY, board, buffer_area, buffers, halt, handlers, window};

const CONFIG: Config = Config::new().eager_limit(1024).share(4096);

static SIGNAL: Signal = Signal::new();

handlers! { doorbell: SIGNAL.raise() }

transom_firmware::main!(echo);

fn echo() -> ! {
    board::start_doorbell();
    // SAFETY: the linker script keeps the window for this link, and this runs once.
    let (link, [buffer, ..]) =
        unsafe { (Builder::<4>::new(window(Half::Second), GEOMETRY), buffers(Half::Second)) };
    let mut storage = Storage::<_, 2, { CONFIG.store_entries(1, 0) }>::UNUSED;
    let link = link.doorbell(SIGNAL.doorbell(board::ring));
    let Ok::<Endpoint<_>, _>(endpoint) = Endpoint::new([link], &mut storage, CONFIG) else {
        halt()
    };

    let shown = core::ptr::with_exposed_provenance_mut(buffer_area(Half::First).start as usize);
    let mut turns = 0u32;
    let mut count = || {
        turns = turns.wrapping_add(1);
        // SAFETY: Linux keeps no buffers there.
        unsafe { core::ptr::write_volatile(shown, turns) };
        false
    };
    loop {
        if let Ok(message) = endpoint.recv_until(Filter::ANY_TAG, buffer, &mut count)
            && let Some(bytes) = buffer.get(..message.len)
        {
            let _ = endpoint.send(message.peer.tag(message.tag), bytes);
        }
    }
}
