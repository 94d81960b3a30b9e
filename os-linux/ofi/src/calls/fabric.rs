//! The fabric.

use std::ffi::{CStr, c_int};
use std::sync::Arc;

use super::handles::{Counter, Fabric, Queue, Users};
use super::object::{closing, has_table, head, table};
use super::support::{Out, unsupported};
use super::{counter, domain, events, queue};
use crate::abi::*;
use crate::error::require;
use crate::resources::Source;

static BASE: fi_ops = closing(close);
static OPS: fi_ops_fabric = fi_ops_fabric {
    size: size_of::<fi_ops_fabric>(),
    domain: Some(domain::open),
    passive_ep: unsupported(),
    eq_open: Some(events::open),
    wait_open: unsupported(),
    trywait: Some(trywait),
    domain2: unsupported(),
};

entries! {
    pub fn open(attr: *mut fi_fabric_attr, to: *mut *mut fid_fabric, context: Out) -> c_int {
        require(CStr::from_ptr((*attr).name) == crate::library::NAME, FI_ENODATA)?;
        let fid = head(FI_CLASS_FABRIC, context, &BASE);
        Fabric::give(fid_fabric { fid, ops: table(&OPS), api_version: 0 }, Users::default(), to);
        Ok(())
    }

    fn close(fabric: *mut fid) -> c_int {
        require(Arc::strong_count(Fabric::own(fabric)) == 1, FI_EBUSY)?;
        Fabric::free(fabric);
        Ok(())
    }

    fn trywait(_: *mut fid_fabric, objects: *mut *mut fid, count: c_int) -> c_int {
        (0..count as isize).map(|index| *objects.offset(index)).try_for_each(|object| {
            let (place, source): (_, fn(_) -> _) = if has_table(object, &queue::BASE) {
                (&Queue::own(object).place, Source::Queue)
            } else if has_table(object, &counter::BASE) {
                (&Counter::own(object).place, Source::Counter)
            } else {
                require(has_table(object, &events::BASE), FI_EINVAL)?;
                return require(events::Events::own(object).is_empty(), FI_EAGAIN);
            };
            place.with(|domain, index| domain.prepare_to_wait(source(index)))
        })
    }
}
