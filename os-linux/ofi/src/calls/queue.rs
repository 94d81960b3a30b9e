//! Completion queues.

use std::ffi::c_int;
use std::ptr::null_mut;

use super::handles::{Domain, OwnQueue as Own, Queue};
use super::import::owners;
use super::object::{closing, head, table};
use super::support::{In, Out, give_wait_object, strerror, unsupported};
use crate::abi::*;
use crate::error::{Code, Result, require};
use crate::resources::{self, Entry, Room, Source, Waiter};
type Cq = *mut fid_cq;

pub static BASE: fi_ops = fi_ops { control: Some(control), ..closing(close) };
static OPS: fi_ops_cq = fi_ops_cq {
    size: size_of::<fi_ops_cq>(),
    read: Some(read),
    readfrom: Some(readfrom),
    readerr: Some(readerr),
    sread: Some(sread),
    sreadfrom: Some(sreadfrom),
    signal: Some(signal),
    strerror: Some(strerror),
};

/// For a queue whose entries go to another provider's. A read only makes progress.
static PEER_OPS: fi_ops_cq = fi_ops_cq {
    read: Some(hand_over),
    readfrom: unsupported(),
    readerr: unsupported(),
    sread: unsupported(),
    sreadfrom: unsupported(),
    ..OPS
};

impl Own {
    /// # Safety
    /// The room is valid, and has entries of this queue's format.
    #[inline(always)]
    unsafe fn read(&self, room: Room) -> Result<usize> {
        // SAFETY: the caller vouches for the room.
        unsafe {
            self.place.domain.with(
                #[inline(always)]
                |domain| domain.read(self.place.index, room),
            )
        }
    }

    /// # Safety
    /// As for [`read`](Self::read).
    unsafe fn wait(&self, room: Room, timeout: c_int) -> Result<usize> {
        let source = (Source::Queue(self.place.index), &*self.waiter);
        // SAFETY: the caller vouches for the room.
        let taken = unsafe {
            self.place.domain.block(source, timeout, |domain| {
                Some(domain.read(self.place.index, room))
                    .filter(|taken| *taken != Err(Code(FI_EAGAIN)))
            })
        };
        taken?.unwrap_or(Err(Code(FI_EAGAIN)))
    }
}

entries! {
    pub fn open(domain: *mut fid_domain, attr: *mut fi_cq_attr, to: *mut Cq, context: Out) -> c_int {
        let attr = attr.as_ref().ok_or(Code(FI_EINVAL))?;
        require(attr.flags & !(FI_AFFINITY | FI_PEER) == 0, FI_EBADFLAGS)?;
        require(attr.format <= FI_CQ_FORMAT_TAGGED, FI_EINVAL)?;
        let waiter = Waiter::new(attr.wait_obj)?;
        let owner = (attr.flags & FI_PEER != 0).then(|| owners(context)).transpose()?;
        let queue = resources::Queue::new(attr.format, waiter.clone(), owner);
        let place = Domain::own(domain).add(|domain| domain.resources.queues.insert(queue));
        let ops = table(if owner.is_some() { &PEER_OPS } else { &OPS });
        let record = fid_cq { fid: head(FI_CLASS_CQ, context, &BASE), ops };
        Queue::give(record, Own { place, waiter, api: Domain::own(domain).api }, to);
        Ok(())
    }

    fn close(cq: *mut fid) -> c_int {
        Queue::own(cq).place.control(|domain, index| domain.close_source(Source::Queue(index)))?;
        Queue::free(cq);
        Ok(())
    }

    fn control(cq: *mut fid, command: c_int, to: Out) -> c_int {
        give_wait_object(Queue::own(cq).waiter.fd(), command, to)
    }

    fn read(cq: Cq, entries: Out, count: usize) {
        Queue::own(cq).read(Room { entries, sources: null_mut(), count })
    }

    fn hand_over(cq: Cq, _: Out, _: usize) {
        Queue::own(cq).place.with(|domain, index| {
            domain.progress(Source::Queue(index), false);
            domain.resources.queues[index].hand_over();
        });
        Err::<(), _>(Code(FI_EAGAIN))
    }

    fn readfrom(cq: Cq, entries: Out, count: usize, sources: *mut fi_addr_t) {
        Queue::own(cq).read(Room { entries, sources, count })
    }

    // The condition is only a hint.
    fn sread(cq: Cq, entries: Out, count: usize, _: In, timeout: c_int) {
        Queue::own(cq).wait(Room { entries, sources: null_mut(), count }, timeout)
    }

    fn sreadfrom(cq: Cq, entries: Out, count: usize, sources: *mut fi_addr_t, _: In, timeout: c_int) {
        Queue::own(cq).wait(Room { entries, sources, count }, timeout)
    }

    fn readerr(cq: Cq, to: *mut fi_cq_err_entry, _: u64) {
        let entry = Queue::own(cq).place.with(|it, index| it.read_error(index));
        let Entry { fields, source, error, overflow } = entry.ok_or(Code(FI_EAGAIN))?;
        to.cast::<fi_cq_tagged_entry>().write(fields);
        ((*to).olen, (*to).err, (*to).prov_errno) = (overflow, error, error);
        // The program's record is that of the version that it has asked for.
        let api = Queue::own(cq).api;
        // There is no error data. Before 1.5 the record ended here, and could lend no room for it.
        if api < version(1, 5) || std::mem::take(&mut (*to).err_data_size) == 0 {
            (*to).err_data = null_mut();
        }
        if api >= version(1, 20) {
            (*to.cast::<fi_cq_err_entry_2>()).src_addr = source;
        }
        Ok(1usize)
    }

    fn signal(cq: Cq) -> c_int {
        Queue::own(cq).waiter.signal();
        Ok(())
    }
}
