//! Transom through its public calls, as any program would use them.

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use anyhow::{Result, bail};
use transom_linux::{Config, Endpoint, Event, Filter, OpId, PeerId, Segment, Spans};

use super::{Channel, Posted};
use crate::pair::Pair;
use crate::payload::{Arena, WINDOW};
use crate::targets::Figure;

const TAG: u64 = 0x7261;
const HANDLER: u32 = 1;

/// An endpoint with one peer, which it sends tagged messages.
pub struct Link {
    endpoint: Endpoint,
    peer: PeerId,
    posted: [Option<OpId>; WINDOW],
    /// Where its messages lie, if it sends from a segment.
    segment: Option<Arc<Segment>>,
}

impl Link {
    pub fn local(pair: &Pair, config: Config) -> Result<Self> {
        let leader = pair.leaders(std::process::id());
        let name = format!("transom-compare-{leader}-{}", pair.meetings());
        let server = pair.leads.then(|| config.clone().bind(&name)).transpose()?;
        Self::join(server, config, &name)
    }

    /// The leader brings the endpoint that is bound at `address`.
    pub fn join(server: Option<Endpoint>, config: Config, address: &str) -> Result<Self> {
        let serves = server.is_some();
        let mut endpoint = server.map_or_else(|| config.open(), Ok)?;
        let peer = match serves.then(|| endpoint.next_event()) {
            None => endpoint.connect(address)?,
            Some(Event::Joined(peer)) => peer,
            Some(event) => bail!("the other process did not join: {event:?}"),
        };
        Ok(Self { endpoint, peer, posted: [None; WINDOW], segment: None })
    }

    /// Sends from a segment that holds two messages of this size.
    pub fn with_segment(self, size: usize) -> Result<Self> {
        Ok(Self { segment: Some(Arc::new(Segment::new(2 * size)?)), ..self })
    }
}

impl Channel for Link {
    #[inline(always)]
    fn send(&mut self, message: &[u8]) {
        self.endpoint.send(self.peer.tag(TAG), message).expect("a send failed");
    }

    #[inline(always)]
    fn recv(&mut self, buffer: &mut [u8]) {
        let filter = Filter::tag(TAG).peer(self.peer);
        self.endpoint.recv_from(filter, buffer).expect("a receive failed");
    }

    fn progress(&mut self) {
        self.endpoint.progress();
    }

    fn prepare(&mut self, figure: Figure) {
        assert!(self.segment.iter().all(|it| figure.depth() * figure.size <= it.len()));
    }

    fn source(&self) -> Option<Arena> {
        self.segment.as_ref().map(|segment| Arena(segment.as_non_null().cast()))
    }
}

impl Posted for Link {
    #[inline(always)]
    unsafe fn post_send(&mut self, slot: usize, message: *const [u8]) {
        // SAFETY: the caller's promise.
        let op = self.endpoint.post_send_raw(self.peer.tag(TAG), unsafe { Spans::one(message) });
        self.posted[slot] = Some(op.expect("a send was refused"));
    }

    #[inline(always)]
    unsafe fn post_recv(&mut self, slot: usize, buffer: *mut [u8]) {
        let filter = Filter::tag(TAG).peer(self.peer);
        // SAFETY: the caller's promise.
        let op = self.endpoint.post_recv_raw(filter, unsafe { Spans::one(buffer) });
        self.posted[slot] = Some(op.expect("a receive was refused"));
    }

    #[inline(always)]
    fn wait(&mut self, slot: usize) {
        let op = self.posted[slot].take().expect("the slot is in use");
        self.endpoint.wait(op).and_then(|done| done.result).expect("an operation failed");
    }
}

/// What the handler has been given. One round of progress may run it for a whole window.
struct Arrived {
    payloads: [AtomicU64; WINDOW],
    count: AtomicUsize,
}

/// Active messages with a payload of 8 bytes.
pub struct Active {
    link: Link,
    arrived: Arc<Arrived>,
    taken: usize,
}

impl Active {
    pub fn new(mut link: Link) -> Result<Self> {
        let payloads = [const { AtomicU64::new(0) }; WINDOW];
        let arrived = Arc::new(Arrived { payloads, count: AtomicUsize::new(0) });
        let theirs = arrived.clone();
        link.endpoint.set_handler(HANDLER, move |message| {
            let (count, payload) =
                (theirs.count.load(Relaxed), message.payload.try_into().unwrap());
            theirs.payloads[count % WINDOW].store(u64::from_ne_bytes(payload), Relaxed);
            theirs.count.store(count + 1, Relaxed);
        })?;
        Ok(Self { link, arrived, taken: 0 })
    }
}

impl Channel for Active {
    #[inline(always)]
    fn send(&mut self, message: &[u8]) {
        let Link { endpoint, peer, .. } = &mut self.link;
        endpoint.send(peer.active(HANDLER, 0), message).expect("a send failed");
    }

    #[inline(always)]
    fn recv(&mut self, buffer: &mut [u8]) {
        let Self { link, arrived, taken } = self;
        let has_come = || (arrived.count.load(Relaxed) != *taken).then_some(());
        has_come().unwrap_or_else(|| link.endpoint.run_until(has_come));
        buffer.copy_from_slice(&arrived.payloads[*taken % WINDOW].load(Relaxed).to_ne_bytes());
        *taken += 1;
    }

    fn progress(&mut self) {
        self.link.progress();
    }
}

/// Messages that are written and read in place: in the link's segment, or else in a loan.
pub struct Views {
    link: Link,
    /// The last send, and the half of the segment that the next one uses.
    last: Option<OpId>,
    half: usize,
}

impl Views {
    pub fn new(link: Link) -> Self {
        Self { link, last: None, half: 0 }
    }
}

/// # Safety
/// `to` has room for the message, and nobody else uses it.
#[inline(always)]
unsafe fn copy_ends(message: &[u8], to: NonNull<u8>) {
    for at in [0, message.len() - 8] {
        // SAFETY: the caller's promise.
        unsafe { to.add(at).as_ptr().copy_from_nonoverlapping(message[at..].as_ptr(), 8) };
    }
}

impl Channel for Views {
    const VIEWS: bool = true;

    #[inline(always)]
    fn send(&mut self, message: &[u8]) {
        let Link { endpoint, peer, segment, .. } = &mut self.link;
        let op = if let Some(segment) = segment {
            let start = self.half * message.len();
            self.half ^= 1;
            // SAFETY: the segment holds two messages, and the send before the last has completed.
            unsafe { copy_ends(message, segment.as_non_null().cast().add(start)) };
            endpoint.post_segment(peer.tag(TAG), segment, start..start + message.len())
        } else {
            let loan = endpoint.lend(*peer, message.len()).expect("a loan was refused");
            let bytes = endpoint.fill(&loan, |packer| packer.take_all()).ok().flatten().unwrap();
            // SAFETY: the loan has the message's length.
            unsafe { copy_ends(message, bytes.cast()) };
            endpoint.post_loan(peer.tag(TAG), loan)
        };
        if let Some(last) = self.last.replace(op.expect("a send was refused")) {
            endpoint.wait(last).and_then(|done| done.result).expect("a send failed");
        }
    }

    #[inline(always)]
    fn recv(&mut self, buffer: &mut [u8]) {
        let Link { endpoint, peer, .. } = &mut self.link;
        let message = endpoint.recv_from(Filter::tag(TAG).peer(*peer).view(), &mut []);
        let view = message.expect("a receive failed").view.expect("a message came without a view");
        let bytes = endpoint.view(view).expect("a view has ended");
        for at in [0, buffer.len() - 8] {
            assert!(bytes.copy_to(at, &mut buffer[at..][..8]));
        }
        endpoint.release(view).expect("a view has ended");
    }

    fn progress(&mut self) {
        self.link.progress();
    }

    fn prepare(&mut self, figure: Figure) {
        assert!(self.link.segment.iter().all(|segment| 2 * figure.size <= segment.len()));
    }
}
