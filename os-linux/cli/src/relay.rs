//! `transom relay`.
//!
//! Between a window and a carrier it is the library's [`Relay`], which mirrors regions. Between any
//! other two addresses it receives each message and sends it on, for one client at a time. A
//! second is told that the relay is full.

#![allow(unsafe_code)]

use std::collections::HashMap;
use std::fmt::Display;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use transom_linux::bridge::Outcome;
use transom_linux::{
    Completion, End, Endpoint, Error, Event, Filter, OpId, PeerId, Relay, RelayEvent, To,
    check_address,
};
use transom_share::{is_welcome, packet_limit};

use crate::access::Access;
use crate::units::Size;
use crate::{address, buffer, discard_all, echo, warn};

/// How long the next client waits for the server to take the last one's messages.
const GRACE: Duration = Duration::from_secs(1);
/// How long a side has to take its last messages before a reset.
const DELIVERY: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    /// The address to connect to
    a: String,
    /// The address to listen on
    b: String,
    /// The longest message, unless a window is joined to UDP or a serial line
    #[arg(long, default_value_t = echo::DEFAULT_LIMIT, value_name = "SIZE")]
    #[arg(allow_hyphen_values = true)]
    max_size: Size,
    #[command(flatten)]
    access: Access,
}

pub fn run(args: Args) -> Result<()> {
    if Relay::joins(&args.a, &args.b) { mirror(&args) } else { forward(&args) }
}

fn mirror(Args { a, b, .. }: &Args) -> Result<()> {
    let mut relay = Relay::new(a, b).map_err(|error| address::cannot("relay", "from", a, error))?;
    loop {
        match relay.run(Duration::MAX) {
            Some(RelayEvent::Left(Outcome::Failed(why))) => warn(format_args!("{why}")),
            Some(RelayEvent::Left(Outcome::Full | Outcome::Refused)) => {
                warn("the far side refused")
            }
            Some(RelayEvent::WindowClosed) => return Ok(()),
            Some(RelayEvent::LineGone) => bail!("the serial line or RPMsg channel has gone"),
            _ => {}
        }
    }
}

fn forward(args: &Args) -> Result<()> {
    // A limit that cannot be met, or a bad address, fails now, and not at the first client.
    buffer::zeroed(args.max_size.0)?;
    check_address(&args.a).context("cannot relay")?;
    if args.a == args.b {
        bail!("cannot relay {:?} to itself", args.a);
    }
    let mut endpoint = address::listen(args.access.config().max_clients(1), &args.b)?;
    let (mut waiting, mut server) = (Vec::new(), None);
    loop {
        let client = match waiting.pop().map_or_else(|| endpoint.next_event(), Event::Joined) {
            Event::Joined(peer) if Some(peer) != server => peer,
            Event::Left(peer, _) => {
                discard_all(&mut endpoint, peer);
                continue;
            }
            _ => continue,
        };
        let connected = endpoint.connect(&args.a);
        server = connected.map_err(|why| warn(format_args!("disconnected a client: {why}"))).ok();
        let is_clean = match server {
            // A window stays attached, and so joins each next session by itself.
            Some(peer) if peer == client => continue,
            Some(peer) => {
                let (endpoint, lanes) = (&mut endpoint, HashMap::new());
                let session = Session { endpoint, lanes, is_clean: true, unheard: Some(peer) };
                session.run([client, peer], args.max_size, &mut waiting)?
            }
            None => false,
        };
        for peer in server.into_iter().chain([client]) {
            // A byte stream's reader would take a close for its end.
            if is_clean {
                endpoint.disconnect(peer);
            } else {
                // A reset drops what is still on its way over a carrier.
                let _ =
                    endpoint.post_receipt(peer).and_then(|op| endpoint.within(DELIVERY).wait(op));
                endpoint.reset(peer);
            }
            discard_all(&mut endpoint, peer);
        }
        // A client that closes the window unmaps it.
        if args.b.starts_with("window:") {
            let attached = endpoint.attach(args.b.as_str());
            attached.map_err(|error| address::cannot("listen", "on", &args.b, error))?;
        }
    }
}

/// A buffer that is either receiving from one side or being sent to the other. Each direction has
/// one for tagged messages and one for untagged ones, so none can hold up another.
#[derive(Clone, Copy)]
struct Lane {
    from: PeerId,
    to: PeerId,
    tagged: bool,
    sending: bool,
}

struct Session<'a> {
    endpoint: &'a mut Endpoint,
    lanes: HashMap<OpId, Lane>,
    /// Whether no side has gone without closing, and the relay has dropped no message.
    is_clean: bool,
    /// The server, until its first message.
    unheard: Option<PeerId>,
}

impl Session<'_> {
    /// Returns once a side has gone, and all that it sent has been passed on, whether the end is clean.
    fn run(mut self, sides: [PeerId; 2], limit: Size, waiting: &mut Vec<PeerId>) -> Result<bool> {
        for [from, to] in [sides, [sides[1], sides[0]]] {
            for tagged in [false, true] {
                self.listen(Lane { from, to, tagged, sending: false }, buffer::zeroed(limit.0)?);
            }
        }
        while sides.iter().all(|&side| self.lanes.values().any(|lane| lane.from == side)) {
            let is_awaited =
                !waiting.is_empty() && self.endpoint.peers().all(|peer| peer != sides[0]);
            let patience = if is_awaited { GRACE } else { Duration::MAX };
            match self.endpoint.within(patience).next_event() {
                Ok(Event::Completed(done)) => self.advance(done, limit),
                Ok(Event::Joined(peer)) if !sides.contains(&peer) => waiting.insert(0, peer),
                Ok(Event::Rejected(why)) => warn(format_args!("turned a client away: {why}")),
                Ok(_) => {}
                // This spares a message that has begun to move.
                Err(_) => {
                    let sends = self.lanes.iter().filter(|(_, lane)| lane.sending);
                    sends.for_each(|(&op, _)| self.endpoint.cancel(op));
                }
            }
        }
        Ok(self.is_clean)
    }

    fn listen(&mut self, lane: Lane, mut buffer: Vec<u8>) {
        // SAFETY: `buffer::zeroed` initialised the whole capacity. `resize` would do that again.
        unsafe { buffer.set_len(buffer.capacity()) };
        let filter = if lane.tagged { Filter::ANY_TAG } else { Filter::UNTAGGED };
        match self.endpoint.post_recv(filter.peer(lane.from), buffer) {
            Ok(op) => _ = self.lanes.insert(op, Lane { sending: false, ..lane }),
            Err(refused) => {
                self.is_clean &= matches!(refused.error, Error::PeerGone(_, End::Closed))
            }
        }
    }

    fn advance(&mut self, Completion { op, result, mut buffer, .. }: Completion, limit: Size) {
        let Some(lane) = self.lanes.remove(&op) else { return };
        match result {
            Ok(mut message) if !lane.sending => {
                buffer.truncate(message.len);
                let is_first = self.unheard.take_if(|server| *server == lane.from).is_some();
                // `transom share` cannot see the link to firmware, whose frames its packets must fit.
                if is_first && is_welcome(&message) {
                    message.data = Some(packet_limit(self.endpoint, &message) as u64);
                }
                let to = if lane.tagged { lane.to.tag(message.tag) } else { To::new(lane.to) };
                let to = message.data.map_or(to, |data| to.data(data));
                match self.endpoint.post_send(to, buffer) {
                    Ok(op) => _ = self.lanes.insert(op, Lane { sending: true, ..lane }),
                    Err(refused) => self.give_up(lane, refused.error, refused.buffer),
                }
            }
            Err(Error::Truncated { len, .. }) => {
                self.fail(format_args!("{len} bytes exceed the limit of {limit}"));
            }
            Err(error) if lane.sending => self.give_up(lane, error, buffer),
            _ => self.listen(lane, buffer),
        }
    }

    /// A message that cannot be passed on ends the session, so that its sender learns of the loss.
    fn give_up(&mut self, lane: Lane, error: Error, buffer: Vec<u8>) {
        if matches!(error, Error::PeerGone(..) | Error::UnknownPeer) {
            // That side's own lanes end it, after its last messages.
            return self.listen(lane, buffer);
        }
        match error {
            Error::Cancelled => {
                self.fail("the next client waits behind a message that nobody takes")
            }
            _ => self.fail(error),
        }
    }

    fn fail(&mut self, why: impl Display) {
        warn(format_args!("ended a session: {why}"));
        self.lanes.clear();
        self.is_clean = false;
    }
}
