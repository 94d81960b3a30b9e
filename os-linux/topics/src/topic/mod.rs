//! Publish and subscribe.
//!
//! Each member listens on the first free one of its topic's numbered names, and then calls all names
//! of the other kind. So of any two, at least one finds the other, and a crash leaves nothing behind.

mod admission;
mod builder;
pub mod inspect;
mod names;
mod publisher;
mod status;
mod subscriber;

pub use builder::Topic;
pub use publisher::{Loan, Publisher};
pub use subscriber::Subscriber;
