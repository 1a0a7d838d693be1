//! Transport selection and fallback, and behaviour specific to WebSocket and e-mail.

use std::fs;
use std::path::PathBuf;

use wayfare_test_support::servers::{EmailServers, Nats, WebProxies, find_free_port};
use wayfare_test_support::{Host, assert_mentions, enrol_hosts, wait_until};

const ROUND_TRIP: &str = "agent_jump beta -wait; agent_jump alpha -wait; puts $agent(hops)";

/// Returns the lines that `wayfare doctor` prints for `check`.
pub fn get_doctor_check(host: &Host, check: &str) -> String {
    let output = host.run_cli(&["doctor"]).stdout;
    let is_match = |line: &&str| line.split_whitespace().nth(1) == Some(check);
    output.lines().filter(is_match).collect::<Vec<_>>().join("\n")
}

fn edit_settings(host: &Host, old: &str, new: &str) {
    let file = host.home.join("host.toml");
    let text = fs::read_to_string(&file).unwrap();
    assert_mentions(&text, &[old]);
    fs::write(file, text.replace(old, new)).unwrap();
}

#[test]
fn a_host_falls_back_through_its_transports_and_returns_to_the_best() {
    let (mut nats, email_servers, port) = (Nats::start(1), EmailServers::start(), find_free_port());
    let mut web = WebProxies::start(port);
    // Nothing listens at the address that beta advertises.
    let (listen, unused_address) =
        (format!("127.0.0.1:{port}"), format!("127.0.0.1:{}", find_free_port()));
    let options =
        ["--listen", &listen, "--advertise", &unused_address, "--websocket", &web.format_url()];
    let mut beta = Host::init("beta", &options);
    let mut alpha = web.create_host("alpha", "sesame", &["--listen", "none"]);
    beta.start();
    alpha.join(&beta);
    for (host, name) in [(&mut alpha, "alpha"), (&mut beta, "beta")] {
        nats.configure_host(host);
        email_servers.configure_host(host, name);
        host.restart();
    }
    let wait_for_transport = |expected: &str| {
        wait_until(&format!("the road is {expected}"), || {
            assert_eq!(alpha.run_script(ROUND_TRIP), "2");
            alpha.get_link_status("beta") == expected
        });
    };
    wait_for_transport("websocket");
    web.nginx.stop();
    wait_for_transport("cluster");
    nats.servers[0].stop();
    wait_for_transport("e-mail");
    web.nginx.start();
    wait_for_transport("websocket");
}

#[test]
fn proxy_errors_are_reported() {
    let port = find_free_port();
    let mut web = WebProxies::start(port);
    let options = ["--listen", &format!("127.0.0.1:{port}"), "--websocket", &web.format_url()];
    let mut beta = web.create_host("beta", "sesame", &options);
    assert_mentions(&get_doctor_check(&beta, "websocket"), &["problem", "502 Bad Gateway"]);
    beta.start();
    assert_mentions(&get_doctor_check(&beta, "websocket"), &["ok", "leads to this host"]);

    let token = beta.assert_success(&["invite"]);
    let refusal = web.create_host("alpha", "guess", &[]).assert_failure(&["join", &token]);
    assert_mentions(&refusal, &["403 Forbidden", "check the user and password"]);
    assert!(!refusal.contains("guess"), "{refusal}");
    let untrusting_host = Host::init("alpha", &[]);
    assert_mentions(
        &untrusting_host.assert_failure(&["join", &token]),
        &["TLS failed", "certificate"],
    );
    web.proxy.stop();
    assert_mentions(&get_doctor_check(&beta, "proxy"), &["problem", "can't reach the proxy"]);

    let result = Host::new_uninitialized().run_cli(&[
        "init",
        "--name",
        "x",
        "--websocket",
        "https://example.org",
    ]);
    assert_mentions(&result.stderr, &["must start with ws:// or wss://"]);
}

/// Returns the path and text of each e-mail of `user`. Maildir stores flags in the file names.
fn list_emails(email_servers: &EmailServers, user: &str) -> Vec<(PathBuf, String)> {
    let directories =
        ["new", "cur"].map(|part| email_servers.resolve_path("boxes").join(user).join(part));
    let paths =
        directories.iter().flat_map(|it| fs::read_dir(it).unwrap()).map(|it| it.unwrap().path());
    paths.filter_map(|path| Some((path.clone(), fs::read_to_string(path).ok()?))).collect()
}

#[test]
fn unreliable_email_delivery_is_tolerated_and_unrelated_mail_is_unchanged() {
    let email_servers = EmailServers::start();
    let [alpha, mut beta] = email_servers.start_network(["alpha", "beta"]);
    let deliver = |name: &str, text: &str| {
        let (temp_file, path) = (
            email_servers.resolve_path("boxes/beta/tmp/draft"),
            email_servers.resolve_path("boxes/beta").join(name),
        );
        fs::write(&temp_file, text).unwrap();
        fs::rename(temp_file, path).unwrap();
    };
    let archive = || {
        let paths = fs::read_dir(email_servers.resolve_path("archive"))
            .unwrap()
            .map(|entry| entry.unwrap().path());
        let betas = paths.filter(|path| path.file_stem().unwrap() == "beta");
        betas.map(|path| fs::read_to_string(path).unwrap()).collect::<Vec<_>>()
    };
    let subject =
        archive()[0].lines().find(|line| line.starts_with("Subject:")).unwrap().to_owned();
    let others = [
        ("new/unread", "Subject: Lunch?\r\n\r\nAt noon.\r\n".to_owned()),
        ("cur/binned:2,T", "Subject: Old\r\n\r\nMarked as deleted.\r\n".to_owned()),
        ("new/curious", format!("{subject}\r\n\r\nWhat is this?\r\n")),
    ];
    others.iter().for_each(|(name, text)| deliver(name, text));

    fs::write(email_servers.resolve_path("inject_faults"), "").unwrap();
    let output_file = beta.write_file("book", "");
    beta.assert_success(&["allow", "alpha", "write", &output_file]);
    let script = format!(
        "set reader [agent_submit beta {{
            for {{set n 0}} {{$n < 4}} {{incr n}} {{
                agent_receive code text
                set book [open {output_file} a]; puts -nonewline $book $text; close $book
            }}
         }}]
         for {{set n 0}} {{$n < 4}} {{incr n}} {{agent_send $reader needle$n; after 150}}
         agent_receive code text"
    );
    alpha.run_script(&script);
    fs::remove_file(email_servers.resolve_path("inject_faults")).unwrap();
    assert!(
        list_emails(&email_servers, "alpha").iter().any(|(_, text)| text.contains("Undeliverable"))
    );

    beta.restart();
    for (number, text) in archive().iter().enumerate() {
        assert!(!text.contains("needle"));
        deliver(&format!("new/again{number}"), text);
    }
    let is_broker_message =
        |text: &str| text.contains("Auto-Submitted") && !text.contains("Undeliverable");
    wait_until("beta has collected it all", || {
        !list_emails(&email_servers, "beta").iter().any(|it| is_broker_message(&it.1))
    });
    assert_eq!(alpha.run_script(ROUND_TRIP), "2");
    assert_eq!(fs::read_to_string(output_file).unwrap(), "needle0needle1needle2needle3");
    for (_, text) in others {
        wait_until(&format!("{text:?} is there, and unread"), || {
            let is_unread = |path: &PathBuf| {
                !path.to_str().unwrap().rsplit(':').next().unwrap().starts_with("2,S")
            };
            list_emails(&email_servers, "beta")
                .iter()
                .any(|(path, kept)| *kept == text && is_unread(path))
        });
    }
}

#[test]
fn work_waits_while_the_mail_servers_are_down_and_doctor_says_why() {
    let mut email_servers = EmailServers::start();
    let [alpha, _beta] = email_servers.start_network(["alpha", "beta"]);
    assert_mentions(&get_doctor_check(&alpha, "e-mail"), &["ok", "alpha@example.org"]);
    let call = "catch {agent_meet [agent_submit beta {agent_accept id}]} why; puts $why";
    assert_mentions(&alpha.run_script(call), &["only e-mail reaches it"]);
    email_servers.smtp.stop();
    let id = alpha.launch_detached("agent_jump beta -wait; set agent(local-server)");
    wait_until("hosts says why", || {
        alpha.get_link_status("beta").contains("e-mail road is down: SMTP")
    });
    assert_mentions(&get_doctor_check(&alpha, "e-mail"), &["problem", "SMTP at 127.0.0.1"]);
    email_servers.smtp.start();
    assert_eq!(alpha.assert_success(&["wait", &id]), "beta");

    let unjoined_host = email_servers.create_host("gamma");
    edit_settings(
        &unjoined_host,
        "[email.imap]",
        "[email.imap]\nlogin = {user = 'gamma', password = 'x'}",
    );
    assert_mentions(
        &get_doctor_check(&unjoined_host, "e-mail"),
        &["problem", "IMAP at", "login was refused"],
    );
    edit_settings(&unjoined_host, "sesame", "guess");
    assert_mentions(&get_doctor_check(&unjoined_host, "e-mail"), &["problem", "SMTP at", "535"]);
}

#[test]
fn a_hub_joins_a_host_that_has_only_email_to_one_that_has_none() {
    let email_servers = EmailServers::start();
    // The hub is reached only through a web proxy, which beta does not have.
    let port = find_free_port();
    let web = WebProxies::start(port);
    let mut hub = Host::init(
        "hub",
        &["--listen", &format!("127.0.0.1:{port}"), "--websocket", &web.format_url()],
    );
    email_servers.configure_host(&hub, "hub");
    hub.start();
    let (mut alpha, mut beta) = (
        web.create_host("alpha", "sesame", &["--listen", "none"]),
        email_servers.create_host("beta"),
    );
    enrol_hosts(&hub, &mut [&mut beta, &mut alpha]);
    assert_eq!(alpha.run_script(ROUND_TRIP), "2");

    let id = alpha.launch_detached("agent_jump beta -wait; agent_receive code text");
    alpha.wait_for_state(&id, "receiving", "beta");
    alpha.assert_success(&["kill", &id]);
    wait_until("the kill has reached beta", || beta.run_json(&["ps"]).is_empty());
}
