//! Windows that cannot work are refused, with the numbers.

use std::mem::offset_of;
use std::sync::atomic::Ordering::SeqCst;

use transom_bare::memory::{Cache, Cached};
use transom_bare::{Area, Builder, Geometry, Half, LinkError, Placement, Status};
use transom_core::layout::Header;

use crate::support::*;

#[derive(Clone, Copy)]
struct WideLines;

impl Cache for WideLines {
    const LINE: usize = 64;

    fn clean(&self, _: usize, _: usize) {}

    unsafe fn invalidate(&self, _: usize, _: usize) {}
}

fn builder(placement: Placement, geometry: Geometry) -> Builder<2> {
    // SAFETY: each of these is refused, so nothing is touched.
    unsafe { Builder::new(placement, geometry) }
}

#[test]
fn a_bad_description_is_refused() {
    let one = |start, size| Placement::split(Area { start, size }, Half::Second);
    let area = Area { start: 0x1000, size: 512 };
    let overlapping = Placement { own: area, peer: Area { start: 0x1100, ..area } };
    for (placement, geometry, words) in [
        (one(0x1000, 896), SMALL, "a region needs 480 bytes, and has 448 bytes at 0x11c0"),
        (one(0x1010, 1024), SMALL, "512 bytes at 0x1210 are not whole lines of 32 bytes"),
        (overlapping, SMALL, "writes 512 bytes at 0x1000, and the peer 512 bytes at 0x1100"),
        (one(0, 1024), SMALL, "cannot address 512 bytes at 0x0"),
        (one(0x1000, 1024), Geometry { slot_count: 3, ..SMALL }, "slot count 3"),
        (one(0x1000, 8192), LARGE, "the pool has 4 buffers, but at most 2"),
    ] {
        let error = builder(placement, geometry).plain().err().unwrap().to_string();
        assert!(error.contains(words), "{error}");
    }
    let error = builder(one(0x1000, 1024), SMALL).memory(Cached(WideLines)).plain().err().unwrap();
    assert_eq!(error.to_string(), "the geometry has lines of 32 bytes, and the cache of 64");
}

#[test]
fn a_bad_header_is_refused_once_and_the_next_session_is_joined() {
    let too_small = LinkError::TooSmall { needed: 5000, available: REGION as u32 };
    for (at, value, error) in [
        (offset_of!(Header, version), 7, LinkError::Version(7)),
        (offset_of!(Header, magic), 9, LinkError::Magic(9)),
        (offset_of!(Header, size), 5000, too_small),
    ] {
        let window = Window::new(0);
        let (near, mut far) = (window.endpoint(0, SMALL), window.plain(1, SMALL));
        until(|| {
            far.steps().join().unwrap();
            window.word(1, at).store(value, SeqCst);
            near.progress();
            (near.status(0) == Some(Status::Refused(error))).then_some(())
        });
        // Trying again with the same header would keep both sides awake for ever.
        let before = window.snapshot();
        assert!(until(|| (!near.progress()).then(|| window.snapshot())) == before);
        far = window.plain(1, SMALL);
        until(|| (near.progress(), far.steps().join().unwrap().then_some(())).1);
        near.progress();
        assert!(matches!(near.status(0), Some(Status::Up(_))));
    }
}
