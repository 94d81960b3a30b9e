//! Reads and writes.

use libc::iovec;

use super::handles::{Ep, list, ranges, transfer};
use super::support::{Descriptors, In, Out};
use crate::abi::*;
use crate::buffers::Buffers;
use crate::endpoint::Endpoint;
use crate::error::Result;
use crate::request::{Target, Transmit};

pub static OPS: fi_ops_rma = fi_ops_rma {
    size: size_of::<fi_ops_rma>(),
    read: Some(read),
    readv: Some(readv),
    readmsg: Some(readmsg),
    write: Some(write),
    writev: Some(writev),
    writemsg: Some(writemsg),
    inject: Some(inject),
    writedata: Some(writedata),
    injectdata: Some(injectdata),
};

/// `kind` is `FI_READ` or `FI_WRITE`.
///
/// # Safety
/// The endpoint is open.
unsafe fn access_ranges(
    (ep, kind): (Ep, u64),
    buffers: Buffers,
    ranges: &[Target],
    how: impl FnOnce(&Endpoint) -> Result<Transmit>,
) -> Result {
    let call = if kind == FI_READ { Endpoint::read } else { Endpoint::write };
    // SAFETY: the caller vouches for it.
    unsafe { transfer(ep, |it, resources| call(it, resources, how(it)?, ranges, buffers)) }
}

/// # Safety
/// The endpoint is open.
unsafe fn access(
    ep: (Ep, u64),
    buffers: Buffers,
    (address, key): (u64, u64),
    how: impl FnOnce(&Endpoint) -> Result<Transmit>,
) -> Result {
    // SAFETY: the caller vouches for it.
    unsafe { access_ranges(ep, buffers, &[Target { address, key, len: buffers.len() }], how) }
}

/// # Safety
/// As for `fi_readmsg`.
unsafe fn access_by(ep: (Ep, u64), message: *const fi_msg_rma, flags: u64) -> Result {
    // SAFETY: the caller vouches for all.
    unsafe {
        let fi_msg_rma { msg_iov, iov_count, addr, rma_iov, rma_iov_count, context, data, .. } =
            *message;
        let buffers = list(msg_iov, iov_count)?;
        let range = |it: &fi_rma_iov| Target { address: it.addr, key: it.key, len: it.len };
        let how = |it: &Endpoint| it.with_flags((addr, context, data), flags);
        access_ranges(ep, buffers, &ranges(rma_iov, rma_iov_count, range)?, how)
    }
}

entries! {
    fn read(ep: Ep, buffer: Out, len: usize, _: Out, peer: u64, at: u64, key: u64, context: Out) {
        let how = |it: &Endpoint| Ok(it.plain(peer, context));
        access((ep, FI_READ), Buffers::one(buffer, len), (at, key), how)
    }

    fn readv(ep: Ep, iov: *const iovec, _: Descriptors, count: usize, peer: u64, at: u64, key: u64,
             context: Out) {
        access((ep, FI_READ), list(iov, count)?, (at, key), |it| Ok(it.plain(peer, context)))
    }

    fn readmsg(ep: Ep, message: *const fi_msg_rma, flags: u64) {
        access_by((ep, FI_READ), message, flags)
    }

    fn write(ep: Ep, buffer: In, len: usize, _: Out, peer: u64, at: u64, key: u64, context: Out) {
        let how = |it: &Endpoint| Ok(it.plain(peer, context));
        access((ep, FI_WRITE), Buffers::one(buffer, len), (at, key), how)
    }

    fn writev(ep: Ep, iov: *const iovec, _: Descriptors, count: usize, peer: u64, at: u64, key: u64,
              context: Out) {
        access((ep, FI_WRITE), list(iov, count)?, (at, key), |it| Ok(it.plain(peer, context)))
    }

    fn writemsg(ep: Ep, message: *const fi_msg_rma, flags: u64) {
        access_by((ep, FI_WRITE), message, flags)
    }

    fn inject(ep: Ep, buffer: In, len: usize, peer: u64, at: u64, key: u64) {
        access((ep, FI_WRITE), Buffers::one(buffer, len), (at, key), |_| Ok(Transmit::inject(peer)))
    }

    fn writedata(ep: Ep, buffer: In, len: usize, _: Out, data: u64, peer: u64, at: u64, key: u64,
                 context: Out) {
        let how = |it: &Endpoint| Ok(it.plain(peer, context).with_data(data));
        access((ep, FI_WRITE), Buffers::one(buffer, len), (at, key), how)
    }

    fn injectdata(ep: Ep, buffer: In, len: usize, data: u64, peer: u64, at: u64, key: u64) {
        let how = |_: &_| Ok(Transmit::inject(peer).with_data(data));
        access((ep, FI_WRITE), Buffers::one(buffer, len), (at, key), how)
    }
}
