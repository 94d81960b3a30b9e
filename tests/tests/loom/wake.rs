//! No wake-up is lost, wherever a frame or a report falls among arming, looking again and sleeping.

use std::sync::atomic::Ordering::AcqRel;

use loom::thread;
use transom_core::link::Sleep;

use crate::memory::{links, rang, receive, send};

pub fn a_sleeper_sees_the_frame_or_is_rung() {
    let [mut sender, mut receiver] = links(Sleep::UntilRung);
    // After this, the receiver's `wake` names a slot that has passed.
    assert!(send(&mut sender, 7));
    assert_eq!(receive(&mut receiver), Some(7));
    assert!(sender.has_slot() && rang(&sender));
    let sending = thread::spawn(move || send(&mut sender, 7) && rang(&sender));
    assert!(!receiver.arm(false), "it has no timer");
    let seen = receiver.has_frame();
    assert!(sending.join().unwrap() || seen, "a wake-up was lost");
}

pub fn a_sender_sees_the_room_or_is_rung() {
    let [mut sender, mut receiver] = links(Sleep::UntilRung);
    assert!(send(&mut sender, 7) && !sender.has_slot());
    let receiving = thread::spawn(move || {
        assert_eq!(receive(&mut receiver), Some(7));
        rang(&receiver)
    });
    sender.arm(true);
    let seen = sender.has_slot();
    assert!(receiving.join().unwrap() || seen, "a wake-up was lost");
}

/// The receiver may fall asleep before any frame of the burst, and only the uncork fences.
pub fn a_sleeper_sees_a_corked_burst_or_is_rung() {
    let [mut sender, mut receiver] = links(Sleep::UntilRung);
    assert!(send(&mut sender, 7));
    assert_eq!(receive(&mut receiver), Some(7));
    assert!(sender.has_slot() && rang(&sender));
    let sending = thread::spawn(move || {
        assert!(sender.cork() && send(&mut sender, 7) && !rang(&sender));
        sender.uncork().is_some()
    });
    receiver.arm(false);
    let seen = receiver.has_frame();
    assert!(sending.join().unwrap() || seen, "a wake-up was lost");
}

/// The sender does not fence while the receiver says that it polls.
pub fn after_polling_the_timer_finds_what_no_ring_announced() {
    let [mut sender, mut receiver] = links(Sleep::WithTimer);
    for _ in 0..16 {
        assert!(send(&mut sender, 7));
        assert_eq!(receive(&mut receiver), Some(7));
    }
    assert!(sender.has_slot() && rang(&sender));
    let sending = thread::spawn(move || send(&mut sender, 7) && rang(&sender));
    assert!(receiver.arm(false), "it was polling, so it needs its timer");
    let seen = receiver.has_frame() || {
        receiver.regions().own.time.fetch_add(1, AcqRel);
        receiver.has_frame()
    };
    assert!(sending.join().unwrap() || seen, "a wake-up was lost");
}
