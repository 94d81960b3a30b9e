//! The addresses that start with `udp:`, `serial:` and `rpmsg:`, which `docs/bridge.md` describes.

use std::path::PathBuf;

use transom_core::bridge::Config;
use transom_core::layout::MIN_MTU;

use super::rpmsg;
use crate::options::Options;
use crate::sys::clock::{self, MILLISECOND};
use crate::sys::rpmsg::Channel;
use crate::{PeerPath, units};

/// The longest packet that Linux sends or takes.
pub(super) const MAX_MTU: u32 = 16384;

#[derive(Clone)]
pub(super) enum Place {
    /// A host and a port.
    #[cfg(feature = "udp")]
    Udp(String),
    #[cfg(feature = "serial")]
    Serial {
        path: PathBuf,
        settings: crate::sys::tty::Settings,
    },
    Rpmsg(rpmsg::Place),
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

/// Takes what only one scheme has.
type Parser = fn(PathBuf, &mut Options) -> Result<(Place, Config), String>;

#[cfg(feature = "udp")]
fn udp(path: PathBuf, _options: &mut Options) -> Result<(Place, Config), String> {
    let has_port = |host: &&str| {
        host.rsplit_once(':')
            .is_some_and(|(name, port)| !name.is_empty() && port.parse::<u16>().is_ok())
    };
    let host = path.to_str().and_then(|it| it.strip_prefix("//")).filter(has_port);
    // What an Ethernet frame holds after the headers of IPv6 and UDP.
    Ok((
        Place::Udp(host.ok_or("it is not udp://HOST:PORT")?.into()),
        config(1452, 20 * MILLISECOND),
    ))
}

#[cfg(feature = "serial")]
fn serial(path: PathBuf, options: &mut Options) -> Result<(Place, Config), String> {
    let settings = super::serial::take_settings(options)?;
    Ok((Place::Serial { path, settings }, config(256, 200 * MILLISECOND)))
}

fn rpmsg(path: PathBuf, _options: &mut Options) -> Result<(Place, Config), String> {
    let channel = Channel::parse(&path.to_string_lossy()).map_err(|why| format!("it {why}"))?;
    let config =
        Config { ack_delay: 20 * MILLISECOND, first_timeout: 20 * MILLISECOND, ..Config::rpmsg() };
    Ok((Place::Rpmsg(rpmsg::Place::new(channel)), config))
}

impl Address {
    /// `None` if the scheme is not a carrier's.
    pub fn parse(text: &str) -> Option<Result<Self, String>> {
        let (scheme, rest) = text.split_once(':')?;
        let place: Option<Parser> = match scheme {
            #[cfg(feature = "udp")]
            "udp" => Some(udp),
            #[cfg(feature = "serial")]
            "serial" => Some(serial),
            "rpmsg" => Some(rpmsg),
            other if ["udp", "serial"].contains(&other) => None,
            _ => return None,
        };
        let missing = || format!("this program was built without the feature {scheme:?}");
        Some(place.ok_or_else(missing).and_then(|place| Self::parse_rest(text, rest, place)))
    }

    fn parse_rest(text: &str, rest: &str, place: Parser) -> Result<Self, String> {
        let (path, mut options) = Options::split(rest)?;
        let (place, mut config) = place(path, &mut options)?;
        let most = if config.reliable { config.mtu } else { MAX_MTU };
        config.mtu = options.take("mtu", units::size)?.unwrap_or(config.mtu);
        if !(MIN_MTU..=most).contains(&config.mtu) {
            return Err(format!("mtu is {}, but must be from {MIN_MTU} to {most}", config.mtu));
        }
        config.patience =
            options.take("patience", units::time)?.map_or(config.patience, clock::nanos);
        options.finish().map(|()| Self { text: text.into(), place, config })
    }

    pub fn path(&self) -> PeerPath {
        match self.place {
            #[cfg(feature = "udp")]
            Place::Udp(_) => PeerPath::Udp,
            #[cfg(feature = "serial")]
            Place::Serial { .. } => PeerPath::Serial,
            Place::Rpmsg(_) => PeerPath::Rpmsg,
        }
    }

    pub fn is_udp(&self) -> bool {
        self.path() == PeerPath::Udp
    }
}
