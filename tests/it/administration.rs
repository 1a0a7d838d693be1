//! Remote administration of other hosts' policies.

use std::fs;

use wayfare_test_support::{Host, assert_mentions, start_network, wait_until};

/// Starts member `name`, with the owner of `admin` (`alpha`) as its administrator.
fn start_administered_host(name: &str, admin: &Host, options: &[&str]) -> Host {
    let mut host = Host::init(name, options);
    host.assert_success(&["join", &admin.assert_success(&["invite"]), "--admin", "alpha"]);
    host.start();
    wait_until("it is linked", || admin.get_member(name)["link"] == "direct");
    host
}

fn read_policy(host: &Host) -> String {
    fs::read_to_string(host.home.join("policy.toml")).unwrap()
}

fn count_in_state(rows: &[serde_json::Value], state: &str) -> usize {
    rows.iter().filter(|row| row["state"] == state).count()
}

#[test]
fn fifty_hosts_join_with_one_token_and_take_one_grant_though_five_are_off() {
    let [hub] = start_network(["hub"]);
    let mut laptop = Host::init("laptop", &["--owner", "ann", "--listen", "none"]);
    laptop.join(&hub);
    hub.assert_success(&["admin", "laptop"]);
    laptop.start();
    wait_until("the laptop is an admin", || laptop.get_member("laptop")["admin"] == true);
    let token =
        laptop.assert_success(&["invite", "--uses", "50", "--expires", "1h", "--tag", "fleet"]);
    laptop.stop();

    let enrol_host = |number| {
        let listen = if number % 2 == 0 { "none" } else { "127.0.0.1:0" };
        let mut host = Host::init(&format!("box{number}"), &["--listen", listen]);
        assert_eq!(host.run_with_input(&["join", "--admin", "ann"], &token).status, Some(0));
        host.start();
        host
    };
    let mut boxes: Vec<_> = (0..50).map(enrol_host).collect();
    assert_mentions(&Host::init("box50", &[]).assert_failure(&["join", &token]), &["spent"]);
    boxes.iter_mut().step_by(11).for_each(Host::stop);
    laptop.start();
    wait_until("the laptop knows them all", || laptop.run_json(&["hosts"]).len() == 52);

    let rows = laptop.run_json(&["allow", "ann", "exec", "/usr/bin/uname", "--on", "tag:fleet"]);
    assert_eq!(rows.len(), 50);
    let get_order_counts = || laptop.run_json(&["orders"]).remove(0);
    wait_until("those that are on have it", || get_order_counts()["applied"] == 45);
    assert_eq!(get_order_counts()["queued"], 5);
    boxes.iter_mut().step_by(11).for_each(Host::start);
    let survey =
        laptop.run_json(&["run", "--on", "tag:fleet", "--wait", "-e", "exec /usr/bin/uname"]);
    assert_eq!((survey.len(), count_in_state(&survey, "done")), (50, 50));
    assert!(survey.iter().all(|row| row["result"] == "Linux"));
}

#[test]
fn only_an_opted_in_host_applies_orders_and_only_from_its_administrator() {
    let [alpha, gamma] = start_network(["alpha", "gamma"]);
    let beta = start_administered_host("beta", &alpha, &[]);
    let answer = alpha.run_cli(&["allow", "alpha", "screen", "--on", "all"]);
    assert_eq!(answer.status, Some(1));
    assert_mentions(&answer.stdout, &["gamma takes no orders from alpha", "administrators"]);
    assert_mentions(&answer.stderr, &["2 applied, 0 queued, 1 refused"]);
    alpha.run_script("agent_jump beta; require screen");
    assert_mentions(
        &alpha.assert_failure(&["run", "-e", "agent_jump gamma; require screen"]),
        &["DENIED"],
    );

    wait_until("gamma knows beta", || gamma.run_json(&["hosts"]).len() == 3);
    let before = read_policy(&beta);
    gamma.assert_failure(&["allow", "gamma", "screen", "--on", "beta"]);
    assert_mentions(
        &gamma.assert_failure(&["approvals", "--on", "beta"]),
        &["no orders from gamma"],
    );
    assert_eq!(read_policy(&beta), before);
    let log = alpha.run_json(&["audit", "--on", "beta"]);
    let entry = |event: &str| log.iter().find(|entry| entry["event"] == event).unwrap().to_string();
    assert_mentions(&entry("obeyed"), &["\"alpha\"", "order 1, allow alpha screen"]);
    assert_mentions(&entry("declined"), &["\"gamma\"", "allow gamma screen"]);
    assert_mentions(&alpha.assert_success(&["audit"]), &["ordered", "on all"]);
}

#[test]
fn a_visitor_on_the_administrators_host_can_give_no_order() {
    let [alpha] = start_network(["alpha"]);
    let beta = start_administered_host("beta", &alpha, &[]);
    let (program, home) = (env!("CARGO_BIN_EXE_wayfare"), alpha.home.display());
    alpha.assert_success(&["allow", "beta", "exec", program]);
    alpha.assert_success(&["allow", "beta", "write", alpha.resolve_path("").to_str().unwrap()]);
    let visit = |arguments: &str| format!("agent_jump alpha; puts [exec {program} {arguments}]");
    assert_mentions(&beta.run_script(&visit("--version")), &["wayfare"]);
    beta.assert_failure(&[
        "run",
        "-e",
        &visit(&format!("--home {home} allow beta screen --on beta")),
    ]);
    assert!(alpha.run_json(&["orders"]).is_empty());
}

#[test]
fn orders_for_an_absent_host_apply_in_order_before_its_queued_work() {
    let [mut alpha] = start_network(["alpha"]);
    let mut beta = start_administered_host("beta", &alpha, &["--listen", "none"]);
    beta.stop();
    let file = alpha.write_file("fleet.toml", "\u{feff}[owner.alpha]\r\nread = ['/usr']\r\n");
    let orders: [&[&str]; 4] = [
        &["allow", "alpha", "read", "/etc"],
        &["policy", "push", &file],
        &["allow", "alpha", "screen"],
        &["disallow", "alpha", "read", "/usr"],
    ];
    for order in orders {
        assert_eq!(
            count_in_state(&alpha.run_json(&[order, &["--on", "beta"]].concat()), "queued"),
            1
        );
    }
    let id = alpha.launch_detached(
        "agent_jump beta -wait; lmap what {screen {read /etc} {read /usr}} {catch {require {*}$what}}",
    );
    alpha.wait_for_state(&id, "waiting-for-host", "alpha");
    alpha.restart();
    beta.start();
    assert_eq!(alpha.assert_success(&["wait", &id]), "0 1 1");
    assert_eq!(count_in_state(&alpha.run_json(&["orders", "4"]), "applied"), 1);
    assert_mentions(&fs::read_to_string(beta.home.join("policy.toml.old")).unwrap(), &["/etc"]);
}

#[test]
fn an_invalid_order_is_rejected_at_the_sender() {
    let [alpha] = start_network(["alpha"]);
    let misspelt = alpha.write_file("a.toml", "[owner.alpha]\nscreen = true\nraed = ['/usr']\n");
    let unknown_owner_policy = alpha.write_file("b.toml", "[owner.alhpa]\nscreen = true\n");
    let huge = alpha.write_file("c.toml", "#\n".repeat(1 << 20));
    let invalid_commands: [(&[&str], &str); 8] = [
        (&["policy", "push", &misspelt], "a.toml, line 3"),
        (&["policy", "push", &unknown_owner_policy], "did you mean alpha?"),
        (&["policy", "push", &huge], "1 MiB"),
        (&["policy", "push", "missing.toml"], "can't read missing.toml"),
        (&["allow", "alhpa", "screen"], "did you mean alpha?"),
        (&["allow", "alpha", "fly"], "not a kind"),
        (&["allow", "alpha", "read", "logs"], "logs"),
        (&["allow", "alpha", "read", "../logs"], "logs"),
    ];
    for (arguments, expected_message) in invalid_commands {
        let answer = alpha.run_cli(&[arguments, &["--on", "all"]].concat());
        assert_ne!(answer.status, Some(0), "{arguments:?}");
        assert_mentions(&answer.stderr, &[expected_message]);
    }
    assert_mentions(
        &alpha.assert_failure(&["allow", "alpha", "screen", "--on", "alhpa"]),
        &["mean alpha?"],
    );
    assert_eq!(alpha.run_cli(&["policy", "push", &unknown_owner_policy]).status, Some(2));
    assert!(alpha.run_json(&["orders"]).is_empty());
}

#[test]
fn an_administrator_sees_and_answers_requests_for_approval() {
    let [alpha] = start_network(["alpha"]);
    let beta = start_administered_host("beta", &alpha, &[]);
    beta.set_policy("[owner.alpha]\nask = { exec = ['*'] }\n");
    let id = alpha.launch_detached(
        "agent_jump beta; lmap word {no yes yes} {catch {exec /usr/bin/echo $word}}",
    );
    for (word, answer) in [("no", &["deny"][..]), ("yes", &["approve", "--always"])] {
        let waiting = || alpha.run_json(&["approvals", "--on", "all"]);
        let request = format!("exec /usr/bin/echo {word}");
        wait_until("a request waits", || waiting().iter().any(|it| it["request"] == *request));
        let approval = waiting().remove(0);
        assert_eq!(approval["host"], "beta");
        alpha
            .assert_success(&[answer, &[&approval["number"].to_string(), "--on", "beta"]].concat());
    }
    assert_eq!(alpha.assert_success(&["wait", &id]), "1 0 0");
    assert_mentions(&alpha.run_cli(&["approve", "9", "--on", "beta"]).stdout, &["not waiting"]);
}

#[test]
fn an_offline_host_receives_a_kill_before_its_sleeping_agents_resume() {
    let [alpha, mut beta] = start_network(["alpha", "beta"]);
    beta.assert_success(&["allow", "alpha", "write", beta.resolve_path("").to_str().unwrap()]);
    let [victim, control_agent] = ["victim", "twin"].map(|name| {
        let file = beta.resolve_path(name);
        let id = alpha.launch_detached(&format!(
            "agent_jump beta; agent_sleep 0.1; while {{![file exists {go}]}} {{agent_sleep 0.1}}; file mkdir {}",
            file.display(),
            go = beta.resolve_path("go").display(),
        ));
        wait_until("it is there", || alpha.run_json(&["status", &id])[0]["host"] == "beta");
        id
    });
    beta.stop();
    beta.write_file("go", "");
    assert_mentions(&alpha.assert_success(&["kill", &victim]), &["requested"]);
    beta.start();
    alpha.assert_success(&["wait", &control_agent]);
    alpha.assert_failure(&["wait", &victim]);
    assert!(beta.resolve_path("twin").exists() && !beta.resolve_path("victim").exists());
}
