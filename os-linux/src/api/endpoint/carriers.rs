//! The calls about carriers.

use std::net::SocketAddr;

use super::{Endpoint, Timed};
use crate::transport::carrier::{Address, Role};
use crate::transport::window;
use crate::{PeerId, SetupError};

impl Endpoint {
    /// The UDP address to which this endpoint is bound, which tells the port if that was left to the
    /// system.
    pub fn local_addr(&self) -> Option<SocketAddr> {
        self.driver.carriers.local_addr()
    }
}

impl Timed<'_> {
    pub(super) fn call(
        &mut self,
        window: Option<window::Address>,
        address: Address,
    ) -> Result<PeerId, SetupError> {
        let driver = &mut *self.driver;
        // The last session at this address may have ended since the last look.
        driver.serve();
        driver.carriers.forget(&address.text);
        let call = driver.open_line(window, address, Role::Connect(self.deadline))?;
        let answer = driver.watch(self.deadline, |driver| call.answer(driver));
        answer.unwrap_or_else(|| Err(call.unanswered(driver)))
    }
}
