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

/// Moves numbered messages between the two processes, in order, and checks them.
pub trait Channel {
    fn send(&mut self, count: usize) -> Result<()>;

    fn recv(&mut self, count: usize) -> Result<()>;

    /// Ends a batch, after which neither process may need the other's progress.
    fn settle(&mut self) -> Result<()> {
        Ok(())
    }

    /// Makes the checks that are too slow to be timed.
    fn audit(&mut self) -> Result<()>;
}

/// Moves one message at a time, from any buffer to any buffer.
pub trait Pipe {
    /// Returns once `message` may be changed.
    fn send(&mut self, message: &[u8]) -> Result<()>;

    /// Receives a message that must fill `buffer` exactly.
    fn recv(&mut self, buffer: &mut [u8]) -> Result<()>;
}

/// The channel through a pipe.
pub struct Piped<P> {
    pub pipe: P,
    pub outbox: Outbox,
    pub inbox: Inbox,
}

impl<P> Piped<P> {
    pub fn new(pipe: P, Part { sends, receives, fresh, .. }: Part) -> Result<Self> {
        Ok(Self { pipe, outbox: Outbox::new(sends, fresh)?, inbox: Inbox::new(receives, fresh)? })
    }
}

impl<P: Pipe> Channel for Piped<P> {
    #[inline(always)]
    fn send(&mut self, count: usize) -> Result<()> {
        self.outbox.send(
            count,
            #[inline(always)]
            |message| self.pipe.send(message),
        )
    }

    #[inline(always)]
    fn recv(&mut self, count: usize) -> Result<()> {
        self.inbox.recv(
            count,
            #[inline(always)]
            |buffer| self.pipe.recv(buffer),
        )
    }

    fn audit(&mut self) -> Result<()> {
        self.inbox.audit()
    }
}

/// One process's part in a figure.
#[derive(Clone, Copy)]
pub struct Part {
    pub figure: Figure,
    pub leads: bool,
    /// The lengths of its messages, and of the other's.
    pub sends: usize,
    pub receives: usize,
    /// Whether each message is written in full before it is sent, and read in full afterwards.
    pub fresh: bool,
}

impl Part {
    pub fn new(figure: Figure, leads: bool, fresh: bool) -> Self {
        let back = if figure.test == Test::Latency { figure.size } else { ANSWER };
        let (sends, receives) = if leads { (figure.size, back) } else { (back, figure.size) };
        Self { figure, leads, sends, receives, fresh }
    }

    pub fn over<'a>(self, channel: impl Channel + 'a) -> Box<dyn Subject + 'a> {
        Box::new(Traffic { channel, figure: self.figure, leads: self.leads })
    }
}

struct Traffic<C> {
    channel: C,
    figure: Figure,
    leads: bool,
}

impl<C: Channel> Traffic<C> {
    /// The follower's part in every test.
    #[inline(never)]
    fn answer(&mut self, windows: usize, window: usize) -> Result<()> {
        for _ in 0..windows {
            self.channel.recv(window)?;
            self.channel.send(1)?;
        }
        Ok(())
    }

    /// Times each round trip from one send to the next. The clock is read while the message is on
    /// its way, so reading it adds nothing.
    #[inline(never)]
    fn ping_pong(&mut self, trips: usize, samples: &mut Samples) -> Result<()> {
        let mut last = None;
        for _ in 0..trips {
            self.channel.send(1)?;
            let now = Instant::now();
            if let Some(last) = last.replace(now) {
                samples.add(now - last, 2);
            }
            self.channel.recv(1)?;
        }
        Ok(())
    }

    #[inline(never)]
    fn stream(&mut self, windows: usize, window: usize, samples: &mut Samples) -> Result<()> {
        let start = Instant::now();
        for _ in 0..windows {
            self.channel.send(window)?;
            self.channel.recv(1)?;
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
        }?;
        self.channel.settle()
    }

    fn audit(&mut self) -> Result<()> {
        self.channel.audit()
    }
}
