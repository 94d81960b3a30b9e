//! Views of messages in GPU memory.

use super::offers::Rendezvous;
use crate::endpoint::ids::EntryId;
use crate::endpoint::protocols::state::{Ops, Phase, Place};
use crate::endpoint::table::index::Name;
use crate::endpoint::table::op::Role;
use crate::link::{Link, Port, Protocol};
use crate::served::Served;
use crate::transfer::pull::{Mapped, Remote};

impl Rendezvous {
    /// Completes a receive that has matched with a view, if it asks for one, and both its buffer and
    /// the message are in GPU memory.
    pub(super) fn view_on_gpu<P: Port>(
        &mut self,
        link: &mut Link<P>,
        ops: &mut Ops<P>,
        index: u32,
        (send, remote): (u64, &Remote),
    ) -> Option<()> {
        let mut op = ops.table.entry(index)?;
        let (gpu, envelope, key) = (op.spans.gpu()?, op.envelope()?, op.key());
        matches!(op.role, Role::Receive { view: true, .. }).then_some(())?;
        let span = remote.one_gpu_span().filter(|span| span.length == envelope.len)?;
        (link.offers_stand(self.revocations())
            && link.port_mut().view_gpu(key.to_bits(), span, gpu))
        .then_some(())?;
        link.count_received(Protocol::Segment, envelope.len);
        (op.role, op.state.place, op.state.protocol) =
            (Role::View, Place::Offer(EntryId::from_bits(send)), Protocol::Segment);
        // No segment has this name, so the CPU finds nothing to read.
        self.enlist(&mut op, Phase::Viewed(Served::new(Mapped { segment: Some(0), offset: 0 })?));
        ops.complete(index, Ok(()));
        if self.indexed {
            ops.expose(index, Name::offer(envelope.peer, send));
        }
        Some(())
    }
}
