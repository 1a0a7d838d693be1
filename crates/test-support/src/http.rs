//! A minimal HTTP client for the console and for WebDriver.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::{Host, assert_mentions};

/// A parsed HTTP response.
#[derive(Debug)]
pub struct HttpResponse {
    /// The status code.
    pub status: u16,
    headers: Vec<(String, String)>,
    /// The body, which is empty if the response has no `Content-Length`.
    pub body: String,
}

impl HttpResponse {
    /// Returns the value of the header `name`, or an empty string if it is absent.
    pub fn get_header(&self, name: &str) -> &str {
        let found = self.headers.iter().find(|(it, _)| it.eq_ignore_ascii_case(name));
        found.map_or("", |(_, value)| value)
    }

    /// Parses the body as JSON.
    #[track_caller]
    pub fn parse_json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("this is not JSON: {self:?}"))
    }
}

/// Sends one request. `headers` may override `Host`.
pub fn send_request(method: &str, url: &str, headers: &[(&str, &str)], body: &str) -> HttpResponse {
    let (address, path) = url.strip_prefix("http://").unwrap().split_once('/').unwrap();
    let host = headers.iter().all(|(name, _)| *name != "Host").then_some(("Host", address));
    let lines = headers.iter().chain(&host).map(|(name, value)| format!("{name}: {value}\r\n"));
    let (lines, length) = (lines.collect::<String>(), body.len());
    let text =
        format!("{method} /{path} HTTP/1.1\r\n{lines}Content-Length: {length}\r\n\r\n{body}");
    let mut socket = BufReader::new(TcpStream::connect(address).unwrap());
    // The server may reject the request before it is fully sent.
    socket.get_mut().write_all(text.as_bytes()).ok();

    let mut head = socket.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
    let status = head.next().unwrap().split(' ').nth(1).unwrap().parse().unwrap();
    let field =
        |line: String| line.split_once(':').map(|(a, b)| (a.to_owned(), b.trim().to_owned()));
    let mut response =
        HttpResponse { status, headers: head.filter_map(field).collect(), body: String::new() };
    let length = response.get_header("content-length").parse().unwrap_or_default();
    socket.take(length).read_to_string(&mut response.body).unwrap();
    response
}

/// A client for a host's console API, authenticated with a token.
pub struct ApiClient {
    /// Such as `http://127.0.0.1:61234`.
    pub address: String,
    authorization: String,
}

impl ApiClient {
    /// Creates a token on `host`, and a client that uses it.
    pub fn from_host(host: &Host) -> Self {
        let address = host.assert_success(&["console"]).split("/login").next().unwrap().to_owned();
        Self {
            address,
            authorization: format!(
                "Bearer {}",
                host.assert_success(&["console", "token", "tests"])
            ),
        }
    }

    /// Sends an authenticated request for `path`.
    pub fn send(&self, method: &str, path: &str, body: &str) -> HttpResponse {
        let url = format!("{}{path}", self.address);
        send_request(method, &url, &[("Authorization", &self.authorization)], body)
    }

    /// Sends a request, asserts status 200, and returns the JSON body.
    #[track_caller]
    pub fn call_json(&self, method: &str, path: &str, body: Value) -> Value {
        let response = self.send(method, path, &body.to_string());
        assert_eq!(response.status, 200, "{method} {path}: {response:?}");
        response.parse_json()
    }

    /// Sends a GET request for `path`, asserts status 200, and returns the JSON body.
    #[track_caller]
    pub fn get_json(&self, path: &str) -> Value {
        self.call_json("GET", path, json!({}))
    }

    /// Launches an agent with the request body `run`, and returns its API path.
    #[track_caller]
    pub fn launch_agent(&self, run: Value) -> String {
        format!(
            "/api/agents/{}",
            self.call_json("POST", "/api/agents", run)["id"].as_str().unwrap()
        )
    }

    /// Asserts that `call`, a method and a path, fails with `status` and an error that contains
    /// `reason`.
    #[track_caller]
    pub fn assert_rejected(&self, call: &str, body: &str, status: u16, reason: &str) {
        let (method, path) = call.split_once(' ').unwrap();
        let reply = self.send(method, path, body);
        assert_eq!(reply.status, status, "{call}: {reply:?}");
        assert_mentions(reply.parse_json()["error"].as_str().unwrap(), &[reason]);
    }
}
