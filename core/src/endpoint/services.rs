//! One peer's part in what firmware may do without: active messages, RMA and atomics.
//!
//! Every way in is behind a test of the constant [`Port::SERVICES`], so the code of a service that
//! a platform does not name is not in its image.

use super::active::Queue;
use super::inbox::Inbox;
use super::rendezvous::Rendezvous;
use super::rma::{Initiator, Target};
use super::slab::Slab;
use super::tables::Tables;
use super::{Error, PeerId};
use crate::layout::{
    Capabilities, KIND_ATOMIC, KIND_GRANT, KIND_MESSAGE, KIND_OFFER, KIND_PULL, KIND_READ,
    KIND_REPLY, KIND_RESULT, KIND_WRITE,
};
use crate::link::{Incoming, Link, LinkError, Port};
use crate::transfer::CopyEngine;
use crate::transfer::eager::Label;

pub(super) const fn has_active<P: Port>() -> bool {
    P::SERVICES.contains(Capabilities::ACTIVE)
}

pub(super) const fn has_rma<P: Port>() -> bool {
    P::SERVICES.contains(Capabilities::RMA)
}

#[derive(Debug)]
pub(super) struct Services {
    peer: PeerId,
    pub active: Queue,
    pub initiator: Initiator,
    /// Its place among the targets, from its first request on.
    target: Option<u32>,
    /// Whether any of them may have work.
    pub busy: bool,
}

/// The parts of the peer that the services use.
pub(super) type Others<'a> = (&'a mut Inbox, &'a mut Rendezvous);

impl Services {
    pub const fn new(peer: PeerId) -> Self {
        Self { peer, active: Queue::new(), initiator: Initiator::new(), target: None, busy: false }
    }

    #[inline(always)]
    pub fn is_busy<P: Port>(&self) -> bool {
        (has_active::<P>() || has_rma::<P>()) && self.busy
    }

    pub fn target<'t>(&self, targets: &'t mut Slab<Target>) -> Option<&'t mut Target> {
        targets.get_mut(self.target?)
    }

    #[inline]
    pub fn on_frame<P: Port>(
        &mut self,
        link: &mut Link<P>,
        tables: &mut Tables,
        (inbox, rendezvous): Others,
        (frame, label): (Incoming, Label),
    ) -> Result<(), LinkError> {
        let from = (self.peer, label);
        match frame.head.kind {
            KIND_MESSAGE | KIND_OFFER | KIND_REPLY if has_active::<P>() && label.is_active() => {
                self.active.on_frame(link, (tables, inbox), frame, from)?;
                self.busy |= !self.active.is_idle();
                return Ok(());
            }
            KIND_WRITE | KIND_READ | KIND_PULL | KIND_ATOMIC if has_rma::<P>() => {
                let new = || Some(tables.targets.insert(|_| Target::new())?.index);
                self.target = self.target.or_else(new);
                let target = self.target(&mut tables.targets).ok_or(frame.unexpected())?;
                target.on_request(link, &mut tables.keys, frame, from)?;
            }
            KIND_RESULT | KIND_GRANT if has_rma::<P>() => {
                let revocations = (self.peer, rendezvous.revocations());
                self.initiator.on_answer(link, &mut tables.ops, frame, revocations)?;
            }
            _ => return Err(frame.unexpected()),
        }
        self.busy = true;
        Ok(())
    }

    /// Returns whether there was work that sent no frame.
    pub fn pump<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        tables: &mut Tables,
        (inbox, rendezvous): Others,
    ) -> bool {
        let (mut moved, mut idle) = (false, true);
        if has_rma::<P>() {
            if let Some(target) = self.target(&mut tables.targets) {
                target.pump(link, (&mut tables.keys, &mut tables.ops), self.peer);
                idle &= target.is_idle();
            }
            moved |= self.initiator.pump(link, &mut tables.ops);
            idle &= self.initiator.is_idle();
        }
        if has_active::<P>() {
            moved |= self.active.pump(link, (tables, inbox), rendezvous);
            idle &= self.active.is_idle();
        }
        self.busy = !idle;
        moved
    }

    /// Call it once the peer's operations have ended.
    pub fn close<P: Port>(&mut self, tables: &mut Tables, inbox: &mut Inbox, reason: Error) {
        if has_rma::<P>() {
            self.initiator = Initiator::new();
            self.target.take().inspect(|&index| tables.targets.remove(index));
        }
        if has_active::<P>() {
            self.active.close(tables, inbox, reason);
        }
    }
}
