//! The kernel's RPMsg channels: `channel` finds one and opens an endpoint on it, and `pump` moves
//! messages through that endpoint without ever blocking the caller.

mod channel;
mod pump;

pub(crate) use channel::{Channel, Purpose};
pub(crate) use pump::Pump;
