//! The control messages that go with a UDP socket's datagrams.

#![allow(unsafe_code)]

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::fd::{AsRawFd, OwnedFd};

use libc::{IP_PKTINFO, IPPROTO_IP, IPPROTO_IPV6, IPV6_PKTINFO, c_int, cmsghdr, msghdr};

/// From Linux 4.18 on.
const UDP_SEGMENT: c_int = 103;

fn set_option(socket: &OwnedFd, level: c_int, name: c_int, value: c_int) -> io::Result<()> {
    let (value, size) = ((&raw const value).cast(), size_of::<c_int>() as _);
    // SAFETY: the value has that size.
    let failed = unsafe { libc::setsockopt(socket.as_raw_fd(), level, name, value, size) != 0 };
    if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Whether the kernel can cut a run into datagrams. This asks for nothing, and an older one refuses it.
pub(super) fn can_cut(socket: &OwnedFd) -> bool {
    set_option(socket, libc::SOL_UDP, UDP_SEGMENT, 0).is_ok()
}

/// Has the kernel say, with each datagram, which address was [`Called`].
pub(super) fn ask_called(socket: &OwnedFd, ipv6: bool) -> io::Result<()> {
    match ipv6 {
        true => set_option(socket, IPPROTO_IPV6, libc::IPV6_RECVPKTINFO, 1),
        false => set_option(socket, IPPROTO_IP, IP_PKTINFO, 1),
    }
}

/// The address of this host to which a datagram came, and from which the answer must go.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Called {
    address: IpAddr,
    /// Only a link-local address needs it. Any other answer follows the route.
    interface: u32,
}

impl Called {
    /// # Safety
    /// The kernel has just filled `header` in, and its control buffer still lives.
    pub unsafe fn of(header: &msghdr) -> Option<Self> {
        // SAFETY: the socket asks for one kind of message, whose data is as its type says.
        unsafe {
            let message = libc::CMSG_FIRSTHDR(header).as_ref()?;
            let data = libc::CMSG_DATA(header.msg_control.cast());
            match (message.cmsg_level, message.cmsg_type) {
                (IPPROTO_IP, IP_PKTINFO) => {
                    let bytes = data.cast::<libc::in_pktinfo>().read().ipi_spec_dst.s_addr;
                    Some(Self { address: Ipv4Addr::from(bytes.to_ne_bytes()).into(), interface: 0 })
                }
                (IPPROTO_IPV6, IPV6_PKTINFO) => {
                    let info = data.cast::<libc::in6_pktinfo>().read();
                    let address = Ipv6Addr::from(info.ipi6_addr.s6_addr);
                    let interface = info.ipi6_ifindex * u32::from(address.is_unicast_link_local());
                    (!address.is_multicast()).then(|| Self { address: address.into(), interface })
                }
                _ => None,
            }
        }
    }
}

/// Room for a source address and the length of a run's datagrams.
#[derive(Clone, Copy, Default)]
pub(super) struct Control {
    words: [u64; 8],
    len: usize,
}

impl Control {
    /// For datagrams that go from this address, and are cut to this length.
    pub fn new(from: Option<Called>, cut: Option<u16>) -> Self {
        let mut control = Self::default();
        match from {
            Some(Called { address: IpAddr::V4(address), .. }) => {
                let ipi_spec_dst = libc::in_addr { s_addr: u32::from_ne_bytes(address.octets()) };
                let info =
                    libc::in_pktinfo { ipi_ifindex: 0, ipi_spec_dst, ipi_addr: ipi_spec_dst };
                control.push(IPPROTO_IP, IP_PKTINFO, info);
            }
            Some(Called { address: IpAddr::V6(address), interface }) => {
                let ipi6_addr = libc::in6_addr { s6_addr: address.octets() };
                let info = libc::in6_pktinfo { ipi6_addr, ipi6_ifindex: interface };
                control.push(IPPROTO_IPV6, IPV6_PKTINFO, info);
            }
            None => {}
        }
        cut.inspect(|&len| control.push(libc::SOL_UDP, UDP_SEGMENT, len));
        control
    }

    fn push<T>(&mut self, level: c_int, kind: c_int, data: T) {
        // SAFETY: the message is checked to fit, and starts on the alignment that `CMSG_SPACE` keeps.
        unsafe {
            let end = self.len + libc::CMSG_SPACE(size_of::<T>() as _) as usize;
            assert!(end <= size_of_val(&self.words));
            let message = self.words.as_mut_ptr().byte_add(self.len).cast::<cmsghdr>();
            ((*message).cmsg_level, (*message).cmsg_type) = (level, kind);
            (*message).cmsg_len = libc::CMSG_LEN(size_of::<T>() as _) as _;
            libc::CMSG_DATA(message).cast::<T>().write(data);
            self.len = end;
        }
    }

    /// Has a datagram that is sent take these messages along.
    pub fn attach(&mut self, header: &mut msghdr) {
        (header.msg_control, header.msg_controllen) = ((&raw mut self.words).cast(), self.len as _);
    }

    /// Has a datagram that is received leave its messages here.
    pub fn offer(&mut self, header: &mut msghdr) {
        self.len = size_of_val(&self.words);
        self.attach(header);
    }
}
