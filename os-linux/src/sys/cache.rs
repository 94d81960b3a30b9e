//! What a core's last cache can hold.
//!
//! Its size is only an upper bound, since other programs and machines share it. So it rules out what
//! cannot fit, and promises nothing.

use std::sync::LazyLock;

use super::cancel::NoCancel;

/// On AMD, `sysconf` would give the sum of the whole socket's.
static SIZE: LazyLock<Option<u64>> = LazyLock::new(|| {
    let _no_cancel = NoCancel::enter();
    let size = std::fs::read_to_string("/sys/devices/system/cpu/cpu0/cache/index3/size").ok()?;
    crate::units::size(size.trim_end()).ok()
});

/// From this length on, a message pushes all else out of that cache, with its source or its answer.
pub(crate) fn flood() -> u64 {
    SIZE.map_or(u64::MAX, |size| size / 2)
}
