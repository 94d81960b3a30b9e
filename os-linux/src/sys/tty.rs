//! Setting up and leaving a file that may be a terminal.

#![allow(unsafe_code)]

use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::io::Result;
use rustix::ioctl::{Getter, Opcode, ioctl};
use rustix::termios::{self, Action, ControlModes, InputModes, OptionalActions, QueueSelector};

/// How many milliseconds the last bytes get to leave: a bridge's last packet at 9600 baud.
const GRACE: u32 = 40;

/// How a line is set. The default is 8N1 without flow control, at the speed that it has.
#[derive(Clone, Copy)]
pub(crate) struct Settings {
    pub baud: Option<u32>,
    /// The bits for parity, two stop bits and RTS/CTS.
    pub modes: ControlModes,
}

impl Default for Settings {
    fn default() -> Self {
        Self { baud: None, modes: ControlModes::empty() }
    }
}

/// Makes a terminal carry raw bytes, however it was left. Any other file fails only if it was to
/// have other settings than the default.
pub(crate) fn set(file: &OwnedFd, Settings { baud, modes }: Settings) -> Result<()> {
    use ControlModes as C;
    let mut line = match termios::tcgetattr(file) {
        Err(_) if baud.is_none() && modes.is_empty() => return Ok(()),
        result => result?,
    };
    line.make_raw();
    line.input_modes = InputModes::empty();
    line.control_modes -= C::CSTOPB | C::PARODD | C::CMSPAR | C::CRTSCTS;
    line.control_modes |= C::CLOCAL | C::CREAD | modes;
    baud.map(|baud| line.set_speed(baud)).transpose()?;
    termios::tcsetattr(file, OptionalActions::Now, &line)?;
    // Its last user may have suspended its output.
    termios::tcflow(file, Action::OOn)
}

/// Call it before closing a terminal, which would wait up to 30 s for output that a halted peer
/// does not take.
pub(crate) fn let_go(file: &OwnedFd) {
    let Ok(mut line) = termios::tcgetattr(file) else { return };
    // SAFETY: `TIOCOUTQ` writes one `int`.
    let unsent = || unsafe { ioctl(file, Getter::<{ libc::TIOCOUTQ as Opcode }, i32>::new()) };
    if !drains(|| unsent().unwrap_or(0)) {
        let _ = termios::tcflush(file, QueueSelector::OFlush);
    }
    // The UART's own FIFO cannot be flushed, and would wait for CTS.
    if line.control_modes.contains(ControlModes::CRTSCTS) {
        line.control_modes -= ControlModes::CRTSCTS;
        let _ = termios::tcsetattr(file, OptionalActions::Now, &line);
    }
}

/// Whether the count of unsent bytes comes to 0 within the grace.
fn drains(mut unsent: impl FnMut() -> i32) -> bool {
    let pause = Duration::from_millis(1).try_into().ok();
    (0..GRACE).any(|_| {
        unsent() == 0 || {
            let _ = rustix::event::poll(&mut [], pause.as_ref());
            false
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    // A pseudo-terminal has no queue of its own, so a count stands in for a UART.
    #[test]
    fn a_line_that_moves_keeps_its_last_bytes_and_a_halted_one_is_given_up() {
        let mut moving = [35, 20, 5, 0].into_iter();
        assert!(drains(|| moving.next().unwrap()));
        let mut halted = std::iter::repeat_n(4096, GRACE as usize);
        assert!(!drains(|| halted.next().unwrap()));
    }
}
