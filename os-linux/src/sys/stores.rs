//! The choice between cached and streaming stores into a link's buffers.
//!
//! What a cached store costs depends on how its line was last written. After a streaming store it
//! must go to main memory, and on a Zen 4 takes three times as long as after another cached one. A
//! trial over the next buffers would therefore never end the lead of streaming stores. So it keeps to
//! one place, and has one run in each lap. If it wins, the lap that follows is not judged.

use transom_core::transfer::Choice;

/// Chooses for payloads of about one length.
#[derive(Clone, Copy)]
pub struct Stores {
    choice: Choice,
    /// The offset at which cached stores are on trial.
    place: usize,
    /// For how many more bytes the trial waits. A pool may turn to other buffers for good.
    patience: usize,
    /// How many more bytes may go to lines that were last streamed to, since cached stores lead.
    streamed: usize,
}

impl Stores {
    pub const fn new(choice: Choice) -> Self {
        Self { choice, place: 0, patience: 0, streamed: 0 }
    }

    /// Whether streaming stores are the cheaper, as far as is known.
    #[inline]
    pub fn streams(&self) -> bool {
        self.choice.other_leads()
    }

    /// Whether they lead by more than a longer round of buffers could make up for.
    pub fn streams_in_any_round(&self) -> bool {
        self.choice.other_leads_by(5)
    }

    /// Whether the `len` bytes at `at` in a region of `size` are streamed, and whether that is timed.
    #[inline]
    pub fn pick(&mut self, (at, len): (usize, usize), size: usize) -> (bool, bool) {
        if self.streams() {
            (self.streamed, self.patience) = (size, self.patience.saturating_sub(len));
            let waits = self.choice.is_amid_trial() && self.patience != 0;
            if waits && !(at..at + len).contains(&self.place) {
                return (true, false);
            }
        } else if self.streamed != 0 {
            self.streamed = self.streamed.saturating_sub(len);
            return (false, false);
        }
        (self.place, self.patience) = (at, 2 * size);
        (self.choice.pick(), self.choice.is_timed())
    }

    pub fn note(&mut self, streamed: bool, nanoseconds: u64, len: usize) {
        self.choice.note(streamed, nanoseconds, len);
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;

    const BUFFER: usize = 16 << 10;
    const COUNT: usize = 192;

    /// A pool, and which of its buffers were last streamed.
    struct Model {
        stores: Stores,
        streamed: [bool; COUNT],
    }

    impl Model {
        /// One in which streaming stores have taken the lead.
        fn streaming() -> Self {
            let stores = Stores::new(Choice::new(12, [64, 512]));
            let mut model = Self { stores, streamed: [false; _] };
            model.run(0..COUNT, 10, 4000);
            assert!(model.stores.streams());
            model
        }

        /// The share of cached runs in so many laps, if one costs `cached` after another.
        fn run(&mut self, buffers: Range<usize>, laps: usize, cached: u64) -> f64 {
            let runs = laps * buffers.len();
            let is_cached = |&index: &usize| {
                let (streams, is_timed) =
                    self.stores.pick((index * BUFFER, BUFFER), COUNT * BUFFER);
                let cost = match (std::mem::replace(&mut self.streamed[index], streams), streams) {
                    (_, true) => 800,
                    (true, false) => cached.max(2500),
                    (false, false) => cached,
                };
                is_timed.then(|| self.stores.note(streams, cost, BUFFER));
                !streams
            };
            buffers.cycle().take(runs).filter(is_cached).count() as f64 / runs as f64
        }
    }

    #[test]
    fn cached_stores_regain_the_lead_although_streaming_ones_make_them_dear() {
        let mut model = Model::streaming();
        model.run(0..COUNT, 7, 600);
        assert!(model.run(0..COUNT, 100, 600) > 0.98);
    }

    #[test]
    fn trials_are_rare_where_streaming_stores_stay_the_cheaper() {
        assert!(Model::streaming().run(0..COUNT, 100, 4000) < 0.005);
    }

    #[test]
    fn a_trial_moves_on_when_its_place_is_no_longer_used() {
        let mut model = Model::streaming();
        while !model.stores.choice.is_amid_trial() {
            model.run(100..101, 1, 4000);
        }
        model.run(0..16, 100, 600);
        assert!(!model.stores.streams());
    }
}
