//! Publish and subscribe, and calls, between Linux processes. There is no daemon, and long
//! samples are not copied.
//!
//! ```
//! use transom_topics::Topic;
//!
//! let topic = Topic::new("news-in-the-docs");
//! let mut subscriber = topic.subscriber()?; // In any process, and in any order.
//! let mut publisher = topic.publisher()?;
//! publisher.publish(b"hello")?;
//! assert_eq!(subscriber.recv()?.to_vec(), b"hello");
//! # Ok::<(), transom_topics::Error>(())
//! ```
//!
//! Start at [`Topic`] or [`Service`]. The protocols are in `transom-patterns`. Each folder here
//! uses only those before it:
//!
//! | Folder | Holds |
//! |---|---|
//! | `link` | The socket on which two processes meet, pass memory and ring; and waiting |
//! | `flow` | Samples in one direction: a ring, its pool, and the guards |
//! | `topic` | One flow from each publisher to all subscribers |
//! | `service` | Two flows between a server and each client |
//! | `tasks` | The same for tokio |
//! | `inspect` | Both as seen from outside |

#![warn(missing_debug_implementations)]

mod error;
mod flow;
pub mod inspect;
mod link;
mod service;
#[cfg(feature = "tokio")]
mod tasks;
mod topic;
mod types;

pub use error::Error;
pub use flow::Sample;
pub use service::{Client, Request, RequestLoan, Server, Service};
#[cfg(feature = "tokio")]
pub use tasks::{Async, AsyncClient};
pub use topic::{Loan, Publisher, Subscriber, Topic};
pub use transom_linux::{Config, Credentials, MAX_NAME, SetupError, Waiting};
#[doc(inline)]
pub use transom_patterns::call::CallId;
#[doc(inline)]
pub use transom_patterns::ring::MAX_LEN;
pub use types::{Payload, Type, Value};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/topics.md")]
mod guide {}
