//! UDP on the loopback interface: bare datagrams, and Transom's bridge with and without loss.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::os::fd::{AsRawFd, BorrowedFd};

use anyhow::{Context, Result, ensure};
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendFlags, SocketType, sockopt};
use transom_bench::memory::Counter;
use transom_bench::pipe::{Pipe, wire_one};
use transom_bench::socket::moved;
use transom_bench::team::{Shared, Team, doze};
use transom_bench::traffic::Part;
use transom_bench::transom::Link;
use transom_linux::Config;

/// The bridge's default packet size and batch.
const PACKET: usize = 1452;
const BATCH: usize = 32;

/// Datagrams that hold nothing but payload, sent from and received into the user's buffers. A count
/// in shared memory keeps them from overflowing the socket, so none is lost and none acknowledged.
pub struct Raw {
    /// How many datagrams each has taken.
    taken: Shared<Counter>,
    rank: usize,
    socket: UdpSocket,
    /// How many datagrams the socket holds.
    room: u32,
    sent: u32,
    pieces: [libc::iovec; BATCH],
    headers: [libc::mmsghdr; BATCH],
}

impl Raw {
    pub fn open(team: &Team) -> Result<Self> {
        let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
        let port = team.swap(socket.local_addr()?.port().into());
        socket.connect((Ipv4Addr::LOCALHOST, port as u16))?;
        socket.set_nonblocking(true)?;
        sockopt::set_socket_recv_buffer_size(&socket, 1 << 20)?;
        let room = (sockopt::socket_recv_buffer_size(&socket)? / (2 * PACKET + 1024)) as u32;
        ensure!(room as usize >= BATCH, "a UDP socket cannot hold a batch");
        // SAFETY: they are integers and pointers, which may all be zero.
        let (pieces, headers) = unsafe { std::mem::zeroed() };
        // SAFETY: a counter is an atomic.
        let taken = unsafe { team.share(0) }?;
        Ok(Self { taken, rank: team.rank, socket, room, sent: 0, pieces, headers })
    }

    /// Points the headers at the first batch of these bytes, and returns its count.
    fn cut(&mut self, start: *const u8, len: usize) -> u32 {
        let count = len.div_ceil(PACKET).min(BATCH);
        for index in 0..count {
            let iov_base = start.wrapping_add(index * PACKET).cast_mut().cast();
            self.pieces[index] =
                libc::iovec { iov_base, iov_len: PACKET.min(len - index * PACKET) };
            let header = &mut self.headers[index].msg_hdr;
            (header.msg_iov, header.msg_iovlen) = (&raw mut self.pieces[index], 1);
        }
        count as u32
    }
}

fn counted(result: i32) -> Result<u32> {
    let error = || Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO);
    Ok(moved(result.try_into().map_err(|_| error()))? as u32)
}

impl Pipe for Raw {
    fn send(&mut self, _: usize, message: &[u8]) -> Result<()> {
        if message.len() <= PACKET {
            while moved(net::send(&self.socket, message, SendFlags::empty()))? == 0 {}
            return Ok(());
        }
        let mut done = 0;
        while done < message.len() {
            let count = self.cut(message[done..].as_ptr(), message.len() - done);
            while self.sent.wrapping_sub(self.taken.of(1 - self.rank).get()) + count > self.room {}
            let (socket, headers) = (self.socket.as_raw_fd(), self.headers.as_mut_ptr());
            // SAFETY: that many headers point into the message.
            let sent = counted(unsafe { libc::sendmmsg(socket, headers, count, 0) })?;
            (self.sent, done) = (self.sent.wrapping_add(sent), done + sent as usize * PACKET);
        }
        Ok(())
    }

    fn recv(&mut self, buffer: &mut [u8]) -> Result<()> {
        if buffer.len() <= PACKET {
            while moved(net::recv(&self.socket, &mut *buffer, RecvFlags::empty()).map(|it| it.0))?
                == 0
            {}
            return Ok(());
        }
        let mut done = 0;
        while done < buffer.len() {
            let count = self.cut(buffer[done..].as_mut_ptr(), buffer.len() - done);
            let (socket, headers) = (self.socket.as_raw_fd(), self.headers.as_mut_ptr());
            // SAFETY: that many headers point into the buffer.
            let came = counted(unsafe {
                libc::recvmmsg(socket, headers, count, 0, std::ptr::null_mut())
            })?;
            if came != 0 {
                let taken = self.taken.of(self.rank);
                taken.set(taken.get().wrapping_add(came));
                done += came as usize * PACKET;
            }
        }
        Ok(())
    }
}

/// A bridged link on which the kernel drops this many datagrams in a hundred, each way.
pub fn bridged(&Part { team, figure, .. }: &Part, config: &Config, loss: u32) -> Result<Link> {
    let link = wire_one(team, figure, || {
        if team.leads() {
            return Link::open(config);
        }
        let mut link = Link::bind(config, "udp://127.0.0.1:0".into())?;
        link.name = format!("udp://{}", link.endpoint.local_addr().context("it has no address")?);
        Ok(link)
    })?;
    let port = team.hear(1, link.endpoint.local_addr().map_or(0, |it| it.port().into()), doze);
    let place = SocketAddr::from((Ipv4Addr::LOCALHOST, port as u16));
    if loss != 0 {
        drop_at_random(find_socket(place).context("cannot find the endpoint's socket")?, loss)?;
    }
    Ok(link)
}

/// This process's datagram socket that is bound or connected to `place`.
fn find_socket(place: SocketAddr) -> Option<BorrowedFd<'static>> {
    let names = std::fs::read_dir("/proc/self/fd").ok()?;
    let numbers = names.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    // SAFETY: nothing closes a descriptor while this looks.
    numbers.map(|number| unsafe { BorrowedFd::borrow_raw(number) }).find(|socket| {
        let ends = [net::getsockname(socket).ok(), net::getpeername(socket).ok().flatten()];
        sockopt::socket_type(socket) == Ok(SocketType::DGRAM)
            && ends.into_iter().flatten().any(|end| SocketAddr::try_from(end) == Ok(place))
    })
}

/// A proxy would need a third core. A socket filter costs a few instructions.
fn drop_at_random(socket: BorrowedFd, percent: u32) -> Result<()> {
    use libc::{BPF_ABS, BPF_JGE, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
    let mut filter = [
        (BPF_LD | BPF_W | BPF_ABS, 0, (libc::SKF_AD_OFF + libc::SKF_AD_RANDOM) as u32),
        (BPF_JMP | BPF_JGE, 1, u32::MAX / 100 * percent),
        (BPF_RET, 0, u32::MAX),
        (BPF_RET, 0, 0),
    ]
    .map(|(code, jf, k)| libc::sock_filter { code: code as u16, jt: 0, jf, k });
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    let (option, len) = ((&raw const program).cast(), size_of_val(&program) as _);
    // SAFETY: the kernel only reads the program.
    let result = unsafe {
        libc::setsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_ATTACH_FILTER, option, len)
    };
    ensure!(result == 0, "cannot attach a socket filter: {}", io::Error::last_os_error());
    Ok(())
}
