//! What the protocol promises, packet by packet.

use std::task::Poll;

use transom_core::bridge::{Config, Outcome};
use transom_core::layout::{
    PACKET_DATA, PACKET_HELLO, PACKET_NAK, PACKET_REPORT, Packet, Report, SEQUENCE_START,
};
use transom_core::link::{Farewell, LinkError};
use transom_core::transfer::plain::Error;
use transom_tests::payload::pattern;
use transom_tests::sim::{self, Faults};

use crate::pair::{Board, CONFIG, MILLISECOND, Pair, SECOND, Sent, done, forge, head};

/// How many bytes of the stream a packet holds.
fn stream_len(packet: &[u8]) -> usize {
    let head = head(packet);
    let report = if head.flags & PACKET_REPORT != 0 { size_of::<Report>() } else { 0 };
    if head.kind == PACKET_DATA { packet.len() - size_of::<Packet>() - report } else { 0 }
}

fn streamed(pair: &Pair, from: usize) -> Vec<Sent> {
    let has_stream = |sent: &&Sent| sent.from == from && stream_len(&sent.bytes) != 0;
    pair.log.iter().filter(has_stream).cloned().collect()
}

/// Loses the `nth` packet of board 0 that holds stream bytes.
fn lose(pair: &mut Pair, nth: usize) {
    let mut seen = 0;
    pair.tap = Box::new(move |from, packet| {
        let counts = from == 0 && stream_len(packet) != 0;
        seen += usize::from(counts);
        !counts || seen != nth
    });
}

#[test]
fn messages_cross_a_bad_carrier_and_both_counts_wrap() {
    for seed in sim::seeds(20) {
        let mut pair = Pair::new(seed, Faults::default());
        let faults = Faults::with_loss([1, 10, 30][seed as usize % 3], &mut pair.rng);
        pair.carriers.iter_mut().for_each(|carrier| carrier.faults = faults);
        pair.join();
        for round in 0..12 {
            let len = pair.rng.usize(..12_000) >> pair.rng.u8(..8);
            pair.transfer(round % 2, &pattern(seed, len));
        }
        pair.transfer(0, &pattern(seed, 8000));
        let last = streamed(&pair, 0).pop().unwrap().head;
        assert!(last.sequence < SEQUENCE_START / 2 && last.number < u32::MAX / 2);
        assert!(pair.log.iter().all(|sent| sent.bytes.len() <= CONFIG.mtu as usize));
    }
}

#[test]
fn small_frames_share_a_packet() {
    let mut pair = Pair::joined();
    (0..10u8).for_each(|index| pair.post(0, &[index; 8]));
    (0..10u8).for_each(|index| assert_eq!(pair.recv(1), Ok(vec![index; 8])));
    assert_eq!(streamed(&pair, 0).len(), 1);
}

#[test]
fn a_reply_carries_the_acknowledgement_and_the_report() {
    let mut pair = Pair::joined();
    for round in 0..100 {
        pair.transfer(round % 2, b"ping");
    }
    assert_eq!(pair.log.len(), 100);
}

/// Cuts the carrier for several timeouts, as a far side that is not running does.
fn stall(pair: &mut Pair) {
    pair.tap = Box::new(|_, _| false);
    pair.post(0, b"held up");
    pair.wait(100 * MILLISECOND);
    pair.tap = Box::new(|_, _| true);
    assert_eq!(pair.recv(1), Ok(b"held up".into()));
    pair.wait(10 * MILLISECOND);
    pair.log.clear();
}

#[test]
fn a_stall_costs_no_later_packets_and_no_later_window() {
    let mut pair = Pair::joined();
    stall(&mut pair);
    (0..100).for_each(|round| pair.transfer(round % 2, b"ping"));
    assert_eq!(pair.log.len(), 100);

    let start = pair.now;
    pair.transfer(0, &pattern(1, 20_000));
    let sent = streamed(&pair, 0);
    let early = sent.iter().filter(|it| (start..start + 5 * MILLISECOND).contains(&it.at));
    assert!(early.count() > 40, "the window did not double in each round trip");
}

#[test]
fn a_gap_rewinds_the_sender_to_the_middle_of_a_buffer_and_shrinks_the_window() {
    let mut pair = Pair::joined();
    lose(&mut pair, 3);
    pair.transfer(0, &pattern(1, 8000));
    let nak = pair.log.iter().find(|sent| sent.head.flags & PACKET_NAK != 0).unwrap().clone();
    let sent = streamed(&pair, 0);
    assert_eq!(nak.head.ack, sent[2].head.sequence);
    let again: Vec<_> = sent.iter().filter(|it| it.head.sequence == nak.head.ack).collect();
    assert_eq!(again.len(), 2, "later NAKs of the same gap must not rewind again");
    assert_eq!(again[1].at, nak.at + MILLISECOND / 2);
    let burst = |at| sent.iter().filter(|it| it.at == at).count();
    assert!(burst(again[1].at) < burst(sent[0].at));
}

#[test]
fn a_lost_last_packet_goes_again_after_about_the_measured_round_trip() {
    let mut pair = Pair::joined();
    lose(&mut pair, 1);
    let start = pair.now;
    pair.transfer(0, b"last");
    assert!((2 * MILLISECOND..5 * MILLISECOND).contains(&(pair.now - start)));
}

/// An echo that was lost comes again on the far side's timeout. Were that taken for a round trip,
/// the two timers would drive each other up until the peer counted as lost.
#[test]
fn lost_answers_do_not_stretch_the_measured_round_trip() {
    for seed in sim::seeds(10) {
        let mut pair = Pair::joined();
        pair.rng.seed(seed);
        pair.carriers.iter_mut().for_each(|carrier| carrier.faults.loss = 30);
        (0..200).for_each(|round| pair.transfer(round / 10 % 2, &pattern(seed, 150)));
        pair.carriers.iter_mut().for_each(|carrier| carrier.faults.loss = 0);
        pair.wait(SECOND / 2);
        lose(&mut pair, 1);
        let start = pair.now;
        pair.transfer(0, b"last");
        assert!(pair.now - start < 10 * MILLISECOND, "seed {seed}: {} ns", pair.now - start);
    }
}

#[test]
fn the_timer_follows_a_round_trip_that_grows() {
    let mut pair = Pair::joined();
    pair.carriers.iter_mut().for_each(|carrier| carrier.delay = 20 * MILLISECOND);
    (0..20).for_each(|round| pair.transfer(round % 2, &pattern(0, 1000)));
    pair.wait(SECOND / 2);
    pair.log.clear();
    pair.transfer(0, b"once");
    pair.wait(SECOND / 2);
    assert_eq!(streamed(&pair, 0).len(), 1);
}

#[test]
fn timeouts_back_off_until_the_peer_is_lost() {
    let mut pair = Pair::joined();
    pair.tap = Box::new(|_, _| false);
    let start = pair.now;
    pair.post(0, b"anyone?");
    assert_eq!(pair.recv(0), Err(Error::Link(LinkError::Reset)));
    assert_eq!(pair.boards[0].outcomes, [Outcome::Failed(LinkError::Lost)]);
    assert!((0..MILLISECOND).contains(&(pair.now - start - CONFIG.patience)));
    let mut times: Vec<_> = streamed(&pair, 0).iter().map(|sent| sent.at).collect();
    times.remove(0);
    let gaps: Vec<_> = times.windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert!(gaps[..4].windows(2).all(|gap| gap[1] > gap[0] * 3 / 2), "{gaps:?}");
    assert!((40..80).contains(&gaps.len()));

    // The other side had nothing to send, and finds out by probing.
    pair.wait(2 * SECOND);
    assert_eq!(pair.boards[1].outcomes, [Outcome::Failed(LinkError::Lost)]);
}

#[test]
fn an_idle_link_stays_up() {
    let mut pair = Pair::joined();
    pair.wait(3 * CONFIG.patience);
    assert!(pair.log.len() < 100);
    pair.transfer(1, b"still here");
    assert!(pair.boards.iter().all(|board| board.outcomes.is_empty()));
}

#[test]
fn a_carrier_that_drops_only_long_packets_is_lost_too() {
    let mut pair = Pair::joined();
    pair.tap = Box::new(|_, packet| packet.len() < 200);
    pair.post(0, &[0; 1000]);
    pair.until(|pair| pair.boards[0].outcomes.pop().filter(|&it| it == LinkError::Lost.into()));
}

#[test]
fn an_ack_or_nak_of_what_was_never_sent_changes_nothing() {
    let run = |forged: bool| {
        let mut pair = Pair::joined();
        pair.transfer(1, b"a packet to copy");
        let genuine = pair.log.iter().rfind(|sent| sent.from == 1).unwrap().bytes.clone();
        lose(&mut pair, 2);
        pair.post(0, &pattern(2, 1000));
        pair.step();
        let last = streamed(&pair, 0).pop().unwrap();
        let end = last.head.sequence + stream_len(&last.bytes) as u32;
        let (ack, echo) = (head(&genuine).ack, last.head.number);
        let lies = [(end + 4, echo), (end + (1 << 30), echo), (ack + 2, echo), (ack, echo + 1)];
        for (ack, echo) in lies.into_iter().filter(|_| forged) {
            for flags in [0, PACKET_NAK] {
                let lie = |it: &mut Packet| {
                    *it = Packet { ack, echo, flags, number: it.number + 1, ..*it }
                };
                pair.deliver(0, &forge(&genuine[..size_of::<Packet>()], lie));
            }
        }
        assert_eq!(pair.recv(1), Ok(pattern(2, 1000)));
        pair.log.into_iter().map(|sent| (sent.at, sent.bytes)).collect::<Vec<_>>()
    };
    assert!(run(true) == run(false));
}

#[test]
fn a_restart_is_a_reset_and_old_packets_are_dropped() {
    // A board without a source of randomness comes back with the same id.
    for id in [200, 777] {
        let mut pair = Pair::new(0, Faults::default());
        pair.join();
        pair.transfer(0, b"old");
        pair.transfer(1, b"old");
        let old = std::mem::take(&mut pair.log);
        pair.boards[1] = Board::usual(id, &mut pair.rng);
        pair.until(|pair| {
            let _ = pair.boards[1].plain.join();
            pair.boards[0].plain.join().err()
        });
        pair.join();
        old.iter().for_each(|sent| pair.deliver(1 - sent.from, &sent.bytes));
        pair.transfer(0, b"new");
        pair.transfer(1, b"new");
        assert_eq!(pair.boards[0].outcomes, [Outcome::Failed(LinkError::Reset)]);
    }
}

#[test]
fn closing_flushes() {
    for seed in sim::seeds(30) {
        let mut pair = Pair::new(seed, Faults::default());
        pair.join();
        pair.carriers.iter_mut().for_each(|carrier| carrier.faults.loss = 30);
        (0..8).for_each(|index| pair.post(0, &pattern(index, 1000)));
        pair.until(|pair| {
            let closed = pair.boards[0].plain.close(pair.now, u64::MAX);
            (closed == Poll::Ready(Ok(()))).then_some(())
        });
        assert_eq!(pair.boards[0].outcomes, [Outcome::Flushed]);
        assert!(pair.boards[0].gateway.is_closed());
        // All of it is on the far side by now, and stays there however long its reader takes.
        pair.tap = Box::new(|_, _| false);
        pair.wait(if seed == 0 { 2 * CONFIG.patience } else { 0 });
        (0..8).for_each(|index| assert_eq!(pair.recv(1), Ok(pattern(index, 1000))));
        assert_eq!(pair.boards[1].plain.follow_peer(), Some(Farewell::Session));
    }
}

#[test]
fn a_link_that_ignores_a_close_keeps_its_messages_and_then_calls_again() {
    let mut pair = Pair::joined();
    pair.post(0, b"last words");
    let deadline = pair.now + SECOND;
    pair.until(|pair| pair.boards[0].plain.close(pair.now, deadline).is_ready().then_some(()));
    let silent = Config { calls: false, ..CONFIG };
    pair.boards[0] = Board::new(silent, 300, 1 << 16, &mut pair.rng);
    pair.wait(CONFIG.patience / 2);
    assert_eq!(pair.recv(1), Ok(b"last words".into()));
    let reset = pair.recv(1);
    assert_eq!(reset, Err(Error::Link(LinkError::Reset)));
    pair.join();
    pair.transfer(0, b"again");
}

#[test]
fn a_confirmed_send_waits_for_the_real_reader() {
    let (mut pair, message) = (Pair::joined(), pattern(3, 3000));
    for _ in 0..1000 {
        assert_eq!(done(|| pair.boards[0].plain.send(&message)), None);
        pair.step();
    }
    pair.transfer(0, &message);
}

#[test]
fn a_region_that_the_far_side_cannot_mirror_is_refused() {
    let mut pair = Pair::new(0, Faults::default());
    pair.boards[1] = Board::new(CONFIG, 200, 4096, &mut pair.rng);
    let outcomes = pair.until(|pair| {
        pair.boards.iter_mut().for_each(|board| _ = board.plain.join());
        Some((*pair.boards[0].outcomes.first()?, *pair.boards[1].outcomes.first()?))
    });
    let too_small = LinkError::TooSmall { needed: 10336, available: 4096 };
    assert_eq!(outcomes, (Outcome::Refused, too_small.into()));
    pair.log.clear();
    pair.until(|pair| {
        pair.boards.iter_mut().for_each(|board| _ = board.plain.join());
        (pair.now > SECOND).then_some(())
    });
    assert!(pair.log.len() < 1000, "the two must not try again at full speed");
}

#[test]
fn a_side_that_does_not_call_is_silent_until_it_is_called() {
    let mut pair = Pair::new(0, Faults::default());
    pair.boards[1] = Board::new(Config { calls: false, ..CONFIG }, 200, 1 << 14, &mut pair.rng);
    pair.until(|pair| {
        let _ = pair.boards[1].plain.join();
        (pair.now > SECOND).then_some(())
    });
    assert!(pair.log.is_empty());
    pair.join();
    assert_eq!((pair.log[0].from, pair.log[0].head.kind), (0, PACKET_HELLO));
}

/// `Words` panics at any access outside a region.
#[test]
fn a_far_side_that_writes_nonsense_spoils_only_its_link() {
    let mut spoiled = 0;
    for seed in sim::seeds(200) {
        let mut pair = Pair::new(seed, Faults::default());
        let mut rng = pair.rng.fork();
        pair.tap = Box::new(move |_, packet| {
            if rng.u8(..20) == 0 {
                let at = rng.usize(4..packet.len());
                packet[at] = rng.u8(..);
                *packet = forge(packet, |_| {});
            }
            true
        });
        let (message, mut buffer) = (pattern(seed, 100 + seed as usize * 9), [0; 2000]);
        for _ in 0..600 {
            let _ = (pair.boards[0].plain.send(&message), pair.boards[1].plain.recv(&mut buffer));
            pair.step();
        }
        let broke = |it: &Outcome| matches!(it, Outcome::Failed(LinkError::Protocol(..)));
        spoiled += usize::from(pair.boards[1].outcomes.iter().any(broke));
    }
    assert!(spoiled > 0 || sim::seeds(200).count() < 200);
}

#[test]
fn a_line_that_hears_itself_reaches_only_a_real_peer() {
    for seed in sim::seeds(10) {
        let mut pair = Pair::new(seed, Faults::default());
        let faults = Faults::with_loss([0, 10][seed as usize % 2], &mut pair.rng);
        pair.carriers.iter_mut().for_each(|carrier| carrier.faults = faults);
        pair.echoes = true;
        pair.tap = Box::new(|_, _| false);
        pair.until(|pair| {
            assert!(pair.boards.iter_mut().all(|board| board.plain.join() == Ok(false)));
            (pair.now > SECOND).then_some(())
        });
        assert!(pair.log.len() > 4 && pair.log.iter().all(|sent| sent.head.to == 0));
        pair.tap = Box::new(|_, _| true);
        pair.join();
        (0..4).for_each(|round| pair.transfer(round % 2, &pattern(seed, 3000)));
        assert!(pair.boards.iter().all(|board| board.outcomes.is_empty()));
    }
}

#[test]
fn two_boards_with_one_seed_do_not_take_each_other_for_an_echo() {
    // The second starts so much later. Within half a millisecond, their hellos cross.
    for (later, calls) in [(MILLISECOND / 10, true), (SECOND, true), (0, false)] {
        let mut pair = Pair::new(0, Faults::default());
        let mut board = |calls| Board::new(Config { calls, ..CONFIG }, 0, 1 << 14, &mut pair.rng);
        pair.boards = [board(true), board(calls)];
        pair.until(|pair| {
            pair.boards[0].plain.join().unwrap();
            (pair.now >= later).then_some(())
        });
        pair.join();
        (0..2).for_each(|from| pair.transfer(from, b"twin"));
    }
}
