//! The process at the other end of a socket: who it is, whether it lives, and its memory.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{Shutdown, shutdown};
use rustix::process::{Pid, PidfdFlags, Resource, geteuid, getrlimit, pidfd_open};
use transom_core::layout::MAGIC;
use transom_core::transfer::{BATCH, Copying, Piece};

use super::cancel::NoCancel;
use super::fd;
use crate::error::Doing;
use crate::{Credentials, PeerCopy, SetupError};

/// Linux 6.5. Its number differs only on SPARC and PA-RISC, which are big-endian.
const SO_PEERPIDFD: libc::c_int = 77;
/// What a user namespace calls every user that it does not map, by default. It is `nobody` too.
pub(crate) const UNMAPPED_USER: u32 = 65534;

/// Comes from the kernel, never from the peer.
pub(crate) struct Process {
    /// 0 if it has none in this namespace.
    pub pid: i32,
    pub uid: u32,
    gid: u32,
    pub pidfd: Option<OwnedFd>,
    /// Whether it was gone before a pidfd could be had.
    reaped: bool,
}

/// # Safety
/// The kernel gives a `T` for this option.
unsafe fn option<T>(socket: &OwnedFd, name: libc::c_int) -> io::Result<T> {
    let (mut value, mut len) = (MaybeUninit::<T>::zeroed(), size_of::<T>() as libc::socklen_t);
    let (fd, to) = (socket.as_raw_fd(), value.as_mut_ptr().cast());
    // SAFETY: `to` has room for `len` bytes, which make a `T` after success.
    unsafe {
        match libc::getsockopt(fd, libc::SOL_SOCKET, name, to, &mut len) {
            0 => Ok(value.assume_init()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

/// The supplementary groups of a socket's peer, or none if the kernel does not say (before Linux 4.13).
pub(crate) fn groups_of(socket: &OwnedFd) -> Vec<u32> {
    /// `NGROUPS_MAX`. Pages that the kernel does not fill are never touched.
    const MOST: usize = 65536;
    let (mut groups, mut len) = (vec![0u32; MOST], (MOST * size_of::<u32>()) as libc::socklen_t);
    let (fd, to) = (socket.as_raw_fd(), groups.as_mut_ptr().cast());
    // SAFETY: `to` has room for `len` bytes.
    let status =
        unsafe { libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERGROUPS, to, &mut len) };
    groups.truncate(if status == 0 { len as usize / size_of::<u32>() } else { 0 });
    groups
}

/// Not if `poll` fails: a pull must then be void, and a hang-up that epoll has reported must count.
fn is_quiet(fds: &mut [PollFd]) -> bool {
    retry_on_intr(|| poll(fds, Some(&Timespec::default()))) == Ok(0)
}

/// A link can do without a pidfd, so the last few descriptors are left for the sockets of others.
/// A process that has only a few open has too few links to gain by that.
fn can_spare(pidfd: &OwnedFd) -> bool {
    const FEW: u64 = 16;
    let number = pidfd.as_raw_fd() as u64;
    number < FEW || getrlimit(Resource::Nofile).current.is_none_or(|limit| number + FEW < limit)
}

fn maps_every_user() -> bool {
    let map = std::fs::read_to_string("/proc/self/uid_map");
    map.is_ok_and(|map| map.split_whitespace().eq(["0", "0", "4294967295"]))
}

/// The addresses in a line of `/proc/PID/maps`, if they can be read.
fn readable(line: &[u8]) -> Option<Range<u64>> {
    let mut fields = line.split(|byte| b"- ".contains(byte));
    let mut address = || u64::from_str_radix(str::from_utf8(fields.next()?).ok()?, 16).ok();
    let range = address()?..address()?;
    fields.next()?.starts_with(b"r").then_some(range)
}

impl Process {
    pub fn of(socket: &OwnedFd) -> Result<Self, SetupError> {
        // SAFETY: these are the options' types. rustix's credentials cannot hold a pid of 0.
        let (credentials, pidfd) = unsafe {
            (option(socket, libc::SO_PEERCRED), option::<libc::c_int>(socket, SO_PEERPIDFD))
        };
        let libc::ucred { pid, uid, gid } = credentials.doing("identify the peer")?;
        let pidfd = match pidfd {
            // SAFETY: the kernel has just made this descriptor for this call.
            Ok(fd) => Ok(unsafe { OwnedFd::from_raw_fd(fd) }),
            Err(error) => match (Errno::from_io_error(&error), Pid::from_raw(pid)) {
                (Some(Errno::NOPROTOOPT), Some(pid)) => pidfd_open(pid, PidfdFlags::empty()),
                // What the first kernels with this option say of a process that has been reaped.
                (Some(Errno::INVAL), _) => Err(Errno::SRCH),
                (errno, _) => Err(errno.unwrap_or(Errno::NOSYS)),
            },
        };
        let reaped = matches!(pidfd, Err(Errno::SRCH));
        if reaped {
            // A child may keep the other end open. Now the socket ends after what it holds.
            let _ = shutdown(socket, Shutdown::Read);
        }
        let pidfd = pidfd.and_then(fd::raise).ok().filter(can_spare);
        Ok(Self { pid, uid, gid, pidfd, reaped })
    }

    pub fn has_exited(&self) -> bool {
        let fired = |pidfd| !is_quiet(&mut [PollFd::new(pidfd, PollFlags::IN)]);
        self.reaped || self.pidfd.as_ref().is_some_and(fired)
    }

    pub fn credentials(&self) -> Credentials {
        Credentials {
            uid: self.uid,
            gid: self.gid,
            pid: (self.pid != 0).then_some(self.pid as u32),
        }
    }

    pub fn is_own_user(&self) -> bool {
        self.uid == geteuid().as_raw()
            && (self.uid != UNMAPPED_USER || maps_every_user() || self.may_be_signalled())
    }

    /// The kernel decides this by the true users, whatever a namespace calls them.
    fn may_be_signalled(&self) -> bool {
        // SAFETY: signal 0 is never sent, and the call reads no memory.
        let test = |fd: libc::c_int| unsafe {
            libc::syscall(libc::SYS_pidfd_send_signal, fd, 0, 0usize, 0)
        };
        self.pidfd.as_ref().is_some_and(|pidfd| test(pidfd.as_raw_fd()) == 0)
    }

    /// Whether it has neither exited nor let go of the socket, as `exec` does. Until then its pid
    /// cannot have passed to another process.
    pub fn is_there(&self, socket: &OwnedFd) -> bool {
        let mut fds =
            [PollFd::new(socket, PollFlags::RDHUP), PollFd::new(socket, PollFlags::RDHUP)];
        if let Some(pidfd) = &self.pidfd {
            fds[1] = PollFd::new(pidfd, PollFlags::IN);
        }
        is_quiet(&mut fds)
    }

    /// Tries to read the magic number of the region that the peer has mapped at `address`, unless it
    /// is known how that would fail.
    pub fn probe(&self, address: u64, denied: Option<i32>) -> PeerCopy {
        let mut words = [0u32; 2];
        if address == 0 {
            PeerCopy::Off
        } else if self.pid == 0 || self.pidfd.is_none() {
            PeerCopy::Unidentified
        } else if let Some(errno) = denied {
            PeerCopy::Denied(errno)
        } else {
            // SAFETY: the target is these 8 bytes.
            match unsafe { read(self.pid, address, words.as_mut_ptr().cast(), 8) } {
                Ok(()) if words[1] == MAGIC => PeerCopy::On,
                Ok(()) => PeerCopy::Unidentified,
                Err(errno) => PeerCopy::Denied(errno),
            }
        }
    }

    /// Copies from the peer's memory, and turns `state` off if that is not allowed after all. `is_there`
    /// answers as [`is_there`](Self::is_there) does.
    ///
    /// # Safety
    /// `len` bytes at `to` are writable, and no Rust reference covers them. A peer may map them too.
    pub unsafe fn pull(
        &self,
        (is_there, state): (impl FnOnce() -> bool, &mut PeerCopy),
        from: u64,
        to: *mut u8,
        len: usize,
    ) -> Copying {
        // SAFETY: the caller vouches for `to`.
        match unsafe { read(self.pid, from, to, len) } {
            _ if !is_there() => {
                // They may be another process's bytes, which must not stay in the user's buffer.
                // SAFETY: as above.
                unsafe { to.write_bytes(0, len) };
                Copying::Declined
            }
            Ok(()) => Copying::Done,
            // The kernel says the same of pages that it cannot pin: a device's, or a secret memfd's.
            Err(libc::EFAULT) if self.can_read(from, len) => Copying::Declined,
            Err(libc::EFAULT) => Copying::BadAddress,
            Err(libc::ENOMEM | libc::EINTR | libc::EOVERFLOW) => Copying::Declined,
            Err(errno) => {
                *state = PeerCopy::Denied(errno);
                Copying::Declined
            }
        }
    }

    /// As `pull`, for several pieces in one call. Returns whether all have come, and not why not.
    ///
    /// # Safety
    /// As for `pull`, for each.
    pub unsafe fn pull_all(&self, is_there: impl FnOnce() -> bool, pieces: &[Piece]) -> bool {
        let mut lists = [[iovec(std::ptr::null_mut(), 0); BATCH]; 2];
        let ([local, remote], count) = (&mut lists, pieces.len().min(BATCH));
        for ((local, remote), &Piece { from, to }) in local.iter_mut().zip(&mut *remote).zip(pieces)
        {
            let Ok(from) = address(from, to.len()) else { return false };
            (*local, *remote) = (iovec(to.cast(), to.len()), iovec(from, to.len()));
        }
        // SAFETY: the kernel writes only within `local`, for which the caller vouches.
        let copied = unsafe {
            libc::process_vm_readv(
                self.pid,
                local.as_ptr(),
                count as _,
                remote.as_ptr(),
                count as _,
                0,
            )
        };
        if !is_there() {
            // SAFETY: as above.
            pieces.iter().for_each(|it| unsafe { it.to.cast::<u8>().write_bytes(0, it.to.len()) });
            return false;
        }
        usize::try_from(copied) == Ok(pieces.iter().map(|it| it.to.len()).sum())
    }

    /// Whether `/proc` shows that the peer itself can read all of these bytes.
    #[cold]
    fn can_read(&self, from: u64, len: usize) -> bool {
        let _no_cancel = NoCancel::enter();
        let Ok(maps) = File::open(format!("/proc/{}/maps", self.pid)) else { return false };
        let lines = BufReader::new(maps).split(b'\n').map_while(Result::ok);
        let mut next = from;
        for range in lines.filter_map(|line| readable(&line)) {
            if range.contains(&next) {
                next = range.end;
            }
            if next - from >= len as u64 || range.start > next {
                break;
            }
        }
        next - from >= len as u64
    }
}

/// Reads a byte of this process's own, which only a filter on the call forbids.
pub(super) fn probe_self() -> Result<(), i32> {
    let (from, mut to) = (0u8, 0u8);
    let address = (&raw const from).expose_provenance() as u64;
    // SAFETY: the target is this one byte.
    unsafe { read(std::process::id() as i32, address, &raw mut to, 1) }
}

fn iovec(base: *mut u8, iov_len: usize) -> libc::iovec {
    libc::iovec { iov_base: base.cast(), iov_len }
}

/// A 32-bit process cannot name all of a 64-bit one's memory.
fn address(from: u64, len: usize) -> Result<*mut u8, i32> {
    let from = usize::try_from(from).ok().filter(|from| from.checked_add(len).is_some());
    from.map(std::ptr::without_provenance_mut).ok_or(libc::EOVERFLOW)
}

/// # Safety
/// As for [`pull`](Process::pull).
unsafe fn read(pid: i32, from: u64, to: *mut u8, len: usize) -> Result<(), i32> {
    let (from, mut done) = (address(from, len)?, 0);
    while done < len {
        let [local, remote] = [to, from].map(|base| iovec(base.wrapping_add(done), len - done));
        // SAFETY: the kernel writes only within `local`, for which the caller vouches.
        match unsafe { libc::process_vm_readv(pid, &local, 1, &remote, 1, 0) } {
            // A short copy stopped at a bad page, or at the kernel's limit. The next one tells.
            copied @ 1.. => done += copied as usize,
            0 => return Err(libc::EFAULT),
            _ => return Err(io::Error::last_os_error().raw_os_error().unwrap_or(libc::EPERM)),
        }
    }
    Ok(())
}
