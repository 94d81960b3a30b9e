//! `release-items` tells growth from a break.

use std::path::{Path, PathBuf};
use std::process::Command;

const RELEASED: &str = "
    mod a { pub struct Moved; }
    pub use a::Moved;
    pub mod names { pub const LIMIT: u32 = 1; }
    pub fn call(first: Moved) {}
    #[derive(Clone)] pub struct Handle(u8);
    impl Handle { pub fn close(&self) {} }
    pub struct Open { pub x: u8, }
    pub struct Whole { pub y: u8, }
    pub enum Closed { A, B { x: u8, }, }
    #[non_exhaustive] pub enum Growing { C, }
    pub trait Port { fn ring(&self); }
";

fn document(folder: &Path, source: &str) -> PathBuf {
    std::fs::create_dir(folder).unwrap();
    std::fs::write(folder.join("transom_x.rs"), source).unwrap();
    let mut rustdoc = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/rustdoc"));
    rustdoc.args(["--edition=2024", "-Zunstable-options", "--output-format=json", "transom_x.rs"]);
    assert!(rustdoc.current_dir(folder).status().unwrap().success());
    folder.join("doc/transom_x.json")
}

/// What it says after these edits, and whether it lets them pass.
fn after(edits: &[(&str, &str)]) -> (String, bool) {
    let today = edits.iter().fold(RELEASED.to_owned(), |source, (old, new)| {
        assert!(source.contains(old), "{old}");
        source.replace(old, new)
    });
    let folder = tempfile::tempdir().unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_release-items"))
        .arg(document(&folder.path().join("released"), RELEASED))
        .arg(document(&folder.path().join("today"), &today))
        .output()
        .unwrap();
    (String::from_utf8(output.stderr).unwrap(), output.status.success())
}

#[test]
#[ignore = "reads rustdoc's unstable JSON: see tests/release/api"]
fn growth_passes() {
    let edits = [
        ("mod a { pub struct Moved; }", "pub mod a { pub struct Moved; }"),
        ("pub fn call(first", "pub const fn call(renamed"),
        ("Handle(u8);", "Handle(u16); impl Handle { pub fn open() {} }"),
        ("{ C, }", "{ C, D }"),
        ("pub struct Open", "#[repr(C)] pub struct Open"),
        ("fn ring(&self);", "fn ring(&self) {} fn wait(&self) {}"),
    ];
    assert_eq!(after(&edits), (String::new(), true));
}

#[test]
#[ignore = "reads rustdoc's unstable JSON: see tests/release/api"]
fn each_break_is_named() {
    let (said, passes) = after(&[
        ("mod names", "mod words"),
        ("first: Moved", "first: &Moved"),
        ("#[derive(Clone)] pub struct Handle(u8)", "pub struct Handle(*const u8)"),
        ("pub fn close", "fn close"),
        ("pub x: u8,", "pub x: u8, pub z: u8"),
        ("pub y: u8,", "pub y: u8, z: u8"),
        ("B { x: u8, },", "B { x: u8, z: u8 }, Z"),
        ("fn ring(&self);", "fn ring(&self); fn wait(&self);"),
    ]);
    assert!(!passes);
    for line in [
        "gone or changed: pub const transom_x::names::LIMIT: u32",
        "gone or changed: pub fn transom_x::call(Moved)",
        "gone or changed: impl core::clone::Clone for Handle",
        "gone or changed: impl core::marker::Send for Handle",
        "gone or changed: pub fn Handle::close(&self)",
        "has a member that programs do not expect: pub struct transom_x::Open",
        "has a member that programs do not expect: pub struct transom_x::Whole",
        "has a member that programs do not expect: pub enum transom_x::Closed",
        "has a member that programs do not expect: pub Closed::B",
        "has a member that programs do not expect: pub trait transom_x::Port",
    ] {
        assert!(said.lines().any(|it| it == line), "no {line:?} in\n{said}");
    }
}
