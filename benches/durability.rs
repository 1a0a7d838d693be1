//! The cost of durability, as ratios from one run: `scripts/bench durability`.
//!
//! A message should cost the same for a large agent as for an empty one, and neither latency nor
//! image size should grow with an agent's age. A numeric argument divides the amount of work.

use std::time::Instant;

use wayfare_test_support::bench::{compute_median, get_divisor, print_heading, print_ratio_row};
use wayfare_test_support::{Host, RunningCommand, start_network};

/// Starts a partner on beta, then runs each script that it is sent and prints how long that took.
const WORKER: &str = r#"
    set partner [agent_submit beta {
        while 1 {
            set sender [agent_receive code text]
            if {$code == 1} {agent_send $sender $text}
        }
    }]
    proc round_trips count {
        for {} {$count > 0} {incr count -1} {
            agent_send $::partner 1 ping
            agent_receive code text -from $::partner
        }
    }
    proc messages count {
        for {} {$count > 1} {incr count -1} {agent_send $::partner 0 news}
        round_trips 1
    }
    proc jumps count {
        for {} {$count > 0} {incr count -2} {agent_jump beta -wait; agent_jump alpha -wait}
    }
    while 1 {
        agent_receive code script
        set start [clock microseconds]
        eval $script
        puts [expr {[clock microseconds] - $start}]
    }
"#;

struct Worker {
    hosts: [Host; 2],
    id: String,
    timings: RunningCommand,
    script_count: usize,
}

impl Worker {
    fn launch() -> Self {
        let hosts = start_network(["alpha", "beta"]);
        let id = hosts[0].launch_detached(WORKER);
        let timings = RunningCommand::start(hosts[0].build_command(&["logs", "-f", &id]));
        Self { hosts, id, timings, script_count: 0 }
    }

    /// Returns the microseconds per iteration for `count` iterations of the procedure `operation`.
    fn measure_operation(&mut self, operation: &str, count: u32) -> f64 {
        self.run_script(&format!("{operation} {count}")) / f64::from(count)
    }

    fn run_script(&mut self, script: &str) -> f64 {
        self.hosts[0].assert_success(&["send", &self.id, script]);
        self.script_count += 1;
        self.timings.read_line().parse().expect("the worker has ended")
    }

    /// Returns the microseconds from a kill until the host has resumed its agents.
    fn measure_restart(&mut self) -> f64 {
        self.timings.send_signal(rustix::process::Signal::KILL);
        self.hosts[0].crash();
        let started = Instant::now();
        self.hosts[0].start();
        // The worker's response to a message shows that it has resumed.
        self.timings =
            RunningCommand::start(self.hosts[0].build_command(&["logs", "-f", &self.id]));
        for _ in 0..self.script_count {
            self.timings.read_line();
        }
        self.run_script("");
        started.elapsed().as_secs_f64() * 1e6
    }

    fn measure_image_size(&mut self) -> f64 {
        self.run_script("agent_checkpoint");
        let size = "SELECT length(bytes) FROM states WHERE agent = ?1 AND part = 0";
        self.hosts[0].open_store().query_row(size, [&self.id], |row| row.get(0)).unwrap()
    }

    fn collect_metrics(&mut self) -> [f64; 3] {
        [
            measure_median(|| self.measure_restart()),
            measure_median(|| self.measure_operation("jumps", 40)),
            self.measure_image_size(),
        ]
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.timings.send_signal(rustix::process::Signal::KILL);
    }
}

fn measure_median(mut measure: impl FnMut() -> f64) -> f64 {
    compute_median((0..5).map(|_| measure()).collect())
}

fn main() {
    let divisor = get_divisor();

    print_heading(&["Mail between hosts", "An empty agent", "One of 10 MB", "Ratio"]);
    let mut workers = [Worker::launch(), Worker::launch()];
    workers[1]
        .run_script("for {set i 0} {$i < 10000} {incr i} {lappend padding [format %1000d $i]}");
    for (operation, label) in
        [("messages", "A message in a stream, µs"), ("round_trips", "A round trip, µs")]
    {
        let [empty, big] = workers
            .each_mut()
            .map(|worker| measure_median(|| worker.measure_operation(operation, 2000 / divisor)));
        print_ratio_row(label, empty, big);
    }
    drop(workers);

    print_heading(&["A long life", "Before", "After", "Ratio"]);
    for (operation, count) in [("messages", 100_000 / divisor), ("jumps", 5000 / divisor)] {
        let mut worker = Worker::launch();
        worker.run_script("jumps 2; messages 2");
        let before = worker.collect_metrics();
        worker.measure_operation(operation, count);
        let after = worker.collect_metrics();
        for (index, metric) in ["restart, µs", "jump, µs", "image, bytes"].iter().enumerate() {
            print_ratio_row(&format!("{count} {operation}: {metric}"), before[index], after[index]);
        }
    }
}
