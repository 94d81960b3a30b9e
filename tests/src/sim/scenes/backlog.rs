//! A receiver that is behind its senders does no extra work for that, and nor do they.

use transom_core::endpoint::{Error, Filter, Wait};
use transom_core::layout::{Capabilities, Geometry, KIND_MORE, KIND_START};
use transom_core::link::{Head, Sleep};
use zerocopy::IntoBytes;

use super::stage::{Bytes, Client, EAGER, GEOMETRY, LARGE, Side, pair, play, room, star};
use crate::payload::pattern;
use crate::sim::port::rings;
use crate::sim::setup::Setup;

const MILLISECOND: u64 = 1_000_000;
const BUFFER: usize = GEOMETRY.buffer_size as usize;

fn with_credit(setup: &mut Setup) {
    (setup.endpoint, setup.link.sleep) = (setup.endpoint.share(1 << 20), Sleep::WithTimer);
}

fn waits_in_its_link(server: &mut Side, client: &Client) -> bool {
    server.link(client.id).unwrap().has_frame()
}

#[test]
fn a_whole_stream_goes_to_its_receive_and_the_others_stay_in_their_links() {
    play(|seed| {
        let (mut server, mut clients) = star::<true, 3>(seed, |_| {});
        clients.iter_mut().zip(0..).for_each(|(client, tag)| _ = client.post(tag, EAGER));
        for left in (0..3).rev() {
            let mut buffer = [0; EAGER];
            let message = match left {
                1 => server.recv_front(Filter::ANY_TAG, &mut buffer).unwrap(),
                _ => server.try_recv(Filter::ANY_TAG, &mut buffer),
            };
            assert!(buffer[..] == pattern(message.unwrap().tag, EAGER));
            assert_eq!(
                clients.iter().filter(|it| waits_in_its_link(&mut server, it)).count(),
                left
            );
        }
    });
}

#[test]
fn such_a_stream_is_matched_and_cut_like_any_message() {
    play(|seed| {
        let (mut server, mut client) = pair::<true>(seed, with_credit);
        let (posted, mut buffer) = (Bytes::zeroed(EAGER), [0; EAGER - 1]);
        let receive = server.post_recv(Filter::tag(1), posted.spans()).unwrap();
        (1..4).for_each(|tag| _ = client.post(tag, EAGER));
        let truncated = |tag| Error::Truncated { peer: client.id, tag, len: EAGER as u64 };
        assert_eq!(server.try_recv(Filter::ANY_TAG, &mut buffer), Err(truncated(2)));
        assert!(buffer[..] == pattern(2, EAGER)[..EAGER - 1]);
        assert_eq!(server.length(receive), Some(Ok(EAGER)));
        assert!(posted.to_vec() == pattern(1, EAGER));
        assert_eq!(server.try_recv(Filter::tag(2), &mut buffer), Err(Error::WouldBlock));
        assert_eq!(server.peek(Filter::ANY_TAG).map(|it| it.tag), Some(3));
    });
}

#[test]
fn a_try_call_leaves_its_buffer_alone_until_a_stream_is_whole() {
    play(|seed| {
        let (mut server, mut client) = pair::<true>(seed, |_| {});
        let mut buffer = [0; 300];
        client.forge(Head::new(KIND_START, 0), 300u64.as_bytes(), 0);
        client.forge(Head::new(KIND_MORE, 0), &[], 299);
        assert_eq!(server.try_recv(Filter::UNTAGGED, &mut buffer), Err(Error::WouldBlock));
        assert_eq!(buffer, [0; 300]);
        client.forge(Head::new(KIND_MORE, 0), &[], 1);
        assert_eq!(server.try_recv(Filter::UNTAGGED, &mut buffer).map(|it| it.len), Ok(300));
        assert_eq!(buffer, [0xEE; 300]);
    });
}

#[test]
fn tending_stores_a_quarter_of_a_mebibyte_and_the_peers_take_turns() {
    const LEN: usize = 16 << 10;
    let (mut server, mut clients) = star::<true, 3>(0, |setup| {
        with_credit(setup);
        setup.link.geometry = Geometry { buffer_size: LEN as u32, buffer_count: 16, ..GEOMETRY };
        setup.endpoint = setup.endpoint.eager_limit(LEN);
    });
    let fill = |client: &mut Client| {
        while client.engine.try_send(client.server.into(), &[0; LEN][..]).is_ok() {}
    };
    let mut served = Vec::new();
    for _ in 0..3 {
        clients.iter_mut().for_each(fill);
        assert!(server.tend());
        let drained = clients.iter().filter(|it| !waits_in_its_link(&mut server, it));
        served.extend(drained.map(|it| it.id));
    }
    served.sort();
    assert_eq!(served, clients.each_ref().map(|it| it.id));
    // It does all else that progress does.
    let receive = server.post_recv(Filter::tag(1), room(0)).unwrap();
    server.run();
    clients[0].post(1, 0);
    server.tend();
    assert_eq!(server.length(receive), Some(Ok(0)));
}

#[test]
fn progress_to_a_result_takes_turns_and_leaves_the_next_messages_for_the_next_receives() {
    let (mut server, mut clients) = star::<true, 3>(0, with_credit);
    for client in clients.iter_mut() {
        (0..2).for_each(|_| client.engine.try_send(client.server.into(), &[][..]).unwrap());
    }
    let mut senders = Vec::new();
    for _ in 0..3 {
        let receive = server.post_recv(Filter::UNTAGGED, room(0)).unwrap();
        assert!(server.progress_to_result());
        senders.push(server.take_result(receive).unwrap().unwrap().peer);
        assert!(!server.has_stored(&Filter::UNTAGGED));
    }
    senders.sort();
    assert_eq!(senders, clients.each_ref().map(|it| it.id));
    // A result that is never taken only delays them.
    server.post_recv(clients[0].id.into(), room(0)).unwrap();
    (0..300).for_each(|_| _ = server.progress_to_result());
    assert!(clients.iter().all(|it| !waits_in_its_link(&mut server, it)));
}

#[test]
fn a_receiver_that_sleeps_is_rung_only_once_all_of_a_message_is_there() {
    play(|seed| {
        let (mut server, mut client) =
            pair::<true>(seed, |setup| setup.link.sleep = Sleep::AlwaysRing);
        assert_eq!(rings(|| _ = client.post(1, EAGER)), 1);
        assert_eq!(server.try_recv(Filter::tag(1), &mut [0; EAGER]).map(|it| it.len), Ok(EAGER));
    });
}

/// A client that sleeps with a full pool and one more message to send, and when it wakes by itself.
fn blocked(seed: u64, change: impl FnOnce(&mut Setup), flushes: bool) -> (Side, Client, Wait) {
    let (server, mut client) = pair::<true>(seed, |setup| {
        with_credit(setup);
        change(setup);
    });
    client.post(1, BUFFER);
    flushes.then(|| client.engine.post_flush(client.server).unwrap());
    (0..GEOMETRY.buffer_count).for_each(|_| _ = client.post(1, BUFFER));
    let wait = client.engine.arm(0);
    (server, client, wait)
}

/// How many messages are received until their sender is rung.
fn received_until_the_ring(server: &mut Side) -> u32 {
    let mut receive = || _ = server.try_recv(Filter::tag(1), &mut [0; BUFFER]).unwrap();
    (1..).find(|_| rings(&mut receive) != 0).unwrap()
}

#[test]
fn a_sender_that_lacks_room_is_rung_at_low_water() {
    play(|seed| {
        let (mut server, _client, wait) = blocked(seed, |_| {}, false);
        assert_eq!(wait, Wait::Until(MILLISECOND));
        let left = GEOMETRY.buffer_count - received_until_the_ring(&mut server);
        assert!((1..=GEOMETRY.slot_count / 8).contains(&left), "{left} were left");
    });
}

#[test]
fn once_its_timer_has_fired_it_is_rung_for_any_room_and_sets_no_new_timer() {
    play(|seed| {
        let (mut server, mut client, _) = blocked(seed, |_| {}, false);
        for now in [MILLISECOND, 2 * MILLISECOND] {
            assert_eq!(client.engine.arm(now), Wait::Until(9 * MILLISECOND));
        }
        assert_eq!(received_until_the_ring(&mut server), 1);
    });
}

#[test]
fn so_is_one_that_flushes_or_has_no_timer_or_lacks_the_capability() {
    let check = |(mut server, _client, wait): (Side, Client, Wait)| {
        assert_eq!((wait, received_until_the_ring(&mut server)), (Wait::ForDoorbell, 1));
    };
    check(blocked(0, |_| {}, true));
    check(blocked(0, |setup| setup.link.sleep = Sleep::UntilRung, false));
    check(blocked(0, |setup| setup.link.capabilities -= Capabilities::LOW_WATER, false));
}

#[test]
fn the_length_of_a_whole_message_is_known_before_it_is_taken() {
    play(|seed| {
        let (mut server, mut client) = pair::<true>(seed, with_credit);
        for (len, data) in
            [0, 8, BUFFER, EAGER].into_iter().flat_map(|it| [(it, false), (it, true)])
        {
            let to = client.server.tag(1);
            client.engine.post_send(if data { to.data(7) } else { to }, room(len)).unwrap();
            assert_eq!(server.front_len(Filter::tag(2)), None);
            assert_eq!(server.front_len(Filter::tag(1)), Some(len));
            let message = server.recv_front(Filter::tag(1), &mut [0; EAGER]).unwrap().unwrap();
            assert_eq!((message.len, message.data), (len, data.then_some(7)));
            client.settle(&mut server);
        }
        client.post(1, LARGE);
        assert_eq!(server.front_len(Filter::tag(1)), None, "it is offered");
        server.run();
        client.post(1, 8);
        assert_eq!(server.front_len(Filter::tag(1)), None, "the offer comes first");
    });
}
