//! Many links: matching, queued sends and completions.
//!
//! These are the values that the endpoints of `transom-linux` and `transom-bare` take and give.

// Each uses only those before it: the values, `table`, `matching`, `protocols`, `peer`, `calls`.
mod calls;
mod config;
mod error;
mod ids;
mod matching;
mod message;
mod peer;
mod protocols;
mod table;
#[cfg(test)]
mod testing;

pub use calls::engine::Wait;
#[doc(hidden)]
pub use calls::engine::{Endpoint, Limits, OpEntry, PeerEntry, Storage, StoreEntry};
#[doc(hidden)]
pub use calls::receive::Arrival;
pub use calls::remote::{KeyEntry, TargetEntry};
#[doc(hidden)]
pub use calls::send::posted_apart;
#[doc(hidden)]
pub use calls::status::{Credit, Stage};
#[doc(hidden)]
pub use calls::window::{Window, WindowEvent};
pub use calls::zero_copy::Loan;
pub use config::{Config, StoreTooSmall};
pub use error::{End, Error};
pub use ids::{OpId, PeerId, View};
pub use message::{Claim, Completion, Filter, Message, Options, To};
#[doc(hidden)]
pub use peer::all::Ended;
pub use protocols::active::handlers::{Active, Handler, UnknownId};
pub use protocols::rma::aliases::Accesses;
pub use protocols::rma::keys::{At, Key, Rights};
pub use protocols::rma::request::Atomic;
pub use protocols::rma::target::Written;
