//! The frames that begin and end a rendezvous: OFFER and DONE.

use zerocopy::IntoBytes;

use crate::endpoint::message::Envelope;
use crate::endpoint::protocols::state::Place;
use crate::layout::{Capabilities, Done, Flags, KIND_DONE, KIND_OFFER};
use crate::link::{Head, Link, Port};
use crate::transfer::{Spans, eager};

/// Offers a message, if there is room and credit. `name` comes back in the receiver's frames.
#[cfg_attr(not(target_os = "none"), inline(always))]
pub fn offer<P: Port>(
    link: &mut Link<P>,
    envelope: &Envelope,
    (spans, place): (&Spans, &Place),
    name: u64,
) -> bool {
    let cost = eager::cost(0);
    // What the peer can do is not known before it has answered.
    if !link.is_attached() || link.credit(cost) < cost || !link.has_slot() {
        return false;
    }
    link.spend(cost);
    let Envelope { label, len, .. } = *envelope;
    let (mut head, shared) =
        (label.head(KIND_OFFER), link.peer_capabilities() & P::PROFILE.services);
    match *place {
        Place::Segment { place, viewable } if shared.contains(Capabilities::SEGMENTS) => {
            head.flags |= if viewable { Flags::SEGMENT | Flags::VIEWABLE } else { Flags::SEGMENT };
            let words = [len, name, place.segment, place.offset];
            label.with_records(
                #[inline(always)]
                |first| link.send_after(head, first, words.as_bytes()),
            )
        }
        Place::Loan(ref buffer) if shared.contains(Capabilities::LOANS) => {
            head.flags |= Flags::VIEWABLE;
            let words = [label.data().unwrap_or(0), len, name];
            let records = words.get(usize::from(label.data().is_none())..).unwrap_or_default();
            link.send_lent(head, records.as_bytes(), buffer, len as usize);
            true
        }
        _ => label.with_records(|first| offer_private(link, (head, first), spans, [len, name])),
    }
}

/// Sends an offer with the addresses of its buffers, if the peer may pull them.
#[cfg_attr(not(target_os = "none"), inline(never))]
fn offer_private<P: Port>(
    link: &mut Link<P>,
    (head, first): (Head, &[u8]),
    spans: &Spans,
    offer: [u64; 2],
) -> bool {
    if !P::PROFILE.copies {
        return link.send_after(head, first, offer.as_bytes());
    }
    let mut records = [offer; 1 + Spans::MAX];
    let exposed = link.peer_has(Capabilities::PEER_COPY)
        && first.len() + (1 + spans.parts().len()) * 16 <= link.inline_limit()
        && spans.parts().iter().zip(records.iter_mut().skip(1)).all(|(&part, pair)| {
            #[cfg(feature = "gpu")]
            if spans.is_on_gpu() {
                return link.expose_gpu(part).map(|at| *pair = [at, part.len() as u64]).is_some();
            }
            link.port().expose(part).map(|at| *pair = [at, part.len() as u64]).is_some()
        });
    let records = records.get(..=if exposed { spans.parts().len() } else { 0 }).unwrap_or_default();
    link.send_after(head, first, records.as_bytes())
}

/// The flags of an ACCEPT for a receive into these buffers.
#[cfg(feature = "gpu")]
#[inline]
pub fn accept_flags<P: Port>(link: &Link<P>, to: &Spans) -> Flags {
    let goes_to_gpu = to.is_on_gpu() && link.peer_has(Capabilities::GPU);
    Flags::from_bits_retain(if goes_to_gpu { crate::layout::FLAG_TO_GPU } else { 0 })
}

#[inline]
pub fn send_done<P: Port>(link: &mut Link<P>, send: u64, status: u32) -> bool {
    link.send_after(Head::new(KIND_DONE, send), &[], Done { status, reserved: 0 }.as_bytes())
}
