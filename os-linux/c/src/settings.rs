//! Settings as a list of names and values, which can grow without any struct changing.

use std::ffi::CStr;
use std::time::Duration;

use transom_c_core::records::FOREVER;
use transom_c_core::{Failure, status};
use transom_linux::{Config, Waiting};

use crate::backend::duration;
use crate::credentials::Admission;
use crate::failure::record;

pub const SPIN_THEN_SLEEP: u32 = 1;
pub const EAGER_LIMIT: u32 = 2;
pub const PEER_COPY: u32 = 3;
pub const ALLOW_USER: u32 = 4;
pub const MAX_PEERS: u32 = 5;
pub const MAX_OPERATIONS: u32 = 6;
pub const MAX_KEYS: u32 = 7;
pub const ACTIVE_LIMIT: u32 = 8;
pub const RESERVE: u32 = 9;
pub const LINGER: u32 = 10;
pub const SLOT_SIZE: u32 = 11;
pub const SLOT_COUNT: u32 = 12;
pub const BUFFER_SIZE: u32 = 13;
pub const BUFFER_COUNT: u32 = 14;
pub const FAIL_FAST: u32 = 15;
pub const RESERVE_PER_PEER: u32 = 16;
pub const PREALLOCATE: u32 = 17;
pub const CONNECT_TIMEOUT: u32 = 18;
pub const REOPEN_WINDOWS: u32 = 19;
pub const LINE: u32 = 20;
pub const MAX_CLIENTS: u32 = 21;
pub const ALLOW_GROUP: u32 = 22;
pub const ALLOW_IF: u32 = 23;
pub const LABEL: u32 = 24;
pub const ACCEPT_FDS: u32 = 25;
pub const FOLDER: u32 = 26;
pub const FEW_DESCRIPTORS: u32 = 27;
pub const GPU: u32 = 32;
pub const GPU_CACHE: u32 = 33;
pub const DSA: u32 = 34;
pub const XPMEM: u32 = 35;

#[repr(C)]
pub struct Setting {
    pub name: u32,
    pub value: u64,
}

impl Setting {
    pub fn get<T: TryFrom<u64>>(&self) -> Result<T, Failure> {
        self.value.try_into().map_err(|_| self.refuse("is out of range"))
    }

    fn address<T>(&self) -> Result<*const T, Failure> {
        match self.get()? {
            0 => Err(self.refuse("needs an address")),
            address => Ok(std::ptr::with_exposed_provenance(address)),
        }
    }

    fn text(&self) -> Result<&str, Failure> {
        // SAFETY: only a C caller can make a setting, and promises what the header asks.
        let text = unsafe { CStr::from_ptr(self.address()?) };
        text.to_str().map_err(|_| self.refuse("is not UTF-8"))
    }

    pub fn refuse(&self, why: &str) -> Failure {
        let Self { name, value } = self;
        record(status::BAD_SETTING, format_args!("setting {name}, with the value {value}, {why}"))
    }
}

pub fn parse(settings: &[Setting]) -> Result<Config, Failure> {
    let (mut config, mut geometry) = (Config::new(), Config::GEOMETRY);
    for setting @ &Setting { name, value } in settings {
        match name {
            SPIN_THEN_SLEEP => config = config.waiting(waiting(value)),
            EAGER_LIMIT => config = config.eager_limit(setting.get()?),
            PEER_COPY => config = config.peer_copy(value != 0),
            ALLOW_USER => config = config.allow_user(setting.get()?),
            MAX_PEERS => config = config.max_peers(setting.get()?),
            MAX_OPERATIONS => config = config.max_operations(setting.get()?),
            MAX_KEYS => config = config.max_keys(setting.get()?),
            ACTIVE_LIMIT => config = config.active_limit(setting.get()?),
            RESERVE => config = config.reserve(setting.get()?),
            LINGER => config = config.linger(duration(value)),
            SLOT_SIZE => geometry.slot_size = setting.get()?,
            SLOT_COUNT => geometry.slot_count = setting.get()?,
            BUFFER_SIZE => geometry.buffer_size = setting.get()?,
            BUFFER_COUNT => geometry.buffer_count = setting.get()?,
            FAIL_FAST => config = config.fail_fast(value != 0),
            RESERVE_PER_PEER => config = config.reserve_per_peer(setting.get()?),
            PREALLOCATE => config = config.preallocate(value != 0),
            CONNECT_TIMEOUT => config = config.connect_timeout(duration(value)),
            REOPEN_WINDOWS => config = config.reopen_windows(value != 0),
            FEW_DESCRIPTORS => config = config.few_descriptors(value != 0),
            LINE => geometry.line = setting.get()?,
            MAX_CLIENTS => config = config.max_clients(setting.get()?),
            ALLOW_GROUP => config = config.allow_group(setting.get()?),
            ACCEPT_FDS => config = config.accept_fds(value != 0),
            #[cfg(feature = "gpu")]
            GPU => config = config.gpu(value != 0),
            #[cfg(feature = "gpu")]
            GPU_CACHE => config = config.gpu_cache(setting.get()?),
            #[cfg(not(feature = "gpu"))]
            GPU | GPU_CACHE => return Err(setting.refuse("needs a library with the feature `gpu`")),
            #[cfg(feature = "dsa")]
            DSA => config = config.dsa(value != 0),
            #[cfg(not(feature = "dsa"))]
            DSA => return Err(setting.refuse("needs a library with the feature `dsa`")),
            #[cfg(feature = "xpmem")]
            XPMEM => config = config.xpmem(value != 0),
            #[cfg(not(feature = "xpmem"))]
            XPMEM => return Err(setting.refuse("needs a library with the feature `xpmem`")),
            ALLOW_IF => {
                // SAFETY: only a C caller can make a setting, and promises what the header asks.
                let test = unsafe { *setting.address::<Admission>()? };
                config = config.allow_if(move |who| test.allows(who));
            }
            LABEL => config = config.label(setting.text()?),
            FOLDER => config = config.folder(setting.text()?),
            _ => return Err(setting.refuse("is unknown")),
        }
    }
    geometry.check().map_err(|error| record(status::BAD_SETTING, error))?;
    Ok(config.geometry(geometry))
}

pub fn waiting(spin: u64) -> Waiting {
    match spin {
        0 => Waiting::Sleep,
        FOREVER => Waiting::BusyPoll,
        _ => Waiting::SpinThenSleep(Duration::from_nanos(spin)),
    }
}
