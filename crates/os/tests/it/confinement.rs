//! Sandbox tests: each denied operation of a visitor's program is paired with a permitted one.

use std::net::{TcpListener, UdpSocket};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use wayfare_engine::os::{Handle, Input, OsReply, OsRequest, Output, Pipeline, Status};
use wayfare_os::{
    Grant, Permission, ProgramGrant, ResolvedGrant, SocketKind, Stream, Streams,
    find_system_program,
};

use crate::support::{
    Agent, build_missing_permission_error, build_pipeline, build_shell_pipeline,
    build_shell_with_child, classify_result, is_running, wait_for_exit, wait_until,
};

fn create_shell_visitor(adjust: impl FnOnce(&mut ProgramGrant)) -> Agent {
    Agent::new_visitor(&["data"], &["drop"]).with_program("sh", adjust)
}

fn is_shell_successful(agent: &mut Agent, command: &str) -> bool {
    agent.run_pipeline(build_shell_pipeline(command)).unwrap().exits[0].status == Status::Exited(0)
}

#[test]
fn who_runs_confined_under_any_spelling() {
    let mut agent = Agent::new_visitor(&[], &[]);
    assert_eq!(
        agent.run_pipeline(build_pipeline(&[&["who"]])),
        build_missing_permission_error(Permission::Exec {
            program: "/usr/bin/who".into(),
            arguments: vec![]
        })
    );
    agent.add_grant(Grant::Exec(ProgramGrant::new(Some("/usr/bin/who".into()), None)));
    agent.create_symlink("bin", "/usr/bin");
    agent
        .send_request(OsRequest::SetVariable { name: "PATH".into(), value: Some("drop".into()) })
        .unwrap();
    for name in ["who", "/usr/bin/who", "bin/who", "/none/../usr/bin/who"] {
        let outcome = agent.run_pipeline(build_pipeline(&[&[name, "-q"]])).unwrap();
        assert_eq!(
            (&outcome.exits[0].status, &*outcome.errors),
            (&Status::Exited(0), &[][..]),
            "{name}"
        );
        assert!(String::from_utf8(outcome.output).unwrap().contains("# users="));
    }
    agent.create_symlink("drop/id", "/usr/bin/who");
    assert_eq!(classify_result(agent.run_pipeline(build_pipeline(&[&["drop/id"]]))), "needs");
}

#[test]
fn every_stage_and_redirection_is_checked_before_anything_happens() {
    let mut agent = create_shell_visitor(|_| {});
    let file = |path: &str| Output::File { path: path.into(), append: false };
    let allowed = Pipeline {
        input: Input::File("data/file".into()),
        output: file("drop/out"),
        errors: file("/dev/null"),
        ..build_shell_pipeline("cat")
    };
    let mut second_stage = allowed.clone();
    second_stage.stages.extend(build_pipeline(&[&["cat"]]).stages);
    for denied in [
        second_stage,
        Pipeline { input: Input::File("secret/file".into()), ..allowed.clone() },
        Pipeline { output: file("data/file"), ..allowed.clone() },
        Pipeline { errors: file("secret/new"), ..allowed.clone() },
    ] {
        assert_eq!(classify_result(agent.run_pipeline(denied)), "needs");
        assert_eq!(agent.read_from_disk("drop/out"), None);
    }
    agent.run_pipeline(allowed).unwrap();
    assert_eq!(agent.read_from_disk("drop/out").unwrap(), "data/file");
}

#[test]
fn arguments_must_match_the_grant() {
    let mut agent = Agent::new_visitor(&[], &[])
        .with_program("echo", |grant| grant.arguments = Some(vec!["say".into(), "*".into()]));
    assert_eq!(
        agent.run_pipeline(build_pipeline(&[&["echo", "say", ">x"]])).unwrap().output,
        b"say >x\n"
    );
    assert_eq!(
        classify_result(agent.run_pipeline(build_pipeline(&[&["echo", "shout", "x"]]))),
        "needs"
    );
}

#[test]
fn a_program_reaches_the_granted_files_and_no_others() {
    let (mut confined, mut unconfined) =
        (create_shell_visitor(|_| {}), create_shell_visitor(|grant| grant.confine = false));
    for command in [
        "cat data/file",
        "ls data",
        "cp data/file drop/a",
        "mkdir drop/b",
        "mv drop/a drop/b/",
        "touch drop/c",
        "id -un",
        "date",
    ] {
        assert!(
            is_shell_successful(&mut confined, command),
            "{command}: {}",
            confined.run_shell(command)
        );
    }
    for command in [
        "cat secret/file",
        "ls secret",
        "cat data2/file",
        "ln -s ../secret drop/link && cat drop/link/file",
        "ln secret/file drop/hard",
        "echo > data/file",
        "truncate -s 0 data/file",
        "chmod 666 secret/file",
        "rm data/file",
        "cp /usr/bin/true drop/program && drop/program",
    ] {
        assert!(!is_shell_successful(&mut confined, command), "{command}");
        assert!(is_shell_successful(&mut unconfined, command), "{command}");
    }
}

#[test]
fn the_home_is_out_of_a_programs_reach_under_a_broad_grant() {
    let mut agent = Agent::new_visitor(&["/"], &["."]).with_program("sh", |_| {});
    let environment = format!("cat /proc/{}/environ", std::process::id());
    for command in [
        "cat state/home/key",
        "echo > state/home/key",
        "echo > state/home/new",
        "mv state drop/",
        "mv state/home drop/",
        "chmod 777 state/home",
        &environment,
    ] {
        assert!(!is_shell_successful(&mut agent, command), "{command}");
    }
    assert_eq!(
        agent.run_shell("echo new > secret/file; cat state/file secret/file"),
        "state/filenew\n"
    );
}

#[test]
fn a_granted_script_outside_the_system_directories_runs() {
    let mut agent = Agent::new_visitor(&[], &[]);
    std::fs::write(agent.get_path("secret/tool"), "#!/bin/sh\necho ran; cat secret/file").unwrap();
    std::fs::set_permissions(agent.get_path("secret/tool"), PermissionsExt::from_mode(0o700))
        .unwrap();
    agent.add_grant(Grant::Exec(ProgramGrant::new(Some(agent.get_path("secret/tool")), None)));
    // Another test's child may hold the new file open for a moment, which makes it busy.
    assert_eq!(
        wait_until(|| agent.run_pipeline(build_pipeline(&[&["secret/tool"]])).ok()).output,
        b"ran\n"
    );
}

#[test]
fn the_environment_is_clean() {
    for confine in [true, false] {
        let mut agent = Agent::new_visitor(&[], &[]).with_program("env", |grant| {
            grant.confine = confine;
            grant.environment.insert("GRANTED".into(), "1".into());
        });
        agent
            .send_request(OsRequest::SetVariable { name: "CHOSEN".into(), value: Some("1".into()) })
            .unwrap();
        let output =
            String::from_utf8(agent.run_pipeline(build_pipeline(&[&["env"]])).unwrap().output)
                .unwrap();
        let names: Vec<_> = output.lines().filter_map(|line| line.split('=').next()).collect();
        assert_eq!(names, ["GRANTED", "HOME", "LANG", "PATH"]);
    }
}

#[test]
fn no_descriptor_is_inherited() {
    let inheritable = rustix::io::dup(std::io::pipe().unwrap().0).unwrap();
    let command = format!("test -L /proc/self/fd/{}", inheritable.as_raw_fd());
    assert!(is_shell_successful(&mut Agent::new_own(), &command));
    assert!(!is_shell_successful(&mut create_shell_visitor(|_| {}), &command));
    assert!(!is_shell_successful(
        &mut create_shell_visitor(|grant| grant.confine = false),
        &command
    ));
}

#[test]
fn a_program_has_only_the_sockets_of_its_grant() {
    let (tcp, udp) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let (tcp_port, udp_port) = (tcp.local_addr().unwrap().port(), udp.local_addr().unwrap().port());
    let tcp = format!("bash -c 'echo > /dev/tcp/127.0.0.1/{tcp_port}'");
    let udp = format!("bash -c 'echo > /dev/udp/127.0.0.1/{udp_port}'");
    let unix = r#"perl -MSocket -e 'socket S, AF_UNIX, SOCK_STREAM, 0 and connect S, sockaddr_un("drop/socket") or exit 1'"#;
    for (sockets, expected) in [
        (vec![], [false; 3]),
        (vec![SocketKind::Ip], [true, true, false]),
        (vec![SocketKind::Unix], [false, false, true]),
    ] {
        let mut agent = create_shell_visitor(|grant| grant.sockets = sockets);
        let _listener = UnixListener::bind(agent.get_path("drop/socket")).unwrap();
        assert_eq!(
            [&tcp, &udp, unix].map(|command| is_shell_successful(&mut agent, command)),
            expected
        );
    }
}

#[test]
fn a_program_cannot_signal_others_or_leave_its_group() {
    let (mut confined, mut unconfined) =
        (create_shell_visitor(|_| {}), create_shell_visitor(|grant| grant.confine = false));
    for command in [&format!("kill -0 {}", std::process::id()), "setsid -w true"] {
        assert!(!is_shell_successful(&mut confined, command), "{command}");
        assert!(is_shell_successful(&mut unconfined, command), "{command}");
    }
}

#[test]
fn the_timeout_kills_only_its_own_process_group() {
    let mut other_agent = create_shell_visitor(|_| {});
    other_agent.send_request(OsRequest::Spawn(build_shell_with_child())).unwrap();
    let other_pid = wait_until(|| other_agent.read_reported_pid());
    let mut agent = create_shell_visitor(|grant| grant.timeout = Duration::from_millis(300));
    wait_for_exit(wait_until(|| {
        assert_eq!(classify_result(agent.run_pipeline(build_shell_with_child())), "LIMIT");
        agent.read_reported_pid()
    }));
    assert!(is_running(other_pid));
    other_agent.session.release_resources();
    wait_for_exit(other_pid);
}

#[test]
fn nothing_of_a_confined_program_outlasts_it() {
    let mut agent = create_shell_visitor(|_| {});
    assert_eq!(agent.run_shell("sleep 600 & echo $! > drop/pid; echo done"), "done\n");
    wait_for_exit(agent.read_reported_pid().unwrap());
}

#[test]
fn output_is_capped_unless_the_agent_reads_it_from_a_pipe() {
    let mut agent = create_shell_visitor(|grant| grant.output = 1000);
    agent
        .session
        .set_streams(Streams { output: Stream::Sink(Arc::new(|_| {})), ..Streams::default() });
    for endless in [
        build_shell_pipeline("yes"),
        build_shell_pipeline("yes >&2"),
        Pipeline { output: Output::Handle(Handle::STDOUT), ..build_shell_pipeline("yes") },
    ] {
        assert_eq!(classify_result(agent.run_pipeline(endless)), "LIMIT");
    }
    assert_eq!(agent.run_shell("yes | head -c 1000").len(), 1000);
    let piped = Pipeline { output: Output::Pipe, ..build_shell_pipeline("yes | head -c 200000") };
    let Ok(OsReply::Spawned(job)) = agent.send_request(OsRequest::Spawn(piped)) else { panic!() };
    assert_eq!(agent.read_to_end(job.output.unwrap()).unwrap().len(), 200_000);
}

#[test]
fn pipelines_are_capped_in_length_and_number() {
    let mut agent = Agent::new_visitor(&[], &[]).with_program("sleep", |_| {});
    let stages = |count| build_pipeline(&vec![&["sleep", "0"][..]; count]);
    assert_eq!(
        (
            classify_result(agent.run_pipeline(stages(16))),
            classify_result(agent.run_pipeline(stages(17)))
        ),
        ("ok".into(), "LIMIT".into())
    );
    let spawns: Vec<_> = (0..17)
        .map(|_| {
            classify_result(
                agent.send_request(OsRequest::Spawn(build_pipeline(&[&["sleep", "600"]]))),
            )
        })
        .collect();
    assert_eq!(spawns, [&["ok"; 16][..], &["LIMIT"]].concat());
}

#[test]
fn a_program_ends_when_its_grant_is_withdrawn() {
    let mut agent = Agent::new_visitor(&[], &["drop"]);
    let is_valid = Arc::new(AtomicBool::new(true));
    let lease = is_valid.clone();
    let granted = ResolvedGrant::new(
        Grant::Exec(ProgramGrant::new(Some(find_system_program("sh")), None)),
        &[],
    );
    agent.lists.as_mut().unwrap().add(granted.with_lease(move || lease.load(Ordering::Relaxed)));
    let Ok(OsReply::Spawned(job)) = agent.send_request(OsRequest::Spawn(build_shell_with_child()))
    else {
        panic!()
    };
    let child = wait_until(|| agent.read_reported_pid());
    assert!(is_running(child));
    is_valid.store(false, Ordering::Relaxed);
    assert_eq!(
        classify_result(agent.send_request(OsRequest::Wait { handle: job.handle })),
        "DENIED"
    );
    wait_for_exit(child);
}

/// The test's own thread is made to look like a kernel that has no Landlock.
#[test]
fn without_landlock_a_program_is_denied_rather_than_run_unconfined() {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
    // The crate's lazily started threads must not inherit the filter.
    assert!(is_shell_successful(&mut create_shell_visitor(|_| {}), "true"));
    let old_kernel = std::thread::spawn(|| {
        let rules = [(libc::SYS_landlock_create_ruleset, Vec::new())].into();
        let (absent, architecture) =
            (SeccompAction::Errno(libc::ENOSYS as u32), std::env::consts::ARCH.try_into().unwrap());
        let filter = SeccompFilter::new(rules, SeccompAction::Allow, absent, architecture).unwrap();
        seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();

        assert!(!wayfare_os::can_confine());
        let mut agent = create_shell_visitor(|_| {});
        let error =
            agent.run_pipeline(build_shell_pipeline("echo > drop/ran")).unwrap_err().to_string();
        assert!(error.contains("no Landlock") && error.contains("confine = false"), "{error}");
        assert_eq!(agent.read_from_disk("drop/ran"), None);
        assert!(is_shell_successful(
            &mut create_shell_visitor(|grant| grant.confine = false),
            "true"
        ));
    });
    old_kernel.join().unwrap();
    assert!(wayfare_os::can_confine());
}
