//! libFuzzer's way into [`transom_fuzz::region`].

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| transom_fuzz::region(input));
