//! Resource limits, including for modules that falsely claim to be packed.

use wayfare_engine::meter::{self, Interrupt, Stop};
use wayfare_engine::{Ending, Engine, Fuel, Step};
use wayfare_wasm::{Wasm, pack};

use crate::host::{
    CaptureMode, ENGINE, Host, assemble_module, assert_failure, begin_agent, create_program,
    launch_agent,
};

const MIB: usize = 1 << 20;
const FAKE_PACKED_FIELDS: &str = r#"(memory 16) (global $g (mut i32) (i32.const 0))
    (export "wayfare:stop" (global $g))"#;

fn pack_module_text(fields: &str) -> Vec<u8> {
    pack(&assemble_module(fields)).unwrap()
}

#[test]
fn an_infinite_loop_yields_and_can_be_saved_and_interrupted() {
    let mut agent =
        launch_agent(&pack_module_text("(memory 1) (func $start (loop $l (br $l)))"), &[]);
    begin_agent(&mut *agent);
    for _ in 0..3 {
        assert!(matches!(agent.run(&mut Fuel::new(100)), Step::Paused));
        agent = ENGINE.restore(&agent.capture()).unwrap();
    }
    let interrupt = Interrupt::default();
    interrupt.raise();
    let watched = meter::watch(MIB, &interrupt, || _ = agent.run(&mut { Fuel::UNLIMITED }));
    assert_eq!(watched.result, Err(Stop::Interrupted));
}

#[test]
fn memory_is_charged_before_it_is_taken_and_by_its_size() {
    let attempt = |initial: usize, more: usize| {
        let grow = |pages| format!("(drop (memory.grow (i32.const {pages})))");
        let module = pack_module_text(&format!(
            "(memory {initial}) (func $start {} {})",
            grow(more),
            grow(1)
        ));
        let watched = meter::watch(8 * MIB, &Interrupt::default(), || {
            let mut agent = launch_agent(&module, &[]);
            begin_agent(&mut *agent);
            assert!(matches!(agent.run(&mut { Fuel::UNLIMITED }), Step::Finished(_)));
            agent
        });
        (watched.result.err(), watched.growth.cast_unsigned() / MIB)
    };
    assert_eq!(attempt(1, 96), (None, 7));
    assert_eq!(attempt(1, 60_000).0, Some(Stop::Memory));
    assert_eq!(attempt(60_000, 0).0, Some(Stop::Memory));
}

#[test]
fn growth_past_the_modules_own_maximum_fails_softly() {
    let module = pack_module_text(
        r#"(import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
        (memory 16 17) (func $start
          (call $exit (i32.mul (memory.grow (i32.const 1)) (memory.grow (i32.const 1)))))"#,
    );
    assert_eq!(
        Host::new().run_agent(launch_agent(&module, &[]), CaptureMode::Restore),
        Ending::Exited(-16)
    );
}

#[test]
fn every_agent_is_charged_for_a_shared_module() {
    let data = "x".repeat(200_000);
    let module =
        pack_module_text(&format!(r#"(memory 4) (data (i32.const 0) "{data}") (func $start)"#));
    let (engine, program) = (Wasm::default(), create_program(&module, &[]));
    let [first, second] =
        [(); 2].map(|()| meter::measure_growth(|| engine.launch(&program).unwrap()));
    assert!(first.1 > 1_400_000 && first.1.abs_diff(second.1) < 10_000, "{} {}", first.1, second.1);
    let freed = -meter::measure_growth(|| drop(second.0)).1;
    assert!(freed < 1_100_000, "{freed}");
}

#[test]
fn a_module_that_only_claims_to_be_packed_harms_itself_alone() {
    let growing =
        "(func $start (if (i32.ne (memory.grow (i32.const 9000)) (i32.const -1)) (unreachable)))";
    let ending = Host::new().run_agent(
        launch_agent(&assemble_module(&format!("{FAKE_PACKED_FIELDS} {growing}")), &[]),
        CaptureMode::None,
    );
    assert_eq!(ending, Ending::Returned(String::new()));

    let fill = "(memory.fill (i32.const 0) (i32.const 1) (i32.const 1048576))";
    let pause = r#"(import "wayfare:runtime" "pause" (func $pause))"#;
    for (body, expected) in [(fill, "did not pause"), ("(call $pause)", "did not export")] {
        let module = assemble_module(&format!(
            "{pause} {FAKE_PACKED_FIELDS} (func $start (loop $l {body} (br $l)))"
        ));
        assert_failure(
            Host::new().run_agent(launch_agent(&module, &[]), CaptureMode::Restore),
            expected,
        );
    }
}

#[test]
fn a_trap_reports_its_cause() {
    for (body, expected) in [
        ("(unreachable)", "aborted"),
        ("(drop (i32.div_u (i32.const 1) (i32.load (i32.const 0))))", "divide by zero"),
        ("(i32.store (i32.const -4) (i32.const 1))", "-z,stack-size"),
        ("(call_indirect (i32.load (i32.const 0)))", "bad function pointer"),
    ] {
        let module =
            pack_module_text(&format!("(memory 1) (table 1 funcref) (func $start {body})"));
        assert_failure(
            Host::new().run_agent(launch_agent(&module, &[]), CaptureMode::None),
            expected,
        );
    }
}
