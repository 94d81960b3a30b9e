//! Turns the `NAME` on a command line into an endpoint. No subcommand looks inside a name.

use std::time::Duration;

use anyhow::{Result, anyhow};
use transom_linux::{Config, Endpoint, PeerId, SetupError, WindowError};

use crate::access::Access;

/// The arguments that say where and how to meet a peer.
#[derive(clap::Args)]
pub struct Address {
    /// A plain name, the path of a socket, `window:PATH`, `udp://HOST:PORT`, `serial:PATH` or `rpmsg:NAME`
    pub name: String,
    /// Move large messages through the link's buffers, never by `process_vm_readv`
    #[arg(long)]
    no_peer_copy: bool,
    #[command(flatten)]
    access: Access,
}

impl Address {
    fn config(&self) -> Config {
        self.access.config().peer_copy(!self.no_peer_copy)
    }

    /// An endpoint at which peers arrive, each with an `Event::Joined`.
    pub fn listen(&self) -> Result<Endpoint> {
        listen(self.config(), &self.name)
    }

    /// An endpoint with a link to the one that listens here, which has `timeout` to appear.
    pub fn connect(&self, timeout: Duration) -> Result<(Endpoint, PeerId)> {
        let mut endpoint = self.config().open()?;
        let peer = endpoint.within(timeout).connect(&self.name);
        let peer = peer.map_err(|error| cannot("connect", "to", &self.name, error))?;
        Ok((endpoint, peer))
    }
}

pub fn listen(config: Config, name: &str) -> Result<Endpoint> {
    config.reopen_windows(true).bind(name).map_err(|error| cannot("listen", "on", name, error))
}

/// Says what could not be done and why, with no phrase twice.
pub fn cannot(verb: &str, at: &str, name: &str, error: SetupError) -> anyhow::Error {
    match error {
        // Only this kind of error does not say what it is about.
        SetupError::Os { doing, error } if doing == verb => {
            anyhow!("cannot {verb} {at} {name:?}: {error}")
        }
        SetupError::Os { doing, error } => {
            anyhow!("cannot {verb} {at} {name:?}: failed to {doing}: {error}")
        }
        SetupError::Window(error @ WindowError::File { .. }) => error.into(),
        error => anyhow!("cannot {verb}: {error}"),
    }
}
