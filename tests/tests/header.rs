//! The committed C header is what cbindgen makes of the layout crate.
//!
//! `UPDATE_HEADER=1 cargo test --test header` rewrites it.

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
    let mut config = cbindgen::Config::default();
    config.language = cbindgen::Language::C;
    config.header = Some(PREFACE.into());
    config.include_guard = Some("TRANSOM_LAYOUT_H".into());
    config.no_includes = true;
    config.sys_includes = vec!["stdint.h".into()];
    config.after_includes = Some(ALIGNED.into());
    config.layout.aligned_n = Some("TRANSOM_ALIGNED".into());
    config.documentation_style = cbindgen::DocumentationStyle::C99;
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

/// cbindgen exports every public constant, and only a described one gets the prefix.
#[test]
fn every_constant_is_described() {
    let header = generate();
    let defined: Vec<_> = header.lines().filter_map(|line| line.strip_prefix("#define ")).collect();
    let bare: Vec<_> = defined.iter().filter(|name| !name.starts_with("TRANSOM_")).collect();
    assert!(bare.is_empty(), "not in layout/src/describe.rs: {bare:?}");
    // Two more for the include guard and the alignment macro.
    assert_eq!(defined.len(), CONSTANTS.len() + 2);
}
