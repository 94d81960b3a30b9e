//! Peers on other hosts, through another libfabric provider.
//!
//! Each has a *proxy*: a link from the Transom endpoint to itself. For each message from the network,
//! an empty one with the same tag goes through that link, and stands for it in the one matcher. When
//! it has been received, the bytes follow into that receive's buffers.
//!
//! ```text
//!   sender                               receiver
//!   Message, with up to 512 KiB  ---->   proxy, match, copy
//!
//!   Message, OFFERED             ---->   proxy, match, fi_trecv into the program's buffer
//!   fi_tsend from its buffer     <----   Pull, once for each piece
//! ```
//!
//! Long writes and reads are pulled in the same way. Atomics run through the proxy. So the network
//! provider needs no more than untagged messages, and no memory is registered with it.
//!
//! After a system call, the processor mispredicts each return. So the way to one is inlined.
//!
//! | File | Job |
//! |---|---|
//! | `port` | The other provider's objects and calls |
//! | `packet`, `inlet` | The bytes, and the buffers into which they come |
//! | `session`, `state` | What is known of one peer, and of all |
//! | `send` | Operations that begin here, and all that goes out |
//! | `pull` | Long transfers, on both sides |
//! | `serve` | Requests that come in, in their order |
//! | `poll` | Completions, silence and closing |

mod inlet;
mod packet;
mod poll;
mod port;
mod pull;
mod send;
mod serve;
mod session;
mod state;

pub use poll::TICK;
pub use port::check;
pub use send::Operation;
pub use serve::Local;
pub use state::{Network, Outcome};
