//! The resource managers: `require`, queries by mail, and manager scripts.

use std::fs;

use wayfare_test_support::{Host, assert_mentions, get_source_path, start_network};

/// Runs each of `commands` on beta, and returns for each `ok` or the second word of its error code.
fn collect_outcomes(alpha: &Host, commands: &[&str]) -> String {
    let commands: String = commands.iter().map(|command| format!("{{{command}}} ")).collect();
    alpha.run_script(&format!(
        "agent_jump beta
         puts [lmap command {{{commands}}} {{
             expr {{[catch $command] ? [lindex $::errorCode 1] : {{ok}}}}
         }}]"
    ))
}

fn install_manager(host: &Host, manager: &str, script: &str, policy: &str) {
    fs::write(host.home.join("manager.tcl"), script).unwrap();
    host.set_policy(&format!("{policy}\n[managers]\n{manager} = 'manager.tcl'"));
}

#[test]
fn require_gets_the_policys_answer_ahead_of_use() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    beta.set_policy(
        "[owner.alpha]\nread = ['/usr']\nexec = [['/usr/bin/echo', 'hi']]\nconnect = ['127.0.0.1:9']",
    );
    for (command, outcome) in [
        ("require read /usr/bin", "ok"),
        ("require write /usr/bin", "DENIED"),
        ("require exec {echo hi}", "ok"),
        ("require exec {echo ho}", "DENIED"),
        ("require connect 127.0.0.1:9", "ok"),
        ("require screen", "DENIED"),
        ("require time cpu 5s", "ok"),
        ("require time cpu 1h", "DENIED"),
        ("require read /usr/../etc", "REFUSED"),
        ("require luck some", "REFUSED"),
    ] {
        assert_eq!(collect_outcomes(&alpha, &[command]), outcome, "{command}");
    }
    assert_eq!(
        Host::new_uninitialized().run_script("require write /; require time cpu 1h; puts own"),
        "own"
    );
}

#[test]
fn each_manager_answers_mail_from_anywhere_and_after_a_restart() {
    let [alpha, mut beta] = start_network(["alpha", "beta"]);
    beta.set_policy("[owner.alpha]\nread = ['/usr']\nscreen = true\nask = { exec = ['*'] }");
    assert!(beta.run_json(&["ps"]).is_empty());
    let script = "foreach {manager question} {
            files {read {/usr/a b}}  files {write /usr}  programs {exec who}  screen screen
            network {listen *:80}  time {time cpu 1s}  time screen
        } {
            agent_send [list beta $manager] $question
            agent_receive code text -from [list beta $manager]
            lappend answers $code [lindex [split $text] 0]
        }
        puts $answers";
    let answers = "0 grant 1 deny 0 ask 0 grant 1 deny 0 grant 1 deny";
    assert_eq!(alpha.run_script(script), answers);
    beta.restart();
    assert_eq!(alpha.run_script(&format!("agent_jump beta -wait; {script}")), answers);
    assert_eq!(beta.run_json(&["ps"]).iter().filter(|agent| agent["owner"] == "beta").count(), 5);
    assert!(beta.run_json(&["approvals"]).is_empty());
    beta.stop();
}

#[test]
fn a_grant_by_mail_gives_no_lasting_permission() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    let first_time_only =
        "if {[file exists asked]} {return deny}; close [open asked w]; return grant";
    install_manager(&beta, "files", first_time_only, "");
    let by_mail =
        "agent_send {beta files} {read /usr}; agent_receive code text; if {$code} {error no}";
    assert_eq!(collect_outcomes(&alpha, &[by_mail, "glob /usr/*"]), "ok DENIED");
}

#[test]
fn a_visitor_cannot_take_a_services_name() {
    let [alpha, _beta] = start_network(["alpha", "beta"]);
    assert_eq!(collect_outcomes(&alpha, &["agent_name files", "agent_name my-files"]), "DENIED ok");
}

#[test]
fn a_script_decides_each_use_in_place_of_the_policy() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    let script = r#"
        set arguments [lassign $argv owner id route policy kind what]
        switch -- [lindex $arguments 0] {
            facts {return "deny $owner, $route, $policy, $kind, $what"}
            once {if {[file exists ran]} {return deny}; close [open ran w]; return grant}
            * {return grant}
            default {return $policy}
        }"#;
    install_manager(&beta, "programs", script, "[owner.alpha]\nexec = ['/usr/bin/echo']");
    let commands = ["exec echo hi", "exec true", "exec true once", "exec true once"];
    assert_eq!(collect_outcomes(&alpha, &commands), "ok DENIED ok DENIED");
    assert_eq!(
        collect_outcomes(&alpha, &["require exec {true *}", "exec true other"]),
        "ok DENIED"
    );
    assert_mentions(
        &alpha.assert_failure(&["run", "-e", "agent_jump beta; exec echo hi; exec echo facts"]),
        &["programs manager of beta", ": alpha, alpha", "grant, exec, /usr/bin/echo"],
    );
}

#[test]
fn a_script_grant_does_not_extend_through_a_symlink() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    let (open, private) = (beta.write_file("open", ""), beta.write_file("private", ""));
    std::os::unix::fs::symlink(&private, format!("{open}-link")).unwrap();
    let by_name = "expr {[string match */open* [lindex $argv end]] ? {grant} : {deny}}";
    install_manager(&beta, "files", by_name, "");
    assert_eq!(
        collect_outcomes(&alpha, &[&format!("open {open}"), &format!("open {open}-link")]),
        "ok DENIED"
    );
}

#[test]
fn a_manager_that_fails_or_is_slow_denies() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    let policy = "[owner.alpha]\nscreen = true";
    for (script, expected_log) in [
        ("error {a private reason}", "a private reason"),
        ("return maybe", "not grant, ask or deny"),
        ("while 1 {}", "no answer within"),
    ] {
        install_manager(&beta, "screen", script, policy);
        let denial = alpha.assert_failure(&["run", "-e", "agent_jump beta; require screen"]);
        assert!(denial.contains("AGENT DENIED") && !denial.contains(expected_log), "{denial}");
        assert_mentions(&beta.read_log(), &[expected_log]);
    }
    install_manager(&beta, "screen", "return grant", policy);
    assert_eq!(collect_outcomes(&alpha, &["require screen"]), "ok");
    fs::remove_file(beta.home.join("manager.tcl")).unwrap();
    assert_eq!(collect_outcomes(&alpha, &["require screen"]), "DENIED");
    assert_mentions(
        &beta.assert_success(&["policy", "check"]),
        &["screen manager denies everything"],
    );
    beta.set_policy("[managers]\nfiles = '../manager.tcl'");
    assert_mentions(&beta.assert_failure(&["policy", "check"]), &["in the host's home"]);
}

#[test]
fn the_example_grants_by_time_of_day() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    let example = fs::read_to_string(get_source_path("examples/office-hours.tcl")).unwrap();
    let ask = "agent_send {beta programs} {exec echo}; agent_receive code text; puts $text";
    for (time, expected) in
        [("2026-03-02 09:00", "grant"), ("2026-03-02 17:00", "ask"), ("2026-03-01 12:00", "ask")]
    {
        let now = format!("[clock scan {{{time}}} -format {{%Y-%m-%d %H:%M}}]");
        let script = example.replace("[clock seconds]", &now);
        install_manager(&beta, "programs", &script, "[owner.alpha]\nexec = ['/usr/bin/echo']");
        assert_eq!(alpha.run_script(ask), expected, "{time}: {}", beta.read_log());
    }
}
