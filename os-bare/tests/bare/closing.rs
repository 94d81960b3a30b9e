//! Closing a window, and the heartbeat.

use std::sync::atomic::Ordering::SeqCst;
use std::task::Poll;

use fastrand::Rng;
use transom_bare::{
    End, Error, Farewell, Filter, Heartbeat, LinkError, PlainError, Status, Unanswered, Wait,
};

use crate::support::*;

const CLOSED: Option<Status> = Some(Status::Closed(Ok(())));

fn pair(window: &'static Window) -> [Endpoint; 2] {
    [window.endpoint(0, SMALL), window.endpoint(1, LARGE)]
}

fn reuse(window: &Window) -> Vec<u32> {
    let mut rng = Rng::with_seed(77);
    window.words.iter().for_each(|word| word.store(rng.u32(..), SeqCst));
    window.snapshot()
}

#[test]
fn after_a_close_the_last_message_arrives_and_neither_side_touches_the_memory() {
    let window = Window::new(0);
    let sides = pair(window);
    let ([near, far], [to_far, to_near]) = (&sides, join(&sides));
    let waiting = Posted::recv(far, Filter::tag(9).peer(to_near), 8);
    near.send(to_far, b"last").unwrap();
    near.close(0, 1000);
    until(|| (near.tick(0), far.tick(0), (near.status(0) == CLOSED).then_some(())).2);
    assert_eq!(far.status(0), CLOSED);

    let garbage = reuse(window);
    assert_eq!(far.take_result(waiting.op), Some(Err(Error::PeerGone(to_near, End::Closed))));
    assert_eq!(far.try_recv(Filter::UNTAGGED, &mut [0; 8]).map(|message| message.len), Ok(4));
    for (now, side) in (0..2000).flat_map(|now| [(now, near), (now, far)]) {
        assert_eq!((side.progress(), side.tick(now)), (false, Wait::ForDoorbell));
    }
    assert!(window.snapshot() == garbage);

    sides.iter().for_each(|side| side.reopen(0));
    assert_ne!(join(&sides), [to_far, to_near]);
}

#[test]
fn the_next_session_waits_for_as_long_as_the_last_ones_messages_are_being_received() {
    let sides = pair(Window::new(2));
    let ([near, far], [to_far, _]) = (&sides, join(&sides));
    (0..3).for_each(|_| _ = (near.send(to_far, b"last").unwrap(), far.progress()));
    near.close(0, 1000);
    until(|| (near.tick(0), far.tick(0), (near.status(0) == CLOSED).then_some(())).2);
    sides.iter().for_each(|side| side.reopen(0));
    for _ in 0..2 {
        (0..200).for_each(|_| sides.iter().for_each(|side| _ = side.progress()));
        assert_eq!(far.try_recv(Filter::UNTAGGED, &mut [0; 8]).map(|it| it.len), Ok(4));
    }
    // No ring would end its patience.
    assert_eq!(far.tick(0), Wait::No);
    join(&sides);
    assert_eq!(far.try_recv(Filter::UNTAGGED, &mut [0; 8]), Err(Error::WouldBlock));
}

#[test]
fn a_close_ends_whenever_it_begins_and_whatever_the_peer_does() {
    for seed in 0..3000 {
        let (window, mut rng) = (Window::new(seed), Rng::with_seed(seed));
        let mut sides = pair(window);
        let (close_at, other_at, crosses) = (rng.usize(..12), rng.usize(..16), rng.bool());
        let (mut turn, mut reused) = (0, None);
        until(|| {
            if turn == close_at {
                sides[0].close(0, 1);
            }
            match turn == other_at && reused.is_none() {
                true if crosses => sides[1].close(0, 1),
                // One that is reset after its answer starts afresh, which no protocol prevents.
                true if sides[1].status(0) != CLOSED => sides[1] = window.endpoint(1, SMALL),
                _ => {}
            }
            turn += 1;
            sides[rng.usize(..2)].tick(0);
            if turn > close_at.max(other_at) && sides[0].status(0) == CLOSED && !crosses {
                reused.get_or_insert_with(|| reuse(window));
            }
            (turn > 40 && sides.iter().all(|side| side.status(0) == CLOSED)).then_some(())
        });
        assert!(reused.is_none_or(|garbage| garbage == window.snapshot()), "seed {seed}");
    }
}

#[test]
fn a_close_keeps_its_deadline_when_the_peer_is_halted() {
    let window = Window::new(1);
    let sides = pair(window);
    join(&sides);
    sides[0].close(0, 500);
    assert_eq!(until(|| Some(sides[0].tick(499)).filter(|&it| it != Wait::No)), Wait::Until(500));
    sides[0].tick(500);
    assert_eq!(sides[0].status(0), Some(Status::Closed(Err(Unanswered))));
    let garbage = reuse(window);
    assert_eq!((sides[0].progress(), sides[0].tick(501)), (false, Wait::ForDoorbell));
    assert!(window.snapshot() == garbage);
}

#[test]
fn a_plain_link_takes_the_last_message_before_it_follows_a_close() {
    let window = Window::new(2);
    let (mut near, mut far) = (window.plain(0, SMALL), window.plain(1, SMALL));
    until(|| (near.steps().join().unwrap() & far.steps().join().unwrap()).then_some(()));
    near.send(b"last").unwrap();
    assert_eq!((near.steps().close(0, 9), far.steps().follow_peer()), (Poll::Pending, None));
    assert_eq!(far.recv(&mut [0; 8]), Ok(4));
    assert_eq!(far.steps().follow_peer(), Some(Farewell::Window));
    assert_eq!(near.steps().close(0, 9), Poll::Ready(Ok(())));
    let garbage = reuse(window);
    assert_eq!(
        (near.send(b""), far.recv(&mut [])),
        (Err(PlainError::Closed), Err(PlainError::Closed))
    );
    assert!(window.snapshot() == garbage);
}

#[test]
fn a_halted_peer_is_reported_and_a_quiet_one_is_not() {
    let sides = pair(Window::new(3));
    sides.iter().for_each(|side| side.set_heartbeat(Heartbeat::every(10).patience(100)));
    let ([near, far], [peer, _]) = (&sides, join(&sides));
    for now in (0..1000).step_by(10) {
        assert_eq!([far.tick(now), near.tick(now)], [Wait::Until(now + 10); 2]);
    }
    let send = Posted::new(vec![0; 5000].leak(), |spans| near.post_send(peer, spans)).unwrap();
    near.tick(1089);
    assert_eq!((near.progress(), near.take_ended()), (false, None));
    assert_eq!(near.tick(1090), Wait::No);
    near.progress();
    let silent = End::Failed(LinkError::Silent);
    assert_eq!(near.take_result(send.op), Some(Err(Error::PeerGone(peer, silent))));
    assert_eq!(near.take_ended(), Some((peer, silent)));
    near.progress();
    assert_ne!(join(&sides)[0], peer);
}

#[test]
fn a_plain_link_keeps_a_heartbeat_too() {
    let window = Window::new(4);
    let (mut near, mut far) = (window.plain(0, SMALL), window.plain(1, SMALL));
    until(|| (near.steps().join().unwrap() & far.steps().join().unwrap()).then_some(()));
    let [mut own, mut theirs] = [Heartbeat::every(10).patience(100); 2];
    for now in (0..1000).step_by(10) {
        far.steps().beat(&mut theirs, now);
        assert_eq!(near.steps().beat(&mut own, now), Some(now + 10));
    }
    near.steps().beat(&mut own, 1089);
    assert_eq!(near.steps().join(), Ok(true));
    near.steps().beat(&mut own, 1090);
    assert_eq!(near.recv(&mut []), Err(PlainError::Link(LinkError::Silent)));
}

#[test]
fn a_flush_of_all_waits_until_the_peer_has_taken_the_message() {
    let window = Window::new(1);
    let sides = [0, 1].map(|side| window.endpoint(side, LARGE));
    let ([peer, _], [near, far]) = (join(&sides), &sides);
    near.send(peer, b"taken").unwrap();
    assert_eq!(near.flush_all_until(|| true), Err(transom_bare::Error::TimedOut));
    near.flush_all_until(|| (far.progress(), false).1).unwrap();
    assert_eq!(far.try_recv(transom_bare::Filter::UNTAGGED, &mut [0; 8]).unwrap().len, 5);
}
