//! Homes that release 0.1.0 left when it was killed, as `scripts/record-homes` recorded them.
//!
//! The hosts' clocks are set back to the time of recording, so nothing in the homes ever expires.

use std::fs;
use std::net::TcpListener;
use std::process::Command;

use tempfile::TempDir;
use wayfare_test_support::clock::ShiftedClock;
use wayfare_test_support::http::send_request;
use wayfare_test_support::{Host, assert_mentions, get_source_path, wait_until};

/// The homes use fixed addresses, so only one copy of them may run on a machine. Binding this
/// address is the lock.
const LOCK_ADDRESS: &str = "127.0.16.1:9410";

const JOURNAL_RESULT: &str = "begin 1 name {} clock 1970 random 1 environment hello directory \
    journal write {} read 456 files {7 1 c {c d}} exec QUIET pipeline \
    piped pipe through error ENOENT sleep {} info {{alpha beta gamma} \
    alpha} require {} seal {} mail {3 note} timeout -1 child 42 \
    unreachable {AGENT UNREACHABLE} meeting cba call {x y} kill 1 \
    resumed again";

/// The fields are dropped in this order, so the hosts end before the lock is released.
struct Recording {
    alpha: Host,
    beta: Host,
    gamma: Host,
    clock: ShiftedClock,
    directory: TempDir,
    _lock: TcpListener,
}

impl Recording {
    fn extract(archive: &str) -> Self {
        let mut lock = None;
        wait_until("no other copy of the homes is running", || {
            lock = TcpListener::bind(LOCK_ADDRESS).ok();
            lock.is_some()
        });
        let directory = tempfile::tempdir().unwrap();
        let mut tar = Command::new("tar");
        tar.args([
            "-xpJf",
            &get_source_path(archive),
            "--no-same-owner",
            "--warning=no-timestamp",
            "-C",
        ]);
        assert!(tar.arg(directory.path()).status().unwrap().success());
        let mut clock = ShiftedClock::create();
        let recorded_at = fs::read_to_string(directory.path().join("recorded-at")).unwrap();
        clock.set_time_of_day(recorded_at.trim().parse::<i64>().unwrap() + 60);
        let [alpha, beta, gamma] = ["alpha", "beta", "gamma"].map(|name| {
            let mut host = Host::new_uninitialized();
            fs::rename(directory.path().join(name), &host.home).unwrap();
            clock.attach(&mut host);
            host
        });
        Self { alpha, beta, gamma, clock, directory, _lock: lock.unwrap() }
    }

    /// Returns the id or token that the recording script saved under `label`.
    fn get_id(&self, label: &str) -> String {
        fs::read_to_string(self.directory.path().join("ids").join(label)).unwrap().trim().to_owned()
    }

    /// Waits for an agent that was launched on alpha, and returns its result.
    #[track_caller]
    fn wait_for_result(&self, label: &str) -> String {
        self.alpha.assert_success(&["wait", &self.get_id(label)])
    }

    fn check_finished_agents(&self) {
        let returned = self.get_id("returned");
        assert_eq!(self.wait_for_result("returned"), "a {b c}");
        assert_eq!(self.alpha.assert_success(&["logs", &returned]), "at alpha\nat beta");
        assert_mentions(&self.alpha.assert_success(&["unseal", &returned]), &["beta", "42"]);
        assert_mentions(&self.alpha.assert_success(&["trace", &returned]), &["alpha", "beta"]);
        let failure = self.alpha.assert_failure(&["wait", &self.get_id("failed")]);
        assert_mentions(
            &failure,
            &["on beta at line 1 (RACK MISSING)", "no such rack", "while executing"],
        );
        assert_eq!(self.alpha.run_cli(&["wait", &self.get_id("exited")]).status, Some(7));
        assert_mentions(&self.wait_for_result("finished-job"), &["alpha beta", "alpha gamma"]);
    }

    /// The agent prints its first reading of the clock and its random number again after the replay.
    fn check_journal_replay(&self) {
        let id = self.get_id("journal");
        self.alpha.assert_success(&["send", &id, "again"]);
        assert_eq!(self.wait_for_result("journal"), JOURNAL_RESULT);
        let log = self.alpha.assert_success(&["logs", &id]);
        let [before, after] = log.lines().collect::<Vec<_>>()[..] else { panic!("{log}") };
        assert_eq!(before, after);
    }

    fn check_approval(&self) {
        let [approval] = &self.beta.run_json(&["approvals"])[..] else {
            panic!("expected 1 approval")
        };
        assert_eq!(approval["request"], "exec /usr/bin/echo approved");
        self.beta.assert_success(&["approve", &approval["number"].to_string()]);
        assert_eq!(self.wait_for_result("applicant"), "approved");
        assert_mentions(
            &self.beta.assert_success(&["audit", "-n", "1000"]),
            &["arrived", "asked", "granted"],
        );
    }

    fn check_shut_down_agent(&self) {
        self.alpha.assert_success(&["ans", "wakeup", "diary"]);
        assert_eq!(self.wait_for_result("diary"), "before after");
    }

    fn check_open_vote(&self) {
        let get_initiative = || {
            let mut rows = self.alpha.run_json(&["repo", "initiatives", "ann"]).into_iter();
            rows.find(|row| row["id"] == self.get_id("initiative")).unwrap()
        };
        assert_eq!(get_initiative()["status"], "open");
        let proposals = self.beta.run_json(&["repo", "proposals", "bob"]);
        let proposal = proposals.iter().find(|row| row["status"] == "new").unwrap();
        self.beta.assert_success(&["repo", "accept", "bob", proposal["id"].as_str().unwrap()]);
        wait_until("the vote is over", || get_initiative()["status"] == "accepted");
        assert_eq!(
            self.alpha.assert_success(&["repo", "show", "team"]),
            "<x:db1> <x:rack> <x:r1> ."
        );
    }

    /// Checks the work that was queued for gamma.
    fn check_queued_work(&self) {
        assert_eq!(self.wait_for_result("recipient"), "one two");
        assert_eq!(self.wait_for_result("jumper"), "alpha gamma");
        let reporter = self.get_id("reporter");
        assert_eq!(self.gamma.assert_success(&["wait", &reporter]), "GO");
        assert_eq!(self.gamma.assert_success(&["logs", &reporter]), "got go");
        assert_eq!(self.wait_for_result("queued-job").matches("file contents").count(), 2);
        assert_mentions(&self.wait_for_result("rollout"), &["alpha beta", "alpha gamma"]);
        wait_until("the order is applied", || {
            self.alpha.assert_success(&["orders", "1"]).contains("applied")
        });
        wait_until("gamma has the grant", || {
            fs::read_to_string(self.gamma.home.join("policy.toml"))
                .unwrap()
                .contains("/usr/bin/true")
        });
    }

    fn check_tokens(&self) {
        let login = self.alpha.assert_success(&["console"]);
        let url = format!("{}/api/agents", login.split_once("/login").unwrap().0);
        let authorization = format!("Bearer {}", self.get_id("console-token"));
        assert_eq!(send_request("GET", &url, &[("Authorization", &authorization)], "").status, 200);

        let mut new_member = Host::init("delta", &["--listen", "none"]);
        self.clock.attach(&mut new_member);
        new_member.assert_success(&["join", &self.get_id("invitation")]);
    }

    fn check_backup(&self) {
        let mut restored = Host::new_uninitialized();
        self.clock.attach(&mut restored);
        restored.assert_success(&[
            "restore",
            self.directory.path().join("beta.backup").to_str().unwrap(),
        ]);
        for file in ["host.key", "policy.toml"] {
            let read = |host: &Host| fs::read(host.home.join(file)).unwrap();
            assert_eq!(read(&restored), read(&self.beta), "{file}");
        }
        assert_mentions(&restored.assert_success(&["hosts"]), &["alpha", "beta", "gamma"]);
    }
}

#[test]
fn all_work_in_the_homes_of_0_1_0_resumes_and_finishes() {
    let mut homes = Recording::extract("tests/samples/homes-0.1.0.tar.xz");
    homes.check_backup();
    homes.alpha.start();
    homes.beta.start();
    homes.check_finished_agents();
    homes.check_journal_replay();
    homes.check_approval();
    homes.check_shut_down_agent();
    homes.check_open_vote();
    homes.check_tokens();
    homes.gamma.start();
    homes.check_queued_work();

    homes.alpha.wait_for_state(&homes.get_id("sleeper"), "sleeping", "beta");
    // Both timers were set for an hour, of which a minute had passed when the hosts started.
    homes.clock.suspend(3600 - 50);
    assert_eq!(homes.wait_for_result("sleeper"), "slept");
    assert_eq!(homes.wait_for_result("timer"), "fired");
    for host in [&homes.alpha, &homes.beta, &homes.gamma] {
        assert!(!host.read_log().contains("damaged"), "{}", host.read_log());
    }
}
