//! The libfabric provider `transom`. The script `install` builds it into a folder. With that folder in
//! `FI_PROVIDER_PATH`, `fi_info -p transom` shows it, and `fi_info -e` its settings.
//!
//! Each part uses only those above it.
//!
//! | Part | Job |
//! |---|---|
//! | `abi`, `library`, `settings` | libfabric's records, the few of its functions that are called from here, and its variables |
//! | `address`, `buffers`, `request` | how an endpoint is named, and what the program passes with an operation |
//! | `resources` | queues, counters, address vectors and memory regions |
//! | `network` | peers on other hosts, through another provider |
//! | `endpoint` | operations as calls on a [`transom_linux::Endpoint`] or the network, and their ends as completions |
//! | `domain` | all that one lock covers, its sleepers and its background thread |
//! | `calls`, `info` | the C entry points, one file for each kind of object |

#![allow(unsafe_code)]

mod abi;
mod address;
mod buffers;
mod calls;
mod domain;
mod endpoint;
mod error;
mod info;
mod library;
mod limits;
mod network;
mod request;
mod resources;
mod settings;

use library::PROVIDER;

/// What libfabric calls once it has loaded the provider.
#[unsafe(no_mangle)]
extern "C" fn fi_prov_ini() -> *mut abi::fi_provider {
    let Some(version) = library::attach() else { return std::ptr::null_mut() };
    settings::read();
    // SAFETY: libfabric loads providers under a lock, and does not have the record yet.
    unsafe {
        // It skips a provider that is older than its caller. Within 2.x it only appends to records.
        PROVIDER.fi_version = version.min(abi::version(2, u16::MAX));
        PROVIDER.getinfo = Some(info::getinfo);
        PROVIDER.fabric = Some(calls::open_fabric);
        PROVIDER.cleanup = Some(domain::stop_all);
    }
    &raw mut PROVIDER
}
