//! Which kind of peer an address names.
//!
//! An address starts with a scheme and a colon, or else is the name of a process on this host.

use crate::SetupError;
use crate::transport::carrier;
use crate::transport::local;
use crate::transport::window;

/// Checks the form of a name or an address, and touches nothing that it names.
///
/// ```
/// assert!(transom_linux::check_address("window:/dev/uio0,size=64k").is_ok());
/// assert!(transom_linux::check_address("window:/dev/uio0,size=much").is_err());
/// ```
pub fn check_address(text: &str) -> Result<(), SetupError> {
    match Address::parse(text)? {
        Address::Local(name) if name.starts_with(local::ACTIVATED) => Ok(()),
        Address::Local(name) | Address::Socket(name) => local::Name::parse(name).map(drop),
        _ => Ok(()),
    }
}

pub(crate) enum Address<'a> {
    Local(&'a str),
    /// The same name, reached without shared memory.
    Socket(&'a str),
    Window(Box<window::Address>),
    Carrier(carrier::Address),
    /// A window, and the serial line or RPMsg channel to use if either side cannot attach it.
    Either(Box<window::Address>, carrier::Address),
}

impl<'a> Address<'a> {
    pub fn parse(text: &'a str) -> Result<Self, SetupError> {
        let bad = |why| SetupError::BadAddress { address: text.into(), why };
        match text.split_once(':') {
            Some(("window", rest)) => match rest.split_once(",fallback=") {
                None => window::Address::parse(rest).map(Self::Window).map_err(bad),
                Some((window, line)) => {
                    let line = carrier::Address::parse(line).filter(|_| !line.starts_with("udp:"));
                    let line = line.unwrap_or(Err(
                        "fallback must start with \"serial:\" or \"rpmsg:\"".into(),
                    ));
                    Ok(Self::Either(
                        window::Address::parse(window).map_err(bad)?,
                        line.map_err(bad)?,
                    ))
                }
            },
            Some(("unix", name)) => Ok(Self::Socket(name)),
            _ => match carrier::Address::parse(text) {
                Some(address) => address.map(Self::Carrier).map_err(bad),
                None => Ok(Self::Local(text)),
            },
        }
    }
}
