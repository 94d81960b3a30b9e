//! Our header against Rust on one target, with each of its compilers. `tests/run layout` runs it for
//! every target, and sets:
//!
//! - `LAYOUT_NUMBERS`: the library file of this crate, built for the target.
//! - `LAYOUT_GCC` and `LAYOUT_CLANG`: the two compilers, with the options that select the target.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use transom_check::{Check, Constant, Field, Problem, Record, Report, print};
use transom_layout::describe::{CONSTANTS, RECORDS};
use transom_targets::MARKER;

const HEADER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../layout/include/transom_layout.h");
const LANGUAGES: [&str; 2] = ["-x c -std=c11", "-x c++ -std=c++11"];

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set: use `tests/run layout`"))
}

/// Each compiler in each language, with each of these options.
fn commands(options: &[&str]) -> Vec<String> {
    let compilers = ["LAYOUT_GCC", "LAYOUT_CLANG"].map(variable);
    let bases =
        compilers.iter().flat_map(|cc| LANGUAGES.map(|x| format!("{cc} {x} -ffreestanding")));
    bases.flat_map(|base| options.iter().map(move |option| format!("{base} {option}"))).collect()
}

/// The format's names, with the target's numbers.
fn rust_layout() -> (Vec<Record>, Vec<Constant>) {
    let file = fs::read(variable("LAYOUT_NUMBERS")).unwrap();
    let markers = [MARKER; 2].concat();
    let start = file.windows(markers.len()).rposition(|bytes| bytes == markers).expect("no table");
    let mut rows = file[start..].as_chunks().0.iter().skip(2).map(|&row| u128::from_le_bytes(row));
    let mut row = || rows.next().map(|row| (row as u64 as usize, (row >> 64) as u64)).unwrap();

    let mut records = RECORDS.to_vec();
    for record in &mut records {
        let (size, align) = row();
        let fields = record.fields.iter().map(|field| {
            let (size, offset) = row();
            Field { size, offset: offset as usize, ..*field }
        });
        *record = Record {
            size,
            align: align as usize,
            fields: Vec::from_iter(fields).leak(),
            ..*record
        };
    }
    let constants = CONSTANTS.iter().map(|constant| {
        let (size, value) = row();
        Constant { size, value: value.into(), ..*constant }
    });
    (records, constants.collect())
}

fn check(header: &Path, command: &str) -> Report {
    let (records, constants) = rust_layout();
    let check = Check::new(header).cc(command).against(&records, &constants).prefix("transom_");
    check.run().unwrap_or_else(|error| panic!("{command}: {error}"))
}

#[test]
#[ignore = "needs cross compilers: see tests/steps"]
fn the_header_agrees_with_rust() {
    // Both sides of a link must agree with each other, too.
    assert_eq!(rust_layout(), (RECORDS.into(), CONSTANTS.into()));
    let asserts = tempfile::NamedTempFile::new().unwrap();
    fs::write(&asserts, print::static_asserts(None)).unwrap();
    for command in commands(&["-fshort-enums", "-fno-short-enums"]) {
        let report = check(HEADER.as_ref(), &command);
        assert!(report.is_equal(), "{command}:\n{report}");

        // The check silences warnings, and firmware builds do not. The printed asserts must hold too.
        let strict = format!("{command} -Wall -Wextra -Wpedantic -Wpadded -Werror -fsyntax-only");
        let words: Vec<_> = strict.split_whitespace().collect();
        let mut compiler = Command::new(words[0]);
        let status =
            compiler.args(&words[1..]).args(["-include", HEADER]).arg(asserts.path()).status();
        assert!(status.unwrap().success(), "{strict}");
    }
}

#[test]
#[ignore = "needs cross compilers: see tests/steps"]
fn each_compiler_shows_each_kind_of_fault() {
    let mut header = fs::read_to_string(HEADER).unwrap();
    for (old, new) in [
        ("uint32_t credit;", "uint32_t swap;"),
        ("uint32_t consumed;", "uint32_t credit;"),
        ("uint32_t swap;", "uint32_t consumed;"),
        ("uint16_t size;", "uint8_t size;"),
        ("typedef struct transom_buffer_ref", "#pragma pack(1)\ntypedef struct transom_buffer_ref"),
        ("} transom_buffer_ref;", "} transom_buffer_ref;\n#pragma pack()"),
        ("TRANSOM_MAX_SPANS 4", "TRANSOM_MAX_SPANS 5"),
        ("transom_span", "unused"),
        ("uint32_t status;", "uint32_t status : 31;"),
        ("uint32_t heartbeat;", "float heartbeat;"),
        ("uint32_t revoked;", "uint32_t renamed;"),
    ] {
        assert!(header.contains(old), "the header has no {old:?}");
        header = header.replace(old, new);
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, header).unwrap();

    let on_host = check(file.path(), "cc");
    for (name, problem) in [
        ("transom_report.consumed", Problem::Moved),
        ("transom_report.credit", Problem::Moved),
        ("transom_frame.size", Problem::Resized),
        ("transom_buffer_ref.offset", Problem::Packed),
        ("TRANSOM_MAX_SPANS", Problem::Value),
        ("transom_span", Problem::Missing),
        ("transom_done.status", Problem::BitField),
        ("transom_report.heartbeat", Problem::Float),
        ("transom_report.revoked", Problem::Missing),
    ] {
        let named = on_host.differences.iter().any(|d| (&*d.name, d.problem) == (name, problem));
        assert!(named, "{name} is not {problem:?} in:\n{on_host}");
    }
    for command in commands(&[""]) {
        assert_eq!(check(file.path(), &command).to_string(), on_host.to_string(), "{command}");
    }
}
