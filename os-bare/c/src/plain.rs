//! `transom_plain`: the plain link's calls.

use core::ffi::c_void;
use core::mem::MaybeUninit;
use core::task::Poll;

use transom_bare::{Farewell, LinkError, PlainError, Port, Step};
use transom_c_core::arguments::{self, Out};
use transom_c_core::{Status, status};

use crate::window::{self, Bell, Described, Mapping};

/// `TRANSOM_PLAIN_MAX_BUFFERS`.
const BUFFERS: usize = 4;
const OPEN: u32 = u32::from_le_bytes(*b"TrPl");

type Link = transom_core::transfer::plain::Plain<Port<BUFFERS, Mapping, Bell>>;

#[repr(C)]
struct Plain {
    link: MaybeUninit<transom_bare::Plain<BUFFERS, Mapping, Bell>>,
    window: MaybeUninit<Described>,
    /// [`OPEN`] if the rest is set.
    state: u32,
}

const _: () = assert!(size_of::<Plain>() <= 8 * (25 + 3 * size_of::<usize>()));
const _: () = assert!(align_of::<Plain>() <= 8);

/// Runs `call` on a link that is open.
#[inline(always)]
fn with(plain: Option<&mut Plain>, call: impl FnOnce(&mut Link, Described) -> Status) -> Status {
    match plain {
        // SAFETY: only `transom_plain_init` sets that state.
        Some(Plain { link, window, state: OPEN }) => unsafe {
            call(link.assume_init_mut().steps(), window.assume_init())
        },
        _ => status::UNKNOWN_ENDPOINT,
    }
}

/// Takes steps until one is the last, or the time is over. `len` gets the message's length.
#[inline(never)]
fn run(
    plain: Option<&mut Plain>,
    timeout: u64,
    len: &mut usize,
    step: &mut dyn FnMut(&mut Link) -> Step<usize>,
) -> Status {
    with(plain, |link, window| {
        let deadline = window.hooks.deadline(timeout);
        loop {
            match (step(link), window.hooks.left(deadline)) {
                (Step::Done(result), _) => return status_of(result, len),
                (_, 0) => return status::PENDING,
                (Step::Wait, left) => window.hooks.wait(left),
                (Step::Again, _) => {}
            }
        }
    })
}

#[inline(always)]
fn status_of(result: Result<usize, PlainError>, length: &mut usize) -> Status {
    match result {
        Ok(len) => {
            *length = len;
            status::OK
        }
        Err(PlainError::Truncated { len }) => {
            *length = len.try_into().unwrap_or(usize::MAX);
            status::TRUNCATED
        }
        Err(PlainError::Aborted) => status::ABORTED,
        Err(PlainError::Closed) => status::WINDOW_ERROR,
        Err(PlainError::Interrupted | PlainError::Link(LinkError::Reset)) => status::PEER_GONE,
        Err(_) => status::LINK_ERROR,
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_plain_init(plain: *mut Plain, window: Option<Described>) -> Status {
    let (false, Some(window)) = (plain.is_null(), window) else { return status::BAD_ARGUMENT };
    // SAFETY: the caller gives this value and the window to the link.
    unsafe {
        (*plain).state = 0;
        match window.builder().and_then(|builder| builder.plain().map_err(window::status_of)) {
            Ok(link) => {
                let (link, window) = (MaybeUninit::new(link), MaybeUninit::new(window));
                plain.write(Plain { link, window, state: OPEN });
                status::OK
            }
            Err(status) => status,
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_plain_send(
    plain: Option<&mut Plain>,
    bytes: *const c_void,
    len: usize,
    timeout: u64,
) -> Status {
    let Ok(bytes) = arguments::bytes(bytes, len) else { return status::BAD_ARGUMENT };
    // SAFETY: the caller lends them for the call.
    let bytes = unsafe { &*bytes };
    run(plain, timeout, &mut 0, &mut |link| match link.send(bytes) {
        Step::Done(result) => Step::Done(result.map(|()| 0)),
        Step::Again => Step::Again,
        Step::Wait => Step::Wait,
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_plain_recv(
    plain: Option<&mut Plain>,
    buffer: *mut c_void,
    len: usize,
    timeout: u64,
    received: Out<usize>,
) -> Status {
    let Ok(buffer) = arguments::bytes(buffer, len) else { return status::BAD_ARGUMENT };
    // SAFETY: the caller lends it for the call.
    let (buffer, mut len) = (unsafe { &mut *buffer }, 0);
    let status = run(plain, timeout, &mut len, &mut |link| link.recv(buffer));
    received.put(len);
    status
}

#[unsafe(no_mangle)]
extern "C" fn transom_plain_abort_send(plain: Option<&mut Plain>) -> Status {
    with(plain, |link, _| {
        link.abort_send();
        status::OK
    })
}

#[unsafe(no_mangle)]
extern "C" fn transom_plain_abort_recv(plain: Option<&mut Plain>) -> Status {
    with(plain, |link, _| {
        link.abort_recv();
        status::OK
    })
}

#[unsafe(no_mangle)]
extern "C" fn transom_plain_follow(plain: Option<&mut Plain>) -> Status {
    with(plain, |link, _| match link.follow_peer() {
        None => status::OK,
        Some(Farewell::Session) => status::PEER_GONE,
        Some(_) => status::WINDOW_ERROR,
    })
}

#[unsafe(no_mangle)]
extern "C" fn transom_plain_close(mut plain: Option<&mut Plain>, timeout: u64) -> Status {
    let status = with(plain.as_deref_mut(), |link, window| {
        let (hooks, deadline) = (&window.hooks, window.hooks.deadline(timeout));
        loop {
            match link.close(hooks.now(), deadline) {
                Poll::Ready(result) => return result.map_or(status::TIMED_OUT, |()| status::OK),
                Poll::Pending => hooks.wait(hooks.left(deadline)),
            }
        }
    });
    if let Some(plain) = plain {
        plain.state = 0;
    }
    status
}
