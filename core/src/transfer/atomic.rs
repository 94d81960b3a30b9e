//! The arithmetic of atomics.
//!
//! The target's CPU does it, between one frame and the next, so it needs nothing of the
//! interconnect. It is atomic with respect to all else that the target's endpoint does.

use core::cmp::Ordering;

use zerocopy::{FromBytes, Immutable, IntoBytes, TryFromBytes};

use crate::layout::{self, Capabilities, TYPE_COMPLEX, TYPE_FLOAT, TYPE_SIGNED, TYPE_UNSIGNED};

/// What an atomic makes of each target number. A comparison has the comparand on its left.
#[derive(Clone, Copy, Debug, PartialEq, Eq, TryFromBytes)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[repr(u8)]
#[non_exhaustive]
pub enum Operation {
    /// The smaller of target and operand.
    Min = layout::ATOMIC_MIN,
    /// The larger of target and operand.
    Max = layout::ATOMIC_MAX,
    /// Their sum. Integers wrap.
    Sum = layout::ATOMIC_SUM,
    /// Their product. Integers wrap.
    Product = layout::ATOMIC_PRODUCT,
    /// 1 if neither is 0, else 0.
    LogicalAnd = layout::ATOMIC_LOGICAL_AND,
    /// 1 if either is not 0, else 0.
    LogicalOr = layout::ATOMIC_LOGICAL_OR,
    /// 1 if just one is not 0, else 0.
    LogicalXor = layout::ATOMIC_LOGICAL_XOR,
    /// Their bitwise and. Integers only.
    And = layout::ATOMIC_AND,
    /// Their bitwise or. Integers only.
    Or = layout::ATOMIC_OR,
    /// Their bitwise exclusive or. Integers only.
    Xor = layout::ATOMIC_XOR,
    /// The target as it is. There is no operand.
    Read = layout::ATOMIC_READ,
    /// The operand.
    Write = layout::ATOMIC_WRITE,
    /// The operand, if comparand == target.
    SwapEq = layout::ATOMIC_SWAP_EQ,
    /// The operand, if comparand != target.
    SwapNe = layout::ATOMIC_SWAP_NE,
    /// The operand, if comparand <= target.
    SwapLe = layout::ATOMIC_SWAP_LE,
    /// The operand, if comparand < target.
    SwapLt = layout::ATOMIC_SWAP_LT,
    /// The operand, if comparand >= target.
    SwapGe = layout::ATOMIC_SWAP_GE,
    /// The operand, if comparand > target.
    SwapGt = layout::ATOMIC_SWAP_GT,
    /// The operand's bits where the comparand has ones, and the target's elsewhere. Integers only.
    SwapMasked = layout::ATOMIC_SWAP_MASKED,
}

/// The type of an atomic's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, TryFromBytes)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[repr(u8)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is the Rust type of its name")]
pub enum NumberType {
    U8 = TYPE_UNSIGNED,
    U16 = TYPE_UNSIGNED + 1,
    U32 = TYPE_UNSIGNED + 2,
    U64 = TYPE_UNSIGNED + 3,
    U128 = TYPE_UNSIGNED + 4,
    I8 = TYPE_SIGNED,
    I16 = TYPE_SIGNED + 1,
    I32 = TYPE_SIGNED + 2,
    I64 = TYPE_SIGNED + 3,
    I128 = TYPE_SIGNED + 4,
    F32 = TYPE_FLOAT + 2,
    F64 = TYPE_FLOAT + 3,
    /// `[f32; 2]`: the real part, then the imaginary one. Complex numbers have no order.
    ComplexF32 = TYPE_COMPLEX + 3,
    /// `[f64; 2]`.
    ComplexF64 = TYPE_COMPLEX + 4,
}

/// A Rust type on which atomics work.
pub trait Number: FromBytes + IntoBytes + Immutable + Copy + sealed::Sealed {
    /// Its name in an atomic.
    const TYPE: NumberType;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! numbers {
    ($($rust:ty: $name:ident),*) => {$(
        impl sealed::Sealed for $rust {}
        impl Number for $rust {
            const TYPE: NumberType = NumberType::$name;
        }
    )*};
}

numbers!(u8: U8, u16: U16, u32: U32, u64: U64, u128: U128, f32: F32, [f32; 2]: ComplexF32);
numbers!(i8: I8, i16: I16, i32: I32, i64: I64, i128: I128, f64: F64, [f64; 2]: ComplexF64);

impl NumberType {
    /// The size of one number in bytes.
    pub const fn size(self) -> usize {
        1 << (self as u8 & 15)
    }

    const fn class(self) -> u8 {
        self as u8 & !15
    }

    /// What a target needs for this type.
    pub(crate) const fn capability(self) -> Capabilities {
        if self.class() < TYPE_FLOAT { Capabilities::ATOMICS } else { Capabilities::FLOAT_ATOMICS }
    }
}

impl Operation {
    /// How many numbers travel for each target number: none, an operand, or that and a comparand.
    pub const fn inputs(self) -> usize {
        match self {
            Self::Read => 0,
            _ if self as u8 >= Self::SwapEq as u8 => 2,
            _ => 1,
        }
    }

    /// Whether this operation means anything for this type.
    pub const fn is_defined_for(self, number: NumberType) -> bool {
        match self {
            Self::And | Self::Or | Self::Xor | Self::SwapMasked => number.class() < TYPE_FLOAT,
            Self::Min | Self::Max | Self::SwapLe | Self::SwapLt | Self::SwapGe | Self::SwapGt => {
                number.class() != TYPE_COMPLEX
            }
            _ => true,
        }
    }
}

/// The little-endian bytes of any number, padded with zeros.
pub(crate) type Bits = [u8; 16];

trait Arithmetic: Copy {
    fn from_truth(truth: bool) -> Self;
    fn add(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
    fn order(self, other: Self) -> Option<Ordering>;
}

/// Integers of every size and sign share one code path, which keeps firmware small.
#[derive(Clone, Copy)]
struct Integer {
    bits: u128,
    /// The sign bit of a signed type. Flipping it makes the unsigned order the right one.
    sign: u128,
}

impl Arithmetic for Integer {
    fn from_truth(truth: bool) -> Self {
        Self { bits: truth.into(), sign: 0 }
    }

    fn add(self, other: Self) -> Self {
        Self { bits: self.bits.wrapping_add(other.bits), ..self }
    }

    fn mul(self, other: Self) -> Self {
        Self { bits: self.bits.wrapping_mul(other.bits), ..self }
    }

    fn order(self, other: Self) -> Option<Ordering> {
        Some((self.bits ^ self.sign).cmp(&(other.bits ^ self.sign)))
    }
}

macro_rules! floats {
    ($($float:ty),*) => {$(
        impl Arithmetic for $float {
            fn from_truth(truth: bool) -> Self {
                u8::from(truth).into()
            }

            fn add(self, other: Self) -> Self {
                self + other
            }

            fn mul(self, other: Self) -> Self {
                self * other
            }

            fn order(self, other: Self) -> Option<Ordering> {
                self.partial_cmp(&other)
            }
        }

        impl Arithmetic for [$float; 2] {
            fn from_truth(truth: bool) -> Self {
                [u8::from(truth).into(), 0.0]
            }

            fn add(self, [re, im]: Self) -> Self {
                [self[0] + re, self[1] + im]
            }

            fn mul(self, [re, im]: Self) -> Self {
                [self[0] * re - self[1] * im, self[0] * im + self[1] * re]
            }

            fn order(self, other: Self) -> Option<Ordering> {
                (self == other).then_some(Ordering::Equal)
            }
        }
    )*};
}

floats!(f32, f64);

/// All but the bitwise operations.
fn combine<T: Arithmetic>(operation: Operation, [target, operand, comparand]: [T; 3]) -> T {
    use Ordering::{Equal, Greater, Less};
    let truth = |number: T| number.order(T::from_truth(false)) != Some(Equal);
    let order = comparand.order(target);
    let replace = match operation {
        Operation::Sum => return target.add(operand),
        Operation::Product => return target.mul(operand),
        Operation::LogicalAnd => return T::from_truth(truth(target) & truth(operand)),
        Operation::LogicalOr => return T::from_truth(truth(target) | truth(operand)),
        Operation::LogicalXor => return T::from_truth(truth(target) ^ truth(operand)),
        Operation::Min => operand.order(target) == Some(Less),
        Operation::Max => operand.order(target) == Some(Greater),
        Operation::SwapEq => order == Some(Equal),
        Operation::SwapNe => order != Some(Equal),
        Operation::SwapLe => matches!(order, Some(Less | Equal)),
        Operation::SwapLt => order == Some(Less),
        Operation::SwapGe => matches!(order, Some(Greater | Equal)),
        Operation::SwapGt => order == Some(Greater),
        _ => operation == Operation::Write,
    };
    if replace { operand } else { target }
}

/// The new value of an integer, from target, operand and comparand.
pub(crate) fn integer(operation: Operation, number: NumberType, inputs: [Bits; 3]) -> Bits {
    let inputs @ [target, operand, mask] = inputs.map(u128::from_le_bytes);
    let sign = u128::from(number.class() == TYPE_SIGNED) << (number.size() * 8 - 1);
    match operation {
        Operation::And => target & operand,
        Operation::Or => target | operand,
        Operation::Xor => target ^ operand,
        Operation::SwapMasked => operand & mask | target & !mask,
        _ => combine(operation, inputs.map(|bits| Integer { bits, sign })).bits,
    }
    .to_le_bytes()
}

/// The new value of a float or a complex number.
pub(crate) fn float(operation: Operation, number: NumberType, inputs: [Bits; 3]) -> Bits {
    fn typed<T: Arithmetic + Number>(operation: Operation, inputs: [Bits; 3]) -> Bits {
        let read = |bits: Bits| T::read_from_prefix(&bits).map_or(T::new_zeroed(), |(it, _)| it);
        let mut bits = [0; 16];
        let _ = combine(operation, inputs.map(read)).write_to_prefix(&mut bits);
        bits
    }
    match number {
        NumberType::F32 => typed::<f32>(operation, inputs),
        NumberType::F64 => typed::<f64>(operation, inputs),
        NumberType::ComplexF32 => typed::<[f32; 2]>(operation, inputs),
        _ => typed::<[f64; 2]>(operation, inputs),
    }
}
