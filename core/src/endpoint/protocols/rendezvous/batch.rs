//! Several short pulls in one call of the engine. A system call costs as much as 16 KiB of its copy.

#![allow(unsafe_code)]

use super::offers::{PULLING, Rendezvous};
use crate::endpoint::protocols::state::{Ops, Phase};
use crate::link::{Link, Port};
use crate::transfer::{BATCH, CopyEngine, Piece};

/// The most bytes in a batch, whose first message waits for its last.
const BATCH_SIZE: usize = 512 << 10;

impl Rendezvous {
    /// Whether the oldest receive waits for a pull that others could join.
    #[inline]
    pub fn is_batching<P: Port>(&self, ops: &Ops<P>) -> bool {
        let first = self.lists[PULLING].first().and_then(|index| ops.table.get(index));
        first.is_some_and(
            |op| matches!(&op.state.phase, Phase::Pulling(it) if it.left() <= BATCH_SIZE / 2),
        )
    }

    /// Pulls the oldest messages together, if each lies in one piece. If that fails, each has its own
    /// try, which tells why.
    #[inline(never)]
    pub(super) fn pull_batch<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        ops: &mut Ops<P>,
    ) -> Option<()> {
        let (mut pieces, mut size) = (heapless::Vec::<Piece, BATCH>::new(), 0usize);
        for (_, op) in ops.table.iter(self.lists[PULLING]).take(BATCH) {
            let Phase::Pulling(pull) = &op.state.phase else { break };
            let Some(piece) = pull.whole(link.port(), &op.spans) else { break };
            if piece.to.len() > BATCH_SIZE - size {
                break;
            }
            size += piece.to.len();
            pieces.push(piece).ok()?;
        }
        let len = pieces.first().filter(|_| pieces.len() > 1)?.to.len();
        let start = link.port_mut().routes()?.begin_batch(len)?;
        link.read_revoked_ahead();
        // SAFETY: each piece lies in the buffers of a receive that has not completed.
        let is_done = unsafe { link.port_mut().pull_all(&pieces) };
        (is_done && link.offers_stand(self.revocations())).then_some(())?;
        link.port_mut().routes().into_iter().for_each(|it| it.note_batch(start, len, size));
        for _ in &pieces {
            self.arrived(link, ops, self.lists[PULLING].first()?);
        }
        Some(())
    }
}
