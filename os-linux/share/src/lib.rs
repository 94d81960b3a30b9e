//! Many Linux programs share one firmware. This is `transom share` as a library call.
//!
//! Firmware offers channels by name, and a [`Share`] shows each as a socket in a folder. Any Transom
//! program connects there as to an ordinary address, and has a conversation of its own with the
//! firmware: untagged messages of any length, with their own flow control.
//!
//! ```no_run
//! use std::time::Duration;
//! use transom_linux::Config;
//! use transom_share::Share;
//!
//! let config = Config::new().allow_group(20);
//! let mut share = Share::new("window:/dev/uio0,wait=/dev/uio0", "/run/motor", config)?;
//! while let Some(event) = share.run(Duration::MAX) {
//!     eprintln!("{event}");
//! }
//! # Ok::<(), transom_linux::SetupError>(())
//! ```

mod burst;
mod event;
mod firmware;
mod outbox;
mod socket;
mod spin;

use std::collections::{BTreeMap, VecDeque};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fmt, fs, mem};

use rustix::event::{PollFd, PollFlags, poll};
use transom_linux::inspect::Status;
use transom_linux::{Config, SetupError};
use transom_patterns::channel::{self, Client, End, Event as News, Part};

pub use event::{Cause, Event};
use firmware::{Firmware, Received};
#[doc(hidden)]
pub use firmware::{is_welcome, packet_limit};
use socket::Socket;
use spin::{Next, Spin};

/// The most packets that one turn takes from the firmware, so that clients get theirs.
const BURST: usize = 16;
/// How often a socket that could not be bound is tried again.
const RETRY: Duration = Duration::from_secs(1);

/// The channels of one firmware, as sockets in a folder. It has no thread: [`run`](Self::run) does all.
///
/// A socket comes when firmware offers its channel, and goes when that is withdrawn or the firmware is
/// reset. Dropping this removes the sockets, and their clients see a reset.
pub struct Share {
    firmware: Firmware,
    sockets: Vec<Socket>,
    /// The path and the number of clients of each channel that has no socket yet, and when to try again.
    unbound: BTreeMap<usize, (PathBuf, usize)>,
    retry: Option<Instant>,
    folder: PathBuf,
    config: Config,
    max_size: usize,
    events: VecDeque<Event>,
    spin: Spin,
    packet: Vec<u8>,
}

impl Share {
    /// Attaches the firmware at `address`, which need not run yet, and makes `folder` if it is absent.
    /// `config` is for the sockets, and so says which users may connect.
    pub fn new(
        address: &str,
        folder: impl Into<PathBuf>,
        config: Config,
    ) -> Result<Self, SetupError> {
        let folder = folder.into();
        transom_linux::check_address(address)?;
        let made = std::path::absolute(&folder).and_then(|it| fs::create_dir_all(&it).map(|()| it));
        let folder = made.map_err(|error| SetupError::Os {
            doing: "make the folder",
            error: std::io::Error::new(error.kind(), format!("{folder:?}: {error}")),
        })?;
        socket::check_folder(&folder)?;
        let firmware = Firmware::new(address, config.clone())?;
        let config = config.label(label(address));
        let (sockets, unbound, events) = Default::default();
        Ok(Self {
            firmware,
            sockets,
            unbound,
            retry: None,
            folder,
            config,
            max_size: 64 << 20,
            events,
            spin: Spin::new(Instant::now()),
            packet: vec![0; channel::MAX_PACKET],
        })
    }

    /// The longest message in either direction: 64 MiB by default. Each is held whole on its way, and a
    /// longer one ends its conversation. Set it before the first [`run`](Self::run).
    pub fn set_max_size(&mut self, max_size: usize) {
        self.max_size = max_size;
    }

    /// Passes messages on until there is something to tell, or for this long.
    pub fn run(&mut self, timeout: Duration) -> Option<Event> {
        let event = self.run_until(Instant::now().checked_add(timeout));
        // The caller may stay away for long.
        self.sockets.iter_mut().for_each(Socket::wake_all);
        event
    }

    fn run_until(&mut self, deadline: Option<Instant>) -> Option<Event> {
        loop {
            if let Some(event) = self.events.pop_front() {
                return Some(event);
            }
            let now = Instant::now();
            if !self.turn(now)
                && !self.spin.goes_on(now, self.is_streaming())
                && self.events.is_empty()
            {
                self.sleep(now, deadline);
            }
            if deadline.is_some_and(|deadline| now >= deadline) {
                return self.events.pop_front();
            }
        }
    }

    /// A bounded amount of work for the link and for each client. Returns whether anything moved.
    fn turn(&mut self, now: Instant) -> bool {
        let (mut has_received, mut has_served) = (false, false);
        self.events.extend(self.firmware.mind_session(now, self.max_size));
        let mut packet = mem::take(&mut self.packet);
        // Woken for one free buffer, firmware would fill that and need another ring at once.
        self.firmware.set_corked(true);
        for _ in 0..BURST {
            match self.firmware.receive(&mut packet) {
                None => break,
                Some(Received::Packet(None)) => {}
                Some(Received::Packet(Some(News::Part(client, part)))) => {
                    has_served |= part.is_last;
                    self.deliver(client, part, now);
                }
                Some(Received::Packet(Some(news))) => self.follow(news, now),
                Some(Received::End(end)) => {
                    self.sockets.iter_mut().for_each(|it| it.end_all(now));
                    self.unbound.clear();
                    self.events.push_back(Event::Left(end));
                }
            }
            has_received = true;
        }
        self.firmware.set_corked(false);
        self.packet = packet;
        if self.retry.take_if(|retry| *retry <= now).is_some() {
            self.bind_again(now);
        }
        for socket in &mut self.sockets {
            has_served |= socket.turn(self.firmware.host(), now, &mut self.events);
        }
        self.sockets.retain(|socket| !socket.is_over(now));
        let has_sent = self.firmware.transmit();
        let has_moved = has_received || has_served || has_sent;
        if has_moved {
            let awaits_client = has_served && !self.is_streaming();
            self.spin.restart(
                now,
                if has_sent {
                    Next::Firmware
                } else if awaits_client {
                    Next::Client
                } else {
                    Next::Either
                },
            );
        }
        has_moved
    }

    fn is_streaming(&self) -> bool {
        self.sockets.iter().any(|it| it.is_streaming)
    }

    #[inline]
    fn deliver(&mut self, client: Client, part: Part, now: Instant) {
        let found = self.sockets.iter_mut().find_map(|it| Some((it.peer_of(client)?, it)));
        if let (Some((id, socket)), Some(host)) = (found, self.firmware.host())
            && socket.deliver(id, part, now).is_none()
        {
            host.close(client, true);
            self.follow(News::Ended(client, End::TooLong), now);
        }
    }

    fn follow(&mut self, news: News, now: Instant) {
        match news {
            News::Welcomed => self.events.push_back(Event::Joined),
            News::Offered { channel, name, clients } => {
                self.withdraw(channel, now);
                let event = self.offer(channel, &name, clients, now);
                self.events.push_back(event);
            }
            News::Withdrawn(channel) => self.withdraw(channel, now),
            News::Ended(client, end) => {
                let Some(socket) = self.sockets.iter_mut().find(|it| it.peer_of(client).is_some())
                else {
                    return;
                };
                let cause = match end {
                    End::TooLong => Some(Cause::FirmwareTooLong(self.max_size)),
                    End::Overrun => Some(Cause::Overrun),
                    _ => None,
                };
                self.events.extend(cause.map(|cause| Event::Ended(socket.path.clone(), cause)));
                socket.end(client, end == End::Closed, now);
            }
            _ => {}
        }
    }

    fn offer(&mut self, channel: usize, name: &[u8], clients: usize, now: Instant) -> Event {
        match str::from_utf8(name).ok().filter(|_| channel::is_name(name)) {
            Some(name) => self.bind(channel, (self.folder.join(name), clients), now),
            None => Event::BadName(name.into()),
        }
    }

    fn bind(&mut self, channel: usize, (path, clients): (PathBuf, usize), now: Instant) -> Event {
        match Socket::bind(&path, channel, self.config.clone().max_clients(clients), self.max_size)
        {
            Ok(socket) => {
                self.sockets.push(socket);
                Event::Offered(path)
            }
            Err(error) => {
                self.unbound.insert(channel, (path.clone(), clients));
                self.retry.get_or_insert(now + RETRY);
                Event::Unbound(path, error)
            }
        }
    }

    /// Only a success is told, since each failure has been once.
    fn bind_again(&mut self, now: Instant) {
        for (channel, offer) in mem::take(&mut self.unbound) {
            if let offered @ Event::Offered(_) = self.bind(channel, offer, now) {
                self.events.push_back(offered);
            }
        }
    }

    fn withdraw(&mut self, channel: usize, now: Instant) {
        self.unbound.remove(&channel);
        if let Some(socket) = self.sockets.iter_mut().find(|it| it.channel() == Some(channel)) {
            socket.withdraw();
            self.events.push_back(Event::Withdrawn(socket.path.clone()));
            // The offer of a name that has moved to another channel may have come first.
            self.bind_again(now);
        }
    }

    /// Sleeps until any endpoint has something to do, unless one has now.
    fn sleep(&mut self, now: Instant, deadline: Option<Instant>) {
        if !(self.sockets.iter_mut().all(Socket::arm) && self.firmware.endpoint.arm()) {
            return;
        }
        let dues = self.sockets.iter().map(|it| it.due(now)).chain([
            self.firmware.due(),
            self.retry,
            deadline,
        ]);
        // Older kernels take an `int` of milliseconds.
        let left = dues.flatten().min().map(|due| (due - now).min(Duration::from_secs(86_400)));
        let endpoints = self.sockets.iter().map(|it| &it.endpoint).chain([&self.firmware.endpoint]);
        let mut fds: Vec<_> =
            endpoints.map(|it| PollFd::from_borrowed_fd(it.as_fd(), PollFlags::IN)).collect();
        let _ = poll(&mut fds, left.and_then(|left| left.try_into().ok()).as_ref());
    }
}

impl fmt::Debug for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sockets: Vec<_> = self.sockets.iter().map(|it| &it.path).collect();
        f.debug_struct("Share").field("sockets", &sockets).finish_non_exhaustive()
    }
}

fn label(address: &str) -> String {
    let label = format!("channel of {address}");
    label[..label.floor_char_boundary(128)].into()
}

/// Whether an endpoint is the socket of a channel that is shared from this address.
#[doc(hidden)]
pub fn is_channel_of(endpoint: &Status, address: &str) -> bool {
    endpoint.label == label(address)
}
