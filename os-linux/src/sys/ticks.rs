//! Tells by two loads whether the kernel's clock has ticked.
//!
//! Each call must notice that time has passed, but reading the TSC or calling the vDSO takes longer
//! than the rest of a short send. So this watches the coarse clock where the kernel keeps it for the
//! vDSO. That page's layout is no ABI: the place is found by its value, and only ever says when to
//! ask the real clock. Without one, as in a time namespace, the answer is always yes.

#![allow(unsafe_code)]

use std::ptr::with_exposed_provenance;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::cancel::NoCancel;
use super::clock;

/// Seconds and nanoseconds, which the kernel may be writing.
#[derive(Clone, Copy)]
struct Place(usize);

impl Place {
    #[inline]
    fn read(self) -> [u64; 2] {
        let words = with_exposed_provenance::<u64>(self.0);
        // SAFETY: both are aligned, and in a page that stays mapped. Any bits will do.
        unsafe { [words.read_volatile(), words.add(1).read_volatile()] }
    }

    /// Nanoseconds alone could come round again for a program that calls once a second.
    #[inline]
    fn digest(self) -> u64 {
        let [seconds, nanos] = self.read();
        seconds.wrapping_add(nanos)
    }

    fn find() -> Option<Self> {
        // A lock could be left held by a fork.
        static PAGE: AtomicUsize = AtomicUsize::new(0);
        let page = Some(PAGE.load(Relaxed)).filter(|&page| page != 0).or_else(time_page)?;
        PAGE.store(page, Relaxed);
        // A tick may come during the search.
        (0..4).find_map(|_| {
            let now = clock::coarse();
            let mut places = (page..page + 4096 - 8).step_by(8).map(Self);
            places.find(|it| it.read() == [now / 1_000_000_000, now % 1_000_000_000])
        })
    }
}

/// The first page of the vDSO's data, on the processors where Linux always lets it be read.
fn time_page() -> Option<usize> {
    cfg!(any(target_arch = "x86_64", target_arch = "aarch64")).then_some(())?;
    let _no_cancel = NoCancel::enter();
    let maps = std::fs::read("/proc/self/maps").ok()?;
    let maps = String::from_utf8_lossy(&maps);
    let line = maps.lines().find(|it| it.split_ascii_whitespace().skip(5).eq(["[vvar]"]))?;
    usize::from_str_radix(line.split_once('-')?.0, 16).ok()
}

pub(crate) struct Ticks {
    place: Place,
    seen: u64,
    is_found: bool,
}

impl Default for Ticks {
    fn default() -> Self {
        Self::at(Place::find())
    }
}

impl Ticks {
    fn at(found: Option<Place>) -> Self {
        static NOWHERE: [u64; 2] = [0; 2];
        let place = found.unwrap_or(Place(NOWHERE.as_ptr().expose_provenance()));
        Self { place, seen: u64::MAX, is_found: found.is_some() }
    }

    /// Whether the coarse clock may have moved since [`note`](Self::note).
    #[inline]
    pub fn has_ticked(&self) -> bool {
        self.place.digest() != self.seen
    }

    /// Call it before reading the clock.
    pub fn note(&mut self) {
        if self.is_found {
            self.seen = self.place.digest();
        }
    }

    /// Makes the answer yes until the next [`note`](Self::note).
    #[inline]
    pub fn forget(&mut self) {
        self.seen = u64::MAX;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_tick_is_missed_with_the_kernels_page_or_without() {
        for mut ticks in [Ticks::default(), Ticks::at(None)] {
            for _ in 0..20 {
                ticks.note();
                let before = clock::coarse();
                while clock::coarse() == before {
                    std::thread::yield_now();
                }
                assert!(ticks.has_ticked());
            }
        }
    }
}
