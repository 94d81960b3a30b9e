//! Finding status files among the descriptors in `/proc`.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::{Mode, OFlags};
use rustix::process::geteuid;

use super::status::{self, Status};
use crate::SetupError;
use crate::driver::status::record::{FILE_NAME, Head};
use crate::error::Doing;
use crate::sys::fd;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Process(pub u32);

pub(super) fn all() -> Result<Vec<Process>, SetupError> {
    // Where nothing is mounted, `/proc` may be an empty folder.
    let entries = fs::metadata("/proc/self").and_then(|_| fs::read_dir("/proc"));
    let entries = entries.doing("list the processes in /proc")?.flatten();
    let mut all: Vec<_> =
        entries.filter_map(|it| it.file_name().to_str()?.parse().ok()).map(Process).collect();
    all.sort_unstable();
    Ok(all)
}

/// The descriptor may have become any other since it was listed, so callers check what they get.
fn open(path: &Path) -> Option<OwnedFd> {
    // Opening a device can have effects. This holds the file without opening it.
    let held = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
        .and_then(fd::raise)
        .ok()?;
    let again = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&held));
    fs::metadata(&again).ok().filter(fs::Metadata::is_file)?;
    open_file(again.as_ref())
}

fn open_file(path: &Path) -> Option<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
    rustix::fs::open(path, flags, Mode::empty()).and_then(fd::raise).ok()
}

impl Process {
    fn path(&self, rest: &str) -> PathBuf {
        format!("/proc/{}/{rest}", self.0).into()
    }

    pub fn is_own_users(&self) -> bool {
        fs::metadata(self.path("")).is_ok_and(|folder| folder.uid() == geteuid().as_raw())
    }

    pub fn shares_network(&self) -> bool {
        fs::read_link(self.path("ns/net")).ok() == fs::read_link("/proc/self/ns/net").ok()
    }

    /// Its memfds of this name, by inode.
    fn memfds(&self, name: &str) -> io::Result<BTreeMap<u64, PathBuf>> {
        let wanted = PathBuf::from(format!("/memfd:{name} (deleted)"));
        let all = fs::read_dir(self.path("fd"))?.flatten().map(|entry| entry.path());
        let mut found = BTreeMap::new();
        for path in all {
            match fs::read_link(&path) {
                Ok(target) if target == wanted => {
                    found.extend(fs::metadata(&path).ok().map(|file| (file.ino(), path)));
                }
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Err(error),
                _ => {}
            }
        }
        Ok(found)
    }

    /// Its id in its own PID namespace, and whether a signal or a debugger has stopped it.
    fn state(&self) -> (u32, bool) {
        // A process chooses its name, which need not be UTF-8.
        let text = fs::read(self.path("status")).unwrap_or_default();
        let text = String::from_utf8_lossy(&text);
        let field = |name| text.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        let inner = field("NSpid:").and_then(|ids| ids.split_whitespace().last()?.parse().ok());
        (inner.unwrap_or(self.0), field("State:").is_some_and(|it| it.starts_with(['T', 't'])))
    }

    /// The endpoints that it has made and `wanted` approves. A forked child holds its parent's too.
    pub fn endpoints(&self, wanted: impl Fn(&Head) -> bool) -> Result<Vec<Status>, SetupError> {
        let files = self.memfds(FILE_NAME).doing("look at the process's descriptors")?;
        let memory = LazyCell::new(|| open_file(&self.path("mem")));
        let read = |path: &PathBuf| {
            let file = open(path)?;
            let head = status::head(&file).filter(&wanted)?;
            let (inner, stopped) = self.state();
            let status = || Status::read(&file, &head, Some(self.0), &|| memory.as_ref());
            (head.pid == inner).then(status).map(|status| Status { stopped, ..status })
        };
        Ok(files.values().filter_map(read).collect())
    }
}
