//! libFuzzer's way into [`transom_fuzz::address`].

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| transom_fuzz::address(input));
