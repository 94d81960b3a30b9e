//! The network's progress: completions, silence and closing.

use std::time::Duration;

use transom_linux::{Endpoint, Event, NoCancel};

use super::inlet::BUFFERS;
use super::packet::*;
use super::port::Transfer;
use super::serve::Local;
use super::session::{Awaits, Goal, Hold, Life, Op, Payload, Queued, Session};
use super::state::{Network, Outcome, Purpose};
use crate::abi::*;
use crate::address::Address;
use crate::buffers::Buffers;
use crate::error::Result;
use crate::limits::MAX_PEERS;
use crate::settings::{announce, lacks_room, settings};

/// How often [`Network::tick`] is called. Silence is counted in ticks, so a process that has been
/// stopped does not blame its peers.
pub const TICK: Duration = Duration::from_millis(100);
/// How long a broken session's last packets may take, or the answer to a ping.
const LAST_TICKS: u32 = 2;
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
        if self.inlet.is_short(self.sessions.len()) {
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
                Purpose::Incoming(number, buffer) => {
                    self.inlet.note_return(number);
                    self.on_incoming(local, buffer, result);
                }
                Purpose::Outgoing(index, id, bytes) => self.on_outgoing(index, (id, bytes), result),
                Purpose::Piece(index, id) => self.on_bulk(index, id, result),
            }
        }
        self.done = done;
        self.visit_busy(local, no_cancel) | completed
    }

    fn post_buffers(&mut self) {
        let mut post = |number, mut buffer: Vec<u8>| {
            let room = std::ptr::slice_from_raw_parts_mut(buffer.as_mut_ptr(), MAX_PACKET);
            // SAFETY: each buffer has this capacity, and the purpose keeps it.
            match unsafe {
                self.port.post(Transfer::Receive(room), Purpose::Incoming(number, buffer))
            } {
                Err((_, Purpose::Incoming(_, buffer))) => Err(buffer),
                _ => Ok(()),
            }
        };
        while self.inlet.is_short(self.sessions.len()) && self.inlet.post(&mut post) {}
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
            let can_take = self.sessions[index].can_take();
            if !can_take && self.sessions[index].end().is_some() {
                moved |= self.wind_up(local, index);
            }
            let session = &mut self.sessions[index];
            let is_open = session.sent.wrapping_sub(session.acked) < WINDOW;
            let can_send = !session.urgent.is_empty() || (!session.queue.is_empty() && is_open);
            session.is_busy = matches!(session.life, Life::Ending(_))
                || (can_take && session.end().is_none())
                || (can_send && session.life == Life::Alive);
            if session.is_busy { at += 1 } else { _ = self.busy.swap_remove(at) }
        }
        moved
    }

    /// Takes a session that has ended, and has no request to take, towards the end of its proxy. The matcher
    /// must have all of its messages before the receives that are left fail. Returns whether it has moved.
    fn wind_up(&mut self, local: &mut Local, index: usize) -> bool {
        let session = &mut self.sessions[index];
        match session.life {
            _ if session.hold == Some(Hold::Atomic) => return false,
            Life::Ending(error) | Life::Drained(error) if session.passing == 0 => {
                let _ = local.transom.within(TICK).flush(session.proxy);
                session.life = Life::Over(error);
                self.drop_proxy(local.transom, index);
            }
            Life::Ending(error) => {
                // A flush would wait for long messages to be received. Without room, some may not be stored yet.
                if (0..WINDOW).all(|_| local.transom.progress()) || lacks_room(local.transom) {
                    return false;
                }
                session.life = Life::Drained(error);
                self.outcomes.push_back(Outcome::Drained(session.proxy));
            }
            _ => return false,
        }
        true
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
        // SAFETY: the provider has written this many bytes, within the capacity.
        unsafe { buffer.set_len(result.unwrap_or(0).min(MAX_PACKET)) };
        let packet = Packet::take(&mut buffer);
        if buffer.capacity() != 0 {
            self.inlet.spare.push(buffer);
        }
        let Some(packet) = packet else { return };
        let index = self.by_digest.get(&packet.header.sender).copied();
        let Some(index) = index.or_else(|| self.greet(local, &packet)) else { return };
        let (session, taken) = (&mut self.sessions[index], packet.header.taken);
        if taken.wrapping_sub(session.acked) <= session.sent.wrapping_sub(session.acked) {
            session.acked = taken;
        }
        if session.end().is_none() && self.on_packet(index, packet).is_none() {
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
        let sender = packet.header.sender;
        let begun = self.begin(local.transom, &address).ok();
        self.refused.extend((begun.is_none() && self.refused.len() < MAX_PEERS).then_some(sender));
        begun
    }

    /// `None` if the packet breaks the protocol.
    fn on_packet(&mut self, index: usize, mut packet: Packet) -> Option<()> {
        let (header, session) = (packet.header, self.wake(index));
        session.silence = 0;
        match header.kind()? {
            Kind::Message | Kind::Write | Kind::Read | Kind::Atomic | Kind::Bye => {
                let at = Some(header.serial.wrapping_sub(session.taken))
                    .filter(|&at| at < WINDOW)? as usize;
                // So far back, it is one of a backlog.
                self.inlet
                    .spare
                    .extend((at as u64 >= 2 * BUFFERS).then(|| packet.shrink()).flatten());
                let inbox = &mut self.sessions[index].inbox;
                inbox.resize_with(inbox.len().max(at + 1), || None);
                return inbox[at].replace(packet).is_none().then_some(());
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
        self.inlet.spare.extend(packet.into_buffer());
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
        let is_overdue =
            |it: &&Session| it.life == Life::Alive && it.silence > ping_every + LAST_TICKS;
        self.inlet.tick(self.sessions.len(), self.sessions.iter().filter(is_overdue).count());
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

    /// Asks the peers to confirm what they have taken, and does so itself, since the end of a process may
    /// discard what they have not read. Returns whether any has yet to.
    pub fn settle_up(&mut self) -> bool {
        let mut is_owed = false;
        for index in 0..self.sessions.len() {
            let session = &self.sessions[index];
            let awaits = session.life == Life::Alive && session.acked != session.sent;
            if (awaits || session.told != session.taken)
                && session.urgent.len() + session.sending == 0
            {
                let kind = if awaits { Kind::Ping } else { Kind::Ack };
                self.wake(index).tell(Header::new(kind, 0), Vec::new());
            }
            is_owed |= awaits;
        }
        is_owed
    }

    /// Sends what the program counts as sent, and a goodbye.
    pub fn say_goodbye(&mut self) {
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
    }

    /// Whether every peer has confirmed all of that. Closing a connection may discard what it has not read.
    ///
    /// One that has just closed too may not have read the answer to its own goodbye. It has a moment for
    /// that, which is over once the network has been `quiet` for so long.
    pub fn is_settled(&self, quiet: Duration) -> bool {
        self.sessions.iter().all(|it| match it.life {
            Life::Alive => it.queue.is_empty() && it.acked == it.sent,
            _ => it.acked == it.sent || it.silence > LAST_TICKS || quiet > TICK * LAST_TICKS,
        })
    }

    /// Progress after the goodbye, which tells the program of nothing. Returns whether anything moved.
    pub fn linger(&mut self, local: &mut Local) -> bool {
        let moved = self.poll(local) | local.transom.progress();
        // A peer's goodbye may wait behind its atomic.
        while let Some(event) = local.transom.queued_event() {
            if let Event::Completed(done) = event {
                self.on_completion(done);
            }
        }
        moved
    }

    pub fn drop_proxies(&mut self, transom: &mut Endpoint) {
        (0..self.sessions.len()).for_each(|index| self.drop_proxy(transom, index));
    }
}
