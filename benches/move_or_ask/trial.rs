//! One search of a set of documents, on real hosts with a slow link between them.

use std::fs;
use std::io::Read;
use std::time::{Duration, Instant};

use wayfare_test_support::bench::PERMISSIVE_POLICY;
use wayfare_test_support::proxy::{LinkProfile, ProxiedHosts};

pub const DOCUMENTS: u32 = 40;
pub const DOCUMENT_BYTES: u32 = 25_000;

const LIBRARY: &str = include_str!("library.tcl");
const SEARCH: &str = include_str!("search.tcl");
/// A search runs five times, or until this much time has passed. The fastest run counts.
const REPEAT_TIME_LIMIT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub enum Strategy {
    Move,
    Ask,
    Copy,
}

impl Strategy {
    pub const ALL: [Self; 3] = [Self::Move, Self::Ask, Self::Copy];

    pub fn name(self) -> &'static str {
        ["move", "ask", "copy"][self as usize]
    }
}

#[derive(Clone, Copy)]
pub struct Case {
    pub link: LinkProfile,
    /// The number of documents that match.
    pub match_count: u32,
    /// The size of the agent's additional code, which the server has not cached.
    pub code_bytes: u32,
    /// The loop iterations needed to test one document.
    pub effort: u32,
    /// The server's slowdown factor for that test.
    pub slowness: u32,
}

impl Case {
    pub const fn new(link: LinkProfile, match_count: u32) -> Self {
        Self { link, match_count, code_bytes: 0, effort: 0, slowness: 1 }
    }
}

pub struct Outcome {
    pub seconds: f64,
    /// The bytes on the wire in both directions.
    pub bytes: f64,
}

pub struct Testbed {
    hosts: ProxiedHosts,
    server_agent: String,
    directory: String,
}

impl Testbed {
    pub fn new() -> Self {
        let hosts = ProxiedHosts::start();
        let directory = hosts.far.resolve_path("documents").to_str().unwrap().to_owned();
        fs::create_dir(&directory).unwrap();
        hosts.near.set_policy(PERMISSIVE_POLICY);
        hosts.far.set_policy(&format!("{PERMISSIVE_POLICY}read = [{directory:?}]"));
        let serve = "agent_export -owners near catalogue fetch everything; vwait forever";
        Self {
            server_agent: hosts.far.launch_detached(&format!("{LIBRARY}\n{serve}")),
            hosts,
            directory,
        }
    }

    pub fn measure_search(&self, strategy: Strategy, case: Case) -> Outcome {
        self.hosts.set_link_profile(case.link);
        let start = Instant::now();
        let tries = (0..5).take_while(|&done| done == 0 || start.elapsed() < REPEAT_TIME_LIMIT);
        let outcomes = tries.map(|_| self.measure_one_search(strategy, case));
        outcomes.min_by(|a, b| a.seconds.total_cmp(&b.seconds)).unwrap()
    }

    fn measure_one_search(&self, strategy: Strategy, case: Case) -> Outcome {
        self.write_documents(case.match_count);
        let script = format!("{LIBRARY}\n{SEARCH}");
        let numbers = [case.code_bytes, case.effort, case.slowness].map(|it| it.to_string());
        let arguments = [&script, strategy.name(), &self.server_agent, &self.directory];
        let arguments = [&arguments[..], &numbers.each_ref().map(String::as_str)].concat();
        let ([out, back], output) = self.hosts.measure_traffic(&arguments);
        let (seconds, found) = output.split_once(' ').unwrap();
        assert_eq!(found.parse(), Ok(case.match_count * DOCUMENT_BYTES));
        Outcome { seconds: seconds.parse().unwrap(), bytes: (out + back) as f64 }
    }

    /// Writes new random documents, of which `match_count` match. Otherwise only the agent would
    /// benefit from chunk caching and compression.
    fn write_documents(&self, match_count: u32) {
        let mut random = fs::File::open("/dev/urandom").unwrap();
        for number in 0..DOCUMENTS {
            let mut text = vec![0; DOCUMENT_BYTES as usize];
            random.read_exact(&mut text).unwrap();
            text.iter_mut().for_each(|byte| *byte = b'a' + *byte % 26);
            text[..7].copy_from_slice(if number < match_count { b"wanted\n" } else { b"others\n" });
            fs::write(format!("{}/{number}", self.directory), text).unwrap();
        }
    }
}
