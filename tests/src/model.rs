//! What atomics do, written plainly on Rust's own number types.

use fastrand::Rng;
use transom_core::transfer::atomic::NumberType::{self, *};
use transom_core::transfer::atomic::Operation::{self, *};

/// Every operation.
pub const OPERATIONS: [Operation; 19] = [
    Min, Max, Sum, Product, LogicalAnd, LogicalOr, LogicalXor, And, Or, Xor, Read, Write, SwapEq,
    SwapNe, SwapLe, SwapLt, SwapGe, SwapGt, SwapMasked,
];
/// Every type, the ten integers first.
pub const NUMBERS: [NumberType; 14] =
    [U8, U16, U32, U64, U128, I8, I16, I32, I64, I128, F32, F64, ComplexF32, ComplexF64];

/// What integers and floats have in common.
macro_rules! ordered {
    ($operation:expr, $target:expr, $operand:expr, $comparand:expr, $zero:expr, $one:expr) => {{
        let (target, operand, comparand) = ($target, $operand, $comparand);
        let truth = |truth| Some(if truth { $one } else { $zero });
        let swap_if = |condition| Some(if condition { operand } else { target });
        match $operation {
            Min => swap_if(operand < target),
            Max => swap_if(operand > target),
            LogicalAnd => truth(target != $zero && operand != $zero),
            LogicalOr => truth(target != $zero || operand != $zero),
            LogicalXor => truth((target != $zero) != (operand != $zero)),
            Read => Some(target),
            Write => Some(operand),
            SwapEq => swap_if(comparand == target),
            SwapNe => swap_if(comparand != target),
            SwapLe => swap_if(comparand <= target),
            SwapLt => swap_if(comparand < target),
            SwapGe => swap_if(comparand >= target),
            SwapGt => swap_if(comparand > target),
            _ => None,
        }
    }};
}

/// The new value of one number, from target, operand and comparand. `None` if the pair means nothing.
fn one(operation: Operation, number: NumberType, inputs: [&[u8]; 3]) -> Option<Vec<u8>> {
    macro_rules! integer {
        ($type:ty) => {{
            let [t, o, c] = inputs.map(|bytes| <$type>::from_le_bytes(bytes.try_into().unwrap()));
            let new = match operation {
                Sum => t.wrapping_add(o),
                Product => t.wrapping_mul(o),
                And => t & o,
                Or => t | o,
                Xor => t ^ o,
                SwapMasked => (o & c) | (t & !c),
                _ => ordered!(operation, t, o, c, 0, 1)?,
            };
            new.to_le_bytes().to_vec()
        }};
    }
    macro_rules! float {
        ($type:ty) => {{
            let [t, o, c] = inputs.map(|bytes| <$type>::from_le_bytes(bytes.try_into().unwrap()));
            let new = match operation {
                Sum => t + o,
                Product => t * o,
                _ => ordered!(operation, t, o, c, 0.0, 1.0)?,
            };
            new.to_le_bytes().to_vec()
        }};
    }
    macro_rules! complex {
        ($type:ty) => {{
            let [t, o, c] = inputs.map(|bytes| {
                let [re, im] = bytes.as_chunks().0 else { unreachable!() };
                (<$type>::from_le_bytes(*re), <$type>::from_le_bytes(*im))
            });
            let (re, im) = match operation {
                Sum => (t.0 + o.0, t.1 + o.1),
                Product => (t.0 * o.0 - t.1 * o.1, t.0 * o.1 + t.1 * o.0),
                Min | Max | SwapLe | SwapLt | SwapGe | SwapGt => return None,
                _ => ordered!(operation, t, o, c, (0.0, 0.0), (1.0, 0.0))?,
            };
            [re.to_le_bytes(), im.to_le_bytes()].concat()
        }};
    }
    Some(match number {
        U8 => integer!(u8),
        U16 => integer!(u16),
        U32 => integer!(u32),
        U64 => integer!(u64),
        U128 => integer!(u128),
        I8 => integer!(i8),
        I16 => integer!(i16),
        I32 => integer!(i32),
        I64 => integer!(i64),
        I128 => integer!(i128),
        F32 => float!(f32),
        F64 => float!(f64),
        ComplexF32 => complex!(f32),
        ComplexF64 => complex!(f64),
        _ => unreachable!("{number:?} has no model"),
    })
}

/// Whether an operation means anything for a type.
pub fn is_defined(operation: Operation, number: NumberType) -> bool {
    one(operation, number, [&[0; 16][..number.size()]; 3]).is_some()
}

/// Applies an atomic to an array. `inputs` starts with any operands, and then any comparands.
pub fn apply(operation: Operation, number: NumberType, target: &mut [u8], inputs: &[u8]) {
    let (size, len) = (number.size(), target.len());
    for (at, value) in (0..).step_by(size).zip(target.chunks_mut(size)) {
        let input = |which| match which < operation.inputs() {
            true => &inputs[which * len + at..][..size],
            false => &[0; 16][..size],
        };
        let new = one(operation, number, [value, input(0), input(1)]).unwrap();
        value.copy_from_slice(&new);
    }
}

/// The size of each float in a number, if it has any.
fn lane(number: NumberType) -> Option<usize> {
    match number {
        F32 | ComplexF32 => Some(4),
        F64 | ComplexF64 => Some(8),
        _ => None,
    }
}

/// `count` numbers, among which equal ones and those at the edges of the type are common.
pub fn numbers(number: NumberType, count: usize, rng: &mut Rng) -> Vec<u8> {
    let (mut bytes, size) = (Vec::new(), number.size());
    while bytes.len() < count * size {
        let floats =
            [0.0, 0.0, -0.0, 1.0, -1.0, f64::INFINITY, f64::NAN, rng.f64() * 200.0 - 100.0];
        let sign = 1 << (8 * size - 1);
        let integers = [0, 0, 1, u128::MAX, sign, sign - 1, rng.u128(..), rng.u128(..)];
        match (lane(number), rng.usize(..8)) {
            (Some(4), which) => bytes.extend((floats[which] as f32).to_le_bytes()),
            (Some(_), which) => bytes.extend(floats[which].to_le_bytes()),
            (None, which) => bytes.extend(&integers[which].to_le_bytes()[..size]),
        }
    }
    bytes
}

/// Whether two arrays are the same, bit for bit but for which NaN a result is.
pub fn is_same(number: NumberType, a: &[u8], b: &[u8]) -> bool {
    let Some(lane) = lane(number) else { return a == b };
    let is_nan = |bytes: &[u8]| match lane {
        4 => f32::from_le_bytes(bytes.try_into().unwrap()).is_nan(),
        _ => f64::from_le_bytes(bytes.try_into().unwrap()).is_nan(),
    };
    a.len() == b.len()
        && a.chunks(lane).zip(b.chunks(lane)).all(|(a, b)| a == b || (is_nan(a) && is_nan(b)))
}
