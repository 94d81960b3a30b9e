//! The product's compiled code, watched instruction by instruction as a bus would see it.

#![cfg(target_arch = "x86_64")]
#![allow(unsafe_code)]

mod device;
mod linux;
mod mailbox;

use std::cell::RefCell;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use transom_linux::{Endpoint, PeerId};
use transom_tests::memory::trap::{Access, Watch};

/// Long enough for a loaded machine. No test that passes waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// What has happened to some regions.
#[derive(Debug, Default)]
struct Tally {
    loads: usize,
    stores: usize,
    /// The first few accesses that Device memory or the format forbids.
    faults: Vec<(usize, Access)>,
}

/// Watches a region that this side may only store words to if `own`, and else only load them from.
///
/// # Safety
/// As for [`Watch::new`].
unsafe fn police(pages: Range<usize>, own: bool, tally: &Rc<RefCell<Tally>>) -> Watch {
    let tally = tally.clone();
    let observe = move |at, access| match (&mut *tally.borrow_mut(), access) {
        (tally, Access::Load) if !own => tally.loads += 1,
        (tally, Access::Store(_)) if own => tally.stores += 1,
        (tally, _) if tally.faults.len() < 8 => tally.faults.push((at, access)),
        _ => {}
    };
    // SAFETY: the caller makes the same promise.
    unsafe { Watch::new(pages, observe) }
}

/// The one mapping of a file in this process that has these permissions.
fn mapping(file: &Path, permissions: &str) -> Range<usize> {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let is_it = |line: &&str| line.ends_with(file.to_str().unwrap()) && line.contains(permissions);
    let [line] = maps.lines().filter(is_it).collect::<Vec<_>>()[..] else {
        panic!("{file:?} is not mapped once as {permissions}");
    };
    let mut numbers = line.split([' ', '-']).map(|hex| usize::from_str_radix(hex, 16).unwrap());
    numbers.next().unwrap()..numbers.next().unwrap()
}

/// Returns each message of a peer, until it has gone.
fn echo(mut endpoint: Endpoint, address: &str) {
    let peer = endpoint.within(PATIENCE).connect(address).unwrap();
    let mut buffer = [0; 8192];
    while let Ok(message) = endpoint.within(PATIENCE).recv_from(peer, &mut buffer) {
        endpoint.within(PATIENCE).send(peer, &buffer[..message.len]).unwrap();
    }
}

fn round_trip(endpoint: &mut Endpoint, peer: PeerId, len: usize) {
    let message: Vec<_> = std::iter::repeat_with(|| fastrand::u8(..)).take(len + 1).collect();
    let mut reply = vec![0; len + 1];
    // Neither buffer is aligned.
    endpoint.within(PATIENCE).send(peer, &message[1..]).unwrap();
    assert_eq!(endpoint.within(PATIENCE).recv(&mut reply[1..]).unwrap().len, len);
    assert_eq!(reply[1..], message[1..]);
}
