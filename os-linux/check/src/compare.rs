//! When C's numbers differ from Rust's.

use std::any::TypeId;

use crate::measure::{Member, Shape};
use crate::{Constant, Field, Problem, Record};

/// The problem, and the values in Rust and in C.
pub(crate) type Finding = (Problem, Option<i128>, Option<i128>);

pub(crate) const MISSING: Finding = (Problem::Missing, None, None);

fn unequal(problem: Problem, ours: u64, theirs: u64) -> Option<Finding> {
    (ours != theirs).then_some((problem, Some(ours.into()), Some(theirs.into())))
}

pub(crate) fn record(record: &Record, shape: &Shape) -> Vec<Finding> {
    let size = unequal(Problem::Resized, record.size as u64, shape.size);
    let align = unequal(Problem::Alignment, record.align as u64, shape.align);
    size.into_iter().chain(align).collect()
}

/// The alignment that a field is sure of, from its record's alignment and its offset.
fn sure_alignment(record: u64, offset: u64) -> u64 {
    1 << (record | offset).trailing_zeros()
}

/// `None` for a type that is no plain number.
fn is_float(field: &Field) -> Option<bool> {
    macro_rules! is_one_of {
        ($($type:ty)*) => { [$(TypeId::of::<$type>()),*].contains(&field.type_id) };
    }
    let float = is_one_of!(f32 f64);
    (float || is_one_of!(u16 u32 u64 usize i16 i32 i64 isize)).then_some(float)
}

pub(crate) fn field(record: &Record, field: &Field, shape: &Shape, member: Member) -> Vec<Finding> {
    let our_offset = field.offset as u64;
    let (offset, size, align, float) = match member {
        Member::Missing if field.is_bits() => return vec![MISSING],
        Member::Missing => return vec![(Problem::Missing, Some(our_offset.into()), None)],
        Member::BitField => return vec![(Problem::BitField, None, None)],
        Member::Bits { first, width } => {
            let moved = unequal(Problem::BitsMoved, our_offset, first);
            return moved
                .into_iter()
                .chain(unequal(Problem::Width, field.size as u64, width))
                .collect();
        }
        Member::At { offset, size, align, float } => (offset, size, align, float),
    };
    // Rust may pack a struct too, and then asks for no more of C.
    let needed = sure_alignment(record.align as u64, our_offset).min(align);
    let retyped = if float { Problem::Float } else { Problem::NotFloat };
    let findings = [
        unequal(Problem::Moved, our_offset, offset),
        unequal(Problem::Resized, field.size as u64, size),
        unequal(Problem::Packed, needed, sure_alignment(shape.align, offset).min(needed)),
        (is_float(field) == Some(!float)).then_some((retyped, None, None)),
    ];
    findings.into_iter().flatten().collect()
}

pub(crate) fn constant(constant: &Constant, theirs: Option<i128>) -> Option<Finding> {
    let Some(value) = theirs else { return Some((Problem::Missing, Some(constant.value), None)) };
    // C's `1 << 31` is negative, and still the same 32 bits.
    let half = 1i128 << (8 * constant.size.clamp(1, 8) - 1);
    let same_bits = (-half..0).contains(&value) && value + 2 * half == constant.value;
    (value != constant.value && !same_bits).then_some((
        Problem::Value,
        Some(constant.value),
        theirs,
    ))
}
