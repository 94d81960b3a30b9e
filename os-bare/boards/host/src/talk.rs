//! What the host says to firmware that echoes, and what it expects back.

use std::time::{Duration, Instant};

use transom_linux::{End, Endpoint, Error, Event, Filter, LinkError, OpId, PeerId, To};

use crate::Result;
use crate::monitor::Monitor;

pub use crate::monitor::PATIENCE;
/// Around the sizes of slots, buffers, eager limits and pools, and then far beyond them.
const SIZES: [usize; 18] =
    [0, 1, 3, 4, 47, 48, 49, 127, 128, 129, 257, 497, 2048, 2049, 4097, 8193, 70_001, LARGE];
const LARGE: usize = 256 << 10;

/// Bytes that differ with their place and with the message.
pub fn pattern(len: usize, seed: u64) -> Vec<u8> {
    let byte = |at: u64| ((at + (seed << 20)).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 56) as u8;
    (0..len as u64).map(byte).collect()
}

pub fn check(holds: bool, otherwise: impl FnOnce() -> String) -> Result {
    if holds { Ok(()) } else { Err(otherwise().into()) }
}

pub struct Talk {
    pub endpoint: Endpoint,
    pub peer: PeerId,
}

impl Talk {
    pub fn join(address: &str) -> Result<Self> {
        let mut endpoint = Endpoint::new()?;
        let peer = endpoint.within(PATIENCE).connect(address)?;
        Ok(Self { endpoint, peer })
    }

    fn post(&mut self, to: To, message: Vec<u8>) -> Result<OpId> {
        Ok(self.endpoint.post_send(to, message).map_err(|refused| refused.error)?)
    }

    pub fn expect(&mut self, filter: Filter, message: &[u8]) -> Result {
        let mut buffer = vec![0; LARGE];
        let reply = self.endpoint.within(PATIENCE).recv_from(filter, &mut buffer)?;
        check(buffer[..reply.len] == *message, || {
            format!("{} bytes went out, and {} others came back", message.len(), reply.len)
        })
    }

    pub fn echo_all(&mut self, tagged: bool) -> Result {
        for (count, len) in (0..).zip(SIZES) {
            let (message, tag) = (pattern(len, count), count << 40 | count);
            let (to, filter) = match tagged {
                true => (self.peer.tag(tag), Filter::tag(tag)),
                false => (self.peer.into(), Filter::UNTAGGED),
            };
            self.endpoint.within(PATIENCE).send(to, &message)?;
            self.expect(filter, &message)?;
        }
        let kind = if tagged { "tagged" } else { "untagged" };
        println!("host: {} {kind} messages of 0 to {LARGE} bytes came back", SIZES.len());
        Ok(())
    }

    /// A short link refuses a message of several frames, and goes on.
    pub fn echo_short(&mut self) -> Result {
        let refused = self.endpoint.within(PATIENCE).send(self.peer, &pattern(LARGE, 0));
        check(refused == Err(Error::Aborted(self.peer)), || format!("it gave {refused:?}"))?;
        for len in 0..=496 {
            let message = pattern(len, len as u64);
            self.endpoint.within(PATIENCE).send(self.peer, &message)?;
            self.expect(Filter::UNTAGGED, &message)?;
        }
        println!("host: a long message was refused, and those of 0 to 496 bytes came back");
        Ok(())
    }

    /// Has both of the firmware's tagged tasks at work at once, and takes the later echo first.
    fn echo_two(&mut self) -> Result {
        let messages = [0, 1].map(|tag| pattern(LARGE - tag as usize, tag));
        for (tag, message) in (0..).zip(&messages) {
            self.post(self.peer.tag(tag), message.clone())?;
        }
        self.expect(Filter::tag(1), &messages[1])?;
        self.expect(Filter::tag(0), &messages[0])?;
        println!("host: two messages came back in the opposite order");
        Ok(())
    }

    /// Leaves a large message accepted and partly sent. Nothing moves while this side makes no call.
    fn send_part(&mut self) -> Result<OpId> {
        while self.endpoint.try_event().is_some() {}
        let op = self.post(self.peer.tag(0), pattern(LARGE, 0))?;
        let start = Instant::now();
        while !self.endpoint.progress() {
            check(start.elapsed() < PATIENCE, || "the message was not accepted".into())?;
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(op)
    }

    /// Waits for the session to end with `cause`, and returns the operations that failed with it.
    fn await_end(&mut self, cause: LinkError) -> Result<Vec<OpId>> {
        let (mut failed, expected) = (Vec::new(), End::Failed(cause));
        loop {
            match self.endpoint.within(PATIENCE).next_event()? {
                Event::Joined(peer) if peer == self.peer => {}
                Event::Completed(it) if it.result == Err(Error::PeerGone(self.peer, expected)) => {
                    failed.push(it.op);
                }
                Event::Left(_, end) if end == expected => {
                    println!("host: {end}");
                    return Ok(failed);
                }
                event => return Err(format!("unexpected: {event:?}").into()),
            }
        }
    }

    fn await_join(&mut self) -> Result {
        match self.endpoint.within(PATIENCE).next_event()? {
            Event::Joined(peer) => self.peer = peer,
            event => return Err(format!("unexpected: {event:?}").into()),
        }
        println!("host: joined the new session");
        Ok(())
    }

    pub fn crash(mut self) -> Result {
        self.echo_all(false)?;
        self.echo_all(true)?;
        self.echo_two()?;
        self.send_part()?;
        println!("host: exits in the middle of a message, without a word");
        std::process::exit(0)
    }

    pub fn reset(mut self, monitor: Monitor) -> Result {
        self.echo_two()?;
        self.reboot(monitor)
    }

    /// The part of [`reset`](Self::reset) that suits firmware with one task.
    pub fn reboot(mut self, mut monitor: Monitor) -> Result {
        let op = self.send_part()?;
        println!("host: resets the firmware in the middle of a message");
        monitor.run("stop")?;
        monitor.run("system_reset")?;
        monitor.run("cont")?;
        let failed = self.await_end(LinkError::Reset)?;
        check(failed == [op], || format!("{op:?} should fail once, and {failed:?} did"))?;
        self.await_join()?;
        self.echo_all(true)
    }

    pub fn halt(mut self, mut monitor: Monitor) -> Result {
        monitor.run("stop")?;
        let (to, message) = (self.peer.tag(0), pattern(LARGE, 0));
        let result = self.endpoint.within(Duration::from_millis(100)).send(to, &message);
        check(result == Err(Error::TimedOut), || format!("a halted peer gave {result:?}"))?;
        println!("host: a send to the halted firmware kept its deadline");
        monitor.run("cont")?;
        self.echo_two()
    }

    /// The address must ask for a heartbeat.
    pub fn silence(mut self, mut monitor: Monitor) -> Result {
        monitor.run("stop")?;
        self.await_end(LinkError::Silent)?;
        monitor.run("cont")?;
        self.await_join()
    }
}
