//! A peer, through a shared library that exports the functions of `peers/peer.h`.

use std::ffi::{CStr, CString, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use transom_bench::figure::Situation;
use transom_bench::pipe::{Pipe, Port, Posted};
use transom_bench::team::SPEECH;
use transom_bench::traffic::Part;

type Handle = *mut c_void;
type Move = unsafe extern "C" fn(Handle, usize, *const u8, usize);

#[repr(C)]
struct Plan {
    size: usize,
    sends: usize,
    links: usize,
    backlog: usize,
    rank: usize,
}

#[derive(Clone, Copy)]
pub struct Driver {
    library: Handle,
    open: unsafe extern "C" fn(&Plan, *mut u8) -> Handle,
    link: unsafe extern "C" fn(Handle, *const u8),
    close: unsafe extern "C" fn(Handle),
    progress: unsafe extern "C" fn(Handle),
    send: Move,
    recv: unsafe extern "C" fn(Handle, *mut u8, usize),
    post_send: Option<Move>,
    post_recv: Option<Move>,
    wait: Option<unsafe extern "C" fn(Handle, usize)>,
    burden: Option<unsafe extern "C" fn(Handle, c_int)>,
    end: Option<extern "C" fn()>,
}

/// # Safety
/// `F` is the type that `peer.h` gives the function.
unsafe fn find<F>(library: Handle, name: &CStr) -> Result<F> {
    // SAFETY: the library is never unloaded, and a null pointer is a `None` of any function type.
    let found: Option<F> =
        unsafe { std::mem::transmute_copy(&libc::dlsym(library, name.as_ptr())) };
    found.with_context(|| format!("the driver lacks {name:?}"))
}

impl Driver {
    pub fn load(path: &Path) -> Result<Self> {
        let name = CString::new(path.as_os_str().as_bytes())?;
        // SAFETY: the library is one of the drivers, and the fields have the types of `peer.h`.
        unsafe {
            let library = libc::dlopen(name.as_ptr(), libc::RTLD_NOW);
            ensure!(!library.is_null(), "{}", CStr::from_ptr(libc::dlerror()).to_string_lossy());
            Ok(Self {
                library,
                open: find(library, c"peer_open")?,
                link: find(library, c"peer_link")?,
                close: find(library, c"peer_close")?,
                progress: find(library, c"peer_progress")?,
                send: find(library, c"peer_send")?,
                recv: find(library, c"peer_recv")?,
                post_send: find(library, c"peer_post_send").ok(),
                post_recv: find(library, c"peer_post_recv").ok(),
                wait: find(library, c"peer_wait").ok(),
                burden: find(library, c"peer_burden").ok(),
                end: find(library, c"peer_end").ok(),
            })
        }
    }

    pub fn views(self) -> Result<Self> {
        // SAFETY: the types are those of `peer.h`.
        let (send, recv) = unsafe {
            (find(self.library, c"peer_send_view")?, find(self.library, c"peer_recv_view")?)
        };
        Ok(Self { send, recv, ..self })
    }

    pub fn open(self, &Part { team, figure, sends, .. }: &Part) -> Result<Foreign> {
        let (links, backlog) =
            (figure.situation.peers().max(team.cpus.len() - 1), figure.backlog());
        let (plan, mut address) =
            (Plan { size: figure.size, sends, links, backlog, rank: team.rank }, vec![0; SPEECH]);
        // SAFETY: that is an address's size.
        let handle = unsafe { (self.open)(&plan, address.as_mut_ptr()) };
        Ok(Foreign { driver: self, handle, address })
    }

    pub fn end(&self) {
        self.end.inspect(|end| end());
    }
}

/// A driver's port. An error ends the process, with its cause.
pub struct Foreign {
    driver: Driver,
    handle: Handle,
    address: Vec<u8>,
}

impl Drop for Foreign {
    fn drop(&mut self) {
        // SAFETY: this is the port's last use.
        unsafe { (self.driver.close)(self.handle) }
    }
}

impl Port for Foreign {
    fn address(&self) -> Vec<u8> {
        self.address.clone()
    }

    fn link(&mut self, address: &[u8], _: bool) -> Result<()> {
        // SAFETY: it is the whole address of another of this driver's ports.
        unsafe { (self.driver.link)(self.handle, address.as_ptr()) };
        Ok(())
    }

    fn burden(&mut self, situation: Situation) -> Result<()> {
        let burdens = [Situation::Posted, Situation::Masked, Situation::Stored];
        if let Some(burden) = burdens.iter().position(|&it| it == situation) {
            // SAFETY: they are in the order of `enum burden`.
            unsafe { self.driver.burden.context("it has no tags")?(self.handle, burden as c_int) };
        }
        Ok(())
    }
}

impl Pipe for Foreign {
    #[inline(always)]
    fn send(&mut self, link: usize, message: &[u8]) -> Result<()> {
        // SAFETY: the driver reads only these bytes, and only during the call.
        unsafe { (self.driver.send)(self.handle, link, message.as_ptr(), message.len()) };
        Ok(())
    }

    #[inline(always)]
    fn recv(&mut self, buffer: &mut [u8]) -> Result<()> {
        // SAFETY: the driver writes only these bytes, and only during the call.
        unsafe { (self.driver.recv)(self.handle, buffer.as_mut_ptr(), buffer.len()) };
        Ok(())
    }

    fn progress(&mut self) {
        // SAFETY: the port is open.
        unsafe { (self.driver.progress)(self.handle) }
    }
}

const NO_POSTING: &str = "it cannot post operations";

impl Posted for Foreign {
    #[inline(always)]
    unsafe fn post_send(&mut self, slot: usize, message: *const [u8]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            self.driver.post_send.context(NO_POSTING)?(
                self.handle,
                slot,
                message.cast(),
                message.len(),
            )
        };
        Ok(())
    }

    #[inline(always)]
    unsafe fn post_recv(&mut self, slot: usize, buffer: *mut [u8]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            self.driver.post_recv.context(NO_POSTING)?(
                self.handle,
                slot,
                buffer.cast(),
                buffer.len(),
            )
        };
        Ok(())
    }

    #[inline(always)]
    fn wait(&mut self, slot: usize) -> Result<()> {
        // SAFETY: the traffic waits once for each slot that it has posted.
        unsafe { self.driver.wait.context(NO_POSTING)?(self.handle, slot) };
        Ok(())
    }
}
