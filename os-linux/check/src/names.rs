//! What each record, field and constant is called in C.

use std::path::Path;
use std::str::FromStr;

use heck::{ToShoutySnakeCase, ToSnakeCase};

use crate::{Constant, Error, Field, Record};

/// The prefix of the names in `transom_layout.h`.
pub(crate) const PREFIX: &str = "transom_";

/// A map from Rust's names to those of a header that was written by hand.
///
/// ```
/// let names: transom_check::Names = "
///     Frame = struct ipc_msg   # a record
///     Frame.stamp = seq        # one of its fields
///     MAGIC = IPC_SIGNATURE    # a constant
///     Offer = -                # left out on purpose
/// "
/// .parse()?;
/// # Ok::<(), transom_check::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Names {
    entries: Vec<Entry>,
}

#[derive(Clone, Debug)]
struct Entry {
    line: usize,
    ours: String,
    /// `None` if it is left out.
    theirs: Option<String>,
}

impl Names {
    /// Reads a map from a file in UTF-8 or UTF-16.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let bytes = std::fs::read(path).map_err(|error| Error::File(path.into(), error))?;
        let utf16 = |unit: fn([u8; 2]) -> u16| {
            let units: Vec<_> = bytes.as_chunks().0.iter().copied().map(unit).collect();
            String::from_utf16_lossy(&units)
        };
        match bytes[..] {
            [0xff, 0xfe, ..] => utf16(u16::from_le_bytes).parse(),
            [0xfe, 0xff, ..] => utf16(u16::from_be_bytes).parse(),
            _ => String::from_utf8_lossy(&bytes).parse(),
        }
    }
}

impl FromStr for Names {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let mut entries = Vec::new();
        for (line, text) in (1..).zip(text.split(['\n', '\r'])) {
            let text = text.split('#').next().unwrap_or_default().trim();
            if text.is_empty() {
                continue;
            }
            let Some((ours, theirs)) = text.split_once('=') else {
                return Err(bad_line(line, format!("{text:?} is not of the form `ours = theirs`")));
            };
            let [ours, theirs] = [ours, theirs].map(|name| {
                name.trim().trim_matches('"').split_whitespace().collect::<Vec<_>>().join(" ")
            });
            entries.push(Entry { line, ours, theirs: Some(theirs).filter(|name| name != "-") });
        }
        Ok(Self { entries })
    }
}

fn bad_line(line: usize, reason: String) -> Error {
    Error::Names(format!("line {line} of the map of names: {reason}"))
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn without_keyword(name: &str) -> &str {
    name.strip_prefix("struct ").or(name.strip_prefix("union ")).unwrap_or(name)
}

pub(crate) fn record_name(prefix: &str, record: &Record) -> String {
    format!("{prefix}{}", record.name.to_snake_case())
}

pub(crate) fn constant_name(prefix: &str, constant: &Constant) -> String {
    match constant.name.contains("::") {
        true => format!("{}{}", prefix.to_uppercase(), constant.name.to_shouty_snake_case()),
        false => format!("{}{}", prefix.to_uppercase(), constant.name),
    }
}

/// The name of the flexible array whose element this is.
pub(crate) fn array_of(field: &Field) -> Option<&'static str> {
    field.name.strip_suffix("[0]")
}

/// A record, a field or a constant, by its names in Rust.
#[derive(Clone, Copy, PartialEq)]
enum Item {
    Record(&'static str),
    Field(&'static str, &'static str),
    Constant(&'static str),
}

impl Item {
    /// Finds an item by its name in Rust or in `transom_layout.h`.
    fn find(name: &str, records: &[Record], constants: &[Constant]) -> Option<Self> {
        let record = |name| {
            let name = without_keyword(name);
            records.iter().find(|r| r.name == name || record_name(PREFIX, r) == name)
        };
        if let Some((name, field)) = name.split_once('.') {
            let record = record(name)?;
            let field = record.fields.iter().find(|f| f.name == field && array_of(f).is_none())?;
            return Some(Self::Field(record.name, field.name));
        }
        let constant =
            constants.iter().find(|c| c.name == name || constant_name(PREFIX, c) == name);
        (record(name).map(|r| Self::Record(r.name))).or(constant.map(|c| Self::Constant(c.name)))
    }

    /// Names are pasted into C source, so nothing but a name may pass.
    fn may_be_called(self, name: &str) -> bool {
        match self {
            Self::Record(_) => without_keyword(name).split("::").all(is_identifier),
            Self::Field(..) => name.split('.').all(is_identifier),
            Self::Constant(_) => name.split("::").all(is_identifier),
        }
    }
}

/// A map that has been held against what is to be checked. Each lookup gives `None` for what is left
/// out.
pub(crate) struct Spelling<'a> {
    prefix: &'a str,
    entries: Vec<(Item, &'a Entry)>,
}

impl<'a> Spelling<'a> {
    pub fn new(
        names: &'a Names,
        prefix: &'a str,
        records: &[Record],
        constants: &[Constant],
    ) -> Result<Self, Error> {
        if !prefix.is_empty() && !is_identifier(prefix) {
            return Err(Error::Names(format!("the prefix {prefix:?} cannot begin a C name")));
        }
        let mut spelling = Self { prefix, entries: Vec::new() };
        for entry @ Entry { line, ours, theirs } in &names.entries {
            let Some(item) = Item::find(ours, records, constants) else {
                return Err(bad_line(*line, format!("{ours:?} is no record, field or constant")));
            };
            if let Some(theirs) = theirs.as_ref().filter(|name| !item.may_be_called(name)) {
                return Err(bad_line(*line, format!("{theirs:?} is not a C name")));
            }
            if let Some(first) = spelling.entry(item).filter(|first| first.theirs != *theirs) {
                let reason = format!("{ours:?} has another name in line {}", first.line);
                return Err(bad_line(*line, reason));
            }
            spelling.entries.push((item, entry));
        }
        Ok(spelling)
    }

    fn entry(&self, item: Item) -> Option<&'a Entry> {
        self.entries.iter().find(|(known, _)| *known == item).map(|&(_, entry)| entry)
    }

    /// The types that the record may be, the likeliest first.
    pub fn record(&self, record: &Record) -> Option<Vec<String>> {
        let may_be_union = record.fields.iter().all(|field| field.offset == 0 || field.is_bits());
        let tag_or_typedef = |name: &str| {
            let union = may_be_union.then(|| format!("union {name}"));
            [format!("struct {name}"), name.into()].into_iter().chain(union).collect::<Vec<_>>()
        };
        if let Some(entry) = self.entry(Item::Record(record.name)) {
            let name = entry.theirs.as_ref()?;
            return Some(if name.contains(' ') {
                vec![name.clone()]
            } else {
                tag_or_typedef(name)
            });
        }
        let name = record_name(self.prefix, record);
        let as_in_rust = tag_or_typedef(&format!("{}{}", self.prefix, record.name));
        Some([tag_or_typedef(&name), vec![format!("{name}_t")], as_in_rust].concat())
    }

    pub fn field(&self, record: &Record, field: &Field) -> Option<String> {
        let (name, index) = array_of(field).map_or((field.name, ""), |array| (array, "[0]"));
        let theirs = match self.entry(Item::Field(record.name, name)) {
            Some(entry) => entry.theirs.clone()?,
            // A tuple's field, as cbindgen names it.
            None if name.starts_with(|c: char| c.is_ascii_digit()) => format!("_{name}"),
            None => name.into(),
        };
        Some(theirs + index)
    }

    pub fn constant(&self, constant: &Constant) -> Option<String> {
        let entry = self.entry(Item::Constant(constant.name));
        entry.map_or_else(|| Some(constant_name(self.prefix, constant)), |e| e.theirs.clone())
    }
}

/// A type's name as reports give it, the same for a tag and a typedef.
pub(crate) fn shown(c_type: &str) -> String {
    without_keyword(c_type).into()
}
