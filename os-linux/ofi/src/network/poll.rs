//! The network's progress: completions, silence and closing.

use std::time::{Duration, Instant};

use transom_linux::NoCancel;

use super::packet::*;
use super::port::Transfer;
use super::serve::Local;
use super::session::{Awaits, Goal, Life, Op, Payload, Queued, Session};
use super::state::{Network, Purpose};
use crate::abi::*;
use crate::address::Address;
use crate::buffers::Buffers;
use crate::error::Result;
use crate::settings::{announce, settings};

/// How often [`Network::tick`] is called. Silence is counted in ticks, so a process that has been
/// stopped does not blame its peers.
pub const TICK: Duration = Duration::from_millis(100);
/// How long a broken session's last packets may take.
const LAST_TICKS: u32 = 2;
/// How many buffers for packets are posted, and kept in reserve.
const BUFFERS: usize = 8;
/// A poll of the network costs a system call, which would slow the peers on this host. So after this
/// many polls without traffic, only one in [`SPARSE`] goes to the network.
const IDLE: u32 = 1 << 12;
const SPARSE: u32 = 32;

impl Network {
    /// Whether this poll of the endpoint should include the network.
    #[inline]
    pub fn is_due(&mut self) -> bool {
        self.idle_polls = if self.idle_polls == IDLE + SPARSE { IDLE } else { self.idle_polls + 1 };
        self.idle_polls <= IDLE || !self.busy.is_empty()
    }

    /// Whether anything waits that only progress on this side can send.
    pub fn has_backlog(&self) -> bool {
        let waits = |it: &Session| it.sending + it.queue.len() + it.urgent.len() != 0;
        self.sessions.iter().any(|it| it.end().is_none() && waits(it))
    }

    /// Returns whether anything moved.
    #[inline(always)]
    pub fn poll(&mut self, local: &mut Local) -> bool {
        let no_cancel = NoCancel::enter();
        if self.receiving < BUFFERS {
            self.post_buffers();
        }
        self.port.poll(&mut self.done);
        (!self.done.is_empty() || self.is_busy()) && self.take_done(local, &no_cancel)
    }

    #[inline(never)]
    fn take_done(&mut self, local: &mut Local, no_cancel: &NoCancel) -> bool {
        let mut done = std::mem::take(&mut self.done);
        let completed = !done.is_empty();
        for (purpose, result) in done.drain(..) {
            match purpose {
                Purpose::Incoming(buffer) => self.on_incoming(local, buffer, result),
                Purpose::Outgoing(index, id, bytes) => self.on_outgoing(index, (id, bytes), result),
                Purpose::Piece(index, id) => self.on_bulk(index, id, result),
            }
        }
        self.done = done;
        self.visit_busy(local, no_cancel) | completed
    }

    fn post_buffers(&mut self) {
        while self.receiving < BUFFERS {
            let mut buffer = self.spare.pop().unwrap_or_else(|| Vec::with_capacity(MAX_PACKET));
            buffer.clear();
            let room = std::ptr::slice_from_raw_parts_mut(buffer.as_mut_ptr(), MAX_PACKET);
            // SAFETY: each spare has this capacity, and the purpose keeps it.
            if unsafe { self.port.post(Transfer::Receive(room), Purpose::Incoming(buffer)) }
                .is_err()
            {
                break;
            }
            self.receiving += 1;
        }
        self.spare.truncate(2 * BUFFERS);
    }

    /// Lets each session that has work take requests and send. Returns whether anything moved.
    pub fn visit_busy(&mut self, local: &mut Local, _: &NoCancel) -> bool {
        let (mut at, mut moved) = (0, false);
        while let Some(&index) = self.busy.get(at) {
            moved |= self.serve(local, index);
            let session = &mut self.sessions[index];
            if session.taken.wrapping_sub(session.told) >= WINDOW / 2 && session.urgent.is_empty() {
                session.tell(Header::new(Kind::Ack, 0), Vec::new());
            }
            if !session.urgent.is_empty() || !session.queue.is_empty() {
                moved |= self.flush(index);
            }
            let session = &mut self.sessions[index];
            let can_take = session.hold.is_none() && matches!(session.inbox.front(), Some(Some(_)));
            if let Life::Ending(error) = session.life
                && !can_take
                && session.passing == 0
            {
                // The matcher must have all of its messages before it fails the receives that are left.
                let _ = local.transom.within(TICK).flush(session.proxy);
                (session.life, moved) = (Life::Over(error), true);
                self.drop_proxy(local.transom, index);
            }
            let session = &mut self.sessions[index];
            let is_open = session.sent.wrapping_sub(session.acked) < WINDOW;
            let can_send = !session.urgent.is_empty() || (!session.queue.is_empty() && is_open);
            session.is_busy = (can_take && !matches!(session.life, Life::Over(_)))
                || (can_send && session.life == Life::Alive);
            if session.is_busy { at += 1 } else { _ = self.busy.swap_remove(at) }
        }
        moved
    }

    fn on_outgoing(
        &mut self,
        index: usize,
        (id, bytes): (Option<u32>, Vec<u8>),
        result: Result<usize>,
    ) {
        // A ping may wait behind many pieces, whose going is as good a sign of life.
        if bytes.is_empty() && result.is_ok() {
            self.sessions[index].silence = 0;
        }
        self.recycle(bytes);
        let session = self.wake(index);
        session.sending -= 1;
        if let Some(id) = id
            && let Some(mut op) = session.ops.remove(&id)
        {
            op.lent -= 1;
            op.error = if result.is_ok() { op.error } else { FI_ECONNRESET };
            self.settle(index, id, op);
        }
        self.accepted(index, result.map(drop));
    }

    fn on_incoming(&mut self, local: &mut Local, mut buffer: Vec<u8>, result: Result<usize>) {
        self.receiving -= 1;
        // SAFETY: the provider has written this many bytes, within the capacity.
        unsafe { buffer.set_len(result.unwrap_or(0).min(MAX_PACKET)) };
        let packet = Packet::take(&mut buffer);
        if buffer.capacity() != 0 {
            self.spare.push(buffer);
        }
        let Some(packet) = packet else { return };
        let index = self.by_digest.get(&packet.header.sender).copied();
        let Some(index) = index.or_else(|| self.greet(local, &packet)) else { return };
        if self.sessions[index].end().is_none() && self.on_packet(index, packet).is_none() {
            let name = local.transom.peer_name(self.sessions[index].proxy).unwrap_or_default();
            announce(format_args!("{name:?} has sent a packet that makes no sense"));
            self.end(index, FI_EIO);
        }
    }

    /// Begins the session that a stranger asks for.
    fn greet(&mut self, local: &mut Local, packet: &Packet) -> Option<usize> {
        (packet.header.kind()? == Kind::Hello).then_some(())?;
        let address = Address::from_binary(packet.payload())
            .filter(|it| it.digest() == packet.header.sender)?;
        self.begin(local.transom, &address).ok()
    }

    /// `None` if the packet breaks the protocol.
    fn on_packet(&mut self, index: usize, packet: Packet) -> Option<()> {
        let (header, session) = (packet.header, self.wake(index));
        session.silence = 0;
        if header.taken.wrapping_sub(session.acked) <= session.sent.wrapping_sub(session.acked) {
            session.acked = header.taken;
        }
        match header.kind()? {
            Kind::Message | Kind::Write | Kind::Read | Kind::Atomic | Kind::Bye => {
                let at = Some(header.serial.wrapping_sub(session.taken))
                    .filter(|&at| at < WINDOW)? as usize;
                session.inbox.resize_with(session.inbox.len().max(at + 1), || None);
                return session.inbox[at].replace(packet).is_none().then_some(());
            }
            Kind::Ping if session.urgent.is_empty() => {
                session.tell(Header::new(Kind::Ack, 0), Vec::new())
            }
            Kind::Hello | Kind::Ack | Kind::Ping => {}
            Kind::Done => self.on_done(index, &packet)?,
            Kind::Grant => {
                session.ops.get(&header.id).filter(|op| op.awaits == Awaits::Results)?;
                let op = session.ops.remove(&header.id)?;
                self.pull(index, header.data as u32, op.buffers, Goal::Read(op.ticket?));
            }
            Kind::Pull => self.on_pull(index, &packet)?,
            Kind::Piece => self.on_piece(index, &packet)?,
        }
        self.spare.extend(packet.into_buffer());
        Some(())
    }

    fn on_done(&mut self, index: usize, packet: &Packet) -> Option<()> {
        let (id, error, ops) =
            (packet.header.id, packet.header.data, &mut self.sessions[index].ops);
        // A message that wants no answer gets one if it is refused, and may have completed by then.
        let Some(op) = ops.get(&id) else { return (error != 0).then_some(()) };
        let error = u16::try_from(error).ok()?.into();
        if op.awaits == Awaits::Results && error == 0 {
            (packet.payload().len() == op.buffers.len()).then_some(())?;
            op.buffers.fill(packet.payload());
        }
        let op = ops.remove(&id)?;
        self.settle(index, id, Op { awaits: Awaits::Nothing, error: op.error.max(error), ..op });
        Some(())
    }

    /// Asks silent peers for a sign of life, and gives up on those that have given none.
    pub fn tick(&mut self, local: &mut Local) {
        let has_ended = |index: usize| self.sessions[index].end().is_some();
        let lost = |it: &Purpose| matches!(*it, Purpose::Piece(index, _) if has_ended(index));
        self.port.reclaim(lost, &mut self.done);
        let timeout = settings().timeout;
        // With some providers a ping to a peer that has died fails, long before the timeout.
        let ping_every =
            (timeout / 4).min(Duration::from_secs(5)).div_duration_f32(TICK).max(1.0) as u32;
        for index in 0..self.sessions.len() {
            let session = &mut self.sessions[index];
            session.silence = session.silence.saturating_add(1);
            match session.life {
                Life::Broken if session.silence > LAST_TICKS => self.end(index, FI_ECONNRESET),
                Life::Alive if TICK * session.silence > timeout => {
                    let name = local.transom.peer_name(session.proxy).unwrap_or_default();
                    announce(format_args!(
                        "{name:?} has been silent for FI_TRANSOM_TIMEOUT, {timeout:?}"
                    ));
                    self.end(index, FI_ETIMEDOUT);
                }
                Life::Alive
                    if session.silence.is_multiple_of(ping_every) && session.urgent.is_empty() =>
                {
                    self.wake(index).tell(Header::new(Kind::Ping, 0), Vec::new());
                }
                _ => {}
            }
        }
    }

    /// Whether a sleep on the descriptor misses nothing. Work that waits for the network provider to
    /// take it has no descriptor, and is left to the background thread.
    pub fn arm(&mut self) -> bool {
        let _no_cancel = NoCancel::enter();
        self.post_buffers();
        self.outcomes.is_empty() && self.port.arm()
    }

    /// Sends what the program counts as sent, and a goodbye. Returns whether that took less than `linger`.
    pub fn close(&mut self, local: &mut Local, linger: Duration) -> bool {
        for index in 0..self.sessions.len() {
            let session = self.wake(index);
            session.queue.retain(|it| it.op.ticket.is_some_and(|it| it.flags & FI_INJECT != 0));
            // A peer that has never been reached needs no goodbye, which could not leave either.
            if session.life == Life::Alive && (session.is_reached || !session.queue.is_empty()) {
                session.copies = session
                    .queue
                    .iter()
                    .filter(|it| matches!(it.payload, Payload::Copy(_)))
                    .count();
                let op = Op::new(None, Buffers::NONE, Awaits::Nothing);
                session.queue.push_back(Queued {
                    header: Header::new(Kind::Bye, 0),
                    op,
                    payload: Payload::None,
                });
            } else {
                self.end(index, FI_ECANCELED);
            }
        }
        // Closing a connection may discard what the peer has not read, so this waits for its word.
        let is_done =
            |it: &Session| it.life != Life::Alive || (it.queue.is_empty() && it.acked == it.sent);
        let start = Instant::now();
        while !self.sessions.iter().all(is_done) && start.elapsed() < linger {
            if !(self.poll(local) | local.transom.progress()) {
                std::thread::sleep(Duration::from_micros(100));
            }
        }
        (0..self.sessions.len()).for_each(|index| self.drop_proxy(local.transom, index));
        self.sessions.iter().all(is_done)
    }
}
