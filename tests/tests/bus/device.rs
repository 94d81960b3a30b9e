//! The core's `Device`, which firmware uses too.

use std::cell::RefCell;
use std::hint::black_box;
use std::ptr::{NonNull, null_mut};
use std::rc::Rc;
use std::sync::atomic::{AtomicU32, Ordering};

use fastrand::Rng;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::mm::{MapFlags, ProtFlags, mmap};
use transom_core::link::Link;
use transom_core::memory::{Device, Memory, Regions};
use transom_tests::cases::CASES;
use transom_tests::memory::shake_hands;
use transom_tests::memory::trap::Watch;
use transom_tests::sim::{self, Half, Medium, Port};

use crate::{Tally, police};

/// Windows of watched pages. They are never unmapped.
#[derive(Default)]
struct Trapped {
    tally: Rc<RefCell<Tally>>,
    watches: Vec<Watch>,
}

impl Trapped {
    /// A region of garbage, at one address for its writer and at another for its reader.
    fn region(&mut self, size: usize, rng: &mut Rng) -> [NonNull<u8>; 2] {
        let (file, len) =
            (memfd_create("bus", MemfdFlags::CLOEXEC).unwrap(), size.next_multiple_of(4096));
        let garbage: Vec<_> = (0..len).map(|_| rng.u8(..)).collect();
        assert_eq!(rustix::io::write(&file, &garbage), Ok(len));
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel picks unused pages, which only this thread gets.
        [true, false].map(|own| unsafe {
            let base = mmap(null_mut(), len, access, MapFlags::SHARED, &file, 0).unwrap();
            self.watches.push(police(base.addr()..base.addr() + len, own, &self.tally));
            NonNull::new(base.cast()).unwrap()
        })
    }

    fn device(&mut self, size: usize, rng: &mut Rng) -> [Device; 2] {
        // SAFETY: the pages stay mapped.
        self.region(size, rng).map(|base| unsafe { Device::from_raw(base, size) })
    }
}

impl Medium for &mut Trapped {
    type Memory = Device;

    fn join(&mut self, halves: [Half; 2], rng: &mut Rng) -> [Link<Port<Device>>; 2] {
        let size = |half: &Half| half.config.geometry.region_size() as usize;
        let [[a, from_a], [b, from_b]] = halves.each_ref().map(|half| self.device(size(half), rng));
        let sides = [Regions { own: a, peer: from_b }, Regions { own: b, peer: from_a }];
        shake_hands(halves, sides, rng)
    }
}

/// An access costs two signals here, so the whole suite is left to the model in `tests/memory.rs`.
#[test]
fn set_up_and_every_protocol_use_aligned_words_only() {
    let mut trapped = Trapped::default();
    let case = CASES.iter().find(|case| case.name == "expected_at_every_boundary").unwrap();
    sim::seeds(2).for_each(|seed| sim::run(case, seed, &mut trapped));
    let tally = trapped.tally.borrow();
    assert!(tally.faults.is_empty() && tally.loads > 1000 && tally.stores > 1000, "{tally:x?}");
}

#[test]
fn every_length_and_offset_takes_just_the_words_that_hold_it() {
    let mut trapped = Trapped::default();
    let [own, peer] = trapped.device(128, &mut Rng::with_seed(1));
    let bytes: Vec<u8> = (1..=80).collect();
    for len in 0..=bytes.len() {
        own.write(4, &bytes[..len]);
        assert_eq!(trapped.tally.take().stores, len.div_ceil(4));
        for skip in 0..len.min(4) {
            let mut copy = vec![0; len - skip];
            peer.read(4 + skip, &mut copy);
            let Tally { loads, faults, .. } = trapped.tally.take();
            assert_eq!((&copy[..], loads, faults), (&bytes[skip..len], len.div_ceil(4), vec![]));
        }
    }
}

#[test]
fn the_trap_sees_each_kind_of_fault() {
    let mut trapped = Trapped::default();
    let [own, peer] = trapped.region(4096, &mut Rng::with_seed(1)).map(NonNull::as_ptr);
    // SAFETY: each access is within the regions, and x86 takes all of them.
    let faults: [&dyn Fn(); 11] = unsafe {
        [
            &|| own.write_volatile(1),
            &|| own.cast::<u16>().write_volatile(1),
            &|| own.cast::<u64>().write_volatile(1),
            &|| own.add(2).cast::<u32>().write_unaligned(1),
            &|| own.write_bytes(0, black_box(64)),
            &|| _ = AtomicU32::from_ptr(own.cast()).fetch_add(1, Ordering::Relaxed),
            &|| *own.cast::<u32>() |= 0x10001,
            &|| _ = own.cast::<u32>().read_volatile(),
            &|| _ = peer.read_volatile(),
            &|| peer.copy_to(black_box([0; 64].as_mut_ptr()), black_box(64)),
            &|| peer.cast::<u32>().write_volatile(1),
        ]
    };
    for (index, fault) in faults.into_iter().enumerate() {
        black_box(fault)();
        assert!(!trapped.tally.take().faults.is_empty(), "fault {index} went unseen");
    }
}
