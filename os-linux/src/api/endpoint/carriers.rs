//! The calls about carriers.

use std::net::SocketAddr;

use super::{Endpoint, Timed};
use crate::driver::Driver;
use crate::sys::clock;
use crate::transport::carrier::{Address, Role};
use crate::transport::window;
use crate::{PeerId, SetupError, WindowError};

impl Endpoint {
    /// The UDP address to which this endpoint is bound, which tells the port if that was left to the
    /// system.
    pub fn local_addr(&self) -> Option<SocketAddr> {
        self.driver.carriers.local_addr()
    }
}

/// A call over a carrier, perhaps beside a window.
pub(crate) struct Call {
    line: String,
    /// The window's address, or why this side cannot attach it.
    window: Option<Result<String, SetupError>>,
}

impl Call {
    fn answer(&self, driver: &mut Driver) -> Option<Result<PeerId, SetupError>> {
        let window = self.window.as_ref().and_then(|window| window.as_ref().ok());
        let joined = window.and_then(|window| driver.windows.answer(window).ok());
        joined.map(Ok).or_else(|| driver.carriers.answer(&self.line))
    }

    fn unanswered(self, driver: &Driver) -> SetupError {
        match self.window {
            None => SetupError::Absent(self.line),
            Some(Err(why)) => why,
            Some(Ok(text)) => {
                driver.windows.answer(&text).err().unwrap_or(WindowError::NoAnswer(text).into())
            }
        }
    }
}

impl Driver {
    #[inline(never)]
    pub(crate) fn poll_carriers(&mut self) -> bool {
        self.with_carriers(|carriers, cx| carriers.serve(cx, false))
    }

    /// Opens a line. If the window beside it can be attached, the line only waits to be called.
    pub(crate) fn open_line(
        &mut self,
        window: Option<window::Address>,
        address: Address,
        role: Role,
    ) -> Result<Call, SetupError> {
        let window = window.map(|window| {
            let text = window.text.clone();
            self.attach(window, Default::default()).map(|()| text)
        });
        let role = if matches!(window, Some(Ok(_))) { Role::Standby } else { role };
        let line = address.text.clone();
        self.with_carriers(|carriers, cx| carriers.open(cx, address, role))?;
        Ok(Call { line, window })
    }

    pub(super) fn start_call(
        &mut self,
        window: Option<window::Address>,
        address: Address,
    ) -> Result<PeerId, SetupError> {
        self.serve(0);
        // A refusal has ended its line, and must not begin the next.
        if let Some(answer) = self.carriers.answer(&address.text) {
            return answer;
        }
        let role = Role::Connect(clock::after(self.config.connect_timeout));
        let call = self.open_line(window, address, role)?;
        self.serve(0);
        call.answer(self).unwrap_or_else(|| Err(call.unanswered(self)))
    }

    /// Gives the links that have been closed until `deadline` to deliver what they have left, and
    /// returns whether they did.
    pub(super) fn leave_carriers(&mut self, deadline: u64) -> bool {
        self.watch(deadline, |driver| driver.carriers.is_empty().then_some(()));
        self.carriers.close(&self.poller)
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
        driver.serve(0);
        driver.carriers.forget(&address.text);
        let call = driver.open_line(window, address, Role::Connect(self.deadline))?;
        let answer = driver.watch(self.deadline, |driver| call.answer(driver));
        answer.unwrap_or_else(|| Err(call.unanswered(driver)))
    }
}
