//! Receives that another provider matches (`FI_PEER`).
//!
//! No receive is posted here, so each message reaches Transom's store. It is claimed there and shown
//! to the owner, which either gives its buffers at once, or keeps it until it has some.

use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering::Acquire};

use transom_linux::{Claim, Filter};

use super::open::Extra;
use super::state::Endpoint;
use crate::abi::*;
use crate::buffers::Buffers;
use crate::error::{Code, Result};
use crate::library::{describe, library};
use crate::request::{Arrival, IMPORTED, Ticket};
use crate::resources::Resources;
use crate::settings::announce;

/// The most messages that one poll shows to the owner.
const BURST: usize = 64;

/// A message that waits in the owner's queue. Its entry there owns this.
pub struct Unexpected {
    handle: Arc<AtomicPtr<fid>>,
    /// Its sender's name, which outlasts the peer.
    pub sender: String,
    claim: Claim,
    tagged: bool,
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
    /// Shows the owner the messages that have come, and returns whether there were any.
    pub(super) fn offer_all(&mut self, resources: &mut Resources) -> bool {
        let mut count = 0;
        for (filter, cap) in [(Filter::ANY_TAG, FI_TAGGED), (Filter::UNTAGGED, FI_MSG)] {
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
                    self.start(resources, entry, claim, tagged);
                    return Ok(());
                }
                FI_ENOENT => {}
                code => return Err(Code(code)),
            }
            let sender = self.transom.peer_name(message.peer).unwrap_or_default().into();
            let waiting = Box::into_raw(Box::new(Unexpected {
                handle: import.handle.clone(),
                sender,
                claim,
                tagged,
            }));
            let it = &mut *record(entry);
            (it.peer_context, it.cq_data) = (waiting.cast(), message.data.unwrap_or(0));
            it.flags |= if message.data.is_some() { FI_REMOTE_CQ_DATA } else { 0 };
            match -queue(entry) {
                0 => Ok(()),
                code => {
                    drop(Box::from_raw(waiting));
                    (owner.free_entry)(entry);
                    Err(Code(code))
                }
            }
        }
    }

    /// # Safety
    /// The owner has given this entry its buffers.
    unsafe fn start(
        &mut self,
        resources: &mut Resources,
        entry: RxEntry,
        claim: Claim,
        tagged: bool,
    ) {
        // SAFETY: the caller vouches for the entry.
        let (it, buffers) = unsafe {
            let it = &*record(entry);
            (it, Buffers::list(it.iov, it.count, |part| (part.iov_base, part.iov_len)))
        };
        let flags = (it.flags | self.rx.forced) & FI_COMPLETION | IMPORTED;
        let ticket = Ticket::receive(it.context, tagged, flags, &buffers.unwrap_or(Buffers::NONE));
        let (message, op) = (
            Arrival::from(claim.message),
            buffers.and_then(|it| Ok(self.transom.post_recv_raw(claim, it.spans())?)),
        );
        match op {
            Ok(op) => {
                self.open.set_extra(op, Extra::Imported(entry));
                self.keep(op, ticket);
            }
            Err(Code(error)) => {
                self.discard(claim);
                self.end_receive(resources, &ticket, Some(message), error);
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
        match entry {
            // SAFETY: the caller vouches for it.
            Some(entry) => unsafe { self.start(resources, entry, message.claim, message.tagged) },
            None => self.discard(message.claim),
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
