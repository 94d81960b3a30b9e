//! A peer's requests, in their order, and its messages once they have matched.

use transom_linux::{Atomic, Completion, Error, NumberType, Operation, Options, Rights, To};
use zerocopy::TryFromBytes;

use super::packet::*;
use super::session::{Awaits, Goal, Hold, Op};
use super::state::{Envelope, Network, Outcome};
use crate::abi::*;
use crate::buffers::Buffers;
use crate::error::{Code, Result, require};
use crate::request::{Arrival, Ticket};
use crate::resources::Regions;
use crate::settings::{Cap, settings};

/// The memory that each peer's unexpected messages are sure of.
const SHARE: usize = 2 * MAX_PACKET;

/// So many of them keep the buffers in which they came, which spares them a copy.
const ROOMY: usize = 16;

/// What requests work on.
pub struct Local<'a> {
    pub transom: &'a mut transom_linux::Endpoint,
    pub regions: &'a Regions,
}

impl Network {
    /// Takes the requests that can be taken now, and returns whether there were any.
    pub(super) fn serve(&mut self, local: &mut Local, index: usize) -> bool {
        let before = self.sessions[index].taken;
        while let session = &mut self.sessions[index]
            && session.can_take()
            // A peer that takes no answers gets no more of them.
            && session.urgent.len() < WINDOW as usize
            && let Some(packet) = session.inbox.front_mut().and_then(Option::take)
        {
            let (header, is_over) = (packet.header, session.end().is_some());
            let result = match header.kind() {
                // Its bytes can no longer come.
                _ if is_over && header.has(OFFERED) => Ok(true),
                Some(Kind::Message) => self.on_message(local, index, packet),
                Some(Kind::Write) => self.on_write(local, index, packet).map(|()| true),
                Some(Kind::Read) => self.on_read(local, index, &header).map(|()| true),
                Some(Kind::Atomic) => self.on_atomic(local, index, packet).map(|()| true),
                _ => Ok(true),
            };
            let session = &mut self.sessions[index];
            match result {
                Ok(true) => {}
                Ok(false) => break,
                Err(Code(error)) => session.answer(header.id, error, Vec::new()),
            }
            session.pass();
            if header.kind() == Some(Kind::Bye) {
                // The peer waits for this before it closes.
                session.tell(Header::new(Kind::Ack, 0), Vec::new());
                self.flush(index);
                self.part(index);
            } else {
                self.count(true, header.len);
            }
        }
        self.sessions[index].taken != before
    }

    /// Returns whether the message has gone to the matcher. If not, it keeps its place in the inbox.
    fn on_message(&mut self, local: &mut Local, index: usize, mut packet: Packet) -> Result<bool> {
        if self.roomy == ROOMY {
            self.inlet.spare.extend(packet.shrink());
        }
        let (header, cost, session) = (packet.header, packet.cost(), &mut self.sessions[index]);
        require(header.has(OFFERED) || packet.payload().len() == header.len(), FI_EIO)?;
        let passes = self.stages && !header.has(TAGGED);
        // The last messages of a peer that has gone are here already, and its end waits for them.
        if session.stored >= SHARE
            && self.stored >= settings().unexpected
            && session.end().is_none()
        {
            Cap::Unexpected.hit();
            session.inbox[0] = Some(packet);
            return Ok(false);
        } else if passes && header.has(OFFERED) {
            return self.stage(index, header).map(|()| false);
        }
        let to =
            if header.has(TAGGED) { session.proxy.tag(header.tag) } else { To::new(session.proxy) };
        let to = to.data(self.envelopes.vacant_key() as u64);
        let result = if passes {
            let posted = local
                .transom
                .post_send(to.options(Options::SILENT), packet.take_payload(&mut self.inlet.spare));
            posted.map(drop).map_err(|refusal| {
                packet = Packet::new(header, refusal.buffer);
                refusal.error
            })
        } else {
            local.transom.try_send(to, &[])
        };
        if let Err(Error::WouldBlock | Error::TooManyOperations(_)) = result {
            session.inbox[0] = Some(packet);
            return Ok(false);
        }
        result?;
        if header.has(RECEIPT) && !header.has(OFFERED) {
            session.answer(header.id, 0, Vec::new());
        }
        (session.stored, self.stored) = (session.stored + cost, self.stored + cost);
        session.passing += usize::from(passes);
        self.roomy += usize::from(packet.has_buffer());
        self.envelopes.insert(Envelope { session: index, packet, has_passed: passes, cost });
        Ok(true)
    }

    /// Fetches a long message before it is matched.
    fn stage(&mut self, index: usize, header: Header) -> Result {
        let mut bytes = Vec::new();
        require(header.len() <= settings().unexpected.max(SHARE), FI_EMSGSIZE)?;
        bytes.try_reserve_exact(header.len()).or(Err(Code(FI_ENOMEM)))?;
        bytes.resize(header.len(), 0);
        // SAFETY: the vector's bytes do not move with it, and the goal keeps it.
        let buffers = unsafe { Buffers::one(bytes.as_mut_ptr().cast(), bytes.len()) };
        self.sessions[index].hold = Some(Hold::Stage);
        self.pull(index, header.id, buffers, Goal::Stage(header, bytes));
        Ok(())
    }

    fn on_write(&mut self, local: &Local, index: usize, packet: Packet) -> Result {
        let header = packet.header;
        let memory = local.regions.find(header.target(), Rights::WRITE)?;
        if header.has(OFFERED) {
            self.sessions[index].hold = Some(Hold::Region(header.tag));
            self.pull(index, header.id, memory, Goal::Write(header));
        } else {
            require(packet.payload().len() == header.len(), FI_EIO)?;
            memory.fill(packet.payload());
            self.written(index, &header, FI_REMOTE_WRITE, Vec::new());
            self.inlet.spare.extend(packet.into_buffer());
        }
        Ok(())
    }

    fn on_read(&mut self, local: &Local, index: usize, header: &Header) -> Result {
        let (memory, session) =
            (local.regions.find(header.target(), Rights::READ)?, &mut self.sessions[index]);
        require(session.end().is_none(), FI_ECONNRESET)?;
        session.hold = Some(Hold::Region(header.tag));
        let (id, mut op) = (session.new_id(), Op::new(None, memory, Awaits::Nothing));
        if memory.len() <= MAX_PAYLOAD {
            let mut bytes = Vec::new();
            memory.append_to(&mut bytes);
            session.answer(header.id, 0, bytes);
        } else {
            let mut grant = Header::new(Kind::Grant, header.id);
            (grant.data, op.awaits) = (id.into(), Awaits::Pulls);
            session.tell(grant, Vec::new());
        }
        self.settle(index, id, op);
        Ok(())
    }

    /// Transom runs it, so it is atomic with respect to those of the peers on this host.
    fn on_atomic(&mut self, local: &mut Local, index: usize, mut packet: Packet) -> Result {
        let header = packet.header;
        let operation = Operation::try_read_from_bytes(&[header.operation]).ok();
        let number = NumberType::try_read_from_bytes(&[header.number]).ok();
        let (operation, number) = operation.zip(number).ok_or(Code(FI_EOPNOTSUPP))?;
        let (atomic, mut numbers) = (
            Atomic { operation, number, fetch: header.has(FETCH) },
            packet.take_payload(&mut self.inlet.spare),
        );
        require(
            header.len() <= MAX_PAYLOAD && numbers.len() == header.len() * operation.inputs(),
            FI_EIO,
        )?;
        numbers.resize(numbers.len() + if atomic.fetch { header.len() } else { 0 }, 0);
        let session = &mut self.sessions[index];
        let op = local.transom.post_atomic(header.target().of(session.proxy), atomic, numbers);
        self.atomics.insert(op.map_err(|refusal| refusal.error)?, (index, header));
        session.hold = Some(Hold::Atomic);
        Ok(())
    }

    /// Takes a completion that belongs to no operation of the program's.
    pub fn on_completion(&mut self, mut done: Completion) {
        let Some((index, header)) = self.atomics.remove(&done.op) else { return };
        let session = self.wake(index);
        session.hold = None;
        let fetched = if header.has(FETCH) { header.len() } else { 0 };
        match done.result {
            // Transom has counted it.
            Ok(_) => {
                self.written(index, &header, 0, done.buffer.split_off(done.buffer.len() - fetched))
            }
            Err(error) => session.answer(header.id, Code::from(error).0, Vec::new()),
        }
    }

    /// The message for which `found` stands, or `found` itself if it is from this host.
    pub fn identify(&self, found: Arrival) -> Arrival {
        let envelope =
            self.session_of(found.peer).and(found.data).map(|it| &self.envelopes[it as usize]);
        envelope.map_or(found, |it| Arrival {
            len: it.packet.header.len(),
            data: it.packet.header.data(),
            ..found
        })
    }

    /// Moves the message for which `found` stands into the buffers of the receive that has got it.
    pub fn deliver(&mut self, found: Arrival, ticket: Ticket, buffers: &Buffers) {
        let arrival = self.identify(found);
        let key = found.data.expect("a proxy's messages have data") as usize;
        let Envelope { session: index, packet, has_passed, cost } = self.envelopes.remove(key);
        (self.stored, self.roomy) =
            (self.stored - cost, self.roomy - usize::from(packet.has_buffer()));
        // A session that waits for room is busy already. One that has ended may wait for this message.
        let (header, has_work) = (packet.header, has_passed || packet.header.has(MATCH));
        let session = if has_work { self.wake(index) } else { &mut self.sessions[index] };
        (session.stored, session.passing) =
            (session.stored - cost, session.passing - usize::from(has_passed));
        if header.has(OFFERED) {
            let room = buffers.range(0, header.len());
            return self.pull(index, header.id, room, Goal::Receive(header, ticket, arrival));
        }
        if header.has(MATCH) {
            session.answer(header.id, 0, Vec::new());
        }
        buffers.fill(packet.payload());
        self.inlet.spare.extend(packet.into_buffer());
        self.outcomes.push_back(Outcome::Received(ticket, arrival, 0));
    }
}
