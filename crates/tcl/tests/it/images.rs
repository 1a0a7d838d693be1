//! Images: the committed sample of each released version loads, and corrupt images are rejected.

use wayfare_engine::agent::AgentReply;
use wayfare_engine::{Fuel, LoadError, Reply};
use wayfare_tcl::{Body, Compilation, Interp, Progress};

const SCRIPT: &str = include_str!("../samples/image-1.tcl");
const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/image-1.bin");
const RESULT: &str = "{{3 a {1 2 3} 4 b {1 2 3}}} <> 4 {1 3 22 2 7 4}";

fn capture_sample_image(compilation: Compilation) -> Vec<u8> {
    let mut interp = Interp::new();
    interp.set_compilation(compilation);
    interp.start(Body::script(SCRIPT.into()));
    assert!(matches!(interp.run(&mut { Fuel::UNLIMITED }), Progress::Waiting(_)));
    interp.capture()
}

fn run_to_completion(image: &[u8], compilation: Compilation) -> String {
    let mut interp = Interp::restore(image).unwrap();
    interp.set_compilation(compilation);
    interp.reply(&Ok(Reply::Agent(AgentReply::Done)));
    match interp.run(&mut { Fuel::UNLIMITED }) {
        Progress::Finished(outcome) => outcome.unwrap().to_string(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn the_sample_of_version_1_resumes() {
    if std::env::var_os("WAYFARE_WRITE_SAMPLES").is_some() && !std::fs::exists(SAMPLE).unwrap() {
        std::fs::write(SAMPLE, capture_sample_image(Compilation::WhenHot)).unwrap();
    }
    assert_eq!(run_to_completion(&std::fs::read(SAMPLE).unwrap(), Compilation::WhenHot), RESULT);
}

#[test]
fn an_image_of_compiled_code_resumes_uncompiled_and_the_reverse() {
    assert_eq!(
        run_to_completion(&capture_sample_image(Compilation::Always), Compilation::Never),
        RESULT
    );
    assert_eq!(
        run_to_completion(&capture_sample_image(Compilation::Never), Compilation::Always),
        RESULT
    );
}

#[test]
fn corruption_is_reported_with_its_cause() {
    let intact = capture_sample_image(Compilation::WhenHot);
    let get_load_error = |image: &[u8]| Interp::restore(image).err().unwrap();
    let damaged = |reason: &str| LoadError::Damaged(reason.into());
    assert_eq!(get_load_error(b"#!/bin/sh"), damaged("it is not the image of a Tcl agent"));
    assert_eq!(get_load_error(&intact[..12]), damaged("it is truncated"));
    assert_eq!(get_load_error(&intact[..intact.len() - 1]), damaged("its checksum does not match"));
    assert_eq!(
        get_load_error(&[&intact[..], b"\0"].concat()),
        damaged("its checksum does not match")
    );
    let newer = [&intact[..5], &[2], &intact[6..]].concat();
    assert_eq!(get_load_error(&newer), LoadError::Version { found: 2, supported: 1 });
}

#[test]
fn shared_values_stay_shared() {
    let mut interp = Interp::new();
    interp.start(Body::script(
        "set l x; for {set i 0} {$i < 200} {incr i} {set l [list $l $l]}".into(),
    ));
    assert!(matches!(interp.run(&mut { Fuel::UNLIMITED }), Progress::Finished(Ok(_))));
    let image = interp.capture();
    assert!(image.len() < 5000, "{} bytes", image.len());
    assert_eq!(Interp::restore(&image).unwrap().capture().len(), image.len());
}
