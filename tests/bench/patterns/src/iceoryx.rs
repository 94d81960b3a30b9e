//! iceoryx2's sides, in its single-threaded variant, with limits that just fit the row.

use std::mem::MaybeUninit;

use iceoryx2::pending_response::PendingResponse;
use iceoryx2::port::{
    client::Client, publisher::Publisher, server::Server, subscriber::Subscriber,
};
use iceoryx2::prelude::*;

use crate::{Row, Side};

fn node() -> Node<ipc::Service> {
    set_log_level(LogLevel::Error);
    NodeBuilder::new().signal_handling_mode(SignalHandlingMode::Disabled).create().unwrap()
}

#[inline(always)]
fn write(payload: &mut [MaybeUninit<u8>], number: u64) {
    payload[..8].copy_from_slice(&number.to_ne_bytes().map(MaybeUninit::new));
}

#[inline(always)]
fn read(payload: &[u8], len: usize) -> u64 {
    assert!(payload.len() == len);
    u64::from_ne_bytes(*payload.first_chunk().unwrap())
}

#[inline(always)]
fn spin<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    loop {
        if let Some(found) = attempt() {
            return found;
        }
    }
}

struct Member {
    publisher: Publisher<ipc::Service, [u8], ()>,
    subscribers: Vec<Subscriber<ipc::Service, [u8], ()>>,
    sources: usize,
    len: usize,
    _node: Node<ipc::Service>,
}

pub fn topic(row: &Row) -> Box<dyn Side> {
    let node = node();
    let topic = |is_out: bool| {
        let (publishers, readers) = if is_out { (1, row.followers) } else { (row.followers, 1) };
        node.service_builder(&format!("{}/{is_out}", row.name).as_str().try_into().unwrap())
            .publish_subscribe::<[u8]>()
            .subscriber_max_buffer_size(row.window)
            .subscriber_max_borrowed_samples(1)
            .history_size(0)
            .max_publishers(publishers)
            .max_subscribers(readers * row.members)
            .open_or_create()
            .unwrap()
    };
    let (outgoing, incoming) = (topic(row.is_leader), topic(!row.is_leader));
    let publisher =
        outgoing.publisher_builder().initial_max_slice_len(row.len).max_loaned_samples(1);
    let subscribers = (0..row.members).map(|_| incoming.subscriber_builder().create().unwrap());
    let (publisher, subscribers) = (publisher.create().unwrap(), subscribers.collect());
    Box::new(Member { publisher, subscribers, sources: row.sources(), len: row.len, _node: node })
}

impl Member {
    #[inline(always)]
    fn send(&self, number: u64) {
        let mut loan = self.publisher.loan_slice_uninit(self.len).unwrap();
        write(loan.payload_mut(), number);
        // SAFETY: shared memory is never uninitialised, whatever was left out.
        unsafe { loan.assume_init() }.send().unwrap();
    }

    #[inline(always)]
    fn recv(&self, number: u64) {
        for subscriber in &self.subscribers {
            assert!(read(&spin(|| subscriber.receive().unwrap()), self.len) == number);
        }
    }
}

impl Side for Member {
    fn lead(&mut self, first: u64, count: usize) {
        (first..).take(count).for_each(|number| self.send(number));
        (0..self.sources).for_each(|_| self.recv(first));
    }

    fn follow(&mut self, first: u64, count: usize) {
        (first..).take(count).for_each(|number| self.recv(number));
        self.send(first);
    }
}

type Call = PendingResponse<ipc::Service, [u8], (), [u8], ()>;
type BytesClient = Client<ipc::Service, [u8], (), [u8], ()>;
type BytesServer = Server<ipc::Service, [u8], (), [u8], ()>;

struct Party {
    open: Vec<Call>,
    clients: Vec<BytesClient>,
    server: Option<BytesServer>,
    len: usize,
    _node: Node<ipc::Service>,
}

pub fn service(row: &Row) -> Box<dyn Side> {
    let node = node();
    let service = node
        .service_builder(&row.name.as_str().try_into().unwrap())
        .request_response::<[u8], [u8]>()
        .max_active_requests_per_client(row.window / row.members)
        .max_loaned_requests(1)
        .max_response_buffer_size(1)
        .max_borrowed_responses_per_pending_response(1)
        .max_servers(1)
        .max_clients(row.members)
        .open_or_create()
        .unwrap();
    let client = |_| service.client_builder().initial_max_slice_len(row.len).create().unwrap();
    let server = || {
        let builder = service.server_builder().max_loaned_responses_per_request(1);
        builder.initial_max_slice_len(row.len).create().unwrap()
    };
    let clients = (0..row.members).filter(|_| row.is_leader).map(client).collect();
    let server = (!row.is_leader).then(server);
    Box::new(Party { open: Vec::new(), clients, server, len: row.len, _node: node })
}

impl Side for Party {
    fn lead(&mut self, first: u64, count: usize) {
        let mask = self.clients.len() - 1;
        for number in (first..).take(count) {
            let mut loan =
                self.clients[number as usize & mask].loan_slice_uninit(self.len).unwrap();
            write(loan.payload_mut(), number);
            // SAFETY: as in `Member::send`.
            self.open.push(unsafe { loan.assume_init() }.send().unwrap());
        }
        for (number, call) in (first..).zip(self.open.drain(..)) {
            assert!(read(&spin(|| call.receive().unwrap()), self.len) == !number);
        }
    }

    fn follow(&mut self, _: u64, count: usize) {
        let server = self.server.as_ref().unwrap();
        for _ in 0..count {
            let request = spin(|| server.receive().unwrap());
            let mut loan = request.loan_slice_uninit(self.len).unwrap();
            write(loan.payload_mut(), !read(request.payload(), self.len));
            // SAFETY: as in `Member::send`.
            unsafe { loan.assume_init() }.send().unwrap();
        }
    }
}
