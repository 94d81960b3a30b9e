//! Models of the memory in a fixed window, as media for the [simulator](crate::sim).
//!
//! In each, a link's two regions lie side by side in one window full of garbage, and join by the
//! real session handshake.

mod cache;
mod strict;
#[cfg(target_arch = "x86_64")]
pub mod trap;

pub use cache::{Hook, WriteBack};
use fastrand::Rng;
pub use strict::{Bus, Ram, Strict, View};
use transom_core::link::{Link, Session};
use transom_core::memory::Regions;

use crate::sim::{Half, Port, Profiled};

/// Where a region lies in its window.
pub type Span = std::ops::Range<usize>;

/// The window's size, and the regions in it as each side sees them.
pub fn place(halves: &[Half; 2]) -> (usize, [Regions<Span>; 2]) {
    let [first, second] = halves.each_ref().map(|it| it.config.geometry.region_size() as usize);
    let (a, b) = (0..first, first..first + second);
    (b.end, [Regions { own: a.clone(), peer: b.clone() }, Regions { own: b, peer: a }])
}

/// Takes two links through the handshake. The sides run in any order, and at first are reset too.
pub fn shake_hands<M: Profiled + Clone>(
    [a, b]: [Half; 2],
    [near, far]: [Regions<M>; 2],
    rng: &mut Rng,
) -> [Link<Port<M>>; 2] {
    let (mut links, mut sessions) = ([a.link(near), b.link(far)], [Session::new(), Session::new()]);
    for _ in 0..rng.u8(..24) {
        let side = rng.usize(..2);
        if rng.u8(..6) == 0 {
            sessions[side] = Session::new();
        }
        let _ = sessions[side].poll(&mut links[side]);
    }
    for _ in 0..16 {
        if [0, 1].map(|side| sessions[side].poll(&mut links[side])) == [Ok(true); 2] {
            return links;
        }
    }
    panic!("the handshake did not end");
}
