//! Peer copy and SAR through a modelled DMA controller, which is slow, declines and fails.

use std::cell::RefCell;
use std::ops::Range;
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};
use std::rc::Rc;

use fastrand::Rng;
use transom_bare::copy::{Aperture, Copier, Copying, Dma, Limits, Ticket};
use transom_bare::memory::{Device, NoCache};
use transom_bare::{End, Error, Filter, LinkError, PeerId};

use crate::support::*;

const LIMITS: Limits = Limits { align: 8, min: 32, max: 1024 };
const CHANNELS: usize = 3;
const MEMORY: usize = 64 << 10;

struct Flight {
    from: usize,
    to: usize,
    len: usize,
    polls: u8,
}

#[derive(Default)]
struct Controller {
    rng: Rng,
    /// One copy in this many is declined, and one fails. 0 for none.
    trouble: u8,
    channels: [Option<Flight>; CHANNELS],
    /// The source of each copy that was made in full.
    sources: Vec<usize>,
    most_in_flight: usize,
    declined: usize,
    failed: usize,
    stopped: usize,
}

impl Controller {
    fn has_trouble(&mut self) -> bool {
        self.trouble != 0 && self.rng.u8(..self.trouble) == 0
    }

    fn in_flight(&self) -> usize {
        self.channels.iter().flatten().count()
    }
}

struct Model(Rc<RefCell<Controller>>);

// SAFETY: it writes a copy's target only in `start` and `poll`, while the copy is in flight.
unsafe impl Dma for Model {
    const LIMITS: Option<Limits> = Some(LIMITS);

    unsafe fn start(&mut self, from: usize, to: usize, len: usize) -> Option<Ticket> {
        assert!((from | to | len).is_multiple_of(LIMITS.align));
        assert!((LIMITS.min..=LIMITS.max).contains(&len));
        let it = &mut *self.0.borrow_mut();
        let channel = it.channels.iter().position(Option::is_none).filter(|_| !it.has_trouble());
        it.declined += usize::from(channel.is_none());
        it.channels[channel?] = Some(Flight { from, to, len, polls: it.rng.u8(1..8) });
        it.most_in_flight = it.most_in_flight.max(it.in_flight());
        // SAFETY: the caller vouches for the target. Whoever uses it too early finds this.
        unsafe { with_exposed_provenance_mut::<u8>(to).write_bytes(0xEE, len) };
        Some(Ticket(channel? as u32))
    }

    fn poll(&mut self, ticket: Ticket) -> Copying {
        let it = &mut *self.0.borrow_mut();
        let channel = &mut it.channels[ticket.0 as usize];
        channel.as_mut().expect("the ticket has ended").polls -= 1;
        let Some(Flight { from, to, len, .. }) = channel.take_if(|flight| flight.polls == 0) else {
            return Copying::Running(ticket);
        };
        if it.has_trouble() {
            it.failed += 1;
            return Copying::Declined;
        }
        // SAFETY: both ranges were vouched for until now.
        unsafe {
            with_exposed_provenance::<u8>(from).copy_to(with_exposed_provenance_mut(to), len)
        };
        it.sources.push(from);
        Copying::Done
    }

    fn finish(&mut self, ticket: Ticket) {
        let it = &mut *self.0.borrow_mut();
        it.channels[ticket.0 as usize].take().expect("the ticket has ended");
        it.stopped += 1;
    }
}

type Side = Endpoint<Device, Copier<Model>>;

#[repr(align(64))]
struct Aligned([u8; MEMORY]);

/// Side 0 sends, from memory that it may have lent.
struct Rig {
    window: &'static Window,
    sides: [Side; 2],
    peers: [PeerId; 2],
    controllers: [Rc<RefCell<Controller>>; 2],
    lent: Range<usize>,
    free: &'static mut [u8],
}

impl Rig {
    /// The receiver can read the first `readable` bytes of the sender's memory.
    fn new(seed: u64, trouble: u8, readable: usize) -> Self {
        let (window, free) = (Window::new(seed), &mut leak(Aligned([0; MEMORY])).0);
        let local = free.as_mut_ptr().expose_provenance();
        let aperture = |size| &*leak([Aperture { local, shared: 0x7_0000_0000, size }]);
        let controllers = [0, 1].map(|side| {
            let rng = Rng::with_seed(seed * 2 + side);
            Rc::new(RefCell::new(Controller { rng, trouble, ..Controller::default() }))
        });
        let copier = |side: usize| Copier::new(Model(controllers[side].clone()), NoCache);
        // SAFETY: the memory is leaked, and only the sender writes it.
        let receiver = unsafe { copier(1).borrow(aperture(readable)) };
        let sides = [
            endpoint(window.builder(0, LARGE).engine(copier(0).lend(aperture(MEMORY)))),
            endpoint(window.builder(1, LARGE).engine(receiver)),
        ];
        Self { window, peers: join(&sides), sides, controllers, lent: local..local + MEMORY, free }
    }

    fn post(&mut self, tag: u64, skip: usize, len: usize) -> [Posted; 2] {
        let bytes = self.free.split_off_mut(..(skip + len).next_multiple_of(8)).unwrap();
        let bytes = &mut bytes[skip..skip + len];
        bytes.copy_from_slice(&pattern(tag, len));
        let to = self.peers[0].tag(tag);
        let send = Posted::new(bytes, |spans| self.sides[0].post_send(to, spans)).unwrap();
        [send, Posted::recv(&self.sides[1], Filter::tag(tag), len)]
    }

    fn finish(&self, [send, receive]: &[Posted; 2]) -> [Result<usize, Error>; 2] {
        let [near, far] = &self.sides;
        [send.finish([near, far]), receive.finish([far, near])].map(|it| it.map(|it| it.len))
    }

    fn check(&self, tag: u64, len: usize, pair: [Posted; 2]) {
        assert_eq!(self.finish(&pair), [Ok(len); 2]);
        let [_, receive] = pair;
        assert!(*receive.bytes() == pattern(tag, len), "message {tag}");
    }

    /// How many of the receiver's copies came from the sender's memory, and how many from its region.
    fn reads(&self) -> [usize; 2] {
        let sources = &self.controllers[1].borrow().sources;
        let pulls = sources.iter().filter(|from| self.lent.contains(from)).count();
        [pulls, sources.len() - pulls]
    }

    fn run_until_in_flight(&self, side: usize, turns: usize) {
        let mut turns = 0..turns;
        until(|| {
            self.sides.iter().for_each(|side| _ = side.progress());
            (self.controllers[side].borrow().in_flight() != 0 && turns.next().is_none())
                .then_some(())
        });
    }
}

#[test]
fn pulls_overlap_and_small_messages_pass_them() {
    let mut rig = Rig::new(0, 0, MEMORY);
    let pairs = [1, 2, 3].map(|tag| (tag, rig.post(tag, 0, 16_384)));
    rig.run_until_in_flight(1, 2);
    let small = rig.post(9, 0, 8);
    rig.check(9, 8, small);
    assert_ne!(rig.controllers[1].borrow().in_flight(), 0);
    pairs.into_iter().for_each(|(tag, pair)| rig.check(tag, 16_384, pair));
    assert_eq!((rig.reads(), rig.controllers[1].borrow().most_in_flight), ([48, 0], CHANNELS));
    assert!(rig.controllers[0].borrow().sources.is_empty());
}

#[test]
fn what_lies_beyond_the_aperture_goes_by_sar_through_both_controllers() {
    let mut rig = Rig::new(0, 0, 4096);
    let pair = rig.post(1, 0, 8192);
    rig.check(1, 8192, pair);
    assert_eq!((rig.reads(), rig.controllers[0].borrow().sources.len()), ([4, 8], 8));
}

#[test]
fn the_cpu_copies_whatever_is_declined_failed_or_out_of_limits() {
    for readable in [0, MEMORY] {
        let (mut declined, mut failed) = (0, 0);
        for seed in 0..200 {
            let (mut rig, mut rng) = (Rig::new(seed, 3, readable), Rng::with_seed(seed));
            let mut post = |tag| {
                let (skip, len) = (rng.choice([0, 0, 1, 4]).unwrap(), rng.usize(601..9000));
                (tag, len, rig.post(tag, skip, len))
            };
            for (tag, len, pair) in [1, 2, 3, 4].map(&mut post) {
                rig.check(tag, len, pair);
            }
            // A pull that the controller fails is still a pull.
            assert!(readable == 0 || rig.controllers[0].borrow().most_in_flight == 0);
            declined += rig.controllers[1].borrow().declined;
            failed += rig.controllers[1].borrow().failed;
        }
        assert!(declined > 100 && failed > 100);
    }
}

#[test]
fn an_abort_stops_the_copy_before_the_buffer_comes_back() {
    for (readable, side) in [(MEMORY, 1), (0, 1), (0, 0)] {
        for seed in 0..40 {
            let mut rig = Rig::new(seed, 0, readable);
            let pair = rig.post(1, 0, 32_768);
            rig.run_until_in_flight(side, seed as usize);
            assert_eq!(rig.sides[side].abort(pair[side].op, Error::TimedOut), Err(Error::TimedOut));
            let controller = rig.controllers[side].borrow();
            assert_eq!((controller.in_flight(), controller.stopped), (0, 1));
            drop(controller);
            let (other, aborter) = (&rig.sides[1 - side], &rig.sides[side]);
            let result = pair[1 - side].finish([other, aborter]);
            assert_eq!(result, Err(Error::Aborted(rig.peers[1 - side])));
            let next = rig.post(2, 0, 5000);
            rig.check(2, 5000, next);
        }
    }
}

#[test]
fn a_pull_from_a_buffer_that_was_taken_back_is_never_delivered() {
    for seed in 0..40 {
        let mut rig = Rig::new(seed, 0, MEMORY);
        // One copy is the whole message, so only the check after it can catch this.
        let [send, receive] = rig.post(1, 0, 1024);
        rig.run_until_in_flight(1, 0);
        assert_eq!(rig.sides[0].abort(send.op, Error::TimedOut), Err(Error::TimedOut));
        send.bytes().fill(0);
        let result = receive.finish([&rig.sides[1], &rig.sides[0]]);
        assert_eq!(result, Err(Error::Aborted(rig.peers[1])));
    }
}

#[test]
fn a_reset_stops_every_copy_before_the_peer_is_let_back_in() {
    for (readable, side) in [(MEMORY, 1), (0, 1), (0, 0)] {
        let mut rig = Rig::new(5, 0, readable);
        let pairs = [1, 2].map(|tag| rig.post(tag, 0, 16_384));
        rig.run_until_in_flight(side, 3);
        let mut rebooted = rig.window.plain(1 - side, SMALL);
        until(|| (rig.sides[side].progress(), rebooted.steps().join().unwrap().then_some(())).1);
        assert_eq!(rig.controllers[side].borrow().in_flight(), 0);
        let gone = Error::PeerGone(rig.peers[side], End::Failed(LinkError::Reset));
        for pair in pairs {
            assert_eq!(rig.sides[side].take_result(pair[side].op), Some(Err(gone)));
        }
    }
}

#[test]
fn dropping_an_endpoint_stops_every_copy() {
    for (readable, side) in [(MEMORY, 1), (0, 1), (0, 0)] {
        let mut rig = Rig::new(5, 0, readable);
        rig.post(1, 0, 16_384);
        rig.run_until_in_flight(side, 3);
        drop(rig.sides);
        assert_eq!(rig.controllers[side].borrow().in_flight(), 0);
    }
}
