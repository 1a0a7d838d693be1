//! A program's output does not depend on where it is captured.

use wayfare_engine::Ending;
use wayfare_wasm::pack;

use crate::host::{
    CaptureMode, Host, assemble_module, assert_failure, build_packed_module, launch_agent,
    run_native_build,
};

#[test]
fn output_matches_the_native_build_at_every_capture_point() {
    let expected = run_native_build("compute.c", &[]);
    for flags in [&["-O0"][..], &["-O2", "-mbulk-memory", "-msign-ext", "-mnontrapping-fptoint"]] {
        let module = build_packed_module("compute.c", flags);
        for capture_mode in [CaptureMode::None, CaptureMode::Capture, CaptureMode::Restore] {
            let mut host = Host::new();
            host.fuel = 150;
            assert_eq!(
                host.run_agent(launch_agent(&module, &[]), capture_mode),
                Ending::Returned(String::new())
            );
            assert_eq!(host.read_output(), expected, "{flags:?} {capture_mode:?}");
            assert!(host.pauses > 30, "{}", host.pauses);
        }
    }
}

#[test]
fn globals_loop_results_and_the_memory_that_a_stack_borrows_are_kept() {
    let module = assemble_module(
        r#"(import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
        (memory 1) (global $a (mut i64) (i64.const 0)) (global $fixed i32 (i32.const 2))
        (global $b (mut f64) (f64.const 0)) (global $c (mut f32) (f32.const 0))
        (func $start (call $exit (i32.add (i32.trunc_f32_s (loop $more (result f32)
            (global.set $a (i64.add (global.get $a) (i64.const 0x100000000)))
            (global.set $b (f64.add (global.get $b) (f64.const 1)))
            (global.set $c (f32.add (global.get $c) (f32.const 1)))
            (i32.store (i32.const 0) (i32.add (i32.load (i32.const 0)) (global.get $fixed)))
            (i32.store (i32.const 8) (i32.add (i32.load (i32.const 8)) (i32.const 1)))
            (br_if $more (i64.lt_u (global.get $a) (i64.const 0x6400000000)))
            (f32.add (global.get $c) (f32.demote_f64 (global.get $b)))))
          (i32.add (i32.load (i32.const 0)) (i32.load (i32.const 8))))))"#,
    );
    let mut host = Host::new();
    host.fuel = 2;
    assert_eq!(
        host.run_agent(launch_agent(&pack(&module).unwrap(), &[]), CaptureMode::Restore),
        Ending::Exited(500)
    );
    assert!(host.pauses > 20, "{}", host.pauses);
}

#[test]
fn a_stack_can_be_saved_at_any_depth_that_it_can_reach() {
    let locals: String = (0..40).map(|n| format!("(local $v{n} f64)")).collect();
    let at = |n| format!("(i32.const {})", 8 * n);
    let loads: String =
        (0..40).map(|n| format!("(local.set $v{n} (f64.load {}))", at(n))).collect();
    let stores: String =
        (0..40).map(|n| format!("(f64.store {} (local.get $v{n}))", at(n))).collect();
    for body in ["(call $start)".to_owned(), format!("{locals} {loads} (call $start) {stores}")] {
        let module = pack(&assemble_module(&format!("(memory 1) (func $start {body})"))).unwrap();
        let mut host = Host::new();
        assert_failure(
            host.run_agent(launch_agent(&module, &[]), CaptureMode::Restore),
            "too many nested calls",
        );
        assert!(host.pauses > 10, "{}", host.pauses);
    }
}

#[test]
fn packing_twice_changes_nothing() {
    let once = pack(&assemble_module("(memory 1) (func $start (loop $l (br $l)))")).unwrap();
    assert_eq!(pack(&once).unwrap(), once);
}
