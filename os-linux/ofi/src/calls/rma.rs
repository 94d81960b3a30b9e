//! Reads and writes.

use libc::iovec;

use super::endpoint::{Ep, list, transfer};
use super::{Descriptors, In, Out};
use crate::abi::*;
use crate::endpoint::{Buffers, Endpoint, Target, Transmit};
use crate::error::{Result, require};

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
unsafe fn access(
    (ep, kind): (Ep, u64),
    buffers: Buffers,
    (address, key): (u64, u64),
    how: impl FnOnce(&Endpoint) -> Result<Transmit>,
) -> Result {
    let call = if kind == FI_READ { Endpoint::read } else { Endpoint::write };
    let target = Target { address, key };
    // SAFETY: the caller vouches for it.
    unsafe { transfer(ep, |it, resources| call(it, resources, how(it)?, target, buffers)) }
}

/// # Safety
/// As for `fi_readmsg`.
unsafe fn access_by(ep: (Ep, u64), message: *const fi_msg_rma, flags: u64) -> Result {
    // SAFETY: the caller vouches for all.
    unsafe {
        let fi_msg_rma { msg_iov, iov_count, addr, rma_iov, rma_iov_count, context, data, .. } =
            *message;
        let buffers = list(msg_iov, iov_count)?;
        require(rma_iov_count == 1 && (*rma_iov).len >= buffers.len(), FI_EINVAL)?;
        let how = |it: &_| Transmit::with_flags(it, (addr, context, data), flags);
        access(ep, buffers, ((*rma_iov).addr, (*rma_iov).key), how)
    }
}

entries! {
    fn read(ep: Ep, buffer: Out, len: usize, _: Out, peer: u64, at: u64, key: u64, context: Out) {
        let how = |it: &_| Ok(Transmit::plain(it, peer, context));
        access((ep, FI_READ), Buffers::one(buffer, len), (at, key), how)
    }

    fn readv(ep: Ep, iov: *const iovec, _: Descriptors, count: usize, peer: u64, at: u64, key: u64,
             context: Out) {
        access((ep, FI_READ), list(iov, count)?, (at, key), |it| Ok(Transmit::plain(it, peer, context)))
    }

    fn readmsg(ep: Ep, message: *const fi_msg_rma, flags: u64) {
        access_by((ep, FI_READ), message, flags)
    }

    fn write(ep: Ep, buffer: In, len: usize, _: Out, peer: u64, at: u64, key: u64, context: Out) {
        let how = |it: &_| Ok(Transmit::plain(it, peer, context));
        access((ep, FI_WRITE), Buffers::one(buffer, len), (at, key), how)
    }

    fn writev(ep: Ep, iov: *const iovec, _: Descriptors, count: usize, peer: u64, at: u64, key: u64,
              context: Out) {
        access((ep, FI_WRITE), list(iov, count)?, (at, key), |it| Ok(Transmit::plain(it, peer, context)))
    }

    fn writemsg(ep: Ep, message: *const fi_msg_rma, flags: u64) {
        access_by((ep, FI_WRITE), message, flags)
    }

    fn inject(ep: Ep, buffer: In, len: usize, peer: u64, at: u64, key: u64) {
        access((ep, FI_WRITE), Buffers::one(buffer, len), (at, key), |_| Ok(Transmit::inject(peer)))
    }

    fn writedata(ep: Ep, buffer: In, len: usize, _: Out, data: u64, peer: u64, at: u64, key: u64,
                 context: Out) {
        let how = |it: &_| Ok(Transmit::plain(it, peer, context).with_data(data));
        access((ep, FI_WRITE), Buffers::one(buffer, len), (at, key), how)
    }

    fn injectdata(ep: Ep, buffer: In, len: usize, data: u64, peer: u64, at: u64, key: u64) {
        let how = |_: &_| Ok(Transmit::inject(peer).with_data(data));
        access((ep, FI_WRITE), Buffers::one(buffer, len), (at, key), how)
    }
}
