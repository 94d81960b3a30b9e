//! Making and closing endpoints and links.

use std::ffi::{CStr, c_char};
use std::os::fd::AsRawFd;

use transom_c_core::arguments::{Out, array};
use transom_c_core::calls::{Outcome, done};
use transom_c_core::records::{Endpoint, PeerId, from_peer, to_peer};
use transom_c_core::{Failure, Status, status};
use transom_linux::{self as linux, Config, SetupError};

use crate::backend::duration;
use crate::failure::{guard_setup, setup};
use crate::handles::Handle;
use crate::settings::{self, Setting};

/// `const char *`, which is null or a C string for the length of the call.
#[repr(transparent)]
pub struct Name(*const c_char);

impl Name {
    pub fn parse(&self) -> Result<&str, Failure> {
        if self.0.is_null() {
            return Err(Failure::argument("the name is null"));
        }
        // SAFETY: only a C caller can make one, and promises this.
        let name = unsafe { CStr::from_ptr(self.0) }.to_str();
        name.or(Err(Failure::because(status::BAD_NAME, "the name is not UTF-8")))
    }
}

pub fn with(endpoint: *mut Endpoint, call: impl FnOnce(&mut linux::Endpoint) -> Outcome) -> Status {
    guard_setup(|| Handle::find(endpoint)?.enter(|this| call(&mut this.endpoint)))
}

/// # Safety
/// `settings` has `count` entries.
unsafe fn make(
    (settings, count): (*const Setting, usize),
    endpoint: Out<*mut Endpoint>,
    make: impl FnOnce(Config) -> Result<linux::Endpoint, Failure>,
) -> Status {
    guard_setup(|| {
        let endpoint = endpoint.required()?;
        endpoint.put(std::ptr::null_mut());
        // SAFETY: the caller vouches for them.
        let config = settings::parse(unsafe { &*array(settings, count)? })?;
        done(Handle::new(make(config)?).map(|handle| endpoint.put(handle.as_ptr())))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_open(
    settings: *const Setting,
    count: usize,
    endpoint: Out<*mut Endpoint>,
) -> Status {
    // SAFETY: the C caller vouches for the settings.
    unsafe { make((settings, count), endpoint, |config| config.open().map_err(setup)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_bind(
    name: Name,
    settings: *const Setting,
    count: usize,
    endpoint: Out<*mut Endpoint>,
) -> Status {
    // SAFETY: the C caller vouches for the settings.
    unsafe { make((settings, count), endpoint, |config| config.bind(name.parse()?).map_err(setup)) }
}

#[unsafe(no_mangle)]
pub extern "C" fn transom_close(endpoint: *mut Endpoint) -> Status {
    guard_setup(|| done(Handle::find(endpoint)?.close()))
}

fn link(
    endpoint: *mut Endpoint,
    peer: Out<PeerId>,
    link: impl FnOnce(&mut linux::Endpoint) -> Result<linux::PeerId, Failure>,
) -> Status {
    with(endpoint, |endpoint| {
        let peer = peer.required()?;
        done(link(endpoint).map(|id| peer.put(from_peer(id))))
    })
}

#[unsafe(no_mangle)]
extern "C" fn transom_connect(
    endpoint: *mut Endpoint,
    name: Name,
    timeout: u64,
    peer: Out<PeerId>,
) -> Status {
    link(endpoint, peer, |it| it.within(duration(timeout)).connect(name.parse()?).map_err(setup))
}

#[unsafe(no_mangle)]
extern "C" fn transom_start_connect(
    endpoint: *mut Endpoint,
    name: Name,
    peer: Out<PeerId>,
) -> Status {
    link(endpoint, peer, |endpoint| endpoint.start_connect(name.parse()?).map_err(setup))
}

#[unsafe(no_mangle)]
extern "C" fn transom_loopback(endpoint: *mut Endpoint, peer: Out<PeerId>) -> Status {
    link(endpoint, peer, |endpoint| endpoint.loopback().map_err(setup))
}

#[unsafe(no_mangle)]
extern "C" fn transom_disconnect(endpoint: *mut Endpoint, peer: PeerId) -> Status {
    let peer = to_peer(peer);
    with(endpoint, |endpoint| {
        let linked = endpoint.peer_info(peer).map(drop);
        // A peer that has gone may have left descriptors.
        endpoint.disconnect(peer);
        done(linked)
    })
}

#[unsafe(no_mangle)]
extern "C" fn transom_attach(endpoint: *mut Endpoint, address: Name) -> Status {
    with(endpoint, |endpoint| done(endpoint.attach(address.parse()?).map_err(setup)))
}

#[unsafe(no_mangle)]
extern "C" fn transom_close_window(endpoint: *mut Endpoint, address: Name, timeout: u64) -> Status {
    with(endpoint, |endpoint| {
        let closed = endpoint.within(duration(timeout)).close_window(address.parse()?);
        done(closed.map_err(SetupError::Window).map_err(setup))
    })
}

/// A signal handler may call it, so it leaves the thread's last error alone.
#[unsafe(no_mangle)]
extern "C" fn transom_wake(endpoint: *mut Endpoint) -> Status {
    if Handle::find(endpoint).is_ok_and(Handle::wake) {
        status::OK
    } else {
        status::UNKNOWN_ENDPOINT
    }
}

#[unsafe(no_mangle)]
extern "C" fn transom_fd(endpoint: *mut Endpoint) -> Status {
    with(endpoint, |endpoint| Ok(endpoint.as_raw_fd()))
}
