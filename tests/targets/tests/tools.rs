//! What takes a particular compiler to show. `tests/run layout` runs it.

use std::fs;

use tempfile::TempDir;
use transom_check::{Check, Report, record};

const HEADER: &str = include_str!("../../../layout/include/transom_layout.h");

fn check(name: &str, header: &str, options: impl FnOnce(Check) -> Check) -> Report {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join(name), header).unwrap();
    options(Check::new(folder.path().join(name))).run().unwrap()
}

fn lines(report: &Report) -> Vec<String> {
    report.differences.iter().map(ToString::to_string).collect()
}

#[test]
#[ignore = "needs cross compilers: see tests/steps"]
fn a_big_endian_target_differs() {
    for cc in ["arm-none-eabi-gcc -mbig-endian", "clang --target=powerpc-none-eabi"] {
        let report = check("a.h", HEADER, |check| check.cc(cc));
        let said = "byte order: big-endian for this compiler, little-endian in Rust";
        assert_eq!(lines(&report), [said]);
    }
}

#[test]
#[ignore = "needs cross compilers: see tests/steps"]
fn one_header_may_be_right_for_one_compiler_only() {
    #[repr(C, align(8))]
    struct Order {
        mode: u32,
        time: u64,
    }
    let header = "struct order { enum { OFF, ON } mode; unsigned long long time; };";
    let under = |cc: &str| {
        let records = [record!(Order { mode, time })];
        lines(&check("a.h", header, |check| check.cc(cc).against(&records, &[])))
    };
    assert_eq!(under("aarch64-linux-gnu-gcc"), [""; 0]);
    assert_eq!(
        under("arm-none-eabi-gcc"),
        ["order.mode: resized: size 1 in the header, 4 in Rust"]
    );
    let moved = "order.time: moved: offset 4 in the header, 8 in Rust";
    assert!(under("i686-linux-gnu-gcc").contains(&moved.into()));
}

#[test]
#[ignore = "needs cross compilers: see tests/steps"]
fn cpp_has_namespaces_and_constants_of_its_own() {
    let header = HEADER
        .replace("typedef struct transom_done", "namespace ipc { typedef struct transom_done")
        .replace("} transom_done;", "} done; constexpr unsigned spans = 4; }")
        .replace("#define TRANSOM_STATUS_OK 0", "extern const int TRANSOM_STATUS_OK;");
    for cc in ["gcc", "g++", "clang", "clang++"] {
        let names = "Done = ipc::done\nMAX_SPANS = ipc::spans".parse().unwrap();
        let report = check("a.hpp", &header, |check| check.cc(cc).names(names));
        let said = "TRANSOM_STATUS_OK: missing, or no integer constant: 0 in Rust";
        assert_eq!(lines(&report), [said], "{cc}");
    }
}

#[test]
#[ignore = "needs cross compilers: see tests/steps"]
fn each_compiler_places_bit_fields_in_its_own_way() {
    #[repr(C, align(4))]
    struct Flags(u32);
    let records = [record!(Flags(all { on: 0..1, gain: 1..7, mode: 7..9 }))];
    let header = "#include <stdbool.h>
                  struct flags { bool on : 1; int gain : 6; enum { A, B, C } mode : 2; };";
    let under =
        |cc: &str| lines(&check("a.h", header, |check| check.cc(cc).against(&records, &[])));
    for cc in ["gcc", "g++", "clang", "clang++", "clang --target=riscv32-unknown-elf"] {
        assert_eq!(under(cc), [""; 0], "{cc}");
    }
    // Its enums are bytes, and a bit-field does not cross the boundary of its type.
    assert_eq!(under("arm-none-eabi-gcc"), ["flags.mode: moved: bit 8 in the header, 7 in Rust"]);
}
