//! Monotonic time in nanoseconds, as the core takes it.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// A deadline that never comes.
pub(crate) const NEVER: u64 = u64::MAX;
pub(crate) const MILLISECOND: u64 = 1_000_000;

fn read(clock: ClockId) -> u64 {
    let time = clock_gettime(clock);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub(crate) fn now() -> u64 {
    read(ClockId::Monotonic)
}

/// Several times cheaper than [`now`], and up to one scheduler tick behind it.
pub(crate) fn coarse() -> u64 {
    read(ClockId::MonotonicCoarse)
}

pub(crate) fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(NEVER)
}

/// A duration without end costs no reading.
#[inline]
pub(crate) fn after(duration: Duration) -> u64 {
    if duration == Duration::MAX { NEVER } else { now().saturating_add(nanos(duration)) }
}
