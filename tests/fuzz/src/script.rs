//! A fuzzer's input as a series of choices. After its end, each choice is the first.

pub struct Script<'a>(&'a [u8]);

/// What a lie does to a word.
#[derive(Clone, Copy)]
pub enum Change {
    Set(u32),
    Add(u32),
    Flip(u32),
}

impl Change {
    pub fn of(self, word: u32) -> u32 {
        match self {
            Self::Set(new) => new,
            Self::Add(more) => word.wrapping_add(more),
            Self::Flip(bits) => word ^ bits,
        }
    }
}

impl<'a> Script<'a> {
    pub fn new(input: &'a [u8]) -> Self {
        Self(input)
    }

    pub fn goes_on(&self) -> bool {
        !self.0.is_empty()
    }

    /// Up to `len` bytes.
    pub fn bytes(&mut self, len: usize) -> &'a [u8] {
        self.0.split_off(..len.min(self.0.len())).unwrap()
    }

    pub fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    pub fn below(&mut self, limit: usize) -> usize {
        usize::from(self.byte()) % limit
    }

    pub fn flag(&mut self) -> bool {
        self.below(2) == 1
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// A length below 1,024, and more often a short one.
    pub fn length(&mut self) -> usize {
        usize::from(self.byte()).pow(2) / 64
    }

    /// Mostly a small number, or one near a power of two.
    pub fn number(&mut self) -> u64 {
        match self.below(4) {
            0 => self.below(4) as u64,
            1 => self.length() as u64,
            2 => (1u128 << self.below(65)).wrapping_sub(self.below(40) as u128) as u64,
            _ => u64::from_le_bytes([(); 8].map(|()| self.byte())),
        }
    }

    pub fn change(&mut self) -> Change {
        match self.below(4) {
            0 => Change::Set(self.number() as u32),
            1 => Change::Add(self.byte() as i8 as u32),
            2 => Change::Flip(1 << self.below(32)),
            _ => Change::Flip(u32::from(self.byte()) << (8 * self.below(4))),
        }
    }

    /// Changes one word of a record.
    pub fn spoil(&mut self, record: &mut [u8]) {
        let words = record.as_chunks_mut().0;
        if let Some(word) = words.get_mut(self.below(words.len().max(1))) {
            *word = self.change().of(u32::from_le_bytes(*word)).to_le_bytes();
        }
    }
}
