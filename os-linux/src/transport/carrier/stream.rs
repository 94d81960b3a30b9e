//! Packets on a byte stream: a tty, or a Unix socket.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::fs::{self, FlockOperation};
use rustix::io::{self, Errno};
use rustix::net::{self, SendFlags, Shutdown};
use transom_core::bridge::serial::{Decoder, encode, encoded_size};

use crate::sys::fork::Maker;
use crate::sys::tty;

/// The most bytes that one system call moves.
const BURST: usize = 64 << 10;

pub(crate) struct Stream {
    pub file: Arc<OwnedFd>,
    is_socket: bool,
    mtu: usize,
    decoder: Decoder<Vec<u8>>,
    scratch: Vec<u8>,
    unsent: Vec<u8>,
    /// The other end has gone, and all that it sent has been read.
    pub ended: bool,
    maker: Maker,
}

impl Stream {
    pub fn new(file: Arc<OwnedFd>, is_socket: bool, mtu: usize) -> Self {
        let (decoder, scratch) = (Decoder::new(vec![0; encoded_size(mtu)]), vec![0; BURST]);
        let (unsent, maker) = (Vec::new(), Maker::new());
        Self { file, is_socket, mtu, decoder, scratch, unsent, ended: false, maker }
    }

    /// Reads once, and returns whether anything came.
    pub fn receive(&mut self, mut each: impl FnMut(&[u8])) -> bool {
        self.flush();
        let len = match io::read(&self.file, &mut self.scratch[..]) {
            Err(Errno::AGAIN | Errno::INTR) => return false,
            result => result.unwrap_or(0),
        };
        self.ended |= len == 0;
        for &byte in &self.scratch[..len] {
            self.decoder.push(byte).map(&mut each);
        }
        len != 0
    }

    /// Writes what `next` gives, unless older bytes wait. Returns whether there may be more.
    pub fn send(&mut self, mut next: impl FnMut(&mut [u8]) -> Option<usize>) -> bool {
        let mut more = true;
        let most = if self.is_blocked() { 0 } else { BURST };
        while more && self.unsent.len() < most {
            let (start, len) = (self.unsent.len(), next(&mut self.scratch[..self.mtu]));
            if let Some(len) = len {
                self.unsent.resize(start + encoded_size(len), 0);
                let encoded = encode(&self.scratch[..len], &mut self.unsent[start..]);
                self.unsent.truncate(start + encoded.unwrap_or(0));
            }
            more = len.is_some();
        }
        self.flush();
        more
    }

    pub fn is_blocked(&self) -> bool {
        !self.unsent.is_empty()
    }

    fn flush(&mut self) {
        let written = match self.is_socket {
            _ if self.unsent.is_empty() => return,
            true => net::send(&self.file, &self.unsent, SendFlags::DONTWAIT | SendFlags::NOSIGNAL),
            false => io::write(&self.file, &self.unsent),
        };
        match written {
            Ok(len) => _ = self.unsent.drain(..len),
            Err(Errno::AGAIN | Errno::INTR) => {}
            // Reading finds the end, after the last bytes.
            Err(_) => self.unsent.clear(),
        }
    }
}

impl Drop for Stream {
    /// Closing is not enough: a forked child may hold a copy.
    fn drop(&mut self) {
        if self.maker.is_here() {
            tty::let_go(&self.file);
            let _ = net::shutdown(&self.file, Shutdown::Both);
            let _ = fs::flock(&self.file, FlockOperation::Unlock);
        }
    }
}
