//! The front of a long stored message, in pieces that take a fifth of the time of cells.
//!
//! Pages only stand in for cells that credit has set aside. So where no page can be had, the rest of a
//! message goes to those.

use crate::endpoint::table::slab::{List, Slab};
use crate::link::Port;

/// A multiple of a cell's bytes.
pub const PAGE: usize = 1024;

pub struct Pages<P: Port>(pub Slab<'static, [u8; PAGE], P>);

impl<P: Port> Pages<P> {
    pub fn new(limit: usize) -> Self {
        Self(Slab::growing(limit))
    }

    /// Adds up to `count` bytes to a message that has `len` of `total`, all in this list. It begins
    /// only pages that the message will fill, and returns how many bytes it has taken.
    pub fn append(
        &mut self,
        list: &mut List,
        (len, total): (usize, u64),
        count: usize,
        mut fill: impl FnMut(usize, &mut [u8]),
    ) -> usize {
        let mut done = 0;
        while done < count {
            let used = (len + done) % PAGE;
            if used == 0 {
                let fills = total.saturating_sub((len + done) as u64) >= PAGE as u64;
                #[allow(unsafe_code)]
                // SAFETY: bytes stay valid when they are dropped.
                let page = fills.then(|| unsafe { self.0.reuse(|| [0; PAGE]) }).flatten();
                let Some(mut page) = page else { break };
                page.push(list);
            }
            let Some(page) = list.last().and_then(|last| self.0.get_mut(last)) else { break };
            let Some(piece) = page.get_mut(used..PAGE.min(used + count - done)) else { break };
            fill(done, piece);
            done += piece.len();
        }
        done
    }

    /// Calls `each` with what the list holds of `len` bytes, and returns how many those are.
    pub fn read(&self, list: List, len: usize, mut each: impl FnMut(usize, &[u8])) -> usize {
        self.0.iter(list).fold(0, |at, (_, page)| {
            let piece = page.get(..len - at).unwrap_or(page);
            each(at, piece);
            at + piece.len()
        })
    }

    pub fn free(&mut self, list: List) {
        let mut next = list.first();
        while let Some(page) = next {
            next = self.0.next(&list, page);
            self.0.remove(page);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use fastrand::Rng;

    use super::super::store::{Backlog, Store};
    use super::*;
    use crate::endpoint::table::heap::Scaled;
    use crate::endpoint::testing::{Host, envelope};

    #[test]
    fn a_message_reads_back_as_it_came_with_any_number_of_pages() {
        let mut rng = Rng::with_seed(1);
        for limit in (0..6).cycle().take(300) {
            let mut store = Store::<Host>::new(Slab::growing(usize::MAX));
            store.pages = Scaled::new(|| Pages::new(limit));
            store.senders.reserve(1).unwrap();
            let message: Vec<_> = (0..rng.usize(..5 * PAGE)).map(|_| rng.u8(..)).collect();
            let (mut backlog, mut len) = (Backlog::new(), 0);
            let envelope = envelope(0, None, message.len() as u64);
            let index = store.add(&mut backlog, &envelope, 0, None).unwrap();
            while len < message.len() {
                let count = rng.usize(1..=(message.len() - len).min(2 * PAGE));
                let fill = |at: usize, piece: &mut [u8]| {
                    piece.copy_from_slice(&message[len + at..][..piece.len()]);
                };
                store.append(index, count, fill).unwrap();
                len += count;
                let mut copy = Vec::new();
                store.read(index, |at, piece| {
                    assert_eq!(at, copy.len());
                    copy.extend_from_slice(piece);
                });
                assert!(copy == message[..len]);
            }
            let pages = |store: &Store<Host>| store.pages.of::<Host>().unwrap().0.values().count();
            assert_eq!(pages(&store), limit.min(message.len() / PAGE));
            store.remove(&mut backlog, index);
            assert_eq!((pages(&store), store.cells.values().count()), (0, 0));
        }
    }
}
