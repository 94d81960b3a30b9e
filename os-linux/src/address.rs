//! Which kind of peer an address names.
//!
//! An address starts with a scheme and a colon, or else is the name of a process on this host.

use crate::{SetupError, window};

pub(crate) enum Address<'a> {
    Local(&'a str),
    Window(Box<window::Address>),
}

impl<'a> Address<'a> {
    pub fn parse(text: &'a str) -> Result<Self, SetupError> {
        let bad = |why| SetupError::BadAddress { address: text.into(), why };
        match text.split_once(':') {
            Some(("window", rest)) => window::Address::parse(rest).map(Self::Window).map_err(bad),
            _ => Ok(Self::Local(text)),
        }
    }
}
