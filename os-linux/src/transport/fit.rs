//! A geometry for a region of a given size.

use transom_core::layout::{MAX_REGION_SIZE, MIN_SLOT_SIZE};

use crate::Geometry;

/// Gives about a quarter of `size` to slots and the rest to buffers, and goes beyond `most` only
/// where `line` demands it. If nothing fits, the result is the smallest geometry.
pub(crate) fn fit(size: u64, line: u32, most: &Geometry) -> Geometry {
    let least = MIN_SLOT_SIZE.max(line);
    let mut it =
        Geometry { line, slot_size: least, slot_count: 1, buffer_size: 0, buffer_count: 0 };
    let size = size.min(MAX_REGION_SIZE.into()) as u32;
    if it.check().is_err() || it.region_size() > size {
        return it;
    }
    let whole_lines = |bytes: u32| bytes / line * line;
    it.slot_size = whole_lines(most.slot_size.min(size / 128)).max(least);
    it.slot_count = 1 << (size / 4 / it.slot_size).clamp(1, most.slot_count).ilog2();
    let rest = size.saturating_sub(it.region_size());
    // Eight buffers keep a pipeline going, and one must hold more than a slot to be of use.
    it.buffer_size = whole_lines((rest / 8).min(most.buffer_size)).max(2 * it.slot_size);
    it.buffer_count = (rest / it.buffer_size).min(it.slot_count).min(most.buffer_count);
    while it.buffer_count != 0 && it.region_size() > size {
        it.buffer_count -= 1;
    }
    it
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Config;

    #[test]
    fn whatever_can_hold_a_region_gets_one_that_fits() {
        let most = Config::new().geometry;
        for line in [8, 32, 64, 128, 4096] {
            let least = fit(0, line, &most).region_size();
            for size in (0..5000).map(|lines| least + lines * line).chain([1 << 31]) {
                let geometry = fit(size.into(), line, &most);
                assert_eq!(geometry.check(), Ok(()));
                assert!(geometry.region_size() <= size, "{geometry:?} in {size}");
            }
        }
    }

    #[test]
    fn half_a_kibibyte_has_a_pipeline_and_a_large_window_has_the_configured_geometry() {
        let most = Config::new().geometry;
        let small =
            Geometry { line: 64, slot_size: 64, slot_count: 2, buffer_size: 128, buffer_count: 2 };
        assert_eq!(fit(512, 64, &most), small);
        assert_eq!(fit(2 << 20, most.line, &most), most);
    }
}
