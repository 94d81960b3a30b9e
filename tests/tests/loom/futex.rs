//! No wake-up is lost while a sleeper changes between the futex and the socket.

use loom::thread;
use transom_core::link::{FutexBell, Link};
use transom_core::memory::Memory;

use crate::memory::{Bell, Model, links_with_futexes, rang, receive, send};

#[derive(Debug, PartialEq)]
enum Rung {
    Socket,
    Futex,
}

/// Makes any ring that has come due, as Linux does.
fn ring(link: &Link<Bell>, bell: &mut FutexBell<Model>) -> Option<Rung> {
    rang(link).then(|| match bell.peer_is_on_futex() {
        true => (bell.ring(), Rung::Futex).1,
        false => Rung::Socket,
    })
}

/// A wait on a word that no longer holds this value has been woken, or does not begin.
fn has_changed(link: &Link<Bell>, bell: &FutexBell<Model>, seen: u32) -> bool {
    link.regions().peer.load(bell.offsets()[1]) != seen
}

pub fn a_sleeper_sees_the_frame_or_its_word_changes() {
    let [(mut sender, mut waker), (mut receiver, mut sleeper)] = links_with_futexes();
    let sending = thread::spawn(move || send(&mut sender, 7).then(|| ring(&sender, &mut waker)));
    let seen = sleeper.begin_futex_wait().unwrap();
    receiver.arm(false);
    let found = receiver.has_frame();
    sending.join().unwrap().unwrap();
    assert!(found || has_changed(&receiver, &sleeper, seen), "a wake-up was lost");
}

pub fn after_futex_waits_a_sleeper_sees_the_frame_or_its_socket_is_rung() {
    let [(mut sender, mut waker), (mut receiver, mut sleeper)] = links_with_futexes();
    sleeper.begin_futex_wait().unwrap();
    receiver.arm(false);
    let sending = thread::spawn(move || send(&mut sender, 7).then(|| ring(&sender, &mut waker)));
    sleeper.end_futex_waits();
    receiver.arm(false);
    let found = receiver.has_frame();
    let rung = sending.join().unwrap().unwrap();
    assert!(found || rung == Some(Rung::Socket), "a wake-up was lost");
}

/// Seeing the report is not enough: it may not bring the room that is needed, and no later one rings.
pub fn the_one_ring_for_room_goes_where_its_sleeper_is() {
    let [(mut sender, mut sleeper), (mut receiver, mut waker)] = links_with_futexes();
    assert!(send(&mut sender, 7));
    sleeper.begin_futex_wait().unwrap();
    let receiving = thread::spawn(move || {
        assert_eq!(receive(&mut receiver), Some(7));
        ring(&receiver, &mut waker)
    });
    sleeper.end_futex_waits();
    sender.arm(true);
    assert_ne!(receiving.join().unwrap(), Some(Rung::Futex), "a wake-up was lost");
}

pub fn a_sleeper_sees_the_close_or_its_word_changes() {
    let [(mut closer, mut waker), (link, mut sleeper)] = links_with_futexes();
    let closing = thread::spawn(move || (closer.close(), waker.ring()));
    let seen = sleeper.begin_futex_wait();
    closing.join().unwrap();
    assert!(seen.is_none_or(|seen| has_changed(&link, &sleeper, seen)), "the close was missed");
}
