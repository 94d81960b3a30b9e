//! The plain link, against another and against an endpoint.

use std::sync::atomic::Ordering::SeqCst;

use transom_bare::{Error, Filter, LinkError, PlainError, Status, Step};
use transom_core::layout::{COUNT_START, FLAG_BUFFER, FLAG_TAGGED, KIND_MESSAGE, KIND_MORE};
use transom_core::link::Violation;

use crate::support::*;

fn pair(window: &'static Window) -> [Plain; 2] {
    let mut sides = [window.plain(0, SMALL), window.plain(1, LARGE)];
    until(|| (sides.each_mut().map(|it| it.steps().join()) == [Ok(true); 2]).then_some(()));
    sides
}

type Results = (Result<(), PlainError>, Result<usize, PlainError>);

fn transfer(from: &mut Plain, to: &mut Plain, message: &[u8], buffer: &mut [u8]) -> Results {
    let (mut sent, mut received) = (None, None);
    until(|| {
        sent = sent.or_else(|| done(from.steps().send(message)));
        received = received.or_else(|| done(to.steps().recv(buffer)));
        sent.zip(received)
    })
}

/// Moves the start of a long message.
fn begin(from: &mut Plain, to: &mut Plain, message: &[u8], buffer: &mut [u8]) {
    for _ in 0..3 {
        assert_eq!(from.steps().send(message), Step::Again);
        assert_eq!(to.steps().recv(buffer), Step::Again);
    }
}

fn still_works(from: &mut Plain, to: &mut Plain) {
    let (message, mut buffer) = (pattern(9, 1000), [0; 1000]);
    assert_eq!(transfer(from, to, &message, &mut buffer), (Ok(()), Ok(1000)));
    assert!(buffer == *message);
}

#[test]
fn every_length_crosses_between_unequal_geometries() {
    for (near, far) in [(SMALL, LARGE), (LARGE, NO_POOL), (NO_POOL, SMALL)] {
        let window = Window::new(1);
        let (mut from, mut to) = (window.plain(0, near), window.plain(1, far));
        for len in (0..1100).chain([100_000]) {
            let (message, mut buffer) = (pattern(len as u64, len), vec![0; len]);
            assert_eq!(transfer(&mut from, &mut to, &message, &mut buffer), (Ok(()), Ok(len)));
            assert!(buffer == message, "{len} bytes");
        }
    }
}

#[test]
fn a_short_buffer_gets_the_start_and_the_true_length() {
    let [mut from, mut to] = pair(Window::new(2));
    for (len, room) in [(1, 0), (40, 39), (128, 5), (1000, 0), (1000, 129), (1000, 999)] {
        let (message, mut buffer) = (pattern(3, len), vec![0xA5; room + 8]);
        let results = transfer(&mut from, &mut to, &message, &mut buffer[..room]);
        assert_eq!(results, (Ok(()), Err(PlainError::Truncated { len: len as u64 })));
        assert_eq!(buffer, [&message[..room], &[0xA5; 8]].concat());
        still_works(&mut from, &mut to);
    }
}

#[test]
fn a_send_that_is_given_up_fails_its_receive() {
    let [mut from, mut to] = pair(Window::new(3));
    let (message, mut buffer) = (pattern(0, 5000), [0; 5000]);
    begin(&mut from, &mut to, &message, &mut buffer);
    // The FIFO is full, so the news must go out later, from a call that only receives.
    assert_eq!(from.send_until(&message, |_| true), Err(PlainError::TimedOut));
    let received = until(|| {
        assert_eq!(from.steps().recv(&mut []), Step::Wait);
        done(to.steps().recv(&mut buffer))
    });
    assert_eq!(received, Err(PlainError::Aborted));
    still_works(&mut from, &mut to);
}

#[test]
fn a_receive_that_is_given_up_fails_its_send() {
    let [mut from, mut to] = pair(Window::new(4));
    let (message, mut buffer) = (pattern(0, 5000), [0; 5000]);
    begin(&mut from, &mut to, &message, &mut buffer);
    drop(to.recv_async(&mut buffer));
    buffer.fill(0);
    let sent = until(|| {
        assert_eq!(done(to.steps().recv(&mut buffer)), None);
        done(from.steps().send(&message))
    });
    assert_eq!((sent, buffer), (Err(PlainError::Aborted), [0; 5000]));
    still_works(&mut from, &mut to);
}

#[test]
fn with_the_peer_halted_a_send_keeps_its_deadline_and_the_link_resumes_with_it() {
    let [mut from, mut to] = pair(Window::new(5));
    let mut turns = 0..50;
    let result = from.send_until(&[1; 5000], |_| turns.next().is_none());
    assert_eq!(result, Err(PlainError::TimedOut));
    let (sent, received) = transfer(&mut from, &mut to, b"next", &mut [0; 5000]);
    assert_eq!((sent, received), (Ok(()), Err(PlainError::Aborted)));
    assert_eq!(to.recv(&mut [0; 8]), Ok(4));
}

#[test]
fn a_reset_fails_the_message_in_each_direction_once() {
    let window = Window::new(6);
    let [mut near, mut far] = pair(window);
    let (message, mut buffer) = (pattern(0, 50_000), vec![0; 50_000]);
    begin(&mut near, &mut far, &message, &mut buffer);
    assert_eq!(far.steps().send(&message), Step::Again);
    assert_eq!(near.steps().recv(&mut buffer), Step::Again);
    far = window.plain(1, SMALL);
    assert_eq!(far.steps().join(), Ok(false));
    assert_eq!(near.send(&message), Err(PlainError::Link(LinkError::Reset)));
    assert_eq!(near.recv(&mut buffer), Err(PlainError::Interrupted));
    still_works(&mut near, &mut far);
    still_works(&mut far, &mut near);
}

#[test]
fn each_bad_value_from_the_peer_is_reported() {
    let control =
        |kind: u8, flags: u8, size: u32| u32::from(kind) | u32::from(flags) << 8 | size << 16;
    let slot = SMALL.slots_offset() as usize;
    for (word, body, violation, value) in [
        (control(KIND_MESSAGE, 0, 49), [0, 0], Violation::BodySize, 49),
        (control(KIND_MESSAGE, FLAG_BUFFER, 8), [400, 81], Violation::Buffer, 400),
        (control(KIND_MESSAGE, FLAG_BUFFER, 8), [0, 4], Violation::Buffer, 0),
        (control(KIND_MESSAGE, FLAG_TAGGED, 0), [0, 0], Violation::Flags, 2),
        (control(KIND_MORE, 0, 4), [0, 0], Violation::Kind, 3),
        (control(2, 0, 8), [0, 0], Violation::Length, 0),
        (control(99, 0, 0), [0, 0], Violation::Kind, 99),
    ] {
        let window = Window::new(7);
        let [mut liar, mut near] = pair(window);
        for (at, word) in [(4, word), (16, body[0]), (20, body[1]), (0, COUNT_START)] {
            window.word(0, slot + at).store(word, SeqCst);
        }
        let fault = LinkError::Protocol(violation, value);
        assert_eq!(near.recv(&mut [0; 200]), Err(PlainError::Link(fault)));
        assert_eq!(near.steps().join(), Ok(false));
        assert_eq!(liar.steps().join(), Err(LinkError::Reset));
        still_works(&mut liar, &mut near);
    }

    let window = Window::new(8);
    let [_, mut near] = pair(window);
    window.word(0, SMALL.report_offset() as usize).store(1234, SeqCst);
    let fault = LinkError::Protocol(Violation::Consumed, 1234);
    assert_eq!(near.send(&[0; 10_000]), Err(PlainError::Link(fault)));
}

#[test]
fn an_endpoint_takes_far_more_than_its_store_and_refuses_to_send_tags() {
    let window = Window::new(9);
    let (endpoint, mut plain) = (window.endpoint(0, LARGE), window.plain(1, SMALL));
    let message = pattern(1, 20_000);
    // With no receive posted, the store fills and the sender waits.
    let mut turns = 0..1000;
    until(|| {
        endpoint.progress();
        assert_eq!(done(plain.steps().send(&message)), None);
        turns.next().is_none().then_some(())
    });
    let receive = Posted::recv(&endpoint, Filter::UNTAGGED, 20_000);
    let sent = until(|| (endpoint.progress(), done(plain.steps().send(&message))).1);
    assert_eq!((sent, endpoint.take_result(receive.op).unwrap().unwrap().len), (Ok(()), 20_000));
    assert!(*receive.bytes() == message);
    let Some(Status::Up(peer)) = endpoint.status(0) else { panic!("not up") };
    assert_eq!(endpoint.send(peer.tag(1), b""), Err(Error::Unsupported));
}
