//! `transom echo`.
//!
//! Each client has one lane for untagged messages and one for tagged ones. A lane is a buffer that
//! is either receiving or being sent back, so a client that stalls holds up only itself.

#![allow(unsafe_code)]

use std::collections::HashMap;

use anyhow::Result;
use transom_linux::{Completion, Endpoint, Error, Event, Filter, OpId, PeerId, To};

use crate::address::Address;
use crate::units::Size;
use crate::{buffer, warn};

pub const DEFAULT_LIMIT: Size = Size(64 << 20);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    address: Address,
    /// The longest message; a client that sends a longer one is disconnected
    #[arg(long, default_value_t = DEFAULT_LIMIT, value_name = "SIZE", allow_hyphen_values = true)]
    max_size: Size,
}

pub fn run(args: Args) -> Result<()> {
    // A limit that cannot be met fails now, and not at the first client.
    buffer::zeroed(args.max_size.0)?;
    let endpoint = args.address.listen()?;
    let mut echo = Echo { endpoint, limit: args.max_size, lanes: HashMap::new() };
    loop {
        match echo.endpoint.next_event() {
            Event::Joined(peer) => echo.welcome(peer),
            Event::Completed(done) => echo.advance(done),
            Event::Rejected(why) => warn(format_args!("turned a client away: {why}")),
            _ => {}
        }
    }
}

#[derive(Clone, Copy)]
struct Lane {
    peer: PeerId,
    tagged: bool,
    replying: bool,
}

struct Echo {
    endpoint: Endpoint,
    limit: Size,
    lanes: HashMap<OpId, Lane>,
}

impl Echo {
    fn welcome(&mut self, peer: PeerId) {
        for tagged in [false, true] {
            let buffer = buffer::zeroed(self.limit.0).unwrap_or_else(|error| {
                warn(format_args!("disconnected a client: {error}"));
                self.endpoint.disconnect(peer);
                Vec::new()
            });
            self.listen(Lane { peer, tagged, replying: false }, buffer);
        }
    }

    /// Posts a lane's receive. The lane ends here, once its client has gone and left no message.
    fn listen(&mut self, lane: Lane, buffer: Vec<u8>) {
        let filter = if lane.tagged { Filter::ANY_TAG } else { Filter::UNTAGGED };
        if let Ok(op) = self.endpoint.post_recv(filter.peer(lane.peer), buffer) {
            self.lanes.insert(op, Lane { replying: false, ..lane });
        }
    }

    fn advance(&mut self, Completion { op, result, mut buffer, .. }: Completion) {
        let Some(lane) = self.lanes.remove(&op) else { return };
        match result {
            Ok(message) if !lane.replying => {
                let to = if lane.tagged { lane.peer.tag(message.tag) } else { To::new(lane.peer) };
                buffer.truncate(message.len);
                match self.endpoint.post_send(message.data.map_or(to, |data| to.data(data)), buffer)
                {
                    Ok(op) => {
                        self.lanes.insert(op, Lane { replying: true, ..lane });
                        return;
                    }
                    Err(refused) => buffer = refused.buffer,
                }
            }
            Err(Error::Truncated { len, .. }) if !lane.replying => {
                let limit = self.limit;
                warn(format_args!(
                    "disconnected a client: {len} bytes exceed the limit of {limit}"
                ));
                self.endpoint.disconnect(lane.peer);
            }
            _ => {}
        }
        // SAFETY: `buffer::zeroed` initialised the whole capacity. `resize` would do that again.
        unsafe { buffer.set_len(buffer.capacity()) };
        self.listen(lane, buffer);
    }
}
