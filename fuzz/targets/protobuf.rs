#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| coracle_fuzz::protobuf::fuzz(input));
