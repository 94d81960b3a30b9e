//! libfabric's atomics as Transom's.

use transom_linux::{Atomic, NumberType, Operation};

use crate::abi::*;
use crate::error::{Code, Result, require};
use crate::limits::{INJECT_SIZE, MAX_FETCH};

/// libfabric's three families of calls.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AtomicStyle {
    Plain,
    Fetch,
    Compare,
}

/// An operation that the provider has for this type.
#[derive(Clone, Copy)]
pub struct AtomicRequest(pub(super) Atomic);

fn number(datatype: fi_datatype) -> Option<NumberType> {
    use NumberType::*;
    Some(match datatype {
        FI_INT8 => I8,
        FI_UINT8 => U8,
        FI_INT16 => I16,
        FI_UINT16 => U16,
        FI_INT32 => I32,
        FI_UINT32 => U32,
        FI_INT64 => I64,
        FI_UINT64 => U64,
        FI_INT128 => I128,
        FI_UINT128 => U128,
        FI_FLOAT => F32,
        FI_DOUBLE => F64,
        FI_FLOAT_COMPLEX => ComplexF32,
        FI_DOUBLE_COMPLEX => ComplexF64,
        _ => return None,
    })
}

fn operation(op: fi_op) -> Option<Operation> {
    use Operation::*;
    Some(match op {
        FI_MIN => Min,
        FI_MAX => Max,
        FI_SUM => Sum,
        FI_PROD => Product,
        FI_LOR => LogicalOr,
        FI_LAND => LogicalAnd,
        FI_LXOR => LogicalXor,
        FI_BOR => Or,
        FI_BAND => And,
        FI_BXOR => Xor,
        FI_ATOMIC_READ => Read,
        FI_ATOMIC_WRITE => Write,
        FI_CSWAP => SwapEq,
        FI_CSWAP_NE => SwapNe,
        FI_CSWAP_LE => SwapLe,
        FI_CSWAP_LT => SwapLt,
        FI_CSWAP_GE => SwapGe,
        FI_CSWAP_GT => SwapGt,
        FI_MSWAP => SwapMasked,
        _ => return None,
    })
}

impl AtomicRequest {
    pub fn new(style: AtomicStyle, datatype: fi_datatype, op: fi_op) -> Result<Self> {
        let (number, operation) = number(datatype).zip(operation(op)).ok_or(Code(FI_EOPNOTSUPP))?;
        let fits = matches!(
            (style, operation.inputs()),
            (AtomicStyle::Plain, 1) | (AtomicStyle::Fetch, 0 | 1) | (AtomicStyle::Compare, 2)
        );
        require(fits && operation.is_defined_for(number), FI_EOPNOTSUPP)?;
        Ok(Self(Atomic { operation, number, fetch: style != AtomicStyle::Plain }))
    }

    /// The size of one number.
    pub fn size(&self) -> usize {
        self.0.number.size()
    }

    /// The most numbers in one operation.
    pub fn limit(&self) -> usize {
        (if self.0.fetch { MAX_FETCH } else { INJECT_SIZE }) / self.size()
    }
}
