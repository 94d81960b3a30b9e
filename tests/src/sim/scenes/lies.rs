//! Frames that break the format. The fuzzers show that none does harm, and these that each is
//! refused for the right reason.

use std::mem::offset_of;

use transom_core::endpoint::{Atomic, End, Error, Filter, Key, OpId, Rights};
use transom_core::layout::*;
use transom_core::link::{Head, LinkError, Violation};
use transom_core::memory::Memory;
use transom_core::transfer::atomic::{NumberType, Operation};
use zerocopy::IntoBytes;

use super::stage::{
    Bytes, Client, GEOMETRY, LARGE, SHARE, Side, pair, play, room, star, unanswered, with_peer_copy,
};
use crate::payload::pattern;

fn head(kind: u8, flags: Flags) -> Head {
    Head { kind, flags, tag: 0 }
}

/// Checks that a server ends the link for this violation, once it has read what `lie` sends.
#[track_caller]
fn refused<const HOST: bool>(
    seed: u64,
    violation: Violation,
    lie: impl FnOnce(&mut Side<HOST>, &mut Client<HOST>),
) {
    let (mut server, mut liar) = pair(seed, with_peer_copy);
    lie(&mut server, &mut liar);
    server.run();
    let end = server.next_end();
    let Some((_, End::Failed(LinkError::Protocol(found, _)))) = end else { panic!("{end:?}") };
    assert_eq!(found, violation);
    server.discard_all(liar.id);
    server.check_nothing_is_left();
}

fn a_frame_without_its_record_fails_the_link<const HOST: bool>(seed: u64) {
    let bare = [KIND_START, KIND_OFFER, KIND_ACCEPT, KIND_RESUME, KIND_DONE, KIND_WITHDRAW]
        .into_iter()
        .chain([KIND_REVOKE, KIND_WRITE, KIND_READ, KIND_PULL, KIND_ATOMIC])
        .map(|kind| Head::new(kind, 0));
    for head in bare.chain([head(KIND_MESSAGE, Flags::REMOTE_DATA)]) {
        refused::<HOST>(seed, Violation::BodySize, |_, liar| liar.forge(head, &[], 4));
    }
}

fn a_frame_out_of_place_fails_the_link<const HOST: bool>(seed: u64) {
    let strays = [KIND_MORE, KIND_REPLY, KIND_RESULT, KIND_GRANT, 0, 99].map(|it| Head::new(it, 0));
    for head in strays.into_iter().chain([head(KIND_START, Flags::ACTIVE)]) {
        refused::<HOST>(seed, Violation::Kind, |_, liar| liar.forge(head, &[1; 16], 0));
    }
    for kind in [KIND_MESSAGE, KIND_START, KIND_OFFER] {
        refused::<HOST>(seed, Violation::Kind, |server, liar| {
            (0..2).for_each(|_| _ = server.post_recv(liar.id.into(), room(100)).unwrap());
            liar.forge(Head::new(KIND_START, 0), Start { length: 50 }.as_bytes(), 0);
            liar.forge(Head::new(kind, 0), Offer { length: 1, send: 0 }.as_bytes(), 0);
        });
    }
}

fn a_frame_reaches_beyond_neither_its_slot_nor_the_pool<const HOST: bool>(seed: u64) {
    refused::<HOST>(seed, Violation::BodySize, |_, liar| {
        let slot = liar.link().next_count() % GEOMETRY.slot_count * GEOMETRY.slot_size;
        liar.forge(Head::new(KIND_MESSAGE, 0), &[], 0);
        let size = GEOMETRY.slot_size - size_of::<Frame>() as u32 + 1;
        let control = (GEOMETRY.slots_offset() + slot) as usize + 4;
        liar.link().regions().own.store(control, size << 16 | u32::from(KIND_MESSAGE));
    });
    // The last of each row lies next to the one before it, as a packed payload does.
    let (start, end) = (GEOMETRY.pool_offset(), GEOMETRY.region_size());
    for buffers in
        [&[(0, 8)][..], &[(end - 256, 128), (end - 128, 129)], &[(start, 8), (start - 128, 128)]]
    {
        refused::<HOST>(seed, Violation::Buffer, |_, liar| {
            for &(offset, size) in buffers {
                let named = BufferRef { offset, size };
                liar.forge(head(KIND_MESSAGE, Flags::BUFFER), named.as_bytes(), 0);
            }
        });
    }
}

#[test]
fn a_pool_may_lie_before_the_slots() {
    play(|seed| {
        let (mut server, mut liar) = unanswered::<true>(seed, Capabilities::all());
        liar.link().regions().own.store(offset_of!(Header, pool_offset), 0);
        server.link(liar.id).unwrap().attach().unwrap();
        liar.settle(&mut server);
        liar.forge(
            head(KIND_MESSAGE, Flags::BUFFER),
            BufferRef { offset: 0, size: 4 }.as_bytes(),
            0,
        );
        server.run();
        let mut found = [0; 4];
        server.try_recv(liar.id.into(), &mut found).unwrap();
        assert_eq!(found, liar.link().regions().own.load(0).to_le_bytes());
    });
}

fn a_message_keeps_to_its_length_and_its_credit<const HOST: bool>(seed: u64) {
    let start = |length| Start { length };
    refused::<HOST>(seed, Violation::Length, |_, liar| {
        liar.forge(Head::new(KIND_START, 0), start(0).as_bytes(), 0);
    });
    for is_posted in [false, true] {
        refused::<HOST>(seed, Violation::Length, |server, liar| {
            is_posted.then(|| server.post_recv(liar.id.into(), room(100)).unwrap());
            liar.forge(Head::new(KIND_START, 0), start(50).as_bytes(), 0);
            liar.forge(Head::new(KIND_MORE, 0), &[], 51);
        });
    }
    for length in [SHARE as u64, 1 << 32] {
        refused::<HOST>(seed, Violation::Credit, |_, liar| {
            liar.forge(Head::new(KIND_START, 0), start(length).as_bytes(), 0);
        });
    }
}

fn an_active_message_keeps_to_the_limit<const HOST: bool>(seed: u64) {
    let flags = Flags::ACTIVE | Flags::TAGGED | Flags::REMOTE_DATA;
    refused::<HOST>(seed, Violation::Length, |server, liar| {
        let length = server.setup.active_limit as u64 + 1;
        liar.forge(head(KIND_OFFER, flags), [0, length, 0].as_bytes(), 0);
    });
    for kind in [KIND_MESSAGE, KIND_REPLY] {
        refused::<HOST>(seed, Violation::Length, |server, liar| {
            let size = server.setup.active_limit as u32 + 1;
            let records = [0, 0, GEOMETRY.pool_offset(), size];
            liar.forge(head(kind, flags | Flags::BUFFER), records.as_bytes(), 0);
        });
    }
}

/// Has the server offer a large message, and returns its name for that.
fn offer<const HOST: bool>(server: &mut Side<HOST>, client: &mut Client<HOST>) -> (OpId, u64) {
    let op = server.post_send(client.id.into(), Bytes::of(1, LARGE).spans()).unwrap();
    (op, client.intercept::<Offer>(KIND_OFFER).send)
}

fn a_receiver_gets_no_bytes_beyond_the_message<const HOST: bool>(seed: u64) {
    let whole = LARGE as u64;
    let accepts = [(5, 5), (6, 5), (0, whole + 1)].map(|range| (KIND_ACCEPT, range));
    let resumes = [(1, whole), (0, whole - 1)].map(|range| (KIND_RESUME, range));
    for (kind, (offset, end)) in accepts.into_iter().chain(resumes) {
        refused::<HOST>(seed, Violation::Length, |server, liar| {
            let name = offer(server, liar).1;
            liar.forge(Head::new(kind, name), Accept { receive: 0, offset, end }.as_bytes(), 0);
        });
    }
}

#[test]
fn no_frame_is_taken_behind_a_bad_answer_that_a_post_has_met() {
    play(|seed| {
        let (mut server, mut liar) = pair::<true>(seed, with_peer_copy);
        let (send, name) = offer(&mut server, &mut liar);
        let (accept, done) =
            (Accept { receive: 0, offset: 6, end: 5 }, Done { status: STATUS_OK, reserved: 0 });
        liar.forge(Head::new(KIND_ACCEPT, name), accept.as_bytes(), 0);
        liar.forge(Head::new(KIND_DONE, name), done.as_bytes(), 0);
        let end = End::Failed(LinkError::Protocol(Violation::Length, 5));
        let second = server.post_send(liar.id.into(), Bytes::of(1, LARGE).spans());
        assert_eq!(second, Err(Error::PeerGone(liar.id, end)));
        assert_eq!(server.length(send), Some(Err(Error::PeerGone(liar.id, end))));
    });
}

fn a_frame_touches_no_operation_of_another_peer<const HOST: bool>(seed: u64) {
    let (mut server, mut clients) = star::<HOST, 2>(seed, |_| {});
    let [client, liar] = &mut *clients;
    let (send, name) = offer(&mut server, client);
    let buffer = Bytes::zeroed(LARGE);
    let receive = server.post_recv(Filter::tag(2), buffer.spans()).unwrap();
    let theirs = client.post(2, LARGE);
    server.run();
    let accept = Accept { receive: 0, offset: 0, end: 1 };
    liar.forge(Head::new(KIND_ACCEPT, name), accept.as_bytes(), 0);
    liar.forge(Head::new(KIND_DONE, name), Done { status: STATUS_OK, reserved: 0 }.as_bytes(), 0);
    liar.forge(Head::new(KIND_DATA, receive.to_bits()), &[], 100);
    let revoked = Offer { length: LARGE as u64, send: theirs.to_bits() };
    liar.forge(Head::new(KIND_REVOKE, 0), revoked.as_bytes(), 0);
    server.run();
    assert!(!liar.link().has_frame() && !server.is_done(send) && !server.is_done(receive));
    client.settle(&mut server);
    assert_eq!(server.length(receive), Some(Ok(LARGE)));
    assert!(buffer.to_vec() == pattern(2, LARGE));
}

fn an_answer_fits_its_request<const HOST: bool>(seed: u64) {
    let key = Key::from_alias(1);
    for (status, len) in [(STATUS_OK, 15), (STATUS_OK, 17), (STATUS_MORE, 17)] {
        refused::<HOST>(seed, Violation::Length, |server, liar| {
            server.post_read(liar.id.at(key, 0), room(16)).unwrap();
            liar.forge(Head::new(KIND_RESULT, 0), Done { status, reserved: 0 }.as_bytes(), len);
        });
    }
    // An answer must not write to the source of a write, nor have it pulled over.
    for kind in [KIND_RESULT, KIND_GRANT] {
        let source = Bytes::of(1, 16);
        refused::<HOST>(seed, Violation::Length, |server, liar| {
            server.post_write(liar.id.at(key, 0), source.spans()).unwrap();
            liar.forge(Head::new(kind, 0), Span { address: 0, length: 16 }.as_bytes(), 0);
        });
        assert_eq!(source.to_vec(), pattern(1, 16));
    }
}

fn atomic(key: Key, operation: u8, (count, fetch): (u32, bool)) -> transom_core::layout::Atomic {
    let (key, number) = (u64::from_le_bytes(*key.to_bytes().first_chunk().unwrap()), TYPE_UNSIGNED);
    let fetch = fetch.into();
    transom_core::layout::Atomic { key, offset: 0, count, operation, number, fetch, reserved: 0 }
}

fn an_atomic_keeps_to_its_bounds<const HOST: bool>(seed: u64) {
    let head = Head::new(KIND_ATOMIC, 0);
    let register = |server: &mut Side<HOST>| server.register(room(1000), Rights::all(), None);
    for (operation, numbers, len) in [
        (ATOMIC_READ, (MAX_FETCH + 1, true), 0),
        (ATOMIC_READ, (1, false), 0),
        (ATOMIC_SUM, (8, false), 7),
        (ATOMIC_SUM, (8, true), 9),
    ] {
        let memory = Bytes::of(1, 1000);
        refused::<HOST>(seed, Violation::Kind, |server, liar| {
            let key = server.register(memory.spans(), Rights::all(), None).unwrap();
            liar.forge(head, atomic(key, operation, numbers).as_bytes(), len);
        });
        assert!(memory.to_vec() == pattern(1, 1000));
    }
    // A second fetch would overwrite the values of the first.
    refused::<HOST>(seed, Violation::Kind, |server, liar| {
        let fetch = atomic(register(server).unwrap(), ATOMIC_READ, (1, true));
        server.fill_fifo(liar.id);
        (0..2).for_each(|_| liar.forge(head, fetch.as_bytes(), 0));
    });
    let (mut server, mut liar) = pair::<HOST>(seed, |_| {});
    let mut undefined = atomic(register(&mut server).unwrap(), ATOMIC_XOR, (1, false));
    undefined.number = NumberType::F32 as u8;
    liar.forge(head, undefined.as_bytes(), 4);
    server.run();
    assert_eq!(liar.intercept::<Done>(KIND_RESULT).status, STATUS_UNSUPPORTED);
    let xor = Atomic { operation: Operation::Xor, number: NumberType::F32, fetch: false };
    let posted = server.post_atomic(liar.id.at(Key::from_alias(1), 0), xor, room(4));
    assert_eq!(posted, Err(Error::Unsupported));
}

in_both_profiles! {
    a_frame_without_its_record_fails_the_link,
    a_frame_out_of_place_fails_the_link,
    a_frame_reaches_beyond_neither_its_slot_nor_the_pool,
    a_message_keeps_to_its_length_and_its_credit,
    an_active_message_keeps_to_the_limit,
    a_receiver_gets_no_bytes_beyond_the_message,
    a_frame_touches_no_operation_of_another_peer,
    an_answer_fits_its_request,
    an_atomic_keeps_to_its_bounds,
}
