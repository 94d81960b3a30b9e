//! When an async call lets the other tasks run, although it could go on.
//!
//! Steps are counted across calls, since a loop of short ones would else never yield either. A call that
//! has its result cannot yield, so the next of its kind does. Any other might only be polled beside it.

use transom_patterns::channel::Client;

/// The steps between two yields.
const STEPS: u8 = 16;

/// What a call does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Call {
    Accept,
    Wait,
    /// With the client's channel and its place there.
    Send(u8, u8),
    Receive(u8, u8),
}

impl Call {
    pub fn on(client: Client, kind: fn(u8, u8) -> Self) -> Self {
        kind(client.channel() as u8, client.index() as u8)
    }
}

pub(super) struct Budget {
    /// It wraps, so that a debtor which never comes back is replaced.
    steps: u8,
    debtor: Option<Call>,
}

impl Budget {
    pub const FULL: Self = Self { steps: 0, debtor: None };

    /// Counts a step that has got somewhere.
    pub fn spend(&mut self, call: Call) {
        self.steps = self.steps.wrapping_add(1);
        if self.steps == STEPS {
            self.debtor = Some(call);
        }
    }

    pub fn must_yield(&mut self, call: Call) -> bool {
        let must_yield = self.debtor == Some(call);
        if must_yield {
            *self = Self::FULL;
        }
        must_yield
    }
}
