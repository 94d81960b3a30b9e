//! Receives that another provider matches (`FI_PEER`).
//!
//! No receive is posted here, so each message reaches Transom's store. It is claimed there and shown
//! to the owner, which either gives its buffers at once, or keeps it until it has some.

use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use transom_linux::{Claim, Filter};

use super::open::Extra;
use super::state::Endpoint;
use crate::abi::*;
use crate::buffers::Buffers;
use crate::error::{Code, Result};
use crate::library::{describe, library};
use crate::request::{Arrival, IMPORTED, Ticket};
use crate::resources::Resources;
use crate::settings::{announce, settings};

/// The most messages that one poll shows to the owner.
const BURST: usize = 64;
const KINDS: [(Filter, u64); 2] = [(Filter::ANY_TAG, FI_TAGGED), (Filter::UNTAGGED, FI_MSG)];

/// A message that waits in the owner's queue. Its entry there owns this.
pub struct Unexpected {
    handle: Arc<AtomicPtr<fid>>,
    /// Its sender's name, which outlasts the peer.
    pub sender: String,
    claim: Claim,
    tagged: bool,
    /// Its bytes, if they have left the store. Each look for a new message passes over those that have not.
    copy: Option<Vec<u8>>,
}

/// The record in an entry of the owner's.
fn record(entry: RxEntry) -> *mut fi_peer_rx_entry {
    let links = if library().version < version(2, 3) { 2 } else { 0 };
    entry.cast::<RxEntry>().wrapping_add(links).cast()
}

impl Unexpected {
    /// # Safety
    /// The owner has this entry from [`Endpoint::offer`], and has neither started nor discarded it.
    pub unsafe fn of(entry: RxEntry) -> *mut Self {
        // SAFETY: the caller vouches for it.
        unsafe { (*record(entry)).peer_context.cast() }
    }

    /// Its endpoint, unless that has been closed.
    pub fn endpoint(&self) -> Option<*mut fid> {
        Some(self.handle.load(Acquire)).filter(|it| !it.is_null())
    }
}

impl Endpoint {
    /// Whether the next poll has a message to show an owner.
    pub(super) fn has_offers(&mut self) -> bool {
        let is_there = |(filter, cap)| self.caps & cap != 0 && self.transom.peek(filter).is_some();
        self.import.is_some() && KINDS.into_iter().any(is_there)
    }

    /// Shows the owner the messages that have come, and returns whether there were any.
    pub(super) fn offer_all(&mut self, resources: &mut Resources) -> bool {
        let mut count = 0;
        for (filter, cap) in KINDS {
            let end = if self.caps & cap != 0 { count + BURST } else { 0 };
            while count < end
                && let Some(claim) = self.transom.claim(filter)
            {
                if let Err(Code(code)) = self.offer(resources, claim, cap == FI_TAGGED) {
                    announce(format_args!("the owner has refused a message: {}", describe(code)));
                    self.discard(claim);
                }
                count += 1;
            }
        }
        count != 0
    }

    fn offer(&mut self, resources: &mut Resources, claim: Claim, tagged: bool) -> Result {
        let (message, addr) = (claim.message, self.source(resources, claim.message.peer));
        let Some(import) = &self.import else { return Ok(()) };
        let (mut attr, mut entry) =
            (fi_peer_match_attr { addr, msg_size: message.len, tag: message.tag }, null_mut());
        // SAFETY: the context outlasts the endpoint, and each call is as `fi_peer(3)` says.
        unsafe {
            let owner = &*(*import.context).owner_ops;
            let (get, queue) = if tagged {
                (owner.get_tag, owner.queue_tag)
            } else {
                (owner.get_msg, owner.queue_msg)
            };
            match -get(import.context, &mut attr, &mut entry) {
                0 => {
                    self.start(resources, entry, (claim, tagged), None);
                    return Ok(());
                }
                FI_ENOENT => {}
                code => return Err(Code(code)),
            }
            let (sender, handle) = (
                self.transom.peer_name(message.peer).unwrap_or_default().into(),
                import.handle.clone(),
            );
            // Once the owner has queued it, another thread may take it.
            let copy = self.copy_out(claim);
            let waiting =
                Box::into_raw(Box::new(Unexpected { handle, sender, claim, tagged, copy }));
            let it = &mut *record(entry);
            (it.peer_context, it.cq_data) = (waiting.cast(), message.data.unwrap_or(0));
            it.flags |= if message.data.is_some() { FI_REMOTE_CQ_DATA } else { 0 };
            match -queue(entry) {
                0 => Ok(()),
                code => {
                    self.resume(resources, &Box::from_raw(waiting), None);
                    (owner.free_entry)(entry);
                    Err(Code(code))
                }
            }
        }
    }

    /// Takes a message out of the store, if it is there in whole and there is room for it.
    fn copy_out(&mut self, claim: Claim) -> Option<Vec<u8>> {
        let (len, import) = (claim.message.len, self.import.as_mut()?);
        (len <= settings().eager_limit && import.copied < settings().unexpected).then_some(())?;
        let mut copy = vec![0; len];
        self.transom.try_recv(claim, &mut copy).ok()?;
        import.copied += size_of::<Unexpected>() + len;
        Some(copy)
    }

    /// # Safety
    /// The owner has given this entry its buffers.
    unsafe fn start(
        &mut self,
        resources: &mut Resources,
        entry: RxEntry,
        (claim, tagged): (Claim, bool),
        copy: Option<&[u8]>,
    ) {
        // SAFETY: the caller vouches for the entry.
        let (it, buffers) = unsafe {
            let it = &*record(entry);
            (it, Buffers::list(it.iov, it.count, |part| (part.iov_base, part.iov_len)))
        };
        let flags = (it.flags | self.rx.forced) & FI_COMPLETION | IMPORTED;
        let ticket = Ticket::receive(it.context, tagged, flags, &buffers.unwrap_or(Buffers::NONE));
        let op = buffers.and_then(|room| match copy {
            Some(bytes) => {
                room.fill(bytes);
                Ok(None)
            }
            None => Ok(Some(self.transom.post_recv_raw(claim, room.spans())?)),
        });
        match op {
            Ok(Some(op)) => {
                self.open.set_extra(op, Extra::Imported(entry));
                self.keep(op, ticket);
            }
            ended => {
                if copy.is_none() {
                    self.discard(claim);
                }
                let error = ended.err().map_or(0, |Code(code)| code);
                self.end_receive(resources, &ticket, Some(Arrival::from(claim.message)), error);
                self.import.iter_mut().for_each(|import| import.used.push(entry));
            }
        }
    }

    fn discard(&mut self, claim: Claim) {
        // It fails only if the message has gone with its sender.
        let _ = self.transom.discard(claim);
    }

    /// Receives a message that has waited, or drops it.
    ///
    /// # Safety
    /// The owner has given any entry its buffers.
    pub unsafe fn resume(
        &mut self,
        resources: &mut Resources,
        message: &Unexpected,
        entry: Option<RxEntry>,
    ) {
        let Unexpected { claim, tagged, ref copy, .. } = *message;
        if let Some((import, copy)) = self.import.as_mut().zip(copy.as_ref()) {
            import.copied -= size_of::<Unexpected>() + copy.len();
        }
        match entry {
            // SAFETY: the caller vouches for it.
            Some(entry) => unsafe {
                self.start(resources, entry, (claim, tagged), copy.as_deref())
            },
            None if copy.is_none() => self.discard(claim),
            None => {}
        }
    }

    /// Gives the owner all its entries back, of an endpoint whose receives have been aborted.
    pub(super) fn end_import(&mut self, resources: &mut Resources) {
        if let Some(import) = &self.import {
            import.handle.store(null_mut(), Release);
            self.finish_resuming(resources);
        }
    }

    /// Gives the owner its completions, and after those their entries.
    pub(super) fn hand_back(&mut self, resources: &mut Resources) {
        let Some(import) = &mut self.import else { return };
        if self.rx.queue.is_none_or(|queue| resources.queues[queue].hand_over()) {
            // SAFETY: the context outlasts the endpoint, and has lent each of these entries.
            import
                .used
                .drain(..)
                .for_each(|entry| unsafe { ((*(*import.context).owner_ops).free_entry)(entry) });
        }
    }
}
