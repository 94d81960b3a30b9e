//! Publishers, subscribers, servers and clients for tokio.

mod client;
mod owned;

pub use client::AsyncClient;
pub use owned::Async;
