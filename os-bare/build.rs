//! Tells Arm's A and R profiles from its M profile, which no stable `cfg` does.

fn main() {
    let target = std::env::var("TARGET").unwrap_or_default();
    let has_cpsr = ["arm", "thumbv7a", "thumbv7r", "thumbv8r"];
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(has_cpsr)");
    if has_cpsr.iter().any(|prefix| target.starts_with(prefix)) {
        println!("cargo::rustc-cfg=has_cpsr");
    }
}
