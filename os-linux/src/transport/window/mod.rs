//! Links in fixed windows: memory that this side shares with a coprocessor, a PCI device or an
//! emulator, and that outlives each session.
//!
//! The handshake is the core's. This module maps the memory and works the doorbell.
//!
//! | Part | Job |
//! |---|---|
//! | `address`, `place` | the text that names a window |
//! | `site`, `source`, `uio`, `medium` | from that text to a link in mapped memory |
//! | `bell`, `wire`, `mailbox` | ringing, waiting and acknowledging |
//! | `aperture` | peer copy |
//! | `entry`, `windows` | one window's sessions, and all of an endpoint's windows |
//! | `unlinked`, `inspector` | a window without a link: for a relay, and for an inspector |

mod address;
mod aperture;
mod attachment;
mod bell;
mod entry;
mod inspector;
mod mailbox;
mod medium;
mod place;
mod site;
mod source;
mod uio;
mod unlinked;
mod windows;
mod wire;

pub(crate) use address::Address;
pub(crate) use attachment::Extras;
pub use attachment::{Attachment, Doorbell};
pub(crate) use inspector::Inspector;
pub(crate) use unlinked::Unlinked;
pub(crate) use windows::Windows;
