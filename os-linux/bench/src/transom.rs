//! Transom through its public calls, as any program would use them.

#![allow(unsafe_code)]

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use anyhow::{Context, Result, bail, ensure};
use transom_linux::{
    Config, Counters, Endpoint, Error, Event, Filter, OpId, PeerId, Segment, SharedEndpoint, Spans,
};

use crate::figure::{BURDEN, Situation, WINDOW};
use crate::payload::{self, Payload};
use crate::pipe::{PATIENCE, Pipe, Port, Posted, fills};
use crate::socket::Epoll;
use crate::team::new_name;
use crate::traffic::{Channel, Part};

pub const TAG: u64 = 0x7261;
const HANDLER: u32 = 0;

/// An endpoint, which sends its peers tagged messages.
pub struct Link {
    pub endpoint: Endpoint,
    pub name: String,
    pub peers: Vec<PeerId>,
    /// Whether its receives name no peer, as a server's do.
    pub from_any: bool,
    posted: [Option<OpId>; WINDOW],
    segment: Option<Segment>,
}

impl Link {
    pub fn open(config: &Config) -> Result<Self> {
        Self::bind(config, new_name())
    }

    pub fn bind(config: &Config, name: String) -> Result<Self> {
        let (endpoint, posted) = (config.clone().bind(&name)?, [None; WINDOW]);
        Ok(Self { endpoint, name, peers: Vec::new(), from_any: false, posted, segment: None })
    }

    #[inline(always)]
    fn filter(&self) -> Filter {
        Filter::tag(TAG).peer(self.peers[0])
    }

    /// The next peer to join.
    pub fn accept(&mut self) -> Result<PeerId> {
        loop {
            match self.endpoint.within(PATIENCE).next_event() {
                Ok(Event::Joined(peer)) if self.peers.contains(&peer) => {}
                Ok(Event::Joined(peer)) => return Ok(peer),
                other => bail!("another process did not connect: {other:?}"),
            }
        }
    }
}

impl Port for Link {
    fn address(&self) -> Vec<u8> {
        self.name.clone().into()
    }

    fn link(&mut self, address: &[u8], calls: bool) -> Result<()> {
        let peer = match calls {
            true => self.endpoint.within(PATIENCE).connect(str::from_utf8(address)?)?,
            false => self.accept()?,
        };
        self.peers.push(peer);
        self.from_any = self.peers.len() > 1;
        Ok(())
    }

    fn burden(&mut self, situation: Situation) -> Result<()> {
        let (endpoint, peer) = (&mut self.endpoint, self.peers[0]);
        let mut tags = (1..=BURDEN).map(|index| index << 16);
        let post = |it: &mut Endpoint, filter| it.post_recv(filter, vec![0; 8]).map(drop);
        match situation {
            Situation::Posted => {
                tags.try_for_each(|tag| post(endpoint, Filter::tag(tag).peer(peer)))?
            }
            Situation::Masked => {
                let other = endpoint.loopback()?;
                tags.try_for_each(|tag| post(endpoint, Filter::tag(tag).ignore(0xff).peer(other)))?;
            }
            Situation::Stored => tags.try_for_each(|tag| endpoint.send(peer.tag(tag), &[0; 8]))?,
            Situation::Segment => self.segment = Some(Segment::new(1 << 20)?),
            _ => {}
        }
        Ok(())
    }
}

impl Pipe for Link {
    /// A link finds the faster copy by trying both.
    const LEARNS: usize = 20;

    #[inline(always)]
    fn send(&mut self, link: usize, message: &[u8]) -> Result<()> {
        Ok(self.endpoint.send(self.peers[link].tag(TAG), message)?)
    }

    #[inline(always)]
    fn recv(&mut self, buffer: &mut [u8]) -> Result<()> {
        let len = match self.from_any {
            true => self.endpoint.recv_from(Filter::tag(TAG), buffer)?.len,
            false => self.endpoint.recv_from(self.filter(), buffer)?.len,
        };
        fills(len, buffer)
    }

    fn progress(&mut self) {
        self.endpoint.progress();
    }

    fn counters(&self) -> Option<Counters> {
        Some(self.endpoint.counters())
    }
}

impl Posted for Link {
    #[inline(always)]
    unsafe fn post_send(&mut self, slot: usize, message: *const [u8]) -> Result<()> {
        // SAFETY: the caller's promise.
        let message = unsafe { Spans::one(message) };
        self.posted[slot] = Some(self.endpoint.post_send_raw(self.peers[0].tag(TAG), message)?);
        Ok(())
    }

    #[inline(always)]
    unsafe fn post_recv(&mut self, slot: usize, buffer: *mut [u8]) -> Result<()> {
        // SAFETY: the caller's promise.
        let buffer = unsafe { Spans::one(buffer) };
        self.posted[slot] = Some(self.endpoint.post_recv_raw(self.filter(), buffer)?);
        Ok(())
    }

    #[inline(always)]
    fn wait(&mut self, slot: usize) -> Result<()> {
        self.endpoint.wait(self.posted[slot].context("nothing is posted")?)?.result?;
        Ok(())
    }
}

/// The same part, with its messages in a segment.
pub fn in_segment<'a>(part: &Part<'a>) -> Result<Part<'a>> {
    let segment = Arc::new(Segment::new(part.outbox.span().max(1))?);
    // SAFETY: the segment is that long, and nothing else has it.
    let outbox = unsafe { part.outbox.moved(segment.as_non_null().as_ptr().cast(), segment) };
    Ok(Part { outbox, ..part.clone() })
}

/// A handle for threads, which only one uses.
pub struct Threaded {
    endpoint: SharedEndpoint,
    peer: PeerId,
    _segment: Option<Segment>,
}

impl From<Link> for Threaded {
    fn from(Link { endpoint, peers, segment, .. }: Link) -> Self {
        Self { endpoint: SharedEndpoint::new(endpoint), peer: peers[0], _segment: segment }
    }
}

impl Pipe for Threaded {
    const LEARNS: usize = Link::LEARNS;

    #[inline(always)]
    fn send(&mut self, _: usize, message: &[u8]) -> Result<()> {
        Ok(self.endpoint.send(self.peer.tag(TAG), message)?)
    }

    #[inline(always)]
    fn recv(&mut self, buffer: &mut [u8]) -> Result<()> {
        fills(self.endpoint.recv_from(Filter::tag(TAG).peer(self.peer), buffer)?.len, buffer)
    }

    fn progress(&mut self) {
        self.endpoint.with(Endpoint::progress);
    }

    fn counters(&self) -> Option<Counters> {
        Some(self.endpoint.with(|it| it.counters()))
    }
}

/// An endpoint in the user's own event loop.
pub struct Polled(Link, Epoll);

impl Polled {
    pub fn new(link: Link) -> Result<Self> {
        let epoll = Epoll::new()?;
        epoll.add(&link.endpoint, 0)?;
        Ok(Self(link, epoll))
    }
}

impl Pipe for Polled {
    fn send(&mut self, link: usize, message: &[u8]) -> Result<()> {
        self.0.send(link, message)
    }

    fn recv(&mut self, buffer: &mut [u8]) -> Result<()> {
        let Self(link, epoll) = self;
        loop {
            match link.endpoint.try_recv(link.filter(), buffer) {
                Err(Error::WouldBlock) if link.endpoint.arm() => _ = epoll.wait(None)?,
                Err(Error::WouldBlock) => {}
                result => return fills(result?.len, buffer),
            }
        }
    }
}

/// What a handler and the loop around it tell each other. They run on one thread.
#[derive(Default)]
struct Tally {
    handled: AtomicUsize,
    damaged: AtomicBool,
}

/// Active messages, whose handler copies each payload to the receiver's own buffer.
pub struct Active {
    link: Link,
    outbox: Payload,
    inbox: Payload,
    tally: Arc<Tally>,
    awaited: usize,
}

impl Active {
    pub fn new(mut link: Link, part: &Part) -> Result<Self> {
        let tally = Arc::<Tally>::default();
        let (mut inbox, told) = (part.inbox.clone(), tally.clone());
        link.endpoint.set_handler(HANDLER, move |message| {
            let (from, to) = (message.payload, inbox.room(0, 0));
            let fits = from.len() == to.len();
            if fits {
                // SAFETY: both are that long.
                unsafe { crate::floor::copy(from.as_ptr(), to.as_mut_ptr(), to.len()) };
            }
            if !fits || inbox.read(0, true).is_err() {
                told.damaged.store(true, Relaxed);
            }
            told.handled.store(told.handled.load(Relaxed).wrapping_add(1), Relaxed);
        })?;
        // No message may come before its handler.
        part.team.meet(crate::team::doze);
        Ok(Self { link, outbox: part.outbox.clone(), inbox: part.inbox.clone(), tally, awaited: 0 })
    }
}

impl Channel for Active {
    #[inline(always)]
    fn send(&mut self, count: usize) -> Result<()> {
        let peer = self.link.peers[0];
        for _ in 0..count {
            self.link.endpoint.send(peer.active(HANDLER, 0), self.outbox.write(0))?;
        }
        Ok(())
    }

    #[inline(always)]
    fn recv(&mut self, count: usize) -> Result<()> {
        self.awaited = self.awaited.wrapping_add(count);
        let (tally, awaited) = (&*self.tally, self.awaited);
        let ahead = || tally.handled.load(Relaxed).wrapping_sub(awaited).cast_signed();
        self.link.endpoint.run_until(|| (ahead() >= 0).then_some(()));
        Ok(())
    }

    fn settle(&mut self) -> Result<()> {
        ensure!(!self.tally.damaged.load(Relaxed), "a message arrived damaged or out of order");
        Ok(())
    }

    fn progress(&mut self) {
        self.link.progress();
    }

    fn audit(&mut self) -> Result<()> {
        self.inbox.audit()
    }
}

/// Messages that are written in a segment and read there.
pub struct Views<'a> {
    link: Link,
    part: Part<'a>,
    /// Two take turns, so that one is written while the other's release is on its way.
    sources: [(Arc<Segment>, Option<OpId>); 2],
    sent: u64,
    received: u64,
}

impl<'a> Views<'a> {
    pub fn new(link: Link, part: &Part<'a>) -> Result<Self> {
        let source = || Segment::new(part.sends.max(1)).map(|segment| (segment.into(), None));
        Ok(Self { link, part: part.clone(), sources: [source()?, source()?], sent: 0, received: 0 })
    }
}

impl Channel for Views<'_> {
    #[inline(always)]
    fn send(&mut self, count: usize) -> Result<()> {
        let (Link { endpoint, peers, .. }, len) = (&mut self.link, self.part.sends);
        for _ in 0..count {
            self.sent += 1;
            let (segment, send) = &mut self.sources[self.sent as usize % 2];
            if let Some(op) = send.take() {
                endpoint.wait(op)?.result?;
            }
            // SAFETY: the segment is that long, and its last send has completed.
            let bytes = unsafe { &mut segment.as_non_null().as_mut()[..len] };
            payload::write(bytes, self.sent, self.part.figure.fresh);
            *send = Some(endpoint.post_segment(peers[0].tag(TAG), segment, ..len)?);
        }
        Ok(())
    }

    #[inline(always)]
    fn recv(&mut self, count: usize) -> Result<()> {
        let (filter, endpoint) = (self.link.filter().view(), &mut self.link.endpoint);
        for _ in 0..count {
            self.received += 1;
            let view = endpoint.recv_from(filter, &mut [])?.view.context("it is no view")?;
            let bytes = endpoint.view(view)?.as_ptr().context("it has no address")?;
            // SAFETY: the peer is this program, which leaves a message alone until its release.
            let bytes = unsafe { bytes.as_ref() };
            fills(self.part.receives, bytes)?;
            payload::check(bytes, self.received, self.part.figure.fresh)?;
            endpoint.release(view)?;
        }
        Ok(())
    }

    fn settle(&mut self) -> Result<()> {
        for op in self.sources.iter_mut().filter_map(|(_, send)| send.take()) {
            self.link.endpoint.wait(op)?.result?;
        }
        Ok(())
    }

    fn progress(&mut self) {
        self.link.progress();
    }
}
