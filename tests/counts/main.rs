//! A steady exchange between endpoints in one thread, so that nothing ever waits.
//!
//! Each function in `path` is what one side does for one message. `tests/steps/70-counts` counts
//! their instructions, and the system calls between the two lines that this prints.

#![allow(unsafe_code)]

mod path;

use std::alloc::{GlobalAlloc, Layout, System};
use std::error::Error;
use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use path::{HANDLED, Side};
use transom_linux::{Config, Endpoint, Filter, Key, PeerId, Rights, Segment, Waiting};

/// The messages of each kind before the exchange is steady. By then a link's pool has all its memory.
const WARM_UP: usize = 6400;
/// How many clients there are, where there are several.
const PEERS: usize = 16;
/// How many receives or messages stand beside the exchange.
const UNRELATED: u64 = 1000;
const USAGE: &str = "usage: transom-counts copies|views|remote SIZE MESSAGES alone|peers|posted|masked|stored|segment";

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: it only passes the calls on.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Relaxed);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Every client sends before the server receives, so each of them is active all the time.
fn copies<const ANY: bool>(
    senders: &mut [Side],
    receiver: &mut Side,
    message: &[u8],
    buffer: &mut [u8],
) {
    senders.iter_mut().for_each(|sender| path::send(sender, message));
    senders.iter().for_each(|_| assert_eq!(path::recv::<ANY>(receiver, buffer), message.len()));

    let mut ops = [None; PEERS];
    for (sender, op) in senders.iter_mut().zip(&mut ops) {
        *op = Some((path::post_recv::<ANY>(receiver, buffer), path::post_send(sender, message)));
    }
    for (sender, (receive, send)) in senders.iter_mut().zip(ops.into_iter().flatten()) {
        assert_eq!(path::wait(sender, send), path::wait(receiver, receive));
    }

    if message.len() <= 16_000 {
        senders.iter_mut().for_each(|sender| path::send_active(sender, message));
        let before = HANDLED.load(Relaxed);
        (1..=senders.len()).for_each(|count| path::handle(receiver, before + count));
    }
}

fn views<const ANY: bool>(senders: &mut [Side], receiver: &mut Side, segment: &Arc<Segment>) {
    let mut sends = [None; PEERS];
    for (sender, send) in senders.iter_mut().zip(&mut sends) {
        *send = Some(path::post_segment(sender, segment));
    }
    senders.iter().for_each(|_| assert_eq!(path::view::<ANY>(receiver), Some(0)));
    for (sender, send) in senders.iter_mut().zip(sends.into_iter().flatten()) {
        path::wait_for_release(sender, send);
    }
    for sender in senders {
        let send = path::post_segment_raw(sender, segment);
        let view = path::recv_view::<ANY>(receiver);
        assert_eq!(path::view_raw(receiver, view), segment.as_non_null().len());
        path::release(receiver, view);
        sender.endpoint.wait(send).unwrap().result.unwrap();
    }
}

fn remote(senders: &mut [Side], receiver: &mut Side, key: Key) {
    for sender in senders {
        let (at, mut one, mut former) = (sender.peer.at(key, 0), 1, 0);
        path::write(sender, receiver, at, &mut one);
        path::read(sender, receiver, at, &mut one);
        path::fetch_add(sender, receiver, at, [&mut one, &mut former]);
        assert_eq!([one, former], [1, 1]);
    }
}

/// A new client, and the server's id for it.
fn join(
    server: &mut Endpoint,
    config: Config,
    name: &str,
    message: &[u8],
) -> Result<(Side, PeerId), Box<dyn Error>> {
    let (mut endpoint, mut buffer) = (config.open()?, vec![0; message.len()]);
    // In two threads, as long as credit still has to be asked for.
    std::thread::scope(|scope| {
        let far = scope.spawn(|| server.recv(&mut buffer).map(|message| message.peer));
        let peer = endpoint.connect(name)?;
        endpoint.send(peer, message)?;
        Ok((Side { endpoint, peer }, far.join().expect("it does not panic")?))
    })
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [kind, size, messages, situation] = &arguments[..] else { return Err(USAGE.into()) };
    let (size, messages): (usize, usize) = (size.parse()?, messages.parse()?);
    let (config, name) =
        (Config::new().waiting(Waiting::BusyPoll), format!("counts-{}", std::process::id()));
    let (mut server, message, mut buffer) =
        (config.clone().bind(&name)?, vec![7; size], vec![0; size]);
    server.set_handler(0, |_| HANDLED.store(HANDLED.load(Relaxed) + 1, Relaxed))?;
    let key = server.register(vec![0; 8], Rights::all(), None)?;
    let first = if kind == "copies" { &message[..] } else { &[] };
    let mut client = || join(&mut server, config.clone(), &name, first);
    let any = situation == "peers";
    let mut clients: Vec<_> =
        (0..if any { PEERS } else { 1 }).map(|_| client()).collect::<Result<_, _>>()?;
    let other = (situation == "masked").then(client).transpose()?;
    let _live = (situation == "segment").then(|| Segment::new(1)).transpose()?;
    let (near, far) = &mut clients[0];
    for tag in 2..2 + UNRELATED {
        match (situation.as_str(), &other) {
            ("posted", _) => _ = server.post_recv(Filter::tag(tag).peer(*far), Vec::new())?,
            (_, Some((_, other))) => {
                _ = server.post_recv(Filter::ANY_TAG.peer(*other), Vec::new())?
            }
            ("stored", _) => {
                let send = near.endpoint.post_send(near.peer.tag(tag), vec![0; 8])?;
                while near.endpoint.progress() | server.progress() {}
                near.endpoint.wait(send)?.result?;
            }
            ("alone" | "peers" | "segment", _) => {}
            _ => return Err(USAGE.into()),
        }
    }

    let mut receiver = Side { endpoint: server, peer: *far };
    let segment = (kind == "views").then(|| Segment::new(size)).transpose()?.map(Arc::new);
    let senders = &mut clients.into_iter().map(|(side, _)| side).collect::<Vec<_>>()[..];
    let [warm_up, rounds] = [WARM_UP, messages].map(|it| it / senders.len());
    let message = black_box(&message);
    // Housekeeping may store a message or an offer at any time, and the store grows for the first.
    if let Some(segment) = &segment {
        let send = path::post_segment(&mut senders[0], segment);
        while receiver.endpoint.progress() {}
        path::view::<true>(&mut receiver);
        path::wait_for_release(&mut senders[0], send);
    } else if kind == "copies" {
        path::send(&mut senders[0], message);
        while receiver.endpoint.progress() {}
        path::recv::<true>(&mut receiver, &mut buffer);
    }
    let mut round = |_| match (&segment, any) {
        _ if kind == "remote" => remote(senders, &mut receiver, key),
        (Some(segment), true) => views::<true>(senders, &mut receiver, segment),
        (Some(segment), false) => views::<false>(senders, &mut receiver, segment),
        (None, true) => copies::<true>(senders, &mut receiver, message, &mut buffer),
        (None, false) => copies::<false>(senders, &mut receiver, message, &mut buffer),
    };
    (0..warm_up).for_each(&mut round);
    path::steady();
    let before = ALLOCATIONS.load(Relaxed);
    (0..rounds).for_each(round);
    let allocations = ALLOCATIONS.load(Relaxed) - before;
    println!("over");
    if allocations == 0 { Ok(()) } else { Err(format!("{allocations} allocations").into()) }
}
