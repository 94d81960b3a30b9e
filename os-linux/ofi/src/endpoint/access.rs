//! Writes, reads and atomics. One that names several ranges, or fetches more than Transom does at
//! once, runs in parts.

use transom_linux::{Atomic, Options, PeerId, Spans};

use super::atomic::AtomicRequest;
use super::open::Whole;
use super::state::Endpoint;
use crate::abi::*;
use crate::buffers::Buffers;
use crate::error::{Code, Result, require};
use crate::network::Operation;
use crate::request::{PART, Target, Ticket, Transmit};
use crate::resources::Resources;

/// One part: how it goes, to which peer and range, and from which offset in the program's buffers.
type Part = (Transmit, PeerId, Target, usize);

impl Endpoint {
    /// Has `post` start each part of up to `most` bytes, for the first `len` bytes of the ranges.
    fn in_parts(
        &mut self,
        resources: &mut Resources,
        (how, kind): (Transmit, u64),
        (ranges, len, most): (&[Target], usize, usize),
        mut post: impl FnMut(&mut Self, &mut Resources, Part) -> Result,
    ) -> Result {
        let room = ranges.iter().fold(0, |sum, range| range.len.saturating_add(sum));
        require(!ranges.is_empty() && room >= len, FI_EINVAL)?;
        let peer = self.begin(resources, &how)?;
        if len <= ranges[0].len.min(most) {
            return post(self, resources, (how, peer, Target { len, ..ranges[0] }, 0));
        }
        // Its parts must not be refused one by one.
        let has_room = self
            .network
            .as_ref()
            .zip(self.session(peer))
            .is_none_or(|(it, session)| it.may_copy(session));
        require(has_room && self.open.may_copy(peer), FI_EAGAIN)?;
        // This call counts as a part, so that the whole cannot end before all have begun.
        let index = self.open.wholes.insert(Whole { ticket: how.ticket(kind), left: 1, error: 0 });
        let (context, mut offset, mut result) =
            (std::ptr::without_provenance_mut(index), 0, Ok(()));
        for range in ranges {
            let mut rest = Target { len: range.len.min(len - offset), ..*range };
            while rest.len != 0 && result.is_ok() {
                let part = Target { len: rest.len.min(most), ..rest };
                let kept = FI_INJECT | if offset + part.len == len { FI_REMOTE_CQ_DATA } else { 0 };
                self.open.wholes[index].left += 1;
                result = post(
                    self,
                    resources,
                    (
                        Transmit { context, flags: how.flags & kept | PART, ..how },
                        peer,
                        part,
                        offset,
                    ),
                );
                if result.is_err() {
                    self.open.wholes[index].left -= 1;
                    break;
                }
                (rest.address, rest.len) =
                    (rest.address.wrapping_add(part.len as u64), rest.len - part.len);
                offset += part.len;
            }
        }
        if offset == 0 {
            self.open.wholes.remove(index);
            return result;
        }
        let error = result.map_or_else(
            |Code(code)| if code == FI_EAGAIN { FI_ECONNABORTED } else { code },
            |()| 0,
        );
        self.end_transmit(resources, &Ticket::new(context, kind, PART), error);
        Ok(())
    }

    pub fn write(
        &mut self,
        resources: &mut Resources,
        how: Transmit,
        ranges: &[Target],
        buffers: Buffers,
    ) -> Result {
        const KIND: u64 = FI_RMA | FI_WRITE;
        how.check(&buffers)?;
        self.in_parts(
            resources,
            (how, KIND),
            (ranges, buffers.len(), usize::MAX),
            |this, resources, (how, peer, target, offset)| {
                let (bytes, ticket) = (buffers.range(offset, target.len), how.ticket(KIND));
                let at = how.data().map_or(target.of(peer), |data| target.of(peer).data(data));
                if let Some(session) = this.session(peer) {
                    this.transmit_remote(
                        resources,
                        (session, Operation::Write(target)),
                        (how, KIND),
                        bytes,
                    )
                } else if how.flags & FI_INJECT != 0 {
                    this.post_copy(
                        resources,
                        (peer, ticket),
                        (&[bytes], Buffers::NONE),
                        |it, copy| it.post_write(at, copy),
                    )
                } else {
                    let op = this.transom.post_write_raw(at, bytes.spans());
                    this.accept(peer, op, ticket)
                }
            },
        )
    }

    pub fn read(
        &mut self,
        resources: &mut Resources,
        mut how: Transmit,
        ranges: &[Target],
        buffers: Buffers,
    ) -> Result {
        const KIND: u64 = FI_RMA | FI_READ;
        how.flags &= !(FI_INJECT | FI_REMOTE_CQ_DATA);
        self.in_parts(
            resources,
            (how, KIND),
            (ranges, buffers.len(), usize::MAX),
            |this, resources, (how, peer, target, offset)| {
                let room = buffers.range(offset, target.len);
                if let Some(session) = this.session(peer) {
                    return this.transmit_remote(
                        resources,
                        (session, Operation::Read(target)),
                        (how, KIND),
                        room,
                    );
                }
                let op = this.transom.post_read_raw(target.of(peer), room.spans());
                this.accept(peer, op, how.ticket(KIND))
            },
        )
    }

    /// Takes the operands, the comparands and the room for results, as far as the request has each.
    pub fn atomic(
        &mut self,
        resources: &mut Resources,
        (how, ranges): (Transmit, &[Target]),
        request: AtomicRequest,
        [operands, comparands, results]: [Buffers; 3],
    ) -> Result {
        let (atomic, count) = (request.0, request.0.operation.inputs());
        let (len, inputs) =
            (if count == 0 { results.len() } else { operands.len() }, [operands, comparands]);
        require(len <= request.limit() * request.size(), FI_EMSGSIZE)?;
        let fits = inputs[..count].iter().all(|it| it.len() == len)
            && (!atomic.fetch || results.len() >= len);
        require(fits, FI_EINVAL)?;
        let (kind, most) = if atomic.fetch {
            (FI_ATOMIC | FI_READ, Atomic::MAX_FETCH)
        } else {
            (FI_ATOMIC | FI_WRITE, len)
        };
        self.in_parts(
            resources,
            (how, kind),
            (ranges, len, most),
            |this, resources, (how, peer, target, offset)| {
                let inputs = &inputs.map(|it| it.range(offset, target.len))[..count];
                let results =
                    if atomic.fetch { results.range(offset, target.len) } else { Buffers::NONE };
                if let Some(session) = this.session(peer) {
                    let mut copy = Vec::new();
                    inputs.iter().for_each(|input| input.append_to(&mut copy));
                    return this.transmit_remote(
                        resources,
                        (session, Operation::Atomic(target, atomic, copy)),
                        (how, kind),
                        results,
                    );
                }
                this.post_copy(
                    resources,
                    (peer, how.ticket(kind)),
                    (inputs, results),
                    |it, copy| it.post_atomic(target.of(peer), atomic, copy),
                )?;
                if let Some(data) = how.data() {
                    // Only a write raises an event. An empty one at the atomic's end has the same bounds.
                    let end = Target {
                        address: target.address.saturating_add(target.len as u64),
                        ..target
                    };
                    let _ = this.transom.post_write_raw(
                        end.of(peer).data(data).options(Options::SILENT),
                        Spans::default(),
                    );
                }
                Ok(())
            },
        )
    }
}
