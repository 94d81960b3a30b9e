//! Byte streams and their listeners, which share one kind of id as sockets do.

use std::ffi::c_void;
use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use transom_c_core::arguments::{self, Out, array};
use transom_c_core::calls::{Outcome, done};
use transom_c_core::table::{self, Entry};
use transom_c_core::{Failure, Status, status};
use transom_linux::{self as linux, Config, Error, Listener, SetupError};

use crate::backend::{duration, keep};
use crate::credentials::Credentials;
use crate::failure::{guard_setup, record, setup};
use crate::settings::{self, Setting};
use crate::setup::Name;

pub type Stream = u64;

enum Socket {
    Listening(Listener),
    Connected(linux::Stream),
}

impl Socket {
    fn connected(&self) -> Result<&linux::Stream, Failure> {
        match self {
            Self::Connected(stream) => Ok(stream),
            Self::Listening(_) => Err(Failure::argument("the id is a listener's")),
        }
    }
}

/// Each with the process that made it. A call holds a clone, so any thread may close it.
type Sockets = Vec<Entry<(Arc<Socket>, u32)>>;

fn sockets() -> MutexGuard<'static, Sockets> {
    static SOCKETS: Mutex<Sockets> = Mutex::new(Vec::new());
    SOCKETS.lock().unwrap_or_else(PoisonError::into_inner)
}

const UNKNOWN: Failure = Failure::because(status::UNKNOWN_ENDPOINT, "the id names no open stream");

fn failure(error: io::Error) -> Failure {
    let error = match error.downcast::<SetupError>() {
        Ok(error) => return setup(error),
        Err(error) => error,
    };
    match (error.get_ref().and_then(|it| it.downcast_ref::<Error>()), error.kind()) {
        (Some(&error), _) => error.into(),
        (None, ErrorKind::TimedOut) => Error::TimedOut.into(),
        (None, ErrorKind::BrokenPipe) => {
            Failure::because(status::PEER_GONE, "the stream is shut down in this direction")
        }
        _ => record(status::FAILED, error),
    }
}

fn with(stream: Stream, call: impl FnOnce(&Socket) -> Outcome) -> Status {
    guard_setup(|| {
        let found = table::find(&mut sockets(), stream).and_then(|place| place.clone());
        let (socket, maker) = found.ok_or(UNKNOWN)?;
        if maker != std::process::id() {
            let why = "the stream is the parent process's";
            return Err(Failure::because(status::UNKNOWN_ENDPOINT, why));
        }
        call(&socket)
    })
}

fn add(stream: Out<Stream>, make: impl FnOnce() -> Result<Socket, Failure>) -> Outcome {
    let stream = stream.required()?;
    stream.put(0);
    let socket = Arc::new(make()?);
    stream.put(keep(&mut sockets(), (socket, std::process::id())));
    Ok(status::OK)
}

/// # Safety
/// `settings` has `count` entries.
unsafe fn config(settings: *const Setting, count: usize) -> Result<Config, Failure> {
    // SAFETY: the caller vouches for them.
    settings::parse(unsafe { &*array(settings, count)? })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_stream_listen(
    name: Name,
    settings: *const Setting,
    count: usize,
    listener: Out<Stream>,
) -> Status {
    let listen = || {
        // SAFETY: the C caller vouches for the settings.
        let config = unsafe { config(settings, count) }?;
        Listener::bind_with(config, name.parse()?).map(Socket::Listening).map_err(failure)
    };
    guard_setup(|| add(listener, listen))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_stream_connect(
    name: Name,
    settings: *const Setting,
    count: usize,
    timeout: u64,
    stream: Out<Stream>,
) -> Status {
    let connect = || {
        // SAFETY: the C caller vouches for the settings.
        let config = unsafe { config(settings, count) }?.connect_timeout(duration(timeout));
        linux::Stream::connect_with(config, name.parse()?).map(Socket::Connected).map_err(failure)
    };
    guard_setup(|| add(stream, connect))
}

#[unsafe(no_mangle)]
extern "C" fn transom_stream_accept(listener: Stream, timeout: u64, stream: Out<Stream>) -> Status {
    with(listener, |socket| {
        let Socket::Listening(listener) = socket else {
            return Err(Failure::argument("the id is not a listener's"));
        };
        let accept = || listener.accept_timeout(duration(timeout)).map_err(failure);
        add(stream, || Ok(Socket::Connected(accept()?.0)))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_stream_read(
    stream: Stream,
    buffer: *mut c_void,
    len: usize,
    timeout: u64,
    count: Out<usize>,
) -> Status {
    with(stream, |socket| {
        let (stream, count) = (socket.connected()?, count.required()?);
        count.put(0);
        // SAFETY: the C caller lends it for the call.
        let buffer = unsafe { &mut *arguments::bytes(buffer, len)? };
        let read = stream.read_within(buffer, duration(timeout));
        done(read.map(|read| count.put(read)).map_err(failure))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_stream_write(
    stream: Stream,
    bytes: *const c_void,
    len: usize,
    timeout: u64,
    count: Out<usize>,
) -> Status {
    with(stream, |socket| {
        let (stream, start, mut written) = (socket.connected()?, Instant::now(), 0);
        count.put(0);
        // SAFETY: the C caller lends them for the call.
        let bytes = unsafe { &*arguments::bytes(bytes, len)? };
        while written < len {
            let left = duration(timeout).saturating_sub(start.elapsed());
            written += stream.write_within(&bytes[written..], left).map_err(failure)?;
            count.put(written);
        }
        Ok(status::OK)
    })
}

#[unsafe(no_mangle)]
extern "C" fn transom_stream_flush(stream: Stream, timeout: u64) -> Status {
    with(stream, |socket| {
        done(socket.connected()?.flush_within(duration(timeout)).map_err(failure))
    })
}

#[unsafe(no_mangle)]
extern "C" fn transom_stream_shutdown(stream: Stream, directions: u32, timeout: u64) -> Status {
    with(stream, |socket| {
        let how = match directions {
            1 => Shutdown::Read,
            2 => Shutdown::Write,
            3 => Shutdown::Both,
            _ => return Err(Failure::argument("`directions` needs TRANSOM_READ or TRANSOM_WRITE")),
        };
        done(socket.connected()?.shutdown_within(how, duration(timeout)).map_err(failure))
    })
}

#[unsafe(no_mangle)]
extern "C" fn transom_stream_credentials(stream: Stream, who: Out<Credentials>) -> Status {
    with(stream, |socket| {
        who.required()?.put(socket.connected()?.credentials().into());
        Ok(status::OK)
    })
}

#[unsafe(no_mangle)]
extern "C" fn transom_stream_fd(stream: Stream) -> Status {
    with(stream, |socket| match socket {
        Socket::Listening(listener) => Ok(listener.as_raw_fd()),
        Socket::Connected(stream) => Ok(stream.as_raw_fd()),
    })
}

#[unsafe(no_mangle)]
extern "C" fn transom_stream_arm(stream: Stream) -> Status {
    with(stream, |socket| match socket {
        Socket::Listening(listener) => Ok(listener.arm().into()),
        Socket::Connected(stream) => Ok(stream.arm().into()),
    })
}

#[unsafe(no_mangle)]
extern "C" fn transom_stream_close(stream: Stream) -> Status {
    guard_setup(|| {
        let taken = table::find(&mut sockets(), stream).and_then(Option::take);
        done(taken.map(drop).ok_or(UNKNOWN))
    })
}
