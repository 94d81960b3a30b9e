//! The look after each pull, which shows that the peer's pid had not passed to another process.
//!
//! `poll` asks each descriptor, while an epoll set has been told already, and so answers in the time
//! of an empty system call. That is worth a descriptor to a link that often pulls short messages.

use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::process::{Resource, getrlimit};

use super::cancel::NoCancel;
use super::fd;
use super::process::Process;

/// After so many short pulls in a row, a link tries for its set.
const OFTEN: u32 = 256;
/// From this length on, the set would save less than 3% of a pull.
const LONG: usize = 64 << 10;

/// For one process and one socket.
#[derive(Default)]
pub(crate) struct Liveness {
    short_pulls: u32,
    set: Option<OwnedFd>,
}

impl Liveness {
    /// As [`Process::is_there`], after a pull of `len` bytes.
    pub fn is_there(&mut self, process: &Process, socket: &OwnedFd, len: usize) -> bool {
        self.short_pulls = if len < LONG { self.short_pulls.saturating_add(1) } else { 0 };
        if self.short_pulls == OFTEN && self.set.is_none() {
            self.set = watch(process, socket);
        }
        self.set.as_ref().is_some_and(is_quiet) || process.is_there(socket)
    }
}

/// It leaves three quarters of the descriptors to those who need them.
#[cold]
fn watch(process: &Process, socket: &OwnedFd) -> Option<OwnedFd> {
    let _no_cancel = NoCancel::enter();
    let set = epoll::create(CreateFlags::CLOEXEC).and_then(fd::raise).ok()?;
    let limit = getrlimit(Resource::Nofile).current;
    limit.is_none_or(|limit| (set.as_raw_fd() as u64) < limit / 4).then_some(())?;
    epoll::add(&set, socket, EventData::new_u64(0), EventFlags::RDHUP).ok()?;
    epoll::add(&set, process.pidfd.as_ref()?, EventData::new_u64(0), EventFlags::IN).ok()?;
    Some(set)
}

fn is_quiet(set: &OwnedFd) -> bool {
    let mut events = [MaybeUninit::uninit()];
    epoll::wait(set, &mut events, Some(&Timespec::default()))
        .is_ok_and(|(ready, _)| ready.is_empty())
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::unix::net::UnixStream;
    use std::process::{Command, Stdio};

    use rustix::process::{Pid, PidfdFlags, pidfd_open};

    use super::*;

    #[test]
    fn an_exit_or_a_hang_up_shows_at_once_and_a_ring_does_not() {
        for (looks, exits) in [(OFTEN - 1, false), (OFTEN - 1, true), (OFTEN, false), (OFTEN, true)]
        {
            let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
            let (near, mut far) = UnixStream::pair().unwrap();
            let (socket, mut liveness) = (near.into(), Liveness::default());
            let mut process = Process::of(&socket).unwrap();
            process.pidfd = pidfd_open(Pid::from_child(&child), PidfdFlags::empty()).ok();
            far.write_all(&[0]).unwrap();
            let lengths = (0..OFTEN).map(|_| LONG).chain((0..looks).map(|_| LONG - 1));
            assert!({ lengths }.all(|len| liveness.is_there(&process, &socket, len)));
            assert_eq!(liveness.set.as_ref().map(is_quiet), (looks == OFTEN).then_some(true));
            match exits {
                true => _ = child.wait().unwrap(),
                false => far.shutdown(std::net::Shutdown::Both).unwrap(),
            }
            assert!((0..2).all(|_| !liveness.is_there(&process, &socket, LONG)), "{looks} {exits}");
            child.wait().unwrap();
        }
    }
}
