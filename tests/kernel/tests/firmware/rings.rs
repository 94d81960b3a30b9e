//! The virtio device opposite a model of Linux's driver, which may write anything.

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use transom_bare::Area;
use transom_bare::rpmsg::Stack;
use transom_bare::rpmsg::virtio::{Device, Fault, ResourceTable, Settings};

const COUNT: usize = 4;
const BUS: u32 = 0x9000_0000;
const UNTOUCHED: u32 = 0x5AFE_5AFE;

/// Offsets in the model's memory, which has a guard before, between and after the two areas.
const RINGS: usize = 0x100;
const BUFFERS: usize = 0x400;
const END: usize = BUFFERS + 2 * COUNT * 512;
const GUARDS: [std::ops::Range<usize>; 3] = [0..RINGS, RINGS + 0x200..BUFFERS, END..END + 0x400];

/// Offsets in a ring of 0x100 bytes, with an alignment of 16.
const AVAILABLE: usize = 16 * COUNT;
const USED: usize = 80;

/// Words of the table.
const STATUS: usize = 11;
const FIRST_RING: usize = 12;

#[repr(C, align(16))]
struct Words([AtomicU32; (END + 0x400) / 4]);

struct Host {
    words: Box<Words>,
    table: Box<ResourceTable>,
    kicks: Cell<[u32; 2]>,
}

impl Host {
    fn new() -> Self {
        let words = Box::new(Words(std::array::from_fn(|_| UNTOUCHED.into())));
        let rings = [0, 0x100].map(|at| (words.0.as_ptr().addr() + RINGS + at) as u32);
        let table = Box::new(ResourceTable::new(rings, COUNT as u32, 16));
        Self { words, table, kicks: Cell::default() }
    }

    fn get(&self, at: usize) -> u32 {
        self.words.0[at / 4].load(Relaxed)
    }

    fn set(&self, at: usize, word: u32) {
        self.words.0[at / 4].store(word, Relaxed);
    }

    fn set_table(&self, index: usize, word: u32) {
        assert!(index < size_of::<ResourceTable>() / 4);
        // SAFETY: the table is a cell of that many words.
        unsafe { (&raw const *self.table).cast::<u32>().cast_mut().add(index).write(word) }
    }

    fn device(&self) -> Device<impl FnMut(u32)> {
        let start = self.words.0.as_ptr().expose_provenance();
        let area = |at: usize, size: usize| Area { start: (start + at) as u64, size: size as u64 };
        let (rings, buffers) = (area(RINGS, 0x200), area(BUFFERS, END - BUFFERS));
        let settings = Settings::new(b"motor", &*self.table, rings, buffers, BUS.into());
        let kick = |ring: u32| {
            let mut kicks = self.kicks.get();
            kicks[ring as usize] += 1;
            self.kicks.set(kicks);
        };
        // SAFETY: the closure borrows the host, which so outlives the device.
        unsafe { Device::new(settings, kick) }
    }

    /// What the driver's probe does.
    fn start(&self) {
        (RINGS..RINGS + 0x200).step_by(4).for_each(|at| self.set(at, 0));
        (0..COUNT).for_each(|_| self.offer(0, 512));
        self.set_table(STATUS, 0x0207);
    }

    fn buffer(ring: usize, position: u32) -> usize {
        BUFFERS + (ring * COUNT + position as usize % COUNT) * 512
    }

    fn offered(&self, ring: usize) -> u32 {
        self.get(RINGS + ring * 0x100 + AVAILABLE) >> 16
    }

    fn used(&self, ring: usize) -> u32 {
        self.get(RINGS + ring * 0x100 + USED) >> 16
    }

    fn offer(&self, ring: usize, len: usize) {
        let (at, position) = (RINGS + ring * 0x100, self.offered(ring));
        let index = position as usize % COUNT;
        self.set(at + 16 * index, BUS + (Self::buffer(ring, position) - BUFFERS) as u32);
        self.set(at + 16 * index + 8, len as u32);
        self.set(at + AVAILABLE + 4 + index / 2 * 4, [1 << 16, 3 << 16 | 2][index / 2]);
        self.set(at + AVAILABLE, (position + 1) << 16 | self.get(at + AVAILABLE) & 1);
    }

    fn send(&self, to: u32, word: u32) {
        let at = Self::buffer(1, self.offered(1));
        for (index, word) in [77, to, 0, 4, word].into_iter().enumerate() {
            self.set(at + 4 * index, word);
        }
        self.offer(1, 20);
    }

    /// The destination and the bytes of the last message from the device.
    fn last(&self) -> (u32, Vec<u8>) {
        let at = Self::buffer(0, self.used(0).wrapping_sub(1));
        let bytes = (at + 16..at + 512).step_by(4).flat_map(|at| self.get(at).to_le_bytes());
        (self.get(at + 4), bytes.take(self.get(at + 12) as usize).collect())
    }
}

fn take(device: &mut impl Stack) -> Option<(u32, Vec<u8>)> {
    let mut heard = None;
    device.receive(&mut |from, message| heard = Some((from, message.to_vec())));
    heard
}

#[test]
fn the_channel_is_announced_to_each_driver_once() {
    let host = Host::new();
    let mut device = host.device();
    assert!(!device.send(77, b"early") && take(&mut device).is_none());
    assert!(host.words.0.iter().all(|word| word.load(Relaxed) == UNTOUCHED));

    let announcement = [&b"motor"[..], &[0; 27], &1024_u32.to_le_bytes(), &[0; 4]].concat();
    // The device sees the second driver go, and misses that of the first.
    for is_seen_to_go in [false, true, false] {
        host.start();
        (0..3).for_each(|_| assert_eq!(take(&mut device), None));
        assert_eq!((host.used(0), host.last()), (1, (53, announcement.clone())));
        if is_seen_to_go {
            host.set_table(STATUS, 0x0200);
            assert!(!device.send(77, b"late"));
        }
    }
}

#[test]
fn messages_pass_both_ways_beyond_the_wrap_of_the_indexes() {
    let host = Host::new();
    let mut device = host.device();
    host.start();
    for count in 0..70_000_u32 {
        host.send(1024, count);
        assert_eq!(take(&mut device), Some((77, count.to_le_bytes().into())));
        assert_eq!(take(&mut device), None);
        assert!(device.send(77, &count.to_le_bytes()[..3]));
        assert_eq!(host.last(), (77, count.to_le_bytes()[..3].into()));
        host.offer(0, 512);
    }
    assert_eq!((host.kicks.get(), device.fault()), ([70_001, 70_000], None));
}

#[test]
fn a_core_that_is_reset_under_a_running_driver_goes_on_where_the_rings_stand() {
    let host = Host::new();
    host.start();
    for count in 0..20_u32 {
        let mut device = host.device();
        host.send(1024, count);
        assert_eq!(
            (take(&mut device), device.fault()),
            (Some((77, count.to_le_bytes().into())), None)
        );
        assert!(device.send(77, b"x"));
        (0..2).for_each(|_| host.offer(0, 512));
    }
    assert_eq!((host.used(0), host.used(1)), (40, 20));
}

#[test]
fn a_send_waits_for_a_buffer_and_a_kick_is_left_out_on_request() {
    let host = Host::new();
    let mut device = host.device();
    host.start();
    host.set(RINGS + AVAILABLE, host.get(RINGS + AVAILABLE) | 1);
    assert_eq!((0..9).filter(|_| device.send(77, &[1; 496])).count(), COUNT - 1);
    host.offer(0, 512);
    assert!(device.send(77, &[2; 496]));
    assert_eq!((host.last(), host.kicks.get()), ((77, vec![2; 496]), [0, 0]));
}

#[test]
fn a_burst_takes_one_kick() {
    let host = Host::new();
    let mut device = host.device();
    host.start();
    assert!((1..COUNT).all(|_| device.queue(77, b"x")));
    assert_eq!(host.kicks.get(), [1, 0]);
    (0..2).for_each(|_| device.flush());
    assert_eq!(host.kicks.get(), [2, 0]);
}

#[test]
fn a_message_for_another_address_or_longer_than_its_buffer_is_dropped() {
    let host = Host::new();
    let mut device = host.device();
    host.start();
    host.send(1025, 1);
    host.send(1024, 2);
    host.set(Host::buffer(1, 1) + 12, 5);
    host.send(1024, 3);
    let heard = [(); 3].map(|()| take(&mut device));
    assert_eq!((heard, host.used(1)), ([None, None, Some((77, vec![3, 0, 0, 0]))], 3));
}

#[test]
fn each_wrong_value_is_named_and_holds_the_ring_until_it_is_put_right() {
    let last = BUS + (END - BUFFERS) as u32;
    for (at, word, fault) in [
        (AVAILABLE, 5 << 16, Fault::Index(5)),
        (AVAILABLE + 4, 4, Fault::Index(4)),
        (0, BUS - 4, Fault::Buffer(BUS - 4)),
        (0, BUS + 2, Fault::Buffer(BUS + 2)),
        (0, last - 508, Fault::Buffer(last - 508)),
        (4, 1, Fault::Buffer(BUS)),
        (8, 52, Fault::Buffer(BUS)),
    ] {
        let host = Host::new();
        let mut device = host.device();
        host.start();
        let right = host.get(RINGS + at);
        host.set(RINGS + at, word);
        assert_eq!((device.send(77, b"x"), device.fault(), host.used(0)), (false, Some(fault), 0));
        host.set(RINGS + at, right);
        assert!(device.send(77, b"x"));
    }
}

#[test]
fn a_ring_outside_its_area_is_refused() {
    for (field, change) in
        [(0, -4), (0, 2), (0, 0x190), (1, 3), (1, 1 << 30), (2, 3), (2, 64), (2, 0)]
    {
        let host = Host::new();
        let mut device = host.device();
        host.start();
        let start = (host.words.0.as_ptr().addr() + RINGS) as u32;
        let at = if field == 0 { start.wrapping_add_signed(change) } else { start };
        host.set_table(FIRST_RING + field, if field == 0 { at } else { change as u32 });
        assert_eq!((device.send(77, b"x"), device.fault()), (false, Some(Fault::Ring(at))));
    }
}

#[test]
fn whatever_linux_writes_the_device_keeps_to_its_two_areas() {
    let (mut rng, mut passed) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..2000 {
        let host = Host::new();
        let mut device = host.device();
        host.start();
        let start = (host.words.0.as_ptr().addr() + RINGS) as u32;
        for _ in 0..8 {
            host.send(1024, 0);
            let near = rng.choice([0, 0, BUS, BUS + (END - BUFFERS) as u32, start]).unwrap();
            let word =
                near.wrapping_add_signed(rng.i32(-160..160) * 4) << rng.choice([0, 0, 14]).unwrap();
            match rng.u8(..8) {
                0 => host.set_table(rng.usize(FIRST_RING..FIRST_RING + 10), word),
                1 => host.set(Host::buffer(1, host.used(1)) + 12, word),
                _ => host.set(RINGS + rng.usize(..2) * 0x100 + rng.usize(..USED + 4), word),
            }
            let heard = take(&mut device);
            passed += usize::from(device.send(77, &[0xEE; 496]) && heard.is_some());
        }
        let mut guards = GUARDS.into_iter().flat_map(|guard| guard.step_by(4));
        assert_eq!(guards.find(|&at| host.get(at) != UNTOUCHED), None);
    }
    assert!(passed > 1000, "only {passed} turns got past the checks");
}
