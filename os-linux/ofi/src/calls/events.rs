//! Event queues. They hold what the program writes: the provider has no asynchronous control calls.

use std::collections::VecDeque;
use std::ffi::c_int;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::handles::{Fabric, Users};
use super::object::{Object, closing, head, table};
use super::support::{In, Out, give_wait_object, strerror};
use crate::abi::*;
use crate::error::{Code, Result, require};
use crate::resources::Bell;

type List = VecDeque<(u32, Vec<u8>)>;

pub struct Own {
    list: Mutex<List>,
    written: Condvar,
    /// Rings for as long as the list has anything.
    bell: Option<Bell>,
    _fabric: Users,
}

pub type Events = Object<fid_eq, Own>;
type Eq = *mut fid_eq;

pub static BASE: fi_ops = fi_ops { control: Some(control), ..closing(close) };
static OPS: fi_ops_eq = fi_ops_eq {
    size: size_of::<fi_ops_eq>(),
    read: Some(read),
    readerr: Some(readerr),
    write: Some(write),
    sread: Some(sread),
    strerror: Some(strerror),
};

impl Own {
    fn lock(&self) -> MutexGuard<'_, List> {
        self.list.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_empty(&self) -> bool {
        self.lock().is_empty()
    }

    /// # Safety
    /// As for `fi_eq_sread`.
    unsafe fn take(&self, to: (*mut u32, Out, usize), timeout: c_int, flags: u64) -> Result<usize> {
        let timeout = u64::try_from(timeout).map_or(Duration::MAX, Duration::from_millis);
        let waited = self.written.wait_timeout_while(self.lock(), timeout, |list| list.is_empty());
        let (mut list, _) = waited.unwrap_or_else(PoisonError::into_inner);
        let ((event, bytes), (kind, buffer, room)) = (list.front().ok_or(Code(FI_EAGAIN))?, to);
        let len = bytes.len();
        require(len <= room, FI_ETOOSMALL)?;
        // SAFETY: the caller vouches for both.
        unsafe {
            kind.write(*event);
            buffer.copy_from(bytes.as_ptr().cast(), len);
        }
        if flags & FI_PEEK == 0 {
            list.pop_front();
            self.bell.as_ref().filter(|_| list.is_empty()).inspect(|bell| bell.silence());
        }
        Ok(len)
    }
}

entries! {
    pub fn open(fabric: *mut fid_fabric, attr: *mut fi_eq_attr, to: *mut Eq, context: Out) -> c_int {
        let attr = attr.as_ref().ok_or(Code(FI_EINVAL))?;
        require(attr.flags & !(FI_WRITE | FI_AFFINITY) == 0, FI_EBADFLAGS)?;
        let bell = match attr.wait_obj {
            FI_WAIT_NONE | FI_WAIT_YIELD => None,
            FI_WAIT_UNSPEC | FI_WAIT_FD => Some(Bell::new()?),
            _ => return Err(Code(FI_ENOSYS)),
        };
        let _fabric = Fabric::own(fabric).clone();
        let own = Own { list: Mutex::default(), written: Condvar::new(), bell, _fabric };
        Events::give(fid_eq { fid: head(FI_CLASS_EQ, context, &BASE), ops: table(&OPS) }, own, to);
        Ok(())
    }

    fn close(eq: *mut fid) -> c_int {
        Events::free(eq);
        Ok(())
    }

    fn control(eq: *mut fid, command: c_int, to: Out) -> c_int {
        let fd = Events::own(eq).bell.as_ref().map(|bell| bell.as_fd().as_raw_fd());
        give_wait_object(fd, command, to)
    }

    fn read(eq: Eq, event: *mut u32, buffer: Out, len: usize, flags: u64) {
        Events::own(eq).take((event, buffer, len), 0, flags)
    }

    fn sread(eq: Eq, event: *mut u32, buffer: Out, len: usize, timeout: c_int, flags: u64) {
        Events::own(eq).take((event, buffer, len), timeout, flags)
    }

    fn readerr(_: Eq, _: *mut fi_eq_err_entry, _: u64) {
        Err::<(), _>(Code(FI_EAGAIN))
    }

    fn write(eq: Eq, event: u32, buffer: In, len: usize, _: u64) {
        let own = Events::own(eq);
        let bytes: &[u8] =
            if len == 0 { &[] } else { std::slice::from_raw_parts(buffer.cast(), len) };
        let mut list = own.lock();
        list.push_back((event, bytes.to_vec()));
        own.bell.as_ref().inspect(|bell| bell.ring());
        own.written.notify_all();
        Ok(len)
    }
}
