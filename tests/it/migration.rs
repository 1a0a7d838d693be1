//! Migration, child agents and mail on a network without failures.

use std::fs;

use wayfare_test_support::{
    Host, RunningCommand, assert_mentions, get_source_path, start_network, wait_for_output,
    wait_until,
};

#[test]
fn the_demo_tours_three_hosts_reports_a_fourth_and_cleans_up() {
    let user = Host::new_uninitialized();
    fs::create_dir(user.resolve_path("tmp")).unwrap();
    let demo = wait_for_output(
        user.build_command(&["demo"]).env("TMPDIR", user.resolve_path("tmp")).spawn().unwrap(),
    );
    assert_eq!(demo.status, Some(0), "{demo:?}");
    let headings: Vec<_> = demo.stdout.lines().filter(|line| !line.starts_with(' ')).collect();
    assert_eq!(headings, ["alpha:", "beta:", "gamma:", "delta:"]);
    let (reached, absent) = demo.stdout.split_once("delta:").unwrap();
    assert!(!reached.contains("failed") && !reached.contains("unreachable"), "{reached}");
    assert_mentions(absent, &["unreachable"]);
    assert_eq!(fs::read_dir(user.resolve_path("tmp")).unwrap().count(), 0);
    assert!(!user.home.exists());
}

#[test]
fn the_demo_runs_a_file_and_exits_as_it_does() {
    let user = Host::new_uninitialized();
    user.write_file("mine.tcl", "agent_jump gamma; puts $agent(local-server); exit 4");
    let demo = user.run_cli(&["demo", "mine.tcl"]);
    assert_eq!((demo.status, demo.stdout.as_str()), (Some(4), "gamma\n"), "{demo:?}");
}

#[test]
fn a_kept_demo_can_be_used_afterwards() {
    let mut user = Host::new_uninitialized();
    let demo = wait_for_output(
        user.build_command(&["demo", "--keep"])
            .env("TMPDIR", user.resolve_path(""))
            .spawn()
            .unwrap(),
    );
    let after = |words| demo.stderr.split_once(words).unwrap().1.split(['\n', ';']).next().unwrap();
    user.home = after("WAYFARE_HOME=").into();
    let result = user.run_cli(&["run", "-e", "agent_jump beta; puts $agent(local-server)"]);
    let login = wayfare_test_support::http::send_request("GET", after("console: "), &[], "");
    for process in after(" kill ").split(' ') {
        let process = rustix::process::Pid::from_raw(process.parse().unwrap()).unwrap();
        rustix::process::kill_process(process, rustix::process::Signal::KILL).unwrap();
    }
    assert_eq!(result.stdout, "beta\n", "{result:?}");
    assert_eq!(login.status, 200);
}

#[test]
fn joining_one_member_is_enough_to_reach_them_all() {
    let [alpha, _beta] = start_network(["alpha", "beta"]);
    let mut gamma = Host::init("gamma", &["--listen", "127.0.0.1:0"]);
    gamma.start();
    gamma.join(&alpha);
    assert_mentions(&gamma.assert_success(&["hosts"]), &["alpha", "beta", "gamma"]);
    assert_eq!(gamma.run_script("agent_jump beta; puts $agent(local-server)"), "beta");
}

#[test]
fn the_agent_array_follows_the_agent() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    let address = beta.run_json(&["hosts"])[1]["address"].as_str().unwrap().to_owned();
    let output = alpha.run_script(&format!(
        "set id [agent_begin]
         agent_jump {address}
         agent_jump beta
         puts [list [expr {{$id eq $agent(local) && $id eq $agent(root)}}] $agent(local-server) \
             $agent(local-ip) $agent(home) $agent(owner) $agent(hops)]"
    ));
    assert_eq!(output, format!("1 beta {address} alpha alpha 1"));
}

#[test]
fn a_jump_is_invisible_wherever_it_is_made() {
    let [alpha, _beta] = start_network(["alpha", "beta"]);
    let hop = r#"agent_begin
        proc hop {} {agent_jump [expr {$::agent(local-server) eq "alpha" ? "beta" : "alpha"}]; list}"#;
    let output = alpha.run_script(&format!("{hop}\n{}", include_str!("../scripts/capture.tcl")));
    assert_eq!(output, include_str!("../scripts/capture.out").trim_end());
}

#[test]
fn programs_in_agent_tcls_call_syntax_run() {
    let [alpha, _beta, _gamma] = start_network(["alpha", "beta", "gamma"]);
    let tour_output = alpha.assert_success(&["run", &get_source_path("tests/scripts/tour.tcl")]);
    assert_eq!(tour_output, "reached beta\nmissed nowhere\nreached gamma\nreached alpha");

    let secretary = alpha.launch_detached(
        "agent_jump beta; agent_name ann_secretary
         agent_receive code first; agent_receive code second
         join [lsort [list $first $second]] ,",
    );
    alpha.wait_for_state(&secretary, "receiving", "beta");
    alpha.assert_success(&["run", &get_source_path("tests/scripts/watchers.tcl")]);
    let messages = alpha.assert_success(&["wait", &secretary]);
    assert_eq!(messages, "SEND OWNER smoke seen on beta,SEND OWNER smoke seen on gamma");
}

#[test]
fn mail_follows_an_agent_that_keeps_moving() {
    let [alpha, _beta, _gamma] = start_network(["alpha", "beta", "gamma"]);
    let output = alpha.run_script(
        "set rover [agent_submit beta {
             foreach host [lrepeat 4 gamma alpha beta] {
                 agent_jump $host
                 agent_receive code text
                 lappend got $code
             }
             set got
         }]
         for {set i 0} {$i < 12} {incr i} {agent_send $rover $i hello}
         agent_receive code got -from $rover
         puts $got",
    );
    assert_eq!(output, "0 1 2 3 4 5 6 7 8 9 10 11");
}

#[test]
fn a_child_reports_its_result_or_its_error() {
    let [alpha, _beta] = start_network(["alpha", "beta"]);
    let output = alpha.run_script(
        "foreach script {{expr 6*7} {error broken}} {
             agent_submit beta $script
             agent_receive code text
             puts $code:$text
         }
         puts [agent_receive code text -nonblocking][agent_receive code text -time 0.01]",
    );
    assert_eq!(output, "0:42\n1:broken\n-1-1");
}

#[test]
fn remote_output_shows_while_the_agent_is_still_running() {
    let [alpha, _beta] = start_network(["alpha", "beta"]);
    let script = "agent_jump beta; puts $agent(local); agent_receive code text; puts stderr $text";
    let mut run = RunningCommand::start(alpha.build_command(&["run", "-e", script]));
    alpha.assert_success(&["send", &run.read_line(), "go on"]);
    let end = run.finish();
    assert_eq!((end.status, end.stderr.as_str()), (Some(0), "go on\n"));
}

#[test]
fn output_from_many_hosts_arrives_in_order() {
    let [alpha, _beta, _gamma] = start_network(["alpha", "beta", "gamma"]);
    let output = alpha.run_script(
        "puts [incr n]; foreach host [lrepeat 5 beta gamma alpha] {agent_jump $host; puts [incr n]}",
    );
    assert!(output.lines().map(|line| line.parse::<u32>().unwrap()).eq(1..=16), "{output}");
}

#[test]
fn an_uncaught_error_comes_home_with_its_host_file_line_and_stack() {
    let [alpha, _beta] = start_network(["alpha", "beta"]);
    alpha.write_file(
        "job.tcl",
        "proc deep {} {\n    error boom {} {MY CODE}\n}\nagent_jump beta\ndeep\n",
    );
    let error_output = alpha.assert_failure(&["run", "job.tcl"]);
    assert_mentions(
        &error_output,
        &["on beta", "job.tcl:2", "MY CODE", "boom", "procedure \"deep\""],
    );
}

#[test]
fn busy_and_blocked_agents_do_not_block_others() {
    let [alpha] = start_network(["alpha"]);
    let threads =
        || fs::read_dir(format!("/proc/{}/task", alpha.get_pid().as_raw_pid())).unwrap().count();
    let before = threads();
    let parent_agent = alpha.launch_detached(
        "foreach script {{while 1 {}} {exec sleep 600} {agent_sleep 600}} count {8 20 200} {
             for {set i 0} {$i < $count} {incr i} {agent_submit alpha -children 0 $script}
         }
         agent_receive code text",
    );
    alpha.wait_for_state(&parent_agent, "receiving", "alpha");
    assert_eq!(alpha.run_script("puts [expr {6 * 7}]"), "42");
    assert!(threads() < before + 20, "{} threads", threads());
    alpha.assert_success(&["kill", &parent_agent]);
    wait_until("its children have ended too", || alpha.run_json(&["ps"]).is_empty());
}

#[test]
fn budgets_from_the_command_line_bind_the_agent() {
    let [alpha, _beta] = start_network(["alpha", "beta"]);
    let there_and_back = "agent_jump beta; agent_jump alpha";
    alpha.assert_success(&["run", "--hops", "2", "-e", there_and_back]);
    assert_mentions(
        &alpha.assert_failure(&["run", "--hops", "1", "-e", there_and_back]),
        &["AGENT LIMIT"],
    );
    assert_mentions(
        &alpha.assert_failure(&["run", "--children", "0", "-e", "agent_submit beta {}"]),
        &["AGENT LIMIT"],
    );
    assert_mentions(
        &alpha.assert_failure(&["run", "--expires", "1s", "-e", "agent_sleep 600"]),
        &["expired"],
    );
}

#[test]
fn unread_input_stays_at_home_and_is_whole_after_a_failed_jump() {
    let [alpha, _beta] = start_network(["alpha", "beta"]);
    let script = "gets stdin; catch {agent_jump nowhere}; puts [gets stdin]
        agent_jump beta; catch {gets stdin}; puts $errorCode";
    let mut run = alpha.build_command(&["run", "-e", script]);
    let mut run = run.stdin(std::process::Stdio::piped()).spawn().unwrap();
    std::io::Write::write_all(&mut run.stdin.take().unwrap(), b"one\ntwo\nsecret\n").unwrap();
    assert_eq!(wayfare_test_support::wait_for_output(run).stdout, "two\nAGENT LEFT_BEHIND\n");
}

#[test]
fn run_mentions_children_that_outlive_its_agent() {
    let [alpha] = start_network(["alpha"]);
    let result = alpha.run_cli(&["run", "-e", "agent_submit alpha {agent_sleep 1000}"]);
    assert!(result.stderr.contains("has ended before 1 of its children"), "{result:?}");
}
