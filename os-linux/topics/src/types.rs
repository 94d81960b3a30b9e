//! What samples hold, and the names by which two programs agree on that.

use std::fmt;

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// What every sample, header, request and reply is aligned to.
pub(crate) const ALIGN: usize = 16;

/// A struct without pointers or padding, of which any bytes are a value. Derive zerocopy's four
/// traits for it. Its alignment is at most 16.
pub trait Value: FromBytes + IntoBytes + Immutable + KnownLayout + Sized + 'static {}

impl<T: FromBytes + IntoBytes + Immutable + KnownLayout + 'static> Value for T {}

/// `[u8]`, or a [`Value`] struct.
pub trait Payload: FromBytes + IntoBytes + Immutable + KnownLayout + sealed::Sealed {}

impl Payload for [u8] {}
impl<T: Value> Payload for T {}

pub(crate) mod sealed {
    pub trait Sealed: 'static {
        /// `None` for any length.
        const SIZE: Option<usize>;
    }

    impl Sealed for [u8] {
        const SIZE: Option<usize> = None;
    }

    impl<T: super::Value> Sealed for T {
        const SIZE: Option<usize> = {
            assert!(align_of::<T>() <= super::ALIGN, "a sample is aligned to 16 bytes at most");
            Some(size_of::<T>())
        };
    }
}

/// The name and the size of a type. Two sides match if both are equal.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    name: String,
    size: usize,
}

impl Type {
    /// The most bytes in a name.
    pub const MAX_NAME: usize = 128;

    /// A type that is known by this name. A payload of size 0 has any length.
    pub fn new(name: &str, size: usize) -> Self {
        Self { name: name.into(), size }
    }

    /// A Rust type, by its name without any module, so that two programs can each define it.
    /// `[u8]` is called `bytes`.
    ///
    /// ```
    /// # use transom_topics::Type;
    /// assert_eq!(Type::of::<[std::num::Wrapping<u16>; 3]>(), Type::new("[Wrapping<u16>; 3]", 6));
    /// ```
    pub fn of<T: Payload + ?Sized>() -> Self {
        let Some(size) = T::SIZE else { return Self::new("bytes", 0) };
        let mut name = String::new();
        for part in std::any::type_name::<T>().split("::") {
            name.truncate(name.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_').len());
            name.push_str(part);
        }
        Self { name, size }
    }

    /// Its name. Another process may have chosen it, so it is any text.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its size.
    pub fn size(&self) -> usize {
        self.size
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.size {
            0 => write!(f, "{:?}", self.name),
            size => write!(f, "{:?} ({size} B)", self.name),
        }
    }
}
