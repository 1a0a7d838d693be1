//! Networks on a NATS cluster: queueing, the name server, failures, and migration to a cluster.

use std::fs;
use std::path::Path;

use rustix::process::{Signal, kill_process};
use wayfare_test_support::servers::Nats;
use wayfare_test_support::{Host, assert_mentions, enrol_hosts, start_network, wait_until};

use crate::transport_selection::get_doctor_check;

/// Registers a name, and prints each message until it receives `end`.
const LOGGER_SCRIPT: &str = "agent_name -global diary; puts ready
    while {[agent_receive code text] != -1 && $text ne {end}} {puts $text}
    set agent(local-server)";

fn start_logger(host: &Host) -> String {
    let id = host.launch_detached(LOGGER_SCRIPT);
    host.wait_for_line(&id, "ready");
    id
}

fn contains_bytes(directory: &Path, needle: &[u8]) -> bool {
    fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).any(|path| {
        let has = |bytes: Vec<u8>| bytes.windows(needle.len()).any(|window| window == needle);
        if path.is_dir() { contains_bytes(&path, needle) } else { fs::read(path).is_ok_and(has) }
    })
}

#[test]
fn agents_and_mail_wait_in_the_cluster_which_can_read_none_of_it() {
    let mut nats = Nats::start(1);
    let [mut alpha, mut beta] = nats.start_network(["alpha-needle", "beta"]);
    let reader = alpha.launch_detached("agent_jump beta; agent_receive code text; set text");
    alpha.wait_for_state(&reader, "receiving", "beta");
    alpha.launch_detached("agent_name -global needle-name; agent_receive code text");
    beta.stop();
    // Before that, a jump would be sent and stay in doubt while beta is offline.
    wait_until("alpha has noticed", || alpha.get_link_status("beta").contains("not connected"));
    let refusal = alpha.run_script("catch {agent_jump beta} why; puts $why");
    assert_mentions(&refusal, &["not connected to the cluster"]);
    let output_file = beta.write_file("book", "");
    beta.assert_success(&["allow", "alpha-needle", "write", &output_file]);
    let migrating_agent = alpha.launch_detached(&format!(
        "agent_jump beta -wait; set book [open {output_file} a]; puts $book needle; close $book"
    ));
    alpha.wait_for_state(&migrating_agent, "waiting-for-host", "alpha-needle");
    alpha.assert_success(&["send", &reader, "needle in a letter"]);
    wait_until("both are in the stream", || nats.count_pending_messages() >= 2);
    alpha.stop();
    nats.servers[0].stop();
    assert!(!contains_bytes(nats.directory.path(), b"needle"));

    nats.servers[0].start();
    beta.start();
    wait_until("both have come", || {
        fs::read_to_string(&output_file).unwrap() == "needle\n" && beta.run_json(&["ps"]).is_empty()
    });
    alpha.start();
    assert_eq!(alpha.assert_success(&["wait", &reader]), "needle in a letter");
    wait_until("all e-mails are fetched", || nats.count_pending_messages() == 0);
}

#[test]
fn work_waits_while_the_cluster_is_down() {
    let mut nats = Nats::start(1);
    let [alpha, _beta] = nats.start_network(["alpha", "beta"]);
    assert_mentions(&get_doctor_check(&alpha, "cluster"), &["ok", "one copy"]);
    assert_mentions(&get_doctor_check(&alpha, "names"), &["warning", "wayfare admin"]);
    let echo = "set meeting [agent_meet [agent_submit beta {
            set meeting [agent_accept id]; agent_write $meeting [agent_read $meeting]; close $meeting
        }]]
        agent_write $meeting [string repeat x 2000000]; puts [string length [agent_read $meeting]]";
    assert_eq!(alpha.run_script(echo), "2000000");
    nats.servers[0].stop();
    let id = alpha.launch_detached("agent_jump beta -wait; set agent(local-server)");
    wait_until("hosts says why", || alpha.get_link_status("beta").contains("cluster road is down"));
    assert_mentions(&get_doctor_check(&alpha, "cluster"), &["problem", "can't connect to nats://"]);
    nats.servers[0].start();
    assert_eq!(alpha.assert_success(&["wait", &id]), "beta");
}

/// Each server is killed in turn, so the leader of every stream is among them.
#[test]
fn losing_the_first_host_and_any_one_of_three_servers_loses_and_doubles_nothing() {
    let mut nats = Nats::start(3);
    let [mut alpha, beta, gamma] = nats.start_network(["alpha", "beta", "gamma"]);
    assert_mentions(&get_doctor_check(&alpha, "cluster"), &["ok", "3 copies"]);
    alpha.assert_success(&["admin", "beta"]);
    wait_until("beta has received the update", || beta.run_json(&["hosts"])[1]["admin"] == true);
    let logger = start_logger(&gamma);
    let touring_agent = beta.launch_detached(
        "for {set n 0} {[agent_receive code text -nonblocking] == -1} {incr n} {
            agent_jump [lindex {gamma beta} [expr {$n % 2}]] -wait
            agent_send diary $n
            after 100
        }
        agent_send diary end
        list $n $agent(hops)",
    );
    let entries = || gamma.assert_success(&["logs", &logger]).lines().count();
    for server in 0..3 {
        let before = entries();
        wait_until("the tour continues", || entries() > before + 2);
        nats.servers[server].stop();
        alpha.crash();
        let before = entries();
        wait_until("the tour continues without them", || entries() > before + 4);
        let claim = format!("agent_name -global name{server}; agent_send name{server} hello");
        wait_until("a new name can be taken", || {
            gamma.run_cli(&["run", "-e", &claim]).status == Some(0)
        });
        if server < 2 {
            nats.servers[server].start();
            wait_until("the server has caught up", || nats.is_fully_replicated());
        }
    }
    beta.assert_success(&["send", &touring_agent, "stop"]);
    let result = beta.assert_success(&["wait", &touring_agent]);
    let (steps, hops) = result.split_once(' ').unwrap();
    assert_eq!(steps, hops);
    gamma.assert_success(&["wait", &logger]);
    let numbers = (0..steps.parse().unwrap()).map(|number: u32| format!("\n{number}"));
    assert_eq!(
        gamma.assert_success(&["logs", &logger]),
        format!("ready{}", numbers.collect::<String>())
    );
}

#[test]
fn names_resolve_with_no_admin_up_even_for_a_host_that_was_off() {
    let nats = Nats::start(1);
    let [mut alpha, beta, mut gamma] = nats.start_network(["alpha", "beta", "gamma"]);
    gamma.stop();
    let logger = start_logger(&beta);
    beta.assert_success(&["ans", "list"]);
    alpha.crash();
    gamma.start();
    gamma.run_script("agent_send diary hello; agent_send diary end");
    assert_eq!(beta.assert_success(&["wait", &logger]), "beta");
    assert_eq!(beta.assert_success(&["logs", &logger]), "ready\nhello");
}

#[test]
fn a_suspended_agent_and_its_mail_survive_failover_from_a_frozen_leader() {
    let nats = Nats::start(1);
    let [alpha, beta, gamma] = nats.start_network(["alpha", "beta", "gamma"]);
    alpha.assert_success(&["admin", "beta"]);
    let logger =
        gamma.launch_detached(&format!("set load [string repeat needle 300000]; {LOGGER_SCRIPT}"));
    gamma.wait_for_line(&logger, "ready");
    gamma.assert_success(&["ans", "shutdown", "diary"]);
    let wait_for_mail_count = |count: u32| {
        wait_until(&format!("{count} messages have collected"), || {
            gamma.run_cli(&["--json", "ans", "list"]).stdout.contains(&format!("\"mail\":{count},"))
        });
    };
    // These are enough to make the name server merge its segments.
    beta.run_script(
        "for {set n 0} {$n < 40} {incr n} {agent_send diary [string repeat $n 9000]; after 10}",
    );
    wait_for_mail_count(40);
    assert!(!contains_bytes(nats.directory.path(), b"needle"));

    kill_process(alpha.get_pid(), Signal::STOP).unwrap();
    beta.run_script("agent_send diary later");
    wait_for_mail_count(41);
    assert_mentions(&beta.read_log(), &["this host keeps the name server"]);
    kill_process(alpha.get_pid(), Signal::CONT).unwrap();
    wait_until("alpha has given way", || alpha.read_log().contains("can't run the name server"));
    gamma.assert_success(&["ans", "wakeup", "diary"]);
    beta.run_script("agent_send diary end");
    assert_eq!(gamma.assert_success(&["wait", &logger]), "gamma");
    let messages: String = (0..40).map(|n: u32| n.to_string().repeat(9000) + "\n").collect();
    assert!(gamma.assert_success(&["logs", &logger]) == format!("ready\n{messages}later"));
}

#[test]
fn a_network_moves_to_a_cluster_host_by_host_with_its_names_and_suspended_agents() {
    let [mut alpha, mut beta, mut gamma] = start_network(["alpha", "beta", "gamma"]);
    let logger = start_logger(&beta);
    let receiver = gamma
        .launch_detached("agent_name -global clerk; puts ready; agent_receive code text; set text");
    gamma.wait_for_line(&receiver, "ready");
    beta.assert_success(&["ans", "shutdown", "diary"]);
    gamma.run_script("agent_send diary before");

    let nats = Nats::start(1);
    nats.configure_host(&alpha);
    alpha.restart();
    wait_until("the sleeper has moved, as a host without the cluster can see", || {
        let names = gamma.run_cli(&["--json", "ans", "list"]).stdout;
        names.contains("\"host\":\"name-server\"") && names.contains("\"mail\":1")
    });
    gamma.run_script("agent_send diary during");
    assert_eq!(gamma.run_json(&["hosts"]).len(), 3);
    alpha.assert_success(&["admin", "beta"]);
    for host in [&mut beta, &mut gamma] {
        nats.configure_host(host);
        let file = host.home.join("host.toml");
        fs::write(&file, fs::read_to_string(&file).unwrap().replace("127.0.0.1:0", "none"))
            .unwrap();
        host.restart();
    }
    wait_until("beta is on the cluster", || {
        gamma.run_script("puts [catch {agent_jump beta}]") == "0"
            && gamma.get_link_status("beta") == "cluster"
    });
    alpha.crash();

    wait_until("beta is the name server", || beta.run_cli(&["ans", "list"]).status == Some(0));
    beta.assert_success(&["ans", "wakeup", "diary"]);
    gamma.run_script("agent_send diary after");
    for line in ["before", "during", "after"] {
        beta.wait_for_line(&logger, line);
    }
    beta.run_script("agent_send clerk hello");
    assert_eq!(gamma.assert_success(&["wait", &receiver]), "hello");
}

#[test]
fn kills_and_revocations_persist_in_the_cluster_kv_store() {
    let nats = Nats::start(1);
    let [alpha, mut beta, gamma] = nats.start_network(["alpha", "beta", "gamma"]);
    let id = alpha.launch_detached("agent_jump beta; agent_receive code text");
    alpha.wait_for_state(&id, "receiving", "beta");
    beta.stop();
    alpha.run_cli(&["kill", &id]);
    alpha.assert_success(&["revoke", "gamma"]);
    beta.start();
    assert_mentions(&alpha.assert_failure(&["wait", &id]), &["killed"]);
    wait_until("beta has received the update", || beta.run_json(&["hosts"])[2]["revoked"] == true);
    drop(gamma);

    let token = alpha.assert_success(&["invite"]);
    nats.create_host("delta").assert_success(&["join", &token]);
    assert_mentions(&nats.create_host("omega").assert_failure(&["join", &token]), &["spent"]);
    assert_mentions(
        &Host::init("omega", &[]).assert_failure(&["join", &token]),
        &["init --cluster"],
    );
    assert_mentions(&alpha.assert_failure(&["revoke", "name-server"]), &["unknown host"]);
}

#[test]
fn credentials_and_tls_are_used_and_each_fault_is_named() {
    let nats = Nats::with_configs([
        String::new(),
        "jetstream {store_dir: store}
         authorization {user: ann, password: \"s@same\"}
         tls {cert_file: \"certificate.pem\", key_file: \"key.pem\"}"
            .to_owned(),
    ]);
    let (bare, secure) = (nats.servers[0].port, nats.servers[1].port);
    let certificate = nats.directory.path().join("certificate.pem");
    let trust = ["--cluster-certificate", certificate.to_str().unwrap()];
    let get_init_error = |url: &str, options: &[&str]| {
        let host = Host::new_uninitialized();
        let result = host.run_cli(&[&["init", "--name", "x", "--cluster", url], options].concat());
        assert!(result.status != Some(0) && !host.home.exists(), "{result:?}");
        result.stderr
    };
    assert_mentions(
        &get_init_error("http://127.0.0.1", &[]),
        &["must start with nats:// or tls://"],
    );
    assert_mentions(&get_init_error("nats://127.0.0.1:port", &[]), &["invalid port"]);
    assert_mentions(
        &get_init_error(&format!("nats://127.0.0.1:{bare}"), &[]),
        &["has no JetStream"],
    );
    assert_mentions(&get_init_error(&format!("tls://127.0.0.1:{secure}"), &[]), &["certificate"]);
    let refusal = get_init_error(&format!("tls://ann:guess@127.0.0.1:{secure}"), &trust);
    assert_mentions(&refusal, &["refused this host's credentials"]);
    assert!(!refusal.contains("guess"), "{refusal}");

    let url = format!("tls://ann:s%40same@127.0.0.1:{secure}");
    let wrong_file = ["--cluster-credentials", trust[1]];
    assert_mentions(&get_init_error(&url, &wrong_file), &["holds no NATS credentials"]);
    let options = [&["--cluster", &url], &trust[..]].concat();
    let [mut alpha, mut beta] = ["alpha", "beta"].map(|name| Host::init(name, &options));
    alpha.start();
    enrol_hosts(&alpha, &mut [&mut beta]);
    assert_eq!(alpha.run_script("agent_jump beta -wait; puts $agent(local-server)"), "beta");
}

#[test]
fn a_reconnecting_host_applies_its_orders_before_it_runs_queued_work() {
    let nats = Nats::start(1);
    let [alpha, mut beta] = nats.start_network(["alpha", "beta"]);
    beta.assert_success(&["join", "--admin", "alpha", &alpha.assert_success(&["invite"])]);
    beta.assert_success(&["allow", "alpha", "exec", "/usr/bin/id"]);
    beta.stop();
    wait_until("alpha has noticed", || alpha.get_link_status("beta").contains("not connected"));
    let early = alpha.launch_detached("agent_jump beta -wait; exec /usr/bin/id");
    wait_until("it is in the stream", || nats.count_pending_messages() == 1);
    alpha.assert_success(&["disallow", "alpha", "exec", "/usr/bin/id", "--on", "beta"]);
    wait_until("so is the order", || nats.count_pending_messages() == 2);
    beta.start();
    assert_mentions(&alpha.assert_failure(&["wait", &early]), &["wayfare allow"]);
}

#[test]
fn any_admin_can_lead_the_name_server_and_a_revoked_host_leaves_the_cluster() {
    let nats = Nats::start(1);
    let [mut alpha, mut beta, gamma, delta] =
        nats.start_network(["alpha", "beta", "gamma", "delta"]);
    alpha.assert_success(&["admin", "beta"]);
    alpha.assert_success(&["revoke", "delta"]);
    wait_until("delta has left", || delta.read_log().contains("has been revoked or replaced"));
    wait_until("beta has received the update", || beta.get_member("beta")["admin"] == true);
    gamma.assert_success(&["ans", "list"]);
    alpha.crash();
    wait_until("beta is the name server", || {
        beta.read_log().contains("this host keeps the name server")
    });
    beta.assert_success(&["admin", "gamma"]);
    wait_until("gamma has received the update", || gamma.get_member("gamma")["admin"] == true);
    beta.stop();
    wait_until("gamma is the name server", || {
        gamma.read_log().contains("this host keeps the name server")
    });
    assert_eq!(gamma.assert_success(&["name-server"]), "name-server");
}
