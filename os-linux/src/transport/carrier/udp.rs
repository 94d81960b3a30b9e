//! A UDP socket that moves a batch of datagrams with each system call, and a lone one with a cheaper call.

#![allow(unsafe_code)]

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::os::fd::{AsRawFd, OwnedFd};
use std::ptr::null_mut;

// The C library's own wrappers are cancellation points, which cost two atomic operations.
use libc::{SYS_recvfrom, SYS_sendto, syscall};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};

use super::address::Address;
use crate::SetupError;
use crate::error::Doing;

const BATCH: usize = 32;
/// The most bytes that the kernel takes as one run, with room for any headers.
const MAX_RUN: usize = 64_000;
/// From Linux 4.18 on.
const UDP_SEGMENT: libc::c_int = 103;
/// What is asked of the kernel for each direction. It may grant less.
const SOCKET_BUFFER: usize = 1 << 20;

/// Who sent a datagram, as the kernel wrote it: a `sockaddr_in6`, or a `sockaddr_in` and zeros.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Remote([u32; size_of::<libc::sockaddr_in6>() / 4]);

/// Room for a batch, and the kernel's description of it.
struct Batch {
    mtu: usize,
    bytes: Vec<u8>,
    remotes: Vec<Remote>,
    pieces: Vec<libc::iovec>,
    headers: Vec<libc::mmsghdr>,
}

// SAFETY: its pointers lead only into its own vectors.
unsafe impl Send for Batch {}

impl Batch {
    fn new(mtu: usize, named: bool) -> Self {
        let (bytes, remotes) = (vec![0; BATCH * mtu], vec![Remote::default(); BATCH]);
        let pieces = vec![libc::iovec { iov_base: null_mut(), iov_len: mtu }; BATCH];
        // SAFETY: a header is integers and pointers, which may all be zero.
        let headers = vec![unsafe { std::mem::zeroed() }; BATCH];
        let mut batch = Self { mtu, bytes, remotes, pieces, headers };
        for index in 0..BATCH {
            batch.pieces[index].iov_base =
                batch.bytes.as_mut_ptr().wrapping_add(index * mtu).cast();
            let header = &mut batch.headers[index].msg_hdr;
            (header.msg_iov, header.msg_iovlen) =
                (batch.pieces.as_mut_ptr().wrapping_add(index), 1);
            if named {
                header.msg_name = batch.remotes.as_mut_ptr().wrapping_add(index).cast();
                header.msg_namelen = size_of::<Remote>() as _;
            }
        }
        batch
    }

    fn buffer(&mut self, index: usize) -> &mut [u8] {
        &mut self.bytes[index * self.mtu..][..self.mtu]
    }
}

pub(crate) struct Udp {
    pub socket: OwnedFd,
    inbound: Batch,
    outbound: Batch,
    /// Whether the last look found nothing. The next datagram is then taken without a look for more.
    quiet: bool,
    /// Whether the kernel cuts runs into datagrams.
    cuts: bool,
    /// The kernel has heard that nothing listens at the address that this socket is connected to.
    pub refused: bool,
}

impl Udp {
    pub fn open(address: &Address, host: &str, listens: bool) -> Result<Self, SetupError> {
        let bad = |why| SetupError::BadAddress { address: address.text.clone(), why };
        let found = host.to_socket_addrs().map_err(|error| bad(error.to_string()))?.next();
        let place = found.ok_or_else(|| bad("the host has no address".into()))?;
        if !listens && place.port() == 0 {
            return Err(bad("only a listener can leave the port to the system".into()));
        }
        let family = if place.is_ipv6() { AddressFamily::INET6 } else { AddressFamily::INET };
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = net::socket_with(family, SocketType::DGRAM, flags, None)
            .doing("create a UDP socket")?;
        if place.is_ipv6() {
            sockopt::set_ipv6_v6only(&socket, true).doing("keep a socket to IPv6")?;
        }
        let _ = sockopt::set_socket_recv_buffer_size(&socket, SOCKET_BUFFER);
        let _ = sockopt::set_socket_send_buffer_size(&socket, SOCKET_BUFFER);
        match if listens { net::bind(&socket, &place) } else { net::connect(&socket, &place) } {
            Err(Errno::ADDRINUSE) => return Err(SetupError::NameTaken(address.text.clone())),
            result => result.doing(if listens { "bind" } else { "connect" })?,
        }
        let [inbound, outbound] =
            [(); 2].map(|()| Batch::new(address.config.mtu as usize, listens));
        let (off, size) = (0 as libc::c_int, size_of::<libc::c_int>() as _);
        // SAFETY: the value has that size. It asks for nothing, and an older kernel refuses it.
        let cuts = unsafe {
            let value = (&raw const off).cast();
            libc::setsockopt(socket.as_raw_fd(), libc::SOL_UDP, UDP_SEGMENT, value, size) == 0
        };
        Ok(Self { socket, inbound, outbound, cuts, quiet: false, refused: false })
    }

    pub fn local_addr(&self) -> Option<SocketAddr> {
        net::getsockname(&self.socket).ok()?.try_into().ok()
    }

    /// How many bytes of full datagrams the socket holds. The kernel rounds each one up, and
    /// charges for its own records too.
    pub fn window(&self) -> usize {
        let (size, mtu) = (sockopt::socket_recv_buffer_size(&self.socket), self.inbound.mtu);
        size.unwrap_or(0) / (2 * mtu + 1024) * mtu
    }

    /// Takes one batch, and returns whether anything came.
    pub fn receive(&mut self, mut each: impl FnMut(&[u8], Remote)) -> bool {
        let mut count = self.fill();
        if count < 0 && self.note_error() {
            // The error overtakes the datagrams that came before it.
            count = self.fill();
        }
        let batch = &mut self.inbound;
        for index in 0..count.max(0) as usize {
            let (len, remote) = (batch.headers[index].msg_len as usize, batch.remotes[index]);
            // One that was too long has been cut, and fails its checksum.
            each(&batch.buffer(index)[..len], remote);
        }
        self.quiet = count <= 0;
        !self.quiet
    }

    fn fill(&mut self) -> i32 {
        let (socket, batch) = (self.socket.as_raw_fd(), &mut self.inbound);
        // SAFETY: each header points to a buffer and a name of the lengths that it states. The
        // kernel shortens the second to that of the socket's family, which stays the same.
        unsafe {
            if !self.quiet {
                return libc::recvmmsg(
                    socket,
                    batch.headers.as_mut_ptr(),
                    BATCH as _,
                    0,
                    null_mut(),
                );
            }
            let (libc::mmsghdr { msg_hdr, msg_len }, piece) =
                (&mut batch.headers[0], batch.pieces[0]);
            let (name, name_len) = (msg_hdr.msg_name, &raw mut msg_hdr.msg_namelen);
            let len =
                syscall(SYS_recvfrom, socket, piece.iov_base, piece.iov_len, 0, name, name_len);
            *msg_len = len as _;
            if len < 0 { -1 } else { 1 }
        }
    }

    /// Sends one batch of what `next` writes. Returns whether there may be more.
    pub fn send(&mut self, to: Remote, mut next: impl FnMut(&mut [u8]) -> Option<usize>) -> bool {
        let mut count = 0;
        while count < BATCH
            && let Some(len) = next(self.outbound.buffer(count))
        {
            (self.outbound.pieces[count].iov_len, self.outbound.remotes[count]) = (len, to);
            count += 1;
        }
        // What the kernel does not take is lost, as it could be anywhere else on the way.
        if count != 0 && !self.drain(count) {
            self.note_error();
        }
        count == BATCH
    }

    /// Hands a run of full datagrams to the kernel as one, which it cuts up as late as it can.
    /// Returns whether it took them.
    fn drain_as_one(&mut self, count: usize) -> bool {
        #[repr(C)]
        struct Cut(libc::cmsghdr, u16);

        let pieces = &self.outbound.pieces[..count];
        let [full @ .., last] = pieces else { return false };
        let Some(len) = full.first().map(|piece| piece.iov_len) else { return false };
        if full.iter().any(|it| it.iov_len != len) || last.iov_len > len || count * len > MAX_RUN {
            return false;
        }
        // SAFETY: a `cmsghdr` may be all zero. The header names those pieces, and a control message
        // whose data follows its header, as `CMSG_DATA` has it.
        unsafe {
            let mut cut = Cut(std::mem::zeroed(), len as u16);
            (cut.0.cmsg_level, cut.0.cmsg_type) = (libc::SOL_UDP, UDP_SEGMENT);
            cut.0.cmsg_len = libc::CMSG_LEN(size_of::<u16>() as _) as _;
            let mut header = self.outbound.headers[0].msg_hdr;
            (header.msg_iovlen, header.msg_control) = (count as _, (&raw mut cut).cast());
            header.msg_controllen = size_of::<Cut>() as _;
            if libc::sendmsg(self.socket.as_raw_fd(), &header, 0) >= 0 {
                return true;
            }
        }
        // Some routes cannot cut, and none cuts what it would then have to fragment.
        let error = io::Error::last_os_error().raw_os_error();
        self.cuts &= !matches!(error, Some(libc::EIO | libc::EINVAL | libc::EMSGSIZE));
        self.note_error();
        false
    }

    fn drain(&mut self, count: usize) -> bool {
        if self.cuts && self.drain_as_one(count) {
            return true;
        }
        let (socket, batch) = (self.socket.as_raw_fd(), &mut self.outbound);
        let (libc::msghdr { msg_name, msg_namelen, .. }, libc::iovec { iov_base, iov_len }) =
            (batch.headers[0].msg_hdr, batch.pieces[0]);
        // SAFETY: the first `count` headers point to buffers and names of the lengths that they state.
        unsafe {
            match count {
                1 => syscall(SYS_sendto, socket, iov_base, iov_len, 0, msg_name, msg_namelen) >= 0,
                _ => libc::sendmmsg(socket, batch.headers.as_mut_ptr(), count as _, 0) >= 0,
            }
        }
    }

    fn note_error(&mut self) -> bool {
        let refused = io::Error::last_os_error().kind() == io::ErrorKind::ConnectionRefused;
        self.refused |= refused;
        refused
    }
}
