//! A set of small numbers, with a bit for each.

use super::heap::Vector;
use crate::link::Port;

/// Without a heap it stays empty.
pub struct Bits<P: Port>(Vector<u64, P>);

impl<P: Port> Bits<P> {
    pub const fn new() -> Self {
        Self(Vector::new())
    }

    /// Gets memory for the numbers below `count`.
    pub fn reserve(&mut self, count: usize) -> Option<()> {
        (self.0.len()..count.div_ceil(64)).try_for_each(|_| self.0.push(0))
    }

    #[inline]
    pub fn set(&mut self, number: u32, present: bool) {
        if let Some(word) = self.0.get_mut(number as usize / 64) {
            *word = *word & !(1 << (number % 64)) | u64::from(present) << (number % 64);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> {
        (0..).step_by(64).zip(self.0.iter().copied()).flat_map(|(first, mut word)| {
            core::iter::from_fn(move || {
                let bit = word.trailing_zeros();
                word &= word.checked_sub(1)?;
                Some(first + bit)
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::endpoint::testing::Host;

    #[test]
    fn it_gives_the_numbers_that_are_present_in_order() {
        let mut bits = Bits::<Host>::new();
        bits.reserve(129).unwrap();
        [128, 0, 63, 5, 64, 63].into_iter().for_each(|number| bits.set(number, true));
        [5, 6].into_iter().for_each(|number| bits.set(number, false));
        assert!(bits.iter().eq([0, 63, 64, 128]));
    }
}
