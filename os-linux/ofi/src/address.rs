//! An endpoint's address: `transom://HOST/NAME`, padded with zeros to 64 bytes.
//!
//! `HOST` stands for this boot and network namespace, which is as far as a plain name reaches.

use std::ffi::c_void;
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::net::{IpAddr, UdpSocket};
use std::sync::LazyLock;

use crate::abi::{FI_EHOSTUNREACH, FI_EINVAL};
use crate::error::Code;

pub const LEN: usize = 64;
const SCHEME: &str = "transom://";
const MAX_NAME: usize = LEN - SCHEME.len() - "0123456789abcdef/\0".len();
/// How the names of endpoints start that were made for a service, and that were made up.
const SERVICE: &str = "ofi-service-";
const UNIQUE: &str = "ofi-process-";

static HOST: LazyLock<String> = LazyLock::new(|| {
    let mut id = std::fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let namespace = std::fs::read_link("/proc/self/ns/net").unwrap_or_default();
    id.extend(namespace.as_os_str().as_encoded_bytes());
    // FNV-1a: the standard hasher may differ between two builds of the provider.
    let step = |hash: u64, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    format!("{:016x}", id.iter().fold(0xcbf2_9ce4_8422_2325, step))
});

/// An address on this host. Without a name it asks a new endpoint to make one up.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Address {
    name: String,
}

pub enum BadAddress {
    Malformed(String),
    Elsewhere(String),
}

impl Address {
    pub fn unique() -> Self {
        let random = RandomState::new().hash_one(());
        Self { name: format!("{UNIQUE}{}-{random:016x}", std::process::id()) }
    }

    /// Whether nobody can have it before its endpoint is there.
    pub fn is_unique(&self) -> bool {
        self.name.starts_with(UNIQUE)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    fn named(name: String) -> Result<Self, BadAddress> {
        let plain = |byte: u8| byte.is_ascii_graphic() && !b":/".contains(&byte);
        if name.len() <= MAX_NAME && name.bytes().all(plain) {
            Ok(Self { name })
        } else {
            Err(BadAddress::Malformed(name))
        }
    }

    fn parse(text: &str) -> Result<Self, BadAddress> {
        match text.strip_prefix(SCHEME).and_then(|rest| rest.split_once('/')) {
            Some((host, name)) if host == *HOST => Self::named(name.into()),
            Some(_) => Err(BadAddress::Elsewhere(text.into())),
            None => Err(BadAddress::Malformed(text.into())),
        }
    }

    /// # Safety
    /// As for [`text`].
    pub unsafe fn read(bytes: *const c_void, len: usize) -> Result<Self, BadAddress> {
        // SAFETY: the caller vouches for the bytes.
        Self::parse(&unsafe { text(bytes, len) })
    }

    /// `node` is a whole address, or else names this host.
    pub fn resolve(node: Option<&str>, service: Option<&str>) -> Result<Self, BadAddress> {
        match (node, service) {
            (Some(node), None) if node.contains("://") => Self::parse(node),
            (Some(node), _) if !is_this_host(node) => Err(BadAddress::Elsewhere(node.into())),
            (_, None | Some("0")) => Ok(Self::default()),
            (_, Some(service)) => Self::named(format!("{SERVICE}{service}")),
        }
    }

    pub fn to_bytes(&self) -> [u8; LEN] {
        let (mut bytes, text) = ([0; LEN], self.to_string());
        bytes[..text.len()].copy_from_slice(text.as_bytes());
        bytes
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

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{SCHEME}{}/{}", *HOST, self.name)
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
                "{text:?} is on another host or in another network namespace, and this provider \
                 reaches only processes that share both"
            ),
        }
    }
}

impl From<BadAddress> for Code {
    fn from(bad: BadAddress) -> Self {
        let elsewhere = matches!(bad, BadAddress::Elsewhere(_));
        if elsewhere && crate::library::settings().remote_comm {
            // The program was told that this would work, so it has no good message of its own.
            eprintln!("transom: {bad}");
        } else {
            crate::library::log(crate::abi::FI_LOG_WARN, bad);
        }
        Self(if elsewhere { FI_EHOSTUNREACH } else { FI_EINVAL })
    }
}
