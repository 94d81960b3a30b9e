//! Who a peer is, and a program's own test of that.

use std::ffi::c_void;

use transom_linux::{self as linux, NoCancel};

#[repr(C)]
pub struct Credentials {
    pub uid: u32,
    pub gid: u32,
    pub pid: u32,
    pub reserved: [u32; 5],
}

impl From<Option<linux::Credentials>> for Credentials {
    fn from(who: Option<linux::Credentials>) -> Self {
        Self {
            uid: who.map_or(u32::MAX, |who| who.uid),
            gid: who.map_or(u32::MAX, |who| who.gid),
            pid: who.and_then(|who| who.pid).unwrap_or(u32::MAX),
            reserved: [0; 5],
        }
    }
}

pub type Allow = Option<unsafe extern "C" fn(*const Credentials, *mut c_void) -> bool>;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Admission {
    pub allow: Allow,
    pub context: *mut c_void,
}

// SAFETY: the header says that any thread which uses the endpoint may make the call.
unsafe impl Send for Admission {}
// SAFETY: as above.
unsafe impl Sync for Admission {}

impl Admission {
    pub fn allows(&self, who: &linux::Credentials) -> bool {
        let _no_cancel = NoCancel::enter();
        // SAFETY: the C caller has vouched for the function and its context.
        self.allow.is_some_and(|allow| unsafe { allow(&Some(*who).into(), self.context) })
    }
}
