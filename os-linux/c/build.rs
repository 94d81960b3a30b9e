//! Gives the shared library its soname. The number stays as long as no release breaks the ABI.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libtransom.so.1");
}
