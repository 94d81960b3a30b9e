//! The calls on channels that wait, opposite a host on an endpoint.

use std::pin::pin;
use std::task::{Context, Waker};

use transom_bare::channel::{Channel, Channels, Client, Conversation, End, Error};
use transom_bare::memory::Device;
use transom_bare::{Filter, Port, Status};
use transom_patterns::channel::{Event, Host};

use crate::support::*;

/// Many times what the link and the conversation's buffer hold.
const LONG: usize = 3000;

struct Rig {
    channels: Channels<'static, Port<4, Device, Bell>>,
    bell: Bell,
    link: Endpoint,
    host: Host,
    events: Vec<Event<'static>>,
}

impl Rig {
    fn new() -> (Self, Client) {
        let window = Window::new(0);
        let table = leak([Channel::new(leak([Conversation::UNUSED; 3]), leak([0; 900]))]);
        let channels = window.builder(0, SMALL).channels(table).unwrap();
        channels.offer(0, "only").unwrap();
        let (link, host) = (window.endpoint(1, SMALL), Host::new(LONG));
        let mut rig = Self { channels, bell: window.bell(0), link, host, events: Vec::new() };
        let client = rig.open();
        assert_eq!(rig.channels.try_accept(0), Ok(client));
        rig.events.clear();
        (rig, client)
    }

    /// Brings a client to the firmware.
    fn open(&mut self) -> Client {
        let client = until(|| (self.channels.progress(), self.run_host(), self.host.open(0)).2);
        (0..4).for_each(|_| (self.run_host(), self.channels.progress()).1);
        client
    }

    fn run_host(&mut self) {
        let (link, mut payload) = (&self.link, [0; 128]);
        link.progress();
        while let Ok(message) = link.try_recv(Filter::ANY_TAG, &mut payload) {
            let header = u32::try_from(message.tag).unwrap().to_le_bytes();
            self.events
                .extend(self.host.receive([&header, &payload[..message.len]].concat().leak()));
        }
        let Some(Status::Up(peer)) = link.status(0) else { return };
        self.host.transmit(payload.len(), |header, payload| {
            link.try_send(peer, &[&header, payload].concat()).is_ok()
        });
    }

    /// Has the host begin a long message, and a receive meet its deadline in it.
    fn interrupt(&mut self, client: Client, buffer: &mut [u8]) {
        self.host.send(client, pattern(1, LONG)).unwrap();
        self.host.send(client, b"next".into()).unwrap();
        self.run_host();
        assert_eq!(self.channels.recv_until(client, buffer, || true), Err(Error::TimedOut));
        assert_eq!(buffer[..50], pattern(1, LONG)[..50]);
    }

    /// Receives with a deadline that has always passed.
    fn poll(&mut self, client: Client, buffer: &mut [u8]) -> Result<usize, Error> {
        until(|| {
            self.run_host();
            let result = self.channels.recv_until(client, buffer, || true);
            Some(result).filter(|it| *it != Err(Error::TimedOut))
        })
    }

    fn check_next(&mut self, client: Client) {
        let mut buffer = [0; 4];
        assert_eq!((self.poll(client, &mut buffer), &buffer), (Ok(4), b"next"));
    }
}

fn drop_after_a_poll(future: impl Future) {
    assert!(pin!(future).poll(&mut Context::from_waker(Waker::noop())).is_pending());
}

#[test]
fn a_receive_goes_on_where_its_deadline_fell() {
    let (mut rig, client) = Rig::new();
    for (room, result) in [(LONG, Ok(LONG)), (100, Err(Error::Truncated { len: LONG }))] {
        let mut buffer = vec![0; room];
        rig.interrupt(client, &mut buffer);
        rig.run_host();
        drop_after_a_poll(rig.channels.recv_async(client, &mut buffer));
        assert_eq!(rig.poll(client, &mut buffer), result);
        assert_eq!(buffer, pattern(1, LONG)[..room]);
        rig.check_next(client);
    }
}

#[test]
fn a_buffer_that_has_changed_meanwhile_costs_only_that_message() {
    let ((mut rig, client), mut buffer) = (Rig::new(), [0; LONG]);
    rig.interrupt(client, &mut buffer);
    buffer[20] ^= 1;
    assert_eq!(rig.poll(client, &mut buffer), Err(Error::BufferChanged));
    rig.check_next(client);
}

#[test]
fn the_rest_of_an_interrupted_message_can_be_read_in_pieces() {
    let ((mut rig, client), mut buffer) = (Rig::new(), [0; LONG]);
    rig.interrupt(client, &mut buffer);
    until(|| {
        rig.run_host();
        rig.channels.try_read(client, &mut buffer).ok().filter(|piece| piece.is_last)
    });
    rig.check_next(client);
}

#[test]
fn a_send_that_meets_its_deadline_leaves_no_trace() {
    let ((mut rig, client), long) = (Rig::new(), pattern(2, LONG));
    assert_eq!(rig.channels.send_until(client, &long, || true), Err(Error::TimedOut));
    until(|| (rig.run_host(), rig.channels.send_until(client, b"next", || true)).1.ok());
    rig.run_host();
    drop_after_a_poll(rig.channels.send_async(client, &long));
    rig.channels.close(client).unwrap();
    until(|| {
        rig.channels.progress();
        rig.run_host();
        matches!(rig.events.last(), Some(Event::Ended(..))).then_some(())
    });
    assert_eq!(rig.events.pop(), Some(Event::Ended(client, End::Closed)));
    let mut begun = Vec::new();
    let gather = |event: &Event| match event {
        Event::Part(from, part) if *from == client => part.gather(&mut begun),
        _ => panic!("{event:?}"),
    };
    assert_eq!(Vec::from_iter(rig.events.iter().filter_map(gather)), [b"next"]);
}

#[test]
fn clients_are_accepted_in_the_order_in_which_they_came() {
    let (mut rig, mut served) = Rig::new();
    let mut waiting = std::collections::VecDeque::from([rig.open()]);
    for _ in 0..300 {
        waiting.push_back(rig.open());
        rig.channels.close(served).unwrap();
        served = rig.channels.try_accept(0).unwrap();
        assert_eq!(Some(served), waiting.pop_front());
    }
}

#[test]
fn an_abort_or_a_close_wakes_whoever_sleeps_on_that_client() {
    let (rig, client) = Rig::new();
    for end in [Channels::abort, Channels::close] {
        rig.bell.take();
        rig.channels.progress();
        assert!(!rig.bell.take());
        end(&rig.channels, client).unwrap();
        assert!(rig.bell.take());
    }
}

#[test]
fn writers_on_a_full_link_take_turns_and_one_that_has_given_up_loses_its_own() {
    let (mut rig, first) = Rig::new();
    let clients = [first, rig.open(), rig.open()];
    clients[1..].iter().for_each(|&it| assert_eq!(rig.channels.try_accept(0), Ok(it)));
    for writers in [3, 2, 1] {
        rig.events.clear();
        for _ in 0..90 {
            for &client in &clients[..writers] {
                while rig.channels.try_write(client, b"x", true).is_ok() {}
            }
            rig.run_host();
        }
        for &client in &clients[..writers] {
            let is_its = |event: &&Event| matches!(event, Event::Part(from, _) if *from == client);
            let share = rig.events.iter().filter(is_its).count();
            assert!(share >= 80 / writers, "{share} messages among {writers} writers");
        }
    }
}

#[test]
fn a_task_whose_calls_never_wait_still_lets_the_others_run() {
    let (rig, _) = Rig::new();
    let call =
        || pin!(rig.channels.wait_async(|| Ok(()))).poll(&mut Context::from_waker(Waker::noop()));
    // As in a `select`, an idle call is polled before each.
    let pending = (1..=40)
        .filter(|_| (drop_after_a_poll(rig.channels.accept_async(0)), call()).1.is_pending());
    assert_eq!(pending.collect::<Vec<_>>(), [17, 34]);
}
