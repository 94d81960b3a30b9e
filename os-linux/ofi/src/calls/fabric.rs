//! The fabric.

use std::ffi::{CStr, c_int};
use std::sync::Arc;

use super::handles::{Counter, Fabric, Queue, Users};
use super::object::{closing, head, table};
use super::support::{Out, unsupported};
use super::{domain, events};
use crate::abi::*;
use crate::error::{Code, require};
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
            match (*object).fclass as c_int {
                FI_CLASS_CQ => (Queue::own(object).place)
                    .with(|domain, index| domain.prepare_to_wait(Source::Queue(index))),
                FI_CLASS_CNTR => (Counter::own(object).place)
                    .with(|domain, index| domain.prepare_to_wait(Source::Counter(index))),
                FI_CLASS_EQ => require(events::Events::own(object).is_empty(), FI_EAGAIN),
                _ => Err(Code(FI_EINVAL)),
            }
        })
    }
}
