//! Tells a forked child's copy of a value from the original.

use rustix::process::{Pid, getpid};

/// The process that made a value. In any other, the value's regions, sockets, locks and names are
/// still the parent's, so its destructor must leave them alone.
#[derive(Clone, Copy)]
pub(crate) struct Maker(Pid);

impl Maker {
    pub fn new() -> Self {
        Self(getpid())
    }

    pub fn is_here(self) -> bool {
        getpid() == self.0
    }
}
