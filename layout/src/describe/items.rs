//! What a description consists of.

use core::any::TypeId;

/// One `repr(C)` record. [`record!`](crate::record) makes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record {
    /// Its name in Rust, without a path or generic arguments.
    pub name: &'static str,
    /// Its size in bytes.
    pub size: usize,
    /// Its alignment in bytes.
    pub align: usize,
    /// Its type.
    pub type_id: TypeId,
    /// All its fields. A flexible array `ring` is followed by its element, `ring[0]`, and
    /// [bit-fields](Field::is_bits) stand in place of the field that holds them.
    pub fields: &'static [Field],
}

/// One field of a [`Record`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    /// Its name, in Rust and in C.
    pub name: &'static str,
    /// Its offset in bytes.
    pub offset: usize,
    /// Its size in bytes.
    pub size: usize,
    /// Its type, which may be that of another record.
    pub type_id: TypeId,
}

/// One integer constant. [`constant!`](crate::constant) makes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Constant {
    /// Its name in Rust, with its type if it belongs to one, as in `Kind::Data`.
    pub name: &'static str,
    /// The size of its type in bytes.
    pub size: usize,
    /// Its value.
    pub value: i128,
}

impl Field {
    /// Whether it is a bit-field, whose offset and size count bits.
    pub fn is_bits(&self) -> bool {
        self.type_id == TypeId::of::<Bits>()
    }
}

/// The type of every bit-field.
pub(super) enum Bits {}
