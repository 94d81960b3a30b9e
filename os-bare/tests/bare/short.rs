//! A short link, opposite each other kind of side.

use std::mem::offset_of;
use std::sync::atomic::Ordering::SeqCst;
use std::task::Poll;

use transom_bare::memory::Device;
use transom_bare::{Error, Farewell, Filter, Geometry, LinkError, PlainError, Status, Step};
use transom_core::layout::{FLAG_TAGGED, Frame, KIND_MESSAGE, KIND_OFFER};
use transom_core::link::Violation;

use crate::support::{Bell, CONFIG, LARGE, NO_POOL, Posted, SMALL, Window, done, pattern, until};

type Short = transom_bare::Short<4, Device, Bell>;

fn short(window: &'static Window, side: usize, geometry: Geometry) -> Short {
    window.builder(side, geometry).short().unwrap()
}

fn pair(window: &'static Window, geometry: Geometry) -> [Short; 2] {
    let mut sides = [0, 1].map(|side| short(window, side, geometry));
    for turn in 0..8 {
        assert_eq!(sides[turn % 2].steps().recv(&mut []), Step::Wait);
    }
    sides
}

#[test]
fn every_length_up_to_the_limit_crosses_and_no_other() {
    for (geometry, limit) in [(SMALL, 128), (LARGE, 512), (NO_POOL, 56)] {
        let ([mut a, mut b], mut buffer) = (pair(Window::new(1), geometry), [0; 600]);
        assert_eq!(a.steps().limit(), limit);
        assert_eq!(a.send(&buffer[..=limit]), Err(PlainError::TooLong));
        for len in 0..=limit {
            let message = pattern(len as u64, len);
            a.send(&message).unwrap();
            assert_eq!((b.recv(&mut buffer), &buffer[..len]), (Ok(len), &message[..]));
        }
        a.send(b"hello").unwrap();
        assert_eq!(b.recv(&mut buffer[..2]), Err(PlainError::Truncated { len: 5 }));
        assert_eq!(b.recv_until(&mut buffer, |_| true), Err(PlainError::TimedOut));
    }
}

#[test]
fn a_side_that_waits_is_rung() {
    let window = Window::new(2);
    let [mut a, mut b] = pair(window, NO_POOL);
    (0..2).for_each(|side| _ = window.bell(side).take());
    a.send(b"one").unwrap();
    assert!(window.bell(1).take(), "for a message");
    assert_eq!(a.steps().send(b"two"), Step::Wait);
    assert_eq!(b.recv(&mut [0; 3]), Ok(3));
    assert!(window.bell(0).take(), "for room");
    assert_eq!(a.steps().send(b"two"), Step::Done(Ok(())));
}

#[test]
fn a_long_message_fails_on_both_sides_and_the_next_crosses() {
    let window = Window::new(3);
    let (mut plain, mut short) = (window.plain(0, SMALL), short(window, 1, SMALL));
    let (mut buffer, mut results) = ([0; 1000], Vec::new());
    for (len, sent) in [(1000, Err(PlainError::Aborted)), (100, Ok(()))] {
        let result = until(|| {
            let result = done(plain.steps().send(&pattern(0, len)));
            results.extend(done(short.steps().recv(&mut buffer)));
            result
        });
        assert_eq!(result, sent);
    }
    assert_eq!(results, [Err(PlainError::TooLong), Ok(100)]);
}

#[test]
fn a_reset_fails_one_call_and_delivers_nothing_from_before() {
    let window = Window::new(4);
    let [mut a, mut b] = pair(window, SMALL);
    a.send(b"old").unwrap();
    a = short(window, 0, SMALL);
    assert_eq!(a.steps().send(b"new!"), Step::Wait);
    assert_eq!(b.recv(&mut [0; 8]), Err(PlainError::Link(LinkError::Reset)));
    let received = until(|| (a.steps().send(b"new!"), done(b.steps().recv(&mut [0; 8]))).1);
    assert_eq!(received, Ok(4));
}

#[test]
fn it_keeps_to_an_endpoints_credit() {
    let window = Window::new(5);
    let geometry = Geometry { buffer_size: 1024, buffer_count: 2, ..SMALL };
    let (endpoint, mut short) = (window.endpoint(0, SMALL), short(window, 1, geometry));
    let mut send = |len| {
        (0..20).find_map(|_| (endpoint.progress(), done(short.steps().send(&pattern(0, len)))).1)
    };

    assert_eq!(send(CONFIG.share as usize), Some(Err(PlainError::TooLong)));
    assert_eq!([send(700), send(700)], [Some(Ok(())), None]);
    let posted = Posted::recv(&endpoint, Filter::UNTAGGED, 700);
    assert_eq!(send(700), Some(Ok(())));
    assert_eq!(
        endpoint.take_result(posted.op).map(|it| it.map(|it| it.len)),
        Some(Ok::<_, Error>(700))
    );
    assert!(matches!(endpoint.status(0), Some(Status::Up(_))));
}

#[test]
fn it_takes_the_last_message_before_it_follows_a_close() {
    let [mut a, mut b] = pair(Window::new(6), SMALL);
    a.send(b"last").unwrap();
    assert!(a.steps().close(0, 1).is_pending());
    assert_eq!(b.steps().follow_peer(), None);
    assert_eq!(b.recv(&mut [0; 4]), Ok(4));
    assert_eq!(b.steps().follow_peer(), Some(Farewell::Window));
    assert_eq!(a.steps().close(0, 1), Poll::Ready(Ok(())));
    assert_eq!(b.recv(&mut []), Err(PlainError::Closed));

    [&mut a, &mut b].into_iter().for_each(|side| side.steps().restart());
    let received = until(|| (a.steps().send(b"new"), done(b.steps().recv(&mut [0; 8]))).1);
    assert_eq!(received, Ok(3));
}

#[test]
fn a_frame_that_only_an_endpoint_takes_fails_the_session() {
    let tagged = u32::from(KIND_MESSAGE) | u32::from(FLAG_TAGGED) << 8;
    let faults =
        [(tagged, Violation::Flags, FLAG_TAGGED), (KIND_OFFER.into(), Violation::Kind, KIND_OFFER)];
    for (control, violation, value) in faults {
        let window = Window::new(7);
        let [mut a, mut b] = pair(window, NO_POOL);
        a.send(b"").unwrap();
        window
            .word(0, NO_POOL.slots_offset() as usize + offset_of!(Frame, kind))
            .store(control, SeqCst);
        let fault = LinkError::Protocol(violation, value.into());
        assert_eq!(b.recv(&mut []), Err(PlainError::Link(fault)));
    }
}
