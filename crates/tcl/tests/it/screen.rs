//! An agent that was stored while it showed a window.

use wayfare_engine::agent::meeting::{MeetingReply, Readiness};
use wayfare_engine::agent::screen::{Input, InputAction, ScreenRequest};
use wayfare_engine::agent::{AgentReply, AgentRequest};
use wayfare_engine::{Fuel, Reply, Request};
use wayfare_tcl::{Body, Interp, Progress};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/screen-1.bin");
/// A script that is captured in its handler, with the input in the event loop's replay log.
const SCRIPT: &str = "
    proc handler {verb args} {
        if {$verb eq {draw}} {return {{title Sample widgets {{id 7}}}}}
        agent_sleep 1
        set ::heard $args
    }
    agent_screen handler
    vwait heard
    set heard";

fn capture_sample_image() -> Vec<u8> {
    let mut interp = Interp::new();
    interp.start(Body::script(SCRIPT.into()));
    loop {
        let reply = match interp.run(&mut { Fuel::UNLIMITED }) {
            Progress::Waiting(Request::Agent(request)) => match request {
                AgentRequest::Screen(ScreenRequest::Show(_)) => AgentReply::Done,
                AgentRequest::Screen(_) => {
                    let act = InputAction::Edit { text: "a [b]".into(), cursor: (1, 2) };
                    AgentReply::Inputs(vec![Input { widget: 7, act }])
                }
                AgentRequest::Meeting(_) => {
                    let readiness = Readiness { screen: true, ..Readiness::default() };
                    AgentReply::Meeting(MeetingReply::Ready(readiness, Vec::new()))
                }
                _ => break,
            },
            other => panic!("{other:?}"),
        };
        interp.reply(&Ok(Reply::Agent(reply)));
    }
    interp.capture()
}

#[test]
fn the_sample_of_version_1_resumes() {
    if std::env::var_os("WAYFARE_WRITE_SAMPLES").is_some() && !std::fs::exists(SAMPLE).unwrap() {
        std::fs::write(SAMPLE, capture_sample_image()).unwrap();
    }
    for image in [std::fs::read(SAMPLE).unwrap(), capture_sample_image()] {
        let mut interp = Interp::restore(&image).unwrap();
        let result = loop {
            match interp.run(&mut { Fuel::UNLIMITED }) {
                Progress::Finished(outcome) => break outcome.unwrap(),
                Progress::Waiting(_) => interp.reply(&Ok(Reply::Agent(AgentReply::Done))),
                other => panic!("{other:?}"),
            }
        };
        assert_eq!(result.to_string(), "7 edit {a [b]} 1 2");
    }
}
