//! An endpoint with two peers: a liar, and itself, to show that other links go on.

#![allow(unsafe_code)]

use std::mem::MaybeUninit;

use transom_core::endpoint::{self, Active, End, Endpoint, Limits, PeerId, Storage};
use transom_core::layout::{Capabilities, Flags, Frame, Geometry};
use transom_core::link::{self, Head, Link, PoolEntry, Sleep};
use transom_core::memory::Regions;
use zerocopy::IntoBytes;

use crate::memory::{Region, geometry};
use crate::script::Script;
use crate::side::{FULL, HOST, LEAST, OPEN, Port, Side, spans};

const ACTIVE_LIMIT: usize = 600;

/// Calls `then` with an endpoint for two peers.
fn with_endpoint<const KIND: u8>(
    config: endpoint::Config,
    then: impl FnOnce(Endpoint<Port<KIND>>),
) {
    let (mut peers, mut targets) = (Box::new_uninit_slice(2), Box::new_uninit_slice(2));
    let (mut ops, mut keys) = (Box::new_uninit_slice(8 * OPEN), [const { MaybeUninit::uninit() }]);
    let mut store = Box::new_uninit_slice(config.store_entries(2, 1500));
    let mut buffers = [0; 3 * ACTIVE_LIMIT];
    let mut echo = |message: &mut Active| _ = message.reply(1, 0, message.payload);
    let mut busy = false;
    let mut dither = |message: &mut Active| {
        busy = !busy;
        if busy && message.header == 1 {
            message.retry();
        }
    };
    let mut handlers = [Some(&mut echo as endpoint::Handler), Some(&mut dither)];
    let mut endpoint = if KIND == HOST {
        let limits =
            Limits { peers: 2, ops: ops.len(), keys: 1, reserve: 1500, reserve_per_peer: 1500 };
        Endpoint::on_heap(limits, config, 0).unwrap()
    } else {
        let storage = Storage { peers: &mut peers, ops: &mut ops, store: &mut store };
        let mut endpoint = Endpoint::new(storage, config).unwrap();
        if KIND == FULL {
            endpoint.serve_memory(&mut keys, &mut targets).unwrap();
        }
        endpoint
    };
    if KIND != LEAST {
        endpoint.serve_active(&mut handlers, &mut buffers, ACTIVE_LIMIT).unwrap();
    }
    then(endpoint);
}

fn open<const KIND: u8>(
    geometry: Geometry,
    own: &Region,
    peer: &Region,
    pulls: bool,
) -> Link<Port<KIND>> {
    let mut capabilities = Capabilities::all();
    capabilities.set(Capabilities::PEER_COPY, pulls);
    let config = link::Config { geometry, capabilities, sleep: Sleep::WithTimer };
    let regions = Regions { own: own.clone(), peer: peer.clone() };
    let mut link = Link::new(regions, Port::new(), [PoolEntry::UNUSED; 4], config).unwrap();
    link.open_fresh();
    link
}

/// Sends a frame that the liar's endpoint knows nothing of.
fn forge<const KIND: u8>(link: &mut Link<Port<KIND>>, script: &mut Script) {
    let (kind, flags) = (script.below(20) as u8, Flags::from_bits_truncate(script.byte()));
    let head = Head { kind, flags, tag: script.number() };
    let room = (64 - size_of::<Frame>()) / 8;
    let records: Vec<_> = (0..script.below(room + 1)).map(|_| script.number()).collect();
    link.send_records(head, records.as_bytes());
}

/// Passes a message that needs credit, SAR and an operation on each side.
fn check_link<const KIND: u8>(side: &mut Side<KIND>, itself: PeerId) {
    let (mut message, mut copy) = ([9; 400], [0; 400]);
    // SAFETY: both operations have completed before their buffers are used again.
    let ops = unsafe {
        let send = side.endpoint.post_send(itself.into(), spans(&mut message));
        [send, side.endpoint.post_recv(itself.into(), spans(&mut copy))]
    };
    for op in ops.map(Result::unwrap) {
        let mut results =
            (0..100).map(|_| (side.endpoint.progress(), side.endpoint.take_result(op)));
        results.find_map(|(_, result)| result).expect("the liar holds up another link").unwrap();
    }
    assert_eq!(copy, message);
}

fn play<const KIND: u8, const LIAR: u8>(
    script: &mut Script,
    victim: &mut Side<KIND>,
    liar: &mut Side<LIAR>,
    region: &Region,
) {
    while script.goes_on() {
        match script.below(16) {
            0..3 => victim.act(script, liar.key()),
            3..6 => liar.act(script, victim.key()),
            6..9 => victim.progress(),
            9..12 => liar.progress(),
            12 if script.below(4) == 0 => region.plan_lie(script),
            13 if script.below(8) == 0 => {
                _ = liar.endpoint.link(liar.peer).map(|link| forge(link, script));
            }
            _ => _ = (victim.progress(), liar.progress()),
        }
    }
}

pub fn run(mut script: Script) {
    match script.below(4) {
        0 | 1 => run_as::<HOST, HOST>(script),
        2 => run_as::<FULL, FULL>(script),
        _ => run_as::<LEAST, HOST>(script),
    }
}

fn run_as<const KIND: u8, const LIAR: u8>(mut script: Script) {
    let geometries = [(); 2].map(|()| geometry(&mut script));
    let [mut own, mut lying] = geometries.map(|geometry| Region::new(geometry.region_size()));
    (own.is_plain, lying.is_plain) = (script.flag(), script.flag());
    let looped = Region::new(geometries[0].region_size());
    let mut to_liar = open::<KIND>(geometries[0], &own, &lying, script.flag());
    let mut to_victim = open::<LIAR>(geometries[1], &lying, &own, script.flag());
    let mut to_itself = open(geometries[0], &looped, &looped, false);
    if script.below(16) == 15 {
        lying.plan_lie(&mut script);
    }
    if to_liar.attach().and(to_victim.attach()).and(to_itself.attach()).is_err() {
        return;
    }
    let (eager_limit, share) = (script.pick(&[256, 700]), script.pick(&[1024, 256]));
    let config = endpoint::Config::new().eager_limit(eager_limit).share(share);
    with_endpoint(config, |mut victim| {
        with_endpoint(config, |mut liar| {
            let peer = victim.add(to_liar).unwrap();
            let itself = victim.add(to_itself).unwrap();
            let back = liar.add(to_victim).unwrap();
            let (mut victim, mut liar) = (Side::new(victim, peer), Side::new(liar, back));
            play(&mut script, &mut victim, &mut liar, &lying);
            check_link(&mut victim, itself);
            victim.endpoint.hang_up(peer, End::Died);
            victim.endpoint.end(itself, End::Disconnected);
            victim.check_nothing_is_left();
        });
    });
}
