//! Names, and the sockets behind them.
//!
//! A plain name is an abstract Unix socket, which vanishes with its owner. A name with a `/` is a
//! socket file, which reaches other network namespaces but may be left behind by a crash.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{self, FileType, FlockOperation, Mode, OFlags};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use zerocopy::IntoBytes;

use crate::SetupError;
use crate::error::Doing;

/// The most bytes in a plain name.
pub const MAX_NAME: usize = 64;
/// What `sockaddr_un` holds.
const MAX_PATH: usize = 107;
const PREFIX: &str = "transom/";
pub(super) const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

/// Identifies a bound endpoint, however its name is spelled and wherever its folder is mounted.
pub(crate) type Identity = [u8; 72];
pub(super) const NAMELESS: Identity = [0; 72];

fn identity(kind: u8, bytes: &[u8]) -> Identity {
    let mut identity = NAMELESS;
    identity[0] = kind;
    identity[8..][..bytes.len()].copy_from_slice(bytes);
    identity
}

/// The plain name in an identity, if it has one. A peer's may be any bytes.
pub(super) fn plain_name(identity: &Identity) -> String {
    let name = identity[8..].split(|&byte| byte == 0).next().filter(|_| identity[0] == 1);
    String::from_utf8_lossy(name.unwrap_or_default()).into()
}

fn file_identity(stat: &fs::Stat) -> Identity {
    identity(2, [stat.st_dev, stat.st_ino].as_bytes())
}

fn socket() -> Result<OwnedFd, SetupError> {
    net::socket_with(AddressFamily::UNIX, SocketType::STREAM, FLAGS, None).doing("create a socket")
}

#[derive(Clone, Copy)]
pub(super) struct Name<'a>(&'a str);

impl<'a> Name<'a> {
    pub fn parse(text: &'a str) -> Result<Self, SetupError> {
        let name = Self(text);
        let limit = if name.is_path() { MAX_PATH } else { MAX_NAME };
        // A colon before any slash marks another kind of address.
        let colon = text.split('/').next().and_then(|first| first.chars().find(|&c| c == ':'));
        if text.is_empty() {
            Err(SetupError::EmptyName)
        } else if text.len() > limit {
            Err(SetupError::NameTooLong { len: text.len(), limit })
        } else if let Some(bad) = text.chars().find(|c| c.is_control()).or(colon) {
            Err(SetupError::BadName(text.into(), bad))
        } else {
            Ok(name)
        }
    }

    fn is_path(self) -> bool {
        self.0.contains('/')
    }

    fn address(self) -> Result<SocketAddrUnix, SetupError> {
        match self.is_path() {
            true => SocketAddrUnix::new(self.0),
            false => SocketAddrUnix::new_abstract_name(format!("{PREFIX}{}", self.0).as_bytes()),
        }
        .doing("form a socket address")
    }

    /// The identity of whatever has this name now.
    pub fn identity(self) -> Result<Identity, SetupError> {
        if !self.is_path() {
            return Ok(identity(1, self.0.as_bytes()));
        }
        match fs::stat(self.0) {
            Ok(stat) if FileType::from_raw_mode(stat.st_mode).is_socket() => {
                Ok(file_identity(&stat))
            }
            Ok(_) => Err(SetupError::NotASocket(self.0.into())),
            Err(Errno::NOENT) => Err(SetupError::Absent(self.0.into())),
            Err(errno) => Err(errno).doing("look at the path"),
        }
    }

    pub fn connect(self) -> Result<OwnedFd, SetupError> {
        let socket = socket()?;
        match net::connect(&socket, &self.address()?) {
            Err(Errno::CONNREFUSED | Errno::NOENT) => Err(SetupError::Absent(self.0.into())),
            Err(Errno::AGAIN) => Err(SetupError::Busy(self.0.into())),
            result => result.map(|()| socket).doing("connect"),
        }
    }

    /// Makes sure that no other endpoint is between its `bind` and its `listen` in this folder,
    /// when its socket would look stale. The kernel drops the lock of a process that dies.
    fn lock_folder(self) -> Result<OwnedFd, SetupError> {
        let folder = Path::new(self.0).parent().filter(|folder| *folder != Path::new(""));
        let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
        let folder = fs::open(folder.unwrap_or(Path::new(".")), flags, Mode::empty())
            .doing("open the socket's folder")?;
        for _ in 0..1000 {
            match fs::flock(&folder, FlockOperation::NonBlockingLockExclusive) {
                Err(Errno::WOULDBLOCK) => std::thread::sleep(Duration::from_millis(2)),
                result => return result.map(|()| folder).doing("lock the socket's folder"),
            }
        }
        Err(Errno::TIMEDOUT).doing("lock the socket's folder")
    }

    /// Removes a socket file on which nobody listens.
    fn remove_stale(self) -> Result<(), SetupError> {
        match self.identity() {
            Err(SetupError::Absent(_)) => return Ok(()),
            found => found?,
        };
        match self.connect() {
            Err(SetupError::Absent(_)) => fs::unlink(self.0).doing("remove a stale socket"),
            Ok(_) | Err(SetupError::Busy(_)) => Err(SetupError::NameTaken(self.0.into())),
            Err(error) => Err(error),
        }
    }
}

/// A name that this endpoint holds.
pub(super) struct Listener {
    pub socket: OwnedFd,
    pub identity: Identity,
    file: Option<PathBuf>,
}

impl Listener {
    /// With `open_to_all`, a socket file lets other users through to the check on their uid.
    pub fn bind(name: Name, open_to_all: bool) -> Result<Self, SetupError> {
        let lock = name.is_path().then(|| name.lock_folder()).transpose()?;
        if name.is_path() {
            name.remove_stale()?;
        }
        let socket = socket()?;
        match net::bind(&socket, &name.address()?) {
            Err(Errno::ADDRINUSE) => return Err(SetupError::NameTaken(name.0.into())),
            result => result.doing("bind")?,
        }
        let file = name.is_path().then(|| std::path::absolute(name.0)).transpose();
        let listener = Self { socket, identity: name.identity()?, file: file.doing("bind")? };
        if name.is_path() && open_to_all {
            fs::chmod(name.0, Mode::from_raw_mode(0o666))
                .doing("open the socket to other users")?;
        }
        net::listen(&listener.socket, i32::MAX).doing("listen")?;
        // By hand, because a child that another thread has just forked shares the lock.
        lock.inspect(|lock| _ = fs::flock(lock, FlockOperation::Unlock));
        Ok(listener)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Some(file) = &self.file
            && fs::stat(file).is_ok_and(|stat| file_identity(&stat) == self.identity)
        {
            let _ = fs::unlink(file);
        }
    }
}
