//! A plain link with three channels in a 1 KiB window. One loop echoes to a client of each, piece by
//! piece, so that none holds up another.

#![no_std]
#![no_main]

use transom_bare::channel::{Channel, Channels, Client, Conversation, Error};
use transom_bare::memory::Device;
use transom_bare::{Builder, Half, Interrupt, Signal};
use transom_firmware::{SMALL_GEOMETRY, board, buffers, halt, handlers, keep, small_window};

type Link = Channels<'static, transom_bare::Port<2, Device, Interrupt<'static>>>;

const NAMES: [&str; 3] = ["control", "log", "record"];
/// How far a client may get ahead. These bytes are message buffers.
const UNREAD: usize = 512;
/// What one frame holds.
const PIECE: usize = 124;

static SIGNAL: Signal = Signal::new();
/// The footprint script finds it by its name.
#[unsafe(no_mangle)]
static mut CONVERSATIONS: [[Conversation; 1]; 3] = [const { [Conversation::UNUSED] }; 3];

handlers! { doorbell: SIGNAL.raise() }

/// A client, and the length and end of the piece that waits for room to go back.
type Echo = Option<(Client, Option<(usize, bool)>)>;

fn step(link: &Link, channel: usize, echo: &mut Echo, piece: &mut [u8]) -> Result<(), Error> {
    let Some((client, waiting)) = echo else {
        return link.try_accept(channel).map(|client| *echo = Some((client, None)));
    };
    let result = match *waiting {
        Some((len, is_last)) => {
            link.try_write(*client, piece.get(..len).unwrap_or_default(), is_last).map(|_| None)
        }
        None => link.try_read(*client, piece).map(|it| Some((it.len, it.is_last))),
    };
    match result {
        Ok(next) => *waiting = next,
        Err(Error::WouldBlock) => return Err(Error::WouldBlock),
        Err(_) => (_, *echo) = (link.close(*client), None),
    }
    Ok(())
}

#[board::entry]
fn main() -> ! {
    board::start_doorbell();
    // SAFETY: the linker script keeps the window for this link, and `main` runs once.
    let (link, pieces) = unsafe {
        let [pieces, a, b, c] = buffers(Half::Second);
        let conversations = &raw mut CONVERSATIONS;
        let [x, y, z] = &mut *conversations;
        let channel =
            |room, unread: &'static mut [u8; _]| Channel::new(room, &mut unread[..UNREAD]);
        let table = keep!([Channel; 3], [channel(x, a), channel(y, b), channel(z, c)]);
        let builder = Builder::new(small_window(), SMALL_GEOMETRY);
        let Ok(link) = builder.doorbell(SIGNAL.doorbell(board::ring as fn())).channels(table)
        else {
            halt()
        };
        (&*keep!(Link, link), pieces.as_chunks_mut::<PIECE>().0)
    };
    for (channel, name) in NAMES.iter().enumerate() {
        let _ = link.offer(channel, name);
    }
    let mut echoes = [None; 3];
    loop {
        let turn = || {
            let mut any = Err(Error::WouldBlock);
            for (channel, (echo, piece)) in echoes.iter_mut().zip(&mut *pieces).enumerate() {
                any = step(link, channel, echo, piece).or(any);
            }
            any
        };
        let _ = link.wait_until(turn, || false);
    }
}
