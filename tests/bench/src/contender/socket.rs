//! A Unix stream socket. It polls like everyone else, and has the largest buffer that it can get.

use std::io::{ErrorKind, Read, Result, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use super::Channel;
use crate::pair::Pair;

pub fn open(pair: &Pair) -> Result<UnixStream> {
    let name = format!("transom-compare-{}", pair.leaders(std::process::id()));
    let name = SocketAddr::from_abstract_name(name)?;
    let listener = pair.leads.then(|| UnixListener::bind_addr(&name)).transpose()?;
    pair.swap_number(0);
    let socket = match listener {
        Some(listener) => listener.accept()?.0,
        None => UnixStream::connect_addr(&name)?,
    };
    rustix::net::sockopt::set_socket_send_buffer_size(&socket, 1 << 20)?;
    socket.set_nonblocking(true)?;
    Ok(socket)
}

/// How much a call on a socket that does not wait has moved.
pub fn moved(result: Result<usize>) -> usize {
    match result {
        Ok(0) => panic!("the other process has closed its socket"),
        Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
        result => result.expect("a socket failed"),
    }
}

impl Channel for UnixStream {
    fn send(&mut self, mut message: &[u8]) {
        while !message.is_empty() {
            message = &message[moved(self.write(message))..];
        }
    }

    fn recv(&mut self, buffer: &mut [u8]) {
        let mut done = 0;
        while done < buffer.len() {
            done += moved(self.read(&mut buffer[done..]));
        }
    }
}
