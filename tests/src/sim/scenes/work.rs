//! The work that one call may do: none for what another peer has posted, stored or left half-way.
//!
//! A server has two clients. It counts the entries of its tables that each call visits, first while
//! the hog has done nothing and again when it has left thousands of everything.

use transom_core::endpoint::{End, Error, Filter, Options};
use transom_core::layout::{KIND_REVOKE, Offer};
use transom_core::link::Head;
use transom_core::transfer::Spans;

use super::stage::{Client, LARGE, Side, room, star};
use crate::sim::port::visits;

const MANY: u64 = 3000;
/// What a call may visit beyond its count without the hog: other chains of a hash table, and the
/// hog's own turn.
const SLACK: usize = 100;

/// The visits of each kind of call that concerns `client`, and of a frame from `hog`.
fn measure(server: &mut Side, client: &mut Client, hog: &mut Client) -> Vec<(&'static str, usize)> {
    let (peer, mut counts) = (client.id, Vec::new());
    let mut count = |name, call: &mut dyn FnMut()| counts.push((name, visits(call).1));
    for (filter, tag) in [
        (peer.into(), None),
        (Filter::ANY_TAG.peer(peer), Some(1)),
        (Filter::tag(2), Some(2)),
        // As MPI receives from any rank: with one tag, and with any tag of one communicator.
        (Filter::tag(2).ignore(3 << 60), Some(2 | 1 << 60)),
        (Filter::tag(1 << 20).ignore(0xFFFF), Some(1 << 20 | 5)),
    ] {
        // The first search with a wide mask passes over each message once.
        if filter == Filter::tag(1 << 20).ignore(0xFFFF) {
            assert_eq!(server.peek(filter), None);
        }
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
        let op = server.post_multi_recv(Filter::tag(1).peer(peer), room(2 * LARGE), 0).unwrap();
        let send = client.post(1, LARGE);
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
    count("a status", &mut || _ = server.stages(hog.id, 10));
    count("a purge", &mut || server.purge(peer));
    count("a sleep", &mut || _ = server.arm(0));
    let mut revoke = || {
        hog.forge(Head::new(KIND_REVOKE, 0), &[0; size_of::<Offer>()], 0);
        hog.settle(server);
    };
    revoke();
    count("the hog's revocation of nothing", &mut revoke);
    count("an end", &mut || server.hang_up(peer, End::Died));
    counts
}

#[test]
fn no_call_does_more_work_for_what_another_peer_has_left() {
    let [alone, beside] = [0, MANY].map(|many| {
        let (mut server, mut clients) = star(1, |it| (it.reserve, it.ops) = (1 << 26, 1 << 16));
        let [client, hog] = &mut *clients;
        let peer = hog.id;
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

/// The most visits of any call, while each of so many clients dies and leaves 60 messages behind.
fn bury<const CLIENTS: usize>() -> usize {
    let (mut server, mut clients) = star::<true, CLIENTS>(1, |it| it.reserve = 1 << 26);
    for client in &mut *clients {
        (0..60)
            .for_each(|tag| _ = client.engine.post_send(client.server.tag(tag), Spans::default()));
        client.settle(&mut server);
        assert!(server.peek(Filter::tag(59).peer(client.id)).is_some());
    }
    let mut counts: Vec<_> =
        clients.iter().map(|it| visits(|| server.hang_up(it.id, End::Died)).1).collect();
    while let (Some((peer, _)), count) = visits(|| server.next_end()) {
        counts.extend([
            count,
            visits(|| server.discard_all(peer)).1,
            visits(|| server.progress()).1,
        ]);
    }
    assert_eq!((counts.len(), server.peek(Filter::ANY_TAG)), (4 * CLIENTS, None));
    counts.into_iter().max().unwrap()
}

#[test]
fn no_call_does_more_work_when_hundreds_of_peers_die_at_once() {
    let (few, many) = (bury::<4>(), bury::<400>());
    assert!(many <= 2 * few, "a call takes {many} visits among 400 peers, and {few} among 4");
}
