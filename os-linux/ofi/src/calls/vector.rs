//! Address vectors.

use std::ffi::{c_char, c_int};

use super::handles::{Domain, Vector};
use super::import;
use super::object::{closing, head, table};
use super::support::{In, Out, give, give_text, text, unsupported};
use crate::abi::*;
use crate::address::{self, Address, BadAddress};
use crate::error::{Code, Result, require};

use crate::resources;
type Av = *mut fid_av;

pub static BASE: fi_ops = closing(close);
static OPS: fi_ops_av_2 = fi_ops_av_2 {
    ops: fi_ops_av {
        size: size_of::<fi_ops_av_2>(),
        insert: Some(insert),
        insertsvc: Some(insertsvc),
        insertsym: unsupported(),
        remove: Some(remove),
        lookup: Some(lookup),
        straddr: Some(straddr),
        av_set: unsupported(),
    },
    insert_auth_key: unsupported(),
    lookup_auth_key: unsupported(),
    set_user_id,
};

/// Tells the owners of the vector's endpoints that it knows new sources.
///
/// # Safety
/// The vector is open.
unsafe fn tell_owners(av: Av) {
    // SAFETY: the caller vouches for it, and an owner's context outlasts its endpoint.
    unsafe {
        let contexts: Vec<_> = Vector::own(av).control(|domain, index| {
            let bound = domain.resources.vectors[index].endpoints.iter();
            bound.filter_map(|&endpoint| domain.endpoints[endpoint].imported()).collect()
        });
        contexts.into_iter().for_each(|context| import::renumber(context));
    }
}

fn tell_endpoints(domain: &mut crate::domain::Domain, index: usize, removed: Option<fi_addr_t>) {
    let bound = &domain.resources.vectors[index].endpoints;
    bound.iter().for_each(|&endpoint| domain.endpoints[endpoint].renumber(removed));
}

/// Returns how many were good.
///
/// # Safety
/// As for `fi_av_insert`.
unsafe fn insert_all(
    av: Av,
    addresses: impl Iterator<Item = Result<Address, BadAddress>>,
    (addrs, flags, errors): (*mut fi_addr_t, u64, Out),
) -> Result<usize> {
    require(flags & !(FI_MORE | FI_SYNC_ERR | FI_AV_USER_ID) == 0, FI_EBADFLAGS)?;
    require(flags & FI_SYNC_ERR == 0 || !errors.is_null(), FI_EINVAL)?;
    let mut inserted = 0;
    for (at, address) in addresses.enumerate() {
        let address = address.and_then(Address::reachable).map_err(Code::from);
        let address = address.and_then(|it| require(!it.name().is_empty(), FI_EINVAL).and(Ok(it)));
        // SAFETY: the caller vouches for the vector, and for both arrays where they are used.
        unsafe {
            let addr = (!addrs.is_null()).then(|| addrs.add(at));
            // Without the flag, the array is only for results, and may be uninitialised.
            let user_id = addr.filter(|_| flags & FI_AV_USER_ID != 0).map(|id| id.read());
            let result = address.map(|address| {
                Vector::own(av).control(|domain, index| {
                    tell_endpoints(domain, index, None);
                    domain.resources.vectors[index].insert(address, user_id)
                })
            });
            if let Some(addr) = addr {
                addr.write(result.unwrap_or(FI_ADDR_NOTAVAIL));
            }
            if flags & FI_SYNC_ERR != 0 {
                errors.cast::<c_int>().add(at).write(result.err().map_or(0, |code| code.0));
            }
            inserted += usize::from(result.is_ok());
        }
    }
    // SAFETY: the caller vouches for the vector.
    unsafe { tell_owners(av) };
    Ok(inserted)
}

unsafe extern "C" fn straddr(_: Av, addr: In, to: *mut c_char, len: *mut usize) -> *const c_char {
    // SAFETY: as for `fi_av_straddr`.
    unsafe {
        let text = match Address::read(addr, address::LEN) {
            Ok(address) => address.to_string(),
            Err(_) => address::text(addr, address::LEN).escape_debug().to_string(),
        };
        give_text(text.as_bytes(), to, len.replace(text.len() + 1));
    }
    to
}

entries! {
    pub fn open(domain: *mut fid_domain, attr: *mut fi_av_attr, to: *mut Av, context: Out) -> c_int {
        let attr = attr.as_mut().ok_or(Code(FI_EINVAL))?;
        require(attr.name.is_null() && attr.flags & (FI_EVENT | FI_READ) == 0, FI_ENOSYS)?;
        require(attr.flags & !(FI_SYMMETRIC | FI_AV_USER_ID) == 0, FI_EBADFLAGS)?;
        if attr.type_ == FI_AV_UNSPEC {
            attr.type_ = FI_AV_TABLE;
        }
        let vector = resources::Vector::new(attr.flags & FI_AV_USER_ID != 0);
        let place = Domain::own(domain).add(|domain| domain.resources.vectors.insert(vector));
        let record = fid_av { fid: head(FI_CLASS_AV, context, &BASE), ops: table(&OPS).cast() };
        Vector::give(record, place, to);
        Ok(())
    }

    fn close(av: *mut fid) -> c_int {
        Vector::own(av).control(|domain, index| domain.close_vector(index))?;
        Vector::free(av);
        Ok(())
    }

    fn insert(av: Av, first: In, count: usize, addrs: *mut fi_addr_t, flags: u64, errors: Out) -> c_int {
        let read = |at| Address::read(first.byte_add(at * address::LEN), address::LEN);
        insert_all(av, (0..count).map(read), (addrs, flags, errors))
    }

    fn insertsvc(av: Av, node: *const c_char, service: *const c_char, addr: *mut fi_addr_t,
                 flags: u64, errors: Out) -> c_int {
        let address = Address::resolve(text(node).as_deref(), text(service).as_deref());
        insert_all(av, [address].into_iter(), (addr, flags, errors))
    }

    fn remove(av: Av, addrs: *mut fi_addr_t, count: usize, flags: u64) -> c_int {
        require(flags == 0, FI_EBADFLAGS)?;
        Vector::own(av).control(|domain, index| {
            (0..count).map(|at| *addrs.add(at)).try_for_each(|addr| {
                let last = domain.resources.vectors[index].remove(addr)?;
                tell_endpoints(domain, index, last.then_some(addr));
                Ok(())
            })
        })
    }

    fn set_user_id(av: Av, addr: fi_addr_t, id: fi_addr_t, flags: u64) -> c_int {
        require(flags == 0, FI_EBADFLAGS)?;
        Vector::own(av).control(|domain, index| {
            tell_endpoints(domain, index, None);
            domain.resources.vectors[index].set_id(addr, id)
        })?;
        tell_owners(av);
        Ok(())
    }

    // Too little room is no error here.
    fn lookup(av: Av, addr: fi_addr_t, to: Out, len: *mut usize) -> c_int {
        Vector::own(av).control(|domain, index| {
            let address = domain.resources.vectors[index].address(addr)?;
            give(&address.to_bytes(), to, len).or(Ok(()))
        })
    }
}
