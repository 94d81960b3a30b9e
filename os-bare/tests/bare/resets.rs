//! Either side dies at each one of its writes, and boots again. No old message is delivered, none is
//! lost within a session, and no side sleeps through the news.

use std::cell::Cell;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::SeqCst;

use fastrand::Rng;
use transom_bare::memory::{Device, Kind, Sealed};
use transom_bare::{Doorbell, End, Error, Filter, LinkError, PlainError, Status, Step};
use transom_core::memory::{self, Barrier, Memory};

use crate::support::*;

const SIZES: [usize; 5] = [16, 100, 700, 300, 1500];
/// How many messages each side must receive in the last session.
const ENOUGH: u64 = 6;

/// Lets through only so many words, as a core does that then dies.
#[derive(Clone, Copy)]
struct Fuse(&'static Cell<usize>);

struct Fused(memory::Device, Fuse);

// SAFETY: its size is that of the memory inside.
unsafe impl Sealed for Fuse {}

impl Kind for Fuse {
    type Memory = Fused;

    unsafe fn region(self, start: NonNull<u8>, size: usize) -> Fused {
        // SAFETY: the caller makes the same promise.
        Fused(unsafe { Device.region(start, size) }, self)
    }
}

impl Memory for Fused {
    fn size(&self) -> usize {
        self.0.size()
    }

    fn load(&self, at: usize) -> u32 {
        self.0.load(at)
    }

    fn store(&self, at: usize, word: u32) {
        if let Some(left) = self.1.0.get().checked_sub(1) {
            self.1.0.set(left);
            self.0.store(at, word);
        }
    }

    fn barrier(&self, _: Barrier) {}
}

/// What a side has sent and received. An epoch is its time between two resets, its own or the peer's.
#[derive(Default)]
struct Ledger {
    epoch: u64,
    sent: u64,
    /// Whether a message of this epoch has been put in the window.
    has_sent: bool,
    received: u64,
    /// The peer's epoch in the messages of this epoch, and the least that it may be.
    theirs: u64,
}

fn message(epoch: u64, count: u64) -> Vec<u8> {
    let mut bytes = pattern(epoch << 32 | count, SIZES[count as usize % SIZES.len()]);
    bytes[..8].copy_from_slice(&epoch.to_le_bytes());
    bytes
}

impl Ledger {
    fn next_epoch(&mut self) {
        let theirs = self.theirs + u64::from(self.received != 0);
        *self = Self { epoch: self.epoch + 1, theirs, ..Self::default() };
    }

    fn receive(&mut self, bytes: &[u8]) {
        let epoch = u64::from_le_bytes(*bytes.first_chunk().unwrap());
        assert!(epoch >= self.theirs, "a message of a former session was delivered");
        assert!(epoch == self.theirs || self.received == 0, "a reset went unreported");
        assert!(bytes == message(epoch, self.received), "a message was lost or spoilt");
        (self.theirs, self.received) = (epoch, self.received + 1);
    }
}

#[allow(clippy::large_enum_variant, reason = "there are two at a time")]
enum Side {
    Plain(Plain<Fuse>, Vec<u8>),
    Endpoint(Endpoint<Fuse>, Option<Posted>, Option<Posted>),
}

impl Side {
    /// Does a little work. Returns whether it may sleep.
    fn step(&mut self, ledger: &mut Ledger) -> bool {
        match self {
            Self::Plain(plain, buffer) => Self::step_plain(plain, buffer, ledger),
            Self::Endpoint(endpoint, send, recv) => {
                Self::step_endpoint(endpoint, send, recv, ledger)
            }
        }
    }

    fn step_plain(plain: &mut Plain<Fuse>, buffer: &mut [u8], ledger: &mut Ledger) -> bool {
        let link = plain.steps();
        let sent = link.send(&message(ledger.epoch, ledger.sent));
        ledger.has_sent |= matches!(sent, Step::Again | Step::Done(Ok(())));
        let received = if let Step::Done(Err(_)) = sent { Step::Again } else { link.recv(buffer) };
        ledger.sent += u64::from(sent == Step::Done(Ok(())));
        match (sent, received) {
            (Step::Done(Err(error)), _) | (_, Step::Done(Err(error))) => {
                assert_eq!(error, PlainError::Link(LinkError::Reset));
                link.abort_send();
                link.abort_recv();
                ledger.next_epoch();
            }
            (_, Step::Done(Ok(len))) => ledger.receive(&buffer[..len]),
            _ => {}
        }
        sent == Step::Wait && received == Step::Wait
    }

    fn step_endpoint(
        endpoint: &Endpoint<Fuse>,
        send: &mut Option<Posted>,
        recv: &mut Option<Posted>,
        ledger: &mut Ledger,
    ) -> bool {
        let idle = !endpoint.progress() && endpoint.arm();
        let ended = endpoint.take_ended();
        let take = |posted: &mut Option<Posted>| {
            let result = endpoint.take_result(posted.as_ref()?.op)?;
            let gone = ended.map(|(peer, end)| Error::PeerGone(peer, end));
            assert!(result.is_ok() || result.err() == gone, "{result:?}");
            let bytes = posted.take()?.bytes();
            Some(&bytes[..result.ok()?.len])
        };
        ledger.sent += u64::from(take(send).is_some());
        if let Some(bytes) = take(recv) {
            ledger.receive(bytes);
        }
        if let Some((_, end)) = ended {
            assert_eq!(end, End::Failed(LinkError::Reset));
            assert!(send.is_none(), "a send outlived its session");
            ledger.next_epoch();
        }
        recv.get_or_insert_with(|| Posted::recv(endpoint, Filter::UNTAGGED, 1500));
        if let (None, Some(Status::Up(peer))) = (&send, endpoint.status(0)) {
            let bytes = message(ledger.epoch, ledger.sent).leak();
            *send = Posted::new(bytes, |spans| endpoint.post_send(peer, spans)).ok();
            ledger.has_sent = true;
        }
        idle
    }
}

/// Side 0 dies after `words` writes. Returns whether it got that far before the traffic was enough.
fn run(endpoints: [bool; 2], words: usize, seed: u64) -> bool {
    let (window, mut rng) = (Window::new(seed), Rng::with_seed(seed));
    let boot = |side: usize, fuse, rng: &mut Rng| {
        let link = window.builder(side, rng.choice([SMALL, LARGE, NO_POOL]).unwrap()).memory(fuse);
        window.bell(side).wake();
        match endpoints[side] {
            true => Side::Endpoint(endpoint(link), None, None),
            false => Side::Plain(link.plain().unwrap(), vec![0; 1500]),
        }
    };
    let (fuse, endless) = (Fuse(leak(Cell::new(words))), Fuse(leak(Cell::new(usize::MAX))));
    let mut sides = [boot(0, fuse, &mut rng), boot(1, endless, &mut rng)];
    let (mut ledgers, mut asleep) = (<[Ledger; 2]>::default(), [false; 2]);
    let mut rebooted = false;
    for _ in 0..TURNS {
        if !rebooted && fuse.0.get() == 0 {
            // The survivor may or may not run between the death, the loader and the boot.
            (0..rng.usize(..3)).for_each(|_| asleep[1] = sides[1].step(&mut ledgers[1]));
            match rng.u8(..3) {
                0 => window.words[..REGION / 4].iter().for_each(|word| word.store(0, SeqCst)),
                1 => window.words[..REGION / 4].iter().for_each(|w| w.store(rng.u32(..), SeqCst)),
                _ => {}
            }
            ledgers[0].next_epoch();
            ledgers[0].theirs = ledgers[1].epoch + u64::from(ledgers[1].has_sent);
            (sides[0], rebooted) = (boot(0, endless, &mut rng), true);
        }
        if ledgers.iter().all(|ledger| ledger.received >= ENOUGH) {
            return rebooted;
        }
        for (side, asleep) in asleep.iter_mut().enumerate() {
            *asleep &= !window.bell(side).take();
        }
        let side = rng.choice((0..2).filter(|&side| !asleep[side]).collect::<Vec<_>>());
        let side = side.unwrap_or_else(|| panic!("both sleep: {words} words, seed {seed}"));
        asleep[side] = sides[side].step(&mut ledgers[side]);
    }
    panic!("no end: {words} words, seed {seed}");
}

fn at_every_write(endpoints: [bool; 2]) {
    // The handshake takes the first few dozen writes, and gets many schedules.
    for (words, seed) in (0..64).flat_map(|words| (0..30).map(move |seed| (words, seed))) {
        assert!(run(endpoints, words, seed << 16 | words as u64));
    }
    let last = (64..).find(|&words| !run(endpoints, words, words as u64)).unwrap();
    assert!(last > 500, "the traffic was over after {last} words");
}

#[test]
fn a_plain_link_under_a_plain_link() {
    at_every_write([false, false]);
}

#[test]
fn a_plain_link_under_an_endpoint() {
    at_every_write([false, true]);
}

#[test]
fn an_endpoint_under_a_plain_link() {
    at_every_write([true, false]);
}

#[test]
fn an_endpoint_under_an_endpoint() {
    at_every_write([true, true]);
}

#[test]
fn a_loader_wipes_the_hello_of_a_side_that_waits() {
    let window = Window::new(0);
    window.words.iter().for_each(|word| word.store(0, SeqCst));
    // The firmware's first session has the id 1, and so will its next.
    let (mut firmware, mut host) = (window.plain(1, SMALL), window.plain(0, SMALL));
    assert_eq!(firmware.steps().join(), Ok(false));
    until(|| (host.steps().join().unwrap() & firmware.steps().join().unwrap()).then_some(()));
    host = window.plain(0, SMALL);
    assert_eq!(host.steps().join(), Ok(false));
    window.words.iter().for_each(|word| word.store(0, SeqCst));
    firmware = window.plain(1, SMALL);
    until(|| (firmware.steps().join().unwrap() & host.steps().join().unwrap()).then_some(()));
}
