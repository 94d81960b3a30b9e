//! Links where no memory is shared: the core's bridge on a UDP socket, a tty or a Unix socket.
//!
//! | Part | Job |
//! |---|---|
//! | `address` | the text that names a carrier |
//! | `wire`, `udp`, `stream` | packets through a descriptor |
//! | `door` | a UDP listener's answers to strangers |
//! | `crossing`, `line` | one bridge, and all the bridges on one wire |
//! | `entry`, `carriers` | one line's peers, and all of an endpoint's lines |
//! | `keeper` | pumping the lines while the user is away |
//! | `relay` | a window joined to a wire, without an endpoint |

#![allow(unsafe_code)]

mod address;
mod carriers;
mod crossing;
mod door;
mod entry;
mod keeper;
mod line;
mod relay;
mod stream;
mod udp;
mod wire;

use std::sync::Arc;

pub(crate) use address::Address;
pub(crate) use carriers::Carriers;
pub(crate) use entry::Role;
pub use relay::{Relay, RelayEvent};
use transom_core::bridge::Counts;

use crate::driver::status::Tally;
use crate::sys::clock;
use crate::transport::port::Memory;
use crossing::Store;
use line::SharedLine;

/// What carries the messages between an endpoint and a peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PeerPath {
    /// Regions that two processes share.
    SharedMemory,
    /// A fixed window.
    Window,
    /// A bridge over the Unix socket to a process, in place of shared regions.
    Socket,
    /// A bridge over UDP.
    Udp,
    /// A bridge over a serial line.
    Serial,
}

impl std::fmt::Display for PeerPath {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::SharedMemory => "shared memory",
            Self::Window => "a window",
            Self::Socket => "a Unix socket",
            Self::Udp => "UDP",
            Self::Serial => "a serial line",
        })
    }
}

/// The Linux half of a bridged link.
pub(crate) struct Bridged {
    line: SharedLine,
    index: usize,
    store: Arc<Store>,
    pub path: PeerPath,
    pub tally: Tally,
}

impl Bridged {
    /// Sends at once what the link has just published, if the window allows.
    #[inline(never)]
    pub fn ring(&self) {
        self.line.get().ring(self.index, clock::now());
    }

    /// # Safety
    /// The result is used only while this lives.
    pub unsafe fn mirror(&self) -> Memory {
        // SAFETY: this keeps the store.
        unsafe { self.store.regions() }.peer
    }

    pub fn keep(&self) -> Arc<dyn Send + Sync> {
        self.store.clone()
    }

    pub fn counts(&self) -> Option<Counts> {
        self.line.get().crossings.get(self.index).map(|crossing| crossing.bridge.counts())
    }
}
