//! Why a check could not be made.

use std::path::PathBuf;
use std::{fmt, io};

/// Why a check could not be made. It says nothing about whether the layouts are equal.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// This file could not be read or written.
    File(PathBuf, io::Error),
    /// This header is in UTF-16, which gcc and clang do not read.
    Utf16(PathBuf),
    /// The compiler's command is empty, or has an open quote.
    Command(String),
    /// This compiler could not be started, or was killed.
    Compiler(String, io::Error),
    /// This header does not compile, and the compiler said this.
    Header(PathBuf, String),
    /// This compiler wrote no object file from which the numbers can be read.
    NoObject(String),
    /// A name, a prefix or a line of the map is wrong, for this reason.
    Names(String),
    /// This header has none of the records. The first was looked for under these names.
    NoRecords(PathBuf, Vec<String>),
    /// The list of records is empty, or the map leaves them all out.
    NothingToCheck,
}

impl Error {
    /// The error as one JSON object, to stand where [`Report::to_json`](crate::Report::to_json) would.
    pub fn to_json(&self) -> String {
        format!("{:#}", serde_json::json!({ "result": "error", "error": self.to_string() }))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path, error) => write!(f, "{path:?}: {error}"),
            Self::Utf16(path) => write!(f, "{path:?} is in UTF-16: save it as UTF-8"),
            Self::Command(command) => {
                write!(f, "the compiler command {command:?} is empty or has an open quote")
            }
            Self::Compiler(program, error) => write!(f, "cannot run {program:?}: {error}"),
            Self::Header(path, said) => {
                write!(f, "{path:?} does not compile:")?;
                // The compiler quotes the header, whose bytes must not drive a terminal.
                let text = |c: char| if c.is_control() && c != '\t' { '\u{fffd}' } else { c };
                said.lines().try_for_each(|line| {
                    write!(f, "\n  {}", line.chars().map(text).collect::<String>())
                })
            }
            Self::NoObject(program) => write!(
                f,
                "{program:?} wrote no object file with the numbers: \
                 it must take gcc's options, and not be given -E, -S or -fsyntax-only"
            ),
            Self::Names(reason) => f.write_str(reason),
            Self::NoRecords(path, tried) => write!(
                f,
                "{path:?} has none of the records (the first would be `{}`): \
                 it may need a define, a prefix or a map of names",
                tried.join("` or `")
            ),
            Self::NothingToCheck => f.write_str("there are no records to check"),
        }
    }
}

impl std::error::Error for Error {}
