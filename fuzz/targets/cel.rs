#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| coracle_fuzz::cel::fuzz(input));
