//! Tests of the compiler's memory use, which scripts cannot observe.

use wayfare_engine::Fuel;
use wayfare_engine::meter::{self, Interrupt};
use wayfare_tcl::{Body, Interp, Progress, Value};

/// Returns the memory that an interpreter holds after a loop that exits compiled code in each of
/// `iterations`.
fn measure_memory_growth(iterations: u32) -> isize {
    let script = format!(
        "proc skip {{}} {{return -code continue}}
        proc count n {{for {{set i 0}} {{$i < $n}} {{incr i}} {{incr begun; skip}}; set begun}}
        count {iterations}"
    );
    let watched = meter::watch(usize::MAX, &Interrupt::default(), || {
        let (mut interp, mut fuel) = (Interp::new(), Fuel::UNLIMITED);
        interp.start(Body::script(script.as_str().into()));
        let progress = interp.run(&mut fuel);
        assert!(
            matches!(progress, Progress::Finished(Ok(begun)) if begun == Value::from(iterations))
        );
        interp
    });
    assert!(watched.result.is_ok());
    watched.growth
}

#[test]
fn a_loop_is_compiled_once_however_often_it_leaves_its_code() {
    let (few, many) = (measure_memory_growth(10), measure_memory_growth(1000));
    assert!(many < few + 1000, "{few} bytes after few rounds, and {many} after many");
}
