//! Each wrong header is caught, and its fault named with both values.

mod common;

use common::{REAL, check, edited, lines, with_record};
use transom_check::Problem;
use transom_layout::describe::{CONSTANTS, RECORDS};

#[test]
fn the_real_header_is_equal_in_everything() {
    let report = check(REAL);
    report.assert_equal();
    let fields = RECORDS.iter().map(|record| record.fields.len()).sum();
    let expected = (RECORDS.len(), fields, CONSTANTS.len());
    assert_eq!((report.records, report.fields, report.constants), expected);
}

#[test]
fn swapped_fields_of_equal_size() {
    let swapped = "typedef struct { uint32_t size, offset; } transom_buffer_ref;";
    assert_eq!(
        lines(&check(with_record("transom_buffer_ref", swapped))),
        [
            "transom_buffer_ref.offset: moved: offset 4 in the header, 0 in Rust",
            "transom_buffer_ref.size: moved: offset 0 in the header, 4 in Rust",
        ]
    );
}

#[test]
fn a_widened_field() {
    assert_eq!(
        lines(&check(edited("transom_frame {", "uint16_t size", "uint32_t size"))),
        [
            "transom_frame: resized: size 24 in the header, 16 in Rust",
            "transom_frame.size: moved: offset 8 in the header, 6 in Rust",
            "transom_frame.size: resized: size 4 in the header, 2 in Rust",
            "transom_frame.tag: moved: offset 16 in the header, 8 in Rust",
            "transom_slot: resized: size 72 in the header, 64 in Rust",
            "transom_slot.frame: resized: size 24 in the header, 16 in Rust",
            "transom_slot.body: moved: offset 24 in the header, 16 in Rust",
        ]
    );
}

#[test]
fn a_narrowed_field_that_moves_nothing() {
    assert_eq!(
        lines(&check(edited("transom_frame {", "uint16_t size", "uint8_t size"))),
        ["transom_frame.size: resized: size 1 in the header, 2 in Rust"]
    );
}

#[test]
fn packing_although_no_offset_changes() {
    let packed = "#pragma pack(push, 2)\n\
                  typedef struct { uint32_t offset, size; } transom_buffer_ref;\n\
                  #pragma pack(pop)";
    assert_eq!(
        lines(&check(with_record("transom_buffer_ref", packed))),
        [
            "transom_buffer_ref: alignment 2 in the header, 4 in Rust",
            "transom_buffer_ref.offset: packed: alignment 2 in the header, 4 in Rust",
            "transom_buffer_ref.size: packed: alignment 2 in the header, 4 in Rust",
        ]
    );
    let attribute = edited("struct transom_report", "struct", "struct __attribute__((packed))");
    for header in [format!("#pragma pack(1)\n{REAL}"), attribute] {
        let named = "transom_report.credit: packed: alignment 1 in the header, 4 in Rust";
        assert!(lines(&check(header)).contains(&named.into()));
    }
}

#[test]
fn a_changed_constant() {
    assert_eq!(
        lines(&check(edited("TRANSOM_MAGIC", "1297306196", "0x5452534D"))),
        ["TRANSOM_MAGIC: wrong value: 1414681421 (0x5452534d) in the header, \
          1297306196 (0x4d535254) in Rust"]
    );
}

#[test]
fn a_constant_that_is_right_only_in_its_low_bits() {
    for wrong in ["257", "-255", "0x100000001"] {
        let report = check(edited("define TRANSOM_KIND_MESSAGE", "1", wrong));
        assert_eq!(report.differences.len(), 1, "{wrong}");
        assert_eq!(report.differences[0].problem, Problem::Value);
    }
}

#[test]
fn a_constant_that_is_absent_or_no_integer() {
    for wrong in ["", "1.5", "\"1\"", "(1", "elsewhere()"] {
        assert_eq!(
            lines(&check(edited("define TRANSOM_KIND_MESSAGE", "1", wrong))),
            ["TRANSOM_KIND_MESSAGE: missing, or no integer constant: 1 in Rust"],
            "{wrong}"
        );
    }
}

#[test]
fn a_missing_record() {
    for left in ["", "struct transom_span;", "extern int transom_span;"] {
        assert_eq!(lines(&check(with_record("transom_span", left))), ["transom_span: missing"]);
    }
}

#[test]
fn a_missing_field() {
    assert_eq!(
        lines(&check(edited("transom_frame {", "uint8_t flags;", ""))),
        ["transom_frame.flags: missing: offset 5 in Rust"]
    );
}

#[test]
fn a_field_of_another_nature() {
    for (old, new, said) in [
        ("flags;", "flags : 8;", "flags: a bit-field in the header, a whole field in Rust"),
        (
            "uint32_t stamp",
            "float stamp",
            "stamp: floating-point in the header, an integer in Rust",
        ),
    ] {
        let report = check(edited("transom_frame {", old, new));
        assert_eq!(lines(&report), [format!("transom_frame.{said}")]);
    }
}

#[test]
fn an_inner_record_that_is_not_its_twin() {
    let inner = "struct { uint32_t line, slot_count, slot_size, buffer_size, buffer_count; }";
    assert_eq!(
        lines(&check(edited("transom_header {", "struct transom_geometry", inner))),
        [
            "transom_header.geometry.slot_size: moved: offset 8 in the header, 4 in Rust",
            "transom_header.geometry.slot_count: moved: offset 4 in the header, 8 in Rust",
        ]
    );
}

#[test]
fn no_field_and_no_constant_escapes() {
    // Every field's line is indented, and every constant's ends in a digit.
    let renamed = REAL.lines().map(|line| match line {
        _ if line.starts_with("  ") => {
            line.replace('[', "_[").replace(';', "_;").replace("]_", "]")
        }
        _ if line.starts_with("#define") && line.ends_with(char::is_numeric) => {
            format!("{line} + 1")
        }
        _ => line.into(),
    });
    let report = check(renamed.collect::<Vec<_>>().join("\n"));
    let count = |problem| report.differences.iter().filter(|d| d.problem == problem).count();
    assert_eq!((count(Problem::Missing), count(Problem::Value)), (report.fields, CONSTANTS.len()));
}

#[test]
#[should_panic = "transom_span: missing"]
fn a_build_script_fails_with_the_list() {
    check(with_record("transom_span", "")).assert_equal();
}
