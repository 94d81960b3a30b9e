//! Bytes that can be checked, and buffers that notice a stray write.

#![allow(unsafe_code)]

use std::borrow::Cow;
use std::ops::Range;
use std::ptr::{NonNull, slice_from_raw_parts_mut};

use fastrand::Rng;
use transom_core::memory::{Bytes, Memory, Packer};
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

/// Pushes pieces that must all fit.
pub fn pack(packer: &mut Packer<impl Memory>, pieces: &[&[u8]]) {
    assert!(pieces.iter().all(|piece| packer.push(piece)));
}

/// All that a view shows.
pub fn copy_of(view: Bytes<impl Memory>) -> Vec<u8> {
    let mut bytes = vec![0; view.len()];
    assert!(view.copy_to(0, &mut bytes) && !view.copy_to(view.len(), &mut [0]));
    bytes
}

/// Cuts `bytes` into up to four pieces, at random places half of the time.
pub fn cut<'a>(bytes: &'a [u8], rng: &mut Rng) -> Vec<&'a [u8]> {
    let count = if rng.bool() { 0 } else { rng.usize(1..Spans::MAX) };
    let mut cuts: Vec<_> = (0..count).map(|_| rng.usize(0..=bytes.len())).collect();
    cuts.extend([0, bytes.len()]);
    cuts.sort_unstable();
    cuts.windows(2).map(|cut| &bytes[cut[0]..cut[1]]).collect()
}

/// Bytes that stay where they are.
enum Piece {
    Host(Vec<u8>),
    #[cfg(feature = "gpu")]
    Gpu(crate::gpu::Buffer),
}

impl Piece {
    fn new(bytes: Vec<u8>) -> Self {
        #[cfg(feature = "gpu")]
        if let Some(buffer) = crate::gpu::place(&bytes) {
            return Self::Gpu(buffer);
        }
        Self::Host(bytes)
    }

    fn as_ptr(&mut self) -> *mut [u8] {
        match self {
            Self::Host(bytes) => slice_from_raw_parts_mut(bytes.as_mut_ptr(), bytes.len()),
            #[cfg(feature = "gpu")]
            Self::Gpu(buffer) => buffer.as_ptr(),
        }
    }

    fn get(&self) -> Cow<'_, [u8]> {
        match self {
            Self::Host(bytes) => bytes.into(),
            #[cfg(feature = "gpu")]
            Self::Gpu(buffer) => buffer.read().into(),
        }
    }

    fn fill(&mut self, byte: u8) {
        match self {
            Self::Host(bytes) => bytes.fill(byte),
            #[cfg(feature = "gpu")]
            Self::Gpu(buffer) => buffer.write(&vec![byte; buffer.as_ptr().len()]),
        }
    }
}

/// An operation's buffer: up to four pieces, each between guard bytes.
#[derive(Default)]
pub struct Pieces(Vec<Piece>);

impl Pieces {
    /// Holds a copy of each piece.
    pub fn of(pieces: &[&[u8]]) -> Self {
        let guard = [UNTOUCHED; GUARD];
        Self(pieces.iter().map(|piece| Piece::new([&guard, *piece, &guard].concat())).collect())
    }

    /// Holds `bytes`, [`cut`] at random.
    pub fn new(bytes: &[u8], rng: &mut Rng) -> Self {
        Self::of(&cut(bytes, rng))
    }

    /// Room for `len` bytes.
    pub fn room(len: usize, rng: &mut Rng) -> Self {
        Self::new(&vec![UNTOUCHED; len], rng)
    }

    /// # Safety
    /// This value is kept, and not used, until the operation has completed.
    pub unsafe fn spans(&mut self) -> Spans {
        let pieces = self.0.iter_mut().map(Piece::as_ptr).map(|piece| {
            let (start, len) = (piece.cast::<u8>().wrapping_add(GUARD), piece.len() - 2 * GUARD);
            std::ptr::slice_from_raw_parts(start, len)
        });
        // SAFETY: the caller keeps the pieces.
        unsafe { Spans::list(pieces) }.expect("there are at most four")
    }

    /// What the pieces hold now.
    pub fn bytes(&self) -> Vec<u8> {
        let pieces: Vec<_> = self.0.iter().map(Piece::get).collect();
        let inner: Vec<_> = pieces.iter().map(|it| &it[GUARD..it.len() - GUARD]).collect();
        inner.concat()
    }

    /// Checks the guards, takes the bytes out and overwrites them, as a user who reuses them would.
    pub fn take(&mut self) -> Vec<u8> {
        let bytes = self.bytes();
        for piece in &mut self.0 {
            let all = piece.get();
            let end = all.len() - GUARD;
            assert_eq!([&all[..GUARD], &all[end..]], [[UNTOUCHED; GUARD]; 2], "a guard was hit");
            piece.fill(UNTOUCHED);
        }
        bytes
    }

    /// Whether nothing has been written since [`take`](Self::take).
    pub fn is_untouched(&self) -> bool {
        self.0
            .iter()
            .map(Piece::get)
            .all(|piece| piece[0] == UNTOUCHED && piece[1..] == piece[..piece.len() - 1])
    }
}

/// Memory that peers can reach. Its maker keeps it for as long as the rank lives.
#[derive(Clone, Copy)]
pub struct Area(NonNull<[u8]>);

impl Area {
    /// # Safety
    /// The memory stays writable, and free of references, for as long as the result is used.
    pub unsafe fn new(memory: NonNull<[u8]>) -> Self {
        Self(memory)
    }

    fn part(&self, range: Range<usize>) -> *mut [u8] {
        assert!(range.end <= self.0.len());
        slice_from_raw_parts_mut(
            self.0.cast::<u8>().as_ptr().wrapping_add(range.start),
            range.len(),
        )
    }

    /// These bytes as an operation's buffer.
    pub fn spans(&self, range: Range<usize>) -> Spans {
        // SAFETY: the memory outlives the endpoint, and the cases keep to the protocol.
        unsafe { Spans::one(self.part(range)) }
    }

    /// A copy of these bytes.
    pub fn read(&self, range: Range<usize>) -> Vec<u8> {
        #[cfg(feature = "gpu")]
        if crate::gpu::is_in_use() {
            // SAFETY: as below.
            return unsafe { crate::gpu::read(self.part(range)) };
        }
        // SAFETY: the range is within the memory, and the cases read only what nobody is writing.
        unsafe { (*self.part(range)).to_vec() }
    }

    /// Overwrites bytes from `at` on.
    pub fn write(&self, at: usize, bytes: &[u8]) {
        #[cfg(feature = "gpu")]
        if crate::gpu::is_in_use() {
            let to = self.part(at..at + bytes.len());
            // SAFETY: as in `read`.
            return unsafe { crate::gpu::copy(&[(to.cast(), bytes.as_ptr(), bytes.len())]) };
        }
        // SAFETY: as in `read`.
        unsafe { (*self.part(at..at + bytes.len())).copy_from_slice(bytes) }
    }
}
