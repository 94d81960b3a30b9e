//! A link in memory, on which tests and the fuzzer run both sides.

use alloc::collections::VecDeque;
use alloc::vec::Vec;

use super::server::Wire;

/// The packets on their way to firmware and from it.
#[derive(Debug)]
pub struct Queues {
    /// Those that the host has sent, oldest first.
    pub incoming: VecDeque<Vec<u8>>,
    /// Those that firmware has sent.
    pub outgoing: VecDeque<Vec<u8>>,
    slots: usize,
    limit: usize,
}

impl Queues {
    /// A link that holds `slots` packets of up to `limit` bytes in each direction.
    pub const fn new(slots: usize, limit: usize) -> Self {
        Self { incoming: VecDeque::new(), outgoing: VecDeque::new(), slots, limit }
    }

    /// [`Wire::send`], for the host.
    pub fn send_from_host(&mut self, header: [u8; 4], payload: &[u8]) -> bool {
        push(&mut self.incoming, self.slots, self.limit, [&header, payload].concat())
    }
}

fn push(queue: &mut VecDeque<Vec<u8>>, slots: usize, limit: usize, packet: Vec<u8>) -> bool {
    assert!(packet.len() <= limit, "a packet is longer than a frame");
    let has_room = queue.len() < slots;
    queue.extend(has_room.then_some(packet));
    has_room
}

impl Wire for Queues {
    fn limit(&self) -> usize {
        self.limit
    }

    fn has_room(&mut self, _: usize) -> bool {
        self.outgoing.len() < self.slots
    }

    fn send(&mut self, header: [u8; 4], payload: &[u8]) -> bool {
        push(&mut self.outgoing, self.slots, self.limit, [&header, payload].concat())
    }

    fn peek(&mut self) -> Option<usize> {
        self.incoming.front().map(Vec::len)
    }

    #[expect(clippy::indexing_slicing, reason = "a read beyond the packet must fail the test")]
    fn read(&self, offset: usize, to: &mut [u8]) {
        to.copy_from_slice(&self.incoming[0][offset..offset + to.len()]);
    }

    fn consume(&mut self) -> bool {
        self.incoming.pop_front().is_some()
    }
}
