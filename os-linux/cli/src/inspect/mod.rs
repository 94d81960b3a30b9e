//! `transom list` and `transom inspect`: finding what an address names, for `text` or `json` to print.

mod json;
mod metrics;
mod services;
mod text;
mod topics;
mod waits;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use transom_linux::SetupError;
use transom_linux::inspect::{self, Regions, Status};

use self::metrics::Metrics;
use crate::{units, write};

#[derive(clap::Args)]
pub struct ListArgs {
    /// Print one JSON object a line, with all that `inspect` shows
    #[arg(long)]
    json: bool,
    /// Print the counters as OpenMetrics
    #[arg(long, conflicts_with = "json")]
    metrics: bool,
}

#[derive(clap::Args)]
pub struct Args {
    /// The address of an endpoint, a topic, a service, `window:PATH[,key=value...]`, or a file that holds a memory dump
    #[arg(required_unless_present = "pid")]
    address: Option<String>,
    /// Show all endpoints of this process, those without a name too
    #[arg(long, conflicts_with = "address")]
    pid: Option<u32>,
    /// How long an owner has to answer, if it must be asked
    #[arg(long, default_value = "2s", value_name = "TIME", value_parser = units::time)]
    #[arg(allow_hyphen_values = true)]
    timeout: Duration,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    /// Print the counters as OpenMetrics
    #[arg(long, conflicts_with = "json")]
    metrics: bool,
}

enum Found {
    Endpoint(Box<Status>),
    Link(Regions),
    Topic(transom_topics::inspect::Topic),
    Service(transom_topics::inspect::Service),
}

fn found(endpoints: impl IntoIterator<Item = Status>) -> impl Iterator<Item = Found> {
    endpoints.into_iter().map(|status| Found::Endpoint(status.into()))
}

pub fn list(args: ListArgs) -> Result<()> {
    let all = inspect::endpoints()?;
    let topics = transom_topics::inspect::topics(Duration::from_millis(500))?;
    let services = transom_topics::inspect::services()?;
    if !args.json && !args.metrics {
        return write(&(text::table(&all) + &topics::table(&topics) + &services::table(&services)));
    }
    let (topics, services) =
        (topics.into_iter().map(Found::Topic), services.into_iter().map(Found::Service));
    print(&Vec::from_iter(found(all).chain(topics).chain(services)), args.json, args.metrics)
}

pub fn run(args: Args) -> Result<()> {
    let all: Vec<_> = match (args.pid, &args.address) {
        (Some(pid), _) => {
            ensure!(exists(pid), "there is no process {pid}");
            let all = inspect::process(pid).with_context(|| format!("process {pid}"))?;
            ensure!(!all.is_empty(), "process {pid} has no endpoint");
            found(all).collect()
        }
        (None, address) => {
            // An endpoint, a topic and a service can have the same name.
            let address = address.as_deref().unwrap_or_default();
            let topic = transom_topics::inspect::topic(address, args.timeout).unwrap_or_default();
            let services = transom_topics::inspect::services().unwrap_or_default();
            let service = services.into_iter().find(|service| service.name == address);
            let others = match find(address, args.timeout) {
                Err(_) if topic.is_some() || service.is_some() => Vec::new(),
                result => result?,
            };
            others
                .into_iter()
                .chain(topic.map(Found::Topic))
                .chain(service.map(Found::Service))
                .collect()
        }
    };
    print(&all, args.json, args.metrics)
}

fn print(all: &[Found], as_json: bool, as_metrics: bool) -> Result<()> {
    if as_metrics {
        let mut metrics = Metrics::default();
        metrics.endpoints(all.iter().filter_map(|found| match found {
            Found::Endpoint(status) => Some(&**status),
            _ => None,
        }));
        for found in all {
            match found {
                Found::Topic(topic) => topics::metrics(&mut metrics, topic),
                Found::Service(service) => services::metrics(&mut metrics, service),
                Found::Endpoint(_) | Found::Link(_) => {}
            }
        }
        return write(&metrics.finish());
    }
    let show = |found: &Found| match (found, as_json) {
        (Found::Endpoint(status), true) => json::endpoint(status),
        (Found::Endpoint(status), false) => text::endpoint(status),
        (Found::Link(regions), true) => json::link(regions),
        (Found::Link(regions), false) => text::link(regions),
        (Found::Topic(topic), true) => topics::json(topic),
        (Found::Topic(topic), false) => topics::text(topic),
        (Found::Service(service), true) => services::json(service),
        (Found::Service(service), false) => services::text(service),
    };
    write(&all.iter().map(show).collect::<Vec<_>>().join(if as_json { "" } else { "\n" }))
}

/// Without `/proc`, or the right to signal it, a process may well exist.
fn exists(pid: u32) -> bool {
    let pid = pid.try_into().ok().and_then(Pid::from_raw);
    pid.is_some_and(|pid| test_kill_process(pid) != Err(Errno::SRCH))
}

fn find(address: &str, timeout: Duration) -> Result<Vec<Found>> {
    if address.starts_with("window:") {
        // Only an endpoint counts messages, so one that has this window is shown too.
        let has_it = |status: &Status| {
            transom_share::is_channel_of(status, address)
                || status.name == address
                || status.peers.iter().any(|peer| peer.name == address)
        };
        let link = Found::Link(inspect::window(address)?);
        let endpoints = inspect::endpoints().unwrap_or_default().into_iter().filter(has_it);
        return Ok([link].into_iter().chain(found(endpoints)).collect());
    }
    let path = Path::new(address);
    match inspect::endpoint(address, timeout) {
        Ok(status) => Ok(found([status]).collect()),
        Err(error @ SetupError::Busy(_)) => {
            Err(error).context("/proc does not show its status, so its owner was asked")
        }
        Err(_) if path.is_file() => {
            ensure!(path.metadata()?.len() > 0, "{path:?} is empty");
            let links = inspect::dump(path)?;
            ensure!(!links.is_empty(), "{path:?} holds no region");
            Ok(links.into_iter().map(Found::Link).collect())
        }
        Err(error @ SetupError::Absent(_)) if address.parse::<u32>().is_ok() => {
            bail!("{error} (for a process, use --pid {address})")
        }
        Err(error) => Err(error.into()),
    }
}
