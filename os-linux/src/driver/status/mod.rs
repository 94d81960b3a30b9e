//! What an endpoint shows to inspectors: a sealed memfd that only it writes, and that they open
//! through `/proc`. So it answers for an owner that is stuck.
//!
//! The counters live there, and are always exact. The rest is copied there now and then.

mod ages;
mod file;
pub(crate) mod record;

pub(crate) use file::StatusFile;
