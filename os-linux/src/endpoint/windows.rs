//! The calls about fixed windows.

use super::Timed;
use super::drive::Driver;
use crate::window::{Address, WindowError};
use crate::{PeerId, SetupError};

impl Driver {
    pub(super) fn attach(&mut self, address: Address) -> Result<(), SetupError> {
        self.reap();
        self.with_windows(|windows, cx| windows.attach(cx, address))
    }
}

impl Timed<'_> {
    pub(super) fn connect_window(&mut self, address: Address) -> Result<PeerId, SetupError> {
        let text = address.text.clone();
        self.driver.attach(address)?;
        let answer = self.driver.watch(self.deadline, |driver| match driver.windows.peer(&text) {
            Err(SetupError::Window(WindowError::NoAnswer(_))) => None,
            answer => Some(answer),
        });
        answer.unwrap_or(Err(WindowError::NoAnswer(text).into()))
    }
}
