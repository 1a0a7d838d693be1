//! Each kind of invalid module produces an actionable error message.

use wayfare_engine::Engine;
use wayfare_test_support::toolchain::compile_c;
use wayfare_wasm::{MAGIC, MAX_MODULE_BYTES, pack};

use crate::host::{ENGINE, assemble_module, create_program, get_source_path};

const EMPTY: &str = "(memory 1) (func $start)";

fn get_launch_error(code: &[u8]) -> String {
    ENGINE.launch(&create_program(code, &[])).err().expect("it is refused").to_string()
}

#[test]
fn packing_and_running_refuse_the_same_faults_in_the_same_words() {
    let whole = assemble_module(EMPTY);
    let with = |field: &str| assemble_module(&format!("{field} {EMPTY}"));
    let library = ["-DTABLE=0", "-DPAGES=0", "-D_start=begin", "-nostdlib", "-Wl,--no-entry"];
    for (code, expected) in [
        (Vec::new(), "not a WebAssembly module"),
        (b"int main() {}".to_vec(), "clang --target=wasm32-wasi"),
        (whole[..whole.len() - 2].to_vec(), "damaged"),
        ([MAGIC, &vec![0; MAX_MODULE_BYTES]].concat(), "over 32 MiB"),
        ([MAGIC, &[13, 0, 1, 0]].concat(), "component model"),
        (with(r#"(import "env" "frob" (func))"#), "unknown import, `env.frob`"),
        (with(r#"(import "wayfare" "jump" (global i32))"#), "unknown import"),
        (with(r#"(import "wayfare" "jump" (func))"#), "`wayfare.jump` with the wrong type"),
        (with("(func (drop (v128.const i64x2 0 0)))"), "unsupported feature (SIMD"),
        (with("(func (drop (i32.atomic.load (i32.const 0))))"), "unsupported feature (threads"),
        (with("(func $f (return_call $f))"), "unsupported feature (tail calls"),
        (with("(global (mut funcref) (ref.null func))"), "unsupported feature (reference types"),
        (with("(table 2000000 funcref)"), "a table of over"),
        (with("(start $start)"), "a start section"),
        (
            assemble_module(&format!(r#"{EMPTY} (data (i32.const 65536) "x")"#)),
            "outside its memory",
        ),
        (compile_c(get_source_path("sample.c"), &library), "does not export `_start`"),
    ] {
        for error_message in [pack(&code).unwrap_err().to_string(), get_launch_error(&code)] {
            assert!(
                error_message.contains(expected),
                "{expected:?} is missing from: {error_message}"
            );
        }
    }
    assert!(get_launch_error(&whole).contains("wayfare pack IN.wasm -o OUT.wasm"));
    assert!(ENGINE.launch(&create_program(&pack(&whole).unwrap(), &[])).is_ok());
}

#[test]
fn packing_refuses_state_that_no_image_would_hold() {
    let error_message = |fields| pack(&assemble_module(fields)).unwrap_err().to_string();
    let dropping = r#"(memory 1) (data "x") (func $start (data.drop 0))"#;
    assert!(error_message(dropping).contains("changes to tables and segments"));
    let asyncified = r#"(memory 1) (func $start) (export "asyncify_start_unwind" (func $start))"#;
    assert!(error_message(asyncified).contains("already been applied"));
}
