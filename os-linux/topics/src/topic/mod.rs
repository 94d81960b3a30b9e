//! Publish and subscribe.
//!
//! Each member listens on the first free one of its topic's numbered names, and then calls all names
//! of the other kind. So of any two, at least one finds the other, and a crash leaves nothing behind.

mod admission;
mod builder;
mod names;
mod publisher;
pub(crate) mod status;
mod subscriber;

pub use builder::Topic;
pub(crate) use names::Role;
pub use publisher::{Loan, Publisher};
pub use subscriber::Subscriber;
