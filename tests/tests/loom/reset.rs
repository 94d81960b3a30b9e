//! Sessions on a fixed window, one of whose sides starts again or leaves.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use loom::sync::atomic::fence;
use loom::thread;
use transom_core::link::{Link, LinkError, Session, Sleep};
use transom_core::memory::Memory;

use crate::memory::{Bell, rang, receive, send, unopened};

const OLD: u64 = 7;
const NEW: u64 = 8;

fn joined() -> [(Session, Link<Bell>); 2] {
    let mut sides = unopened(Sleep::Never).map(|link| (Session::new(), link));
    while sides.each_mut().map(|(session, link)| session.poll(link).unwrap()) != [true; 2] {}
    sides
}

pub fn a_ring_comes_after_the_hello_that_it_announces() {
    let [(mut restarted, mut near), (mut session, mut far)] = joined();
    assert!(rang(&near));
    let bell = near.port().0.clone();
    restarted.restart();
    let restarting = thread::spawn(move || restarted.poll(&mut near));
    if bell.load(Relaxed) {
        // What taking an interrupt does.
        fence(Acquire);
        assert_eq!(session.poll(&mut far), Err(LinkError::Reset), "it sleeps through the reset");
    }
    assert_eq!(restarting.join().unwrap(), Ok(false));
}

pub fn a_payload_that_a_loader_wiped_is_not_delivered() {
    let [(_, mut near), (_, mut far)] = joined();
    assert!(send(&mut near, OLD));
    let loading = thread::spawn(move || {
        let region = &near.regions().own;
        region.store(0, 0);
        fence(Release);
        // The tag, in the one slot at the region's end.
        region.store(region.size() - 64 + 8, 0);
    });
    assert!(matches!(receive(&mut far), None | Some(OLD)));
    loading.join().unwrap();
}

pub fn the_last_frame_comes_before_the_farewell() {
    let [(mut leaver, mut near), (session, mut far)] = joined();
    let leaving = thread::spawn(move || (send(&mut near, OLD), leaver.leave(&mut near)));
    assert!(session.farewell(&far).is_none() || receive(&mut far) == Some(OLD), "it was lost");
    leaving.join().unwrap();
}

/// One side starts again, with its memory as it was, while the other may still be reading that.
pub fn no_message_crosses_a_reset() {
    let [(_, mut near), (mut session, mut far)] = joined();
    assert!(send(&mut near, OLD));
    let restarting = thread::spawn(move || {
        let mut session = Session::new();
        if (0..3).any(|_| session.poll(&mut near).unwrap()) {
            assert!(send(&mut near, NEW));
        }
    });
    assert!(matches!(receive(&mut far), None | Some(OLD)));
    match session.poll(&mut far) {
        Err(error) => {
            assert_eq!(error, LinkError::Reset);
            if (0..3).any(|_| session.poll(&mut far).unwrap()) {
                assert!(matches!(receive(&mut far), None | Some(NEW)), "an old message came");
            }
        }
        Ok(up) => assert!(up),
    }
    restarting.join().unwrap();
}
