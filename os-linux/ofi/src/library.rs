//! The libfabric that has loaded the provider: its functions, its log and its settings. They are
//! looked up at run time, so one build serves every version and needs none.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fmt::Display;
use std::panic::Location;
use std::ptr::null_mut;
use std::sync::OnceLock;

use crate::abi::*;

/// The name of the provider, its fabric and its domain.
pub const NAME: &CStr = c"transom";

/// libfabric writes to this record.
pub static mut PROVIDER: fi_provider = fi_provider {
    version: version(0, 1),
    fi_version: 0,
    context: fi_context { internal: [null_mut(); 4] },
    name: NAME.as_ptr(),
    getinfo: None,
    fabric: None,
    cleanup: None,
};

type Provider = *const fi_provider;
type Text = *const c_char;
type Info = *mut fi_info;

pub struct Library {
    pub version: u32,
    pub getinfo: unsafe extern "C" fn(u32, Text, Text, u64, *const fi_info, *mut Info) -> c_int,
    pub freeinfo: unsafe extern "C" fn(Info),
    pub fabric:
        unsafe extern "C" fn(*mut fi_fabric_attr, *mut *mut fid_fabric, *mut c_void) -> c_int,
    strerror: extern "C" fn(c_int) -> Text,
    dupinfo: unsafe extern "C" fn(*const fi_info) -> Info,
    define: unsafe extern "C" fn(Provider, Text, fi_param_type, Text, ...) -> c_int,
    get: unsafe extern "C" fn(Provider, Text, *mut c_void) -> c_int,
    log_enabled: unsafe extern "C" fn(Provider, fi_log_level, fi_log_subsys) -> c_int,
    log: unsafe extern "C" fn(Provider, fi_log_level, fi_log_subsys, Text, c_int, Text, ...),
}

static LIBRARY: OnceLock<Library> = OnceLock::new();

pub fn library() -> &'static Library {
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

/// Finds libfabric, and returns its version.
pub fn attach() -> Option<u32> {
    // SAFETY: the types are those in libfabric's headers.
    let found = unsafe {
        Library {
            version: find::<extern "C" fn() -> u32>(c"fi_version")?(),
            getinfo: find(c"fi_getinfo")?,
            freeinfo: find(c"fi_freeinfo")?,
            fabric: find(c"fi_fabric")?,
            strerror: find(c"fi_strerror")?,
            dupinfo: find(c"fi_dupinfo")?,
            define: find(c"fi_param_define")?,
            get: find(c"fi_param_get")?,
            log_enabled: find(c"fi_log_enabled")?,
            log: find(c"fi_log")?,
        }
    };
    Some(LIBRARY.get_or_init(|| found).version)
}

/// Defines a setting, and reads it.
///
/// # Safety
/// `T` is the C type for `kind`, and `help` has no `%`.
pub unsafe fn setting<T>(name: &CStr, kind: fi_param_type, mut value: T, help: &CStr) -> T {
    // SAFETY: the caller vouches for both.
    unsafe {
        (library().define)(&raw const PROVIDER, name.as_ptr(), kind, help.as_ptr());
        (library().get)(&raw const PROVIDER, name.as_ptr(), (&raw mut value).cast());
    }
    value
}

/// A zeroed record with all its attributes, as large as this libfabric has them. Null without memory.
pub fn new_info() -> Info {
    // SAFETY: null is how `fi_allocinfo` calls it.
    unsafe { (library().dupinfo)(std::ptr::null()) }
}

/// libfabric's words for a positive code.
pub fn describe(code: c_int) -> String {
    // SAFETY: it returns a string for any number.
    unsafe { CStr::from_ptr((library().strerror)(code)) }.to_string_lossy().into()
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
