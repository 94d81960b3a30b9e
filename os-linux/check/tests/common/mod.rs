//! Headers to check. Each wrong one is the real one with a small edit.

#![allow(dead_code, reason = "each test uses a part")]

use std::path::PathBuf;

use tempfile::TempDir;
use transom_check::{Check, Error, Report};

pub const REAL: &str = include_str!("../../../../layout/include/transom_layout.h");

/// The real header with the first `old` after `after` replaced.
pub fn edited(after: &str, old: &str, new: &str) -> String {
    let (head, tail) = REAL.split_at(REAL.find(after).expect(after));
    assert!(tail.contains(old), "the header has no {old:?}");
    format!("{head}{}", tail.replacen(old, new, 1))
}

/// The real header with the `typedef` that ends in this name replaced.
pub fn with_record(name: &str, new: &str) -> String {
    let last = format!("}} {name};");
    let end = REAL.find(&last).expect(name);
    let start = REAL[..end].rfind("typedef").unwrap();
    format!("{}{new}{}", &REAL[..start], &REAL[end + last.len()..])
}

pub struct Folder(pub TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }
}

pub fn check_with(
    header: impl AsRef<[u8]>,
    options: impl FnOnce(Check) -> Check,
) -> Result<Report, Error> {
    let folder = Folder::new();
    options(Check::new(folder.write("layout.h", header))).run()
}

pub fn check(header: impl AsRef<[u8]>) -> Report {
    check_with(header, |check| check).unwrap()
}

pub fn lines(report: &Report) -> Vec<String> {
    report.differences.iter().map(ToString::to_string).collect()
}
