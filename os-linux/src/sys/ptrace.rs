//! Finds out which peers' memory may be read, without asking again what has been denied.
//!
//! The kernel logs each attempt that Yama denies, and may log each that seccomp does. Other rules
//! depend on the peer, and are silent.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use super::process::{self, Process};
use crate::PeerCopy;

/// `kernel.yama.ptrace_scope` once Yama has denied this process a probe, and until then 0.
static SCOPE: AtomicU8 = AtomicU8::new(0);

/// Probes for one endpoint.
#[derive(Default)]
pub(crate) struct Prober {
    /// How the call fails even on this process itself.
    filtered: Option<i32>,
}

impl Prober {
    /// `address` is where the peer says that it has mapped its region.
    pub fn probe(&mut self, peer: &Process, address: u64) -> PeerCopy {
        let is_barred = yama_bars(SCOPE.load(Relaxed), peer.pid as u32, parent);
        let known = self.filtered.or(is_barred.then_some(libc::EPERM));
        let found = peer.probe(address, known);
        if let (PeerCopy::Denied(errno), None) = (found, known) {
            self.filtered = process::probe_self().err();
            let scope = || std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").ok();
            if self.filtered.is_none() && errno == libc::EPERM {
                SCOPE.store(scope().and_then(|it| it.trim().parse().ok()).unwrap_or(0), Relaxed);
            }
        }
        found
    }
}

fn parent(pid: u32) -> Option<u32> {
    // A process chooses its name, which ends at the last bracket.
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    let rest = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
    rest.split_whitespace().nth(1)?.parse().ok()
}

/// A process may always read itself, and in scope 1 its descendants.
fn yama_bars(scope: u8, pid: u32, parent: impl Fn(u32) -> Option<u32>) -> bool {
    let generations = if scope == 1 { 64 } else { 1 };
    let mut line = std::iter::successors(Some(pid), |&pid| parent(pid)).take(generations);
    scope != 0 && !line.any(|pid| pid == std::process::id())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_a_denial_by_yama_only_those_are_probed_whom_its_scope_allows() {
        let mut child = std::process::Command::new("true").spawn().unwrap();
        let peers = [std::process::id(), child.id(), std::os::unix::process::parent_id()];
        let barred = |scope| peers.map(|pid| yama_bars(scope, pid, parent));
        assert_eq!(barred(0), [false, false, false]);
        assert_eq!(barred(1), [false, false, true]);
        assert_eq!(barred(2), [false, true, true]);
        child.wait().unwrap();
    }
}
