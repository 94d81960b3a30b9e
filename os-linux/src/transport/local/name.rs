//! Names, and the sockets behind them.
//!
//! A plain name is an abstract Unix socket, which vanishes with its owner. A name with a `/` is a
//! socket file, which reaches other network namespaces but may be left behind by a crash.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::event::{Timespec, poll};
use rustix::fs::{self, FileType, FlockOperation, Mode, OFlags};
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SocketAddrUnix, SocketType};
use zerocopy::IntoBytes;

use crate::SetupError;
use crate::error::Doing;
use crate::sys::process::{Process, UNMAPPED_USER};
use crate::sys::socket::{self, QUIETLY};
use crate::sys::{activation, fd};
use rustix::net::sockopt::{socket_acceptconn, socket_type};

/// The most bytes in a plain name.
pub const MAX_NAME: usize = 64;
/// What `sockaddr_un` holds.
const MAX_PATH: usize = 107;
const PREFIX: &str = "transom/";
/// How the address of a socket from the service manager starts.
pub(crate) const ACTIVATED: &str = "systemd:";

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

/// Also tries the calls whose failure could not be reported later, when it would lose a wake-up.
fn socket() -> Result<OwnedFd, SetupError> {
    let socket = socket::create(SocketType::STREAM).doing("create a socket")?;
    let attempts = [
        ("send to a socket", net::send(&socket, &[], QUIETLY).err()),
        ("receive from a socket", net::recv(&socket, &mut [0], RecvFlags::DONTWAIT).err()),
        ("poll a descriptor", poll(&mut [], Some(&Timespec::default())).err()),
    ];
    for (doing, failure) in attempts {
        if let Some(errno @ (Errno::PERM | Errno::ACCESS | Errno::NOSYS)) = failure {
            return Err(errno).doing(doing);
        }
    }
    Ok(socket)
}

#[derive(Clone, Copy)]
pub(crate) struct Name<'a>(&'a str);

impl<'a> Name<'a> {
    pub fn parse(text: &'a str) -> Result<Self, SetupError> {
        let name = Self(text);
        let limit = if name.is_path() { MAX_PATH } else { MAX_NAME };
        // A colon before any slash marks another kind of address.
        let colon = text.split('/').next().and_then(|first| first.chars().find(|&c| c == ':'));
        if text.is_empty() {
            Err(SetupError::EmptyName)
        } else if text.starts_with(ACTIVATED) {
            let why = "only a listener has it; its clients name the socket".into();
            Err(SetupError::BadAddress { address: text.into(), why })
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

    /// The path of a plain name's socket in the folder that an endpoint has, if it has one.
    pub(super) fn within(self, folder: Option<&str>) -> Option<String> {
        folder.filter(|_| !self.is_path()).map(|folder| format!("{folder}/{}", self.0))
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

    /// Whether this is a path at which nobody else could have put a socket of this user's in the
    /// place of the expected one: the user is root, or root has given it the folder.
    pub(super) fn is_reserved_for(self, uid: u32) -> bool {
        let is_guarded = |folder: &Path| {
            let is_theirs =
                |stat: fs::Stat| [0, uid].contains(&stat.st_uid) && stat.st_mode & 0o022 == 0;
            fs::stat(folder).is_ok_and(is_theirs)
        };
        let are_guarded = |file: PathBuf| file.ancestors().skip(1).all(is_guarded);
        let paths = [std::path::absolute(self.0), std::fs::canonicalize(self.0)];
        self.is_path()
            && (uid == 0
                || uid != UNMAPPED_USER && paths.into_iter().all(|it| it.is_ok_and(are_guarded)))
    }

    /// A socket whose owner has died counts as absent, even if a child of the owner keeps it open.
    pub(super) fn connect(self) -> Result<(OwnedFd, Process), SetupError> {
        let (socket, absent) = (socket()?, || SetupError::Absent(self.0.into()));
        match net::connect(&socket, &self.address()?) {
            Err(Errno::CONNREFUSED | Errno::NOENT) => return Err(absent()),
            Err(Errno::AGAIN) => return Err(SetupError::Busy(self.0.into())),
            result => result.doing("connect")?,
        }
        let process = Process::of(&socket)?;
        if process.has_exited() { Err(absent()) } else { Ok((socket, process)) }
    }

    /// Looks in the folder for a name that this network namespace lacks.
    pub(super) fn connect_anywhere(
        self,
        folder: Option<&str>,
    ) -> Result<(OwnedFd, Process), SetupError> {
        match (self.connect(), self.within(folder)) {
            (Err(SetupError::Absent(_)), Some(path)) => Name::parse(&path)?.connect(),
            (result, _) => result,
        }
    }

    /// Whether a live process has bound the socket file, even if it does not listen yet.
    fn is_held(self) -> Result<bool, SetupError> {
        // A socket of the wrong type is refused in one way by a bound one, and in another by none.
        let probe = socket::create(SocketType::DGRAM).doing("create a socket")?;
        match net::connect(&probe, &self.address()?) {
            Err(Errno::CONNREFUSED | Errno::NOENT) => return Ok(false),
            Ok(()) | Err(Errno::PROTOTYPE) => {}
            Err(errno @ Errno::ACCESS) => {
                return Err(errno).doing("replace another user's socket, which may be in use");
            }
            Err(errno) => return Err(errno).doing("tell whether the socket is in use"),
        }
        let caller = socket()?;
        Ok(net::connect(&caller, &self.address()?).is_err() || !Process::of(&caller)?.has_exited())
    }

    /// Keeps two endpoints from removing one stale socket, when the second would hit its successor.
    /// The kernel drops the lock of a process that dies.
    fn lock_folder(self) -> Result<OwnedFd, SetupError> {
        let folder = Path::new(self.0).parent().filter(|folder| *folder != Path::new(""));
        let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
        let folder = fs::open(folder.unwrap_or(Path::new(".")), flags, Mode::empty())
            .and_then(fd::raise)
            .doing("open the socket's folder")?;
        for _ in 0..1000 {
            match fs::flock(&folder, FlockOperation::NonBlockingLockExclusive) {
                Err(Errno::WOULDBLOCK) => std::thread::sleep(Duration::from_millis(2)),
                result => return result.map(|()| folder).doing("lock the socket's folder"),
            }
        }
        Err(Errno::TIMEDOUT).doing("lock the socket's folder")
    }

    /// Frees a name that `bind` has found in use, unless it has a live owner.
    fn remove_stale(self) -> Result<(), SetupError> {
        let check = || match self.identity() {
            Err(SetupError::Absent(_)) => Ok(false),
            Err(error) => Err(error),
            Ok(_) if !self.is_path() || self.is_held()? => {
                Err(SetupError::NameTaken(self.0.into()))
            }
            Ok(_) => Ok(true),
        };
        // Only now the lock, so that a stopped process can hardly ever be found holding it.
        if check()? {
            let lock = self.lock_folder()?;
            let removed = check().and_then(|stale| match stale {
                true => match fs::unlink(self.0) {
                    // The folder is sticky, as /tmp is.
                    Err(errno @ Errno::PERM) => {
                        Err(errno).doing("remove another user's stale socket")
                    }
                    result => result.doing("remove a stale socket"),
                },
                false => Ok(()),
            });
            // By hand, because a child that another thread has just forked shares the lock.
            let _ = fs::flock(lock, FlockOperation::Unlock);
            removed?;
        }
        Ok(())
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
        let (socket, address) = (socket()?, name.address()?);
        let mut bound = net::bind(&socket, &address);
        if bound == Err(Errno::ADDRINUSE) {
            name.remove_stale()?;
            bound = net::bind(&socket, &address);
        }
        match bound {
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
        Ok(listener)
    }

    /// The socket that the service manager listens on for this process. Its file stays the manager's.
    pub fn activated(name: &str) -> Result<Self, SetupError> {
        const DOING: &str = "take a socket from systemd";
        let socket = activation::socket(name).doing(DOING)?;
        let listens = socket_type(&socket) == Ok(SocketType::STREAM)
            && socket_acceptconn(&socket) == Ok(true);
        let address = net::getsockname(&socket).and_then(SocketAddrUnix::try_from);
        let address = address.ok().filter(|_| listens);
        let text = address.as_ref().and_then(|address| {
            let plain = || address.abstract_name()?.strip_prefix(PREFIX.as_bytes());
            str::from_utf8(address.path_bytes().or_else(plain)?).ok()
        });
        let why = "it must be a ListenStream= with a path, or with @transom/NAME";
        let text = text.ok_or_else(|| std::io::Error::other(why)).doing(DOING)?;
        let identity = Name::parse(text)?.identity()?;
        rustix::io::ioctl_fionbio(&socket, true).doing(DOING)?;
        Ok(Self { socket, identity, file: None })
    }

    /// Closes a forked child's copy of the socket, and leaves the name to the parent.
    pub fn disown(mut self) {
        self.file = None;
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
