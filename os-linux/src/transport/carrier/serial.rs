//! A serial line: the options in its address, and opening it.

use std::path::Path;

use rustix::fs::{self, FileType, FlockOperation};
use rustix::io::Errno;
use rustix::termios::ControlModes;

use super::stream::Stream;
use crate::error::Doing;
use crate::options::Options;
use crate::sys::device::{self, connect};
use crate::sys::tty;
use crate::{SetupError, units};

/// Half of what a tty holds unread.
pub(super) const WINDOW: usize = 2048;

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

pub(super) fn take_settings(options: &mut Options) -> Result<tty::Settings, String> {
    let flows = [("none", ControlModes::empty()), ("rtscts", ControlModes::CRTSCTS)];
    let modes = [options.take("format", format)?, options.choice("flow", flows)?];
    let baud = options.take("baud", units::count)?;
    Ok(tty::Settings { baud, modes: modes.into_iter().flatten().collect() })
}

/// Opens a tty, or connects to a socket such as an emulator has in place of one.
pub(super) fn open(
    (address, mtu): (&str, u32),
    path: &Path,
    settings: tty::Settings,
) -> Result<Stream, SetupError> {
    let text = || address.to_owned();
    let opened = fs::stat(path).and_then(|stat| match FileType::from_raw_mode(stat.st_mode) {
        FileType::Socket => connect(path).map(|file| Some((file, true))),
        FileType::CharacterDevice => device::open(path).map(|file| Some((file, false))),
        _ => Ok(None),
    });
    let (file, is_socket) = match opened {
        Err(Errno::NOENT | Errno::CONNREFUSED | Errno::AGAIN) => Err(SetupError::Absent(text())),
        result => result.doing("open a serial line")?.ok_or_else(|| SetupError::BadAddress {
            address: text(),
            why: "the path is neither a device nor a socket".into(),
        }),
    }?;
    // Two readers would each get some of the bytes. The first one's settings stay.
    if fs::flock(&file, FlockOperation::NonBlockingLockExclusive) == Err(Errno::WOULDBLOCK) {
        return Err(SetupError::NameTaken(text()));
    }
    tty::set(&file, settings).doing("set up the serial line")?;
    Ok(Stream::new(file.into(), is_socket, mtu as usize))
}
