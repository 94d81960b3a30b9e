//! The result of a check.

use std::fmt;

use serde_json::json;

/// The result of a check. It prints as one line for each difference, and a summary.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use = "the layouts may differ: call `assert_equal` or `is_equal`"]
#[non_exhaustive]
pub struct Report {
    /// Records and their fields first, then constants.
    pub differences: Vec<Difference>,
    /// How many records were looked for.
    pub records: usize,
    /// How many fields of those records.
    pub fields: usize,
    /// How many constants.
    pub constants: usize,
    /// What the map of names left out, by its name in Rust.
    pub left_out: Vec<String>,
}

/// One way in which the header differs from Rust.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Difference {
    /// The record, field or constant in the header, such as `transom_frame.tag`.
    pub name: String,
    /// Its name in Rust, such as `Frame.tag`.
    pub rust_name: String,
    /// What is wrong with it.
    pub problem: Problem,
    /// The number in Rust, if the problem has one.
    pub expected: Option<i128>,
    /// The number in the header.
    pub found: Option<i128>,
}

/// What is wrong, and so what the numbers of a [`Difference`] are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Problem {
    /// The header lacks it. The number is a field's offset or a constant's value.
    Missing,
    /// A field has another offset.
    Moved,
    /// A field or a record has another size.
    Resized,
    /// A field has less alignment than its type.
    Packed,
    /// A record has another alignment.
    Alignment,
    /// A field is a bit-field only in the header.
    BitField,
    /// A field is floating-point, and an integer in Rust.
    Float,
    /// A field is floating-point only in Rust.
    NotFloat,
    /// A constant has another value.
    Value,
    /// The compiler's target is big-endian.
    ByteOrder,
    /// A bit-field starts at another bit of its record.
    BitsMoved,
    /// A bit-field has another number of bits.
    Width,
}

impl Problem {
    fn key(self) -> &'static str {
        match self {
            Self::Missing => "missing",
            Self::Moved => "moved",
            Self::Resized => "resized",
            Self::Packed => "packed",
            Self::Alignment => "alignment",
            Self::BitField => "bit-field",
            Self::Float => "float",
            Self::NotFloat => "not-float",
            Self::Value => "value",
            Self::ByteOrder => "byte-order",
            Self::BitsMoved => "bits-moved",
            Self::Width => "width",
        }
    }
}

impl Report {
    /// Whether the header agrees with Rust in all that was checked.
    pub fn is_equal(&self) -> bool {
        self.differences.is_empty()
    }

    /// Fails a build script or a test.
    ///
    /// # Panics
    ///
    /// With the list of differences, if there are any.
    #[track_caller]
    pub fn assert_equal(&self) {
        assert!(self.is_equal(), "the C header differs from Rust:\n{self}");
    }

    /// The report as one JSON object.
    pub fn to_json(&self) -> String {
        let difference = |difference: &Difference| {
            json!({
                "name": difference.name,
                "rust_name": difference.rust_name,
                "problem": difference.problem.key(),
                "expected": difference.expected.and_then(serde_json::Number::from_i128),
                "found": difference.found.and_then(serde_json::Number::from_i128),
            })
        };
        let report = json!({
            "result": if self.is_equal() { "equal" } else { "different" },
            "differences": self.differences.iter().map(difference).collect::<Vec<_>>(),
            "checked": { "records": self.records, "fields": self.fields, "constants": self.constants },
            "left_out": self.left_out,
        });
        format!("{report:#}")
    }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.differences.iter().try_for_each(|difference| writeln!(f, "{difference}"))?;
        if !self.left_out.is_empty() {
            writeln!(f, "left out: {}", self.left_out.join(", "))?;
        }
        match self.differences.len() {
            0 => f.write_str("equal: ")?,
            count => write!(f, "{} in ", counted(count, "difference"))?,
        }
        let (records, fields) = (counted(self.records, "record"), counted(self.fields, "field"));
        write!(f, "{records}, {fields} and {}", counted(self.constants, "constant"))
    }
}

/// A constant's value. Large ones are masks and magic numbers, so they come in hexadecimal too.
pub(crate) fn value(value: i128) -> String {
    if value > 255 { format!("{value} ({value:#x})") } else { value.to_string() }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (ours, theirs) = (self.expected.unwrap_or(0), self.found.unwrap_or(0));
        let both = format!("{theirs} in the header, {ours} in Rust");
        write!(f, "{}: ", self.name)?;
        match self.problem {
            Problem::Missing if self.expected.is_none() => f.write_str("missing"),
            Problem::Missing if self.rust_name.contains('.') => {
                write!(f, "missing: offset {ours} in Rust")
            }
            Problem::Missing => {
                write!(f, "missing, or no integer constant: {} in Rust", value(ours))
            }
            Problem::Moved => write!(f, "moved: offset {both}"),
            Problem::Resized => write!(f, "resized: size {both}"),
            Problem::Packed => write!(f, "packed: alignment {both}"),
            Problem::Alignment => write!(f, "alignment {both}"),
            Problem::BitField => f.write_str("a bit-field in the header, a whole field in Rust"),
            Problem::BitsMoved => write!(f, "moved: bit {both}"),
            Problem::Width => write!(f, "resized: width {both}"),
            Problem::Float => f.write_str("floating-point in the header, an integer in Rust"),
            Problem::NotFloat => f.write_str("floating-point in Rust, but not in the header"),
            Problem::Value => {
                write!(f, "wrong value: {} in the header, {} in Rust", value(theirs), value(ours))
            }
            Problem::ByteOrder => {
                f.write_str("big-endian for this compiler, little-endian in Rust")
            }
        }
    }
}
