//! The second implementation, `peer.c`, against the Rust engine over a mapped file.
//!
//! `C_PEER_CC` names another compiler for it, and `C_PEER_BITS` the width of that one's pointers.

mod rig;

use rig::{Rig, Setup};
use transom_core::endpoint::Error;
use transom_core::layout::{Frame, Geometry, MESSAGE_COST};

const LARGE: Geometry =
    Geometry { line: 64, slot_size: 128, slot_count: 16, buffer_size: 4096, buffer_count: 4 };
const SMALL: Geometry =
    Geometry { line: 64, slot_size: 64, slot_count: 4, buffer_size: 1024, buffer_count: 3 };
const TINY: Geometry = Geometry { slot_count: 1, buffer_size: 0, buffer_count: 0, ..SMALL };
const AMPLE: Setup = Setup { rust: LARGE, c: SMALL, share: 1 << 16, reserve: 0 };
/// The longest message that `echo.c` takes.
const CAPACITY: usize = 1 << 18;

fn pattern(len: usize, seed: usize) -> Vec<u8> {
    (0..len).map(|i| ((i + seed + 1).wrapping_mul(0x9e37_79b1) >> 13) as u8).collect()
}

fn expect_answer(rig: &mut Rig, message: &[u8]) {
    let inverted: Vec<_> = message.iter().map(|byte| !byte).collect();
    assert!(rig.recv(message.len()) == inverted, "wrong answer to {} bytes", message.len());
}

fn echo(rig: &mut Rig, len: usize) {
    let message = pattern(len, len);
    let send = rig.post_send(&message);
    expect_answer(rig, &message);
    rig.result(send).unwrap();
}

/// How many of these lengths go inline, by inject and by SAR.
fn protocols(geometry: Geometry, lengths: &[usize]) -> [usize; 3] {
    let inline = geometry.slot_size as usize - size_of::<Frame>();
    let up_to = |limit| lengths.iter().filter(|&&len| len <= limit).count();
    let whole = up_to(inline.max(geometry.buffer_size as usize));
    [up_to(inline), whole - up_to(inline), lengths.len() - whole]
}

#[test]
fn inline_inject_and_sar_go_both_ways() {
    let edges = [1023, 1024, 1025, 4095, 4096, 4097, 8192, 100_003];
    let lengths: Vec<_> = (0..=130).chain(edges).collect();
    for (rust, c) in [(LARGE, SMALL), (SMALL, LARGE), (TINY, TINY)] {
        let mut rig = Rig::new(Setup { rust, c, ..AMPLE });
        lengths.iter().for_each(|&len| echo(&mut rig, len));
        let counts = rig.close();
        assert_eq!(counts["received"], protocols(rust, &lengths));
        assert_eq!(counts["sent"], protocols(c, &lengths));
    }
}

#[test]
fn the_c_peer_keeps_within_its_credit() {
    // The endpoint ends a peer that overspends. With the least share, a `WANT` is answered with a
    // grant where there is a reserve, and else the message is streamed.
    for reserve in [8192, 0] {
        let mut rig = Rig::new(Setup { share: MESSAGE_COST + 1, reserve, ..AMPLE });
        let messages: Vec<_> = (0..200).map(|n| pattern(n * 37 % 1500, n)).collect();
        let sends: Vec<_> = messages.iter().map(|message| rig.post_send(message)).collect();
        messages.iter().for_each(|message| expect_answer(&mut rig, message));
        sends.into_iter().for_each(|send| assert!(rig.result(send).is_ok()));
        let counts = rig.close();
        assert_eq!(counts["sent"].iter().sum::<usize>(), messages.len());
        assert!(reserve == 0 || counts["wants"][0] > 0, "{counts:?}");
    }
}

#[test]
fn the_c_peer_waits_while_its_messages_fill_the_store() {
    let mut rig = Rig::new(Setup { share: 8 * MESSAGE_COST, ..AMPLE });
    let sends: Vec<_> = (0..20).map(|_| rig.post_send(&[])).collect();
    sends.into_iter().for_each(|send| assert!(rig.result(send).is_ok()));
    rig.until(|rig| (rig.frames_taken() >= 8).then_some(()));
    assert_eq!(rig.frames_taken(), 8);
    (0..20).for_each(|_| expect_answer(&mut rig, &[]));
    assert_eq!(rig.close()["sent"], [20, 0, 0]);
}

#[test]
fn either_side_may_refuse_a_stream() {
    let mut rig = Rig::new(AMPLE);
    let send = rig.post_send(&pattern(CAPACITY + 1, 0));
    assert_eq!(rig.result(send), Err(Error::Aborted(rig.peer())));
    echo(&mut rig, 5000);

    // The answer is longer than the credit, so it is still under way when its receive ends.
    let before = rig.frames_taken();
    let send = rig.post_send(&pattern(CAPACITY, 0));
    rig.result(send).unwrap();
    rig.until(|rig| (rig.frames_taken() > before).then_some(()));
    let (receive, _) = rig.post_recv(CAPACITY);
    rig.endpoint.abort(receive, Error::TimedOut);
    assert_eq!(rig.result(receive), Err(Error::TimedOut));
    assert_ne!(rig.refused(), 0);
    echo(&mut rig, CAPACITY);
    assert_eq!(rig.refused(), 0, "it would hit the stream that next has that stamp");
    assert_eq!(rig.close()["refused"], [1]);
}

#[test]
fn either_side_may_restart_in_the_middle_of_a_message() {
    let mut rig = Rig::new(AMPLE);
    for round in 0..3 {
        let send = rig.post_send(&pattern(CAPACITY, round));
        rig.restart_c();
        assert!(matches!(rig.result(send), Err(Error::PeerGone(..))));
        echo(&mut rig, 5000 + round);

        let send = rig.post_send(&pattern(CAPACITY, round));
        rig.result(send).unwrap();
        rig.restart_rust();
        echo(&mut rig, 6000 + round);
    }
    rig.close();
}
