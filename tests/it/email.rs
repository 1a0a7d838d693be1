//! The mail agent and `agent_email`, against a real mail server.

use std::fs;

use serde_json::json;
use wayfare_test_support::servers::MailServer;
use wayfare_test_support::{Host, assert_mentions, start_network, wait_until};

use crate::service_agents::ASK_PROC;

/// Sends `DELIVER` with `arguments` from an agent on `host` to alpha's mail agent, and returns the
/// response.
fn deliver_email(host: &Host, arguments: &str) -> String {
    host.run_script(&format!("{ASK_PROC}; puts [ask {{alpha mail}} DELIVER {arguments}]"))
}

fn start_host_with_smtp() -> (Host, MailServer) {
    let [alpha] = start_network(["alpha"]);
    alpha.assert_success(&["allow", "alpha", "email", "OWNER"]);
    let server = MailServer::start_for_host(&alpha);
    (alpha, server)
}

#[test]
fn send_takes_a_list_or_plain_text_and_is_never_answered() {
    let (alpha, server) = start_host_with_smtp();
    let script = r#"
        agent_send {alpha mail} [list SEND OWNER "Disk full\n.\nsee \{df"]
        agent_send {alpha mail} {SEND OWNER it is "full" at C:\temp}
        agent_send {alpha mail} {SEND eve@example.net denied}
        agent_send {alpha mail} {deliver owner last}
        agent_receive code text
        puts "$text [agent_receive code text -nonblocking]""#;
    assert_eq!(alpha.run_script(script), "sent -1");
    let inbox = server.wait_for_emails(3);
    assert_eq!(inbox[0]["recipients"], json!(["ann@example.org"]));
    assert_eq!(inbox[0]["from"], "Agent of alpha on alpha <wayfare@example.org>");
    assert_eq!(inbox[0]["subject"], "Disk full");
    assert_eq!(inbox[0]["body"], "Disk full\n.\nsee {df");
    assert_eq!(inbox[1]["body"], r#"it is "full" at C:\temp"#);
}

#[test]
fn email_needs_a_grant_for_its_recipient_and_a_trusted_route() {
    let [alpha, beta, _gamma] = start_network(["alpha", "beta", "gamma"]);
    let server = MailServer::start_for_host(&alpha);
    assert_mentions(&deliver_email(&beta, "OWNER hello"), &["wayfare allow beta email OWNER"]);
    alpha.assert_success(&["allow", "beta", "email", "*@example.org"]);
    for ungranted_recipient in ["OWNER", "bob@example.net", "bob@notexample.org"] {
        assert_mentions(
            &deliver_email(&beta, &format!("{ungranted_recipient} hello")),
            &["does not let"],
        );
    }
    let indirect_script =
        format!("{ASK_PROC}; agent_jump gamma; puts [ask {{alpha mail}} DELIVER a@example.org x]");
    assert_mentions(
        &beta.run_script(&indirect_script),
        &["can't be sure that this comes from beta"],
    );
    let direct = |route: &str, arguments: &str| {
        format!("{route}; agent_jump alpha; agent_email {arguments}")
    };
    let denial = |route, arguments| beta.assert_failure(&["run", "-e", &direct(route, arguments)]);
    assert_mentions(&denial("agent_jump gamma", "a@example.org s b"), &["DENIED", "--via gamma"]);
    assert_mentions(&denial("", "-for alpha a@example.org s b"), &["DENIED", "somebody else"]);
    assert!(server.read_inbox().is_empty());

    assert_eq!(deliver_email(&beta, "Bob@Example.org hello"), "sent");
    beta.run_script(&direct("", "a@example.org s b"));
    assert_eq!(
        server.wait_for_emails(2)[1]["from"],
        "Agent of beta on alpha <wayfare@example.org>"
    );
}

#[test]
fn an_agents_text_never_becomes_a_header_or_a_command() {
    let (alpha, server) = start_host_with_smtp();
    for to in [r"a@example.org\r\nBcc: b@example.net", "a@example.org,b@example.net", "b%c@d.org"] {
        let errors = alpha.assert_failure(&["run", "-e", &format!("agent_email \"{to}\" s b")]);
        assert_mentions(&errors, &["one plain address"]);
    }
    alpha.run_script(
        r#"agent_email OWNER "\u00e9\r\nBcc: b@example.net" "Cc: c\r.\r\nQUIT\n.\n\u00e9""#,
    );
    let email = &server.wait_for_emails(1)[0];
    assert_eq!(email["subject"], "é  Bcc: b@example.net");
    assert_eq!(email["body"], "Cc: c\n.\nQUIT\n.\né");
    assert_eq!(email["recipients"], json!(["ann@example.org"]));
    assert!(email["bcc"].is_null() && email["cc"].is_null(), "{email}");
}

#[test]
fn an_email_waits_for_a_busy_server_across_a_restart() {
    let (mut alpha, server) = start_host_with_smtp();
    fs::write(server.resolve_path("answer"), "550 no such user").unwrap();
    assert_mentions(&deliver_email(&alpha, "OWNER hello"), &["refused", "no such user"]);

    fs::write(server.resolve_path("answer"), "451 try later").unwrap();
    let mail = alpha.run_script("agent_send {alpha mail} {}; puts [agent_receive code text]");
    let id = alpha.launch_detached(&format!("{ASK_PROC}; ask {{alpha mail}} DELIVER OWNER again"));
    wait_until("it has been tried", || {
        alpha.assert_success(&["logs", &mail]).contains("try later")
    });
    alpha.stop();
    fs::remove_file(server.resolve_path("answer")).unwrap();
    alpha.start();
    assert_eq!(alpha.assert_success(&["wait", &id]), "sent");
    assert_eq!(server.wait_for_emails(1)[0]["body"], "again");
}

#[test]
fn a_crash_during_an_email_does_not_send_it_twice() {
    let (mut alpha, server) = start_host_with_smtp();
    fs::write(server.resolve_path("hold"), "").unwrap();
    let id = alpha.launch_detached(&format!("{ASK_PROC}; ask {{alpha mail}} DELIVER OWNER once"));
    server.wait_for_emails(1);
    alpha.restart();
    assert_mentions(&alpha.assert_success(&["wait", &id]), &["may or may not have been sent"]);
    server.wait_for_emails(1);
}

#[test]
fn email_has_limits_and_says_when_it_is_not_set_up() {
    let [alpha] = start_network(["alpha"]);
    let failure = |script| alpha.assert_failure(&["run", "-e", script]);
    assert_mentions(&failure("agent_email OWNER s b"), &["[email]", "host.toml"]);
    let server = MailServer::start_for_host(&alpha);
    server.configure_host(&alpha, "security = 'none'\nper_hour = 1");
    assert_mentions(&failure("agent_email OWNER s [string repeat x 1048577]"), &["AGENT LIMIT"]);
    alpha.run_script("agent_email OWNER s [string repeat x 5000]");
    assert_mentions(&failure("agent_email OWNER s b"), &["AGENT LIMIT", "per_hour"]);
    assert_eq!(server.wait_for_emails(1)[0]["body"], "x".repeat(5000));
}

#[test]
fn a_password_goes_only_to_a_server_with_a_trusted_certificate() {
    let (alpha, plain) = start_host_with_smtp();
    let failure = || alpha.assert_failure(&["run", "-e", "agent_email OWNER s b"]);
    let login = "login = { user = 'ann', password = 'sesame' }";
    plain.configure_host(&alpha, login);
    assert_mentions(&failure(), &["STARTTLS"]);
    plain.configure_host(&alpha, &format!("{login}\nsecurity = 'none'"));
    assert_mentions(&failure(), &["needs `security`"]);
    assert!(plain.read_inbox().is_empty());

    let server = MailServer::start_secure();
    server.configure_host(&alpha, login);
    assert_mentions(&failure(), &["certificate"]);
    server.configure_host(
        &alpha,
        &format!("{login}\ncertificate = {:?}", server.resolve_path("certificate.pem")),
    );
    assert_eq!(deliver_email(&alpha, "OWNER hello"), "sent");
    server.wait_for_emails(1);
}
