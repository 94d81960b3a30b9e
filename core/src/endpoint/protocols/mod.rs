//! One peer's part in each protocol. Each owns the lists of the operations that it is moving.

pub mod active;
pub mod flush;
pub mod front;
pub mod inbox;
pub mod outbox;
pub mod rendezvous;
pub mod rma;
pub mod state;
