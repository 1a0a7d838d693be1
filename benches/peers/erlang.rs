//! Erlang nodes on loopback. They are given their port, so no `epmd` is started.

use std::io::{BufRead, BufReader, Lines, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::process::{Child, ChildStdout, Command, Stdio};

use tempfile::TempDir;
use wayfare_test_support::bench::read_memory_field;
use wayfare_test_support::get_source_path;

/// A temporary directory that contains the compiled `erlang_bench.erl`.
pub struct Erlang(TempDir);

pub struct Node {
    process: Child,
    output: Lines<BufReader<ChildStdout>>,
}

impl Erlang {
    pub fn compile() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let mut compiler = Command::new("erlc");
        let status = compiler
            .arg(get_source_path("benches/peers/erlang_bench.erl"))
            .current_dir(&directory)
            .status();
        assert!(status.expect("scripts/bench installs erlang-base").success());
        Self(directory)
    }

    /// Starts an echo node, and a node that times round trips to it.
    pub fn start_node_pair(&self) -> [Node; 2] {
        let port =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap().port();
        let network = format!(
            "-start_epmd false -erl_epmd_port {port} -kernel inet_dist_use_interface {{127,0,0,1}}"
        );
        let mut echo = self.start_node("echo", &format!("-name echo@127.0.0.1 {network}"));
        assert_eq!(echo.read_line(), "ready");
        [
            echo,
            self.start_node("ping", &format!("-name ping@127.0.0.1 -dist_listen false {network}")),
        ]
    }

    pub fn start_node(&self, function: &str, options: &str) -> Node {
        let mut erl = Command::new("erl");
        // The first node leaves a random cookie in its home, where the second finds it.
        erl.env("HOME", self.0.path()).current_dir(&self.0);
        erl.args(["-noshell", "-s", "erlang_bench", function]).args(options.split_whitespace());
        let mut process = erl.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Node { output: BufReader::new(process.stdout.take().unwrap()).lines(), process }
    }
}

impl Node {
    pub fn measure(&mut self, count: u32) -> f64 {
        writeln!(self.process.stdin.as_ref().unwrap(), "{count}").unwrap();
        self.read_line().parse().unwrap()
    }

    pub fn read_resident_bytes(&self) -> f64 {
        read_memory_field(self.process.id(), "VmRSS:")
    }

    fn read_line(&mut self) -> String {
        self.output.next().expect("the node has ended").unwrap()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        // `wait` closes the node's standard input, which stops it.
        self.process.wait().ok();
    }
}
