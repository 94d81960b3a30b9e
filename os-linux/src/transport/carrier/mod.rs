//! Links where no memory is shared: the core's bridge on a UDP socket, a tty, a Unix socket or an
//! RPMsg channel.
//!
//! | Part | Job |
//! |---|---|
//! | `address` | the text that names a carrier |
//! | `wire`, `udp`, `stream` | packets through a descriptor |
//! | `serial`, `rpmsg`, `no_udp` | opening a serial line or a channel; the names that remain without the feature `udp` |
//! | `host`, `ancillary` | UDP with a name or a host that has several addresses |
//! | `door` | a UDP listener's answers to strangers |
//! | `crossing`, `line` | one bridge, and all the bridges on one wire |
//! | `medium` | a bridge as its link sees it |
//! | `entry`, `carriers` | one line's peers, and all of an endpoint's lines |
//! | `keeper` | pumping the lines while the user is away |

mod address;
#[cfg(feature = "udp")]
mod ancillary;
mod carriers;
mod crossing;
#[cfg(feature = "udp")]
mod door;
mod entry;
#[cfg(feature = "udp")]
mod host;
mod keeper;
mod line;
mod medium;
#[cfg(not(feature = "udp"))]
mod no_udp;
mod rpmsg;
#[cfg(feature = "serial")]
mod serial;
mod stream;
#[cfg(feature = "udp")]
mod udp;
mod wire;

pub(crate) use address::Address;
pub(crate) use carriers::Carriers;
pub(super) use crossing::random_id;
pub(crate) use entry::Role;
pub(super) use line::Door;
pub(super) use wire::{Remote, Wire};
