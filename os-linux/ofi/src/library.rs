//! The libfabric that has loaded the provider: its allocator for info records, its log and its
//! settings. They are looked up at run time, so one build serves every version and needs none.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fmt::Display;
use std::panic::Location;
use std::sync::OnceLock;

use crate::PROVIDER;
use crate::abi::*;
use crate::endpoint::INJECT_SIZE;

type Provider = *const fi_provider;
type Text = *const c_char;

struct Library {
    dupinfo: unsafe extern "C" fn(*const fi_info) -> *mut fi_info,
    log_enabled: unsafe extern "C" fn(Provider, fi_log_level, fi_log_subsys) -> c_int,
    log: unsafe extern "C" fn(Provider, fi_log_level, fi_log_subsys, Text, c_int, Text, ...),
    settings: Settings,
}

/// The `FI_TRANSOM_` variables.
pub struct Settings {
    pub remote_comm: bool,
    pub peer_copy: bool,
    pub report: bool,
    pub max_peers: usize,
    pub unexpected: usize,
    pub eager_limit: usize,
}

static LIBRARY: OnceLock<Library> = OnceLock::new();

fn library() -> &'static Library {
    LIBRARY.get().expect("libfabric has called fi_prov_ini")
}

/// # Safety
/// `F` is the function's type.
unsafe fn find<F>(name: &CStr) -> Option<F> {
    // SAFETY: nothing is loaded. If libfabric is part of the program, the null handle searches that.
    // Otherwise it stays loaded, since it is our caller.
    unsafe {
        let handle = libc::dlopen(c"libfabric.so.1".as_ptr(), libc::RTLD_NOW | libc::RTLD_NOLOAD);
        let function = libc::dlsym(handle, name.as_ptr());
        if !handle.is_null() {
            libc::dlclose(handle);
        }
        (!function.is_null()).then(|| std::mem::transmute_copy(&function))
    }
}

/// Defines a setting, and reads it.
///
/// # Safety
/// `T` is the C type for `kind`.
unsafe fn setting<T>(name: &CStr, kind: fi_param_type, mut value: T, help: &CStr) -> Option<T> {
    type Define = unsafe extern "C" fn(Provider, Text, fi_param_type, Text, ...) -> c_int;
    type Get = unsafe extern "C" fn(Provider, Text, *mut c_void) -> c_int;
    // SAFETY: the types are those in fi_prov.h, and no help text has a `%`.
    unsafe {
        find::<Define>(c"fi_param_define")?(
            &raw const PROVIDER,
            name.as_ptr(),
            kind,
            help.as_ptr(),
        );
        find::<Get>(c"fi_param_get")?(&raw const PROVIDER, name.as_ptr(), (&raw mut value).cast());
    }
    Some(value)
}

fn read_settings() -> Option<Settings> {
    // SAFETY: libfabric's booleans are ints.
    let flag =
        |name, on: c_int, help| Some(unsafe { setting(name, FI_PARAM_BOOL, on, help) }? != 0);
    // SAFETY: a `size_t` is a `usize`.
    let size = |name, value: usize, help| unsafe { setting(name, FI_PARAM_SIZE_T, value, help) };
    Some(Settings {
        remote_comm: flag(
            c"remote_comm",
            0,
            c"Claim FI_REMOTE_COMM, as Open MPI demands. Other hosts stay out of reach (default: no)",
        )?,
        peer_copy: flag(c"peer_copy", 1, c"Allow process_vm_readv (default: yes)")?,
        report: flag(c"report", 0, c"Print each endpoint's traffic when it closes (default: no)")?,
        max_peers: size(c"max_peers", 1024, c"Peers of one endpoint, up to 16384 (default: 1024)")?,
        eager_limit: size(
            c"eager_limit",
            INJECT_SIZE,
            c"The longest send that completes before it is received (default and least: 8192)",
        )?
        .max(INJECT_SIZE),
        unexpected: size(
            c"unexpected",
            1 << 29,
            c"Bytes for one endpoint's unexpected messages (default and most: 536870912)",
        )?,
    })
}

/// Finds libfabric, and returns its version.
pub fn attach() -> Option<u32> {
    let settings = read_settings()?;
    // SAFETY: the types are those in fabric.h and fi_log.h.
    unsafe {
        let (log_enabled, log) = (find(c"fi_log_enabled")?, find(c"fi_log")?);
        let _ = LIBRARY.set(Library { dupinfo: find(c"fi_dupinfo")?, log_enabled, log, settings });
        Some(find::<extern "C" fn() -> u32>(c"fi_version")?())
    }
}

pub fn settings() -> &'static Settings {
    &library().settings
}

/// A zeroed record with all its attributes, as large as this libfabric has them. Null without memory.
pub fn new_info() -> *mut fi_info {
    // SAFETY: null is how `fi_allocinfo` calls it.
    unsafe { (library().dupinfo)(std::ptr::null()) }
}

/// Writes to the log that `FI_LOG_LEVEL` turns on.
#[cold]
#[track_caller]
pub fn log(level: fi_log_level, text: impl Display) {
    let _no_cancel = transom_linux::NoCancel::enter();
    let (Library { log_enabled, log, .. }, place) = (library(), Location::caller());
    let (file, line) = (place.file_as_c_str().as_ptr(), place.line() as c_int);
    // SAFETY: the format takes one string.
    unsafe {
        if log_enabled(&raw const PROVIDER, level, FI_LOG_CORE) != 0 {
            let text = CString::new(text.to_string()).unwrap_or_default();
            log(
                &raw const PROVIDER,
                level,
                FI_LOG_CORE,
                file,
                line,
                c"%s\n".as_ptr(),
                text.as_ptr(),
            );
        }
    }
}
