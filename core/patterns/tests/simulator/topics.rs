//! A publisher, and subscribers that come, sleep, hold, lie and are killed.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use transom_core::memory::{Barrier, Memory};
use transom_patterns::ring::{
    self, Chunk, Limits, REPORT_SIZE, Reader, Record, Subscription, Writer,
};

use crate::machine::*;

const CHUNKS: usize = 256;

/// A subscriber, as the kernel and the publisher know it.
struct Seat {
    process: Rc<Process>,
    report: Words,
    start: u64,
    lossless: bool,
    is_honest: bool,
    is_rung: Cell<bool>,
    /// The number after that of the last sample it took.
    reached: Cell<u64>,
}

struct World {
    limits: Limits,
    ring: Words,
    /// Each chunk has the number of its sample.
    pool: [Cell<u64>; CHUNKS],
    publisher: Rc<Process>,
    first: u64,
    published: Cell<u64>,
    is_over: Cell<bool>,
    seats: RefCell<Vec<Rc<Seat>>>,
}

/// What a short sample holds.
fn bytes_of(sequence: u64) -> Vec<u8> {
    vec![sequence as u8; 4 + sequence as usize % 9]
}

struct Publisher {
    world: Rc<World>,
    writer: Writer<Mapping, Vec<Record>>,
    readers: Vec<(Subscription<Mapping>, Rc<Seat>)>,
    known: usize,
    free: Vec<u32>,
    retired: Vec<u32>,
    chunks: u32,
}

impl Publisher {
    /// Learns of new subscribers at once, and of dead ones in time.
    fn sync(&mut self) {
        let (World { publisher, limits, seats, .. }, before) = (&*self.world, self.readers.len());
        self.readers.retain(|(_, seat)| seat.process.is_alive() || !one_in(4));
        let has_changed = self.readers.len() != before || self.known != seats.borrow().len();
        for seat in &seats.borrow()[self.known..] {
            let reader =
                Subscription::new(publisher.map(&seat.report), *limits, seat.start, seat.lossless);
            self.readers.push((reader, seat.clone()));
            self.known += 1;
        }
        if has_changed {
            self.writer.measure(self.readers.iter().map(|it| &it.0));
        }
    }

    fn reclaim(&mut self) {
        self.sync();
        self.writer.retire(self.readers.iter().map(|it| &it.0), |id| self.retired.push(id));
        let held: Vec<_> = self.readers.iter().flat_map(|it| it.0.held()).collect();
        self.free.extend(self.retired.extract_if(.., |id| !held.contains(id)));
    }

    fn step(&mut self) {
        self.sync();
        if self.world.is_over.get() {
            return;
        } else if !self.writer.has_room() {
            if self.writer.is_full() {
                self.reclaim();
            }
            self.writer.measure(self.readers.iter().map(|it| &it.0));
            if !self.writer.has_room() {
                let may_wait = self.readers.iter().any(|it| it.1.lossless);
                assert!(may_wait, "it waits, though no subscriber is lossless");
                return note("stalled");
            }
        }
        let sequence = self.writer.head();
        if one_in(3) {
            self.writer.publish_inline(&bytes_of(sequence), sequence);
        } else {
            let id = self.lend();
            if self.world.publisher.is_alive() {
                self.world.pool[id as usize].set(sequence);
            }
            self.writer.publish(Chunk { id, block: 0, offset: id }, [1000; 2], sequence, None);
        }
        if self.world.publisher.is_alive() {
            self.world.published.set(sequence + 1);
        }
        if sequence as u32 == u32::MAX {
            note("wrapped");
        }
        self.sync();
        for (reader, seat) in &mut self.readers {
            if reader.needs_ring() {
                seat.is_rung.set(true);
            }
        }
    }

    fn lend(&mut self) -> u32 {
        if self.free.is_empty() {
            self.reclaim();
            let Limits { held, depth, .. } = self.world.limits;
            let most = self.readers.len() * held as usize + 2 * depth.next_power_of_two() as usize;
            assert!(self.chunks as usize - self.free.len() <= most, "the pool is unbounded");
        }
        self.free.pop().unwrap_or_else(|| {
            self.chunks += 1;
            self.chunks - 1
        })
    }
}

struct Subscriber {
    world: Rc<World>,
    seat: Rc<Seat>,
    reader: Reader<Mapping>,
    depth: u32,
    /// For each place: the chunk, and its sample.
    held: Vec<Option<(u32, u64)>>,
    is_asleep: bool,
    /// Whether a sample may have missed a sleep, so that the timer runs.
    rechecks: bool,
}

impl Subscriber {
    fn step(&mut self) {
        for &(id, sequence) in self.held.iter().flatten() {
            assert_eq!(self.world.pool[id as usize].get(), sequence, "a held sample has changed");
        }
        if self.is_asleep && !self.wakes() {
            return;
        }
        let place = below(self.held.len() as u32);
        if self.held[place as usize].take().is_some() {
            ring::release(&self.seat.process.map(&self.seat.report), place);
        }
        if !self.take(place) && one_in(2) {
            self.rechecks |= self.reader.prepare_to_sleep();
            self.is_asleep = !self.reader.has_news();
        }
    }

    fn wakes(&mut self) -> bool {
        let publisher = &self.world.publisher;
        if self.seat.is_rung.take() || !publisher.is_alive() {
            note("rung");
        } else if self.rechecks && publisher.is_settled() {
            self.rechecks = false;
            if self.reader.has_news() {
                note("missed a ring");
            }
        } else {
            return false;
        }
        self.is_asleep = false;
        true
    }

    fn take(&mut self, place: u32) -> bool {
        let (seen, was_settled) = (self.world.published.get(), self.world.publisher.is_settled());
        let Some(entry) = self.reader.peek() else { return false };
        let mut bytes = vec![0; entry.len];
        let stands = match entry.chunk {
            Some(chunk) => self.reader.hold(chunk, place),
            None => self.reader.copy(&mut bytes),
        };
        if !stands || !self.seat.process.is_alive() {
            note("overtaken");
            return false;
        }
        match entry.chunk {
            Some(chunk) => {
                assert_eq!((chunk.offset, entry.len), (chunk.id, 1000));
                assert_eq!(self.world.pool[chunk.id as usize].get(), entry.sequence);
                self.held[place as usize] = Some((chunk.id, entry.sequence));
            }
            None => assert_eq!(bytes, bytes_of(entry.sequence)),
        }
        let dropped = self.reader.advance();
        assert_eq!([entry.label, self.seat.reached.get() + dropped], [entry.sequence; 2]);
        if dropped != 0 {
            note("dropped");
            let (head, limits) = (self.world.published.get() + 1, self.world.limits);
            let is_due = head - entry.sequence >= self.depth.into() || limits.backlog < u64::MAX;
            assert!(!self.seat.lossless && is_due, "it has missed a sample within its depth");
        }
        let is_fresh = entry.sequence + u64::from(self.depth) >= seen;
        assert!(self.seat.lossless || is_fresh || !was_settled, "it has got a stale sample");
        self.seat.reached.set(entry.sequence + 1);
        true
    }
}

fn join(world: &Rc<World>, fault: Fault) {
    let Limits { depth, held, history, .. } = world.limits;
    let (depth, is_honest) = (1 + below(depth), !one_in(5));
    let start =
        world.published.get().saturating_sub(below(history.min(depth) + 1).into()).max(world.first);
    if start != world.published.get() {
        note("history");
    }
    let seat = Rc::new(Seat {
        process: Rc::default(),
        report: words(REPORT_SIZE),
        start,
        lossless: is_honest && one_in(4),
        is_honest,
        is_rung: false.into(),
        reached: start.into(),
    });
    let (process, world) = (seat.process.clone(), world.clone());
    process.skips.set((fault == Fault::NoFenceInReader).then_some(Barrier::Full));
    world.seats.borrow_mut().push(seat.clone());
    let memories = [&world.ring, &seat.report].map(|words| process.map(words));
    if !is_honest {
        let lie = || if one_in(2) { below(8) } else { below(u32::MAX) };
        return process.run(move || {
            memories[1].store(4 * [below(8), 128][below(2) as usize] as usize, lie())
        });
    }
    let reader = Reader::new(memories, world.limits, start, seat.lossless, depth).unwrap();
    let held = vec![None; held as usize];
    let mut subscriber =
        Subscriber { world, seat, reader, depth, held, is_asleep: false, rechecks: false };
    process.run(move || subscriber.step());
}

pub fn simulate(seed: u64, fault: Fault) -> Vec<&'static str> {
    start(seed);
    let depth = 1 + below(5);
    let backlog = if one_in(4) { 1 + u64::from(below(3000)) } else { u64::MAX };
    let limits = Limits { depth, held: 1 + below(3), history: below(depth + 1), backlog };
    let first = if one_in(2) { (1 << 32) - 20 } else { 0 };
    let world = Rc::new(World {
        limits,
        ring: words(limits.ring_size()),
        pool: [const { Cell::new(u64::MAX) }; CHUNKS],
        publisher: Rc::default(),
        first,
        published: first.into(),
        is_over: false.into(),
        seats: RefCell::default(),
    });
    let records = vec![Record::default(); limits.entries()];
    let writer = Writer::new(world.publisher.map(&world.ring), records, limits).unwrap();
    world.publisher.skips.set(match fault {
        Fault::NoFenceInWriter => Some(Barrier::Full),
        Fault::NoRelease => Some(Barrier::Release),
        _ => None,
    });
    // The kernel, which can strike while any process is preempted.
    let (kernel, it) = (Rc::<Process>::default(), world.clone());
    kernel.run(move || {
        let seats = it.seats.borrow().clone();
        let living: Vec<_> = seats.iter().filter(|seat| seat.process.is_alive()).collect();
        if it.is_over.get() {
        } else if living.len() < 3 && seats.len() < 8 && one_in(3) {
            join(&it, fault);
        } else if !living.is_empty() && one_in(60) {
            note("killed subscriber");
            living[below(living.len() as u32) as usize].process.kill();
        } else if one_in(400) {
            note("killed publisher");
            it.publisher.kill();
        }
    });
    let (readers, free, retired) = Default::default();
    let writer = writer.starting_at(first);
    world.publisher.drain();
    let mut publisher =
        Publisher { world: world.clone(), writer, readers, known: 0, free, retired, chunks: 0 };
    world.publisher.run(move || publisher.step());
    (0..200).for_each(|_| run_any());

    // The publisher makes no more calls, and yet each subscriber must reach the newest.
    world.is_over.set(true);
    calm_down();
    (0..4 * limits.entries() + 4).for_each(|_| run_all());
    for seat in world.seats.borrow().iter().filter(|seat| seat.is_honest && seat.process.is_alive())
    {
        assert!(seat.reached.get() >= world.published.get(), "a subscriber lacks the newest");
    }
    finish()
}
