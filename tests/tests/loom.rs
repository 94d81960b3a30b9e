//! loom explores the real FIFO and link code under the C11 memory model.
//!
//! Each model also runs with one of its barriers taken out, and must then fail.

use std::panic::catch_unwind;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};

use loom::cell::UnsafeCell;
use loom::sync::atomic::{AtomicU32, fence};
use loom::thread;
use transom_core::fifo::{Receiver, Ring, Sender};
use transom_core::layout::{Capabilities, Geometry, KIND_MESSAGE};
use transom_core::link::{Config, Head, Link, PoolEntry, Port, Sleep};
use transom_core::memory::{Barrier, Memory, Regions};

/// A barrier that is left out on one side, 0 or 1.
type Missing = Option<(usize, Barrier)>;

#[derive(Clone)]
struct Model {
    /// Bulk copies also touch the cell, so that loom reports one that races.
    words: Arc<[(AtomicU32, UnsafeCell<()>)]>,
    /// Stands for time passing: whoever changes it later sees all that was stored before.
    time: Arc<AtomicU32>,
    missing: Option<Barrier>,
}

/// The regions of side 0 and of side 1.
#[allow(clippy::arc_with_non_send_sync, reason = "loom runs its threads on one")]
fn regions(size: u32, missing: Missing) -> [Regions<Model>; 2] {
    let time = Arc::new(AtomicU32::new(0));
    let word = |_| (AtomicU32::new(0), UnsafeCell::new(()));
    let words: [Arc<[_]>; 2] = [(); 2].map(|()| (0..size / 4).map(word).collect());
    [0, 1].map(|side| {
        let missing = missing.filter(|&(on, _)| on == side).map(|(_, barrier)| barrier);
        let view = |of: usize| Model { words: words[of].clone(), time: time.clone(), missing };
        Regions { own: view(side), peer: view(1 - side) }
    })
}

impl Memory for Model {
    fn size(&self) -> usize {
        self.words.len() * 4
    }

    fn load(&self, at: usize) -> u32 {
        self.words[at / 4].0.load(Relaxed)
    }

    fn store(&self, at: usize, word: u32) {
        self.words[at / 4].0.store(word, Relaxed);
    }

    fn barrier(&self, barrier: Barrier) {
        match barrier.ordering() {
            _ if self.missing == Some(barrier) => {}
            Some(ordering) => fence(ordering),
            // A fence here would let broken code pass.
            None => _ = self.time.fetch_add(1, AcqRel),
        }
    }

    fn read(&self, at: usize, to: &mut [u8]) {
        for (at, bytes) in (at..).step_by(4).zip(to.chunks_mut(4)) {
            self.words[at / 4].1.with(|_| ());
            bytes.copy_from_slice(&self.load(at).to_le_bytes()[..bytes.len()]);
        }
    }

    fn write(&self, at: usize, from: &[u8]) {
        for (at, bytes) in (at..).step_by(4).zip(from.as_chunks().0) {
            self.words[at / 4].1.with_mut(|_| ());
            self.store(at, u32::from_le_bytes(*bytes));
        }
    }
}

/// Notes that it was rung. It orders nothing, and is read only when both sides have finished.
#[derive(Clone, Default)]
struct Bell(Arc<AtomicBool>);

impl Port for Bell {
    type Memory = Model;
    type Pool = [PoolEntry; 0];

    fn ring(&mut self) {
        self.0.store(true, Relaxed);
    }
}

/// A sender and a receiver with one slot each.
fn links(sleep: Sleep, missing: Missing) -> [Link<Bell>; 2] {
    let geometry =
        Geometry { line: 8, slot_size: 64, slot_count: 1, buffer_size: 0, buffer_count: 0 };
    let config = Config { geometry, capabilities: Capabilities::empty(), sleep };
    let link = |regions| Link::new(regions, Bell::default(), [], config).unwrap();
    let mut links = regions(geometry.region_size(), missing).map(link);
    links.iter_mut().for_each(Link::open_fresh);
    links.iter_mut().for_each(|link| link.attach().unwrap());
    links
}

fn send(link: &mut Link<Bell>) -> bool {
    link.send_records(Head::new(KIND_MESSAGE, 7), &[])
}

fn receive(link: &mut Link<Bell>) {
    assert_eq!(link.peek().unwrap().unwrap().head.tag, 7);
    link.consume().unwrap();
    link.report();
}

/// Whether this side has rung since the last call.
fn rang(link: &Link<Bell>) -> bool {
    link.port().0.swap(false, Relaxed)
}

/// Passes with every barrier, and fails without any one of those that are `needed`.
fn check(model: fn(Missing), needed: &[(usize, Barrier)]) {
    let explore = move |missing| {
        let mut builder = loom::model::Builder::new();
        builder.max_branches = 10_000;
        builder.check(move || model(missing));
    };
    explore(None);
    for &missing in needed {
        assert!(catch_unwind(|| explore(Some(missing))).is_err(), "it passes without {missing:?}");
    }
}

/// Two messages through one slot: neither is read early, and the first is not overwritten early.
#[test]
fn publication_and_reuse_of_a_slot() {
    let model = |missing| {
        let ring = Ring { offset: 0, slot_size: 8, slot_count: 1 };
        let [near, far] = regions(8, missing);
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
    };
    let (acquire, release) = (Barrier::Acquire, Barrier::Release);
    check(model, &[(0, release), (1, acquire), (1, release), (0, acquire)]);
}

#[test]
fn a_sleeper_sees_the_frame_or_is_rung() {
    let model = |missing| {
        let [mut sender, mut receiver] = links(Sleep::UntilRung, missing);
        // After this, the receiver's `wake` names a slot that has passed.
        assert!(send(&mut sender));
        receive(&mut receiver);
        assert!(sender.has_slot() && rang(&sender));
        let sending = thread::spawn(move || send(&mut sender) && rang(&sender));
        assert!(!receiver.arm(false), "it has no timer");
        let seen = receiver.has_frame();
        assert!(sending.join().unwrap() || seen, "a wake-up was lost");
    };
    check(model, &[(0, Barrier::Full), (1, Barrier::Full)]);
}

#[test]
fn a_sender_sees_the_room_or_is_rung() {
    let model = |missing| {
        let [mut sender, mut receiver] = links(Sleep::UntilRung, missing);
        assert!(send(&mut sender) && !sender.has_slot());
        let receiving = thread::spawn(move || {
            receive(&mut receiver);
            rang(&receiver)
        });
        sender.arm(true);
        let seen = sender.has_slot();
        assert!(receiving.join().unwrap() || seen, "a wake-up was lost");
    };
    check(model, &[(0, Barrier::Full), (1, Barrier::Full)]);
}

/// The sender does not fence while the receiver says that it polls.
#[test]
fn after_polling_the_timer_finds_what_no_ring_announced() {
    let model = |missing| {
        let [mut sender, mut receiver] = links(Sleep::WithTimer, missing);
        for _ in 0..16 {
            assert!(send(&mut sender));
            receive(&mut receiver);
        }
        assert!(sender.has_slot() && rang(&sender));
        let sending = thread::spawn(move || send(&mut sender) && rang(&sender));
        assert!(receiver.arm(false), "it was polling, so it needs its timer");
        let seen = receiver.has_frame() || {
            receiver.regions().own.time.fetch_add(1, AcqRel);
            receiver.has_frame()
        };
        assert!(sending.join().unwrap() || seen, "a wake-up was lost");
    };
    check(model, &[(0, Barrier::Compiler)]);
}

/// A pull that saw the buffer's next contents also sees that the offer was revoked.
#[test]
fn a_pull_after_revocation_is_void() {
    let model = |missing| {
        let [mut sender, receiver] = links(Sleep::Never, missing);
        let buffer = Arc::new(AtomicU32::new(1));
        let reused = buffer.clone();
        let sending = thread::spawn(move || {
            sender.set_revoked(1);
            reused.store(2, Relaxed);
        });
        let pulled = buffer.load(Relaxed);
        assert!(pulled == 1 || !receiver.offers_stand(0), "a stale pull counts");
        sending.join().unwrap();
    };
    check(model, &[(0, Barrier::Full), (1, Barrier::Acquire)]);
}
