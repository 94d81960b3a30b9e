//! Who may be a peer, beside this process's own user.

use std::fmt;
use std::panic::{AssertUnwindSafe, RefUnwindSafe, UnwindSafe, catch_unwind};
use std::sync::Arc;

use crate::peer::Credentials;

type Test = dyn Fn(&Credentials) -> bool + Send + Sync;

#[derive(Clone, Default)]
pub(crate) struct Access {
    pub users: Vec<u32>,
    pub groups: Vec<u32>,
    pub tests: Vec<Arc<Test>>,
}

// A test's panic never leaves `allows`.
impl UnwindSafe for Access {}
impl RefUnwindSafe for Access {}

impl Access {
    /// Whether any other user can be allowed.
    pub fn is_shared(&self) -> bool {
        !(self.users.is_empty() && self.groups.is_empty() && self.tests.is_empty())
    }

    /// `groups` gives the peer's supplementary groups.
    pub fn allows(&self, peer: &Credentials, groups: impl FnOnce() -> Vec<u32>) -> bool {
        let passes =
            |test: &Arc<Test>| catch_unwind(AssertUnwindSafe(|| test(peer))).unwrap_or(false);
        self.users.contains(&peer.uid)
            || self.groups.contains(&peer.gid)
            || !self.groups.is_empty() && groups().iter().any(|group| self.groups.contains(group))
            || self.tests.iter().any(passes)
    }
}

impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Access");
        fields.field("users", &self.users).field("groups", &self.groups).finish_non_exhaustive()
    }
}
