//! Format 1 is frozen. These are its bytes, spelled out without the `layout` crate's help.
//!
//! A failure here means that firmware in the field would stop understanding a new host. Mend the
//! code: `docs/format.md` says which additions are allowed.

mod frames;
mod samples;

use std::collections::BTreeSet;
use std::io::Read;
use std::os::unix::net::UnixListener;

use transom_core::layout::describe::{CONSTANTS, RECORDS};
use transom_linux::Config;

fn sample(name: &str) -> String {
    std::fs::read_to_string(format!("{}/tests/format/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// The text without its spaces, and without its comments from `#` on.
fn digits(text: &str) -> String {
    text.lines().flat_map(|line| line.split('#').next().unwrap().split_whitespace()).collect()
}

fn bytes(text: &str) -> Vec<u8> {
    let byte = |pair| u8::from_str_radix(str::from_utf8(pair).unwrap(), 16).unwrap();
    digits(text).as_bytes().chunks(2).map(byte).collect()
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[test]
fn no_constant_and_no_field_has_changed() {
    let mut now: BTreeSet<_> =
        CONSTANTS.iter().map(|it| format!("{} = {:#x}", it.name, it.value)).collect();
    for record in RECORDS {
        now.insert(format!("{}: {} bytes", record.name, record.size));
        let fields = record.fields.iter().map(|it| (it.name, it.offset..it.offset + it.size));
        now.extend(fields.map(|(name, place)| format!("{}.{name}: {place:?}", record.name)));
    }
    let frozen: BTreeSet<_> = sample("numbers.txt").lines().map(String::from).collect();
    let list = |lines: BTreeSet<String>| Vec::from_iter(lines).join("\n");
    let (lost, new) = (list(&frozen - &now), list(&now - &frozen));
    assert!(lost.is_empty(), "format 1 no longer has:\n{lost}");
    assert!(new.is_empty(), "add these to numbers.txt:\n{new}");
}

#[test]
fn a_process_greets_with_these_bytes() {
    let folder = tempfile::tempdir().unwrap();
    let (path, name) = (folder.path().join("socket"), format!("format-{}", std::process::id()));
    let listener = UnixListener::bind(&path).unwrap();
    let mut endpoint = Config::new().peer_copy(false).bind(&name).unwrap();
    endpoint.start_connect(path.to_str().unwrap()).unwrap();
    let mut greeting = [0; 96];
    listener.accept().unwrap().0.read_exact(&mut greeting).unwrap();
    // The stamp differs from call to call, and the first release does not read it.
    assert_ne!(greeting[12..16], [0; 4]);
    greeting[12..16].fill(0);
    let head = "5452534d 01000000 00000000 00000000 0000000000000000 0100000000000000";
    assert_eq!(hex(&greeting), format!("{}{:0<128}", digits(head), hex(name.as_bytes())));
}
