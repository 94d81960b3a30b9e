//! The libfabric provider `transom`. `docs/mpi.md` says how to use it.
//!
//! | Part | Job |
//! |---|---|
//! | `abi`, `library` | libfabric's records, and the few of its functions that are called from here |
//! | `info`, `address` | what the provider offers, and how an endpoint is named |
//! | `calls` | the C entry points, one file for each kind of object |
//! | `domain` | all that one lock covers: queues, counters, address vectors, regions and sleepers |
//! | `endpoint` | operations as calls on a [`transom_linux::Endpoint`], and its events as completions |

#![allow(unsafe_code)]

mod abi;
mod address;
mod calls;
mod domain;
mod endpoint;
mod error;
mod info;
mod library;

use std::ffi::CStr;
use std::ptr::null_mut;

use abi::{fi_context, fi_provider};

/// The name of the provider, its fabric and its domain.
const NAME: &CStr = c"transom";

/// libfabric writes to this record.
static mut PROVIDER: fi_provider = fi_provider {
    version: abi::version(0, 1),
    fi_version: 0,
    context: fi_context { internal: [null_mut(); 4] },
    name: NAME.as_ptr(),
    getinfo: Some(info::getinfo),
    fabric: Some(calls::open_fabric),
    cleanup: None,
};

/// What libfabric calls once it has loaded the provider.
#[unsafe(no_mangle)]
extern "C" fn fi_prov_ini() -> *mut fi_provider {
    let Some(version) = library::attach() else { return null_mut() };
    // libfabric skips a provider that is older than its caller. Within 2.x it only appends to records.
    // SAFETY: libfabric loads providers under a lock, and does not have the record yet.
    unsafe { PROVIDER.fi_version = version.min(abi::version(2, u16::MAX)) };
    &raw mut PROVIDER
}
