//! One endpoint for many threads or tasks.
//!
//! The endpoint lies behind a lock. A call is an *attempt*, which either ends under the lock or says
//! what it wants. One *runner* at a time makes progress, spins, sleeps on the descriptor, and wakes
//! those whose wants are met: a task of its own on tokio, and else one of the waiting threads.
//! A thread that finds no runner needs none for as long as its receive spins.
//!
//! | Part | Job |
//! |---|---|
//! | `hub` | the lock, and attempts as futures |
//! | `state` | who waits for what, and the runner's turn |
//! | `marks` | peers that a handler has marked |
//! | `calls`, `receive` | each call, once for both kinds of handle |
//! | `signal`, `waiting` | how threads wait, and take turns as the runner |
//! | `threads`, `tasks` | the two handles, and the runner on tokio |

mod calls;
mod hub;
mod marks;
mod receive;
mod signal;
mod state;
#[cfg(feature = "tokio")]
mod tasks;
mod threads;
mod waiting;

pub(crate) use hub::Hub;
pub(crate) use marks::Marks;
pub(crate) use receive::Destination;
#[cfg(feature = "tokio")]
pub(crate) use state::Ticket;
pub(crate) use state::{Attempt, State, Want};
#[cfg(feature = "tokio")]
pub use tasks::AsyncEndpoint;
pub use threads::SharedEndpoint;
