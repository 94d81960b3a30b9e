//! An endpoint's address, which always has 64 bytes: MPI libraries have room for no more.
//!
//! Without a network it is the text `transom://HOST/NAME`, padded with zeros. `HOST` stands for one
//! boot and network namespace, which is as far as a plain name reaches. With a network, both names
//! fit only in binary:
//!
//! | Bytes | Content |
//! |---|---|
//! | 1 | [`BINARY`] |
//! | 8 | `HOST` |
//! | 1 + n | The service with its length, or 0 and then the 12 bytes of a name that was made up |
//! | 1 + n | The network provider's name with its length |

use std::ffi::c_void;
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::net::{IpAddr, UdpSocket};
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use crate::abi::{FI_EHOSTUNREACH, FI_EINVAL, FI_LOG_WARN};
use crate::error::Code;
use crate::library::log;
use crate::settings::{announce, settings};

pub const LEN: usize = 64;
const SCHEME: &str = "transom://";
/// No text starts with this byte.
const BINARY: u8 = 0xf7;
const MAX_NAME: usize = LEN - SCHEME.len() - "0123456789abcdef/\0".len();
/// How the names of endpoints start that were made for a service, and that were made up.
const SERVICE: &str = "ofi-service-";
const UNIQUE: &str = "ofi-process-";

/// FNV-1a: the standard hasher may differ between two builds of the provider.
fn hash(bytes: &[u8]) -> u64 {
    let step = |hash: u64, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, step)
}

static HOST: LazyLock<u64> = LazyLock::new(|| {
    let mut id = std::fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let namespace = std::fs::read_link("/proc/self/ns/net").unwrap_or_default();
    id.extend(namespace.as_os_str().as_encoded_bytes());
    hash(&id)
});

/// Without a name it asks a new endpoint to make one up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    host: u64,
    name: String,
    /// The network provider's name for the endpoint, if it has one.
    network: Vec<u8>,
}

pub enum BadAddress {
    Malformed(String),
    Elsewhere(String),
}

impl Default for Address {
    fn default() -> Self {
        Self { host: *HOST, name: String::new(), network: Vec::new() }
    }
}

fn unique_name(process: u32, random: u64) -> String {
    format!("{UNIQUE}{process}-{random:016x}")
}

impl Address {
    pub fn unique() -> Self {
        let name = unique_name(std::process::id(), RandomState::new().hash_one(()));
        Self { name, ..Self::default() }
    }

    /// Whether nobody can have it before its endpoint is there.
    pub fn is_unique(&self) -> bool {
        self.name.starts_with(UNIQUE)
    }

    /// Whether it is in this network namespace.
    pub fn is_here(&self) -> bool {
        self.host == *HOST
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// What its peer is called in Transom. Only a service's name needs its host to be told apart.
    pub fn peer_name(&self) -> String {
        if self.is_here() || self.is_unique() {
            self.name.clone()
        } else {
            format!("{:016x}/{}", self.host, self.name)
        }
    }

    pub fn network(&self) -> &[u8] {
        &self.network
    }

    /// What its packets say of their sender.
    pub fn digest(&self) -> u64 {
        hash(&self.to_bytes())
    }

    /// The same endpoint with a name on the network, if both fit.
    pub fn with_network(&self, network: Vec<u8>) -> Option<Self> {
        Some(Self { network, ..self.clone() }).filter(|it| it.to_binary().is_some())
    }

    /// Fails unless an endpoint could be bound to it.
    pub fn own(self) -> Result<Self, BadAddress> {
        if self.is_here() {
            Ok(Self { network: Vec::new(), ..self })
        } else {
            Err(BadAddress::Elsewhere(self.to_string()))
        }
    }

    /// Fails unless there is a way to it.
    pub fn reachable(self) -> Result<Self, BadAddress> {
        let in_folder = |folder| self.is_unique() && Path::new(folder).join(&self.name).exists();
        let on_network = settings().network.is_some() && !self.network.is_empty();
        let reached =
            self.is_here() || on_network || settings().folder.as_ref().is_some_and(in_folder);
        if reached { Ok(self) } else { Err(BadAddress::Elsewhere(self.to_string())) }
    }

    fn named(host: u64, name: String) -> Result<Self, BadAddress> {
        let plain = |byte: u8| byte.is_ascii_graphic() && !b":/".contains(&byte);
        if name.len() <= MAX_NAME && name.bytes().all(plain) {
            Ok(Self { host, name, network: Vec::new() })
        } else {
            Err(BadAddress::Malformed(name))
        }
    }

    fn parse(text: &str) -> Result<Self, BadAddress> {
        let parts = text.strip_prefix(SCHEME).and_then(|rest| rest.split_once('/'));
        let (host, name) = parts.ok_or_else(|| BadAddress::Malformed(text.into()))?;
        let host = u64::from_str_radix(host, 16).map_err(|_| BadAddress::Elsewhere(text.into()))?;
        Self::named(host, name.into())
    }

    pub fn from_binary(bytes: &[u8]) -> Option<Self> {
        let (host, rest) = bytes.strip_prefix(&[BINARY])?.split_first_chunk()?;
        let (name, rest) = match rest.split_first()? {
            (0, rest) => {
                let (process, rest) = rest.split_first_chunk()?;
                let (random, rest) = rest.split_first_chunk()?;
                (unique_name(u32::from_le_bytes(*process), u64::from_le_bytes(*random)), rest)
            }
            (&len, rest) => {
                let (service, rest) = rest.split_at_checked(len.into())?;
                (format!("{SERVICE}{}", str::from_utf8(service).ok()?), rest)
            }
        };
        let (&len, rest) = rest.split_first()?;
        let local = Self::named(u64::from_le_bytes(*host), name).ok()?;
        local.with_network(rest.get(..len.into())?.into())
    }

    fn to_binary(&self) -> Option<Vec<u8>> {
        let mut bytes = vec![BINARY];
        bytes.extend(self.host.to_le_bytes());
        if let Some(service) = self.name.strip_prefix(SERVICE).filter(|it| !it.is_empty()) {
            bytes.push(service.len() as u8);
            bytes.extend(service.bytes());
        } else {
            let (process, random) = self.name.strip_prefix(UNIQUE)?.split_once('-')?;
            bytes.push(0);
            bytes.extend(process.parse::<u32>().ok()?.to_le_bytes());
            bytes.extend(u64::from_str_radix(random, 16).ok()?.to_le_bytes());
        }
        bytes.push(self.network.len() as u8);
        bytes.extend(&self.network);
        (!self.network.is_empty() && bytes.len() <= LEN).then_some(bytes)
    }

    /// # Safety
    /// `bytes` has `len` bytes, or is a text with a zero before that.
    pub unsafe fn read(bytes: *const c_void, len: usize) -> Result<Self, BadAddress> {
        // SAFETY: the caller vouches for the bytes.
        unsafe {
            if len == 0 || bytes.cast::<u8>().read() != BINARY {
                return Self::parse(&text(bytes, len));
            }
            Self::from_binary(std::slice::from_raw_parts(bytes.cast(), len.min(LEN)))
                .ok_or_else(|| BadAddress::Malformed(text(bytes, len)))
        }
    }

    /// `node` is a whole address, or else names this host.
    pub fn resolve(node: Option<&str>, service: Option<&str>) -> Result<Self, BadAddress> {
        match (node, service) {
            (Some(node), None) if node.contains("://") => Self::parse(node)?.reachable(),
            (Some(node), _) if !is_this_host(node) => Err(BadAddress::Elsewhere(node.into())),
            (_, None | Some("0")) => Ok(Self::default()),
            (_, Some(service)) => Self::named(*HOST, format!("{SERVICE}{service}")),
        }
    }

    pub fn to_bytes(&self) -> [u8; LEN] {
        let (mut bytes, used) =
            ([0; LEN], self.to_binary().unwrap_or_else(|| self.to_string().into()));
        bytes[..used.len()].copy_from_slice(&used);
        bytes
    }
}

/// Removes the sockets that crashed processes have left in the folder. Their names never come again.
pub fn sweep(folder: &str) {
    /// A younger one may be in the middle of being bound.
    const AGE: Duration = Duration::from_secs(10);
    let is_stale = |entry: &std::fs::DirEntry| {
        let age = entry.metadata().and_then(|it| it.modified()).ok()?.elapsed().ok()?;
        // A socket of the wrong type is refused in one way by a bound one, and in another by none.
        let refusal = UnixDatagram::unbound().ok()?.connect(entry.path()).err()?;
        Some(age > AGE && refusal.kind() == std::io::ErrorKind::ConnectionRefused)
    };
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        let is_socket =
            entry.file_type().is_ok_and(|it| std::os::unix::fs::FileTypeExt::is_socket(&it));
        if is_socket
            && entry.file_name().to_string_lossy().starts_with(UNIQUE)
            && is_stale(&entry) == Some(true)
        {
            let _ = std::fs::remove_file(entry.path());
        }
    }
}

/// # Safety
/// `bytes` has `len` bytes, or a zero before that.
pub unsafe fn text(bytes: *const c_void, len: usize) -> String {
    // SAFETY: the caller vouches for the bytes.
    let bytes = unsafe {
        std::slice::from_raw_parts(bytes.cast(), libc::strnlen(bytes.cast(), len.min(LEN)))
    };
    String::from_utf8_lossy(bytes).into()
}

/// It asks no name server, which could take seconds.
fn is_this_host(node: &str) -> bool {
    let hostname = || std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    match node.parse::<IpAddr>() {
        Ok(ip) => ip.is_loopback() || UdpSocket::bind((ip, 0)).is_ok(),
        Err(_) => node == "localhost" || node == hostname().trim_end(),
    }
}

/// It leaves the name on the network out.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{SCHEME}{:016x}/{}", self.host, self.name)
    }
}

// `{:?}` escapes control characters.
impl fmt::Display for BadAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Malformed(text) => write!(
                f,
                "{text:?} is no address: one reads {SCHEME}HOST/NAME, and NAME has up to \
                 {MAX_NAME} printable characters but no colon or slash"
            ),
            Self::Elsewhere(text) => write!(
                f,
                "{text:?} is on another host or in another network namespace. To reach it, set \
                 FI_TRANSOM_NETWORK on both sides, and insert the address from its fi_getname"
            ),
        }
    }
}

impl From<BadAddress> for Code {
    fn from(bad: BadAddress) -> Self {
        let elsewhere = matches!(bad, BadAddress::Elsewhere(_));
        if elsewhere && (settings().remote_comm || settings().network.is_some()) {
            // The program was told that this would work, so it has no good message of its own.
            announce(bad);
        } else {
            log(FI_LOG_WARN, bad);
        }
        Self(if elsewhere { FI_EHOSTUNREACH } else { FI_EINVAL })
    }
}
