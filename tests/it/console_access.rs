//! Authentication and authorization of the console.

use serde_json::json;
use wayfare_test_support::browser::{Browser, ENTER, TAB};
use wayfare_test_support::http::{ApiClient, send_request};
use wayfare_test_support::{Host, assert_mentions, start_network};

/// Logs in to `host` as a browser would, and returns the console's URL, the cookie and the key.
fn log_in(host: &Host) -> (String, String, String) {
    let link = host.assert_success(&["console"]);
    let page = send_request("GET", &link, &[], "");
    assert_mentions(page.get_header("set-cookie"), &["HttpOnly", "SameSite=Strict"]);
    assert_eq!(send_request("GET", &link, &[], "").status, 401, "a login is good once");
    let key = page.body.split("data-key=\"").nth(1).unwrap().split('"').next().unwrap();
    let cookie = page.get_header("set-cookie").split(';').next().unwrap();
    (link.split("/login").next().unwrap().into(), cookie.into(), key.into())
}

#[test]
fn nothing_is_served_without_a_login() {
    let [host] = start_network(["secretive"]);
    let api = ApiClient::from_host(&host);
    assert!(api.address.starts_with("http://127.0.0.1:"));
    for path in ["/", "/login", "/assets/console.js", "/api/agents", "/metrics", "/agents/x/", "/x"]
    {
        for headers in
            [("Accept", "text/html"), ("Authorization", "Bearer guess"), ("Cookie", "a=b")]
        {
            let reply = send_request("GET", &format!("{}{path}", api.address), &[headers], "");
            assert_eq!(reply.status, 401, "{path}");
            assert!(!reply.body.contains("secretive"));
        }
    }
    assert_mentions(&api.send("GET", "/", "").body, &["secretive"]);
}

#[test]
fn other_sites_and_other_ports_cannot_drive_it() {
    let [host] = start_network(["alpha"]);
    let (address, cookie, key) = log_in(&host);
    let status = |method, path, extra_headers: &[(&str, &str)]| {
        let headers = [&[("Cookie", cookie.as_str())], extra_headers].concat();
        send_request(method, &format!("{address}{path}"), &headers, "").status
    };
    assert_eq!(status("GET", "/", &[("Host", "localhost:8000")]), 200);
    assert_eq!(status("GET", "/", &[("Host", "rebound.example")]), 403);
    assert_eq!(status("GET", "/", &[("Host", "127.0.0.1.rebound.example")]), 403);
    assert_eq!(status("GET", "/", &[("Sec-Fetch-Site", "same-site")]), 403);

    // Browsers send the cookie to servers on other ports, so the cookie must not reveal the key.
    let page = send_request("GET", &format!("{address}/"), &[("Cookie", &cookie)], "");
    assert!(!page.body.contains(&key));
    assert_mentions(page.get_header("content-security-policy"), &["frame-ancestors 'none'"]);
    assert_eq!(status("POST", "/api/logout", &[]), 403);
    assert_eq!(status("POST", "/api/logout", &[("Wayfare-Key", &log_in(&host).2)]), 403);
    assert_eq!(status("POST", "/api/logout", &[("Wayfare-Key", &key)]), 200);
    assert_eq!(status("GET", "/", &[]), 401);
}

#[test]
fn logins_and_tokens_survive_a_restart_and_can_be_revoked() {
    let [mut host] = start_network(["alpha"]);
    let (address, cookie, _) = log_in(&host);
    let reader =
        format!("Bearer {}", host.assert_success(&["console", "token", "graphs", "--read-only"]));
    host.restart();
    let api = ApiClient::from_host(&host);
    assert_eq!(api.address, address);
    let status = |method, path, header| {
        send_request(method, &format!("{address}{path}"), &[header], "").status
    };
    assert_eq!(status("GET", "/", ("Cookie", &cookie)), 200);
    assert_eq!(status("GET", "/", ("Authorization", &reader)), 200);
    assert_eq!(status("POST", "/api/logout", ("Authorization", &reader)), 403);
    api.call_json("POST", "/api/logout", json!({}));
    assert_eq!(host.run_json(&["console", "tokens"])[0]["may"], "read");

    host.assert_success(&["console", "token", "graphs", "--revoke"]);
    host.assert_success(&["console", "logout"]);
    assert_eq!(status("GET", "/", ("Cookie", &cookie)), 401);
    assert_eq!(status("GET", "/", ("Authorization", &reader)), 401);
}

#[test]
fn it_can_be_turned_off_or_put_behind_a_name() {
    let mut host = Host::init("alpha", &[]);
    assert_mentions(&host.assert_failure(&["console"]), &["wayfare serve"]);
    host.start();
    let (address, ..) = log_in(&host);
    let settings = std::fs::read_to_string(host.home.join("host.toml")).unwrap();
    let mut restart_with = |line: &str| {
        std::fs::write(host.home.join("host.toml"), format!("{line}\n{settings}")).unwrap();
        host.restart();
        host.run_cli(&["console"])
    };
    let link = restart_with("console_url = 'https://Ops.example/'").stdout;
    let path = link.trim().strip_prefix("https://ops.example").unwrap();
    let page = send_request("GET", &format!("{address}{path}"), &[("Host", "ops.example")], "");
    assert_mentions(page.get_header("set-cookie"), &["Secure"]);
    assert_mentions(&restart_with("console = 'none'").stderr, &["has no console"]);
}

#[test]
fn one_browser_stays_logged_in_to_two_hosts_of_a_machine() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    let browser = Browser::start();
    let (first, second) = (browser.log_in(&alpha), browser.log_in(&beta));
    browser.open_url(&first);
    browser.wait_for_text(".brand", "alpha");
    browser.click(".logout button");
    browser.wait_for_text("h1", "Log in");
    browser.click_text("go on to the console");
    browser.wait_for_text("h1", "Log in");
    browser.open_url(&second);
    browser.wait_for_text(".brand", "beta");
    browser.type_keys(&[TAB, ENTER].concat());
    assert_eq!(browser.eval_script("return document.activeElement.id"), "main");
}

#[test]
fn a_metrics_token_reads_only_the_metrics() {
    let [host] = start_network(["alpha"]);
    let address = ApiClient::from_host(&host).address;
    let token = host.assert_success(&["console", "token", "prometheus", "--metrics-only"]);
    let authorization = format!("Bearer {token}");
    for (method, path, expected) in [
        ("GET", "/metrics", 200),
        ("POST", "/metrics", 403),
        ("GET", "/", 403),
        ("GET", "/api/agents", 403),
        ("GET", "/api/policy", 403),
    ] {
        let url = format!("{address}{path}");
        let reply = send_request(method, &url, &[("Authorization", &authorization)], "");
        assert_eq!(reply.status, expected, "{method} {path}");
    }
    assert_eq!(host.run_json(&["console", "tokens"])[0]["may"], "read metrics");
}
