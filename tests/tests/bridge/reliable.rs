//! What a reliable carrier is spared.

use transom_core::transfer::plain::Step;
use transom_tests::payload::pattern;

use crate::pair::{CONFIG, MILLISECOND, Pair, Sent, done};

const MTU: usize = CONFIG.mtu as usize;

fn sent_by(pair: &Pair, from: usize) -> Vec<&Sent> {
    pair.log.iter().filter(|sent| sent.from == from).collect()
}

fn is_continuation(packet: &[u8]) -> bool {
    packet[0] % 4 == 1
}

#[test]
fn a_long_message_has_one_full_head_and_one_short_packet() {
    let mut pair = Pair::reliable();
    let message = pattern(1, 6 << 10);
    pair.transfer(0, &message);
    let sent = sent_by(&pair, 0);
    // A `START` takes 20 bytes of the stream, and each `MORE` 28 beside its payload.
    let stream = 20 + 6 * 28 + message.len();
    let mut position = sent[0].head.sequence.wrapping_add(MTU as u32 - 32);
    assert!(!is_continuation(&sent[0].bytes) && sent[0].bytes.len() == MTU);
    for Sent { bytes, .. } in &sent[1..] {
        assert_eq!(bytes[..4], (position + 1).to_le_bytes());
        position = position.wrapping_add(bytes.len() as u32 - 4);
    }
    assert_eq!(position.wrapping_sub(sent[0].head.sequence) as usize, stream);
    assert_eq!(sent.len(), 1 + (stream - (MTU - 32)).div_ceil(MTU - 4));
}

#[test]
fn the_end_of_a_frame_waits_one_call_for_the_rest_of_its_message_and_no_other_does() {
    // The pool holds 8 KiB.
    for (len, waits) in [(8, false), (8 << 10, false), (9 << 10, true)] {
        let mut pair = Pair::reliable();
        let (message, now) = (pattern(1, len), pair.now);
        let (board, mut out) = (&mut pair.boards[0], [0; MTU]);
        while board.plain.send(&message) == Step::Again {}
        while board.gateway.transmit(&mut out, now).is_some() {}
        assert_eq!(board.gateway.deadline() <= now, waits, "{len}");
        assert_eq!(board.gateway.transmit(&mut out, now).is_some(), waits, "{len}");
        assert_eq!(board.gateway.transmit(&mut out, now), None);
    }
}

#[test]
fn the_last_frame_of_a_long_message_is_reported_at_once() {
    let mut pair = Pair::reliable();
    for frames in 2..20 {
        let start = pair.now;
        pair.transfer(0, &pattern(1, frames << 10));
        assert!(pair.now - start < 10 * MILLISECOND, "{frames} frames waited for a delay");
    }
}

#[test]
fn a_frame_that_comes_slowly_is_not_acknowledged_before_its_end() {
    let mut pair = Pair::reliable();
    pair.tap = Box::new(|_, _| false);
    pair.post(0, &pattern(1, 1024));
    pair.step();
    let packets: Vec<_> = pair.log.drain(..).collect();
    for (index, sent) in packets.iter().enumerate() {
        pair.deliver(1, &sent.bytes);
        pair.wait(150 * MILLISECOND);
        assert_eq!(pair.log.len(), usize::from(index == 4));
    }
    assert_eq!(packets.len(), 5);
}

#[test]
fn a_reply_still_carries_the_acknowledgement_and_the_report() {
    let mut pair = Pair::reliable();
    (0..20).for_each(|round| pair.transfer(round % 2, b"ping"));
    assert_eq!(pair.log.len(), 20);
}

#[test]
fn whichever_packet_is_lost_after_all_the_message_arrives() {
    for (side, most) in [(0, 45), (1, 2)] {
        for nth in 0..most {
            let (mut pair, mut seen) = (Pair::reliable(), 0..);
            pair.tap = Box::new(move |from, _| from != side || seen.next() != Some(nth));
            pair.transfer(0, &pattern(1, 12_000));
            assert!(sent_by(&pair, side).len() > nth);
        }
    }
}

#[test]
fn a_continuation_out_of_place_changes_nothing() {
    let mut pair = Pair::reliable();
    pair.transfer(0, &pattern(1, 3000));
    let old: Vec<_> = sent_by(&pair, 0).iter().map(|sent| sent.bytes.clone()).collect();
    for packet in old.iter().filter(|packet| is_continuation(packet)) {
        (0..2).for_each(|to| pair.deliver(to, packet));
    }
    pair.wait(10 * MILLISECOND);
    assert!(pair.boards.iter_mut().all(|board| done(|| board.plain.recv(&mut [])).is_none()));
    (0..2).for_each(|from| pair.transfer(from, &pattern(2, 3000)));
}
