//! Bytes that can be checked, and buffers that notice a stray write.

#![allow(unsafe_code)]

use fastrand::Rng;
use transom_core::transfer::Spans;

const GUARD: usize = 16;
const UNTOUCHED: u8 = 0xA5;

/// A length for each protocol with Linux's defaults: inline, inject, a stream, and an offer.
pub const SIZES: [usize; 4] = [8, 4000, 50_000, 1 << 20];

/// `len` bytes that depend on `seed` and on their position.
pub fn pattern(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// Fails at the first difference, without printing megabytes.
#[track_caller]
pub fn assert_same(found: &[u8], expected: &[u8]) {
    assert_eq!(found.len(), expected.len(), "the lengths differ");
    if found != expected {
        let at = found.iter().zip(expected).position(|(a, b)| a != b);
        panic!("{} bytes differ at {at:?}", found.len());
    }
}

/// An operation's buffer: one to four pieces, each between guard bytes.
pub struct Pieces(Vec<Vec<u8>>);

impl Pieces {
    /// Holds `bytes`, cut at random places half of the time.
    pub fn new(bytes: &[u8], rng: &mut Rng) -> Self {
        let count = if rng.bool() { 0 } else { rng.usize(1..Spans::MAX) };
        let mut cuts: Vec<_> = (0..count).map(|_| rng.usize(0..=bytes.len())).collect();
        cuts.extend([0, bytes.len()]);
        cuts.sort_unstable();
        let guard = [UNTOUCHED; GUARD];
        Self(cuts.windows(2).map(|cut| [&guard, &bytes[cut[0]..cut[1]], &guard].concat()).collect())
    }

    /// Room for `len` bytes.
    pub fn room(len: usize, rng: &mut Rng) -> Self {
        Self::new(&vec![UNTOUCHED; len], rng)
    }

    /// # Safety
    /// This value is kept, and not used, until the operation has completed.
    pub unsafe fn spans(&mut self) -> Spans {
        let pieces = self.0.iter_mut().map(|piece| {
            let (start, len) = (piece.as_mut_ptr().wrapping_add(GUARD), piece.len() - 2 * GUARD);
            std::ptr::slice_from_raw_parts(start, len)
        });
        // SAFETY: the caller keeps the pieces.
        unsafe { Spans::list(pieces) }.expect("there are at most four")
    }

    /// Checks the guards, takes the bytes out and overwrites them, as a user who reuses them would.
    pub fn take(&mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for piece in &mut self.0 {
            let end = piece.len() - GUARD;
            assert_eq!(
                [&piece[..GUARD], &piece[end..]],
                [[UNTOUCHED; GUARD]; 2],
                "a guard was hit"
            );
            bytes.extend_from_slice(&piece[GUARD..end]);
            piece.fill(UNTOUCHED);
        }
        bytes
    }

    /// Whether nothing has been written since [`take`](Self::take).
    pub fn is_untouched(&self) -> bool {
        self.0.iter().all(|piece| piece[0] == UNTOUCHED && piece[1..] == piece[..piece.len() - 1])
    }
}
