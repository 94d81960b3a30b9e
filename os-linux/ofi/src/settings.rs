//! The `FI_TRANSOM_` variables, and the notices that name them.

use std::ffi::{CStr, CString, c_char, c_int};
use std::fmt::Display;
use std::io::Write;
use std::sync::{Once, OnceLock};
use std::time::Duration;

use crate::abi::*;
use crate::library::setting;
use crate::limits::{INJECT_SIZE, MAX_ENTRIES, MAX_OPEN, MAX_PEERS, MAX_REGIONS};

/// The most that Transom can store.
const MAX_UNEXPECTED: usize = if usize::BITS > 32 { 3 << 30 } else { 1 << 29 };

pub struct Settings {
    pub remote_comm: bool,
    pub peer_copy: bool,
    pub shared_memory: bool,
    pub report: bool,
    pub max_peers: usize,
    pub max_open: usize,
    pub unexpected: usize,
    pub eager_limit: usize,
    pub folder: Option<String>,
    pub network: Option<CString>,
    pub interface: Option<CString>,
    pub bulk_limit: usize,
    pub timeout: Duration,
}

static SETTINGS: OnceLock<Settings> = OnceLock::new();

#[inline]
pub fn settings() -> &'static Settings {
    SETTINGS.get().expect("libfabric has called fi_prov_ini")
}

fn flag(name: &CStr, default: bool, help: &CStr) -> bool {
    // SAFETY: libfabric's booleans are ints.
    unsafe { setting(name, FI_PARAM_BOOL, c_int::from(default), help) != 0 }
}

fn size(name: &CStr, default: usize, help: &CStr) -> usize {
    // SAFETY: a `size_t` is a `usize`.
    unsafe { setting(name, FI_PARAM_SIZE_T, default, help) }
}

/// `None` if it is empty.
fn text(name: &CStr, default: &CStr, help: &CStr) -> Option<CString> {
    // SAFETY: libfabric replaces the pointer with one into the environment.
    let value = unsafe {
        CStr::from_ptr(setting::<*const c_char>(name, FI_PARAM_STRING, default.as_ptr(), help))
    };
    (!value.is_empty()).then(|| value.into())
}

pub fn read() {
    let folder = text(c"folder", c"/dev/shm", c"Where other network namespaces find this host's sockets, or empty for nowhere (default: /dev/shm)");
    let timeout = size(c"timeout", 30, c"Seconds of silence after which a peer on the network counts as dead, or 0 for never (default: 30)");
    let eager_limit = size(
        c"eager_limit",
        INJECT_SIZE,
        c"The longest send that completes before it is received (default and least: 8192)",
    );
    let max_open = size(
        c"max_open",
        MAX_OPEN,
        c"Open operations in each direction (default and most: 2000000)",
    );
    let _ = SETTINGS.set(Settings {
        remote_comm: flag(c"remote_comm", false, c"Claim FI_REMOTE_COMM without a network, as Open MPI demands (default: no)"),
        peer_copy: flag(c"peer_copy", true, c"Allow process_vm_readv (default: yes)"),
        shared_memory: flag(c"shared_memory", true, c"Whether peers on this host stay off the network (default: yes)"),
        report: flag(c"report", false, c"Print each endpoint's traffic when it closes (default: no)"),
        max_peers: size(c"max_peers", MAX_PEERS, c"Peers of one endpoint (default and most: 16384)"),
        max_open: max_open.clamp(1, MAX_OPEN),
        unexpected: size(c"unexpected", MAX_UNEXPECTED, c"Bytes for one endpoint's unexpected messages (default and most: 3 GiB)"),
        eager_limit: eager_limit.max(INJECT_SIZE),
        folder: folder.map(|folder| folder.to_string_lossy().into()),
        network: text(c"network", c"", c"The provider that reaches other hosts, such as tcp (default: none)"),
        interface: text(c"interface", c"", c"That provider's domain, such as eth0 (default: its first)"),
        bulk_limit: size(c"bulk_limit", 64 << 20, c"The longest tagged transfer on the network, or 0 to copy all through packets (default: 64 MiB)"),
        timeout: if timeout == 0 { Duration::MAX } else { Duration::from_secs(timeout as u64) },
    });
}

/// Writes to standard error, for a program that would hang or fail without a message of its own.
#[cold]
pub fn announce(text: impl Display) {
    let _no_cancel = transom_linux::NoCancel::enter();
    // One write, so that the lines of several ranks do not mix.
    let _ = std::io::stderr().write_all(format!("transom: {text}\n").as_bytes());
}

/// A limit that a program can run into.
#[derive(Clone, Copy)]
pub enum Cap {
    Open,
    Unexpected,
    Peers,
    Descriptors,
    Regions,
    Queue,
}

impl Cap {
    /// Names the limit, the first time that this process hits it.
    #[cold]
    pub fn hit(self) {
        static TOLD: [Once; Cap::Queue as usize + 1] = [const { Once::new() }; _];
        let Settings { max_open, unexpected, max_peers, .. } = settings();
        TOLD[self as usize].call_once(|| match self {
            Self::Open => announce(format_args!(
                "FI_TRANSOM_MAX_OPEN is {max_open}, so further operations wait until some complete"
            )),
            Self::Unexpected => announce(format_args!(
                "FI_TRANSOM_UNEXPECTED is {unexpected}, so senders wait until messages are received"
            )),
            Self::Peers => announce(format_args!(
                "FI_TRANSOM_MAX_PEERS is {max_peers}, so further peers are refused"
            )),
            Self::Descriptors => announce("`ulimit -n` leaves no descriptor for another peer"),
            Self::Regions => announce(format_args!(
                "a domain has {MAX_REGIONS} memory regions that peers can access, so further ones are refused"
            )),
            Self::Queue => announce(format_args!(
                "a completion queue has {MAX_ENTRIES} entries, so further operations wait until it is read"
            )),
        });
    }
}

/// Whether an endpoint's unexpected messages leave no room for another.
pub fn lacks_room(transom: &transom_linux::Endpoint) -> bool {
    transom.reserve_left() < settings().eager_limit.min(settings().unexpected / 2) + 256
}
