//! Memory regions.

use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::Arc;

use libc::iovec;
use transom_linux::Rights;

use super::counter;
use super::handles::{Counter, Domain};
use super::object::{Object, closing, has_table, head};
use super::support::{In, Out};
use crate::abi::*;
use crate::domain::Shared;
use crate::error::{Result, require};
use crate::resources::Region;

/// Its domain, and its key if peers may access it.
type Registered = Object<fid_mr, (Arc<Shared>, Option<u64>)>;
type To = *mut *mut fid_mr;

static BASE: fi_ops = fi_ops { bind: Some(bind), control: Some(control), ..closing(close) };
pub static OPS: fi_ops_mr = fi_ops_mr {
    size: size_of::<fi_ops_mr>(),
    reg: Some(reg),
    regv: Some(regv),
    regattr: Some(regattr),
};

/// # Safety
/// As for `fi_mr_regv`.
unsafe fn register(
    domain: *mut fid,
    (list, count): (*const iovec, usize),
    [access, offset, key, flags]: [u64; 4],
    (to, context): (To, Out),
) -> Result {
    require(count <= 1 && offset == 0, FI_EINVAL)?;
    require(flags & !FI_RMA_EVENT == 0, FI_EBADFLAGS)?;
    let mut rights = Rights::empty();
    rights.set(Rights::READ, access & FI_REMOTE_READ != 0);
    rights.set(Rights::WRITE, access & FI_REMOTE_WRITE != 0);
    // SAFETY: the caller vouches for the pointers.
    unsafe {
        let own = Domain::own(domain);
        let (start, len) =
            if count == 1 { ((*list).iov_base, (*list).iov_len) } else { (null_mut(), 0) };
        let base = if own.mr_mode & FI_MR_VIRT_ADDR != 0 { start.addr() as u64 } else { 0 };
        let region = Region::new((start.cast(), len), rights, base);
        let key = own.shared.control(|domain| {
            let key = if own.mr_mode & FI_MR_PROV_KEY != 0 {
                domain.resources.regions.new_key()
            } else {
                key
            };
            if rights.is_empty() { Ok(key) } else { domain.register(key, region).and(Ok(key)) }
        })?;
        let record = fid_mr { fid: head(FI_CLASS_MR, context, &BASE), mem_desc: null_mut(), key };
        Registered::give(record, (own.shared.clone(), (!rights.is_empty()).then_some(key)), to);
    }
    Ok(())
}

entries! {
    fn reg(domain: *mut fid, start: In, len: usize, access: u64, offset: u64, key: u64, flags: u64,
           to: To, context: Out) -> c_int {
        let list = iovec { iov_base: start.cast_mut(), iov_len: len };
        register(domain, (&list, 1), [access, offset, key, flags], (to, context))
    }

    fn regv(domain: *mut fid, list: *const iovec, count: usize, access: u64, offset: u64, key: u64,
            flags: u64, to: To, context: Out) -> c_int {
        register(domain, (list, count), [access, offset, key, flags], (to, context))
    }

    fn regattr(domain: *mut fid, attr: *const fi_mr_attr, flags: u64, to: To) -> c_int {
        let fi_mr_attr { mr_iov, iov_count, access, offset, requested_key, context, .. } = *attr;
        // The driver is asked where the memory lies. Another vendor's would be taken for the host's.
        let has_gpu = Domain::own(domain).has_gpu;
        require(!has_gpu || matches!((*attr).iface, FI_HMEM_SYSTEM | FI_HMEM_CUDA), FI_ENOSYS)?;
        let flags = if has_gpu { flags & !(FI_HMEM_DEVICE_ONLY | FI_HMEM_HOST_ALLOC) } else { flags };
        register(domain, (mr_iov, iov_count), [access, offset, requested_key, flags], (to, context))
    }

    fn bind(region: *mut fid, other: *mut fid, flags: u64) -> c_int {
        // A region serves every endpoint of its domain anyway.
        if (*other).fclass == FI_CLASS_EP as usize {
            return require(flags == 0, FI_EBADFLAGS);
        }
        require(has_table(other, &counter::BASE), FI_EINVAL)?;
        require(flags == FI_REMOTE_WRITE, FI_EBADFLAGS)?;
        let ((domain, key), counter) = (Registered::own(region), &Counter::own(other).place);
        require(Arc::ptr_eq(domain, &counter.domain), FI_EDOMAIN)?;
        key.map_or(Ok(()), |key| domain.control(|domain| domain.bind_region(key, counter.index)))
    }

    // A region is enabled from the start, and has no pages to refresh.
    fn control(_: *mut fid, command: c_int, _: Out) -> c_int {
        require(matches!(command, FI_ENABLE | FI_REFRESH), FI_ENOSYS)
    }

    fn close(region: *mut fid) -> c_int {
        if let (domain, Some(key)) = Registered::own(region) {
            domain.control(|domain| domain.deregister(*key))?;
        }
        Registered::free(region);
        Ok(())
    }
}
