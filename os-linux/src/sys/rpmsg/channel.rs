//! From a channel's name to an open endpoint of `rpmsg_char`.
//!
//! Nodes are numbered anew whenever firmware announces a channel, so each open starts from sysfs:
//!
//! ```text
//! .../remoteproc0/rproc-virtio.1.auto/virtio0/
//!     virtio0.NAME.-1.1024/                       the channel, with `name` and `dst`
//!         rpmsg/rpmsg0/                           its own node, if rpmsg_char is bound to it
//!     virtio0.rpmsg_ctrl.0.0/rpmsg/rpmsg_ctrl0/   makes endpoints to any address of that core
//!         rpmsg1/                                 one that it has made
//! ```
//!
//! An endpoint that is made stays until the firmware stops, and the next process finds it by its
//! label. So a process that is killed leaks none, and the kernel refuses a second user.
#![allow(unsafe_code)]

use std::ffi::OsStr;
use std::io::{Error, ErrorKind, Result};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{FileType, FlockOperation};
use rustix::io::Errno;
use rustix::ioctl::{Opcode, Setter, ioctl, opcode};
use rustix::net::{self, SocketAddrUnix, SocketType};

use crate::sys::{device, socket};

const CHANNELS: &str = "/sys/bus/rpmsg/devices";
const NODES: &str = "/sys/class/rpmsg";

/// `RPMSG_NAME_SIZE`, which counts the final zero.
const NAME_SIZE: usize = 32;

/// How long udev may take to give a new node its owner and mode.
const UDEV_DELAY: Duration = Duration::from_secs(2);

/// Where the addresses of the endpoints that are made begin. The kernel would hand out the lowest
/// that is free, and so give another program what firmware still sends to a host that has gone.
const FIRST_SOURCE: u32 = 0x5400_0000;

/// `struct rpmsg_endpoint_info`.
#[repr(C)]
struct EndpointInfo {
    name: [u8; NAME_SIZE],
    src: u32,
    dst: u32,
}

const CREATE_ENDPOINT: Opcode = opcode::write::<EndpointInfo>(0xB5, 1);

/// What an endpoint is opened for. A window's doorbell and its fallback share one channel.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Rings,
    Packets,
    /// Packets beside a window, which leave the channel's own node to the doorbell.
    Standby,
}

#[derive(Clone, Debug)]
pub(crate) enum Channel {
    /// `core` is a folder above the channel in sysfs.
    Named { name: String, core: Option<String> },
    /// A node of `rpmsg_char`, or a socket of the type `SOCK_SEQPACKET` that stands in for one.
    At(PathBuf),
}

fn attribute(device: &Path, name: &str) -> Option<String> {
    Some(std::fs::read_to_string(device.join(name)).ok()?.trim_end_matches('\n').into())
}

/// A channel writes its address in hexadecimal, and an endpoint as a signed number.
fn destination(device: &Path) -> Option<u32> {
    let text = attribute(device, "dst")?;
    match text.strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16).ok(),
        None => text.parse().ok().map(i32::cast_unsigned),
    }
}

/// The real folders of a bus's or a class's devices, in an order that every process agrees on.
fn devices(folder: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut devices: Vec<_> = entries.filter_map(|it| it.path().canonicalize().ok()).collect();
    devices.sort();
    devices
}

fn is_control(node: &Path) -> bool {
    node.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"rpmsg_ctrl"))
}

/// The name of the remote processor's own device, such as `78000000.r5f`, which no restart changes.
fn core_of(channel: &Path) -> Option<&str> {
    let class = channel.ancestors().find(|folder| folder.ends_with("remoteproc"))?;
    class.parent()?.file_name()?.to_str()
}

fn open_node(node: &Path) -> Result<OwnedFd> {
    let path = Path::new("/dev").join(node.file_name().unwrap_or_default());
    let age = || path.metadata().ok()?.modified().ok()?.elapsed().ok();
    match device::open(&path) {
        // The firmware is stopping, or the node is not ready yet.
        Err(Errno::NODEV | Errno::NXIO | Errno::NETRESET) => Err(Errno::NOENT.into()),
        Err(Errno::ACCESS) if age().is_some_and(|age| age < UDEV_DELAY) => Err(Errno::NOENT.into()),
        Err(Errno::ACCESS) => {
            Err(Error::new(ErrorKind::PermissionDenied, format!("no permission for {path:?}")))
        }
        result => Ok(result?),
    }
}

fn open_endpoint(channel: &Path, purpose: Purpose) -> Result<OwnedFd> {
    let (bus, dst) = channel.parent().zip(destination(channel)).ok_or(Errno::NOENT)?;
    let nodes = || devices(NODES).into_iter().filter(|node| node.starts_with(bus));
    let is_own =
        |node: &PathBuf| node.parent() == Some(&channel.join("rpmsg")) && !is_control(node);
    if let Some(own) = nodes().find(is_own).filter(|_| purpose != Purpose::Standby) {
        return open_node(&own);
    }

    let label = if purpose == Purpose::Rings { "transom-bell" } else { "transom" };
    let made = || {
        nodes().filter(|node| !is_own(node)).find(|node| {
            attribute(node, "name").as_deref() == Some(label) && destination(node) == Some(dst)
        })
    };
    if made().is_none() {
        let control = open_node(&nodes().find(|node| is_control(node)).ok_or(Errno::NOENT)?)?;
        let src = FIRST_SOURCE | (dst & 0x7F_FFFF) << 1 | u32::from(purpose == Purpose::Rings);
        let mut info = EndpointInfo { name: [0; NAME_SIZE], src, dst };
        info.name[..label.len()].copy_from_slice(label.as_bytes());
        // SAFETY: the call reads one such record.
        unsafe { ioctl(&control, Setter::<CREATE_ENDPOINT, _>::new(info)) }?;
    }
    open_node(&made().ok_or(Errno::NOENT)?)
}

impl Channel {
    /// Takes `NAME`, `NAME@CORE` or a path from the root.
    pub fn parse(text: &str) -> std::result::Result<Self, &'static str> {
        let (name, core) = text.split_once('@').map_or((text, None), |(it, at)| (it, Some(at)));
        match name.len() {
            _ if text.starts_with('/') => Ok(Self::At(text.into())),
            _ if core == Some("") => Err("names no core after the @"),
            0 => Err("names no RPMsg channel"),
            1..NAME_SIZE => Ok(Self::Named { name: name.into(), core: core.map(Into::into) }),
            _ => Err("names an RPMsg channel with more than 31 bytes"),
        }
    }

    /// Whether a path is, or may come to be, a node of `rpmsg_char`.
    pub fn is_node(path: &Path) -> bool {
        let path = path.canonicalize().unwrap_or_else(|_| path.into());
        let number = path.to_str().and_then(|path| path.strip_prefix("/dev/rpmsg"));
        number.is_some_and(|number| number.parse::<u32>().is_ok())
    }

    /// The channel that a node leads to, if the firmware has announced one at that address.
    fn behind(node: &Path) -> Option<Self> {
        let node = Path::new(NODES).join(node.canonicalize().ok()?.file_name()?);
        let (node, dst) = (node.canonicalize().ok()?, destination(&node)?);
        let channel = devices(CHANNELS).into_iter().find(|channel| {
            channel.parent().is_some_and(|bus| node.starts_with(bus))
                && destination(channel) == Some(dst)
        })?;
        let core = core_of(&channel).map(Into::into);
        Some(Self::Named { name: attribute(&channel, "name")?, core })
    }

    fn find(name: &str, core: Option<&str>) -> Result<PathBuf> {
        let mut found = devices(CHANNELS);
        found.retain(|channel| {
            attribute(channel, "name").as_deref() == Some(name)
                && core.is_none_or(|core| channel.iter().any(|part| part == OsStr::new(core)))
        });
        if found.len() > 1 {
            let cores: Vec<_> = found.iter().filter_map(|channel| core_of(channel)).collect();
            let why = format!("several have that name, on the cores {cores:?}: write NAME@CORE");
            return Err(Error::new(ErrorKind::InvalidInput, why));
        }
        found.pop().ok_or(Errno::NOENT.into())
    }

    /// Opens an endpoint, and says whether it is a socket. The error's kind is `NotFound` while the
    /// channel is away, and `ResourceBusy` if it has a user. A node that has been opened once is
    /// known by its channel's name from then on, since its number may go to any other.
    pub fn open(&mut self, purpose: Purpose) -> Result<(OwnedFd, bool)> {
        let file = match &*self {
            Self::Named { name, core } => {
                open_endpoint(&Self::find(name, core.as_deref())?, purpose)?
            }
            Self::At(path) => match FileType::from_raw_mode(rustix::fs::stat(path)?.st_mode) {
                FileType::Socket => {
                    let socket = socket::create(SocketType::SEQPACKET)?;
                    return match net::connect(&socket, &SocketAddrUnix::new(path)?) {
                        Err(Errno::CONNREFUSED | Errno::AGAIN) => Err(Errno::NOENT.into()),
                        result => Ok(result.map(|()| (socket, true))?),
                    };
                }
                _ if !Self::is_node(path) => {
                    let why = "the path is neither /dev/rpmsgN nor a socket";
                    return Err(Error::new(ErrorKind::InvalidInput, why));
                }
                _ => {
                    let file = device::open(path)?;
                    Self::behind(path).into_iter().for_each(|named| *self = named);
                    file
                }
            },
        };
        // Older kernels let a node be opened twice.
        match rustix::fs::flock(&file, FlockOperation::NonBlockingLockExclusive) {
            Err(Errno::WOULDBLOCK) => Err(Errno::BUSY.into()),
            _ => Ok((file, false)),
        }
    }
}
