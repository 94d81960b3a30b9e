//! The descriptor and the arm step, under an edge-triggered epoll set as mio has.

use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use transom_linux::{Config, End, Endpoint, Error, Event, Filter, Waiting};

use crate::support::{Echo, PATIENCE, link, name};

struct Loop(OwnedFd);

impl Loop {
    fn new(endpoint: &Endpoint) -> Self {
        let set = epoll::create(CreateFlags::CLOEXEC).unwrap();
        epoll::add(&set, endpoint, EventData::new_u64(0), EventFlags::IN | EventFlags::ET).unwrap();
        Self(set)
    }

    fn wakes_within(&self, time: Duration) -> bool {
        let mut events = Vec::with_capacity(1);
        let (room, time) = (rustix::buffer::spare_capacity(&mut events), time.try_into().unwrap());
        epoll::wait(&self.0, room, Some(&time)).unwrap() == 1
    }

    fn until<T>(&self, it: &mut Endpoint, mut look: impl FnMut(&mut Endpoint) -> Option<T>) -> T {
        loop {
            if let Some(found) = look(it) {
                return found;
            }
            assert!(!it.arm() || self.wakes_within(PATIENCE), "a wake-up was lost");
        }
    }
}

#[test]
fn the_descriptor_tells_of_an_answer_of_messages_of_every_size_and_of_a_death() {
    let (name, mut client) = (name(), Endpoint::new().unwrap());
    let (server, events) = (Echo::start(&name, &[]), Loop::new(&client));
    let peer = client.start_connect(&name).unwrap();
    assert!(matches!(events.until(&mut client, Endpoint::try_event), Event::Joined(_)));
    for len in (0..300).map(|round| [8, 5000, 50_000, 300_000][round % 4]) {
        client.post_send(peer, vec![7; len]).unwrap();
        let receive = client.post_recv(peer, vec![0; len]).unwrap();
        let reply = events.until(&mut client, |client| match client.try_event() {
            Some(Event::Completed(done)) if done.op == receive => Some(done.buffer),
            _ => None,
        });
        assert_eq!(reply, vec![7; len]);
    }
    drop(server);
    events.until(&mut client, |client| {
        matches!(client.try_event(), Some(Event::Left(_, End::Died))).then_some(())
    });
}

#[test]
fn the_descriptor_tells_of_room() {
    let (name, mut client) = (name(), Endpoint::new().unwrap());
    let (mut server, events) = (Endpoint::bind(&name).unwrap(), Loop::new(&client));
    let (peer, _) = link(&mut client, &mut server, &name);
    let sent = (0..).take_while(|_| client.try_send(peer, &[1; 1000]).is_ok()).count();
    while !client.arm() {}
    (0..sent).for_each(|_| assert_eq!(server.recv(&mut [0; 1000]).unwrap().len, 1000));
    server.progress();
    assert!(events.wakes_within(PATIENCE));
    assert!(matches!(events.until(&mut client, Endpoint::try_event), Event::Room(_)));
}

#[test]
fn arming_fails_once_for_what_another_call_took_in_and_then_the_descriptor_is_quiet() {
    let (name, mut client) = (name(), Endpoint::new().unwrap());
    let (mut server, events) = (Endpoint::bind(&name).unwrap(), Loop::new(&client));
    let (_, peer) = link(&mut client, &mut server, &name);
    while !client.arm() {}
    assert_eq!(client.try_recv(Filter::UNTAGGED, &mut [0; 8]), Err(Error::WouldBlock));
    server.send(peer, b"late").unwrap();
    // This takes the ring, and moves the message to where no doorbell will tell of it.
    std::thread::sleep(Duration::from_millis(30));
    assert!(client.try_event().is_none());
    assert!(!client.arm());
    // The message is left untaken, and timers may run out.
    let wake_ups = (0..100).take_while(|_| !client.arm() || events.wakes_within(PATIENCE / 200));
    assert!(wake_ups.count() < 10);
    assert_eq!(client.try_recv(Filter::UNTAGGED, &mut [0; 8]).unwrap().len, 4);
}

#[test]
fn a_busy_poller_never_arms() {
    let mut endpoint = Config::new().waiting(Waiting::BusyPoll).open().unwrap();
    assert!((0..10).all(|_| !endpoint.arm()));
}
