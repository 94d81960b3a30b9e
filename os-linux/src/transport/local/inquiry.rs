//! An inspector's side of a name.

use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};

use super::greeting::{self, Heard};
use super::name::Name;
use crate::SetupError;
use crate::error::Doing;
use crate::sys::clock;

/// Asks the owner of a name for its status file. Returns that, and the owner's process.
pub(crate) fn ask_for_status(
    name: &str,
    timeout: Duration,
) -> Result<(OwnedFd, Option<u32>), SetupError> {
    let (deadline, (socket, owner)) = (clock::after(timeout), Name::parse(name)?.connect()?);
    if !owner.is_own_user() {
        return Err(SetupError::UserNotAllowed(owner.uid));
    }
    greeting::say_status(&socket, None).doing("ask for a status")?;
    loop {
        let left = deadline.saturating_sub(clock::now());
        match greeting::peek(&socket)? {
            Heard::Status => return Ok((greeting::peek_file(&socket)?, owner.credentials().pid)),
            Heard::Nothing if left == 0 => return Err(SetupError::Busy(name.into())),
            Heard::Nothing => {}
            _ => return Err(SetupError::Handshake("it passed no status")),
        }
        // Older kernels take an `int` of milliseconds.
        let left = Duration::from_nanos(left).min(Duration::from_secs(86_400)).try_into().ok();
        let _ = poll(&mut [PollFd::new(&socket, PollFlags::IN)], left.as_ref());
    }
}
