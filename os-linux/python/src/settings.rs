//! What endpoints and streams have in common: addresses, settings and credentials.

use std::path::PathBuf;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use transom_linux::{self as linux, Config, Waiting};

use crate::error::seconds;
use crate::shared::SPIN;

/// An address is a string or a path.
pub fn text(address: PathBuf) -> PyResult<String> {
    let invalid = |address| PyValueError::new_err(format!("the address {address:?} is not UTF-8"));
    address.into_os_string().into_string().map_err(invalid)
}

pub struct Settings {
    pub config: Config,
    pub spin: f64,
}

impl Settings {
    pub fn parse(keywords: Option<&Bound<'_, PyDict>>) -> PyResult<Self> {
        // `Shared` does the spinning, without the lock.
        let (mut config, mut spin) = (Config::new().waiting(Waiting::Sleep), SPIN);
        for (name, value) in keywords.into_iter().flatten() {
            match name.extract::<String>()?.as_str() {
                "spin" => spin = value.extract()?,
                "linger" => config = config.linger(seconds("linger", value.extract()?)?),
                "eager_limit" => config = config.eager_limit(value.extract()?),
                "peer_copy" => config = config.peer_copy(value.extract()?),
                "max_peers" => config = config.max_peers(value.extract()?),
                "reserve" => config = config.reserve(value.extract()?),
                "reserve_per_peer" => config = config.reserve_per_peer(value.extract()?),
                "max_clients" => config = config.max_clients(value.extract()?),
                "label" => config = config.label(value.extract::<String>()?),
                "allow_users" => {
                    config =
                        value.extract::<Vec<u32>>()?.into_iter().fold(config, Config::allow_user);
                }
                name => return Err(PyTypeError::new_err(format!("{name:?} is not a setting"))),
            }
        }
        Ok(Self { config, spin })
    }
}

/// Who a peer is, as the kernel says.
#[pyclass(frozen, get_all, module = "transom")]
pub struct Credentials {
    uid: u32,
    gid: u32,
    /// `None` if it is in a PID namespace that this process cannot see.
    pid: Option<u32>,
}

#[pymethods]
impl Credentials {
    fn __repr__(&self) -> String {
        let pid = self.pid.map_or("None".into(), |pid| pid.to_string());
        format!("<transom.Credentials uid={} gid={} pid={pid}>", self.uid, self.gid)
    }
}

impl From<linux::Credentials> for Credentials {
    fn from(linux::Credentials { uid, gid, pid, .. }: linux::Credentials) -> Self {
        Self { uid, gid, pid }
    }
}
