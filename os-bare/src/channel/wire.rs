//! A link as the wire of a channel server. Each packet is one frame, so none is ever half sent.
//!
//! A header goes out as its message's tag. A payload then starts where its buffer does, and can fill it.

use transom_core::layout::{Flags, KIND_MESSAGE};
use transom_core::link::{Extent, Link, Port};
use transom_core::memory::Memory;
use transom_core::transfer::eager::{self, Label};
use transom_patterns::channel::{HEADER, Wire};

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

impl<P: Port> Wire for Packets<P> {
    fn limit(&self) -> usize {
        HEADER + self.link.frame_limit(0)
    }

    fn has_room(&mut self, len: usize) -> bool {
        let (len, cost) = (len - HEADER, eager::cost(len - HEADER));
        let has_room = self.is_up && self.link.credit(cost) == cost && self.link.has_room(0, len);
        self.is_full |= !has_room;
        has_room
    }

    #[inline(never)]
    fn send(&mut self, header: [u8; 4], payload: &[u8]) -> bool {
        let label = Label::NONE.with_tag(u32::from_le_bytes(header).into());
        let is_sent = self.is_up && eager::send_whole(&mut self.link, label, payload);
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
