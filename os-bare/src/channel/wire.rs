//! A link as the wire of a channel server. Each packet is one frame, so none is ever half sent.

use transom_core::layout::{Flags, KIND_MESSAGE};
use transom_core::link::{Extent, Link, Port, Source};
use transom_core::memory::Memory;
use transom_core::transfer::eager::{self, Label};
use transom_patterns::channel::Wire;

pub struct Packets<P: Port> {
    pub link: Link<P>,
    /// Whether a session is up. Until then nothing comes, and there is no room.
    pub is_up: bool,
    /// Whether a packet has found no room since the link was last armed.
    pub is_full: bool,
    /// The packet that was last peeked at.
    front: Extent,
}

impl<P: Port> Packets<P> {
    pub const fn new(link: Link<P>) -> Self {
        Self { link, is_up: false, is_full: false, front: Extent { at: 0, len: 0 } }
    }
}

/// A header and its payload.
struct Packet<'a>([u8; 4], &'a [u8]);

impl Source for Packet<'_> {
    fn size(&self) -> usize {
        self.0.len() + self.1.len()
    }

    /// A frame takes all of it.
    fn copy_to(&self, _: usize, _: usize, region: &impl Memory, at: usize) {
        region.write(at, &self.0);
        region.write(at + self.0.len(), self.1);
    }
}

impl<P: Port> Wire for Packets<P> {
    fn limit(&self) -> usize {
        self.link.frame_limit(0)
    }

    fn has_room(&mut self, len: usize) -> bool {
        let cost = eager::cost(len);
        let has_room = self.is_up && self.link.credit(cost) == cost && self.link.has_room(0, len);
        self.is_full |= !has_room;
        has_room
    }

    #[inline(never)]
    fn send(&mut self, header: [u8; 4], payload: &[u8]) -> bool {
        let packet = Packet(header, payload);
        let is_sent = self.is_up && eager::send_whole(&mut self.link, Label::NONE, &packet);
        self.is_full |= !is_sent;
        is_sent
    }

    fn peek(&mut self) -> Option<usize> {
        let fault = match self.is_up.then(|| self.link.peek())? {
            Ok(None) => return None,
            Ok(Some(frame))
                if frame.head.kind == KIND_MESSAGE && Flags::BUFFER.contains(frame.head.flags) =>
            {
                self.front = frame.payload();
                return Some(self.front.len);
            }
            Ok(Some(frame)) => frame.unexpected(),
            Err(error) => error,
        };
        self.link.fail(fault);
        None
    }

    fn read(&self, offset: usize, to: &mut [u8]) {
        self.link.regions().peer.read(self.front.at + offset, to);
    }

    #[inline(never)]
    fn consume(&mut self) -> bool {
        self.link.consume().map(|()| self.link.report()).is_ok()
    }
}
