//! Multi-use invitations, admin commands, and recovery after a disk is lost.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use wayfare_test_support::{
    Host, assert_mentions, create_dial_out_member, start_network, wait_until,
};

#[test]
fn a_token_from_a_laptop_works_at_any_listener_until_it_is_spent_or_revoked() {
    let [mut hub] = start_network(["hub"]);
    let mut laptop = create_dial_out_member("laptop", &hub);
    hub.assert_success(&["admin", "laptop"]);
    laptop.start();
    wait_until("the laptop is an admin", || laptop.get_member("laptop")["admin"] == true);
    let revoked_invitation = laptop.run_json(&["invite", "--uses", "9"]).remove(0);
    laptop.assert_success(&["invite", "--revoke", revoked_invitation["id"].as_str().unwrap()]);
    wait_until("the hub has received the update", || {
        hub.assert_success(&["invitations"]).contains("revoked")
    });
    laptop.stop();
    let token =
        laptop.assert_success(&["invite", "--uses", "2", "--expires", "1h", "--tag", "web"]);

    let [mut one, two, three] = ["one", "two", "three"].map(|name| Host::init(name, &[]));
    assert_mentions(
        &one.assert_failure(&["join", revoked_invitation["token"].as_str().unwrap()]),
        &["been revoked"],
    );
    assert_eq!(one.run_with_input(&["join"], format!("\u{feff}{token}\r\n")).status, Some(0));
    one.start();
    hub.stop();
    assert_mentions(&one.run_with_input(&["join", "-"], &token).stderr, &["already belongs"]);
    assert_mentions(&two.assert_failure(&["join", &token]), &["unreachable", "--at"]);
    let bootstrap_address = one.get_member("one")["address"].as_str().unwrap().to_owned();
    two.assert_success(&["join", &token, "--at", &bootstrap_address]);
    assert_eq!(one.get_member("two")["tags"], json!(["web"]));
    assert_mentions(
        &three.assert_failure(&["join", &token, "--at", &bootstrap_address]),
        &["spent", "2 times"],
    );

    assert_eq!(three.run_with_input(&["join"], "\n").status, Some(2));
    assert_eq!(laptop.run_cli(&["invite", "--uses", "0"]).status, Some(2));
    assert_mentions(
        &laptop.assert_failure(&["invite", "--revoke", "abc"]),
        &["wayfare invitations"],
    );
}

#[test]
fn joining_writes_the_owner_and_only_a_known_administrator_into_the_settings() {
    let mut hub = Host::init("hub", &["--owner", "annette"]);
    hub.start();
    let (desk, token) = (Host::init("desk", &[]), hub.assert_success(&["invite", "--same-owner"]));
    let file = desk.home.join("host.toml");
    fs::write(&file, format!("# mine\n{}", fs::read_to_string(&file).unwrap())).unwrap();
    assert_mentions(
        &desk.assert_failure(&["join", &token, "--admin", "anette"]),
        &["did you mean annette?"],
    );
    assert!(!fs::read_to_string(&file).unwrap().contains("administrators"));
    for _ in 0..2 {
        desk.assert_success(&["join", &token, "--admin", "Annette"]);
    }
    let settings = fs::read_to_string(&file).unwrap();
    assert_mentions(
        &settings,
        &["# mine", "owner = \"annette\"", "administrators = [\"annette\"]"],
    );

    assert_mentions(
        &desk.run_cli(&["allow", "anette", "screen"]).stderr,
        &["did you mean annette?"],
    );
    assert_mentions(&desk.run_cli(&["allow", "hub", "screen"]).stderr, &["its owner, annette"]);
    assert_eq!(desk.run_cli(&["allow", "annette", "screen"]).stderr, "");
}

#[test]
fn hosts_shows_tags_version_last_contact_and_queued_work() {
    let [hub] = start_network(["hub"]);
    let [mut laptop, mut web] = ["laptop", "web"].map(|name| create_dial_out_member(name, &hub));
    laptop.start();
    web.start();
    hub.assert_success(&["tag", "web", "a", "b"]);
    hub.assert_success(&["tag", "web", "--remove", "a", "--add", "c"]);
    assert_mentions(&hub.assert_failure(&["tag", "web", "--remove", "a"]), &["no tag a"]);
    web.stop();
    // Only the hub has ever connected to `web`.
    wait_until("the laptop has received the update", || {
        let web = laptop.get_member("web");
        web["last_contact"].is_string() && web["tags"] == json!(["b", "c"])
    });
    assert_eq!(laptop.get_member("web")["version"], env!("CARGO_PKG_VERSION"));
    let id = laptop.launch_detached("agent_jump web -wait");
    laptop.wait_for_state(&id, "waiting-for-host", "laptop");
    laptop.assert_success(&["allow", "laptop", "screen", "--on", "web"]);
    assert_mentions(
        &laptop.assert_success(&["hosts"]),
        &["1 agent, 1 order", " ago", "admin,names"],
    );
}

#[test]
fn the_name_server_moves_with_its_names_or_without_them_when_it_is_lost() {
    let [mut alpha, mut beta, gamma] = start_network(["alpha", "beta", "gamma"]);
    let echo = "agent_name -global echo; while 1 {agent_send [agent_receive code text] $text}";
    let id = gamma.launch_detached(echo);
    gamma.wait_for_state(&id, "receiving", "gamma");
    let ask = "agent_send echo hello; agent_receive code text; puts $text";
    assert_mentions(&beta.assert_failure(&["name-server", "beta"]), &["only an admin"]);
    gamma.assert_success(&["ans", "shutdown", "echo"]);
    assert_mentions(&alpha.assert_failure(&["name-server", "beta"]), &["ans wakeup echo"]);
    gamma.assert_success(&["ans", "wakeup", "echo"]);
    alpha.assert_success(&["admin", "gamma"]);
    assert_eq!(alpha.assert_success(&["name-server", "beta"]), "beta");
    wait_until("gamma has received the update", || {
        gamma.assert_success(&["name-server"]) == "beta"
    });
    alpha.stop();
    assert_eq!(beta.run_script(ask), "hello");

    beta.stop();
    assert_mentions(&gamma.assert_failure(&["name-server", "gamma"]), &["unreachable", "--force"]);
    gamma.assert_success(&["name-server", "gamma", "--force"]);
    assert!(gamma.run_json(&["ans", "list"]).is_empty());
    beta.start();
    wait_until("the old names are back", || gamma.run_json(&["ans", "list"]).len() == 1);
}

#[test]
fn a_reinstalled_box_takes_its_old_name_and_the_orders_that_waited_for_it() {
    let [alpha] = start_network(["alpha"]);
    let old = Host::init("db1", &["--owner", "dba"]);
    old.assert_success(&[
        "join",
        &alpha.assert_success(&["invite", "--tag", "db"]),
        "--admin",
        "alpha",
    ]);
    alpha.assert_success(&["allow", "alpha", "screen", "--on", "db1"]);
    let mut new = Host::init("db1", &[]);
    new.start();
    assert_mentions(
        &new.assert_failure(&["join", &alpha.assert_success(&["invite"])]),
        &["invite --replace db1"],
    );
    new.assert_success(&[
        "join",
        &alpha.assert_success(&["invite", "--replace", "db1"]),
        "--admin",
        "alpha",
    ]);
    wait_until("the order is applied", || alpha.run_json(&["orders"])[0]["queued"] == 0);
    alpha.run_script("agent_jump db1; require screen");
    assert_eq!(new.run_script("agent_jump alpha; puts $agent(owner)"), "dba");
    assert_eq!(alpha.get_member("db1")["tags"], json!(["db"]));
    assert_mentions(&alpha.assert_failure(&["invite", "--replace", "alpha"]), &["wayfare restore"]);
}

#[test]
fn an_owner_who_has_lost_her_only_host_is_restored_from_a_backup() {
    let [mut alpha] = start_network(["alpha"]);
    let mut beta = Host::init("beta", &[]);
    beta.assert_success(&["join", &alpha.assert_success(&["invite"]), "--admin", "alpha"]);
    beta.start();
    alpha.assert_success(&["backup", "keys"]);
    assert_eq!(alpha.resolve_path("keys").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    alpha.assert_success(&["allow", "alpha", "read", "/usr", "--on", "beta"]);
    let before = alpha.run_script("agent_jump beta; puts $agent(local)");
    alpha.crash();

    let (mut new, backup) =
        (Host::new_uninitialized(), fs::read(alpha.resolve_path("keys")).unwrap());
    assert_mentions(
        &new.run_with_input(&["restore", "-"], &backup[..backup.len() - 1]).stderr,
        &["damaged"],
    );
    assert_mentions(
        &beta.run_with_input(&["restore", "-"], &backup).stderr,
        &["already holds a host"],
    );
    assert_eq!(new.run_with_input(&["restore", "-"], &backup).status, Some(0));
    new.start();
    assert_eq!(new.run_json(&["allow", "alpha", "screen", "--on", "beta"])[0]["state"], "applied");
    assert_ne!(new.run_script("agent_jump beta; require screen; puts $agent(local)"), before);
    Host::init("gamma", &[]).join(&new);
}
