//! Whose packet is next on a wire that is mostly full.
//!
//! Room comes for a packet or two at a time, and would always go to the writer that is asked first. So it
//! is kept for one that has found none, and has not had the last turn.

use super::packet::Client;

/// How often one writer is turned away for its sake. It may have given up, or have a lower priority.
const PATIENCE: u8 = 4;

/// A channel's number, and a conversation's place in it.
type Place = u16;

fn place(client: Client) -> Place {
    u16::from_le_bytes([client.channel, client.index])
}

#[derive(Debug)]
pub(super) struct Turns {
    last: Place,
    next: Option<Place>,
    /// How many writes have been turned away for that one: in all, and of the first such writer.
    refusals: u8,
    first: Place,
    repeats: u8,
}

impl Turns {
    pub const NONE: Self = Self::after(Place::MAX);

    const fn after(last: Place) -> Self {
        Self { last, next: None, refusals: 0, first: last, repeats: 0 }
    }

    /// Notes that a writer has found no room.
    pub fn wait(&mut self, client: Client) {
        let place = place(client);
        match self.next {
            None if place != self.last => self.next = Some(place),
            // The room that was kept is too little for it, and would do for another.
            Some(next) if next == place && self.refusals != 0 => *self = Self::after(place),
            _ => {}
        }
    }

    /// Whether a writer that has found room may take it.
    pub fn take(&mut self, client: Client) -> bool {
        let place = place(client);
        if self.next.is_some_and(|next| next != place) {
            self.first = if self.refusals == 0 { place } else { self.first };
            self.refusals += 1;
            self.repeats += u8::from(place == self.first);
            if self.repeats <= PATIENCE && self.refusals != u8::MAX {
                return false;
            }
        }
        *self = Self::after(place);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A write as firmware makes it: once more after a failure.
    fn write(turns: &mut Turns, index: u8, has_room: bool) -> bool {
        let client = Client { channel: 0, index, ticket: 0 };
        (0..2).any(|_| if has_room { turns.take(client) } else { (turns.wait(client), false).1 })
    }

    #[test]
    fn any_number_of_writers_share_room_that_comes_for_one_packet_at_a_time() {
        for writers in 1..=100 {
            let (mut turns, mut sent) = (Turns::NONE, [0; 100]);
            for _ in 0..3 * u32::from(writers) {
                let mut has_room = true;
                for index in 0..writers {
                    while write(&mut turns, index, has_room) {
                        (has_room, sent[usize::from(index)]) =
                            (false, sent[usize::from(index)] + 1);
                    }
                }
            }
            assert!(sent[..writers.into()].iter().all(|&count| count >= 2), "{writers}: {sent:?}");
        }
    }

    #[test]
    fn a_writer_that_needs_more_room_than_there_is_holds_up_no_other() {
        let mut turns = Turns::NONE;
        let mut lap = || (write(&mut turns, 0, true), write(&mut turns, 1, false)).0;
        assert!((0..100).all(|_| lap() || lap()));
    }

    #[test]
    fn a_turn_that_nobody_takes_lapses_whoever_else_has_gone() {
        for (gone, tries) in [(None, 2), (Some(1), 126)] {
            let mut turns = Turns::NONE;
            write(&mut turns, 0, false);
            gone.inspect(|&index| assert!(!write(&mut turns, index, true)));
            assert_eq!((0..200).position(|_| write(&mut turns, 2, true)), Some(tries));
        }
    }
}
