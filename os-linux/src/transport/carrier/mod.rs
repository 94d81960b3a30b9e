//! Links where no memory is shared: the core's bridge on a UDP socket, a tty, a Unix socket or an
//! RPMsg channel.
//!
//! | Part | Job |
//! |---|---|
//! | `address` | the text that names a carrier |
//! | `wire`, `udp`, `stream` | packets through a descriptor |
//! | `serial`, `rpmsg`, `no_udp` | opening a serial line or a channel; the names that remain without the feature `udp` |
//! | `host`, `ancillary` | UDP with a name or a host that has several addresses |
//! | `cookie_check` | a UDP listener's answers to strangers |
//! | `tunnel`, `mux` | one bridge, and all the bridges on one wire |
//! | `medium` | a bridge as its link sees it |
//! | `entry`, `carriers` | one mux's peers, and all of an endpoint's muxes |
//! | `carrier_thread` | pumping the muxes while the user is away |

mod address;
#[cfg(feature = "udp")]
mod ancillary;
mod carrier_thread;
mod carriers;
#[cfg(feature = "udp")]
mod cookie_check;
mod entry;
#[cfg(feature = "udp")]
mod host;
mod medium;
mod mux;
#[cfg(not(feature = "udp"))]
mod no_udp;
mod rpmsg;
#[cfg(feature = "serial")]
mod serial;
mod stream;
mod tunnel;
#[cfg(feature = "udp")]
mod udp;
mod wire;

pub(crate) use address::Address;
pub(crate) use carriers::Carriers;
pub(crate) use entry::Role;
pub(super) use mux::CookieCheck;
pub(super) use tunnel::random_id;
pub(super) use wire::{Remote, Wire};
