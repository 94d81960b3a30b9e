//! What is printed is taken by the tools that it is for.

mod common;

use std::process::{Command, Output};

use common::{Folder, REAL, edited};
use serde_json::{Value, json};
use transom_check::print::{self, Geometry, Window, WindowError};
use transom_layout::describe::{CONSTANTS, RECORDS};

const GEOMETRY: Geometry =
    Geometry { line: 128, slot_size: 128, slot_count: 4, buffer_size: 256, buffer_count: 2 };

fn window() -> Window {
    Window::new(GEOMETRY, Some(0x2000_0000)).unwrap()
}

fn run(folder: &Folder, command: &str) -> Output {
    let words: Vec<_> = command.split(' ').collect();
    Command::new(words[0]).args(&words[1..]).current_dir(&folder.0).output().unwrap()
}

fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into()
}

#[test]
fn the_table_has_the_records_and_the_map() {
    let table = print::table(Some(&window()));
    for line in [
        "transom_frame: 16 bytes, aligned to 8",
        "       6     2  size",
        "  0x20000100         512  first   slots",
        "  0x20000580          32  second  report",
        "window size: 2560 bytes",
    ] {
        assert!(table.lines().any(|found| found == line), "no {line:?} in\n{table}");
    }
    assert!(table.starts_with(&print::table(None)));
}

#[test]
fn the_json_has_everything() {
    let all: Value = serde_json::from_str(&print::json(Some(&window()))).unwrap();
    let records = all["records"].as_array().unwrap();
    assert_eq!(records.len(), RECORDS.len());
    assert_eq!(all["constants"].as_array().unwrap().len(), CONSTANTS.len());
    let frame = records.iter().find(|record| record["name"] == "transom_frame").unwrap();
    assert_eq!(frame["fields"][4], json!({ "name": "tag", "offset": 8, "size": 8 }));
    assert_eq!(all["window"]["size"], 2560);
    let pool = json!({ "region": "second", "part": "pool", "offset": 2048, "size": 512 });
    assert_eq!(all["window"]["map"][7], pool);
}

#[test]
fn the_asserts_pass_only_the_right_header() {
    let compile = |header: &str| {
        let (folder, asserts) = (Folder::new(), print::static_asserts(Some(&window())));
        let size = "_Static_assert(TRANSOM_WINDOW_SIZE == 2560, \"\");";
        folder.write("a.c", format!("{header}\n{asserts}{size}\n"));
        stderr(&run(&folder, "cc -std=c11 -Wall -Wextra -Wpedantic -fsyntax-only a.c"))
    };
    assert_eq!(compile(REAL), "");
    let narrowed = edited("transom_frame {", "uint16_t size", "uint8_t size");
    assert!(compile(&narrowed).contains("transom_frame.size: size must be 2"));
    assert!(compile(&format!("#pragma pack(1)\n{REAL}")).contains("transom_header: alignment"));
    assert!(
        compile(&edited("TRANSOM_MAX_SPANS", "4", "5")).contains("TRANSOM_MAX_SPANS must be 4")
    );
}

#[test]
fn the_linker_places_the_window_or_says_that_it_does_not_fit() {
    let folder = Folder::new();
    folder.write("a.c", "void _start(void) {}");
    let link = |memory: &str, window: Window| {
        folder.write("window.ld", print::linker_script(&window));
        let code = "MEMORY { CODE (rx) : ORIGIN = 0x10000, LENGTH = 64K }\n\
                    SECTIONS { .text : { *(.text*) } > CODE }";
        folder.write("a.ld", format!("{code}\n{memory}\nINCLUDE window.ld\n"));
        run(&folder, "cc -nostdlib -static -Wl,--build-id=none -T a.ld a.c")
    };
    let region = |size| format!("MEMORY {{ TRANSOM : ORIGIN = 0x20000000, LENGTH = {size} }}");
    let unplaced = Window::new(GEOMETRY, None).unwrap();
    for (memory, window) in [(String::new(), window()), (region(2560), unplaced)] {
        assert_eq!(stderr(&link(&memory, window)), "");
        let symbols = String::from_utf8(run(&folder, "nm a.out").stdout).unwrap();
        for symbol in [
            "20000000 A __transom_window\n",
            "20000500 A __transom_window_half\n",
            "20000a00 A __transom_window_end\n",
        ] {
            assert!(symbols.contains(symbol), "{symbols}");
        }
    }
    assert!(stderr(&link(&region(2559), unplaced)).contains("will not fit"));
}

#[test]
fn an_impossible_window_is_refused() {
    let bad = Window::new(Geometry { slot_count: 3, ..GEOMETRY }, None);
    assert!(matches!(bad, Err(WindowError::Geometry(_))));
    assert_eq!(Window::new(GEOMETRY, Some(64)), Err(WindowError::Misaligned(64, 128)));
    assert_eq!(Window::new(GEOMETRY, Some(!127)), Err(WindowError::Wraps(!127)));
}
