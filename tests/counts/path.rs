//! The functions whose instructions are counted. `ANY` says whether a receive takes any peer's message.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use transom_linux::{
    At, Atomic, Endpoint, Error, Filter, NumberType, OpId, Operation, PeerId, Segment, Spans,
};

pub static HANDLED: AtomicUsize = AtomicUsize::new(0);

pub struct Side {
    pub endpoint: Endpoint,
    pub peer: PeerId,
}

impl Side {
    fn filter<const ANY: bool>(&self) -> Filter {
        if ANY { Filter::tag(1) } else { Filter::tag(1).peer(self.peer) }
    }
}

/// Counting starts here.
#[inline(never)]
pub fn steady() {
    println!("steady");
}

#[inline(never)]
pub fn send(side: &mut Side, message: &[u8]) {
    side.endpoint.send(side.peer.tag(1), message).unwrap();
}

#[inline(never)]
pub fn recv<const ANY: bool>(side: &mut Side, buffer: &mut [u8]) -> usize {
    side.endpoint.recv_from(side.filter::<ANY>(), buffer).unwrap().len
}

#[inline(never)]
pub fn send_active(side: &mut Side, message: &[u8]) {
    side.endpoint.send(side.peer.active(0, 1), message).unwrap();
}

/// Runs until so many have been handled in all.
#[inline(never)]
pub fn handle(side: &mut Side, count: usize) {
    side.endpoint.run_until(move || (HANDLED.load(Relaxed) >= count).then_some(()));
}

#[inline(never)]
pub fn post_send(side: &mut Side, message: &[u8]) -> OpId {
    // SAFETY: each caller waits for the operation while it has the buffer.
    side.endpoint.post_send_raw(side.peer.tag(1), unsafe { Spans::one(message) }).unwrap()
}

#[inline(never)]
pub fn post_recv<const ANY: bool>(side: &mut Side, buffer: &mut [u8]) -> OpId {
    // SAFETY: as above.
    side.endpoint
        .post_recv_raw(side.filter::<ANY>(), unsafe { Spans::one(&raw mut *buffer) })
        .unwrap()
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
pub fn view<const ANY: bool>(side: &mut Side) -> Option<u8> {
    let message = side.endpoint.recv_from(side.filter::<ANY>().view(), &mut []).unwrap();
    let first = side.endpoint.view(message.view?).unwrap().read(0);
    side.endpoint.release(message.view?).unwrap();
    first
}

/// The same two by address, as in C.
#[inline(never)]
pub fn post_segment_raw(side: &mut Side, segment: &Segment) -> OpId {
    // SAFETY: each caller waits for the operation while it has the segment.
    let bytes = unsafe { Spans::one(segment.as_non_null().as_ptr()) };
    side.endpoint.post_send_raw(side.peer.tag(1), bytes).unwrap()
}

#[inline(never)]
pub fn view_raw<const ANY: bool>(side: &mut Side) -> usize {
    let message = side.endpoint.recv_from(side.filter::<ANY>().view(), &mut []).unwrap();
    let bytes = side.endpoint.view_raw(message.view.unwrap()).unwrap();
    side.endpoint.release(message.view.unwrap()).unwrap();
    bytes.len()
}

#[inline(never)]
pub fn wait_for_release(side: &mut Side, op: OpId) {
    side.endpoint.wait(op).unwrap().result.unwrap();
}

/// One request on the first `len` bytes of `numbers`: its post, the target's poll and its wait.
#[inline(always)]
fn request(
    (initiator, target): (&mut Side, &mut Side),
    (numbers, len): (&mut [u64; 2], usize),
    post: impl FnOnce(&mut Endpoint, Spans) -> Result<OpId, Error>,
) {
    // SAFETY: the operation is waited for below.
    let spans =
        unsafe { Spans::one(std::ptr::slice_from_raw_parts_mut(numbers.as_mut_ptr().cast(), len)) };
    let op = post(&mut initiator.endpoint, spans).unwrap();
    // One call does not look at every idle peer.
    while !target.endpoint.progress() {}
    initiator.endpoint.wait(op).unwrap().result.unwrap();
}

#[inline(never)]
pub fn write(initiator: &mut Side, target: &mut Side, at: At, numbers: &mut [u64; 2]) {
    request((initiator, target), (numbers, 8), |it, bytes| it.post_write_raw(at, bytes));
}

#[inline(never)]
pub fn read(initiator: &mut Side, target: &mut Side, at: At, numbers: &mut [u64; 2]) {
    request((initiator, target), (numbers, 8), |it, room| it.post_read_raw(at, room));
}

#[inline(never)]
pub fn fetch_add(initiator: &mut Side, target: &mut Side, at: At, numbers: &mut [u64; 2]) {
    let sum = Atomic { operation: Operation::Sum, number: NumberType::U64, fetch: true };
    request((initiator, target), (numbers, 16), |it, numbers| it.post_atomic_raw(at, sum, numbers));
}
