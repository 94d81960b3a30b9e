//! QEMU's monitor, which stands in for remoteproc and for a debugger.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use crate::Result;

/// Long enough for an emulator on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub struct Monitor(UnixStream);

impl Monitor {
    pub fn connect(path: &str) -> Result<Self> {
        let mut monitor = Self(UnixStream::connect(path)?);
        monitor.0.set_read_timeout(Some(PATIENCE))?;
        monitor.await_prompt().map(|()| monitor)
    }

    pub fn run(&mut self, command: &str) -> Result {
        writeln!(self.0, "{command}")?;
        self.await_prompt()
    }

    fn await_prompt(&mut self) -> Result {
        let (mut text, mut byte) = (Vec::new(), [0]);
        while !text.ends_with(b"(qemu) ") {
            self.0.read_exact(&mut byte)?;
            text.extend(byte);
        }
        Ok(())
    }
}
