//! The named channel `echo`, for one program after another, on a link that RPMsg carries.

#![no_std]
#![no_main]

use transom_bare::channel::{Channel, Channels, Conversation};
use transom_firmware::rpmsg::{self, SIGNAL};
use transom_firmware::{board, halt, handlers};

handlers! { doorbell: SIGNAL.raise() }

#[board::entry]
fn main() -> ! {
    let (mut conversations, mut unread) = ([Conversation::UNUSED; 4], [0; 4096]);
    let mut table = [Channel::new(&mut conversations, &mut unread)];
    // SAFETY: `main` runs once.
    let link = unsafe { rpmsg::start() };
    let Ok::<Channels<_>, _>(channels) = link.channels(&mut table) else { halt() };
    let (_, mut buffer) = (channels.offer(0, "echo"), [0; 4096]);
    loop {
        let Ok(client) = channels.accept(0) else { continue };
        while let Ok(len) = channels.recv(client, &mut buffer)
            && buffer.get(..len).is_some_and(|message| channels.send(client, message).is_ok())
        {
        }
        let _ = channels.close(client);
    }
}
