//! The segments that C has made. An endpoint finds one by a buffer's address, so only freeing needs
//! the id.

use std::ffi::c_void;
use std::io;
use std::os::fd::{FromRawFd, OwnedFd};
use std::sync::{Mutex, MutexGuard, PoisonError};

use transom_c_core::arguments::{In, Out};
use transom_c_core::calls::done;
use transom_c_core::table::{self, Entry};
use transom_c_core::{Failure, Status, status};
use transom_linux::{self as linux, SetupError};

use crate::backend::keep;
use crate::failure::{guard_setup, setup};

#[repr(C)]
pub struct Segment {
    pub start: *mut c_void,
    pub len: usize,
    pub id: u64,
    pub reserved: [u64; 3],
}

type Segments = Vec<Entry<Box<dyn Send>>>;

fn segments() -> MutexGuard<'static, Segments> {
    static SEGMENTS: Mutex<Segments> = Mutex::new(Vec::new());
    SEGMENTS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn make<A: 'static>(
    segment: Out<Segment>,
    make: impl FnOnce() -> Result<linux::Segment<A>, SetupError>,
) -> Status {
    guard_setup(|| {
        let segment = segment.required()?;
        let made = make().map_err(setup)?;
        let bytes = made.as_non_null();
        let id = keep(&mut segments(), Box::new(made));
        segment.put(Segment {
            start: bytes.as_ptr().cast(),
            len: bytes.len(),
            id,
            reserved: [0; 3],
        });
        Ok(status::OK)
    })
}

#[unsafe(no_mangle)]
extern "C" fn transom_segment_new(len: usize, segment: Out<Segment>) -> Status {
    make(segment, || linux::Segment::new(len))
}

#[unsafe(no_mangle)]
extern "C" fn transom_segment_writable(len: usize, segment: Out<Segment>) -> Status {
    make(segment, || linux::Segment::writable(len))
}

fn duplicate(fd: i32) -> Result<OwnedFd, SetupError> {
    // SAFETY: this takes any number, and touches no memory.
    let copy = unsafe { libc::fcntl(fd, libc::F_DUPFD_CLOEXEC, libc::STDERR_FILENO + 1) };
    if copy < 0 {
        let error = io::Error::last_os_error();
        return Err(SetupError::Os { doing: "duplicate the descriptor", error });
    }
    // SAFETY: it is new, and nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(copy) })
}

#[unsafe(no_mangle)]
extern "C" fn transom_segment_from_fd(fd: i32, segment: Out<Segment>) -> Status {
    make(segment, || linux::Segment::from_fd(duplicate(fd)?))
}

#[unsafe(no_mangle)]
extern "C" fn transom_segment_from_fd_read_only(fd: i32, segment: Out<Segment>) -> Status {
    make(segment, || linux::Segment::from_fd_read_only(duplicate(fd)?))
}

#[unsafe(no_mangle)]
extern "C" fn transom_segment_free(segment: In<Segment>) -> Status {
    guard_setup(|| {
        let id = segment.get().ok_or(Failure::argument("`segment` is null"))?.id;
        let taken = table::find(&mut segments(), id).and_then(Option::take);
        done(taken.map(drop).ok_or(status::UNKNOWN_SEGMENT))
    })
}
