//! Misuse that must not compile. `tests/run misuse` builds this as a user's crate, and requires
//! exactly the errors that the comments name.

use std::rc::Rc;
use std::sync::Arc;
use std::thread;

use transom_linux::{
    AsyncEndpoint, AsyncStream, Endpoint, Key, Loan, PeerId, Segment, SharedEndpoint, Spans, View,
    Writable,
};

/// What `tokio::spawn` asks of a future.
fn spawn(_: impl Future + Send + 'static) {}

fn two_threads_use_one_plain_endpoint(mut endpoint: Endpoint, peer: PeerId) {
    thread::scope(|scope| {
        scope.spawn(|| endpoint.recv(&mut []));
        scope.spawn(|| endpoint.send(peer, b"")); // E0499
    });
}

fn an_endpoint_is_used_beside_its_handle(mut endpoint: Endpoint) {
    let _shared = SharedEndpoint::new(endpoint);
    endpoint.progress(); // E0382
}

fn the_endpoint_escapes_its_lock(shared: SharedEndpoint) {
    let mut kept = None;
    shared.with(|endpoint| kept = Some(endpoint)); // E0521
}

fn a_handler_stays_on_one_thread(shared: SharedEndpoint, local: Rc<u8>) {
    let _ = shared.with(|it| it.set_handler(1, move |_| drop(local.clone()))); // E0277
}

async fn a_buffer_is_read_during_its_receive(endpoint: AsyncEndpoint) {
    let mut buffer = [0; 8];
    let receive = endpoint.recv(&mut buffer);
    let _first = buffer.first(); // E0502
    let _ = receive.await;
}

async fn a_message_is_freed_during_its_send(endpoint: AsyncEndpoint, peer: PeerId) {
    let message = vec![0; 8];
    let send = endpoint.send(peer, &message);
    drop(message); // E0505
    let _ = send.await;
}

fn a_task_outlives_its_buffer(endpoint: &'static AsyncEndpoint) {
    let mut buffer = [0; 8];
    spawn(endpoint.recv(&mut buffer)); // E0597
}

async fn a_submitted_operation_borrows(endpoint: AsyncEndpoint, peer: PeerId, buffer: &mut [u8]) {
    let _ = endpoint.submit(|it| it.post_recv(peer, buffer)).await; // E0308
}

fn values_that_are_not_plain(mut endpoint: Endpoint, peer: PeerId) {
    let (padded, pointer) = ((1u8, 2u32), Box::new(1u32));
    let _ = endpoint.send_value(peer, &padded); // E0277
    let _ = endpoint.send_value(peer, &pointer); // E0277
    // A peer could send any byte.
    let _ = endpoint.recv_value::<bool>(peer); // E0277
}

fn a_stream_gets_two_owners(stream: AsyncStream) {
    let _ = stream.clone(); // E0599
}

fn two_threads_look_at_one_plain_endpoint(endpoint: &'static Endpoint) {
    thread::spawn(|| endpoint.counters()); // E0277
}

fn a_view_is_read_after_its_release(mut endpoint: Endpoint, view: View) {
    let bytes = endpoint.view(view).unwrap();
    let _ = endpoint.release(view); // E0499
    let _ = bytes.read::<u8>(0);
}

fn registered_memory_is_held_while_peers_write_it(mut endpoint: Endpoint, key: Key) {
    let memory = endpoint.registered(key).unwrap();
    endpoint.progress(); // E0499
    memory.fill(0);
}

fn a_payload_outlives_its_handler(mut endpoint: Endpoint) {
    let mut kept: &[u8] = &[];
    let _ = endpoint.set_handler(1, move |active| kept = active.payload); // E0521
}

fn a_loan_is_filled_after_it_has_gone(mut endpoint: Endpoint, peer: PeerId, loan: Loan) {
    let _ = endpoint.post_loan(peer, loan);
    let _ = endpoint.fill(&loan, |packer| packer.push(b"late")); // E0382
}

fn a_segment_is_written_during_its_send(mut endpoint: Endpoint, peer: PeerId, it: Arc<Segment>) {
    let _ = endpoint.post_segment(peer, &it, ..);
    it.fill(0); // E0596
}

fn a_segment_that_peers_write_is_a_slice(segment: Segment<Writable>) {
    let _: &[u8] = &segment; // E0308
}

fn a_raw_call_borrows_without_a_promise(mut endpoint: Endpoint, peer: PeerId, bytes: &[u8]) {
    let _ = endpoint.post_send_raw(peer, Spans::one(bytes)); // E0133
}

fn main() {}
