//! `record!` and `constant!`, and what they expand to.

use core::any::TypeId;
use core::ops::Range;

use super::items::{Bits, Constant, Field};

/// Describes a struct or a union as a [`Record`](crate::describe::Record).
///
/// ```
/// use transom_layout::record;
///
/// #[repr(C)]
/// struct Sample {
///     channel: u8,
///     value: u32,
/// }
///
/// let sample = record!(Sample { channel, value });
/// assert_eq!((sample.size, sample.fields[1].offset), (8, 4));
///
/// // A tuple's fields get the names that they have in C.
/// #[repr(C)]
/// struct Point(i16, i16);
/// record!(Point(x, y));
///
/// #[repr(C)]
/// union Value {
///     count: u32,
///     level: f32,
/// }
/// record!(union Value { count, level });
///
/// // Bit-fields are counted from the lowest bit of the field that holds them.
/// #[repr(C)]
/// struct Start {
///     first: u8,
///     tos: u8,
/// }
/// record!(Start { first { ihl: 0..4, version: 4..8 }, tos });
/// ```
///
/// A struct with a field that is not listed does not compile:
///
/// ```compile_fail
/// # #[repr(C)]
/// # struct Sample {
/// #     channel: u8,
/// #     value: u32,
/// # }
/// let sample = transom_layout::record!(Sample { channel });
/// ```
///
/// ```compile_fail
/// # #[repr(C)]
/// # struct Point(i16, i16);
/// let point = transom_layout::record!(Point(x));
/// ```
///
/// Nor do bits that lie outside their field:
///
/// ```compile_fail,E0080
/// # #[repr(C)]
/// # struct Start {
/// #     first: u8,
/// # }
/// const START: transom_layout::describe::Record =
///     transom_layout::record!(Start { first { version: 4..9 } });
/// ```
#[macro_export]
macro_rules! record {
    // Each field is its name in C, its name in Rust, and its bit-fields.
    (@fields $type:path { $($name:tt $field:tt [$($bits:ident: $range:expr),*])* }) => {
        $crate::describe::Record {
            name: $crate::describe::macros::type_name(stringify!($type)),
            size: size_of::<$type>(),
            align: align_of::<$type>(),
            type_id: ::core::any::TypeId::of::<$type>(),
            fields: const {
                &$crate::describe::macros::Fields::new([$(
                    // A field that holds bit-fields is no member in C.
                    match <[&str]>::is_empty(&[$(stringify!($bits)),*]) {
                        true => Some($crate::record!(@field $type, $name, $field)),
                        false => None,
                    },
                    $crate::describe::macros::element(
                        0,
                        concat!(stringify!($name), "[0]"),
                        ::core::mem::offset_of!($type, $field),
                        |record: &$type| &raw const record.$field,
                    ),
                    $(Some($crate::describe::macros::bits(
                        stringify!($bits),
                        $crate::record!(@field $type, $name, $field),
                        $range,
                    )),)*
                )*])
            }
            .as_slice(),
        }
    };
    (@field $type:path, $name:tt, $field:tt) => {
        $crate::describe::macros::field(
            stringify!($name),
            ::core::mem::offset_of!($type, $field),
            |record: &$type| &raw const record.$field,
        )
    };
    (@struct $type:path { $($name:tt $field:tt $bits:tt)* }) => {
        const {
            // The pattern has no `..`, so it must name every field.
            let _: fn(&$type) = |$type { $($field: _),* }| ();
            $crate::record!(@fields $type { $($name $field $bits)* })
        }
    };
    (@tuple $type:path { $($done:tt)* } [$index:tt $($next:tt)*] $name:tt $bits:tt $($rest:tt)*) => {
        $crate::record!(@tuple $type { $($done)* $name $index $bits } [$($next)*] $($rest)*)
    };
    (@tuple $type:path { $($done:tt)* } $unused:tt) => {
        $crate::record!(@struct $type { $($done)* })
    };
    (@tuple $($too_long:tt)*) => {
        compile_error!("list a tuple of more than 16 fields as `Name { 0, 1, … }`")
    };

    (union $type:path { $($field:tt $({ $($bits:ident: $range:expr),+ $(,)? })?),* $(,)? }) => {
        const { $crate::record!(@fields $type { $($field $field [$($($bits: $range),+)?])* }) }
    };
    ($($type:ident)::+ ($($name:tt $({ $($bits:ident: $range:expr),+ $(,)? })?),* $(,)?)) => {
        $crate::record!(
            @tuple $($type)::+ {} [0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15]
            $($name [$($($bits: $range),+)?])*
        )
    };
    ($type:path { $($field:tt $({ $($bits:ident: $range:expr),+ $(,)? })?),* $(,)? }) => {
        $crate::record!(@struct $type { $($field $field [$($($bits: $range),+)?])* })
    };
}

/// Describes an integer constant, or a variant of an enum, as a
/// [`Constant`](crate::describe::Constant).
///
/// ```
/// enum Kind {
///     Data = 7,
/// }
///
/// let data = transom_layout::constant!(Kind::Data);
/// assert_eq!((data.name, data.value), ("Kind::Data", 7));
/// ```
///
/// A floating-point number does not compile:
///
/// ```compile_fail,E0080
/// const GAIN: f32 = 1.5;
/// const DESCRIBED: transom_layout::describe::Constant = transom_layout::constant!(GAIN);
/// ```
#[macro_export]
macro_rules! constant {
    ($name:path) => {
        const { $crate::describe::macros::constant(0, stringify!($name), &$name, $name as i128) }
    };
}

/// What sets some types apart, for constant code, which can neither specialise nor compare types.
///
/// `Choice` is inferred from the literal `0`. Where only the blanket implementation applies, that is
/// a `u8`. Where two do, it falls back to `i32`, as any literal would.
pub trait Kind<Choice> {
    const IS_FLOAT: bool = false;
    /// The size and type of a flexible array's elements.
    const ELEMENT: Option<(usize, TypeId)> = None;
}

impl<T> Kind<u8> for T {}

impl<T: 'static> Kind<i32> for [T; 0] {
    const ELEMENT: Option<(usize, TypeId)> = Some((size_of::<T>(), TypeId::of::<T>()));
}

impl Kind<i32> for f32 {
    const IS_FLOAT: bool = true;
}

impl Kind<i32> for f64 {
    const IS_FLOAT: bool = true;
}

/// Without the `r#` of a keyword.
const fn plain(name: &str) -> &str {
    if let [b'r', b'#', ..] = name.as_bytes() { name.split_at(2).1 } else { name }
}

/// `a::Ring<b::Item>` is `Ring`.
pub const fn type_name(path: &str) -> &str {
    let (bytes, mut start, mut end, mut at) = (path.as_bytes(), 0, 0, 0);
    while at < bytes.len() && bytes[at] != b'<' {
        if !matches!(bytes[at], b':' | b' ' | b'\n') {
            (start, end) = (if end == at { start } else { at }, at + 1);
        }
        at += 1;
    }
    plain(path.split_at(end).0.split_at(start).1)
}

/// `a::LIMIT` is `LIMIT`, and `a::Kind::Data` is `Kind::Data`: only modules begin in lower case.
const fn without_modules(path: &str) -> &str {
    let (bytes, mut start, mut at) = (path.as_bytes(), 0, 0);
    while at < bytes.len() && !bytes[start].is_ascii_uppercase() {
        at += 1;
        if matches!(bytes[at - 1], b':' | b' ' | b'\n') {
            start = at;
        }
    }
    plain(path.split_at(start).1)
}

pub const fn constant<T: Kind<Choice>, Choice: Copy>(
    _: Choice,
    path: &'static str,
    _: &T,
    value: i128,
) -> Constant {
    assert!(!T::IS_FLOAT, "`constant!` takes an integer or a variant, and no fraction");
    Constant { name: without_modules(path), size: size_of::<T>(), value }
}

/// The function is never called: it only lets the compiler infer the field's type.
pub const fn field<R, F: 'static>(
    name: &'static str,
    offset: usize,
    _: fn(&R) -> *const F,
) -> Field {
    Field { name: plain(name), offset, size: size_of::<F>(), type_id: TypeId::of::<F>() }
}

/// The first element of that field, if it is a flexible array.
pub const fn element<R, F: Kind<Choice>, Choice: Copy>(
    _: Choice,
    name: &'static str,
    offset: usize,
    _: fn(&R) -> *const F,
) -> Option<Field> {
    let Some((size, type_id)) = F::ELEMENT else { return None };
    Some(Field { name: plain(name), offset, size, type_id })
}

pub const fn bits(name: &'static str, holder: Field, bits: Range<usize>) -> Field {
    assert!(bits.start < bits.end && bits.end <= 8 * holder.size, "bits must lie in their field");
    let (offset, size) = (8 * holder.offset + bits.start, bits.end - bits.start);
    Field { name: plain(name), offset, size, type_id: TypeId::of::<Bits>() }
}

/// A record's fields, in an array that may be longer.
pub struct Fields<const N: usize>([Field; N], usize);

impl<const N: usize> Fields<N> {
    /// Leaves out what is `None`.
    pub const fn new(all: [Option<Field>; N]) -> Self {
        let unused = Field { name: "", offset: 0, size: 0, type_id: TypeId::of::<()>() };
        let (mut fields, mut len, mut at) = ([unused; N], 0, 0);
        while at < N {
            if let Some(field) = all[at] {
                (fields[len], len) = (field, len + 1);
            }
            at += 1;
        }
        Self(fields, len)
    }

    pub const fn as_slice(&self) -> &[Field] {
        self.0.split_at(self.1).0
    }
}
