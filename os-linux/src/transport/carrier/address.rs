//! The addresses that start with `udp:` and `serial:`, which `docs/bridge.md` describes.

use std::path::PathBuf;

use rustix::termios::ControlModes;
use transom_core::bridge::Config;
use transom_core::layout::MIN_MTU;

use crate::options::Options;
use crate::sys::clock::{self, MILLISECOND};
use crate::sys::tty;
use crate::units;

/// The longest packet that Linux sends or takes.
pub(super) const MAX_MTU: u32 = 16384;

#[derive(Clone)]
pub(super) enum Place {
    /// A host and a port.
    Udp(String),
    Serial {
        path: PathBuf,
        settings: tty::Settings,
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

/// Parity and stop bits, in the usual notation.
fn format(text: &str) -> Result<ControlModes, &'static str> {
    use ControlModes as C;
    const FORM: &str = "must be 8N1, 8E1, 8O1, 8N2, 8E2 or 8O2";
    let text = text.to_ascii_uppercase().replace('-', "");
    let [b'8', parity, stop @ (b'1' | b'2')] = *text.as_bytes() else { return Err(FORM) };
    let parity = match parity {
        b'N' => C::empty(),
        b'E' => C::PARENB,
        b'O' => C::PARENB | C::PARODD,
        _ => return Err(FORM),
    };
    Ok(if stop == b'2' { parity | C::CSTOPB } else { parity })
}

fn take_settings(options: &mut Options) -> Result<tty::Settings, String> {
    let flows = [("none", ControlModes::empty()), ("rtscts", ControlModes::CRTSCTS)];
    let modes = [options.take("format", format)?, options.choice("flow", flows)?];
    let baud = options.take("baud", units::count)?;
    Ok(tty::Settings { baud, modes: modes.into_iter().flatten().collect() })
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
            let settings = take_settings(&mut options)?;
            (Place::Serial { path, settings }, config(256, 200 * MILLISECOND))
        };
        config.mtu = options.take("mtu", units::size)?.unwrap_or(config.mtu);
        if !(MIN_MTU..=MAX_MTU).contains(&config.mtu) {
            return Err(format!("mtu is {}, but must be from {MIN_MTU} to {MAX_MTU}", config.mtu));
        }
        config.patience =
            options.take("patience", units::time)?.map_or(config.patience, clock::nanos);
        options.finish().map(|()| Self { text: text.into(), place, config })
    }

    pub fn is_udp(&self) -> bool {
        matches!(self.place, Place::Udp(_))
    }
}
