//! The GPU allocations that a peer has passed, and a cache of those that are open.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use transom_core::layout::Span;

use super::record::{MAX_KNOWN, Record};
use crate::sys::gpu::{Gpus, Result};

/// After the driver has refused a handle, so many transfers are staged before the next try.
const PAUSE: u8 = 64;

struct Import {
    record: Record,
    pause: u8,
}

/// An open handle. It is closed when the cache, the copies and the views have all let go.
pub(super) struct Opened {
    gpus: &'static Gpus,
    /// The allocation's address on the link, and the GPU for which it is mapped.
    key: (u64, u32),
    start: usize,
    /// As the driver gives it, whatever the peer has said.
    len: usize,
}

impl Drop for Opened {
    fn drop(&mut self) {
        // SAFETY: whoever uses the address holds this value.
        unsafe { self.gpus.driver.close(self.key.1, self.start) };
    }
}

/// Bytes of an open allocation.
pub(super) struct Mapped {
    pub address: usize,
    pub len: usize,
    pub opened: Arc<Opened>,
}

pub(super) struct Imports {
    /// By their address on the link.
    known: BTreeMap<u64, Import>,
    /// The one used last comes first.
    cache: Vec<Arc<Opened>>,
    cache_limit: usize,
    /// Addresses only grow, so all notices for those below this one have come.
    end: u64,
}

impl Imports {
    pub fn new(cache_limit: usize) -> Self {
        Self { known: BTreeMap::new(), cache: Vec::new(), cache_limit, end: 0 }
    }

    /// One that cannot be read is no fault: its bytes are then staged.
    pub fn add(&mut self, gpus: &Gpus, address: u64, file: Option<OwnedFd>) {
        self.forget(address);
        let Some(record) = file.as_ref().and_then(Record::from_file) else { return };
        self.end = address.saturating_add(record.len);
        if record.vendor == gpus.driver.vendor() && self.known.len() < MAX_KNOWN {
            self.known.insert(address, Import { record, pause: 0 });
        }
    }

    pub fn forget(&mut self, address: u64) {
        self.known.remove(&address);
        self.cache.retain(|it| it.key.0 != address);
    }

    /// Whether the notice for this address may still be in the socket.
    pub fn awaits(&self, address: u64) -> bool {
        address >= self.end
    }

    /// Maps a peer's bytes for a GPU, if they are all in an allocation that is known.
    pub fn map(&mut self, (gpus, gpu): (&'static Gpus, u32), span: Span) -> Result<Option<Mapped>> {
        let Some((&base, import)) = self.known.range_mut(..=span.address).next_back() else {
            return Ok(None);
        };
        let offset = span.address - base;
        let Some(end) = offset.checked_add(span.length).filter(|&end| end <= import.record.len)
        else {
            return Ok(None);
        };
        let opened = match self.cache.iter().position(|it| it.key == (base, gpu)) {
            Some(index) => self.cache.remove(index),
            None if import.pause != 0 => {
                import.pause -= 1;
                return Ok(None);
            }
            None => {
                open(gpus, (base, gpu), &import.record).inspect_err(|_| import.pause = PAUSE)?
            }
        };
        self.cache.insert(0, opened.clone());
        self.cache.truncate(self.cache_limit);
        Ok((end <= opened.len as u64).then(|| Mapped {
            address: opened.start + offset as usize,
            len: span.length as usize,
            opened,
        }))
    }
}

fn open(gpus: &'static Gpus, key: (u64, u32), record: &Record) -> Result<Arc<Opened>> {
    let start = gpus.driver.open(key.1, &record.handle)?;
    let mut opened = Opened { gpus, key, start, len: 0 };
    opened.len = gpus.driver.find(start)?.map_or(0, |it| it.range.end.saturating_sub(start));
    Ok(Arc::new(opened))
}
