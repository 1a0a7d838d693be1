//! Hosts of this version in one network with hosts of an earlier release.

use std::fs;
use std::path::PathBuf;

#[derive(Clone, Copy, PartialEq)]
enum Version {
    Current,
    Released,
}

use Version::{Current, Released};
use wayfare_test_support::{Host, assert_mentions, wait_until};

fn init_host(version: Version, name: &str, options: &[&str]) -> Host {
    let mut host = Host::new_uninitialized();
    if version == Released {
        let binary = std::env::var_os("WAYFARE_RELEASED_BINARY");
        host.binary =
            PathBuf::from(binary.expect("scripts/test-released sets WAYFARE_RELEASED_BINARY"));
    }
    host.assert_success(&[&["init", "--name", name, "--owner", "ann"], options].concat());
    let config = host.home.join("host.toml");
    let settings = fs::read_to_string(&config).unwrap();
    fs::write(config, format!("administrators = ['ann']\n{settings}")).unwrap();
    host
}

fn join_and_start(host: &mut Host, inviter: &Host) {
    host.assert_success(&["join", &inviter.assert_success(&["invite", "--same-owner"])]);
    host.start();
}

fn wait_until_reachable(host: &Host, peer: &str) {
    wait_until(&format!("{peer} is a member"), || !host.get_member(peer).is_null());
    wait_until(&format!("{peer} is reachable"), || {
        host.run_script(&format!("puts [dict get [agent_info link {peer}] reachable]")) == "1"
    });
}

/// Work that starts on the host `local` and involves the host `remote`.
struct Direction<'a> {
    local: &'a Host,
    local_name: &'a str,
    remote: &'a mut Host,
    remote_name: &'a str,
}

impl Direction<'_> {
    /// Launches `script` with `$remote` set to the remote host's name.
    fn launch_detached(&self, script: &str) -> String {
        self.local.launch_detached(&format!("set remote {}; {script}", self.remote_name))
    }

    #[track_caller]
    fn evaluate_script(&self, script: &str) -> String {
        self.local.assert_success(&["wait", &self.launch_detached(script)])
    }

    fn check_agents(&self) {
        let tour = self.launch_detached(
            "oo::class create Counter {variable n; method add {} {incr n}}
            Counter create counter
            coroutine next apply {{} {yield; while 1 {yield [counter add]}}}
            set large [string repeat x 1000000]
            foreach host [list $remote $agent(home) $remote] {
                agent_jump $host; puts \"[next] $agent(local-server)\"
            }
            agent_seal sealed; string length $large",
        );
        let (local, remote) = (self.local_name, self.remote_name);
        assert_eq!(self.local.assert_success(&["wait", &tour]), "1000000");
        assert_eq!(
            self.local.assert_success(&["logs", &tour]),
            format!("1 {remote}\n2 {local}\n3 {remote}")
        );
        assert_mentions(&self.local.assert_success(&["unseal", &tour]), &[remote, "sealed"]);
        let failing = self.launch_detached("agent_jump $remote; error broken {} {MY CODE}");
        assert_mentions(
            &self.local.assert_failure(&["wait", &failing]),
            &["broken", "MY CODE", remote],
        );
        let fork = "if {[agent_fork $remote] eq {CHILD}} {list $agent(local-server)} else {
            agent_receive code text; set text
        }";
        assert_eq!(self.evaluate_script(fork), remote);
    }

    fn check_mail_and_calls(&self) {
        let mail = "set child [agent_submit $remote {
                foreach i {1 2 3} {agent_receive code text; lappend all $code $text}; set all
            }]
            foreach i {1 2 3} {agent_send $child $i m$i}
            agent_receive code text; set text";
        assert_eq!(self.evaluate_script(mail), "1 m1 2 m2 3 m3");
        let call = "set child [agent_submit $remote {
                agent_name -global service-$agent(local-server)
                agent_export list; agent_send $agent(parent) ready; vwait forever
            }]
            agent_receive code text
            try {agent_call service-$remote list a b} finally {agent_kill $child}";
        assert_eq!(self.evaluate_script(call), "a b");
    }

    fn check_jobs_and_files(&self) {
        let file = self.local.write_file("data.txt", "x".repeat(300_000));
        let script = "string length [read [open [dict get [agent_info files] data.txt]]]";
        let targets = format!("{},{}", self.local_name, self.remote_name);
        let arguments =
            ["run", "--on", &targets, "--batch", "1", "--check", "list", "--file", &file];
        let table = self.local.assert_success(&[&arguments[..], &["-e", script]].concat());
        assert_eq!(table.matches("300000").count(), 2, "{table}");
    }

    fn check_orders(&self) {
        self.local.assert_success(&[
            "allow",
            "ann",
            "exec",
            "/usr/bin/echo",
            "--on",
            self.remote_name,
        ]);
        assert_eq!(
            self.evaluate_script("agent_jump $remote; exec /usr/bin/echo granted"),
            "granted"
        );
        self.local.assert_success(&[
            "disallow",
            "ann",
            "exec",
            "/usr/bin/echo",
            "--on",
            self.remote_name,
        ]);
        let denied = self.launch_detached("agent_jump $remote; exec /usr/bin/echo granted");
        assert_mentions(&self.local.assert_failure(&["wait", &denied]), &["AGENT DENIED"]);
        assert_mentions(
            &self.local.assert_success(&["audit", "--on", self.remote_name]),
            &["denied"],
        );
    }

    /// The remote host is another device of the same owner, so it can follow and kill these agents.
    fn check_queries_and_kills(&self) {
        let script = "puts started; agent_jump $remote; agent_receive code text; set text";
        let ids = [(); 3].map(|()| self.launch_detached(script));
        ids.iter().for_each(|id| self.local.wait_for_state(id, "receiving", self.remote_name));
        let [finishing, killed_from_home, killed_from_device] = &ids;
        assert_mentions(&self.local.assert_success(&["inspect", finishing]), &["agent(hops) = 1"]);
        self.local.assert_success(&["send", finishing, "enough"]);
        assert_eq!(self.local.assert_success(&["wait", finishing]), "enough");
        self.local.assert_success(&["kill", killed_from_home]);
        self.remote.assert_success(&["kill", killed_from_device]);
        for id in [killed_from_home, killed_from_device] {
            assert_mentions(&self.local.assert_failure(&["wait", id]), &["killed"]);
        }

        assert_eq!(self.remote.assert_success(&["wait", finishing]), "enough");
        assert_eq!(self.remote.assert_success(&["logs", finishing]), "started");
        assert_mentions(&self.remote.assert_success(&["trace", finishing]), &[self.remote_name]);
        let listed = self.remote.run_json(&["ps", "--all"]);
        assert!(listed.iter().any(|agent| agent["id"] == **finishing), "{listed:?}");
    }

    fn check_offline_delivery(&mut self) {
        let recipient =
            self.launch_detached("agent_jump $remote; agent_receive code text; set text");
        self.local.wait_for_state(&recipient, "receiving", self.remote_name);
        self.remote.crash();
        self.evaluate_script(&format!("agent_send {recipient} queued"));
        let job = ["run", "--detach", "--on", self.remote_name, "--wait", "-e", "list ran"];
        let jobs = [(); 2].map(|()| self.local.assert_success(&job));
        self.remote.start();
        assert_eq!(self.local.assert_success(&["wait", &recipient]), "queued");
        jobs.iter()
            .for_each(|id| assert_mentions(&self.local.assert_success(&["wait", id]), &["ran"]));
    }

    fn check_all(mut self) {
        wait_until_reachable(self.local, self.remote_name);
        wait_until_reachable(self.remote, self.local_name);
        self.check_agents();
        self.check_mail_and_calls();
        self.check_jobs_and_files();
        self.check_orders();
        self.check_queries_and_kills();
        self.check_offline_delivery();
    }
}

fn check_both_directions(mut left: Host, mut right: Host) {
    Direction { local: &left, local_name: "left", remote: &mut right, remote_name: "right" }
        .check_all();
    Direction { local: &right, local_name: "right", remote: &mut left, remote_name: "left" }
        .check_all();
}

fn check_direct_link(founder: Version, joiner: Version) {
    let (mut left, mut right) = (init_host(founder, "left", &[]), init_host(joiner, "right", &[]));
    left.start();
    join_and_start(&mut right, &left);
    check_both_directions(left, right);
}

/// `left` and `right` do not listen, so all that they exchange passes through the hub.
fn check_relay(hub: Version, left: Version, right: Version) {
    let mut hub = init_host(hub, "hub", &[]);
    hub.start();
    let [left, right] = [(left, "left"), (right, "right")].map(|(version, name)| {
        let mut host = init_host(version, name, &["--listen", "none"]);
        join_and_start(&mut host, &hub);
        host
    });
    check_both_directions(left, right);
}

#[test]
#[ignore = "needs a released binary: run scripts/test-released"]
fn a_current_host_joins_a_released_host() {
    check_direct_link(Released, Current);
}

#[test]
#[ignore = "needs a released binary: run scripts/test-released"]
fn a_released_host_joins_a_current_host() {
    check_direct_link(Current, Released);
}

#[test]
#[ignore = "needs a released binary: run scripts/test-released"]
fn a_released_hub_relays_between_both_versions() {
    check_relay(Released, Current, Released);
}

#[test]
#[ignore = "needs a released binary: run scripts/test-released"]
fn a_current_hub_relays_between_both_versions() {
    check_relay(Current, Current, Released);
}

/// The hub must forward, or at least tolerate, every packet that the current version has added.
#[test]
#[ignore = "needs a released binary: run scripts/test-released"]
fn a_released_hub_relays_between_current_hosts() {
    check_relay(Released, Current, Current);
}

#[test]
#[ignore = "needs a released binary: run scripts/test-released"]
fn a_current_hub_relays_between_released_hosts() {
    check_relay(Current, Released, Released);
}
