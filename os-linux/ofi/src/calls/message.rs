//! Untagged and tagged messages.

use libc::iovec;

use super::handles::{Ep, list, transfer, transfer_or_look};
use super::support::{Descriptors, In, Out};
use crate::abi::*;
use crate::buffers::Buffers;
use crate::endpoint::Endpoint;
use crate::error::Result;
use crate::request::{Receive, Transmit};

pub static UNTAGGED: fi_ops_msg = fi_ops_msg {
    size: size_of::<fi_ops_msg>(),
    recv: Some(recv),
    recvv: Some(recvv),
    recvmsg: Some(recvmsg),
    send: Some(send),
    sendv: Some(sendv),
    sendmsg: Some(sendmsg),
    inject: Some(inject),
    senddata: Some(senddata),
    injectdata: Some(injectdata),
};
pub static TAGGED: fi_ops_tagged = fi_ops_tagged {
    size: size_of::<fi_ops_tagged>(),
    recv: Some(trecv),
    recvv: Some(trecvv),
    recvmsg: Some(trecvmsg),
    send: Some(tsend),
    sendv: Some(tsendv),
    sendmsg: Some(tsendmsg),
    inject: Some(tinject),
    senddata: Some(tsenddata),
    injectdata: Some(tinjectdata),
};

/// `flags` is `None` for the endpoint's own, of which `FI_MULTI_RECV` is for untagged buffers only.
///
/// # Safety
/// The endpoint is open.
#[inline(always)]
unsafe fn receive(
    ep: Ep,
    buffers: Buffers,
    (from, tag, context): (fi_addr_t, Option<(u64, u64)>, Out),
    flags: Option<u64>,
) -> Result {
    let defaults = if tag.is_some() { !FI_MULTI_RECV } else { !0 };
    // SAFETY: the caller vouches for it.
    unsafe {
        transfer_or_look(
            ep,
            flags.is_some_and(|flags| flags & FI_PEEK != 0),
            #[inline(always)]
            |endpoint, resources| {
                let flags = flags.unwrap_or(endpoint.rx.flags & defaults);
                endpoint.receive(resources, Receive { from, tag, context, flags }, buffers)
            },
        )
    }
}

/// # Safety
/// The endpoint is open.
#[inline(always)]
unsafe fn transmit(
    ep: Ep,
    buffers: Buffers,
    tag: Option<u64>,
    how: impl FnOnce(&Endpoint) -> Result<Transmit>,
) -> Result {
    // SAFETY: the caller vouches for it.
    unsafe {
        transfer(
            ep,
            #[inline(always)]
            |endpoint, resources| endpoint.send(resources, how(endpoint)?, tag, buffers),
        )
    }
}

entries! {
    fn recv(ep: Ep, buffer: Out, len: usize, _: Out, from: u64, context: Out) {
        receive(ep, Buffers::one(buffer, len), (from, None, context), None)
    }

    fn recvv(ep: Ep, iov: *const iovec, _: Descriptors, count: usize, from: u64, context: Out) {
        receive(ep, list(iov, count)?, (from, None, context), None)
    }

    fn recvmsg(ep: Ep, message: *const fi_msg, flags: u64) {
        let fi_msg { msg_iov, iov_count, addr, context, .. } = *message;
        receive(ep, list(msg_iov, iov_count)?, (addr, None, context), Some(flags))
    }

    fn send(ep: Ep, buffer: In, len: usize, _: Out, to: u64, context: Out) {
        transmit(ep, Buffers::one(buffer, len), None, |it| Ok(it.plain(to, context)))
    }

    fn sendv(ep: Ep, iov: *const iovec, _: Descriptors, count: usize, to: u64, context: Out) {
        transmit(ep, list(iov, count)?, None, |it| Ok(it.plain(to, context)))
    }

    fn sendmsg(ep: Ep, message: *const fi_msg, flags: u64) {
        let fi_msg { msg_iov, iov_count, addr, context, data, .. } = *message;
        let how = |it: &Endpoint| it.with_flags((addr, context, data), flags);
        transmit(ep, list(msg_iov, iov_count)?, None, how)
    }

    fn inject(ep: Ep, buffer: In, len: usize, to: u64) {
        transmit(ep, Buffers::one(buffer, len), None, |_| Ok(Transmit::inject(to)))
    }

    fn senddata(ep: Ep, buffer: In, len: usize, _: Out, data: u64, to: u64, context: Out) {
        let how = |it: &Endpoint| Ok(it.plain(to, context).with_data(data));
        transmit(ep, Buffers::one(buffer, len), None, how)
    }

    fn injectdata(ep: Ep, buffer: In, len: usize, data: u64, to: u64) {
        transmit(ep, Buffers::one(buffer, len), None, |_| Ok(Transmit::inject(to).with_data(data)))
    }

    fn trecv(ep: Ep, buffer: Out, len: usize, _: Out, from: u64, tag: u64, ignore: u64, context: Out) {
        receive(ep, Buffers::one(buffer, len), (from, Some((tag, ignore)), context), None)
    }

    fn trecvv(ep: Ep, iov: *const iovec, _: Descriptors, count: usize, from: u64, tag: u64,
              ignore: u64, context: Out) {
        receive(ep, list(iov, count)?, (from, Some((tag, ignore)), context), None)
    }

    fn trecvmsg(ep: Ep, message: *const fi_msg_tagged, flags: u64) {
        let fi_msg_tagged { msg_iov, iov_count, addr, tag, ignore, context, .. } = *message;
        // Programs leave the list of a look unset.
        let count = if flags & (FI_PEEK | FI_DISCARD) == 0 { iov_count } else { 0 };
        receive(ep, list(msg_iov, count)?, (addr, Some((tag, ignore)), context), Some(flags))
    }

    fn tsend(ep: Ep, buffer: In, len: usize, _: Out, to: u64, tag: u64, context: Out) {
        transmit(ep, Buffers::one(buffer, len), Some(tag), |it| Ok(it.plain(to, context)))
    }

    fn tsendv(ep: Ep, iov: *const iovec, _: Descriptors, count: usize, to: u64, tag: u64, context: Out) {
        transmit(ep, list(iov, count)?, Some(tag), |it| Ok(it.plain(to, context)))
    }

    fn tsendmsg(ep: Ep, message: *const fi_msg_tagged, flags: u64) {
        let fi_msg_tagged { msg_iov, iov_count, addr, tag, context, data, .. } = *message;
        let how = |it: &Endpoint| it.with_flags((addr, context, data), flags);
        transmit(ep, list(msg_iov, iov_count)?, Some(tag), how)
    }

    fn tinject(ep: Ep, buffer: In, len: usize, to: u64, tag: u64) {
        transmit(ep, Buffers::one(buffer, len), Some(tag), |_| Ok(Transmit::inject(to)))
    }

    fn tsenddata(ep: Ep, buffer: In, len: usize, _: Out, data: u64, to: u64, tag: u64, context: Out) {
        let how = |it: &Endpoint| Ok(it.plain(to, context).with_data(data));
        transmit(ep, Buffers::one(buffer, len), Some(tag), how)
    }

    fn tinjectdata(ep: Ep, buffer: In, len: usize, data: u64, to: u64, tag: u64) {
        let how = |_: &_| Ok(Transmit::inject(to).with_data(data));
        transmit(ep, Buffers::one(buffer, len), Some(tag), how)
    }
}
