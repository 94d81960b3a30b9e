//! Handing the results in the completion queue to their user.

use super::op::{Op, Outcome, Role};
use super::ops::Ops;
use crate::endpoint::error::Error;
use crate::endpoint::ids::{EntryId, OpId};
use crate::endpoint::message::{Completion, Message};
use crate::link::Port;

impl<S: Default, P: Port> Ops<'_, S, P> {
    /// Hands a plain success to its user: this one, or else the oldest. Any other result stays, for
    /// [`take`](Self::take).
    #[cfg_attr(not(target_os = "none"), inline(always))]
    #[allow(unsafe_code)]
    pub fn take_success(&mut self, key: Option<EntryId>) -> Option<Completion> {
        (!P::PROFILE.compact).then_some(())?;
        let op = match key {
            Some(key) => self.table.find_entry(key),
            None => self.table.entry(self.completions.queue.first()?),
        };
        let mut op = op.filter(|op| op.outcome == Outcome::Succeeded)?;
        // SAFETY: only an operation that has its message succeeds.
        let message = unsafe { op.envelope().unwrap_unchecked() }.message();
        let (id, data) = (OpId(key.unwrap_or(op.key())), message.data);
        op.unlink(&mut self.completions.queue);
        op.remove();
        Some(Completion { op: id, result: Ok(message), offset: 0, more: false, data })
    }

    /// Hands an operation's result to its user, if it has one, in the form that `make` gives it.
    #[inline]
    fn take_as<T>(
        &mut self,
        key: EntryId,
        make: impl Fn(&Op<S>) -> Result<T, Error>,
    ) -> Option<Result<T, Error>> {
        let Some(mut op) = self.table.find_entry(key) else {
            return Some(Err(Error::UnknownOperation));
        };
        match op.outcome {
            Outcome::Open | Outcome::Held => return None,
            Outcome::Taken => return Some(Err(Error::UnknownOperation)),
            Outcome::Ready | Outcome::Succeeded => op.unlink(&mut self.completions.queue),
        }
        let made = make(&op);
        match op.ended {
            true => Self::free(op),
            false => op.outcome = Outcome::Taken,
        }
        Some(made)
    }

    #[inline]
    pub fn take(&mut self, key: EntryId) -> Result<Option<Completion>, Error> {
        let completion = |op: &Op<S>| {
            let (id, offset, more) = match op.role {
                Role::Part { parent, offset } => (parent, offset, true),
                Role::Multi { offset, .. } => (key, offset, false),
                _ => (key, 0, false),
            };
            let data = op.envelope().and_then(|it| it.label.data());
            Ok(Completion { op: OpId(id), result: op.result(key), offset, more, data })
        };
        self.take_as(key, completion).transpose()
    }

    #[inline]
    pub fn take_result(&mut self, key: EntryId) -> Option<Result<Message, Error>> {
        self.take_as(key, |op| op.result(key))
    }

    #[inline]
    pub fn has_result(&self) -> bool {
        !self.completions.queue.is_empty()
    }

    #[inline]
    pub fn oldest(&self) -> Option<EntryId> {
        Some(self.table.key(self.completions.queue.first()?))
    }

    /// The results in the completion queue.
    pub fn results(&self) -> impl Iterator<Item = (EntryId, Result<Message, Error>)> {
        let keyed =
            self.table.iter(self.completions.queue).map(|(it, op)| (self.table.key(it), op));
        keyed.map(|(key, op)| (key, op.result(key)))
    }

    /// Whether it has a result for its user, or will never have one again.
    #[inline]
    pub fn is_done(&self, key: EntryId) -> bool {
        self.table.find(key).is_none_or(|op| !matches!(op.outcome, Outcome::Open | Outcome::Held))
    }

    #[inline]
    pub fn is_taken(&self, key: EntryId) -> bool {
        self.table.find(key).is_none_or(|op| op.outcome == Outcome::Taken)
    }
}
