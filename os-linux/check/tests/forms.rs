//! Headers and maps as people keep them give the same result as clean ones, and what cannot be
//! checked is an error.

mod common;

use common::{Folder, REAL, check, check_with, edited, lines, with_record};
use transom_check::{Check, Error, Names};

/// Rewrites each record's first and last line, given its name.
fn restyled(header: &str, first: fn(&str, &str) -> String, last: fn(&str) -> String) -> String {
    let line = |line: &str| match (line.strip_prefix("typedef struct "), line.strip_prefix("} ")) {
        (Some(rest), _) => {
            let (attribute, name) = rest.split_at(rest.find("transom_").unwrap());
            first(attribute, name.trim_end_matches(" {"))
        }
        (_, Some(name)) => last(name.trim_end_matches(';')),
        _ => line.replace("  struct ", "  "),
    };
    header.lines().map(line).collect::<Vec<_>>().join("\n")
}

fn wrong() -> String {
    edited("transom_frame {", "uint16_t size", "uint8_t size")
}

#[test]
fn the_form_of_a_header_changes_nothing() {
    let forms: [fn(&str) -> Vec<u8>; 7] = [
        |text| text.replace('\n', "\r\n").into(),
        |text| format!("\u{feff}{text}").into(),
        |text| text.trim_end().into(),
        |text| [b"// \xa9 in Latin-1\n", text.as_bytes()].concat(),
        |text| text.replace("#include <stdint.h>", "").into(),
        |text| {
            restyled(text, |a, _| format!("typedef struct {a}{{"), |n| format!("}} {n};")).into()
        },
        |text| {
            let tags = restyled(text, |a, name| format!("struct {a}{name} {{"), |_| "};".into());
            tags.replace("  transom_", "  struct transom_").into()
        },
    ];
    for header in [REAL.into(), wrong()] {
        let clean = check(&header);
        for (index, form) in forms.iter().enumerate() {
            assert_eq!(check(form(&header)), clean, "form {index}");
        }
    }
}

#[test]
fn a_path_may_hold_anything_that_c_can_include() {
    let folder = Folder::new();
    let path = folder.write("Program Files/the team's $(é)/-layout v2.h", wrong());
    assert_eq!(Check::new(path).run().unwrap(), check(wrong()));
    let error = Check::new(folder.write("a\".h", REAL)).run().unwrap_err();
    assert!(error.to_string().contains("C cannot include"), "{error}");
}

#[test]
fn a_stale_precompiled_header_is_not_used() {
    let folder = Folder::new();
    let path = folder.write("layout.h", REAL);
    assert!(std::process::Command::new("cc").arg(&path).status().unwrap().success());
    folder.write("layout.h", wrong());
    assert_eq!(Check::new(path).cc("cc").run().unwrap(), check(wrong()));
}

#[test]
fn constants_may_be_enums_and_shifts() {
    let enumerated = edited(
        "TRANSOM_LAYOUT_H",
        "#define TRANSOM_MAX_SPANS 4",
        "enum { TRANSOM_MAX_SPANS = 4 };",
    );
    check(enumerated).assert_equal();
    check(edited("TRANSOM_STAMP_BIT", "2147483648", "1 << 31")).assert_equal();
    check(edited("TRANSOM_COUNT_START", "4294967264", "-32")).assert_equal();
}

#[test]
fn include_paths_and_defines_reach_the_compiler() {
    let folder = Folder::new();
    let inner = folder.write("other folder/inner.h", edited("TRANSOM_MAX_SPANS", "4", "SPANS"));
    let check = Check::new(folder.write("outer.h", "#include <inner.h>\n"));
    assert!(matches!(check.run(), Err(Error::Header(_, said)) if said.contains("inner.h")));
    let check = check.include(inner.parent().unwrap());
    check.clone().define("SPANS=2 + 2").run().unwrap().assert_equal();
    assert_eq!(
        lines(&check.define("SPANS").run().unwrap()),
        ["TRANSOM_MAX_SPANS: wrong value: 1 in the header, 4 in Rust"]
    );
}

#[test]
fn the_options_of_a_real_build_change_nothing() {
    let header = with_record("transom_span", "");
    for options in [
        "-std=c99 -pedantic-errors -Wall -Wextra -Werror",
        "-O2 -flto -g3 -ffunction-sections -fdata-sections",
        "-Wfatal-errors -fdiagnostics-color=always",
    ] {
        let report = check_with(&header, |check| check.cc(format!("cc {options}"))).unwrap();
        assert_eq!(lines(&report), ["transom_span: missing"], "{options}");
    }
}

#[test]
fn a_compiler_need_not_say_where_it_failed() {
    let mute = r#"sh -c 'cc "$@" 2>/dev/null' cc"#;
    let header = edited("transom_frame {", "uint8_t flags;", "");
    let report = check_with(&header, |check| check.cc(mute)).unwrap();
    assert_eq!(report, check(header));
}

const MAP: &str = "\
# The names of another team.
BufferRef = struct pool_ref
BufferRef.size = len   # in bytes
transom_buffer_ref.offset = at.bytes

MAGIC = \"SIGNATURE\"
Span = -
Done.reserved = -
";

fn by_hand(members: &str) -> String {
    let header = with_record("transom_buffer_ref", &format!("struct pool_ref {{ {members} }};"));
    let header = header.replace("TRANSOM_MAGIC", "SIGNATURE").replace("transom_span", "unused");
    header.replace("transom_", "ipc_").replace("TRANSOM_", "IPC_")
}

#[test]
fn a_map_and_a_prefix_give_other_names() {
    let run = |members| {
        let options = |check: Check| check.prefix("ipc_").names(MAP.parse().unwrap());
        check_with(by_hand(members), options).unwrap()
    };
    let right = run("union { uint32_t bytes; } at; uint32_t len;");
    right.assert_equal();
    assert_eq!(right.left_out, ["Span", "Done.reserved"]);

    let wrong = run("union { uint32_t bytes; } at; uint16_t len;");
    assert_eq!(lines(&wrong), ["pool_ref.len: resized: size 2 in the header, 4 in Rust"]);
    assert_eq!(wrong.differences[0].rust_name, "BufferRef.size");
}

#[test]
fn the_form_of_a_map_changes_nothing() {
    let windows = format!("\u{feff}{}", MAP.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for form in [windows.into_bytes(), utf16, MAP.replace('\n', "\r").replace(' ', "\t").into()] {
        let names = Names::read(Folder::new().write("names", form)).unwrap();
        let header = by_hand("union { uint32_t bytes; } at; uint32_t len;");
        check_with(header, |check| check.prefix("ipc_").names(names)).unwrap().assert_equal();
    }
}

#[test]
fn a_wrong_map_is_refused_by_line() {
    for (map, said) in [
        ("Frame frame", r#"line 1 of the map of names: "Frame frame" is not of the form"#),
        ("\nFrme = frame", r#"line 2 of the map of names: "Frme" is no record, field or constant"#),
        ("Frame.stmp = seq", r#""Frame.stmp" is no record"#),
        ("MAGIC = 1297306196", r#""1297306196" is not a C name"#),
        ("Frame.tag = tag) + (0", "is not a C name"),
        ("Frame =", r#""" is not a C name"#),
        ("Frame = a\ntransom_frame = b", "has another name in line 1"),
    ] {
        let result = map.parse().and_then(|names| check_with(REAL, |check| check.names(names)));
        let error = result.unwrap_err().to_string();
        assert!(error.contains(said), "{error}");
    }
}

#[test]
fn finding_no_records_is_an_error() {
    let constants: String = REAL.split_inclusive('\n').filter(|l| l.starts_with('#')).collect();
    for header in [String::new(), constants, format!("#ifdef NEVER\n{REAL}\n#endif\n")] {
        assert!(matches!(check_with(header, |check| check), Err(Error::NoRecords(..))));
    }
    assert!(matches!(
        check_with(REAL, |check| check.against(&[], &[])),
        Err(Error::NothingToCheck)
    ));
}

#[test]
fn what_prevents_a_check_is_named() {
    let said = |header: &[u8], cc| check_with(header, |c| c.cc(cc)).unwrap_err().to_string();
    let real = REAL.as_bytes();
    for (error, expected) in [
        (said(b"#error \x1b[2Jno board\n", "cc"), "no board"),
        (said(b"\xff\xfe#\0", "cc"), "is in UTF-16"),
        (said(real, "no-such-compiler -O2"), r#"cannot run "no-such-compiler""#),
        (said(real, "cc 'open"), "has an open quote"),
        (said(real, " "), "is empty"),
        (said(real, "cc --no-such-option"), "--no-such-option"),
        (said(real, "cc -fsyntax-only"), "wrote no object file"),
        (said(real, "cc -E"), "wrote no object file"),
        (said(real, "true"), "wrote no object file"),
        (said(real, "false"), "its status is 1"),
        (Check::new("no-such.h").run().unwrap_err().to_string(), "No such file"),
        (Check::new(".").run().unwrap_err().to_string(), "not a regular file"),
    ] {
        assert!(error.contains(expected) && !error.contains('\x1b'), "{error}");
    }
}
