//! What can be told of a peer: who it is, and how its messages travel.

use std::io;

/// What carries the messages between an endpoint and a peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PeerPath {
    /// Regions that two processes share.
    SharedMemory,
    /// A fixed window.
    Window,
    /// A bridge over the Unix socket to a process, in place of shared regions.
    Socket,
    /// A bridge over UDP.
    Udp,
    /// A bridge over a serial line.
    Serial,
}

impl std::fmt::Display for PeerPath {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::SharedMemory => "shared memory",
            Self::Window => "a window",
            Self::Socket => "a Unix socket",
            Self::Udp => "UDP",
            Self::Serial => "a serial line",
        })
    }
}

/// Whether this side pulls a peer's large messages straight from its memory, and why not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PeerCopy {
    /// It does.
    On,
    /// One of the sides has turned it off, or the peer is no other process.
    Off,
    /// The peer runs as another user.
    OtherUser,
    /// The peer has not answered yet, or is in a PID namespace that this process cannot see, or the
    /// kernel has no pidfds.
    Unidentified,
    /// `process_vm_readv` fails with this `errno`: Yama, seccomp or the ptrace rules forbid it. Once
    /// Yama or seccomp has, later links that it would forbid too say so without another try.
    Denied(i32),
}

impl std::fmt::Display for PeerCopy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match *self {
            Self::On => f.write_str("on"),
            Self::Off => f.write_str("off: a side has turned it off, or the path has none"),
            Self::OtherUser => f.write_str("off: the peer runs as another user"),
            Self::Unidentified => {
                f.write_str("off: the peer has not answered, or its process cannot be seen")
            }
            Self::Denied(libc::EPERM) => f.write_str(
                "off: process_vm_readv is not permitted, \
                 by Yama (kernel.yama.ptrace_scope), seccomp or the ptrace rules",
            ),
            Self::Denied(errno) => {
                write!(f, "off: process_vm_readv failed: {}", io::Error::from_raw_os_error(errno))
            }
        }
    }
}

/// Who a peer was when its socket connected or began to listen. The kernel says so, not the peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Credentials {
    /// Its effective user.
    pub uid: u32,
    /// Its effective group.
    pub gid: u32,
    /// Its process, unless that is in a PID namespace that this one cannot see.
    pub pid: Option<u32>,
}
