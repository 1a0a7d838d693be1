//! Any bytes as the body of an image with a valid checksum: decoded, then run.
#![no_main]

mod interpreter;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| drop(interpreter::exercise::exercise_image(bytes)));
