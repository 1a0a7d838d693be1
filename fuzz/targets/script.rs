//! Any bytes as a Tcl script: parsed, run with every request refused, captured and restored.
#![no_main]

mod interpreter;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| drop(interpreter::exercise::exercise_script(bytes)));
