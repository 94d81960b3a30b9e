//! The functions whose instructions are counted. `ANY` says whether a receive takes any peer's message.

use std::ptr::slice_from_raw_parts;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use transom_linux::{
    At, Atomic, Endpoint, Filter, NumberType, OpId, Operation, PeerId, Segment, Spans, View,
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

/// The same by address and call for call, as in C.
#[inline(never)]
pub fn post_segment_raw(side: &mut Side, segment: &Segment) -> OpId {
    // SAFETY: each caller waits for the operation while it has the segment.
    let bytes = unsafe { Spans::one(segment.as_non_null().as_ptr()) };
    side.endpoint.post_send_raw(side.peer.tag(1), bytes).unwrap()
}

#[inline(never)]
pub fn recv_view<const ANY: bool>(side: &mut Side) -> View {
    side.endpoint.recv_from(side.filter::<ANY>().view(), &mut []).unwrap().view.unwrap()
}

#[inline(never)]
pub fn view_raw(side: &mut Side, view: View) -> usize {
    side.endpoint.view_raw(view).unwrap().len()
}

#[inline(never)]
pub fn release(side: &mut Side, view: View) {
    side.endpoint.release(view).unwrap();
}

#[inline(never)]
pub fn wait_for_release(side: &mut Side, op: OpId) {
    side.endpoint.wait(op).unwrap().result.unwrap();
}

fn bytes_of(number: &mut u64) -> *const [u8] {
    slice_from_raw_parts((&raw mut *number).cast(), size_of::<u64>())
}

/// The rest of a request, once it is posted: the target's poll, and the initiator's wait.
#[inline(always)]
fn serve(initiator: &mut Side, target: &mut Side, op: OpId) {
    // One call does not look at every idle peer.
    while !progress(target) {}
    wait_for_answer(initiator, op);
}

#[inline(never)]
fn progress(side: &mut Side) -> bool {
    side.endpoint.progress()
}

#[inline(never)]
fn wait_for_answer(side: &mut Side, op: OpId) {
    side.endpoint.wait(op).unwrap().result.unwrap();
}

#[inline(never)]
pub fn write(initiator: &mut Side, target: &mut Side, at: At, number: &mut u64) {
    // SAFETY: `serve` waits for the operation.
    let op = initiator.endpoint.post_write_raw(at, unsafe { Spans::one(bytes_of(number)) });
    serve(initiator, target, op.unwrap());
}

#[inline(never)]
pub fn read(initiator: &mut Side, target: &mut Side, at: At, number: &mut u64) {
    // SAFETY: as above.
    let op = initiator.endpoint.post_read_raw(at, unsafe { Spans::one(bytes_of(number)) });
    serve(initiator, target, op.unwrap());
}

#[inline(never)]
pub fn fetch_add(initiator: &mut Side, target: &mut Side, at: At, numbers: [&mut u64; 2]) {
    let sum = Atomic { operation: Operation::Sum, number: NumberType::U64, fetch: true };
    // SAFETY: as above.
    let numbers = unsafe { Spans::list(numbers.map(bytes_of)) }.unwrap();
    let op = initiator.endpoint.post_atomic_raw(at, sum, numbers);
    serve(initiator, target, op.unwrap());
}
