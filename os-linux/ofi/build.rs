//! Keeps the provider mapped when libfabric unloads it: a background thread may still be asleep in it.

fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
