//! One endpoint for many threads or tasks.
//!
//! The endpoint lies behind a lock. A call is an *attempt*, which either ends under the lock or says
//! what it wants. One *runner* at a time makes progress, spins, sleeps on the descriptor, and wakes
//! those whose wants are met: a task of its own on tokio, and else one of the waiting threads.
//! A thread whose receive is the only call needs no runner for as long as it spins.
//!
//! | Part | Job |
//! |---|---|
//! | `hub` | the lock, and attempts as futures |
//! | `state` | who waits for what, and the runner's turn |
//! | `marks` | peers that a handler has marked |
//! | `calls`, `receive` | each call, once for both kinds of handle |
//! | `threads`, `tasks` | the two runners, and their handles |

mod calls;
mod hub;
mod marks;
mod receive;
mod state;
#[cfg(feature = "tokio")]
mod tasks;
mod threads;

pub(crate) use hub::Hub;
pub(crate) use marks::Marks;
pub(crate) use receive::Destination;
#[cfg(feature = "tokio")]
pub(crate) use state::Ticket;
pub(crate) use state::{Attempt, State, Want};
#[cfg(feature = "tokio")]
pub use tasks::AsyncEndpoint;
pub use threads::SharedEndpoint;
