//! Who an endpoint's peers are, and what has gone to them and come from them.

use transom_c_core::arguments::{Out, array};
use transom_c_core::records::{Endpoint, PeerId, from_peer, to_peer};
use transom_c_core::{Failure, Status, status};
use transom_linux::{PeerCopy, Protocol, Traffic};

use crate::credentials::Credentials;
use crate::setup::with;

pub const BY_ANY: u32 = 0;
pub const BY_INLINE: u32 = 1;
pub const BY_INJECT: u32 = 2;
pub const BY_SAR: u32 = 3;
pub const BY_PEER_COPY: u32 = 4;
pub const BY_LOAN: u32 = 5;
pub const BY_SEGMENT: u32 = 6;
pub const BY_RMA: u32 = 7;

#[repr(C)]
pub struct PeerDetails {
    pub inline_limit: usize,
    pub inject_limit: usize,
    pub eager_limit: usize,
    pub peer_copy: u32,
    pub uid: u32,
    pub gid: u32,
    pub pid: u32,
    pub reserved: [u64; 8],
}

#[repr(C)]
pub struct Counts {
    pub sent_messages: u64,
    pub sent_bytes: u64,
    pub received_messages: u64,
    pub received_bytes: u64,
    pub reserved: [u64; 4],
}

#[unsafe(no_mangle)]
extern "C" fn transom_peer_info(
    endpoint: *mut Endpoint,
    peer: PeerId,
    info: Out<PeerDetails>,
) -> Status {
    with(endpoint, |endpoint| {
        let (info, peer) = (info.required()?, to_peer(peer));
        let link = endpoint.peer_info(peer)?;
        let Credentials { uid, gid, pid, .. } = endpoint.credentials(peer).into();
        info.put(PeerDetails {
            inline_limit: link.inline_limit,
            inject_limit: link.inject_limit,
            eager_limit: link.eager_limit,
            peer_copy: (link.peer_copy == PeerCopy::On).into(),
            uid,
            gid,
            pid,
            reserved: [0; 8],
        });
        Ok(status::OK)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_peers(
    endpoint: *mut Endpoint,
    peers: *mut PeerId,
    capacity: usize,
    count: Out<usize>,
) -> Status {
    with(endpoint, |endpoint| {
        let (count, first) = (count.required()?, array(peers, capacity)?.cast::<PeerId>());
        for (index, peer) in endpoint.peers().take(capacity).enumerate() {
            // SAFETY: the C caller vouches for `capacity` places.
            unsafe { first.add(index).write(from_peer(peer)) };
        }
        count.put(endpoint.peers().count());
        Ok(status::OK)
    })
}

#[unsafe(no_mangle)]
extern "C" fn transom_counters(
    endpoint: *mut Endpoint,
    peer: PeerId,
    protocol: u32,
    counts: Out<Counts>,
) -> Status {
    with(endpoint, |endpoint| {
        let counts = counts.required()?;
        let protocol = match protocol {
            BY_ANY => None,
            BY_INLINE => Some(Protocol::Inline),
            BY_INJECT => Some(Protocol::Inject),
            BY_SAR => Some(Protocol::Sar),
            BY_PEER_COPY => Some(Protocol::PeerCopy),
            BY_LOAN => Some(Protocol::Loan),
            BY_SEGMENT => Some(Protocol::Segment),
            BY_RMA => Some(Protocol::Rma),
            _ => return Err(Failure::argument("`protocol` is none of TRANSOM_BY_*")),
        };
        let counters = match peer {
            0 => endpoint.counters(),
            _ => endpoint.peer_info(to_peer(peer))?.counters,
        };
        let pick = |traffic: Traffic| protocol.map_or(traffic.total(), |it| traffic.by(it));
        let (sent, received) = (pick(counters.sent), pick(counters.received));
        counts.put(Counts {
            sent_messages: sent.messages,
            sent_bytes: sent.bytes,
            received_messages: received.messages,
            received_bytes: received.bytes,
            reserved: [0; 4],
        });
        Ok(status::OK)
    })
}
