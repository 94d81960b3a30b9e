//! A domain: all that one lock covers.

mod background;
mod idle;
mod lock;
mod objects;
mod shared;
mod sleep;
mod state;

pub use background::stop_all;
pub use shared::Shared;
pub use state::Domain;
