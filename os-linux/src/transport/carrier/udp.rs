//! A UDP socket that moves a batch of datagrams with each system call, and a lone one with a cheaper call.

#![allow(unsafe_code)]

use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::ptr::null_mut;

// The C library's own wrappers are cancellation points, which cost two atomic operations.
use libc::{SYS_recvfrom, SYS_recvmmsg, SYS_sendmmsg, SYS_sendmsg, SYS_sendto, syscall};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};

use super::address::Address;
use super::ancillary::{self, Called, Control};
use crate::SetupError;
use crate::error::Doing;

const BATCH: usize = 32;
/// The most bytes that the kernel takes as one run, with room for any headers.
const MAX_RUN: usize = 64_000;
/// What is asked of the kernel for each direction. It may grant less.
const SOCKET_BUFFER: usize = 1 << 20;

/// A socket address as the kernel writes it: a `sockaddr_in6`, or a `sockaddr_in` and zeros.
type Name = [u32; size_of::<libc::sockaddr_in6>() / 4];

/// Who sent a datagram to a listener, and the way back.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Remote {
    pub(super) name: Name,
    /// `None` unless the socket is bound to every address.
    pub(super) called: Option<Called>,
    /// Which of the host's sockets.
    pub(super) socket: u8,
}

/// Room for a batch, and the kernel's description of it.
struct Batch {
    mtu: usize,
    bytes: Vec<u8>,
    names: Vec<Name>,
    pieces: Vec<libc::iovec>,
    headers: Vec<libc::mmsghdr>,
}

// SAFETY: its pointers lead only into its own vectors.
unsafe impl Send for Batch {}

impl Batch {
    fn new(mtu: usize, named: bool) -> Self {
        let (bytes, names) = (vec![0; BATCH * mtu], vec![Name::default(); BATCH]);
        let pieces = vec![libc::iovec { iov_base: null_mut(), iov_len: mtu }; BATCH];
        // SAFETY: a header is integers and pointers, which may all be zero.
        let headers = vec![unsafe { std::mem::zeroed() }; BATCH];
        let mut batch = Self { mtu, bytes, names, pieces, headers };
        for index in 0..BATCH {
            batch.pieces[index].iov_base =
                batch.bytes.as_mut_ptr().wrapping_add(index * mtu).cast();
            let header = &mut batch.headers[index].msg_hdr;
            (header.msg_iov, header.msg_iovlen) =
                (batch.pieces.as_mut_ptr().wrapping_add(index), 1);
            if named {
                header.msg_name = batch.names.as_mut_ptr().wrapping_add(index).cast();
                header.msg_namelen = size_of::<Name>() as _;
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
    /// One for each inbound datagram, if the socket is bound to every address.
    controls: Vec<Control>,
    /// Whether the last look found nothing. The next datagram is then taken without a look for more.
    quiet: bool,
    /// Whether the kernel cuts runs into datagrams.
    cuts: bool,
    /// The kernel has heard that nothing listens at the address that this socket is connected to.
    pub refused: bool,
}

impl Udp {
    pub fn open(address: &Address, place: SocketAddr, listens: bool) -> Result<Self, SetupError> {
        let family = if place.is_ipv6() { AddressFamily::INET6 } else { AddressFamily::INET };
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = net::socket_with(family, SocketType::DGRAM, flags, None)
            .and_then(crate::sys::fd::raise)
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
        let mut controls = Vec::new();
        if listens && place.ip().is_unspecified() {
            ancillary::ask_called(&socket, place.is_ipv6()).doing("ask which address is called")?;
            controls.resize(BATCH, Control::default());
        }
        let cuts = ancillary::can_cut(&socket);
        Ok(Self { socket, inbound, outbound, controls, cuts, quiet: false, refused: false })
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
            let libc::mmsghdr { msg_hdr, msg_len } = batch.headers[index];
            // SAFETY: `fill` has had it filled in, and it points to one of `controls` or to none.
            let called = unsafe { Called::of(&msg_hdr) };
            let remote = Remote { name: batch.names[index], called, socket: 0 };
            // One that was too long has been cut, and fails its checksum.
            each(&batch.buffer(index)[..msg_len as usize], remote);
        }
        self.quiet = count <= 0;
        !self.quiet
    }

    fn fill(&mut self) -> i32 {
        let (socket, batch) = (self.socket.as_raw_fd(), &mut self.inbound);
        let most = if self.quiet { 1 } else { BATCH };
        for (control, header) in self.controls.iter_mut().zip(&mut batch.headers[..most]) {
            control.offer(&mut header.msg_hdr);
        }
        // SAFETY: each header points to buffers and a name of the lengths that it states. The
        // kernel shortens the last to that of the socket's family, which stays the same.
        unsafe {
            if !self.quiet || !self.controls.is_empty() {
                let headers = batch.headers.as_mut_ptr();
                return syscall(SYS_recvmmsg, socket, headers, most, 0, null_mut::<()>()) as i32;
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
            (self.outbound.pieces[count].iov_len, self.outbound.names[count]) = (len, to.name);
            count += 1;
        }
        // What the kernel does not take is lost, as it could be anywhere else on the way.
        if count != 0 && !self.drain(count, to.called) {
            self.note_error();
        }
        count == BATCH
    }

    pub fn send_one(&mut self, to: Remote, datagram: &[u8]) {
        let mut left = Some(datagram.len());
        self.send(to, |out| left.take().inspect(|&len| out[..len].copy_from_slice(datagram)));
    }

    /// Hands a run of full datagrams to the kernel as one, which it cuts up as late as it can.
    /// Returns whether it took them.
    fn drain_as_one(&mut self, count: usize, from: Option<Called>) -> bool {
        let pieces = &self.outbound.pieces[..count];
        let [full @ .., last] = pieces else { return false };
        let Some(len) = full.first().map(|piece| piece.iov_len) else { return false };
        if full.iter().any(|it| it.iov_len != len) || last.iov_len > len || count * len > MAX_RUN {
            return false;
        }
        let mut control = Control::new(from, Some(len as u16));
        let mut header = self.outbound.headers[0].msg_hdr;
        header.msg_iovlen = count as _;
        control.attach(&mut header);
        // SAFETY: the header names those pieces, and the control messages.
        if unsafe { syscall(SYS_sendmsg, self.socket.as_raw_fd(), &raw const header, 0) } >= 0 {
            return true;
        }
        // Some routes cannot cut, and none cuts what it would then have to fragment.
        let error = io::Error::last_os_error().raw_os_error();
        self.cuts &= !matches!(error, Some(libc::EIO | libc::EINVAL | libc::EMSGSIZE));
        self.note_error();
        false
    }

    fn drain(&mut self, count: usize, from: Option<Called>) -> bool {
        if self.cuts && self.drain_as_one(count, from) {
            return true;
        }
        let (socket, batch) = (self.socket.as_raw_fd(), &mut self.outbound);
        let (libc::msghdr { msg_name, msg_namelen, .. }, libc::iovec { iov_base, iov_len }) =
            (batch.headers[0].msg_hdr, batch.pieces[0]);
        if count == 1 && from.is_none() {
            // SAFETY: the buffer and the name have those lengths.
            return unsafe {
                syscall(SYS_sendto, socket, iov_base, iov_len, 0, msg_name, msg_namelen) >= 0
            };
        }
        let mut control = Control::new(from, None);
        batch.headers[..count].iter_mut().for_each(|header| control.attach(&mut header.msg_hdr));
        // SAFETY: the first `count` headers point to buffers and names of the lengths that they state.
        unsafe { syscall(SYS_sendmmsg, socket, batch.headers.as_mut_ptr(), count, 0) >= 0 }
    }

    fn note_error(&mut self) -> bool {
        let refused = io::Error::last_os_error().kind() == io::ErrorKind::ConnectionRefused;
        self.refused |= refused;
        refused
    }
}
