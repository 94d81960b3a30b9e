//! What is published is whole, and what is taken back is not used.

use std::rc::Rc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use loom::sync::atomic::{AtomicU32, fence};
use loom::thread;
use transom_core::fifo::{Receiver, Ring, Sender};
use transom_core::link::Sleep;
use transom_core::memory::Memory;

use crate::memory::{links, receive, regions, send, unopened};

pub fn a_slot_is_neither_read_nor_reused_early() {
    let ring = Ring { offset: 0, slot_size: 8, slot_count: 1 };
    let [near, far] = regions(8);
    let (mut sender, mut receiver) = (Sender::new(ring), Receiver::new(ring));
    receiver.report(&far.own, 0);
    let sending = thread::spawn(move || {
        for message in [b"1st.", b"2nd."] {
            sender.refresh(&near.peer, 0).unwrap();
            let Some(slot) = sender.slot() else { return };
            near.own.write(slot + 4, message);
            sender.publish(&near.own);
        }
    });
    for message in [b"1st.", b"2nd."] {
        let Some(slot) = receiver.peek(&far.peer) else { break };
        let mut copy = [0; 4];
        far.peer.read(slot + 4, &mut copy);
        assert_eq!(&copy, message);
        receiver.advance();
        receiver.report(&far.own, 0);
    }
    sending.join().unwrap();
}

pub fn a_links_frame_comes_before_its_stamp() {
    let [mut sender, mut receiver] = links(Sleep::Never);
    let sending = thread::spawn(move || send(&mut sender, 7));
    assert!(matches!(receive(&mut receiver), None | Some(7)));
    assert!(sending.join().unwrap());
}

pub fn a_fresh_header_comes_before_its_hello() {
    let [mut near, mut far] = unopened(Sleep::AlwaysRing);
    let opening = thread::spawn(move || near.open_fresh());
    if far.regions().peer.load(0) != 0 {
        fence(Acquire);
        far.attach().unwrap();
    }
    opening.join().unwrap();
}

pub fn the_last_frame_comes_before_the_close() {
    let [mut sender, mut receiver] = links(Sleep::Never);
    let closing = thread::spawn(move || (send(&mut sender, 7), sender.close()));
    assert!(!receiver.peer_closed() || receive(&mut receiver) == Some(7), "a frame was lost");
    closing.join().unwrap();
}

/// A pull that saw the buffer's next contents also sees that the offer was revoked.
pub fn a_pull_after_revocation_is_void() {
    let [mut sender, receiver] = links(Sleep::Never);
    let buffer = Rc::new(AtomicU32::new(1));
    let reused = buffer.clone();
    let sending = thread::spawn(move || {
        sender.set_revoked(1);
        reused.store(2, Relaxed);
    });
    let pulled = buffer.load(Relaxed);
    assert!(pulled == 1 || !receiver.offers_stand(0), "a stale pull counts");
    sending.join().unwrap();
}
