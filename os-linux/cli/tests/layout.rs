//! `transom layout`: its options, its output and its exit status.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

const REAL: &str = include_str!("../../../layout/include/transom_layout.h");

/// The status, standard output and standard error. Arguments are parted by `|`.
fn layout(folder: &Path, arguments: &str) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_transom"));
    command.arg("layout").args(arguments.split_terminator('|')).current_dir(folder);
    let output = command.output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    (output.status.code().unwrap(), out, err)
}

fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::create_dir(folder.path().join("inc")).unwrap();
    files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    folder
}

#[test]
fn it_prints_each_format() {
    let geometry = "--line|32|--slot-count|2|--buffer-size|0x80|--buffer-count|2";
    for (arguments, expected) in [
        ("".into(), "transom_frame: 16 bytes, aligned to 8"),
        (geometry.into(), "window size: 960 bytes"),
        (format!("{geometry}|--json"), r#""size": 960"#),
        (format!("{geometry}|--format|asserts"), "_Static_assert(sizeof(transom_frame) == 16"),
        (format!("{geometry}|--format|linker|--origin|0x2000_0000"), "0x20000000, LENGTH = 960"),
        ("--slot-count|1|--slot-size|1k|--line|128".into(), "region size: 1280 bytes"),
    ] {
        let (status, out, err) = layout(Path::new("."), &arguments);
        assert!(status == 0 && out.contains(expected), "{arguments}: {out}{err}");
    }
}

#[test]
fn equal_is_0_and_different_is_1() {
    let wrong = REAL.replace("uint16_t size;", "uint8_t size;");
    let folder = folder(&[("our layout.h", REAL), ("wrong.h", &wrong)]);
    let (status, out, _) = layout(folder.path(), "check|our layout.h");
    assert!(status == 0 && out.starts_with("equal: "), "{out}");

    let (status, out, _) = layout(folder.path(), "check|wrong.h");
    let said = "transom_frame.size: resized: size 1 in the header, 2 in Rust\n";
    assert!(status == 1 && out.starts_with(said), "{out}");

    let (status, out, _) = layout(folder.path(), "check|wrong.h|--json");
    let report: Value = serde_json::from_str(&out).unwrap();
    let difference = json!({
        "name": "transom_frame.size", "rust_name": "Frame.size",
        "problem": "resized", "expected": 2, "found": 1,
    });
    assert_eq!((status, &report["result"]), (1, &json!("different")));
    assert_eq!(report["differences"][0], difference);
}

#[test]
fn every_option_reaches_the_check() {
    let inner =
        REAL.replace("transom_", "ipc_").replace("TRANSOM_", "IPC_").replace("stamp;", "seq;");
    let folder = folder(&[
        ("outer.h", "#if BOARD == 2 && defined FROM_CC\n#include <inner.h>\n#endif\n"),
        ("inc/inner.h", &inner),
        ("names", "Frame.stamp = seq\n"),
    ]);
    let options = ["--cc|cc -DFROM_CC", "-Iinc", "-D|BOARD=2", "--prefix|ipc_", "--names|names"];
    let status =
        |options: &[&str]| layout(folder.path(), &format!("check|outer.h|{}", options.join("|"))).0;
    assert_eq!(status(&options), 0);
    let without = |index| status(&[&options[..index], &options[index + 1..]].concat());
    assert_eq!([0, 1, 2, 3, 4].map(without), [2, 2, 2, 2, 1]);
}

#[test]
fn whatever_prevents_a_result_is_2() {
    let folder = folder(&[("real.h", REAL), ("empty.h", ""), ("broken.h", "struct {")]);
    for (arguments, said) in [
        ("check|empty.h", "has none of the records"),
        ("check|broken.h", "does not compile"),
        ("check|absent.h", "No such file"),
        ("check|real.h|--cc|absent-cc", "cannot run"),
        ("check|real.h|--names|absent", "No such file"),
        ("check|real.h|--names|broken.h", "line 1 of the map of names"),
        ("check|real.h|--prefix|a-b", "cannot begin a C name"),
        ("check", "<HEADER>"),
        ("check|real.h|--bogus", "--bogus"),
        ("--json|check|real.h", "check"),
        ("chek|real.h", "chek"),
        ("--format|linker", "--slot-count"),
        ("--line|32", "--slot-count"),
        ("--slot-count|3", "slot count 3 is not a power of two"),
        ("--slot-count|2|--buffer-count|2", "--buffer-size"),
        ("--slot-count|2|--slot-size|4G", "more than a region can hold"),
        ("--slot-count|2|--origin|8", "not a multiple of the line size 64"),
    ] {
        let (status, out, err) = layout(folder.path(), arguments);
        assert!(status == 2 && out.is_empty() && err.contains(said), "{arguments}: {status} {err}");
    }
    let (status, out, _) = layout(folder.path(), "check|empty.h|--json");
    assert_eq!(
        (status, &serde_json::from_str::<Value>(&out).unwrap()["result"]),
        (2, &json!("error"))
    );
}
