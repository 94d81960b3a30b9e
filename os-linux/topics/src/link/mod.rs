//! How two processes meet, and how one waits for the other.

mod packet;
mod settings;
mod socket;
mod waiter;

pub(crate) use packet::{Kind, Packet, Refusal};
pub(crate) use settings::{Settings, common_settings};
pub(crate) use socket::{Heard, Link, Listener, Maker, names};
pub(crate) use waiter::{Bell, LISTENER, Party, Waiter, after, block, now};
