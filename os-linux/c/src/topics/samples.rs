//! Samples and loans, as C sees them.

use std::ffi::c_void;
use std::os::fd::AsRawFd;
use std::ptr::null;

use transom_c_core::arguments::Out;
use transom_c_core::calls::{Outcome, done};
use transom_c_core::{Failure, Status, status};

use super::objects::{Found, Object, SampleId, UNKNOWN, keep};
use crate::failure::guard_setup;

pub type CallId = u64;

#[repr(C)]
pub struct Sample {
    pub id: SampleId,
    pub payload: *const c_void,
    pub len: usize,
    pub header: *const c_void,
    pub header_len: usize,
    pub sequence: u64,
    pub dropped: u64,
    pub call: CallId,
    pub reserved: [u64; 4],
}

#[repr(C)]
pub struct SampleLoan {
    pub payload: *mut c_void,
    pub len: usize,
    pub header: *mut c_void,
    pub header_len: usize,
    pub reserved: [u64; 4],
}

impl Sample {
    pub const fn none(call: CallId) -> Self {
        let (payload, header, reserved) = (null(), null(), [0; 4]);
        Self {
            id: 0,
            payload,
            len: 0,
            header,
            header_len: 0,
            sequence: 0,
            dropped: 0,
            call,
            reserved,
        }
    }

    /// Refuses null, and clears it.
    pub fn prepare(to: Out<Self>) -> Result<Out<Self>, Failure> {
        to.required().inspect(|to| to.put(Self::none(0)))
    }

    /// Keeps a sample or a request, and describes it.
    pub fn deliver(to: &Out<Self>, object: Object, call: CallId) -> Outcome {
        done(keep(object, |object, id| {
            let Some(sample) = sample_of(object) else { return };
            let (payload, header) = (sample.as_ptr(), sample.header_ptr());
            to.put(Self {
                id,
                payload: payload.as_ptr().cast(),
                len: payload.len(),
                header: header.as_ptr().cast(),
                header_len: header.len(),
                sequence: sample.sequence(),
                dropped: sample.dropped(),
                ..Self::none(call)
            });
        }))
    }
}

impl SampleLoan {
    pub fn new(payload: *mut [u8], header: *mut [u8]) -> Self {
        let (len, header_len) = (payload.len(), header.len());
        Self { payload: payload.cast(), len, header: header.cast(), header_len, reserved: [0; 4] }
    }

    pub fn without_header(payload: *mut [u8]) -> Self {
        Self::new(payload, std::ptr::slice_from_raw_parts_mut(std::ptr::null_mut(), 0))
    }
}

pub const NO_LOAN: Failure = Failure::because(status::UNKNOWN_LOAN, "there is no loan");

/// Checks the length to which a loan has been cut.
pub fn check_cut(wanted: usize, got: usize) -> Result<(), Failure> {
    let why = "`len` is more than the loan, or not the type's size";
    if wanted == got { Ok(()) } else { Err(Failure::argument(why)) }
}

fn sample_of(object: &Object) -> Option<&transom_topics::Sample> {
    match object {
        Object::Sample(sample) => Some(sample),
        Object::Request(request) => Some(request),
        _ => None,
    }
}

#[unsafe(no_mangle)]
extern "C" fn transom_sample_release(sample: SampleId) -> Status {
    guard_setup(|| {
        let mut found = Found::to_end(sample)?;
        sample_of(found.get()).ok_or(UNKNOWN)?;
        match found.is_inherited() {
            // Dropping it would release the parent's.
            true => std::mem::forget(found.take()),
            false => drop(found.take()),
        }
        Ok(status::OK)
    })
}

#[unsafe(no_mangle)]
extern "C" fn transom_sample_file(sample: SampleId, offset: Out<u64>) -> Status {
    guard_setup(|| {
        let (offset, mut found) = (offset.required()?, Found::new(sample)?);
        let file = sample_of(found.get()).ok_or(UNKNOWN)?.file();
        let (file, at) = file.ok_or(Failure::because(status::UNSUPPORTED, "it is a copy"))?;
        offset.put(at);
        Ok(file.as_raw_fd())
    })
}
