//! Waiting until a peer has all that was sent to it.

use super::state::{Flush, Op, Ops, Phase, State, set_phase};
use crate::endpoint::table::op::Role;
use crate::endpoint::table::slab::List;
use crate::link::{Link, Port};

/// Completes the oldest of one peer's `flushes` whose time has come. `others` hold its operations.
pub fn pump<P: Port>(link: &mut Link<P>, ops: &mut Ops<P>, flushes: &mut List, others: &[List]) {
    while let Some(index) = flushes.first()
        && let Some(&Op { state: State { phase: Phase::Flushing(mut stage), .. }, serial, .. }) =
            ops.table.get(index)
    {
        let earlier =
            |op: &Op| op.is_open() && op.serial < serial && matches!(op.role, Role::Send(_));
        if let Flush::Operations(last) = stage
            && !last.and_then(|key| ops.table.find(key)).is_some_and(earlier)
        {
            stage = match others
                .iter()
                .flat_map(|&list| ops.table.iter(list))
                .find(|(_, op)| earlier(op))
            {
                Some((open, _)) => Flush::Operations(Some(ops.table.key(open))),
                None => Flush::Consumed(link.next_count().wrapping_sub(1)),
            };
        }
        if !matches!(stage, Flush::Consumed(count) if link.is_consumed(count)) {
            return set_phase(ops, index, Phase::Flushing(stage));
        }
        ops.table.unlink(flushes, index);
        ops.finish(index, Ok(()));
    }
}
