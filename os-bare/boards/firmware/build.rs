//! Hands the board's linker script to the linker.

use std::path::PathBuf;
use std::{env, fs};

fn has(feature: &str) -> bool {
    env::var_os(format!("CARGO_FEATURE_{}", feature.to_uppercase())).is_some()
}

fn main() -> std::io::Result<()> {
    let boards = ["an385", "an386", "an521", "r5", "aarch64", "riscv32", "riscv64"];
    let board = boards.into_iter().find(|board| has(board)).expect("no board's feature is on");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let map = if board.starts_with("riscv") { "riscv" } else { board };
    let script = fs::read_to_string(format!("memory/{map}.x"))?;
    fs::write(out.join("memory.x"), script + &fs::read_to_string("memory/shared.x")?)?;
    println!("cargo::rerun-if-changed=memory");
    println!("cargo::rustc-link-search={}", out.display());
    if !board.starts_with("an") {
        println!("cargo::rustc-link-arg=-Tmemory.x");
    }
    // The other boards get theirs from a start-up crate.
    if matches!(board, "r5" | "aarch64") {
        fs::copy("memory/sections.x", out.join("link.x"))?;
    }
    println!("cargo::rustc-link-arg=-Tlink.x");
    if has("rpmsg") {
        fs::copy("memory/rpmsg.x", out.join("rpmsg.x"))?;
        println!("cargo::rustc-link-arg=-Trpmsg.x");
    }
    if has("demo") {
        println!("cargo::rustc-link-arg=-Tdefmt.x");
    }
    Ok(())
}
