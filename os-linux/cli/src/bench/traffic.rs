//! Who sends when. Transom and the floor carry exactly the same traffic, with the same checks.

use std::time::Instant;

use anyhow::Result;

use super::measure::{Samples, Subject};
use super::payload::{Inbox, Outbox};
use super::{Figure, Test};

/// The most messages that are sent before an answer is awaited.
pub const WINDOW: usize = 64;
/// The length of that answer.
const ANSWER: usize = 8;

/// Moves messages between the two processes, in order.
pub trait Channel {
    /// Returns once `message` may be changed.
    fn send(&mut self, message: &[u8]) -> Result<()>;

    /// Receives a message that must fill `buffer` exactly.
    fn recv(&mut self, buffer: &mut [u8]) -> Result<()>;
}

pub struct Traffic<C> {
    channel: C,
    figure: Figure,
    leads: bool,
    outbox: Outbox,
    inbox: Inbox,
}

impl<C: Channel> Traffic<C> {
    pub fn new(channel: C, figure: Figure, leads: bool) -> Result<Self> {
        let back = if figure.test == Test::Latency { figure.size } else { ANSWER };
        let (sends, receives) = if leads { (figure.size, back) } else { (back, figure.size) };
        let (outbox, inbox) = (Outbox::new(sends)?, Inbox::new(receives)?);
        Ok(Self { channel, figure, leads, outbox, inbox })
    }

    #[inline(always)]
    fn send(&mut self, count: usize) -> Result<()> {
        self.outbox.send(
            count,
            #[inline(always)]
            |message| self.channel.send(message),
        )
    }

    #[inline(always)]
    fn recv(&mut self, count: usize) -> Result<()> {
        self.inbox.recv(
            count,
            #[inline(always)]
            |buffer| self.channel.recv(buffer),
        )
    }

    /// The follower's part in every test.
    #[inline(never)]
    fn answer(&mut self, windows: usize, window: usize) -> Result<()> {
        for _ in 0..windows {
            self.recv(window)?;
            self.send(1)?;
        }
        Ok(())
    }

    /// Times each round trip from one send to the next. The clock is read while the message is on
    /// its way, so reading it adds nothing.
    #[inline(never)]
    fn ping_pong(&mut self, trips: usize, samples: &mut Samples) -> Result<()> {
        let mut last = None;
        for _ in 0..trips {
            self.send(1)?;
            let now = Instant::now();
            if let Some(last) = last.replace(now) {
                samples.add(now - last, 2);
            }
            self.recv(1)?;
        }
        Ok(())
    }

    #[inline(never)]
    fn stream(&mut self, windows: usize, window: usize, samples: &mut Samples) -> Result<()> {
        let start = Instant::now();
        for _ in 0..windows {
            self.send(window)?;
            self.recv(1)?;
        }
        samples.add(start.elapsed(), windows * window);
        Ok(())
    }
}

impl<C: Channel> Subject for Traffic<C> {
    fn batch(&mut self, samples: &mut Samples) -> Result<()> {
        let fit = |bytes: usize| bytes / self.figure.size.max(1);
        if self.figure.test == Test::Latency {
            let trips = fit(4 << 20).clamp(2, 128);
            if self.leads { self.ping_pong(trips, samples) } else { self.answer(trips, 1) }
        } else {
            let window = fit(16 << 20).clamp(1, WINDOW);
            let windows = (fit(1 << 20) / window).clamp(1, 32);
            if self.leads {
                self.stream(windows, window, samples)
            } else {
                self.answer(windows, window)
            }
        }
    }

    fn audit(&mut self) -> Result<()> {
        self.inbox.audit()
    }
}
