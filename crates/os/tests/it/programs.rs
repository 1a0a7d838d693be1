//! Pipelines with the user's own rights.

use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};

use futures_lite::future;
use wayfare_engine::Fault;
use wayfare_engine::os::{
    Direction, FailedOperand, Handle, Input, OsReply, OsRequest, Output, Pipeline, Status, Watch,
};
use wayfare_os::{AccessError, Stream, Streams};

use crate::support::{
    Agent, build_pipeline, build_shell_pipeline, build_shell_with_child, is_running, wait_for_exit,
    wait_until,
};

#[test]
fn stages_are_joined_and_each_reports_its_end() {
    let stages = build_pipeline(&[
        &["tr", "a-z", "A-Z"],
        &["sh", "-c", "cat; echo oops >&2; exit 3"],
        &["sh", "-c", "cat; kill $$"],
    ]);
    let outcome = Agent::new_own()
        .run_pipeline(Pipeline { input: Input::Bytes(vec![b'a'; 300_000]), ..stages })
        .unwrap();
    assert_eq!((outcome.output, outcome.errors), (vec![b'A'; 300_000], "oops\n".into()));
    let statuses: Vec<_> = outcome.exits.into_iter().map(|exit| exit.status).collect();
    assert_eq!(statuses, [Status::Exited(0), Status::Exited(3), Status::Killed("SIGTERM".into())]);
}

#[test]
fn streams_are_redirected() {
    let mut agent = Agent::new_own();
    let mut stages = build_pipeline(&[&["sh", "-c", "cat; echo ! >&2"], &["cat"]]);
    stages.stages[0].merge_errors = true;
    stages.input = Input::File("data/file".into());
    stages.output = Output::File { path: "data2/file".into(), append: true };
    agent.run_pipeline(stages).unwrap();
    assert_eq!(agent.read_from_disk("data2/file").unwrap(), "data2/filedata/file!\n");

    let printed = Arc::new(Mutex::new(Vec::new()));
    let sink = printed.clone();
    let output = Stream::Sink(Arc::new(move |bytes| sink.lock().unwrap().extend_from_slice(bytes)));
    agent.session.set_streams(Streams { output, ..Streams::default() });
    agent
        .run_pipeline(Pipeline {
            output: Output::Handle(Handle::STDOUT),
            ..build_shell_pipeline("echo hello")
        })
        .unwrap();
    assert_eq!(*printed.lock().unwrap(), b"hello\n");
}

#[test]
fn a_program_gets_the_agents_directory_environment_and_path() {
    let mut agent = Agent::new_own();
    agent.write_file("drop/greet", "echo $WORD $(pwd)").unwrap();
    std::fs::set_permissions(agent.get_path("drop/greet"), PermissionsExt::from_mode(0o700))
        .unwrap();
    for (name, value) in [("WORD", "hello"), ("PATH", "drop")] {
        agent
            .send_request(OsRequest::SetVariable { name: name.into(), value: Some(value.into()) })
            .unwrap();
    }
    let output = agent.run_pipeline(build_pipeline(&[&["greet"]])).unwrap().output;
    assert_eq!(output, format!("hello {}\n", agent.root.display()).as_bytes());
}

#[test]
fn a_failure_names_its_failed_operand() {
    for (stages, operand) in [
        (
            build_pipeline(&[&["true"], &["no-such-program"]]),
            FailedOperand::Program("no-such-program".into()),
        ),
        (
            build_pipeline(&[&["sleep", "600"], &["./none"]]),
            FailedOperand::Program("./none".into()),
        ),
        (
            Pipeline { input: Input::File("none".into()), ..build_shell_pipeline("") },
            FailedOperand::Input("none".into()),
        ),
    ] {
        let Err(AccessError::Fault(Fault::Os(error))) = Agent::new_own().run_pipeline(stages)
        else {
            panic!()
        };
        assert_eq!((error.name.as_str(), error.failed_operand), ("ENOENT", Some(operand)));
    }
}

#[test]
fn a_spawned_pipeline_supports_piped_io_and_wait() {
    let mut agent = Agent::new_own();
    let stages = Pipeline {
        input: Input::Pipe,
        output: Output::Pipe,
        ..build_shell_pipeline("cat; echo done >&2")
    };
    let Ok(OsReply::Spawned(job)) = agent.send_request(OsRequest::Spawn(stages)) else { panic!() };
    let (input, output) = (job.input.unwrap(), job.output.unwrap());
    let watches =
        [job.handle, output].map(|handle| Watch { handle, direction: Direction::Read }).to_vec();
    agent.send_request(OsRequest::Write { handle: input, bytes: "ping".into() }).unwrap();
    assert_eq!(
        agent.send_request(OsRequest::Poll { watches: watches.clone(), timeout: None }),
        Ok(OsReply::Ready(watches[1..].into()))
    );
    agent.send_request(OsRequest::Close { handle: input }).unwrap();
    assert_eq!(agent.read_to_end(output).unwrap(), "ping");
    let Ok(OsReply::Outcome(outcome)) = agent.send_request(OsRequest::Wait { handle: job.handle })
    else {
        panic!()
    };
    assert_eq!(
        (outcome.errors, outcome.exits[0].process_id),
        ("done\n".into(), job.process_ids[0])
    );
}

#[test]
fn a_daemon_outlives_the_program_that_started_it() {
    let mut agent = Agent::new_own();
    let daemon = "(while [ -d drop -a ! -e drop/go ]; do sleep 0.01; done; echo >&2; echo > drop/alive) > /dev/null &";
    agent.run_pipeline(build_shell_pipeline(daemon)).unwrap();
    agent.write_file("drop/go", "").unwrap();
    wait_until(|| agent.read_from_disk("drop/alive"));
}

#[test]
fn cancelling_a_wait_ends_the_process_group() {
    let mut agent = Agent::new_own();
    let pid_file = agent.get_path("drop/pid");
    let started = blocking::unblock(move || {
        wait_until(|| pid_file.metadata().ok().filter(|file| file.len() > 0))
    });
    let request = OsRequest::Run(build_shell_with_child());
    async_io::block_on(future::or(
        async { panic!("{:?}", agent.perform_request(&request).await) },
        started,
    ));
    wait_for_exit(agent.read_reported_pid().unwrap());
}

#[test]
fn background_programs_survive_leaving_but_not_a_kill() {
    let start = || {
        let mut agent = Agent::new_own();
        agent
            .send_request(OsRequest::Spawn(build_shell_pipeline(
                "echo $$ > drop/pid; while [ -d drop ]; do sleep 0.01; done",
            )))
            .unwrap();
        let process = wait_until(|| agent.read_reported_pid());
        (agent, process)
    };
    let ((mut left, detached_pid), (killed, killed_pid)) = (start(), start());
    left.session.release_resources();
    drop((left.session, killed.session));
    wait_for_exit(killed_pid);
    assert!(is_running(detached_pid));
}

#[test]
fn both_ends_of_a_fifo_wait_for_the_other() {
    let (mut reader, mut writer) = (Agent::new_own(), Agent::new_own());
    let fifo = reader.get_path("drop/fifo").display().to_string();
    nix::unistd::mkfifo(fifo.as_str(), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let read = OsRequest::Run(Pipeline {
        input: Input::File(fifo.clone()),
        ..build_shell_pipeline("cat")
    });
    let write = OsRequest::Run(Pipeline {
        output: Output::File { path: fifo, append: false },
        ..build_shell_pipeline("echo hi")
    });
    // The writer finds no reader at first, and the reader no writer.
    let (_, read) = async_io::block_on(future::zip(
        writer.perform_request(&write),
        reader.perform_request(&read),
    ));
    assert!(matches!(read, Ok(OsReply::Outcome(outcome)) if outcome.output == b"hi\n"));
}
