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
    /// A bridge over an RPMsg channel.
    Rpmsg,
}

impl std::fmt::Display for PeerPath {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::SharedMemory => "shared memory",
            Self::Window => "a window",
            Self::Socket => "a Unix socket",
            Self::Udp => "UDP",
            Self::Serial => "a serial line",
            Self::Rpmsg => "RPMsg",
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

/// Whether large messages from GPU memory go by IPC handle on a link, and why not. Where they do not,
/// they are staged through the link's buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum GpuIpc {
    /// The endpoint takes no GPU memory, or the link is not one between processes.
    Off,
    /// They do.
    On,
    /// They do, but the driver has declined a handle or a copy, most recently with this code.
    Declined(i32),
    /// The driver's library cannot be loaded, so all buffers count as host memory.
    NoDriver,
    /// As `NoDriver`, because the driver has not started, with this code.
    DriverFailed(i32),
    /// Peer copy is turned off here, or the peer is this endpoint or runs as another user.
    NoPeerCopy,
    /// The peer has not answered yet, or opens no handles.
    PeerLacksIt,
}

impl std::fmt::Display for GpuIpc {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match *self {
            Self::Off => f.write_str("off: it has not been turned on, or the path has none"),
            Self::On => f.write_str("on"),
            Self::Declined(code) => write!(f, "on, but staged after the driver's error {code}"),
            Self::NoDriver => f.write_str("off: libcuda.so.1 is missing or too old"),
            Self::DriverFailed(code) => {
                write!(f, "off: the driver did not start, with error {code}")
            }
            Self::NoPeerCopy => f.write_str("staged: it needs peer copy with the same user"),
            Self::PeerLacksIt => f.write_str("staged: the peer has not said that it opens handles"),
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
