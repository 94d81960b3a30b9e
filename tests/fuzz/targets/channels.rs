//! libFuzzer's way into [`transom_fuzz::channels`].

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| transom_fuzz::channels(input));
