//! Registered memory, and writes, reads and atomics on a peer's.

#![allow(clippy::too_many_arguments, reason = "an atomic has three arrays")]

use core::ffi::c_void;
use core::ptr::slice_from_raw_parts;

use transom_core::endpoint::{self, Atomic, Error, Rights};
use transom_core::transfer::Spans;

use super::outcome::{done, finish, posted};
use crate::arguments::{self, In, Out};
use crate::records::{At, Buffer, Key, OpId, PeerId, to_peer};
use crate::status::Outcome;
use zerocopy::TryFromBytes;

use crate::{Backend, Failure};

pub unsafe fn register(
    this: &mut impl Backend,
    memory: *mut c_void,
    len: usize,
    rights: u32,
    peer: PeerId,
    key: Out<Key>,
) -> Outcome {
    let key = key.required()?;
    let known = u8::try_from(rights).ok().and_then(Rights::from_bits);
    let rights = known.ok_or(Error::BadOptions(rights & !u32::from(Rights::all().bits())))?;
    let peer = (peer != 0).then(|| to_peer(peer));
    peer.map(|peer| this.check_peer(peer)).transpose()?;
    // SAFETY: the caller keeps it until the key is withdrawn.
    let memory = unsafe { arguments::one(memory, len) }?;
    done(this.register(memory, rights, peer).map(|made| key.put(made.into())))
}

pub fn withdraw(this: &mut impl Backend, key: Key) -> Outcome {
    done(this.withdraw(key.into()))
}

pub unsafe fn write(
    this: &mut impl Backend,
    at: In<At>,
    bytes: *const c_void,
    len: usize,
    timeout: u64,
) -> Outcome {
    // SAFETY: the caller lends them for the call, and `finish` ends the operation.
    let op = this.post_write(at.parse()?, unsafe { arguments::one(bytes, len) }?);
    finish(this, op, timeout)
}

pub unsafe fn read(
    this: &mut impl Backend,
    at: In<At>,
    buffer: *mut c_void,
    len: usize,
    timeout: u64,
) -> Outcome {
    // SAFETY: as in `write`.
    let op = this.post_read(at.parse_without_data()?, unsafe { arguments::one(buffer, len) }?);
    finish(this, op, timeout)
}

pub unsafe fn post_write(
    this: &mut impl Backend,
    at: In<At>,
    bytes: *const c_void,
    len: usize,
    op: Out<OpId>,
) -> Outcome {
    // SAFETY: the caller keeps them until the completion.
    posted(this.post_write(at.parse()?, unsafe { arguments::one(bytes, len) }?), op)
}

pub unsafe fn post_read(
    this: &mut impl Backend,
    at: In<At>,
    buffer: *mut c_void,
    len: usize,
    op: Out<OpId>,
) -> Outcome {
    // SAFETY: the caller keeps it until the completion.
    posted(this.post_read(at.parse_without_data()?, unsafe { arguments::one(buffer, len) }?), op)
}

pub unsafe fn post_write_vectored(
    this: &mut impl Backend,
    at: In<At>,
    list: *const Buffer,
    count: usize,
    op: Out<OpId>,
) -> Outcome {
    // SAFETY: the caller keeps the buffers until the completion.
    posted(this.post_write(at.parse()?, unsafe { arguments::list(list, count) }?), op)
}

pub unsafe fn post_read_vectored(
    this: &mut impl Backend,
    at: In<At>,
    list: *const Buffer,
    count: usize,
    op: Out<OpId>,
) -> Outcome {
    // SAFETY: the caller keeps the buffers until the completion.
    posted(this.post_read(at.parse_without_data()?, unsafe { arguments::list(list, count) }?), op)
}

#[inline]
fn parse_atomic(operation: u32, number: u32, fetch: bool) -> Result<Atomic, Failure> {
    fn code<T: TryFromBytes>(code: u32) -> Option<T> {
        T::try_read_from_bytes(&[u8::try_from(code).ok()?]).ok()
    }
    Ok(Atomic {
        operation: code(operation).ok_or(Failure::argument("the operation is unknown"))?,
        number: code(number).ok_or(Failure::argument("the type of number is unknown"))?,
        fetch,
    })
}

/// # Safety
/// Each array is null, or has `count` numbers that stay until the completion.
#[cfg_attr(not(target_os = "none"), inline(always))]
unsafe fn begin_atomic(
    this: &mut impl Backend,
    at: In<At>,
    (operation, number): (u32, u32),
    [operands, comparands, former]: [*const c_void; 3],
    count: usize,
) -> Result<endpoint::OpId, Failure> {
    let atomic = parse_atomic(operation, number, !former.is_null())?;
    let len = count.saturating_mul(atomic.number.size());
    if len > isize::MAX as usize / 3 {
        return Err(Failure::argument("the arrays are too long"));
    }
    let inputs = (atomic.operation.inputs(), operands.is_null(), comparands.is_null());
    let [operands, comparands, former] =
        [operands, comparands, former].map(|it| slice_from_raw_parts(it.cast(), len));
    // SAFETY: the caller vouches for them. The core writes only the last, and only if it fetches.
    let numbers = unsafe {
        match (inputs, atomic.fetch) {
            ((1, false, true), true) => Spans::list([operands, former]),
            ((1, false, true), false) => Spans::list([operands]),
            ((2, false, false), true) => Spans::list([operands, comparands, former]),
            ((2, false, false), false) => Spans::list([operands, comparands]),
            ((0, true, true), true) => Spans::list([former]),
            ((0, true, true), false) => Spans::list([]),
            _ => None,
        }
    };
    let numbers = numbers.ok_or(Failure::argument(Error::WRONG_ARRAYS))?;
    Ok(this.post_atomic(at.parse_without_data()?, atomic, numbers)?)
}

pub unsafe fn atomic(
    this: &mut impl Backend,
    at: In<At>,
    operation: u32,
    number: u32,
    operands: *const c_void,
    comparands: *const c_void,
    former: *mut c_void,
    count: usize,
    timeout: u64,
) -> Outcome {
    let arrays = [operands, comparands, former];
    // SAFETY: as in `write`.
    let op = unsafe { begin_atomic(this, at, (operation, number), arrays, count) }?;
    finish(this, Ok(op), timeout)
}

#[inline(always)]
pub unsafe fn post_atomic(
    this: &mut impl Backend,
    at: In<At>,
    operation: u32,
    number: u32,
    operands: *const c_void,
    comparands: *const c_void,
    former: *mut c_void,
    count: usize,
    op: Out<OpId>,
) -> Outcome {
    let arrays = [operands, comparands, former];
    // SAFETY: the caller keeps them until the completion.
    posted(
        Ok::<_, Failure>(unsafe { begin_atomic(this, at, (operation, number), arrays, count) }?),
        op,
    )
}

pub fn atomic_limit(
    this: &mut impl Backend,
    peer: PeerId,
    operation: u32,
    number: u32,
    fetch: bool,
    count: Out<usize>,
) -> Outcome {
    let (count, atomic) = (count.required()?, parse_atomic(operation, number, fetch)?);
    done(this.atomic_limit(to_peer(peer), atomic).map(|limit| count.put(limit)))
}
