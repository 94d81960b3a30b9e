//! Takes part in topics and calls through one channel. It adds up the numbers of one topic, publishes
//! each sum on another, and answers a call with its request reversed.

#![no_std]
#![no_main]

use transom_bare::channel::{Channel, Channels, Client, Conversation, Error};
use transom_bare::memory::Device;
use transom_bare::node::{Event, Node, PREFIX, Port};
use transom_bare::{Builder, Interrupt, Signal};
use transom_firmware::{SMALL_GEOMETRY, board, halt, handlers, keep, small_window};

type Link = Channels<'static, transom_bare::Port<2, Device, Interrupt<'static>>>;

const LONGEST: usize = 300;
const NUMBER: (&str, u32) = ("u32", 4);
const SUMS: u8 = 0;
static PORTS: [Port; 3] = [
    Port::publisher("board/sums", 1).typed(NUMBER, ("", 0)),
    Port::lossless("board/numbers", 4).typed(NUMBER, ("", 0)),
    Port::server("board/reverse", LONGEST as u32),
];

static SIGNAL: Signal = Signal::new();

handlers! { doorbell: SIGNAL.raise() }

/// Serves one gateway, until it goes.
fn serve(link: &Link, gateway: Client, sum: &mut u32) -> Result<(), Error> {
    let (mut node, mut buffer) = (Node::new(&PORTS), [0; PREFIX + LONGEST]);
    loop {
        let len = link.recv(gateway, &mut buffer)?;
        let message = buffer.get_mut(..len).unwrap_or_default();
        // Each answer is as long as what caused it, and takes its place.
        let answer = match node.receive(message) {
            Some(Event::Sample { bytes: &[a, b, c, d], .. }) => {
                *sum = sum.wrapping_add(u32::from_le_bytes([a, b, c, d]));
                message.last_chunk_mut().into_iter().for_each(|to| *to = sum.to_le_bytes());
                node.sample(SUMS)
            }
            Some(Event::Request { call, .. }) => {
                // `reverse` would bring a panic into the image.
                let mut bytes = message.iter_mut().skip(PREFIX);
                while let (Some(first), Some(last)) = (bytes.next(), bytes.next_back()) {
                    core::mem::swap(first, last);
                }
                Some(call.reply())
            }
            _ => None,
        };
        if let Some((prefix, start)) = answer.zip(message.first_chunk_mut()) {
            *start = prefix;
            link.send(gateway, message)?;
        }
        while let Some(len) = node.transmit(&mut buffer) {
            link.send(gateway, buffer.get(..len).unwrap_or_default())?;
        }
    }
}

#[board::entry]
fn main() -> ! {
    board::start_doorbell();
    // SAFETY: the linker script keeps the window for this link, and `main` runs once.
    let link = unsafe {
        let room = keep!([Conversation; 1], [Conversation::UNUSED]);
        let table = keep!([Channel; 1], [Channel::new(room, keep!([u8; 512], [0; 512]))]);
        let builder = Builder::new(small_window(), SMALL_GEOMETRY);
        let Ok(link) = builder.doorbell(SIGNAL.doorbell(board::ring as fn())).channels(table)
        else {
            halt()
        };
        &*keep!(Link, link)
    };
    let (_, mut sum) = (link.offer(0, "topics"), 0);
    loop {
        if let Ok(gateway) = link.accept(0) {
            let _ = serve(link, gateway, &mut sum);
            let _ = link.close(gateway);
        }
    }
}
