//! `transom_counters`.

use transom_bare::Error;
use transom_c_core::arguments::Out;
use transom_c_core::calls::Outcome;
use transom_c_core::records::{self, PeerId, to_peer};
use transom_c_core::{Backend, Failure, Status, status};
use transom_core::link::{Counters, Port, Protocol, Traffic};

use crate::call::Call;

/// `transom_counts`.
type Counts = [u64; 8];

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_counters(
    endpoint: *mut records::Endpoint,
    peer: PeerId,
    protocol: u32,
    counts: Out<Counts>,
) -> Status {
    let count = |call: &mut Call| -> Outcome {
        let (counts, mut total) = (counts.required()?, Counters::default());
        let protocol = match protocol.checked_sub(1) {
            Some(index) => Some(
                *Protocol::ALL
                    .get(index as usize)
                    .ok_or(Failure::argument("the protocol is unknown"))?,
            ),
            None => None,
        };
        if !cfg!(feature = "counters") {
            return Err(Error::Unsupported.into());
        } else if peer == 0 {
            call.tables().tallies.iter().for_each(|tally| tally.add_to(&mut total));
        } else if let Some(session) = call.core().link(to_peer(peer))?.port_mut().counters() {
            total = *session;
        }
        let by = |traffic: &Traffic| protocol.map_or_else(|| traffic.total(), |it| traffic.by(it));
        let (sent, received) = (by(&total.sent), by(&total.received));
        counts.put([sent.messages, sent.bytes, received.messages, received.bytes, 0, 0, 0, 0]);
        Ok(status::OK)
    };
    // SAFETY: the caller passes null, or what `transom_init` gave.
    Call::guard(|| unsafe { Call::enter(endpoint, count) })
}
