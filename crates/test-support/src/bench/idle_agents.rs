//! A host that runs many agents, all blocked in `agent_receive`.

use std::time::Duration;

use super::{measure_seconds, read_resident_bytes};
use crate::{Host, start_network};

/// Long enough for a host to notice that its agents are idle.
const IDLE_DELAY: Duration = Duration::from_secs(5);

const LAUNCHER: &str = "
    for {set i 0} {$i < $argv} {incr i} {
        set child [agent_submit alpha -children 0 {
            while 1 {agent_send [agent_receive code text] $text}
        }]
    }
    puts [lindex [split $child /] 1]";

/// Sends a message to each agent in an id range and awaits the replies, with 200 outstanding at a
/// time.
const PING_RANGE: &str = "
    lassign $argv first last
    for {set n $first} {$n <= $last + 200} {incr n} {
        if {$n <= $last} {agent_send alpha/$n here?}
        if {$n >= $first + 200} {agent_receive code text}
    }";

/// A host with idle agents that echo each message.
pub struct IdleAgents {
    /// The host that runs the agents.
    pub host: Host,
    count: u32,
    /// The number in the id of the last agent.
    last: u32,
    empty_bytes: f64,
    /// The time that launching all agents took.
    pub launch_seconds: f64,
}

impl IdleAgents {
    /// Starts a host and launches `count` agents on it.
    pub fn launch(count: u32) -> Self {
        let [host] = start_network(["alpha"]);
        host.run_script("agent_submit alpha {}; agent_receive code text");
        let (empty_bytes, mut last, size) = (read_resident_bytes(&host), 0, count.to_string());
        let launch_seconds = measure_seconds(|| {
            last = host
                .assert_success(&["run", "--children", &size, "-e", LAUNCHER, &size])
                .parse()
                .unwrap();
        });
        Self { host, count, last, empty_bytes, launch_seconds }
    }

    /// Returns the growth of the host's resident memory in bytes, once its agents are idle.
    pub fn measure_memory_growth(&self) -> f64 {
        std::thread::sleep(IDLE_DELAY);
        read_resident_bytes(&self.host) - self.empty_bytes
    }

    /// Blocks until the last launched agent has replied to a message.
    pub fn ping_newest(&self) {
        self.ping_from(self.last);
    }

    /// Returns when every agent has answered a message.
    pub fn ping_all(&self) {
        self.ping_from(self.last + 1 - self.count);
    }

    fn ping_from(&self, first: u32) {
        self.host.assert_success(&[
            "run",
            "-e",
            PING_RANGE,
            &first.to_string(),
            &self.last.to_string(),
        ]);
    }
}
