//! The choice between all of a link's buffers and a few, for a message that floods the caches.
//!
//! Such a message can push a long round of buffers out of the last cache, and on a Zen 5 a short one
//! then gains up to 70%. But its lines stay with the reader, which on a Zen 4 halves the speed. Either
//! shows only over several laps, so a run is a whole *stretch* of the message.

use transom_core::transfer::Choice;

/// More than a lap through the longest round.
pub const STRETCH: usize = 4 << 20;

#[derive(Clone, Copy)]
pub struct Round {
    choice: Choice,
    /// Whether the present run keeps to a few buffers.
    is_short: bool,
    /// Which stretch of its message that is, and when it began.
    stretch: Option<(usize, u64)>,
}

impl Round {
    pub const NEW: Self =
        Self { choice: Choice::new(2, [64, 1024]), is_short: false, stretch: None };

    /// Whether the fragment at this offset in its message should keep to a few buffers.
    pub fn is_short(&mut self, offset: usize, now: impl FnOnce() -> u64) -> bool {
        let stretch = offset / STRETCH;
        if self.stretch.is_none_or(|(present, _)| present != stretch) {
            let now = now();
            // A message's last stretch has no known end, so its run begins anew with the next.
            if let Some((last, start)) = self.stretch.replace((stretch, now))
                && last + 1 == stretch
            {
                self.choice.note(self.is_short, now - start, STRETCH);
                self.is_short = self.choice.pick();
            }
        }
        self.is_short
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_faster_round_leads_whatever_the_pauses_between_messages() {
        const FRAGMENT: usize = STRETCH / 4;
        let (mut round, mut now) = (Round::NEW, 0);
        for (costs, len) in
            [([9, 5], 4 * STRETCH), ([5, 9], 2 * STRETCH + 1), ([5, 3], 4 * STRETCH)]
        {
            let mut send = || {
                now += 1_000_000_000;
                let send_fragment = |&offset: &usize| {
                    let is_short = round.is_short(offset, || now);
                    now += 10_000 * costs[usize::from(is_short)];
                    is_short == (costs[1] < costs[0])
                };
                (0..len).step_by(FRAGMENT).filter(send_fragment).count()
            };
            (0..1000).for_each(|_| _ = send());
            let right: usize = (0..1000).map(|_| send()).sum();
            assert!(right >= 990 * len.div_ceil(FRAGMENT), "{right} fragments, with {costs:?}");
        }
    }
}
