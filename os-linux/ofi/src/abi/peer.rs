//! The records by which another provider makes this one its peer (`fi_peer(3)`).
//!
//! These are libfabric 2's, of which Debian's headers have only an earlier draft. The test under
//! `lnx` holds them to the real ones.

#![allow(non_camel_case_types)]

use libc::{c_int, c_void, iovec};

use super::generated::{fi_addr_t, fi_cq_err_entry, fi_ops_av, fid, fid_av, fid_ep};

/// Both `fi_peer_cq_context` and `fi_peer_srx_context`.
#[repr(C)]
pub struct fi_peer_context<T> {
    pub size: usize,
    pub object: *mut T,
}

#[repr(C)]
pub struct fid_peer_cq {
    pub fid: fid,
    pub owner_ops: *const fi_ops_cq_owner,
}

#[repr(C)]
pub struct fi_ops_cq_owner {
    pub size: usize,
    /// Context, flags, length, buffer, data, tag and source.
    pub write: unsafe extern "C" fn(
        *mut fid_peer_cq,
        *mut c_void,
        u64,
        usize,
        *mut c_void,
        u64,
        u64,
        fi_addr_t,
    ) -> isize,
    pub writeerr: unsafe extern "C" fn(*mut fid_peer_cq, *const fi_cq_err_entry_2) -> isize,
}

/// An error entry as it is from 1.20 on.
#[repr(C)]
pub struct fi_cq_err_entry_2 {
    pub entry: fi_cq_err_entry,
    pub src_addr: fi_addr_t,
}

/// An entry of the owner's. Before 2.3, two pointers come before its [`fi_peer_rx_entry`].
pub type RxEntry = *mut c_void;

#[repr(C)]
pub struct fi_peer_rx_entry {
    pub srx: *mut fid_peer_srx,
    pub addr: fi_addr_t,
    pub msg_size: usize,
    pub tag: u64,
    pub cq_data: u64,
    pub flags: u64,
    pub context: *mut c_void,
    pub count: usize,
    pub desc: *mut *mut c_void,
    pub peer_context: *mut c_void,
    pub owner_context: *mut c_void,
    pub iov: *mut iovec,
}

#[repr(C)]
pub struct fi_peer_match_attr {
    pub addr: fi_addr_t,
    pub msg_size: usize,
    pub tag: u64,
}

type Get = unsafe extern "C" fn(*mut fid_peer_srx, *mut fi_peer_match_attr, *mut RxEntry) -> c_int;
type Use = unsafe extern "C" fn(RxEntry) -> c_int;

#[repr(C)]
pub struct fi_ops_srx_owner {
    pub size: usize,
    pub get_msg: Get,
    pub get_tag: Get,
    pub queue_msg: Use,
    pub queue_tag: Use,
    pub foreach_unspec_addr:
        unsafe extern "C" fn(*mut fid_peer_srx, unsafe extern "C" fn(RxEntry) -> fi_addr_t),
    pub free_entry: unsafe extern "C" fn(RxEntry),
}

#[repr(C)]
pub struct fi_ops_srx_peer {
    pub size: usize,
    pub start_msg: Use,
    pub start_tag: Use,
    pub discard_msg: Use,
    pub discard_tag: Use,
}

#[repr(C)]
pub struct fid_peer_srx {
    pub ep_fid: fid_ep,
    pub owner_ops: *const fi_ops_srx_owner,
    pub peer_ops: *const fi_ops_srx_peer,
}

type AuthKey = unsafe extern "C" fn(*mut fid_av) -> c_int;

/// An address vector's table as it is from 1.22 on.
#[repr(C)]
pub struct fi_ops_av_2 {
    pub ops: fi_ops_av,
    pub insert_auth_key: Option<AuthKey>,
    pub lookup_auth_key: Option<AuthKey>,
    pub set_user_id: unsafe extern "C" fn(*mut fid_av, fi_addr_t, fi_addr_t, u64) -> c_int,
}
