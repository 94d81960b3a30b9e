//! An RPMsg channel as a wire.

use std::io::ErrorKind;
use std::sync::{Arc, Mutex, PoisonError};

use transom_core::bridge::rpmsg::STANDING_BY;

use crate::SetupError;
use crate::sys::rpmsg::{Channel, Pump, Purpose};

/// The channel that an address names. Opening a node turns it into a name, for every later open.
#[derive(Clone)]
pub(super) struct Place(Arc<Mutex<Channel>>);

impl Place {
    pub fn new(channel: Channel) -> Self {
        Self(Arc::new(Mutex::new(channel)))
    }

    /// A side that `listens` says where it is, since firmware cannot call an unknown address.
    pub fn open(&self, address: &str, listens: bool) -> Result<Pump, SetupError> {
        let purpose = if listens { Purpose::Standby } else { Purpose::Packets };
        let mut channel = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let pump = Pump::open(&mut channel, purpose).map_err(|error| match error.kind() {
            ErrorKind::NotFound => SetupError::Absent(address.into()),
            ErrorKind::ResourceBusy => SetupError::NameTaken(address.into()),
            _ => SetupError::Os { doing: "open the RPMsg channel", error },
        })?;
        if listens {
            pump.send_one(&STANDING_BY);
        }
        Ok(pump)
    }
}
