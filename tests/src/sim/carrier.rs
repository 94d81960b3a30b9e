//! One direction of a carrier that loses, repeats, reorders and corrupts datagrams.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use fastrand::Rng;

/// How often each fault strikes, in percent.
#[derive(Clone, Copy, Debug, Default)]
pub struct Faults {
    /// A datagram never arrives.
    pub loss: u8,
    /// It arrives twice, the copy perhaps much later.
    pub duplicates: u8,
    /// It is held back while later ones pass.
    pub reordering: u8,
    /// It arrives with a bit flipped, or cut short.
    pub corruption: u8,
}

impl Faults {
    /// This much loss, and up to 5% of each other fault.
    pub fn with_loss(loss: u8, rng: &mut Rng) -> Self {
        let [duplicates, reordering, corruption] = [(); 3].map(|()| rng.u8(0..=5));
        Self { loss, duplicates, reordering, corruption }
    }
}

/// The datagrams on their way.
pub struct Carrier {
    /// A test may change them as it goes.
    pub faults: Faults,
    /// The time that a datagram takes, in nanoseconds.
    pub delay: u64,
    flying: BinaryHeap<Reverse<(u64, u64, Vec<u8>)>>,
    sent: u64,
}

impl Carrier {
    /// An empty carrier.
    pub fn new(faults: Faults, delay: u64) -> Self {
        Self { faults, delay, flying: BinaryHeap::new(), sent: 0 }
    }

    /// Takes a datagram.
    pub fn send(&mut self, datagram: &[u8], now: u64, rng: &mut Rng) {
        let strikes = |percent, rng: &mut Rng| rng.u8(..100) < percent;
        for copy in 0..=u64::from(strikes(self.faults.duplicates, rng)) {
            if strikes(self.faults.loss, rng) {
                continue;
            }
            let mut bytes = datagram.to_vec();
            if strikes(self.faults.corruption, rng) {
                let at = rng.usize(..bytes.len());
                if rng.bool() { bytes[at] ^= 1 << rng.u8(..8) } else { bytes.truncate(at) }
            }
            let held = u64::from(strikes(self.faults.reordering, rng)) * 4 + copy * 50;
            self.sent += 1;
            let arrival = now + self.delay + rng.u64(..=held * self.delay);
            self.flying.push(Reverse((arrival, self.sent, bytes)));
        }
    }

    /// When the next datagram arrives, or `u64::MAX`.
    pub fn due(&self) -> u64 {
        self.flying.peek().map_or(u64::MAX, |Reverse((arrival, ..))| *arrival)
    }

    /// The next datagram that has arrived.
    pub fn receive(&mut self, now: u64) -> Option<Vec<u8>> {
        (self.due() <= now).then(|| self.flying.pop().unwrap().0.2)
    }
}
