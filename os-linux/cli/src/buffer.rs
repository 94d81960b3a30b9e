//! Buffers whose size the user chose.

#![allow(unsafe_code)]

use std::alloc::{Layout, alloc_zeroed};

use anyhow::{Context, Result};

use crate::units::Size;

/// Like `vec![0; len]`, whose pages cost nothing until they are used, but without the abort when
/// there is no room.
pub fn zeroed(len: usize) -> Result<Vec<u8>> {
    if len == 0 {
        return Ok(Vec::new());
    }
    // SAFETY: the layout is not empty.
    let start = Layout::array::<u8>(len).ok().map(|layout| unsafe { alloc_zeroed(layout) });
    let start = start.filter(|start| !start.is_null());
    let start = start.with_context(|| format!("there is no memory for {}", Size(len)))?;
    // SAFETY: these are `len` initialised bytes from the global allocator.
    Ok(unsafe { Vec::from_raw_parts(start, len, len) })
}
