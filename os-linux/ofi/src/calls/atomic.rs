//! Atomics.

use std::ffi::c_int;

use super::handles::{Ep, ranges, transfer};
use super::support::{Descriptors, In, Out};
use crate::abi::*;
use crate::buffers::Buffers;
use crate::endpoint::AtomicStyle::{self, Compare, Fetch, Plain};
use crate::endpoint::{AtomicRequest, Endpoint};
use crate::error::{Code, Result};
use crate::request::{Target, Transmit};

pub static OPS: fi_ops_atomic = fi_ops_atomic {
    size: size_of::<fi_ops_atomic>(),
    write: Some(write),
    writev: Some(writev),
    writemsg: Some(writemsg),
    inject: Some(inject),
    readwrite: Some(fetch),
    readwritev: Some(fetchv),
    readwritemsg: Some(fetchmsg),
    compwrite: Some(compare),
    compwritev: Some(comparev),
    compwritemsg: Some(comparemsg),
    writevalid: Some(write_valid),
    readwritevalid: Some(fetch_valid),
    compwritevalid: Some(compare_valid),
};

/// Arrays of numbers, and how many arrays there are.
type List = (*const fi_ioc, usize);
const NONE: List = (std::ptr::null(), 0);

fn array(start: In, count: usize) -> fi_ioc {
    fi_ioc { addr: start.cast_mut(), count }
}

/// `lists` has the operands, the comparands and the room for results.
///
/// # Safety
/// The endpoint is open, and the lists are as for [`Buffers::list`].
unsafe fn run_on(
    ep: Ep,
    (style, datatype, op): (AtomicStyle, fi_datatype, fi_op),
    lists: [List; 3],
    (targets, count): (*const fi_rma_ioc, usize),
    how: impl FnOnce(&Endpoint) -> Result<Transmit>,
) -> Result {
    let request = AtomicRequest::new(style, datatype, op)?;
    let range = |it: &fi_rma_ioc| Target {
        address: it.addr,
        key: it.key,
        len: it.count.saturating_mul(request.size()),
    };
    let bytes = |array: &fi_ioc| (array.addr, array.count.saturating_mul(request.size()));
    // SAFETY: the caller vouches for all. A read has no operands, so their list may be anything.
    unsafe {
        let list = |(arrays, count): List| Buffers::list(arrays, count, bytes);
        let operands = if op == FI_ATOMIC_READ { NONE } else { lists[0] };
        let buffers = [list(operands)?, list(lists[1])?, list(lists[2])?];
        let ranges = ranges(targets, count, range)?;
        transfer(ep, |it, resources| it.atomic(resources, (how(it)?, &ranges), request, buffers))
    }
}

/// # Safety
/// As for [`run_on`].
unsafe fn run(
    ep: Ep,
    what: (AtomicStyle, fi_datatype, fi_op),
    lists: [List; 3],
    (addr, key): (u64, u64),
    how: impl FnOnce(&Endpoint) -> Result<Transmit>,
) -> Result {
    // SAFETY: the caller vouches for all.
    unsafe { run_on(ep, what, lists, (&fi_rma_ioc { addr, count: usize::MAX, key }, 1), how) }
}

/// # Safety
/// As for `fi_compare_atomicmsg`.
unsafe fn run_by(
    (ep, style): (Ep, AtomicStyle),
    message: *const fi_msg_atomic,
    [comparands, results]: [List; 2],
    flags: u64,
) -> Result {
    // SAFETY: the caller vouches for all.
    unsafe {
        let it = &*message;
        let lists = [(it.msg_iov, it.iov_count), comparands, results];
        // A single range is as long as the operands, whatever its count says.
        let only = (it.rma_iov_count == 1).then(|| fi_rma_ioc { count: usize::MAX, ..*it.rma_iov });
        let targets = (only.as_ref().map_or(it.rma_iov, std::ptr::from_ref), it.rma_iov_count);
        let how = |endpoint: &Endpoint| endpoint.with_flags((it.addr, it.context, it.data), flags);
        run_on(ep, (style, it.datatype, it.op), lists, targets, how)
    }
}

entries! {
    fn write(ep: Ep, operands: In, count: usize, _: Out, peer: u64, at: u64, key: u64,
             datatype: fi_datatype, op: fi_op, context: Out) {
        let how = |it: &Endpoint| Ok(it.plain(peer, context));
        run(ep, (Plain, datatype, op), [(&array(operands, count), 1), NONE, NONE], (at, key), how)
    }

    fn writev(ep: Ep, operands: *const fi_ioc, _: Descriptors, count: usize, peer: u64, at: u64,
              key: u64, datatype: fi_datatype, op: fi_op, context: Out) {
        let how = |it: &Endpoint| Ok(it.plain(peer, context));
        run(ep, (Plain, datatype, op), [(operands, count), NONE, NONE], (at, key), how)
    }

    fn writemsg(ep: Ep, message: *const fi_msg_atomic, flags: u64) {
        run_by((ep, Plain), message, [NONE, NONE], flags)
    }

    fn inject(ep: Ep, operands: In, count: usize, peer: u64, at: u64, key: u64,
              datatype: fi_datatype, op: fi_op) {
        let how = |_: &_| Ok(Transmit::inject(peer));
        run(ep, (Plain, datatype, op), [(&array(operands, count), 1), NONE, NONE], (at, key), how)
    }

    fn fetch(ep: Ep, operands: In, count: usize, _: Out, results: Out, _: Out, peer: u64, at: u64,
             key: u64, datatype: fi_datatype, op: fi_op, context: Out) {
        let [operands, results] = [operands, results].map(|start| array(start, count));
        let how = |it: &Endpoint| Ok(it.plain(peer, context));
        run(ep, (Fetch, datatype, op), [(&operands, 1), NONE, (&results, 1)], (at, key), how)
    }

    fn fetchv(ep: Ep, operands: *const fi_ioc, _: Descriptors, count: usize, results: *mut fi_ioc,
              _: Descriptors, result_count: usize, peer: u64, at: u64, key: u64,
              datatype: fi_datatype, op: fi_op, context: Out) {
        let how = |it: &Endpoint| Ok(it.plain(peer, context));
        run(ep, (Fetch, datatype, op), [(operands, count), NONE, (results, result_count)], (at, key), how)
    }

    fn fetchmsg(ep: Ep, message: *const fi_msg_atomic, results: *mut fi_ioc, _: Descriptors,
                result_count: usize, flags: u64) {
        run_by((ep, Fetch), message, [NONE, (results, result_count)], flags)
    }

    fn compare(ep: Ep, operands: In, count: usize, _: Out, comparands: In, _: Out, results: Out, _: Out,
               peer: u64, at: u64, key: u64, datatype: fi_datatype, op: fi_op, context: Out) {
        let arrays = [operands, comparands, results].map(|start| array(start, count));
        let lists = arrays.each_ref().map(|array| (&raw const *array, 1));
        run(ep, (Compare, datatype, op), lists, (at, key), |it| Ok(it.plain(peer, context)))
    }

    fn comparev(ep: Ep, operands: *const fi_ioc, _: Descriptors, count: usize,
                comparands: *const fi_ioc, _: Descriptors, comparand_count: usize,
                results: *mut fi_ioc, _: Descriptors, result_count: usize,
                peer: u64, at: u64, key: u64, datatype: fi_datatype, op: fi_op, context: Out) {
        let results = (results.cast_const(), result_count);
        let lists = [(operands, count), (comparands, comparand_count), results];
        run(ep, (Compare, datatype, op), lists, (at, key), |it| Ok(it.plain(peer, context)))
    }

    fn comparemsg(ep: Ep, message: *const fi_msg_atomic, comparands: *const fi_ioc, _: Descriptors,
                  comparand_count: usize, results: *mut fi_ioc, _: Descriptors, result_count: usize,
                  flags: u64) {
        run_by((ep, Compare), message, [(comparands, comparand_count), (results, result_count)], flags)
    }

    fn write_valid(_: Ep, datatype: fi_datatype, op: fi_op, count: *mut usize) -> c_int {
        AtomicRequest::new(Plain, datatype, op).map(|request| count.write(request.limit()))
    }

    fn fetch_valid(_: Ep, datatype: fi_datatype, op: fi_op, count: *mut usize) -> c_int {
        AtomicRequest::new(Fetch, datatype, op).map(|request| count.write(request.limit()))
    }

    fn compare_valid(_: Ep, datatype: fi_datatype, op: fi_op, count: *mut usize) -> c_int {
        AtomicRequest::new(Compare, datatype, op).map(|request| count.write(request.limit()))
    }

    pub fn query(_: *mut fid_domain, datatype: fi_datatype, op: fi_op, to: *mut fi_atomic_attr,
                 flags: u64) -> c_int {
        let style = match flags {
            0 => Plain,
            FI_FETCH_ATOMIC => Fetch,
            FI_COMPARE_ATOMIC => Compare,
            FI_TAGGED => return Err(Code(FI_EOPNOTSUPP)),
            _ => return Err(Code(FI_EBADFLAGS)),
        };
        let request = AtomicRequest::new(style, datatype, op)?;
        if !to.is_null() {
            to.write(fi_atomic_attr { count: request.limit(), size: request.size() });
        }
        Ok(())
    }
}
