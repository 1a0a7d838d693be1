//! The console's page latency by agent count: `scripts/bench console`.
//!
//! One host runs first few and then many waiting agents. Each page is timed at both sizes, along
//! with `wayfare ps`, which lists all agents.

use std::time::Instant;

use wayfare_test_support::http::ApiClient;
use wayfare_test_support::start_network;

const SIZES: [usize; 2] = [500, 50_000];
const ROUNDS: usize = 9;
const PAGES: [&str; 6] =
    ["/", "/agents", "/agents?q=/49", "/agents?offset=400", "/agent/alpha/7", "/metrics"];
const SPAWN: &str = "
    for {set n 0} {$n < $argv} {incr n} {agent_submit alpha -children 0 {agent_receive code text}}";

/// Returns the median duration of `work`, in milliseconds.
fn measure_case(work: impl Fn()) -> f64 {
    let mut times = [(); ROUNDS].map(|()| {
        let start = Instant::now();
        work();
        start.elapsed()
    });
    times.sort();
    times[ROUNDS / 2].as_secs_f64() * 1000.0
}

fn main() {
    let [host] = start_network(["alpha"]);
    let api = ApiClient::from_host(&host);
    let mut agent_count = 0;
    let [few, many] = SIZES.map(|size| {
        while agent_count < size {
            let batch_size = (size - agent_count).min(1000);
            host.assert_success(&["run", "-e", SPAWN, &batch_size.to_string()]);
            agent_count += batch_size;
        }
        assert_eq!(api.send("GET", "/api/agents", "").parse_json()["total"], size);
        let load = |page| measure_case(|| assert_eq!(api.send("GET", page, "").status, 200));
        [&PAGES.map(load)[..], &[measure_case(|| drop(host.assert_success(&["ps"])))]].concat()
    });
    println!(
        "| With so many agents, ms | {} | {} | Ratio |\n|---|--:|--:|--:|",
        SIZES[0], SIZES[1]
    );
    for ((name, few), many) in PAGES.iter().chain(&["wayfare ps"]).zip(few).zip(many) {
        println!("| `{name}` | {few:.1} | {many:.1} | {:.1} |", many / few);
    }
}
