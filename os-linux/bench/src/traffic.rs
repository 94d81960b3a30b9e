//! Who sends when. Every transport carries exactly this traffic, with the same checks.

#![allow(unsafe_code)]

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustix::time::{ClockId, clock_gettime};
use transom_linux::Counters;

use crate::figure::{Figure, Pattern};
use crate::measure::{Samples, Subject};
use crate::payload::Payload;
use crate::pipe::{InTurn, Pipe, Port, Posted, wire};
use crate::team::Team;

/// The length of a stream's answers.
const ANSWER: usize = 8;
/// Longer than an endpoint spins by default, so that the receiver has fallen asleep.
const PAUSE: Duration = Duration::from_micros(300);

pub type Boxed<'a> = Box<dyn Subject + 'a>;

/// Moves numbered messages between two processes, and checks them.
pub trait Channel {
    /// See [`Pipe::LEARNS`].
    const LEARNS: usize = 1;

    /// Begins a batch in which this many messages will be received.
    fn expect(&mut self, _: usize) {}

    fn send(&mut self, count: usize) -> Result<()>;

    fn recv(&mut self, count: usize) -> Result<()>;

    /// Ends a batch.
    fn settle(&mut self) -> Result<()>;

    /// See [`Subject::progress`].
    fn progress(&mut self) {}

    /// See [`Subject::counters`].
    fn counters(&self) -> Option<Counters> {
        None
    }

    /// See [`Subject::audit`].
    fn audit(&mut self) -> Result<()> {
        Ok(())
    }
}

/// One process's part in a figure.
#[derive(Clone)]
pub struct Part<'a> {
    pub team: &'a Team,
    pub figure: Figure,
    /// The lengths of its messages, and of the other's.
    pub sends: usize,
    pub receives: usize,
    pub outbox: Payload,
    pub inbox: Payload,
}

impl<'a> Part<'a> {
    pub fn new(team: &'a Team, figure: Figure) -> Result<Self> {
        let Figure { pattern, size, fresh, situation } = figure;
        ensure!(size >= 8 || situation.peers() == 1, "with many peers, the least size is 8 bytes");
        let back = if pattern == Pattern::Stream { ANSWER } else { size };
        let (sends, receives) = if team.leads() { (size, back) } else { (back, size) };
        let outbox = Payload::new(sends, figure.depth(), fresh)?.into_source();
        let inbox = Payload::new(receives, figure.depth(), fresh)?;
        Ok(Self { team, figure, sends, receives, outbox, inbox })
    }

    pub fn over(&self, channel: impl Channel + 'a) -> Boxed<'a> {
        Box::new(Traffic { channel, figure: self.figure, team: self.team })
    }

    /// The traffic by calls that wait.
    pub fn through(&self, pipe: impl Pipe + 'a) -> Boxed<'a> {
        if self.figure.is_collective() {
            return Box::new(Collective { pipe, figure: self.figure, team: self.team });
        }
        self.over(Piped { pipe, outbox: self.outbox.clone(), inbox: self.inbox.clone() })
    }

    /// As `through`, through new ports in the figure's situation.
    pub fn between<P: Port + 'a>(&self, open: impl FnMut() -> Result<P>) -> Result<Boxed<'a>> {
        let mut ports = wire(self.team, self.figure, open)?;
        Ok(match self.figure.situation.peers() {
            1 => self.through(ports.remove(0)),
            links => self.through(InTurn::new(ports, links)),
        })
    }

    /// The traffic with several operations posted on each side.
    pub fn queued(&self, pipe: impl Posted + 'a) -> Boxed<'a> {
        let piped = Piped { pipe, outbox: self.outbox.clone(), inbox: self.inbox.clone() };
        self.over(Queued { piped, depth: self.figure.depth(), unposted: 0, posted: 0, oldest: 0 })
    }
}

struct Piped<P> {
    pipe: P,
    outbox: Payload,
    inbox: Payload,
}

impl<P: Pipe> Channel for Piped<P> {
    const LEARNS: usize = P::LEARNS;

    #[inline(always)]
    fn send(&mut self, count: usize) -> Result<()> {
        for _ in 0..count {
            self.pipe.send(0, self.outbox.write(0))?;
        }
        Ok(())
    }

    #[inline(always)]
    fn recv(&mut self, count: usize) -> Result<()> {
        for _ in 0..count {
            self.pipe.recv(self.inbox.room(0, 0))?;
            self.inbox.read(0, P::ORDERED)?;
        }
        Ok(())
    }

    fn settle(&mut self) -> Result<()> {
        self.pipe.progress();
        self.inbox.settle()
    }

    fn progress(&mut self) {
        self.pipe.progress();
    }

    fn audit(&mut self) -> Result<()> {
        self.inbox.audit()
    }

    fn counters(&self) -> Option<Counters> {
        self.pipe.counters()
    }
}

/// A stream's sends are posted, and so are their receives. An answer goes by calls that wait.
struct Queued<P> {
    piped: Piped<P>,
    depth: usize,
    /// The batch's receives that are still to be posted, those under way, and the first one's slot.
    unposted: usize,
    posted: usize,
    oldest: usize,
}

impl<P: Posted> Channel for Queued<P> {
    const LEARNS: usize = P::LEARNS;

    fn expect(&mut self, count: usize) {
        (self.unposted, self.oldest) = (count, 0);
    }

    #[inline(always)]
    fn send(&mut self, count: usize) -> Result<()> {
        if count == 1 {
            return self.piped.send(1);
        }
        let Piped { pipe, outbox, .. } = &mut self.piped;
        for (index, slot) in (0..count + self.depth).zip((0..self.depth).cycle()) {
            if index >= self.depth {
                pipe.wait(slot)?;
            }
            if index < count {
                // SAFETY: the buffer is next touched after the wait for its slot.
                unsafe { pipe.post_send(slot, outbox.write(slot)) }?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn recv(&mut self, count: usize) -> Result<()> {
        if count == 1 {
            return self.piped.recv(1);
        }
        let (Piped { pipe, inbox, .. }, depth) = (&mut self.piped, self.depth);
        let wrap = |slot| if slot < depth { slot } else { slot - depth };
        for _ in 0..count {
            while self.posted < depth && self.unposted != 0 {
                let slot = wrap(self.oldest + self.posted);
                // SAFETY: as in `send`.
                unsafe { pipe.post_recv(slot, inbox.room(slot, self.posted)) }?;
                (self.posted, self.unposted) = (self.posted + 1, self.unposted - 1);
            }
            pipe.wait(self.oldest)?;
            inbox.read(self.oldest, true)?;
            (self.posted, self.oldest) = (self.posted - 1, wrap(self.oldest + 1));
        }
        Ok(())
    }

    fn settle(&mut self) -> Result<()> {
        self.piped.settle()
    }

    fn progress(&mut self) {
        self.piped.progress();
    }

    fn audit(&mut self) -> Result<()> {
        self.piped.audit()
    }
}

/// The patterns between two processes.
struct Traffic<'a, C> {
    channel: C,
    figure: Figure,
    team: &'a Team,
}

/// In ns, and the same in all processes.
fn now() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

impl<C: Channel> Traffic<'_, C> {
    #[inline(never)]
    fn answer(&mut self, windows: usize, window: usize) -> Result<()> {
        for _ in 0..windows {
            self.channel.recv(window)?;
            self.channel.send(1)?;
        }
        Ok(())
    }

    #[inline(never)]
    fn ask(&mut self, windows: usize, window: usize) -> Result<Duration> {
        let start = Instant::now();
        for _ in 0..windows {
            self.channel.send(window)?;
            self.channel.recv(1)?;
        }
        Ok(start.elapsed())
    }

    /// Times each round trip from one send to the next. The clock is read while the message is on
    /// its way, so reading it adds nothing. A vector's page faults would show in the tail.
    #[inline(never)]
    fn ping_pong(&mut self, trips: usize, samples: &mut Samples) -> Result<()> {
        let times = &mut [Instant::now(); 128][..trips];
        for time in &mut *times {
            self.channel.send(1)?;
            *time = Instant::now();
            self.channel.recv(1)?;
        }
        times.windows(2).for_each(|pair| samples.add(pair[1] - pair[0], 2));
        Ok(())
    }

    fn wake(&mut self, samples: &mut Samples) -> Result<()> {
        let (start, leads) = (Instant::now(), self.team.leads());
        while leads && start.elapsed() < PAUSE {}
        let sent = now();
        if leads { self.channel.send(1) } else { self.channel.recv(1) }?;
        let received = self.team.hear(1, now(), std::hint::spin_loop);
        samples.add(Duration::from_nanos(received - sent), 1);
        Ok(())
    }
}

impl<C: Channel> Subject for Traffic<'_, C> {
    fn batch(&mut self, samples: &mut Samples) -> Result<()> {
        let (groups, window) = self.figure.shape();
        self.channel.expect(groups * window);
        match self.figure.pattern {
            Pattern::Wake => (0..groups).try_for_each(|_| self.wake(samples))?,
            _ if !self.team.leads() => self.answer(groups, window)?,
            Pattern::PingPong if groups > 8 => self.ping_pong(groups, samples)?,
            Pattern::PingPong => samples.add(self.ask(groups, 1)?, 2 * groups),
            _ => samples.add(self.ask(groups, window)?, groups * window),
        }
        self.channel.settle()
    }

    fn progress(&mut self) {
        self.channel.progress();
    }

    fn audit(&mut self) -> Result<()> {
        self.channel.audit()
    }

    fn counters(&self) -> Option<Counters> {
        self.channel.counters()
    }

    fn warm_up(&self) -> usize {
        let (groups, window) = self.figure.shape();
        C::LEARNS.div_ceil(groups * window)
    }
}

/// The patterns on every core. Each sender's messages are the numbers from 1, which must add up.
/// The time is for each message that any process receives.
struct Collective<'a, P> {
    pipe: P,
    figure: Figure,
    team: &'a Team,
}

impl<P: Pipe> Collective<'_, P> {
    #[inline(always)]
    fn send(&mut self, links: usize, numbers: std::ops::Range<usize>) -> Result<()> {
        // Each starts with another receiver, so that they do not all queue at one.
        let first = self.team.rank % links;
        for link in (first..links).chain(0..first) {
            for number in numbers.clone() {
                self.pipe.send(link, &(number as u64 + 1).to_ne_bytes())?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn sum(&mut self, count: usize) -> Result<u64> {
        let (mut sum, mut buffer) = (0u64, [0; 8]);
        for _ in 0..count {
            self.pipe.recv(&mut buffer)?;
            sum = sum.wrapping_add(u64::from_ne_bytes(buffer));
        }
        Ok(sum)
    }
}

impl<P: Pipe> Subject for Collective<'_, P> {
    fn batch(&mut self, samples: &mut Samples) -> Result<()> {
        let ((groups, window), others) = (self.figure.shape(), self.team.cpus.len() - 1);
        let (all, each) = (self.figure.pattern == Pattern::AllToAll, groups * window);
        let (start, mut sum) = (Instant::now(), 0u64);
        for group in 0..groups {
            let numbers = group * window..(group + 1) * window;
            let came = if all {
                self.send(others, numbers)?;
                self.sum(others * window)?
            } else if self.team.leads() {
                let came = self.sum(others * window)?;
                self.send(others, group..group + 1).map(|()| came)?
            } else {
                self.send(1, numbers)?;
                self.sum(1)?
            };
            sum = sum.wrapping_add(came);
        }
        let (senders, last) = if all || self.team.leads() { (others, each) } else { (1, groups) };
        ensure!(
            sum == (senders * last * (last + 1) / 2) as u64,
            "a message was lost or came twice"
        );
        // The batch lasts until the slowest has finished.
        self.team.meet(|| self.pipe.progress());
        samples.add(start.elapsed(), each * others * if all { others + 1 } else { 1 });
        Ok(())
    }

    fn progress(&mut self) {
        self.pipe.progress();
    }
}
