//! A NATS server or cluster.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;

use super::{Server, create_certificate_directory, find_free_port};
use crate::{Host, start_and_join, wait_until};

/// NATS servers, which are stopped with SIGKILL.
pub struct Nats {
    /// The server processes.
    pub servers: Vec<Server>,
    /// The working directory, with the configurations, `certificate.pem` and `key.pem`.
    pub directory: TempDir,
}

impl Nats {
    /// Starts `count` JetStream servers, clustered if there are several.
    pub fn start(count: usize) -> Self {
        let routes: Vec<_> =
            (0..count).map(|_| format!("127.0.0.1:{}", find_free_port())).collect();
        let urls = routes.iter().map(|route| format!("\"nats://{route}\"")).collect::<Vec<_>>();
        let settings = routes.iter().enumerate().map(|(index, route)| {
            let cluster =
                format!("cluster {{name: test, listen: {route}, routes: [{}]}}", urls.join(","));
            let cluster = if count > 1 { &cluster } else { "" };
            format!("server_name: n{index}\njetstream {{store_dir: \"n{index}\"}}\n{cluster}")
        });
        let nats = Self::with_configs(settings);
        wait_until("JetStream has a leader", || {
            nats.query_jetstream("INFO").is_some_and(|it| it["error"].is_null())
        });
        wait_until("the streams exist", || {
            Host::new_uninitialized()
                .run_cli(&["init", "--name", "x", "--cluster", &nats.format_urls()])
                .status
                == Some(0)
        });
        nats
    }

    /// Starts one server for each configuration in `settings`.
    pub fn with_configs(settings: impl IntoIterator<Item = String>) -> Self {
        let directory = create_certificate_directory();
        let start = |settings| {
            let port = find_free_port();
            let file = format!("{port}.conf");
            fs::write(
                directory.path().join(&file),
                format!("listen: 127.0.0.1:{port}\n{settings}\n"),
            )
            .unwrap();
            Server::spawn(directory.path(), port, "KILL", &["nats-server", "-c", &file])
        };
        Self { servers: settings.into_iter().map(start).collect(), directory }
    }

    /// Returns the URLs of the servers, separated by commas.
    pub fn format_urls(&self) -> String {
        let urls = self.servers.iter().map(|server| format!("nats://127.0.0.1:{}", server.port));
        urls.collect::<Vec<_>>().join(",")
    }

    /// Returns JetStream's response to the API request `subject`, or `None` on failure.
    fn query_jetstream(&self, subject: &str) -> Option<Value> {
        let mut socket = TcpStream::connect(("127.0.0.1", self.servers[0].port)).ok()?;
        socket.set_read_timeout(Some(Duration::from_secs(2))).ok()?;
        let inbox = format!("test.{}", getrandom::u64().unwrap());
        write!(socket, "CONNECT {{}}\r\nSUB {inbox} 1\r\nPUB $JS.API.{subject} {inbox} 0\r\n\r\n")
            .ok()?;
        let mut lines = BufReader::new(socket).lines().map_while(Result::ok);
        lines.find(|line| line.starts_with("MSG"))?;
        serde_json::from_str(&lines.next()?).ok()
    }

    /// Returns the number of unconsumed broker messages.
    pub fn count_pending_messages(&self) -> u64 {
        let count = || self.query_jetstream("STREAM.INFO.WAYFARE")?["state"]["messages"].as_u64();
        std::iter::repeat_with(count).take(10).flatten().next().expect("JetStream answers")
    }

    /// Returns whether every stream has both followers up to date.
    pub fn is_fully_replicated(&self) -> bool {
        ["WAYFARE", "KV_wayfare", "OBJ_wayfare-parcels", "OBJ_wayfare-names"].iter().all(|stream| {
            let info = self.query_jetstream(&format!("STREAM.INFO.{stream}")).unwrap_or_default();
            let followers = info["cluster"]["replicas"].as_array();
            followers.is_some_and(|all| all.iter().filter(|it| it["current"] == true).count() == 2)
        })
    }

    /// Creates a home that uses this cluster and has joined no network.
    pub fn create_host(&self, name: &str) -> Host {
        Host::init(name, &["--cluster", &self.format_urls()])
    }

    /// Starts a host for each of `names`, in a network that the first founds.
    pub fn start_network<const N: usize>(&self, names: [&str; N]) -> [Host; N] {
        start_and_join(names.map(|name| self.create_host(name)))
    }

    /// Adds this cluster to the configuration of `host`.
    pub fn configure_host(&self, host: &Host) {
        host.append_config(&format!(
            "[cluster]\nservers = {:?}",
            self.format_urls().split(',').collect::<Vec<_>>()
        ));
    }
}
