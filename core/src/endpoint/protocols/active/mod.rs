//! Active messages: a handler for each id, called from progress.
//!
//! A request costs credit like any message, so one that cannot be handled yet waits in the store
//! and the FIFO still drains. A reply costs none: its handler cannot reply, and so never waits.

pub mod handlers;
pub mod queue;
