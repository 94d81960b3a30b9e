//! Posted receives, unexpected messages and flow control, as one `Matcher`.
//!
//! It knows no link. Whoever brings it messages keeps a `Source` for each sender, so one matcher can
//! serve several transports.

pub mod credit;
pub mod matcher;
pub mod pages;
pub mod posted;
mod search;
pub mod store;
#[cfg(test)]
mod tests;
