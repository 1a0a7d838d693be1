//! Hosts with a policy and a memory rlimit, and a canary agent that must survive every limit
//! violation.

use std::fs;

use rustix::process::{Resource, Rlimit, prlimit};

use crate::{Host, assert_mentions, start_network};

/// Each host's `RLIMIT_DATA`. Above it an allocation fails and the host aborts.
const DATA_RLIMIT_BYTES: u64 = 3 << 30;

/// Two hosts, of which `beta` applies a policy to the agents of `alpha`.
pub struct GuardedHosts {
    /// The host that launches the agents.
    pub alpha: Host,
    /// The host that enforces the policy and runs the canary agent.
    pub beta: Host,
    canary_id: String,
}

impl GuardedHosts {
    /// Starts both hosts. `entry` is the `[owner.alpha]` section of beta's policy.
    pub fn new(entry: &str) -> Self {
        let guarded = Self::without_rlimit(entry);
        for host in [&guarded.alpha, &guarded.beta] {
            let cap = Rlimit { current: Some(DATA_RLIMIT_BYTES), maximum: Some(DATA_RLIMIT_BYTES) };
            prlimit(Some(host.get_pid()), Resource::Data, cap).unwrap();
        }
        guarded
    }

    /// Like [`GuardedHosts::new`], but does not set `RLIMIT_DATA`.
    pub fn without_rlimit(entry: &str) -> Self {
        let [alpha, beta] = start_network(["alpha", "beta"]);
        let canary_id =
            beta.launch_detached("while 1 {agent_send [agent_receive code text] $text}");
        let guarded = Self { alpha, beta, canary_id };
        guarded.set_policy(entry);
        guarded
    }

    /// Atomically replaces beta's policy with an `[owner.alpha]` section that contains `entry`.
    pub fn set_policy(&self, entry: &str) {
        let temp_file = self.beta.write_file("draft", format!("[owner.alpha]\n{entry}\n"));
        fs::rename(temp_file, self.beta.home.join("policy.toml")).unwrap();
    }

    /// Asserts that `script` succeeds on beta, and returns its output.
    #[track_caller]
    pub fn assert_allowed(&self, script: &str) -> String {
        self.alpha.run_script(&build_visit_script(script))
    }

    /// Asserts that `script` fails on beta with an error that contains `parts`, and that the canary
    /// survives.
    #[track_caller]
    pub fn assert_agent_stopped(&self, script: &str, parts: &[&str]) {
        let result = self.alpha.run_cli(&["run", "-e", &build_visit_script(script)]);
        assert_eq!(result.status, Some(1), "{script}: {}\n{}", result.stderr, self.beta.read_log());
        assert_mentions(&format!("{}\nfrom: {script}", result.stderr), parts);
        assert!(!result.stdout.contains("survived"), "{script}");
        self.assert_canary_alive();
    }

    /// Asserts that `script` is terminated for exceeding the policy limit `key`.
    #[track_caller]
    pub fn assert_limit_exceeded(&self, key: &str, script: &str) {
        let remedy = format!("set `{key}` under [owner.alpha] in policy.toml on beta");
        self.assert_agent_stopped(script, &["AGENT LIMIT", &remedy]);
    }

    /// Asserts that the canary agent replies to a message.
    #[track_caller]
    pub fn assert_canary_alive(&self) {
        let script =
            format!("agent_send {} alive; agent_receive code text; puts $text", self.canary_id);
        assert_eq!(self.beta.run_script(&script), "alive");
    }
}

/// Returns a script that migrates to beta and then runs `script`.
pub fn build_visit_script(script: &str) -> String {
    format!("agent_jump beta -wait; {script}")
}
