//! Which state migrates with an agent, and which stays on the source host.

use std::fs;

use wayfare_test_support::proxy::ProxiedHosts;
use wayfare_test_support::{assert_mentions, start_network, wait_for_output};

#[test]
fn tcllib_works_on_a_host_that_grants_no_files() {
    let [alpha, _beta] = start_network(["alpha", "beta"]);
    let output = alpha.run_script(
        r#"package require json; package require snit; package require struct::tree
           agent_jump beta
           snit::type counter {variable n 0; method add k {incr n $k}}
           counter c; struct::tree t; t insert root end leaf
           puts [list [c add [dict get [json::json2dict {{"a": 7}}] a]] [t children root]]
           catch {package require csv} message options
           puts "[dict get $options -errorcode]: $message""#,
    );
    assert_mentions(&output, &["7 leaf\nAGENT DENIED: can't find package csv", "wayfare allow"]);
}

#[test]
fn files_and_the_environment_stay_where_they_were() {
    let [alpha, _beta] = start_network(["alpha", "beta"]);
    let script = "set f [open out w]; puts $f $env(TOKEN); agent_jump beta; puts [info exists env(TOKEN)]; puts $f more";
    let result = wait_for_output(
        alpha.build_command(&["run", "-e", script]).env("TOKEN", "secret").spawn().unwrap(),
    );
    assert_eq!(result.stdout, "0\n");
    assert_mentions(&result.stderr, &["AGENT LEFT_BEHIND", "left behind on host \"alpha\""]);
    assert_eq!(fs::read_to_string(alpha.resolve_path("out")).unwrap(), "secret\n");
}

#[test]
fn a_jobs_copies_and_checks_have_the_packages_of_the_launching_machine() {
    let [alpha, _beta] = start_network(["alpha", "beta"]);
    fs::create_dir(alpha.resolve_path("lib")).unwrap();
    let index = ["early", "late", "acting"].map(|name| {
        format!("package ifneeded {name} 1 [list source [file join $dir {name}.tcl]]\n")
    });
    alpha.write_file("lib/pkgIndex.tcl", index.concat());
    alpha.write_file("lib/word", "data");
    alpha.write_file(
        "lib/early.tcl",
        "package provide early 1; set ::word [read [open [file dirname [info script]]/word]]",
    );
    alpha.write_file("lib/late.tcl", "package provide late 1; set ::late $::agent(local-server)");
    alpha.write_file("lib/acting.tcl", "package provide acting 1; catch {close [open acted w]}");
    alpha.write_file(
        "job.tcl",
        "set here [file dirname [file normalize [info script]]]\r
         set mark [catch {close [open marked w]}]\r
         lappend auto_path $here/lib\r
         package require json\r
         package require early\r
         package require acting\r
         proc later {} {package require late}\r
         later\r
         list [json::json2dict {[7]}] $word $late [info exists env(TOKEN)]",
    );
    let arguments = ["--json", "run", "--on", "beta", "--check", "package require csv", "job.tcl"];
    let result =
        wait_for_output(alpha.build_command(&arguments).env("TOKEN", "secret").spawn().unwrap());
    assert_mentions(&result.stdout, &[r#""result":"7 data beta 0""#, r#""state":"done""#]);
    assert!(!alpha.resolve_path("acted").exists() && !alpha.resolve_path("marked").exists());
    assert_mentions(&alpha.assert_success(&["run", "--on", "alpha", "job.tcl"]), &["7 data alpha"]);
    let missing = alpha.run_cli(&["run", "--on", "beta", "-e", "package require nowhere"]);
    assert_mentions(&missing.stdout, &["can't find package nowhere"]);
}

#[test]
fn a_library_is_not_sent_again_to_a_host_that_has_had_it() {
    let hosts = ProxiedHosts::start();
    let [first, second] =
        ["puts [json::json2dict {[1]}]", "set other 2; puts $other"].map(|rest| {
            let ([sent, _], _) =
                hosts.measure_traffic(&[&format!("package require json; agent_jump far; {rest}")]);
            sent
        });
    assert!(second < first / 4, "{first} bytes, and then {second}");
}
