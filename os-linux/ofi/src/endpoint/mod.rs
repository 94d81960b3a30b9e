//! An endpoint: one of Transom's, any network beside it, and what both are bound to.
//!
//! | File | Job |
//! |---|---|
//! | `open`, `state` | What it keeps |
//! | `routes` | From addresses to peers, and back |
//! | `report` | From the ends of operations to entries and counts |
//! | `import` | Receives that another provider matches |
//! | `progress` | From Transom's and the network's events to those ends |
//! | `transmit`, `access`, `receive` | The operations |
//! | `setup` | Binding, enabling and closing |

mod access;
mod atomic;
mod import;
mod open;
mod progress;
mod receive;
mod report;
mod routes;
mod setup;
mod state;
mod transmit;

pub use atomic::{AtomicRequest, AtomicStyle};
pub use import::Unexpected;
pub use state::Endpoint;
