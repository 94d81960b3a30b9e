//! `transom gateway`: publishes, subscribes and serves on behalf of firmware.
//!
//! The firmware declares its ports, as `transom_patterns::node` describes. They last as long as its
//! session, so to Linux programs a reset looks like a process that dies and starts again.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Display;
use std::hash::{BuildHasher, RandomState};
use std::mem;
use std::os::fd::AsFd;
use std::time::Duration;

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, poll};
use transom_linux::Error::{PeerGone, Truncated};
use transom_linux::{Config, End, Endpoint, Event, PeerId, PostError, SetupError, WindowError};
use transom_patterns::node::{self, HELLO, Kind, MAX_PORTS, PREFIX, Prefix};
use transom_topics::{Error, Publisher, Request, Server, Service, Subscriber, Topic, Type};

use crate::access::Access;
use crate::address::cannot;
use crate::units::Size;
use crate::{buffer, warn};

/// The most messages that are on their way to the firmware. Others wait where they are.
const MAX_SENDS: usize = 16;
/// The most calls that await its answer. Beyond that, the oldest fails.
const MAX_CALLS: usize = 1024;
/// The pause before each further try to connect, also after a session: that may have ended at once.
const RETRY: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Args {
    /// The firmware: a socket of `transom share`, `window:PATH`, `udp://HOST:PORT` or `serial:PATH`
    address: String,
    /// The longest sample or reply that the firmware may send
    #[arg(long, default_value_t = Size(1 << 20), value_name = "SIZE", allow_hyphen_values = true)]
    max_size: Size,
    #[command(flatten)]
    access: Access,
}

pub fn run(args: Args) -> Result<()> {
    let access = args.access.config();
    let (mut endpoint, mut log) = (access.clone().fail_fast(true).open()?, Log::default());
    loop {
        // A declaration must fit, whatever the limit.
        let buffer = buffer::zeroed(args.max_size.0.saturating_add(PREFIX).max(512))?;
        match endpoint.connect(&args.address) {
            Ok(peer) => {
                let link = Link { endpoint: &mut endpoint, peer, sends: 0 };
                let (ports, calls, held) = Default::default();
                // Firmware may still answer a call of an earlier session's.
                let next_call = RandomState::new().hash_one(()) as u32;
                let session =
                    Session { link, access: &access, log: &mut log, ports, calls, next_call, held };
                let end = session.run(buffer);
                log.down(format_args!("the firmware has left: {end}"));
                endpoint.disconnect(peer);
                crate::discard_all(&mut endpoint, peer);
                while endpoint.try_event().is_some() {}
            }
            Err(
                error @ (SetupError::Absent(_)
                | SetupError::Busy(_)
                | SetupError::Refused
                | SetupError::Window(WindowError::NoAnswer(_))),
            ) => log.down(format_args!("waiting for the firmware: {error}")),
            Err(error) => return Err(cannot("connect", "to", &args.address, error)),
        }
        std::thread::sleep(RETRY);
    }
}

/// What the user has been told since firmware last declared a port, so that no retry repeats it.
#[derive(Default)]
struct Log {
    /// Why the link was last down.
    cause: String,
    has_ignored: bool,
}

impl Log {
    fn down(&mut self, cause: impl Display) {
        if mem::replace(&mut self.cause, cause.to_string()) != self.cause {
            warn(&self.cause);
        }
    }

    fn ignored(&mut self) {
        if !mem::replace(&mut self.has_ignored, true) {
            warn("ignoring messages that are not of topics or calls");
        }
    }

    fn declared(&mut self) {
        if !mem::take(self).cause.is_empty() {
            warn("the firmware has joined");
        }
    }
}

struct Link<'a> {
    endpoint: &'a mut Endpoint,
    peer: PeerId,
    sends: usize,
}

impl Link<'_> {
    fn send(&mut self, parts: &[&[u8]]) {
        // If the firmware has gone, the receive tells, after its last messages.
        self.sends += usize::from(self.endpoint.post_send(self.peer, parts.concat()).is_ok());
    }

    /// Tells the user and the firmware.
    fn refuse(&mut self, port: u8, name: &str, limit: usize, error: &Error) {
        warn(format_args!("{name:?}: {error}"));
        let why = error.to_string();
        if self.sends < MAX_SENDS + MAX_PORTS {
            let prefix = Prefix { kind: Kind::REFUSED, port, value: 0 }.to_bytes();
            self.send(&[&prefix, &why.as_bytes()[..why.floor_char_boundary(limit)]]);
        }
    }
}

enum Role {
    Publisher {
        publisher: Box<Publisher>,
        header: usize,
    },
    /// `dropped` counts those too that were too long.
    Subscriber {
        subscriber: Box<Subscriber>,
        may_send: bool,
        dropped: u64,
    },
    Server(Box<Server>),
}

struct Port {
    name: String,
    limit: usize,
    role: Role,
}

impl Role {
    fn open(port: node::Port, access: &Config) -> Result<Self, Error> {
        let or = |(name, size): (&str, u32), default| match name {
            "" => default,
            _ => Type::new(name, size as usize),
        };
        let first = or(port.types[0], Type::of::<[u8]>());
        if port.kind == Kind::SERVER {
            let service = Service::new(port.name).allow_like(access).request_type(first);
            let server = service.reply_type(or(port.types[1], Type::of::<[u8]>())).server()?;
            return Ok(Self::Server(server.into()));
        }
        let (header, count) = (or(port.types[1], Type::of::<()>()), port.count as usize);
        let topic = Topic::new(port.name)
            .allow_like(access)
            .payload_type(first)
            .header_type(header.clone());
        Ok(if port.kind == Kind::PUBLISHER {
            Self::Publisher {
                publisher: topic.history(count).publisher()?.into(),
                header: header.size(),
            }
        } else {
            let subscriber =
                topic.depth(count).lossless(port.kind == Kind::LOSSLESS).subscriber()?;
            Self::Subscriber { subscriber: subscriber.into(), may_send: true, dropped: 0 }
        })
    }
}

impl Port {
    /// Passes a sample or a request on to the firmware. Returns the request.
    fn forward(&mut self, link: &mut Link, port: u8, call: u32) -> Result<Option<Request>, Error> {
        match &mut self.role {
            Role::Subscriber { subscriber, may_send: may_send @ true, dropped } => {
                let sample = subscriber.try_recv()?;
                *dropped = dropped.saturating_add(sample.dropped());
                if sample.header_ptr().len() + sample.len() > self.limit {
                    *dropped = dropped.saturating_add(1);
                    return Ok(None);
                }
                let value = mem::take(dropped).try_into().unwrap_or(u32::MAX);
                let prefix = Prefix { kind: Kind::SAMPLE, port, value }.to_bytes();
                link.send(&[&prefix, &sample.header_to_vec(), &sample.to_vec()]);
                *may_send = false;
                Ok(None)
            }
            Role::Server(server) => {
                let request = Some(server.try_recv()?).filter(|it| it.len() <= self.limit);
                let prefix = Prefix { kind: Kind::REQUEST, port, value: call }.to_bytes();
                Ok(request.inspect(|request| link.send(&[&prefix, &request.to_vec()])))
            }
            _ => Err(Error::WouldBlock),
        }
    }
}

struct Session<'a> {
    link: Link<'a>,
    access: &'a Config,
    log: &'a mut Log,
    ports: BTreeMap<u8, Port>,
    /// Oldest first.
    calls: VecDeque<(u32, Request)>,
    next_call: u32,
    /// A message of the firmware's that waits for a lossless subscriber: its buffer and its length.
    held: Option<(Vec<u8>, usize)>,
}

impl Session<'_> {
    fn run(mut self, buffer: Vec<u8>) -> End {
        self.link.send(&[&HELLO]);
        self.held = Some((buffer, 0));
        let (mut receive, mut left) = (None, None);
        loop {
            let mut has_moved = false;
            if let Some((buffer, len)) = self.held.take() {
                if self.take(&buffer[..len]) {
                    match self.link.endpoint.post_recv(self.link.peer, buffer) {
                        Ok(op) => receive = Some(op),
                        Err(PostError { error: PeerGone(_, end), .. }) => return end,
                        Err(_) => return left.unwrap_or(End::Disconnected),
                    }
                } else {
                    self.held = Some((buffer, len));
                }
            }
            while let Some(event) = self.link.endpoint.try_event() {
                has_moved = true;
                match event {
                    Event::Completed(done) if Some(done.op) == receive => {
                        match done.result {
                            Err(Truncated { len, .. }) => self.drop_too_long(&done.buffer, len),
                            Err(PeerGone(_, end)) => return end,
                            _ => {}
                        }
                        self.held = Some((done.buffer, done.result.map_or(0, |it| it.len)));
                    }
                    Event::Completed(_) => self.link.sends = self.link.sends.saturating_sub(1),
                    Event::Left(peer, end) if peer == self.link.peer => left = Some(end),
                    _ => {}
                }
            }
            // The firmware's last samples may wait for long, which its callers must not.
            if left.is_some() && !has_moved {
                self.ports.retain(|_, port| matches!(port.role, Role::Publisher { .. }));
            }
            if !(has_moved | self.forward()) {
                self.sleep();
            }
        }
    }

    /// Drops a message of which only the `start` has fitted. If it is a reply, its call fails.
    fn drop_too_long(&mut self, start: &[u8], len: u64) {
        warn(format_args!("dropped a message of {len} bytes: see --max-size"));
        if let Some((Prefix { kind: Kind::REPLY, value, .. }, _)) = Prefix::parse(start) {
            self.calls.retain(|&(call, _)| call != value);
        }
    }

    /// Acts on a message of the firmware's. Returns `false` if that has to wait.
    fn take(&mut self, message: &[u8]) -> bool {
        let Some((prefix @ Prefix { kind, port: index, value }, body)) = Prefix::parse(message)
        else {
            if !message.is_empty() {
                self.log.ignored();
            }
            return true;
        };
        if let Some(port) =
            node::Port::parse(prefix, body).filter(|_| usize::from(index) < MAX_PORTS)
        {
            self.log.declared();
            self.ports.remove(&index);
            let (name, limit) = (String::from(port.name), port.limit as usize);
            match Role::open(port, self.access) {
                Ok(role) => _ = self.ports.insert(index, Port { name, limit, role }),
                Err(error) => self.link.refuse(index, &name, limit.max(body.len()), &error),
            }
            return true;
        }
        let Some(Port { name, role, .. }) = self.ports.get_mut(&index) else { return true };
        let result = match (kind, role) {
            (Kind::SAMPLE, Role::Publisher { publisher, header }) => {
                if publisher.ready(Duration::ZERO).is_err() {
                    return false;
                }
                publish(publisher, *header, body)
            }
            (Kind::TAKEN, Role::Subscriber { may_send, .. }) => {
                *may_send = true;
                Ok(())
            }
            (Kind::REPLY | Kind::DECLINE, Role::Server(_)) => {
                let found = self.calls.iter().position(|&(call, _)| call == value);
                let request = found.and_then(|found| self.calls.remove(found));
                request.filter(|_| kind == Kind::REPLY).map_or(Ok(()), |(_, it)| it.reply(body))
            }
            _ => Ok(()),
        };
        if let Err(error) = result {
            warn(format_args!("{name:?}: dropped a message of the firmware's: {error}"));
        }
        true
    }

    /// Gives each port a turn, however many sends that makes. Returns whether any had something.
    fn forward(&mut self) -> bool {
        let mut has_moved = false;
        let has_room = self.link.sends < MAX_SENDS;
        for (&index, port) in self.ports.iter_mut().filter(|_| has_room) {
            match port.forward(&mut self.link, index, self.next_call) {
                Err(Error::WouldBlock) => continue,
                Err(error) => self.link.refuse(index, &port.name, port.limit, &error),
                Ok(None) => {}
                Ok(Some(request)) => {
                    self.calls.push_back((self.next_call, request));
                    self.calls.drain(..self.calls.len().saturating_sub(MAX_CALLS));
                    self.next_call = self.next_call.wrapping_add(1);
                }
            }
            has_moved = true;
        }
        has_moved
    }

    fn sleep(&mut self) {
        let held = self.held.as_ref().and_then(|(buffer, len)| Prefix::parse(&buffer[..*len]));
        let (stalled, has_room) =
            (held.map(|(prefix, _)| prefix.port), self.link.sends < MAX_SENDS);
        let mut is_idle = self.link.endpoint.arm();
        let mut files = vec![self.link.endpoint.as_fd()];
        for (&index, port) in &mut self.ports {
            let (is_armed, file) = match &mut port.role {
                Role::Publisher { publisher: it, .. } if stalled == Some(index) => {
                    (it.arm(), (*it).as_fd())
                }
                Role::Subscriber { subscriber: it, may_send: true, .. } if has_room => {
                    (it.arm(), (*it).as_fd())
                }
                Role::Server(it) if has_room => (it.arm(), (*it).as_fd()),
                _ => continue,
            };
            is_idle &= is_armed;
            files.push(file);
        }
        if is_idle {
            let files = files.into_iter().map(|file| PollFd::from_borrowed_fd(file, PollFlags::IN));
            let _ = poll(&mut files.collect::<Vec<_>>(), None);
        }
    }
}

fn publish(publisher: &mut Publisher, header: usize, body: &[u8]) -> Result<(), Error> {
    let parts = body.split_at_checked(header);
    let (header, payload) = parts.ok_or(Error::WrongLength { len: body.len(), size: header })?;
    let mut loan = publisher.loan(payload.len())?;
    loan.header_bytes_mut().copy_from_slice(header);
    loan.copy_from_slice(payload);
    loan.publish();
    Ok(())
}
