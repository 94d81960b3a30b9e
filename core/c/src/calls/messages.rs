//! Sends and receives in every style, and what can be done to a posted operation.

use core::ffi::c_void;

use transom_core::endpoint::{self, Error};
use transom_core::link::out_of_line;

use super::outcome::{done, finish, posted};
use crate::arguments::{self, In, Out};
use crate::backend::settle;
use crate::records::{Buffer, Filter, Message, OpId, PeerId, To, to_op, to_peer};
use crate::status::Outcome;

#[cfg(feature = "gpu")]
use super::gpu::{check_host, wait_or_abort};
use crate::{Backend, Done, Failure, status};

/// Tells the caller of a receive's result.
#[inline(always)]
fn received<B: Backend>(
    result: Result<endpoint::Message, Error>,
    message: Out<Message>,
) -> Outcome {
    match result {
        _ if cfg!(target_os = "none") => report(&result, message),
        Ok(found) => {
            message.put(Message::of(&Ok(found)));
            Ok(status::OK)
        }
        Err(error) => Ok(out_of_line(move || report(&Err(error), message).unwrap_or_else(B::fail))),
    }
}

/// As `received` in the least code, for firmware and for errors.
#[inline(never)]
fn report(result: &Result<endpoint::Message, Error>, message: Out<Message>) -> Outcome {
    message.put_with(Message::default(), |it| it.describe(result));
    match *result {
        Ok(_) => Ok(status::OK),
        Err(error) => Err(error.into()),
    }
}

#[inline(always)]
pub unsafe fn send(
    this: &mut impl Backend,
    to: In<To>,
    bytes: *const c_void,
    len: usize,
    timeout: u64,
) -> Outcome {
    #[cfg(feature = "gpu")]
    if this.is_on_gpu(arguments::bytes(bytes, len)?)? {
        // A list cannot be viewed, so the receiver cannot keep this call waiting.
        let list =
            [Buffer { start: bytes.cast_mut(), len }, Buffer { start: bytes.cast_mut(), len: 0 }];
        // SAFETY: the caller lends them for the call, and `finish` ends the operation.
        let op =
            this.post_send(to.parse()?, unsafe { arguments::list(list.as_ptr(), list.len()) }?);
        return finish(this, op, timeout);
    }
    // SAFETY: the caller lends them for the call.
    let bytes = unsafe { &*arguments::bytes(bytes, len)? };
    to.with(
        this,
        #[inline(always)]
        move |this, to| done(this.send(to, bytes, timeout)),
    )
}

#[inline(always)]
pub unsafe fn recv<B: Backend>(
    this: &mut B,
    filter: In<Filter>,
    buffer: *mut c_void,
    len: usize,
    timeout: u64,
    message: Out<Message>,
) -> Outcome {
    #[cfg(feature = "gpu")]
    if this.is_on_gpu(arguments::bytes(buffer, len)?)? {
        // SAFETY: the caller lends it for the call, and `wait_or_abort` ends the operation.
        let op = this.post_recv(filter.parse()?, unsafe { arguments::one(buffer, len) }?);
        return received::<B>(op.and_then(|op| wait_or_abort(this, op, timeout)?.result), message);
    }
    // SAFETY: the caller lends it for the call.
    let buffer = unsafe { &mut *arguments::bytes(buffer, len)? };
    filter.with(
        this,
        #[inline(always)]
        move |this, filter| {
            this.recv_then(
                filter,
                buffer,
                timeout,
                #[inline(always)]
                |it| received::<B>(it, message),
            )
        },
    )
}

#[inline(always)]
pub unsafe fn try_send(
    this: &mut impl Backend,
    to: In<To>,
    bytes: *const c_void,
    len: usize,
) -> Outcome {
    #[cfg(feature = "gpu")]
    check_host(this, bytes, len)?;
    // SAFETY: the caller lends them for the call.
    let bytes = unsafe { &*arguments::bytes(bytes, len)? };
    to.with(
        this,
        #[inline(always)]
        move |this, to| done(this.try_send(to, bytes)),
    )
}

#[inline(always)]
pub unsafe fn try_recv<B: Backend>(
    this: &mut B,
    filter: In<Filter>,
    buffer: *mut c_void,
    len: usize,
    message: Out<Message>,
) -> Outcome {
    #[cfg(feature = "gpu")]
    check_host(this, buffer, len)?;
    // SAFETY: the caller lends it for the call.
    let buffer = unsafe { &mut *arguments::bytes(buffer, len)? };
    filter.with(
        this,
        #[inline(always)]
        move |this, filter| received::<B>(this.try_recv(filter, buffer), message),
    )
}

/// Why a look has found nothing: none has come yet, or none ever will.
fn nothing(this: &mut impl Backend, filter: &In<Filter>) -> Error {
    let peer = filter.get().map(|filter| filter.peer).filter(|&peer| peer != 0);
    peer.and_then(|peer| this.check_peer(to_peer(peer)).err()).unwrap_or(Error::WouldBlock)
}

pub fn peek<B: Backend>(this: &mut B, filter: In<Filter>, message: Out<Message>) -> Outcome {
    let found = this.peek(filter.parse()?);
    received::<B>(found.ok_or_else(|| nothing(this, &filter)), message)
}

pub fn claim<B: Backend>(
    this: &mut B,
    filter: In<Filter>,
    message: Out<Message>,
    claim: Out<Filter>,
) -> Outcome {
    let claim = claim.required()?;
    let found = this.claim(filter.parse()?).ok_or_else(|| nothing(this, &filter));
    received::<B>(
        found.inspect(|&found| claim.put(found.into())).map(|found| found.message),
        message,
    )
}

pub fn discard<B: Backend>(this: &mut B, filter: In<Filter>, message: Out<Message>) -> Outcome {
    received::<B>(this.discard(filter.parse()?), message)
}

pub fn flush(this: &mut impl Backend, peer: PeerId, timeout: u64) -> Outcome {
    let op = this.post_flush(to_peer(peer));
    finish(this, op, timeout)
}

#[inline(always)]
pub unsafe fn post_send(
    this: &mut impl Backend,
    to: In<To>,
    bytes: *const c_void,
    len: usize,
    op: Out<OpId>,
) -> Outcome {
    // SAFETY: the caller keeps them until the completion.
    let bytes = unsafe { arguments::one(bytes, len) }?;
    to.with(
        this,
        #[inline(always)]
        move |this, to| posted(this.post_send(to, bytes), op),
    )
}

#[inline(always)]
pub unsafe fn post_recv(
    this: &mut impl Backend,
    filter: In<Filter>,
    buffer: *mut c_void,
    len: usize,
    op: Out<OpId>,
) -> Outcome {
    // SAFETY: the caller keeps it until the completion.
    let buffer = unsafe { arguments::one(buffer, len) }?;
    filter.with(
        this,
        #[inline(always)]
        move |this, filter| posted(this.post_recv(filter, buffer), op),
    )
}

pub unsafe fn post_send_vectored(
    this: &mut impl Backend,
    to: In<To>,
    list: *const Buffer,
    count: usize,
    op: Out<OpId>,
) -> Outcome {
    // SAFETY: the caller keeps the buffers until the completion.
    posted(this.post_send(to.parse()?, unsafe { arguments::list(list, count) }?), op)
}

pub unsafe fn post_recv_vectored(
    this: &mut impl Backend,
    filter: In<Filter>,
    list: *const Buffer,
    count: usize,
    op: Out<OpId>,
) -> Outcome {
    // SAFETY: the caller keeps the buffers until the completion.
    posted(this.post_recv(filter.parse()?, unsafe { arguments::list(list, count) }?), op)
}

pub fn post_flush(this: &mut impl Backend, peer: PeerId, op: Out<OpId>) -> Outcome {
    posted(this.post_flush(to_peer(peer)), op)
}

pub unsafe fn post_multi_recv(
    this: &mut impl Backend,
    filter: In<Filter>,
    buffer: *mut c_void,
    len: usize,
    min_free: usize,
    op: Out<OpId>,
) -> Outcome {
    // SAFETY: the caller keeps it until the last completion.
    let buffer = unsafe { arguments::one(buffer, len) }?;
    let why = Failure::explain(Error::MANY_ARE_COPIED);
    posted(this.post_multi_recv(filter.parse()?, buffer, min_free).map_err(why), op)
}

#[inline(always)]
pub fn wait<B: Backend>(this: &mut B, op: OpId, timeout: u64, message: Out<Message>) -> Outcome {
    this.wait_then(
        to_op(op),
        timeout,
        #[inline(always)]
        |it, data| settle::<B>(completed(it, data, message)),
    )
}

#[inline(always)]
fn completed(waited: Result<Done, Error>, data: Option<u64>, message: Out<Message>) -> Outcome {
    let completion = match waited {
        Err(Error::TimedOut) => return Err(status::PENDING.into()),
        completion => completion?,
    };
    let mut described = Message::from(completion);
    described.add_data(&completion.result, data);
    message.put(described);
    done(completion.result.map(drop))
}

fn known(this: &mut impl Backend, op: OpId) -> Result<endpoint::OpId, Error> {
    if this.is_over(to_op(op)) { Err(Error::UnknownOperation) } else { Ok(to_op(op)) }
}

pub fn cancel(this: &mut impl Backend, op: OpId) -> Outcome {
    done(known(this, op).map(|op| this.cancel(op)))
}

pub fn abort(this: &mut impl Backend, op: OpId) -> Outcome {
    done(known(this, op).map(|op| this.abort(op)))
}

pub fn purge(this: &mut impl Backend, peer: PeerId) -> Outcome {
    done(this.check_peer(to_peer(peer)).map(|()| this.purge(to_peer(peer))))
}
