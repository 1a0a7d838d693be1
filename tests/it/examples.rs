//! The agents in `examples/`, each run with only the grants that its header comment lists.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::Value;
use wayfare_test_support::servers::MailServer;
use wayfare_test_support::{Host, assert_mentions, get_source_path, start_network, wait_until};

/// The path of an example script, which is launched on alpha.
struct Example(String);

impl Example {
    fn from_name(name: &str) -> Self {
        Self(get_source_path(&format!("examples/{name}.tcl")))
    }

    /// Runs on `host` the example's `wayfare allow` lines that start with `prompt`, substituting
    /// `placeholders`.
    fn apply_grants(&self, prompt: &str, host: &Host, placeholders: &[(&str, &str)]) {
        let text = fs::read_to_string(&self.0).unwrap();
        let start = format!("{prompt}$ wayfare allow YOU ");
        let grants: Vec<_> = text.lines().filter_map(|line| line.split_once(&start)).collect();
        assert!(!grants.is_empty(), "{} has no line for {prompt}", self.0);
        for (_, grant) in grants {
            let words = shlex::split(grant).unwrap();
            let filled = words.iter().map(|word| {
                placeholders
                    .iter()
                    .find(|(placeholder, _)| placeholder == word)
                    .map_or(&**word, |(_, value)| value)
            });
            host.assert_success(&["allow", "alpha"].into_iter().chain(filled).collect::<Vec<_>>());
        }
    }

    fn launch_detached(&self, home: &Host, arguments: &[&str]) -> String {
        home.assert_success(&[&["run", "--detach", &self.0], arguments].concat())
    }
}

/// Creates directory `name` with `files` next to the home of `host`, and returns its path.
fn create_directory(host: &Host, name: &str, files: &[(&str, &str)]) -> String {
    fs::create_dir(host.resolve_path(name)).unwrap();
    for (file, contents) in files {
        host.write_file(&format!("{name}/{file}"), contents);
    }
    host.resolve_path(name).to_str().unwrap().to_owned()
}

fn wait_for_log(home: &Host, id: &str, text: &str) {
    wait_until(&format!("{id} prints {text:?}"), || {
        home.assert_success(&["logs", id]).contains(text)
    });
}

#[test]
fn alert_mails_the_owner_when_a_file_changes() {
    let [alpha, beta, mut gamma] = start_network(["alpha", "beta", "gamma"]);
    let (alert, server) = (Example::from_name("alert"), MailServer::start_for_host(&alpha));
    let watched = create_directory(&alpha, "watched", &[("motd", "hello")]);
    let motd = alpha.resolve_path("watched/motd");
    fs::set_permissions(&motd, Permissions::from_mode(0o644)).unwrap();
    alert.apply_grants("HOME", &alpha, &[]);
    for host in [&beta, &gamma] {
        alert.apply_grants("HOST", host, &[("FOLDER", &watched)]);
    }
    let id = alert.launch_detached(&alpha, &[&watched, "0.2", "beta", "gamma"]);
    wait_for_log(&alpha, &id, "on beta");
    wait_for_log(&alpha, &id, "on gamma");

    // The hosts share a file system, so each detects the change. Gamma does so after it restarts.
    gamma.stop();
    fs::set_permissions(&motd, Permissions::from_mode(0o666)).unwrap();
    server.wait_for_emails(1);
    gamma.start();
    for (email, host) in server.wait_for_emails(2).iter().zip(["beta", "gamma"]) {
        assert_eq!(email["to"], "ann@example.org");
        assert_eq!(email["subject"], format!("{host}: 1 changed in {watched}"));
        let change = "motd was 5 bytes, mode 644 and is now 5 bytes, mode 666";
        assert_mentions(email["body"].as_str().unwrap(), &[change]);
    }
    beta.assert_success(&["disallow", "alpha", "read", &watched]);
    assert_eq!(server.wait_for_emails(3)[2]["subject"], "beta: no longer watching");
}

#[test]
fn search_goes_on_while_the_laptop_is_off_and_drops_duplicates() {
    let [mut alpha, beta, mut gamma] = start_network(["alpha", "beta", "gamma"]);
    let search = Example::from_name("search");
    let both = "Agent Tcl\nMobile agents move.\n";
    let near =
        create_directory(&beta, "texts", &[("a.txt", both), ("b.txt", "Phones\nMobile, too.")]);
    let copy = both.replace('\n', "\r\n");
    let far = create_directory(
        &gamma,
        "texts",
        &[("c.txt", &copy), ("d.txt", "Tours\nAgents are mobile.")],
    );
    search.apply_grants("HOST", &beta, &[("FOLDER", &near), ("HUB", "beta")]);
    search.apply_grants("HOST", &gamma, &[("FOLDER", &far), ("HUB", "beta")]);

    gamma.stop();
    let collections = [format!("beta:{near}"), format!("gamma:{far}")];
    let id = search
        .launch_detached(&alpha, &["beta", "mobile AGENTS", &collections[0], &collections[1]]);
    alpha.wait_for_state(&id, "receiving", "beta");
    alpha.stop();
    gamma.start();
    beta.wait_for_state(&id, "waiting-for-host", "beta");
    alpha.start();
    alpha.assert_success(&["wait", &id]);
    assert_eq!(
        alpha.assert_success(&["logs", &id]),
        format!(
            "Agent Tcl\n    beta:{near}/a.txt\n    gamma:{far}/c.txt\nTours\n    gamma:{far}/d.txt"
        )
    );
}

#[test]
fn survey_gives_a_row_for_each_host_and_names_those_that_are_off() {
    let [alpha, mut beta, gamma] = start_network(["alpha", "beta", "gamma"]);
    let survey = Example::from_name("survey");
    survey.apply_grants("HOST", &gamma, &[]);
    let rows = |arguments: &[&str], status| {
        let result = alpha.run_cli(&[&["run", &survey.0], arguments].concat());
        assert_eq!(result.status, Some(status), "{result:?}");
        result.stdout.lines().map(|row| serde_json::from_str(row).unwrap()).collect::<Vec<Value>>()
    };
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let answered = rows(&["100", "alpha", "gamma"], 0);
    assert_eq!(answered.len(), 2);
    for (row, host) in answered.iter().zip(["alpha", "gamma"]) {
        assert!(row["host"] == host && row["kernel"] == kernel.trim(), "{row}");
        assert!(row["free_kib"].as_u64().unwrap() <= row["disk_kib"].as_u64().unwrap(), "{row}");
    }

    beta.stop();
    let mixed = rows(&["10", "beta", "gamma", "delta"], 1);
    assert!(mixed[0]["host"] == "beta" && mixed[0]["error"].is_string(), "{mixed:?}");
    assert_eq!(mixed[1]["kernel"], kernel.trim());
    assert_mentions(mixed[2]["error"].as_str().unwrap(), &["delta"]);
}

#[test]
fn follow_request_visits_the_hosts_named_in_the_logs() {
    let [alpha, beta, gamma] = start_network(["alpha", "beta", "gamma"]);
    let follow = Example::from_name("follow-request");
    let asked = "10:01 id=7f next=gamma asked";
    let (answered, done) = ("10:02 id=7f next=beta answered", "10:03 id=7f");
    let web = format!("10:00 id=7f3 next=nowhere\n{asked}\n{done}\n");
    let front = create_directory(&alpha, "beta", &[("web.log", &web)]);
    let back = create_directory(
        &alpha,
        "gamma",
        &[("db.log", ""), ("db.log.1", &format!("{answered}\r\n"))],
    );
    assert!(
        Command::new("gzip").arg(alpha.resolve_path("gamma/db.log.1")).status().unwrap().success()
    );
    let logs = alpha.resolve_path("%h");
    let words = ["run", &follow.0, logs.to_str().unwrap(), "7f", "beta"];

    follow.apply_grants("HOST", &beta, &[("FOLDER", &front), ("EARLIER", "alpha")]);
    assert_mentions(&alpha.assert_failure(&words), &["the trail breaks at gamma", "--via beta"]);
    follow.apply_grants("HOST", &gamma, &[("FOLDER", &back), ("EARLIER", "beta")]);
    assert_eq!(
        alpha.assert_success(&words),
        format!("beta: {asked}\ngamma: {answered}\nbeta: {done}")
    );
}

/// Launches a rolling restart of a mock service on beta and gamma. Returns the agent's id and a
/// function that counts restarts. A restart blocks while the file `hold` exists.
fn start_rollout(hosts: &[Host; 3]) -> (String, impl Fn() -> usize + use<>) {
    let [alpha, others @ ..] = hosts;
    let example = Example::from_name("rolling-restart");
    let state = create_directory(alpha, "service", &[("restarts", "")]);
    let body = format!("echo >>{state}/restarts; while [ -e {state}/hold ]; do sleep 0.1; done");
    let (restart, check) = (["/bin/sh", "-c", &body], format!("/usr/bin/test -s {state}/restarts"));
    for host in others {
        let restart = shlex::try_join(restart).unwrap();
        example.apply_grants("HOST", host, &[("RESTART", &restart), ("CHECK", &check)]);
        // The mock service needs write access to its state directory.
        host.assert_success(&["allow", "alpha", "write", &state]);
    }
    let id = example
        .launch_detached(alpha, &[&format!("/bin/sh -c {{{body}}}"), &check, "beta", "gamma"]);
    wait_for_log(alpha, &id, &format!("wayfare send {id} yes"));
    (id, move || fs::read(format!("{state}/restarts")).unwrap().len())
}

#[test]
fn rolling_restart_waits_for_its_owner_and_outlives_its_hosts() {
    let hosts = start_network(["alpha", "beta", "gamma"]);
    let (id, restarts) = start_rollout(&hosts);
    let [mut alpha, beta, mut gamma] = hosts;
    beta.run_script(&format!("agent_send {id} yes"));
    wait_for_log(&alpha, &id, "ignored an answer from beta");
    alpha.restart();
    assert_eq!(restarts(), 1);

    let hold = alpha.write_file("service/hold", "");
    alpha.assert_success(&["send", &id, "yes"]);
    wait_until("gamma's restart is under way", || restarts() == 2);
    gamma.restart();
    fs::remove_file(hold).unwrap();
    assert_eq!(alpha.assert_success(&["wait", &id]), "restarted 2 hosts");
    wait_for_log(&alpha, &id, "gamma: the restart was cut short");
    assert_eq!(restarts(), 2);
}

#[test]
fn rolling_restart_stops_when_its_owner_declines() {
    let hosts = start_network(["alpha", "beta", "gamma"]);
    let (id, restarts) = start_rollout(&hosts);
    hosts[0].assert_success(&["send", &id, "No"]);
    assert_mentions(&hosts[0].assert_failure(&["wait", &id]), &["called off before gamma"]);
    assert_eq!(restarts(), 1);
}
