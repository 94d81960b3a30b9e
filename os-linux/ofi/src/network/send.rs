//! Operations that begin here, and all that goes out.

use std::ffi::c_void;

use transom_linux::Atomic;
use zerocopy::IntoBytes;

use super::packet::*;
use super::port::Transfer;
use super::session::{Awaits, Life, Op, Payload, Queued, Urgent};
use super::state::{Network, Outcome, Purpose};
use crate::abi::*;
use crate::buffers::Buffers;
use crate::error::{Code, Result, require};
use crate::library::{describe, log};
use crate::limits::{INJECT_SIZE, MAX_COPIES};
use crate::request::{PART, Target, Ticket};

pub enum Operation {
    /// With any tag.
    Send(Option<u64>),
    Write(Target),
    Read(Target),
    /// With its operands and comparands. The buffers are the room for its results.
    Atomic(Target, Atomic, Vec<u8>),
}

fn access(kind: Kind, id: u32, target: Target) -> Header {
    let mut header = Header::new(kind, id);
    (header.tag, header.address, header.len) = (target.key, target.address, target.len as u64);
    header
}

fn flag_if(holds: bool, flag: u8) -> u8 {
    if holds { flag } else { 0 }
}

/// The request for an operation.
#[inline]
fn describe_request(id: u32, operation: Operation, ticket: Ticket, buffers: Buffers) -> Queued {
    let (mut header, awaits, mut payload) = match operation {
        Operation::Send(tag) => {
            let mut header = Header::new(Kind::Message, id);
            (header.tag, header.len) = (tag.unwrap_or(0), buffers.len() as u64);
            header.flags = flag_if(tag.is_some(), TAGGED)
                | match ticket.flags {
                    flags if flags & FI_MATCH_COMPLETE != 0 => MATCH,
                    flags => flag_if(flags & FI_DELIVERY_COMPLETE != 0, RECEIPT),
                };
            let awaits = if header.has(MATCH | RECEIPT) { Awaits::Answer } else { Awaits::Nothing };
            (header, awaits, Payload::Borrowed)
        }
        Operation::Write(target) => {
            (access(Kind::Write, id, target), Awaits::Answer, Payload::Borrowed)
        }
        Operation::Read(target) => (access(Kind::Read, id, target), Awaits::Results, Payload::None),
        Operation::Atomic(target, atomic, inputs) => {
            let mut header = access(Kind::Atomic, id, target);
            (header.operation, header.number) = (atomic.operation as u8, atomic.number as u8);
            header.flags = flag_if(atomic.fetch, FETCH);
            (
                header,
                if atomic.fetch { Awaits::Results } else { Awaits::Answer },
                Payload::Copy(inputs),
            )
        }
    };
    let mut op = Op::new(Some(ticket), buffers, awaits);
    if matches!(payload, Payload::Borrowed) && buffers.len() > MAX_PAYLOAD {
        (header.flags, payload) = (header.flags | OFFERED, Payload::None);
        op.awaits = if awaits == Awaits::Nothing { Awaits::Pulls } else { Awaits::PullsAndAnswer };
    }
    Queued { header, op, payload }
}

impl Network {
    /// Accepts an operation. Returns whether it has had to wait.
    #[inline(always)]
    pub fn transmit(
        &mut self,
        index: usize,
        operation: Operation,
        (ticket, data): (Ticket, Option<u64>),
        buffers: Buffers,
    ) -> Result<bool> {
        let _no_cancel = transom_linux::NoCancel::enter();
        self.idle_polls = 0;
        let session = &mut self.sessions[index];
        require(session.end().is_none(), FI_EHOSTUNREACH)?;
        let mut request = describe_request(session.new_id(), operation, ticket, buffers);
        request.header.flags |= flag_if(data.is_some(), HAS_DATA);
        request.header.data = data.unwrap_or(0);
        let (len, is_first) =
            (request.header.len, session.urgent.is_empty() && session.queue.is_empty());
        let waiting = if is_first { self.request(index, request) } else { Some(request) };
        let waits = waiting.is_some();
        if let Some(mut request) = waiting {
            if ticket.flags & FI_INJECT != 0 && matches!(request.payload, Payload::Borrowed) {
                let mut copy = Vec::new();
                buffers.append_to(&mut copy);
                request.payload = Payload::Copy(copy);
            }
            let session = self.wake(index);
            if matches!(request.payload, Payload::Copy(_)) {
                require(session.copies < MAX_COPIES || ticket.flags & PART != 0, FI_EAGAIN)?;
                session.copies += 1;
            }
            session.queue.push_back(request);
        }
        self.count(false, len);
        Ok(waits)
    }

    pub fn may_copy(&self, index: usize) -> bool {
        self.sessions[index].copies < MAX_COPIES
    }

    /// Cancels an operation, unless it has begun to travel.
    pub fn cancel(&mut self, context: *mut c_void) {
        let is_it = |it: Ticket| it.context == context && it.flags & PART == 0;
        let found = self.sessions.iter_mut().find_map(|session| {
            let at = session.queue.iter().position(|it| it.op.ticket.is_some_and(is_it))?;
            let request = session.queue.remove(at)?;
            session.copies -= usize::from(matches!(request.payload, Payload::Copy(_)));
            request.op.ticket
        });
        self.outcomes.extend(found.map(|ticket| Outcome::Transmitted(ticket, FI_ECANCELED)));
    }

    /// Sends what a session has waiting, as far as it can. Returns whether anything went.
    pub(super) fn flush(&mut self, index: usize) -> bool {
        let mut moved = false;
        while let Some(urgent) = self.sessions[index].urgent.pop_front() {
            if !self.send_urgent(index, &urgent) {
                self.sessions[index].urgent.push_front(urgent);
                return moved;
            }
            moved = true;
        }
        while let Some(request) = self.sessions[index].queue.pop_front() {
            let is_copy = matches!(request.payload, Payload::Copy(_));
            if let Some(request) = self.request(index, request) {
                self.sessions[index].queue.push_front(request);
                break;
            }
            self.sessions[index].copies -= usize::from(is_copy);
            moved = true;
        }
        moved
    }

    fn send_urgent(&mut self, index: usize, urgent: &Urgent) -> bool {
        match *urgent {
            Urgent::Packet(header, ref payload) => {
                // SAFETY: without a lender, the payload is copied during the call.
                let payload = unsafe { Buffers::one(payload.as_ptr().cast(), payload.len()) };
                self.send_packet(index, header, &payload, None).is_some()
            }
            Urgent::Piece { id, to, tag, bytes } => {
                let transfer = Transfer::TaggedSend(to, tag, bytes);
                // SAFETY: the operation counts this piece as lent, and so keeps its buffers.
                let result = unsafe {
                    self.port.post(transfer, Purpose::Outgoing(index, Some(id), Vec::new()))
                };
                self.sessions[index].sending += usize::from(result.is_ok());
                self.traffic[0].1 += u64::from(result.is_ok());
                self.accepted(index, result.map(drop).map_err(|(code, _)| code))
            }
        }
    }

    /// Sends a request, or gives it back.
    #[inline(always)]
    fn request(&mut self, index: usize, mut request: Queued) -> Option<Queued> {
        let session = &self.sessions[index];
        if session.sent.wrapping_sub(session.acked) >= WINDOW {
            return Some(request);
        }
        request.header.serial = session.sent;
        let (payload, lender) = match &request.payload {
            Payload::None => (Buffers::NONE, None),
            Payload::Copy(copy) => {
                // SAFETY: without a lender, the payload is copied during the call.
                (unsafe { Buffers::one(copy.as_ptr().cast(), copy.len()) }, None)
            }
            // It completes with its packet, so that a program which then exits loses nothing.
            Payload::Borrowed => (request.op.buffers, Some(request.header.id)),
        };
        let Some(lent) = self.send_packet(index, request.header, &payload, lender) else {
            return Some(request);
        };
        self.sessions[index].sent = request.header.serial.wrapping_add(1);
        if request.header.kind() != Some(Kind::Bye) {
            self.settle(index, request.header.id, Op { lent: lent.into(), ..request.op });
        }
        None
    }

    /// `None` unless the packet has gone. Otherwise whether the operation `lender` must wait for its
    /// completion. Only the payload of such a one, and no inject's, is used after this call.
    #[inline(always)]
    fn send_packet(
        &mut self,
        index: usize,
        mut header: Header,
        payload: &Buffers,
        lender: Option<u32>,
    ) -> Option<bool> {
        let session = &self.sessions[index];
        (session.life == Life::Alive).then_some(())?;
        (header.sender, header.taken) = (self.digest, session.taken);
        let to = session.addr;
        let apart = payload
            .as_slice(usize::MAX)
            .filter(|it| it.len() > INJECT_SIZE && lender.is_some() && self.port.gathers);
        let mut bytes = self.scratch.pop().unwrap_or_default();
        bytes.extend(header.as_bytes());
        if apart.is_none() {
            payload.append_to(&mut bytes);
        }
        // The failure of an inject does not say whose it was, and a ping is there to find that out.
        let is_short = apart.is_none() && bytes.len() <= self.port.inject_size;
        let injects = is_short && header.kind() != Some(Kind::Ping);
        let result = if injects {
            let result = self.port.inject(to, &bytes);
            self.recycle(bytes);
            result
        } else {
            let transfer = Transfer::Send(to, [&raw const *bytes, apart.unwrap_or_default()]);
            // SAFETY: the purpose keeps the vector, and the lender its buffers.
            let result =
                unsafe { self.port.post(transfer, Purpose::Outgoing(index, lender, bytes)) };
            self.sessions[index].sending += usize::from(result.is_ok());
            result.map(drop).map_err(|(code, _)| code)
        };
        self.accepted(index, result).then(|| {
            let session = &mut self.sessions[index];
            (session.told, session.is_reached) = (header.taken, true);
            !injects && lender.is_some()
        })
    }

    /// Keeps the room of a packet that has gone: that of a whole window of injects, or of one long packet.
    pub(super) fn recycle(&mut self, mut bytes: Vec<u8>) {
        let most = if bytes.capacity() <= 2 * INJECT_SIZE { WINDOW as usize } else { 1 };
        if bytes.capacity() != 0 && self.scratch.len() < most {
            bytes.clear();
            self.scratch.push(bytes);
        }
    }

    /// Whether the network provider has taken a send. Any refusal but "try again" breaks the session.
    pub(super) fn accepted(&mut self, index: usize, result: Result) -> bool {
        let session = &mut self.sessions[index];
        if let Err(Code(code)) = result
            && code != FI_EAGAIN
            && session.life == Life::Alive
        {
            log(FI_LOG_WARN, format_args!("a send on the network has failed: {}", describe(code)));
            (session.life, session.silence) = (Life::Broken, 0);
        }
        result.is_ok()
    }
}
