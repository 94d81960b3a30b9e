//! A carrier made of a byte stream: each packet is COBS-encoded, and has a zero before and after it.
//!
//! A byte that is lost, added or changed spoils one packet, whose checksum then fails. The first
//! zero ends whatever noise came before, such as a boot loader's text.

use cobs::{DecodeResult, DecoderState};
use embedded_io::{Read, ReadReady, Write, WriteReady};

use super::gateway::Gateway;
use super::packet::Parsed;
use crate::memory::Memory;

/// The most bytes that a packet of `mtu` bytes takes on the line.
pub const fn encoded_size(mtu: usize) -> usize {
    cobs::max_encoding_length(mtu) + 2
}

/// Writes a packet as it goes on the line, and returns its length there.
pub fn encode(packet: &[u8], out: &mut [u8]) -> Option<usize> {
    let (first, rest) = out.split_first_mut()?;
    let len = cobs::try_encode(packet, rest).ok()?;
    (*first, *rest.get_mut(len)?) = (0, 0);
    Some(len + 2)
}

/// Finds the packets in a byte stream. Its buffer holds [`encoded_size`] bytes.
#[derive(Debug)]
pub struct Decoder<B> {
    buffer: B,
    state: DecoderState,
    /// How many bytes the datagram has so far, which may be more than were kept.
    len: usize,
}

impl<B: AsMut<[u8]>> Decoder<B> {
    /// A decoder that has seen nothing.
    pub const fn new(buffer: B) -> Self {
        Self { buffer, state: DecoderState::Idle, len: 0 }
    }

    /// Takes one byte, and returns the datagram that it ends.
    pub fn push(&mut self, byte: u8) -> Option<&[u8]> {
        let buffer = self.buffer.as_mut();
        match self.state.feed(byte) {
            Ok(DecodeResult::DataStart) => self.len = 0,
            Ok(DecodeResult::DataContinue(byte)) => {
                if let Some(place) = buffer.get_mut(self.len) {
                    *place = byte;
                }
                self.len = self.len.saturating_add(1);
            }
            Ok(DecodeResult::DataComplete) if self.len != 0 => return buffer.get(..self.len),
            _ => {}
        }
        None
    }
}

/// Drives a [`Gateway`] over a UART. `N` is the [`encoded_size`] of the gateway's MTU.
pub struct Serial<T, const N: usize> {
    line: T,
    decoder: Decoder<[u8; N]>,
    out: [u8; N],
    /// The part of `out` that the line has yet to take.
    unsent: core::ops::Range<usize>,
}

impl<T: Read + ReadReady + Write + WriteReady, const N: usize> Serial<T, N> {
    /// A carrier on this line.
    pub const fn new(line: T) -> Self {
        Self { line, decoder: Decoder::new([0; N]), out: [0; N], unsent: 0..0 }
    }

    /// Moves up to `N` bytes each way, and never waits for the line. Returns whether any moved: if
    /// none did, call again when the line is ready, the near side rings or the gateway's deadline comes.
    pub fn poll<M: Memory>(
        &mut self,
        gateway: &mut Gateway<M>,
        now: u64,
    ) -> Result<bool, T::Error> {
        let mut scratch = [0; N];
        let mut read = 0;
        while let Some(room) = scratch.get_mut(read..).filter(|room| !room.is_empty())
            && self.line.read_ready()?
            && let len @ 1.. = self.line.read(room)?
        {
            read += len;
        }
        let checksum = gateway.checksum();
        for &byte in scratch.iter().take(read) {
            if let Some(packet) = self.decoder.push(byte).and_then(|it| Parsed::new(it, checksum)) {
                gateway.receive(&packet, now);
            }
        }
        if self.unsent.is_empty()
            && let Some(packet) = gateway.transmit(&mut scratch, now).and_then(|n| scratch.get(..n))
        {
            self.unsent = 0..encode(packet, &mut self.out).unwrap_or(0);
        }
        let before = self.unsent.start;
        while let Some(rest) = self.out.get(self.unsent.clone()).filter(|rest| !rest.is_empty())
            && self.line.write_ready()?
            && let len @ 1.. = self.line.write(rest)?
        {
            self.unsent.start += len;
        }
        if self.is_sending() {
            gateway.expire(now);
        }
        Ok(read != 0 || self.unsent.start != before)
    }

    /// Whether bytes wait for the line to become ready.
    pub fn is_sending(&self) -> bool {
        !self.unsent.is_empty()
    }
}
