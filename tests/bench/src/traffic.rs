//! Who sends when. Every contender carries exactly this traffic.

use std::time::Instant;

use crate::contender::{Channel, Posted};
use crate::payload::Payload;
use crate::targets::{Figure, Test};

/// How many round trips give one 99.9th percentile.
const TAIL_TRIPS: usize = 10_000;

/// One process's part in the current figure.
pub struct Traffic {
    pub figure: Figure,
    pub leads: bool,
    pub outbound: Payload,
    pub inbound: Payload,
    /// The leader's times so far, in nanoseconds for each message.
    pub times: Vec<f64>,
}

impl Traffic {
    pub fn new(figure: Figure, leads: bool) -> Self {
        let (outbound, inbound) = (Payload::new(), Payload::new());
        let mut traffic = Self { figure, leads, outbound, inbound, times: Vec::new() };
        traffic.begin(figure);
        traffic
    }

    pub fn begin(&mut self, figure: Figure) {
        self.figure = figure;
        self.outbound.resize(figure, self.leads);
        self.inbound.resize(figure, !self.leads);
        self.outbound.fill(figure.depth());
    }

    /// Takes the times, and returns the one that stands for them.
    pub fn sum_up(&mut self) -> f64 {
        let permille = if self.figure.test == Test::Tail { 999 } else { 500 };
        let rank = self.times.len() * permille / 1000;
        self.times.sort_unstable_by(f64::total_cmp);
        self.times.drain(..).nth(rank).unwrap_or(f64::NAN)
    }

    /// How many groups of how many messages make a batch.
    fn shape(&self) -> (usize, usize) {
        let fit = |bytes: usize| bytes / self.figure.size;
        match self.figure.test {
            Test::Tail => (TAIL_TRIPS, 1),
            // The clock may step by 10 ns, so short round trips are timed together.
            Test::Latency => (fit(2 << 20).clamp(1, 8), fit(128 << 10).clamp(1, 32)),
            Test::Stream => {
                let window = self.figure.window();
                ((fit(1 << 20) / window).clamp(1, 32), window)
            }
        }
    }

    #[inline(always)]
    fn time(&mut self, messages: usize, work: impl FnOnce(&mut Payload, &mut Payload)) {
        // Copies, which the compiler can keep in registers.
        let (mut outbound, mut inbound) = (self.outbound, self.inbound);
        let start = self.leads.then(Instant::now);
        work(&mut outbound, &mut inbound);
        self.times.extend(start.map(|start| start.elapsed().as_nanos() as f64 / messages as f64));
        (self.outbound, self.inbound) = (outbound, inbound);
    }

    /// A batch with calls that wait, from one buffer to one buffer.
    #[inline(never)]
    pub fn waiting(&mut self, channel: &mut impl Channel) {
        let (groups, count) = self.shape();
        match (self.leads, self.figure.test) {
            (true, Test::Stream) => self.time(groups * count, |outbound, inbound| {
                ask(channel, (outbound, inbound), groups, count);
            }),
            (true, _) => (0..groups).for_each(|_| {
                self.time(2 * count, |outbound, inbound| {
                    ask(channel, (outbound, inbound), count, 1);
                });
            }),
            (false, test) => self.time(1, |outbound, inbound| {
                let window = if test == Test::Stream { count } else { 1 };
                for _ in 0..groups * count / window {
                    for _ in 0..window {
                        recv(channel, inbound);
                    }
                    send(channel, outbound);
                }
            }),
        }
    }

    /// A batch of a stream with several operations posted on each side.
    #[inline(never)]
    pub fn posted(&mut self, channel: &mut impl Posted) {
        let ((windows, window), depth, leads) = (self.shape(), self.figure.depth(), self.leads);
        let total = windows * window;
        self.time(total, |outbound, inbound| {
            if leads {
                for _ in 0..windows {
                    for index in 0..window {
                        let slot = index & (depth - 1);
                        if index >= depth {
                            channel.wait(slot);
                        }
                        // SAFETY: the buffer is next touched after the wait for its slot.
                        unsafe { channel.post_send(slot, outbound.write(slot)) };
                    }
                    (0..depth).for_each(|slot| channel.wait(slot));
                    recv(channel, inbound);
                }
                return;
            }
            // SAFETY: as above.
            (0..depth).for_each(|slot| unsafe { channel.post_recv(slot, inbound.buffer(slot)) });
            for index in 0..total {
                let slot = index & (depth - 1);
                channel.wait(slot);
                inbound.read(slot);
                if index + depth < total {
                    // SAFETY: as above.
                    unsafe { channel.post_recv(slot, inbound.buffer(slot)) };
                }
                if (index + 1) & (window - 1) == 0 {
                    send(channel, outbound);
                }
            }
        });
    }
}

#[inline(always)]
fn ask(
    channel: &mut impl Channel,
    (outbound, inbound): (&mut Payload, &mut Payload),
    windows: usize,
    window: usize,
) {
    for _ in 0..windows {
        for _ in 0..window {
            send(channel, outbound);
        }
        recv(channel, inbound);
    }
}

#[inline(always)]
fn send(channel: &mut impl Channel, outbound: &mut Payload) {
    // SAFETY: no operation is posted on this buffer.
    channel.send(unsafe { &*outbound.write(0) });
}

#[inline(always)]
fn recv(channel: &mut impl Channel, inbound: &mut Payload) {
    // SAFETY: as in `send`.
    channel.recv(unsafe { &mut *inbound.buffer(0) });
    inbound.read(0);
}
