//! The work that one call may do: none for what another peer has posted, stored or left half-way.
//!
//! A server has two clients. It counts the entries of its tables that each call visits, first while
//! the hog has done nothing and again when it has left thousands of everything.

#![allow(unsafe_code)]

use fastrand::Rng;
use transom_core::endpoint::{End, Error, Filter, Options, PeerId};
use transom_core::layout::{KIND_REVOKE, Offer};
use transom_core::link::Head;
use transom_core::transfer::Spans;

use super::port::{Shelf, visits};
use super::setup::{Engine, Setup};
use super::tap::Switch;
use super::{Bell, Medium, Shared, Tap, Words};
use crate::cases::Store;

const MANY: u64 = 3000;
/// What a call may visit beyond its count without the hog: other chains of a hash table, and the
/// hog's own turn.
const SLACK: usize = 100;

pub(super) struct Client {
    pub engine: Engine<Words>,
    /// Its id for the server, and the server's for it.
    pub ids: [PeerId; 2],
}

impl Client {
    pub fn settle(&mut self, server: &mut Engine<Words>) {
        while self.engine.progress() | server.progress() {}
    }

    pub fn send(&mut self, server: &mut Engine<Words>, tag: Option<u64>, options: Options) {
        let to = tag.map_or(self.ids[0].into(), |tag| self.ids[0].tag(tag)).options(options);
        self.engine.post_send(to, Spans::default()).unwrap();
        self.settle(server);
    }
}

/// The visits of each kind of call that concerns `client`, and of a frame from `hog`.
fn measure(
    server: &mut Engine<Words>,
    client: &mut Client,
    hog: &mut Client,
) -> Vec<(&'static str, usize)> {
    let (peer, mut counts) = (client.ids[1], Vec::new());
    let mut count = |name, call: &mut dyn FnMut()| counts.push((name, visits(call).1));
    for (filter, tag) in
        [(peer.into(), None), (Filter::ANY_TAG.peer(peer), Some(1)), (Filter::tag(2), Some(2))]
    {
        count("a receive that finds nothing", &mut || {
            assert_eq!(server.try_recv(filter, &mut []), Err(Error::WouldBlock))
        });
        count("storing", &mut || client.send(server, tag, Options::SILENT));
        count("a stored receive", &mut || {
            assert_eq!(server.try_recv(filter, &mut []).unwrap().peer, peer)
        });
        count("a posted receive of an offer", &mut || {
            let op = server.post_recv(filter, Spans::default()).unwrap();
            client.send(server, tag, Options::SILENT | Options::DELIVERED);
            assert_eq!(server.take_result(op).unwrap().unwrap().peer, peer);
        });
        count("a cancel", &mut || {
            let op = server.post_recv(filter, Spans::default()).unwrap();
            server.cancel(op);
            assert_eq!(server.take_result(op), Some(Err(Error::Cancelled)));
        });
    }
    count("an abort of a buffer for many", &mut || {
        let (message, mut buffer) = (vec![0; 1 << 20], vec![0; 2 << 20]);
        // SAFETY: both operations end before their buffers do.
        let (message, buffer) =
            unsafe { (Spans::one(&message[..]), Spans::one(&raw mut buffer[..])) };
        let op = server.post_multi_recv(peer.into(), buffer, 0).unwrap();
        let send = client.engine.post_send(client.ids[0].into(), message).unwrap();
        server.progress();
        server.abort(op, Error::TimedOut);
        let ends = [(); 2].map(|()| server.next_completion().map(|it| (it.result, it.more)));
        assert_eq!(ends, [true, false].map(|more| Some((Err(Error::TimedOut), more))));
        client.settle(server);
        assert!(client.engine.take_result(send).is_some());
    });
    count("a flush", &mut || {
        let op = server.post_flush(peer).unwrap();
        client.settle(server);
        assert!(server.take_result(op).unwrap().is_ok());
    });
    count("a status", &mut || _ = server.stages(hog.ids[1], 10));
    count("a purge", &mut || server.purge(peer));
    count("a sleep", &mut || _ = server.arm(0));
    let mut revoke = || {
        let (head, offer) = (Head::new(KIND_REVOKE, 0), [0; size_of::<Offer>()]);
        assert!(hog.engine.link(hog.ids[0]).unwrap().send_records(head, &offer));
        hog.settle(server);
    };
    revoke();
    count("the hog's revocation of nothing", &mut revoke);
    count("an end", &mut || server.hang_up(peer, End::Died));
    counts
}

/// A server with this common reserve, and its clients.
pub(super) fn star(clients: usize, reserve: usize) -> (Engine<Words>, Vec<Client>) {
    let mut rng = Rng::with_seed(1);
    let mut setup = Setup { reserve, ops: 1 << 16, ..Setup::new(Store::Ample, &mut rng) };
    setup.link.geometry.slot_count = 16;
    let (tap, shelf, bell) =
        (Tap::new(&std::rc::Rc::<Switch>::default()), Shelf::default(), Bell::default());
    let mut server = Engine::new(&setup, clients, &shelf, &mut rng);
    let join = |_| {
        let halves = [(); 2].map(|()| setup.half([&bell; 2], &tap, &shelf, rng.fork()));
        let ([near, far], mut engine) =
            (Shared::<true>.join(halves, &mut rng), Engine::new(&setup, 1, &shelf, &mut rng));
        Client { ids: [engine.add(near).unwrap(), server.add(far).unwrap()], engine }
    };
    let clients = (0..clients).map(join).collect();
    (server, clients)
}

/// Panics if any call does more work for the hog's state.
pub fn run() {
    let [alone, beside] = [0, MANY].map(|many| {
        let (mut server, mut clients) = star(2, 1 << 26);
        let [client, hog] = &mut clients[..] else { unreachable!() };
        let peer = hog.ids[1];
        for number in 0..many {
            for tag in [None, Some(1), Some(100 + number)] {
                hog.send(&mut server, tag, Options::SILENT);
            }
            hog.send(&mut server, Some(3), Options::DELIVERED);
            for filter in [Filter::tag(1 << 32 | number), Filter::tag(1 << 40).ignore(1)] {
                server.post_recv(filter.peer(peer), Spans::default()).unwrap();
            }
            server.post_send(peer.tag(1).options(Options::DELIVERED), Spans::default()).unwrap();
        }
        hog.settle(&mut server);
        measure(&mut server, client, hog)
    });
    for ((name, alone), (_, beside)) in alone.into_iter().zip(beside) {
        assert!(
            beside <= alone + SLACK,
            "{name} takes {beside} visits beside the hog, and {alone} without"
        );
    }
}
