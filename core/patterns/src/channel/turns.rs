//! Whose packet is next on a wire that is mostly full.
//!
//! Room comes for a packet or two at a time, and would always go to the writer that is asked first. So it
//! is kept for one that has found none, and has not had the last turn.

use super::packet::Client;

/// How many writes are turned away for its sake. It may have given up, or have a lower priority.
const PATIENCE: u8 = 4;

/// A channel's number, and a conversation's place in it.
type Place = [u8; 2];

#[derive(Debug)]
pub(super) struct Turns {
    last: Place,
    /// Who is next, while there is any patience.
    next: Place,
    patience: u8,
}

impl Turns {
    pub const NONE: Self = Self { last: [u8::MAX; 2], next: [0; 2], patience: 0 };

    /// Notes that a writer has found no room.
    pub fn wait(&mut self, client: Client) {
        let place = [client.channel, client.index];
        if self.patience == 0 && place != self.last {
            (self.next, self.patience) = (place, PATIENCE);
        }
    }

    /// Whether a writer that has found room may take it.
    pub fn take(&mut self, client: Client) -> bool {
        let place = [client.channel, client.index];
        if self.patience != 0 && place != self.next {
            self.patience -= 1;
            return false;
        }
        (self.last, self.patience) = (place, 0);
        true
    }
}
