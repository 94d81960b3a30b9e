//! The committed C header is what cbindgen makes of the layout crate, and nothing in that crate
//! escapes its description.
//!
//! `UPDATE_HEADER=1 cargo test --test header` rewrites it.

#![cfg(target_arch = "x86_64")]

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use transom_core::layout::describe::{CONSTANTS, RECORDS};

const PREFACE: &str = "\
/* Transom's shared-memory format: see docs/format.md. Generated from the transom-layout crate.
 * SPDX-License-Identifier: MIT OR Apache-2.0 */";

const ALIGNED: &str = "
#ifndef TRANSOM_ALIGNED
#define TRANSOM_ALIGNED(n) __attribute__((aligned(n)))
#endif";

fn layout() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../layout")
}

fn c_name(record: &str) -> String {
    let word = |c: char| if c.is_uppercase() { format!("_{}", c.to_lowercase()) } else { c.into() };
    format!("transom{}", record.chars().map(word).collect::<String>())
}

fn generate() -> String {
    let mut config = cbindgen::Config {
        language: cbindgen::Language::C,
        header: Some(PREFACE.into()),
        include_guard: Some("TRANSOM_LAYOUT_H".into()),
        no_includes: true,
        sys_includes: vec!["stdint.h".into()],
        after_includes: Some(ALIGNED.into()),
        documentation_style: cbindgen::DocumentationStyle::C99,
        ..Default::default()
    };
    config.layout.aligned_n = Some("TRANSOM_ALIGNED".into());
    config.export.exclude = vec!["Capabilities".into(), "Flags".into()];
    config.export.include = RECORDS.iter().map(|record| record.name.into()).collect();
    let records = RECORDS.iter().map(|record| (record.name.into(), c_name(record.name)));
    let constants = CONSTANTS.iter().map(|c| (c.name.into(), format!("TRANSOM_{}", c.name)));
    config.export.rename = records.chain(constants).collect();
    let builder = cbindgen::Builder::new().with_config(config);
    let mut header = Vec::new();
    builder.with_src(layout().join("src/lib.rs")).generate().unwrap().write(&mut header);
    String::from_utf8(header).unwrap()
}

#[test]
fn the_committed_header_is_current() {
    let (path, header) = (layout().join("include/transom_layout.h"), generate());
    if std::env::var_os("UPDATE_HEADER").is_some() {
        std::fs::write(&path, &header).unwrap();
    }
    let committed = std::fs::read_to_string(&path).unwrap();
    assert!(committed == header, "stale: run `UPDATE_HEADER=1 cargo test --test header`");
}

/// The text of the layout crate, in which a record or a constant may lie in any module or macro.
fn source(folder: &Path) -> String {
    let read = |path: PathBuf| match path {
        _ if path.is_dir() => source(&path),
        _ => std::fs::read_to_string(path).unwrap(),
    };
    std::fs::read_dir(folder).unwrap().map(|entry| read(entry.unwrap().path())).collect()
}

fn first_word(text: &str) -> Option<&str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').next()
}

#[test]
fn every_record_is_described() {
    let source = source(&layout().join("src"));
    let mut lines = source.lines().map(str::trim).filter(|line| !line.starts_with("//"));
    let mut declared = BTreeSet::new();
    while lines.any(|line| line.starts_with('#') && line.contains("repr(C")) {
        let item =
            |line| ["struct ", "union ", "enum "].iter().find_map(|k| str::split_once(line, k));
        declared.extend(lines.find_map(item).and_then(|(_, rest)| first_word(rest)));
    }
    let described = RECORDS.iter().map(|record| record.name).collect();
    assert_eq!(declared, described, "list every repr(C) type in layout/src/describe");
}

#[test]
fn every_constant_is_described() {
    let source = source(&layout().join("src"));
    let constants = source.lines().filter_map(|line| line.strip_prefix("pub const "));
    let declared: BTreeSet<_> = constants.filter_map(first_word).filter(|&w| w != "fn").collect();
    let described = CONSTANTS.iter().map(|constant| constant.name).collect();
    let missing: Vec<_> = declared.symmetric_difference(&described).collect();
    assert!(missing.is_empty(), "not in layout/src/describe: {missing:?}");

    // cbindgen skips a constant that it cannot translate, and gives the prefix only to a described one.
    let header = generate();
    let defined = header.lines().filter_map(|line| line.strip_prefix("#define "));
    let mut defined: BTreeSet<_> = defined.filter_map(first_word).map(String::from).collect();
    defined.retain(|name| name != "TRANSOM_LAYOUT_H" && name != "TRANSOM_ALIGNED");
    assert_eq!(defined, described.iter().map(|name| format!("TRANSOM_{name}")).collect());
}
