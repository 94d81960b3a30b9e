//! What the end of a session or of an offer takes with it, and what it spares.

use std::sync::mpsc;
use std::task::Poll;

use transom_core::endpoint::{End, Error, Filter, Options, Rights};
use transom_core::link::{Head, LinkError, Violation};
use transom_core::transfer::eager::{self, Label};

use super::stage::{Bytes, LARGE, SHARE, pair, play, room, star, with_peer_copy};
use crate::payload::pattern;

fn a_peer_that_ends_leaves_nothing_behind<const HOST: bool>(seed: u64) {
    let (mut server, mut clients) = star::<HOST, 2>(seed, |_| {});
    let [client, other] = &mut *clients;
    let key = server.register(room(8), Rights::all(), None).unwrap();
    client.engine.post_read(client.server.at(key, 0), room(8)).unwrap();
    // It has borrowed from the reserve, and has made room for a call that it refused.
    (0..4).for_each(|_| _ = client.post(1, SHARE / 2));
    client.settle(&mut server);
    server.fill_fifo(client.id);
    assert_eq!(server.try_send(client.id.into(), &[0][..]), Err(Error::WouldBlock));
    client.settle(&mut server);
    let receives = [client.id, other.id].map(|it| server.post_recv(it.into(), room(0)).unwrap());

    server.hang_up(client.id, End::Died);
    server.hang_up(client.id, End::Closed);
    server.end(client.id, End::Closed);
    assert!(server.links().map(|it| it.0).eq([other.id]) && server.status(client.id).is_none());
    assert_eq!((server.take_room(), server.stages(client.id, 10)), (None, [0; 4]));
    assert_eq!([server.next_end(), server.next_end()], [Some((client.id, End::Died)), None]);
    other.send(&mut server, None, Options::SILENT);
    let gone = Error::PeerGone(client.id, End::Died);
    assert_eq!(receives.map(|op| server.length(op)), [Some(Err(gone)), Some(Ok(0))]);
    assert!(server.is_full() && !server.is_empty());
    server.discard_all(client.id);
    assert!(!server.is_full());
    server.check_nothing_is_left();
}

fn a_fault_among_the_last_frames_is_the_reason_for_the_end<const HOST: bool>(seed: u64) {
    let (mut server, mut client) = pair::<HOST>(seed, |_| {});
    client.post(1, 8);
    client.forge(Head::new(99, 0), &[], 0);
    server.hang_up(client.id, End::Closed);
    let fault = LinkError::Protocol(Violation::Kind, 99);
    assert_eq!(server.next_end(), Some((client.id, End::Failed(fault))));
    assert_eq!(server.try_recv(Filter::tag(1), &mut [0; 8]).map(|it| it.len), Ok(8));
}

fn an_offer_of_a_peer_that_has_gone_uses_up_no_receive<const HOST: bool>(seed: u64) {
    let (mut server, mut client) = pair::<HOST>(seed, |_| {});
    let receive = server.post_recv(Filter::tag(1), room(LARGE)).unwrap();
    [LARGE, 8].into_iter().for_each(|len| _ = client.post(1, len));
    server.hang_up(client.id, End::Died);
    assert_eq!(server.length(receive), Some(Ok(8)));
}

fn a_close_confirms_what_was_taken_and_voids_what_was_offered<const HOST: bool>(seed: u64) {
    let (mut server, mut client) = pair::<HOST>(seed, with_peer_copy);
    client.post(1, 8);
    let flush = client.engine.post_flush(client.server).unwrap();
    let offered = server.post_send(client.id.into(), room(LARGE)).unwrap();
    server.try_recv(Filter::tag(1), &mut [0; 8]).unwrap();
    server.end(client.id, End::Disconnected);
    assert_eq!(server.length(offered), Some(Err(Error::PeerGone(client.id, End::Disconnected))));
    assert!(!client.link().offers_stand(0));
    client.engine.hang_up(client.server, End::Closed);
    assert_eq!(client.engine.length(flush), Some(Ok(0)));
}

fn waiting_active_messages_are_handled_unless_they_were_revoked<const HOST: bool>(seed: u64) {
    let (mut server, mut client) = pair::<HOST>(seed, |_| {});
    let (told, headers) = mpsc::channel();
    server.replace_handler(1, Some(Box::new(move |message| told.send(message.header).unwrap())));
    // A handler runs only if a reply would find a slot.
    server.fill_fifo(client.id);
    let to = client.server;
    let sends = [(1, 8), (2, 5000), (3, 8)]
        .map(|(header, len)| client.engine.post_send(to.active(1, header), room(len)).unwrap());
    client.engine.abort(sends[1], Error::TimedOut);
    server.run();
    assert_eq!(headers.try_recv().ok(), None);
    if seed.is_multiple_of(2) {
        server.hang_up(client.id, End::Died);
    } else {
        client.settle(&mut server);
    }
    assert!(headers.try_iter().eq([1, 3]));
    server.check_nothing_is_left();
}

fn cancelling_the_receives_spares_those_that_have_matched<const HOST: bool>(seed: u64) {
    let (mut server, mut client) = pair::<HOST>(seed, |_| {});
    let buffer = Bytes::zeroed(LARGE);
    let ops = [1, 2].map(|tag| server.post_recv(Filter::tag(tag), buffer.spans()).unwrap());
    client.post(1, LARGE);
    server.progress();
    server.cancel_receives();
    client.settle(&mut server);
    assert_eq!(ops.map(|op| server.length(op)), [Some(Ok(LARGE)), Some(Err(Error::Cancelled))]);
    assert!(buffer.to_vec() == pattern(1, LARGE));
}

fn a_view_falls_with_its_own_offer_and_with_no_other<const HOST: bool>(seed: u64) {
    let (mut server, mut client) = pair::<HOST>(seed, |_| {});
    let first = client.show(&mut server);
    let other = client.post(1, LARGE);
    client.engine.abort(other, Error::TimedOut);
    assert_eq!(server.release(first), Ok(()));

    // A host has this one without an operation of the user's, and after a first revocation.
    let (loan, filter) =
        (client.engine.lend(client.server, 8).unwrap(), Filter::from(client.id).view());
    let send = client.engine.post_loan(client.server.into(), loan).unwrap();
    let second = server.recv_front(filter, &mut []).unwrap_or_else(|| {
        let op = server.post_recv(filter, room(0)).unwrap();
        server.run();
        server.take_result(op).unwrap()
    });
    client.engine.abort(send, Error::TimedOut);
    assert_eq!(server.release(second.unwrap().view.unwrap()), Err(Error::Aborted(client.id)));
}

fn a_read_that_ends_early_is_pulled_no_further<const HOST: bool>(seed: u64) {
    // It is aborted or its peer dies: before the grant, and at each step of the pull.
    for (steps, dies) in (0..6).flat_map(|steps| [(steps, false), (steps, true)]) {
        let (mut server, mut client) = pair::<HOST>(seed, with_peer_copy);
        let key = server.register(Bytes::of(1, LARGE).spans(), Rights::READ, None).unwrap();
        let (buffer, engine) = (Bytes::zeroed(LARGE), &mut client.engine);
        let read = engine.post_read(client.server.at(key, 0), buffer.spans()).unwrap();
        server.run();
        (0..steps).for_each(|_| _ = engine.progress());
        if dies {
            engine.end(client.server, End::Died)
        } else {
            engine.abort(read, Error::TimedOut)
        }
        assert!(engine.take_result(read).is_some());
        let returned = buffer.to_vec();
        client.settle(&mut server);
        assert!(buffer.to_vec() == returned && client.engine.next_completion().is_none());
        client.engine.check_nothing_is_left();
    }
}

fn a_plain_sender_hears_that_its_receive_was_aborted<const HOST: bool>(seed: u64) {
    let (mut server, mut client) = pair::<HOST>(seed, |_| {});
    let message = pattern(1, 10 * LARGE);
    // The refusal of the first must not fail the second.
    for aborts in [true, false] {
        let receive = server.post_recv(Filter::UNTAGGED, room(message.len())).unwrap();
        let mut sender = eager::Sender::new(false);
        assert!(sender.pump(client.link(), Label::NONE, &message[..]).is_pending());
        server.run();
        aborts.then(|| server.abort(receive, Error::TimedOut));
        let pump = |_| (server.run(), sender.pump(client.link(), Label::NONE, &message[..])).1;
        let sent = (0..1000).map(pump).find(Poll::is_ready).unwrap();
        assert_eq!(sent.map(|it| it.is_ok()), Poll::Ready(!aborts));
        assert_eq!(server.length(receive).unwrap().ok(), (!aborts).then_some(message.len()));
    }
}

#[test]
fn a_withdrawn_key_stops_the_pulls_of_every_reader() {
    play(|seed| {
        let (mut server, mut clients) = star::<true, 3>(seed, with_peer_copy);
        let key = server.register(room(LARGE), Rights::READ, None).unwrap();
        let [readers @ .., bystander] = &mut *clients;
        bystander.engine.post_read(bystander.server.at(key, 0), room(8)).unwrap();
        bystander.settle(&mut server);
        let reads = readers
            .each_mut()
            .map(|it| it.engine.post_read(it.server.at(key, 0), room(LARGE)).unwrap());
        server.run();
        server.withdraw(key).unwrap();
        for (reader, read) in readers.iter_mut().zip(reads) {
            reader.settle(&mut server);
            assert_eq!(reader.engine.length(read), Some(Err(Error::BadKey)));
        }
        assert!(bystander.link().offers_stand(0));
    });
}

in_both_profiles! {
    a_peer_that_ends_leaves_nothing_behind,
    a_fault_among_the_last_frames_is_the_reason_for_the_end,
    an_offer_of_a_peer_that_has_gone_uses_up_no_receive,
    a_close_confirms_what_was_taken_and_voids_what_was_offered,
    waiting_active_messages_are_handled_unless_they_were_revoked,
    cancelling_the_receives_spares_those_that_have_matched,
    a_view_falls_with_its_own_offer_and_with_no_other,
    a_read_that_ends_early_is_pulled_no_further,
    a_plain_sender_hears_that_its_receive_was_aborted,
}
