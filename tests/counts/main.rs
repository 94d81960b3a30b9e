//! A steady exchange between two endpoints in one thread, so that nothing ever waits.
//!
//! Each function in `path` is what one side does for one message. `tests/steps/70-counts` counts
//! their instructions, and the system calls between the two lines that this prints.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::error::Error;
use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use transom_linux::{Config, Endpoint, Filter, OpId, PeerId, Segment, Spans, Waiting};

/// The rounds before the exchange is steady. A link's pool has all its memory soon after 1,024 frames.
const WARM_UP: usize = 400;

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);
static HANDLED: AtomicUsize = AtomicUsize::new(0);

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

struct Side {
    endpoint: Endpoint,
    peer: PeerId,
}

mod path {
    use super::*;

    #[inline(never)]
    pub fn send(side: &mut Side, message: &[u8]) {
        side.endpoint.send(side.peer.tag(1), message).unwrap();
    }

    #[inline(never)]
    pub fn recv(side: &mut Side, buffer: &mut [u8]) -> usize {
        side.endpoint.recv_from(Filter::tag(1).peer(side.peer), buffer).unwrap().len
    }

    #[inline(never)]
    pub fn send_active(side: &mut Side, message: &[u8]) {
        side.endpoint.send(side.peer.active(0, 1), message).unwrap();
    }

    #[inline(never)]
    pub fn handle(side: &mut Side) {
        let before = HANDLED.load(Relaxed);
        side.endpoint.run_until(|| (HANDLED.load(Relaxed) != before).then_some(()));
    }

    #[inline(never)]
    pub fn post_send(side: &mut Side, message: Spans) -> OpId {
        side.endpoint.post_send_raw(side.peer.tag(1), message).unwrap()
    }

    #[inline(never)]
    pub fn post_recv(side: &mut Side, buffer: Spans) -> OpId {
        side.endpoint.post_recv_raw(Filter::tag(1).peer(side.peer), buffer).unwrap()
    }

    /// For a send and a receive together.
    #[inline(never)]
    pub fn wait(side: &mut Side, op: OpId) -> usize {
        side.endpoint.wait(op).unwrap().result.unwrap().len
    }

    #[inline(never)]
    pub fn post_segment(side: &mut Side, segment: &Arc<Segment>) -> OpId {
        side.endpoint.post_segment(side.peer.tag(1), segment, ..).unwrap()
    }

    #[inline(never)]
    pub fn view(side: &mut Side) -> Option<u8> {
        let message = side.endpoint.recv_from(Filter::tag(1).view(), &mut []).unwrap();
        let first = side.endpoint.view(message.view?).unwrap().read(0);
        side.endpoint.release(message.view?).unwrap();
        first
    }

    #[inline(never)]
    pub fn wait_for_release(side: &mut Side, op: OpId) {
        side.endpoint.wait(op).unwrap().result.unwrap();
    }
}

fn exchange(sender: &mut Side, receiver: &mut Side, message: &[u8], buffer: &mut [u8]) {
    path::send(sender, message);
    assert_eq!(path::recv(receiver, buffer), message.len());

    // SAFETY: both operations are waited for below.
    let (from, to) = unsafe { (Spans::one(message), Spans::one(&raw mut *buffer)) };
    let (receive, send) = (path::post_recv(receiver, to), path::post_send(sender, from));
    assert_eq!(path::wait(sender, send), path::wait(receiver, receive));

    if message.len() <= 16_000 {
        path::send_active(sender, message);
        path::handle(receiver);
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [kind, size, rounds] = &arguments[..] else {
        return Err("usage: transom-counts copies|views SIZE ROUNDS".into());
    };
    let (size, rounds): (usize, usize) = (size.parse()?, rounds.parse()?);
    let (config, name) =
        (Config::new().waiting(Waiting::BusyPoll), format!("counts-{}", std::process::id()));
    let (mut server, mut client) = (config.clone().bind(&name)?, config.open()?);
    server.set_handler(0, |_| HANDLED.store(HANDLED.load(Relaxed) + 1, Relaxed))?;
    let (message, mut buffer) = (vec![7; size], vec![0; size]);

    // In two threads, as long as credit still has to be asked for.
    let (near, far) = std::thread::scope(|scope| {
        let far = scope.spawn(|| server.recv(&mut buffer).map(|message| message.peer));
        let near = client.connect(&name)?;
        client.send(near, &message)?;
        Ok::<_, Box<dyn Error>>((near, far.join().expect("it does not panic")?))
    })?;
    let mut sender = Side { endpoint: client, peer: near };
    let mut receiver = Side { endpoint: server, peer: far };

    let segment = (kind == "views").then(|| Segment::new(size)).transpose()?.map(Arc::new);
    let mut round = || match &segment {
        Some(segment) => {
            let send = path::post_segment(&mut sender, segment);
            assert_eq!(path::view(&mut receiver), Some(0));
            path::wait_for_release(&mut sender, send);
        }
        None => exchange(&mut sender, &mut receiver, black_box(&message), &mut buffer),
    };
    (0..WARM_UP).for_each(|_| round());
    println!("steady");
    let before = ALLOCATIONS.load(Relaxed);
    (WARM_UP..rounds).for_each(|_| round());
    let allocations = ALLOCATIONS.load(Relaxed) - before;
    println!("over");
    if allocations == 0 { Ok(()) } else { Err(format!("{allocations} allocations").into()) }
}
