//! A plain link whose far mirror holds more than its region.

use transom_core::bridge::Outcome;
use transom_core::link::LinkError;
use transom_core::transfer::plain::{Error, Step};
use transom_tests::payload::pattern;

use crate::pair::{MILLISECOND, Pair, SECOND, SPOOLED, done};

/// Sends these messages while the far side receives none, and returns how many went.
fn fill(pair: &mut Pair, messages: &[Vec<u8>]) -> usize {
    let goes = |message: &&Vec<u8>| {
        pair.wait(2 * MILLISECOND);
        done(|| pair.boards[0].plain.send(message)).is_some()
    };
    messages.iter().take_while(goes).count()
}

#[test]
fn a_sender_gets_ahead_by_no_more_than_the_mirror_holds_and_all_that_it_sent_leaves() {
    // The region has 32 slots and 8 buffers.
    for (len, ahead) in [(8, SPOOLED), (1024, SPOOLED - 32 + 8)] {
        let mut pair = Pair::spooling();
        let messages: Vec<_> = (0..300).map(|seed| pattern(seed, len)).collect();
        let mut sent = fill(&mut pair, &messages);
        assert_eq!(sent, ahead);
        pair.wait(SECOND);
        // The far side has them all without another word from the sender.
        pair.tap = Box::new(|from, _| from == 1);
        messages[..sent].iter().for_each(|message| assert!(pair.recv(1).as_ref() == Ok(message)));
        pair.tap = Box::new(|_, _| true);
        let first = sent;
        pair.wait(SECOND);
        sent += fill(&mut pair, &messages[sent..]);
        for (index, message) in messages.iter().enumerate().skip(first) {
            assert!(pair.recv(1).as_ref() == Ok(message), "message {index} of {len} bytes");
            sent += fill(&mut pair, &messages[sent..]);
        }
    }
}

#[test]
fn messages_of_any_length_cross_both_ways() {
    let mut pair = Pair::spooling();
    for seed in 0..400 {
        let (from, bits) = (pair.rng.usize(..2), pair.rng.u32(..18));
        let len = pair.rng.usize(..1 << bits);
        pair.transfer(from, &pattern(seed, len));
    }
}

#[test]
fn a_long_message_is_sent_only_once_it_has_been_taken() {
    let (mut pair, message) = (Pair::spooling(), pattern(1, 20_000));
    for _ in 0..100 {
        assert_eq!(done(|| pair.boards[0].plain.send(&message)), None);
        pair.wait(10 * MILLISECOND);
    }
    pair.tap = Box::new(|from, _| from == 1);
    assert!(pair.recv(1).as_ref() == Ok(&message), "all of it was in the mirror");
    assert_eq!(pair.until(|pair| done(|| pair.boards[0].plain.send(&message))), Ok(()));
}

#[test]
fn a_long_message_that_is_given_up_fails_its_send() {
    let (mut pair, message) = (Pair::spooling(), pattern(1, 20_000));
    for _ in 0..10 {
        assert_eq!(done(|| pair.boards[0].plain.send(&message)), None);
        pair.wait(10 * MILLISECOND);
    }
    assert_eq!(pair.boards[1].plain.recv(&mut []), Step::Again);
    pair.boards[1].plain.abort_recv();
    assert_eq!(done(|| pair.boards[1].plain.recv(&mut [])), None);
    let sent = pair.until(|pair| done(|| pair.boards[0].plain.send(&message)));
    assert_eq!(sent, Err(Error::Aborted));
    pair.transfer(0, &message);
}

#[test]
fn a_stream_is_answered_twice_for_each_filling_of_the_mirror() {
    let (mut pair, message) = (Pair::spooling(), pattern(1, 1024));
    let (start, mut sent, mut received) = (pair.now, 0, 0);
    pair.until(|pair| {
        while sent < 10 * SPOOLED && done(|| pair.boards[0].plain.send(&message)).is_some() {
            sent += 1;
        }
        while done(|| pair.boards[1].plain.recv(&mut [0; 1024])) == Some(Ok(1024)) {
            received += 1;
        }
        (received == 10 * SPOOLED).then_some(())
    });
    assert!(pair.now - start < 100 * MILLISECOND, "it has waited for a delay");
    assert!(pair.log.iter().filter(|sent| sent.from == 1).count() <= 20);
}

/// The sender may lack credit, or be in a flush. The far side has promised an answer within 100 ms.
#[test]
fn a_stream_that_stops_is_soon_answered() {
    let mut pair = Pair::spooling();
    for seed in 0..3 {
        pair.transfer(0, &pattern(seed, 1024));
    }
    pair.log.clear();
    pair.wait(10 * MILLISECOND);
    assert_eq!(pair.log.iter().filter(|sent| sent.from == 1).count(), 1);
}

#[test]
fn a_packet_that_is_lost_after_all_ends_the_session() {
    let (mut pair, mut seen) = (Pair::spooling(), 0..);
    pair.tap = Box::new(move |from, _| from != 0 || seen.next() != Some(2));
    pair.post(0, &pattern(1, 1024));
    pair.wait(SECOND);
    assert_eq!(pair.boards[0].outcomes, [Outcome::Failed(LinkError::Lost)]);
    assert_eq!(pair.recv(1), Err(Error::Link(LinkError::Reset)));
    pair.join();
    pair.transfer(0, &pattern(2, 3000));
}
