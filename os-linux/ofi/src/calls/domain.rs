//! Domains.

use std::ffi::c_int;
use std::sync::Arc;

use super::handles::{Domain, Fabric, OwnDomain};
use super::object::{closing, head, table};
use super::support::{Out, unsupported};
use super::{atomic, counter, endpoint, import, queue, region, vector};
use crate::abi::*;
use crate::domain::Shared;
use crate::error::{Code, require};

static BASE: fi_ops = fi_ops { bind: Some(bind), ..closing(close) };
static OPS: fi_ops_domain = fi_ops_domain {
    size: size_of::<fi_ops_domain>(),
    av_open: Some(vector::open),
    cq_open: Some(queue::open),
    endpoint: Some(endpoint::open),
    scalable_ep: unsupported(),
    cntr_open: Some(counter::open),
    poll_open: unsupported(),
    stx_ctx: unsupported(),
    srx_ctx: Some(import::open),
    query_atomic: Some(atomic::query),
    query_collective: unsupported(),
    endpoint2: unsupported(),
};

entries! {
    pub fn open(fabric: *mut fid_fabric, info: *mut fi_info, to: *mut *mut fid_domain, context: Out) -> c_int {
        let attr = info.as_ref().and_then(|info| info.domain_attr.as_ref()).ok_or(Code(FI_EINVAL))?;
        let shared = Arc::new(Shared::new(attr.threading == FI_THREAD_DOMAIN));
        shared.allow_background();
        let basic = if attr.mr_mode == FI_MR_BASIC { FI_MR_VIRT_ADDR | FI_MR_PROV_KEY } else { 0 };
        let (api, _fabric) = ((*fabric).api_version, Fabric::own(fabric).clone());
        let has_gpu = (*info).caps & FI_HMEM != 0;
        let own = OwnDomain { shared, mr_mode: attr.mr_mode | basic, has_gpu, api, _fabric };
        let fid = head(FI_CLASS_DOMAIN, context, &BASE);
        Domain::give(fid_domain { fid, ops: table(&OPS), mr: table(&region::OPS) }, own, to);
        Ok(())
    }

    fn close(domain: *mut fid) -> c_int {
        require(Domain::own(domain).shared.end_background(), FI_EBUSY)?;
        Domain::free(domain);
        Ok(())
    }

    // Every call on a domain has ended when it returns, so there are no events for the queue.
    fn bind(_: *mut fid, other: *mut fid, flags: u64) -> c_int {
        require((*other).fclass == FI_CLASS_EQ as usize, FI_EINVAL)?;
        require(flags == 0, FI_EBADFLAGS)
    }
}
