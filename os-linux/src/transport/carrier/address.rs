//! The addresses that start with `udp:` and `serial:`, which `docs/bridge.md` describes.

use std::path::PathBuf;

use transom_core::bridge::Config;
use transom_core::layout::MIN_MTU;

use crate::sys::clock::{self, MILLISECOND};
use crate::transport::window::options::{Options, duration, number};

/// The longest packet that Linux sends or takes.
pub(super) const MAX_MTU: u32 = 16384;

#[derive(Clone)]
pub(super) enum Place {
    /// A host and a port.
    Udp(String),
    Serial {
        path: PathBuf,
        baud: Option<u32>,
    },
}

#[derive(Clone)]
pub(crate) struct Address {
    /// As it was written, scheme and all.
    pub text: String,
    pub(super) place: Place,
    pub(super) config: Config,
}

/// What all carriers on Linux share. The wire adds its window.
pub(super) fn config(mtu: u32, first_timeout: u64) -> Config {
    let (ack_delay, checksum) = (MILLISECOND / 10, crc32fast::hash);
    Config { ack_delay, first_timeout, checksum, ..Config::new(mtu) }
}

impl Address {
    /// `None` if the scheme is not a carrier's.
    pub fn parse(text: &str) -> Option<Result<Self, String>> {
        let (scheme, rest) = text.split_once(':')?;
        let built = match scheme {
            "udp" => cfg!(feature = "udp"),
            "serial" => cfg!(feature = "serial"),
            _ => return None,
        };
        Some(match built {
            true => Self::parse_rest(text, scheme, rest),
            false => Err(format!("this program was built without the feature {scheme:?}")),
        })
    }

    fn parse_rest(text: &str, scheme: &str, rest: &str) -> Result<Self, String> {
        let (path, mut options) = Options::split(rest)?;
        let (place, mut config) = if scheme == "udp" {
            let has_port = |host: &&str| {
                host.rsplit_once(':')
                    .is_some_and(|(name, port)| !name.is_empty() && port.parse::<u16>().is_ok())
            };
            let host = path.to_str().and_then(|it| it.strip_prefix("//")).filter(has_port);
            // What an Ethernet frame holds after the headers of IPv6 and UDP.
            (
                Place::Udp(host.ok_or("it is not udp://HOST:PORT")?.into()),
                config(1452, 20 * MILLISECOND),
            )
        } else {
            let baud = options.take("baud", number)?;
            if baud == Some(0) {
                return Err("baud is 0".into());
            }
            (Place::Serial { path, baud }, config(256, 200 * MILLISECOND))
        };
        config.mtu = options.take("mtu", number)?.unwrap_or(config.mtu);
        if !(MIN_MTU..=MAX_MTU).contains(&config.mtu) {
            return Err(format!("mtu is {}, but must be from {MIN_MTU} to {MAX_MTU}", config.mtu));
        }
        config.patience = options.take("patience", duration)?.map_or(config.patience, clock::nanos);
        options.finish().map(|()| Self { text: text.into(), place, config })
    }

    pub fn is_udp(&self) -> bool {
        matches!(self.place, Place::Udp(_))
    }
}
