//! Calls: a request, and its reply or a reason.
//!
//! A client and its server each have a lossless flow to the other. A request's label is its call's
//! id, which the reply repeats. No other client can read either.

mod builder;
mod client;
mod connection;
mod request;
mod server;
mod terms;

pub use builder::Service;
pub use client::{Client, RequestLoan};
pub use request::Request;
pub use server::Server;
pub(crate) use terms::PREFIX;
