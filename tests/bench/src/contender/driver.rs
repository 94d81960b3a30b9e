//! A peer, through a shared library that exports the functions of `peers/peer.h`.

use std::ffi::{CStr, CString, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::{Channel, Posted};
use crate::pair::{Pair, SWAP_SIZE, doze};
use crate::targets::Figure;

type Swap = unsafe extern "C" fn(*const u8, usize, *mut u8);
type Move = unsafe extern "C" fn(*const u8, usize);
type Post = unsafe extern "C" fn(usize, *const u8, usize);

/// `P` is the calls for posting, if the driver has them.
#[derive(Clone, Copy)]
pub struct Driver<P = (), const VIEWS: bool = false> {
    library: Library,
    send: Move,
    recv: Move,
    progress: extern "C" fn(),
    posting: P,
}

#[derive(Clone, Copy)]
pub struct Posting {
    send: Post,
    recv: Post,
    wait: extern "C" fn(usize),
}

#[derive(Clone, Copy)]
struct Library(*mut c_void);

impl Library {
    /// # Safety
    /// `F` is the type that `peer.h` gives the function.
    unsafe fn find<F>(self, name: &CStr) -> Result<F> {
        // SAFETY: the library is never unloaded, and a null pointer is a `None` of any function type.
        let found: Option<F> =
            unsafe { std::mem::transmute_copy(&libc::dlsym(self.0, name.as_ptr())) };
        found.with_context(|| format!("the driver lacks {name:?}"))
    }
}

unsafe extern "C" fn swap(own: *const u8, len: usize, other: *mut u8) {
    use std::slice::{from_raw_parts, from_raw_parts_mut};
    // SAFETY: `peer.h` gives both lengths.
    let (said, heard) = unsafe { (from_raw_parts(own, len), from_raw_parts_mut(other, SWAP_SIZE)) };
    Pair::get().swap(said, heard, doze);
}

impl Driver {
    pub fn open(path: &Path, pair: &Pair) -> Result<Self> {
        let name = CString::new(path.as_os_str().as_bytes())?;
        // SAFETY: the library is one of the drivers, which keep to `peer.h`.
        unsafe {
            let library = Library(libc::dlopen(name.as_ptr(), libc::RTLD_NOW));
            ensure!(!library.0.is_null(), "{}", CStr::from_ptr(libc::dlerror()).to_string_lossy());
            library.find::<extern "C" fn(c_int, Swap)>(c"peer_open")?((!pair.leads).into(), swap);
            let (send, recv) = (library.find(c"peer_send")?, library.find(c"peer_recv")?);
            Ok(Self { library, send, recv, progress: library.find(c"peer_progress")?, posting: () })
        }
    }

    pub fn with_posting(self) -> Result<Driver<Posting>> {
        let Self { library, send, recv, progress, .. } = self;
        // SAFETY: the types are those of `peer.h`.
        let posting = unsafe {
            let (send, recv) = (library.find(c"peer_post_send")?, library.find(c"peer_post_recv")?);
            Posting { send, recv, wait: library.find(c"peer_wait")? }
        };
        Ok(Driver { library, send, recv, progress, posting })
    }

    pub fn views(self) -> Result<Driver<(), true>> {
        let Self { library, progress, posting, .. } = self;
        // SAFETY: the types are those of `peer.h`.
        let [send, recv] =
            [c"peer_send_view", c"peer_recv_view"].map(|it| unsafe { library.find(it) });
        Ok(Driver { library, send: send?, recv: recv?, progress, posting })
    }

    pub fn close(&self) {
        // SAFETY: the type is that of `peer.h`.
        unsafe { self.library.find::<extern "C" fn()>(c"peer_close") }.expect("it has been opened")(
        );
    }
}

impl<P, const VIEWS: bool> Channel for Driver<P, VIEWS> {
    const VIEWS: bool = VIEWS;

    #[inline(always)]
    fn send(&mut self, message: &[u8]) {
        // SAFETY: the driver reads only these bytes, and only during the call.
        unsafe { (self.send)(message.as_ptr(), message.len()) }
    }

    #[inline(always)]
    fn recv(&mut self, buffer: &mut [u8]) {
        // SAFETY: the driver writes only these bytes, and only during the call.
        unsafe { (self.recv)(buffer.as_mut_ptr(), buffer.len()) }
    }

    fn progress(&mut self) {
        (self.progress)();
    }

    fn prepare(&mut self, figure: Figure) {
        // SAFETY: the type is that of `peer.h`.
        let prepare = unsafe { self.library.find::<extern "C" fn(usize, usize)>(c"peer_prepare") };
        prepare.iter().for_each(|prepare| prepare(figure.size, figure.window()));
    }
}

impl Posted for Driver<Posting> {
    #[inline(always)]
    unsafe fn post_send(&mut self, slot: usize, message: *const [u8]) {
        // SAFETY: the caller's promise.
        unsafe { (self.posting.send)(slot, message.cast(), message.len()) }
    }

    #[inline(always)]
    unsafe fn post_recv(&mut self, slot: usize, buffer: *mut [u8]) {
        // SAFETY: the caller's promise.
        unsafe { (self.posting.recv)(slot, buffer.cast(), buffer.len()) }
    }

    #[inline(always)]
    fn wait(&mut self, slot: usize) {
        (self.posting.wait)(slot);
    }
}
