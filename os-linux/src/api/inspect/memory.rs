//! Regions in a window or a dump. Both are mapped read-only, and no doorbell is touched.

#![allow(unsafe_code)]

use std::mem::offset_of;
use std::path::Path;

use transom_core::layout::{Header, MAGIC};
use transom_core::link::Survey;
use transom_core::memory::Memory as _;

use super::region::{self, Region};
use crate::sys::memory::Memory;
use crate::transport::address::Address;
use crate::transport::window::Inspector;
use crate::{LinkError, SetupError, WindowError};

/// The most regions that a dump may hold.
pub const MAX_REGIONS: usize = 4096;

/// The regions of one link: each with its offset in the file or device, or why none is there.
pub type Regions = Vec<(u64, Result<Region, LinkError>)>;

fn describe(offsets: [u64; 2], regions: &[Memory; 2]) -> Regions {
    let surveys = region::survey(regions);
    let joined = matches!(&surveys, [Ok(first), Ok(second)] if region::are_joined(first, second));
    offsets.into_iter().zip(surveys.map(|it| it.map(|it| Region::new(&it, joined)))).collect()
}

/// The two regions at a `window:` address, whoever has attached it. The one that this address would
/// write comes first.
pub fn window(address: &str) -> Result<Regions, SetupError> {
    let (Address::Window(window) | Address::Either(window, _)) = Address::parse(address)? else {
        let why = "a window's address starts with \"window:\"".into();
        return Err(SetupError::BadAddress { address: address.into(), why });
    };
    let areas = Inspector::window(&window)?;
    // SAFETY: the areas outlive this call, which only reads.
    let regions = areas.each_ref().map(|area| unsafe { area.memory(0) });
    Ok(describe(areas.each_ref().map(|area| area.start), &regions))
}

/// The links in a file, such as a copy of a window or of all memory. It looks for a header at each
/// multiple of 8 bytes, and pairs regions by their session ids. One without a partner stands alone.
pub fn dump(path: &Path) -> Result<Vec<Regions>, SetupError> {
    let file = Inspector::file(path)?;
    // SAFETY: the file outlives this call, which only reads.
    let at = |offset| unsafe { file.memory(offset) };
    let (all, mut offset, mut found) = (at(0), 0, Vec::new());
    while offset + size_of::<Header>() <= all.size() {
        let mut step = 8;
        if all.load(offset + offset_of!(Header, magic)) == MAGIC {
            let survey = Survey::of(&at(offset));
            // A payload is no header, whatever it holds.
            step = survey.map_or(step, |it| (it.header.size as usize).next_multiple_of(8));
            found.push((offset, survey));
        }
        if found.len() > MAX_REGIONS {
            return Err(WindowError::Unsuitable(path.into(), "holds over 4,096 regions").into());
        }
        offset += step;
    }
    let mut links = Vec::new();
    while !found.is_empty() {
        let (offset, survey) = found.remove(0);
        let is_partner = |(_, other): &(_, Result<_, _>)| matches!((&survey, other), (Ok(one), Ok(other)) if region::are_joined(one, other));
        links.push(match found.iter().position(is_partner).map(|index| found.remove(index)) {
            Some((other, _)) => describe([offset as u64, other as u64], &[at(offset), at(other)]),
            None => vec![(offset as u64, survey.map(|survey| Region::new(&survey, false)))],
        });
    }
    Ok(links)
}
