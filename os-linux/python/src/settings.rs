//! Addresses, the keywords of each constructor, and credentials.

use std::path::PathBuf;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use transom_linux::{self as linux, Config, Waiting};
use transom_topics::{Service, Topic, Type};

use crate::error::seconds;

/// How long a wait spins by default, in seconds.
const SPIN: f64 = 100e-6;

type Keywords<'a, 'py> = Option<&'a Bound<'py, PyDict>>;

/// An address is a string or a path.
pub fn text(address: PathBuf) -> PyResult<String> {
    let invalid = |address| PyValueError::new_err(format!("the address {address:?} is not UTF-8"));
    address.into_os_string().into_string().map_err(invalid)
}

/// Gives `apply` each keyword but those that all have. It also returns whom those admit, and the spin.
fn parse<B>(
    mut builder: B,
    keywords: Keywords,
    apply: impl Fn(B, &str, &Bound<PyAny>) -> PyResult<B>,
) -> PyResult<(B, [Vec<u32>; 2], f64)> {
    let (mut users, mut groups, mut spin) = (Vec::new(), Vec::new(), SPIN);
    for (name, value) in keywords.into_iter().flatten() {
        match name.extract::<String>()?.as_str() {
            "spin" => spin = value.extract()?,
            "allow_users" => users = value.extract()?,
            "allow_groups" => groups = value.extract()?,
            name => builder = apply(builder, name, &value)?,
        }
    }
    Ok((builder, [users, groups], spin))
}

fn admit(config: Config, [users, groups]: [Vec<u32>; 2]) -> Config {
    groups.into_iter().fold(users.into_iter().fold(config, Config::allow_user), Config::allow_group)
}

fn unknown(name: &str) -> PyErr {
    PyTypeError::new_err(format!("{name:?} is not a setting here"))
}

fn named_type(value: &Bound<PyAny>) -> PyResult<Type> {
    value.extract().map(|(name, size): (String, usize)| Type::new(&name, size))
}

/// The settings of an endpoint or a stream, and its spin.
pub fn endpoint(keywords: Keywords) -> PyResult<(Config, f64)> {
    // `Shared` does the spinning, without the lock.
    let config = Config::new().waiting(Waiting::Sleep);
    let (config, admitted, spin) = parse(config, keywords, |config, name, value| {
        Ok(match name {
            "linger" => config.linger(seconds("linger", value.extract()?)?),
            "eager_limit" => config.eager_limit(value.extract()?),
            "peer_copy" => config.peer_copy(value.extract()?),
            "max_peers" => config.max_peers(value.extract()?),
            "max_clients" => config.max_clients(value.extract()?),
            "reserve" => config.reserve(value.extract()?),
            "reserve_per_peer" => config.reserve_per_peer(value.extract()?),
            "folder" => config.folder(&text(value.extract()?)?),
            "label" => config.label(value.extract::<String>()?),
            _ => return Err(unknown(name)),
        })
    })?;
    Ok((admit(config, admitted), spin))
}

pub fn topic(name: &str, keywords: Keywords, publishes: bool) -> PyResult<(Topic, f64)> {
    let (topic, admitted, spin) = parse(Topic::new(name), keywords, |topic, name, value| {
        Ok(match (name, publishes) {
            ("payload_type", _) => topic.payload_type(named_type(value)?),
            ("header_type", _) => topic.header_type(named_type(value)?),
            ("history", _) => topic.history(value.extract()?),
            ("depth", false) => topic.depth(value.extract()?),
            ("lossless", false) => topic.lossless(value.extract()?),
            ("any_type", false) if value.extract()? => topic.any_type(),
            ("any_type", false) => topic,
            ("max_depth", true) => topic.max_depth(value.extract()?),
            ("max_held", true) => topic.max_held(value.extract()?),
            ("max_backlog", true) => topic.max_backlog(value.extract()?),
            ("never_wait", true) => topic.never_wait(value.extract()?),
            _ => return Err(unknown(name)),
        })
    })?;
    Ok((topic.allow_like(&admit(Config::new(), admitted)), spin))
}

pub fn service(name: &str, keywords: Keywords) -> PyResult<(Service, f64)> {
    let (service, admitted, spin) = parse(Service::new(name), keywords, |service, name, value| {
        Ok(match name {
            "request_type" => service.request_type(named_type(value)?),
            "reply_type" => service.reply_type(named_type(value)?),
            "max_backlog" => service.max_backlog(value.extract()?),
            _ => return Err(unknown(name)),
        })
    })?;
    Ok((service.allow_like(&admit(Config::new(), admitted)), spin))
}

/// Who a peer is, as the kernel says.
#[pyclass(frozen, get_all, module = "transom")]
#[derive(Clone)]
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
