//! `wayfare repo`, with real processes.

use wayfare_test_support::{
    Host, assert_mentions, build_repo_arguments, get_source_path, start_network, wait_until,
};

pub const FUNCTIONAL: &str = "<x:rack> a <http://www.w3.org/2002/07/owl#FunctionalProperty> .";

#[test]
fn nested_groups_agree_while_a_member_sleeps_and_wakes_elsewhere() {
    let [mut alpha, beta] = start_network(["alpha", "beta"]);
    alpha.assert_success(&["admin", "beta"]);
    wait_until("beta is an admin", || beta.run_cli(&["invite"]).status == Some(0));
    let mut gamma = Host::init("gamma", &["--owner", "beta"]);
    gamma.assert_success(&["join", &beta.assert_success(&["invite", "--same-owner"])]);
    gamma.start();
    wait_until("alpha knows gamma", || alpha.run_json(&["hosts"]).len() == 3);
    let top = alpha.run_repo_command("create top --group --trace");
    alpha.write_file("rule.ttl", FUNCTIONAL);
    alpha.run_repo_command("add top rule.ttl");
    for (host, group, person) in [(&alpha, "lab", "ann"), (&beta, "ops", "bob")] {
        host.run_repo_command(&format!("create {group} --group"));
        host.run_repo_command(&format!("create {person} --accept auto --take auto"));
        host.join_group(person, group);
        host.wait_for_decision(
            person,
            &host.run_repo_command(&format!("register {person} top --up 1")),
            "accepted",
        );
        host.wait_for_content(person, "FunctionalProperty");
    }
    beta.run_repo_command("set bob --accept ask");

    // A member that is shut down during the call, and during a crash of the top group, still
    // accepts the change.
    beta.run_repo_command("shutdown bob");
    assert_mentions(
        &beta.assert_failure(&build_repo_arguments("proposals bob")),
        &["shut down", "wakeup bob"],
    );
    alpha.write_file("db1.ttl", "<x:db1> <x:rack> <x:r1> .");
    let change = alpha.run_repo_command("submit ann db1.ttl --up 1");
    wait_until("only bob is awaited", || {
        beta.run_repo_command("proposals ops").contains("waiting for: bob")
    });
    alpha.restart();
    alpha.assert_failure(&build_repo_arguments("wakeup bob"));
    gamma.run_repo_command("wakeup bob");
    let proposal = gamma.wait_for_proposal("bob", "achieve");
    assert_mentions(
        &alpha.assert_failure(&build_repo_arguments(&format!("accept bob {proposal}"))),
        &["another owner"],
    );
    gamma.run_repo_command(&format!("accept bob {proposal}"));
    alpha.wait_for_decision("ann", &change, "accepted");
    gamma.run_repo_command(&format!("accept bob {}", gamma.wait_for_proposal("bob", "tell")));
    gamma.wait_for_content("bob", "<x:r1>");

    alpha.write_file("db2.ttl", "<x:db2> <x:rack> <x:r2> .");
    let change = alpha.run_repo_command("submit ann db2.ttl --up 1");
    gamma.run_repo_command(&format!(
        "reject bob {} wrong rack",
        gamma.wait_for_proposal("bob", "achieve")
    ));
    assert_eq!(alpha.wait_for_decision("ann", &change, "rejected"), "ops: bob: wrong rack");

    // Cat joins the top group itself, and so can challenge there.
    alpha.run_repo_command("create cat");
    gamma.run_repo_command("set bob --accept auto");
    alpha.join_group("cat", "top");
    let change = alpha.run_repo_command("submit ann db2.ttl --up 1");
    alpha.write_file("better.ttl", "<x:db2> <x:rack> <x:r3> .");
    let proposal = alpha.wait_for_proposal("cat", "achieve");
    let counter =
        alpha.run_repo_command(&format!("challenge cat {proposal} better.ttl --retract db2.ttl"));
    alpha.wait_for_decision("ann", &change, "challenged");
    alpha.run_repo_command(&format!("accept cat {}", alpha.wait_for_proposal("cat", "achieve")));
    alpha.wait_for_decision("cat", &counter, "accepted");
    for (host, person) in [(&alpha, "ann"), (&gamma, "bob")] {
        host.wait_for_content(person, "<x:r3>");
        assert_eq!(
            host.run_repo_command(&format!("show {person}")),
            alpha.run_repo_command("show top")
        );
    }
    assert!(!alpha.run_repo_command("show top").contains("<x:r2>"));
    assert_mentions(
        &beta.run_repo_command("history top"),
        &["by ann, through lab", "accepted by: cat, lab, ops"],
    );
    assert_mentions(
        &alpha.assert_success(&["logs", &top]),
        &["-> (ask-all ", "<- (reply :content reject "],
    );
}

#[test]
fn bad_input_is_explained_and_changes_nothing() {
    let [host] = start_network(["alpha"]);
    host.run_repo_command("create Ann");
    let assert_refused = |line, parts: &[&str]| {
        assert_mentions(&host.assert_failure(&build_repo_arguments(line)), parts)
    };
    assert_refused("create ANN", &["ann"]);
    assert_refused("show nobody", &["nobody"]);
    assert_refused("register ann nobody", &["nobody"]);
    assert_refused("delete ann", &["still active"]);
    assert_refused("add ann missing.ttl", &["missing.ttl"]);
    host.write_file("broken.ttl", "<x:a> <x:p> 1 .\n<x:a> no:p 2 .\n");
    assert_refused("add ann broken.ttl", &["broken.ttl: line 2, column 7"]);
    host.write_file("clash.ttl", format!("{FUNCTIONAL} <x:a> <x:rack> <x:r1>, <x:r2> ."));
    assert_refused("add ann clash.ttl", &["<x:r1>", "<x:r2>", "FunctionalProperty"]);
    assert_refused("submit ann clash.ttl", &["no group"]);
    assert_eq!(host.run_repo_command("show ann"), "");

    host.write_file("saved.ttl", "\u{feff}@prefix : <x:> .\r\n\r\n:a :p \"\"\"1\r\n2\"\"\" .\r\n");
    assert_eq!(host.run_repo_command("test ann saved.ttl"), "ADMISSIBLE");
    host.run_repo_command("add ann saved.ttl");
    assert_eq!(host.run_repo_command("show ann"), r#"<x:a> <x:p> "1\n2" ."#);
    host.write_file("export.ttl", host.run_repo_command("show ann --turtle"));
    assert_eq!(host.run_repo_command("test ann export.ttl"), "CONTAINED");

    host.run_repo_command("shutdown ann");
    host.run_repo_command("add ann --retract saved.ttl");
    host.run_repo_command("wakeup ann");
    wait_until("the queued command is carried out", || {
        host.run_repo_command("show ann").is_empty()
    });
    host.run_repo_command("shutdown ann");
    host.run_repo_command("delete ann");
    host.run_repo_command("create ann");
}

#[test]
fn a_repository_is_no_visitor_on_its_owners_other_host() {
    let [alpha] = start_network(["alpha"]);
    let mut beta = Host::init("beta", &["--owner", "alpha"]);
    std::fs::write(beta.home.join("policy.toml"), "[owner.alpha]\nmemory = \"1MiB\"\n").unwrap();
    beta.assert_success(&["join", &alpha.assert_success(&["invite", "--same-owner"])]);
    beta.start();
    let triple = format!("<x:a> <x:p> \"{}\" .", "long ".repeat(500_000));
    alpha.write_file("long.ttl", &triple);
    for command in ["create ann", "add ann long.ttl", "shutdown ann"] {
        alpha.run_repo_command(command);
    }
    beta.run_repo_command("wakeup ann");
    assert!(beta.run_repo_command("show ann") == triple);
}

/// Runs each command of docs/co4.md until it succeeds and prints the documented output.
#[test]
fn the_walk_through_does_what_it_says() {
    let people = ["ann", "bob", "cat"];
    let hosts = start_network(people);
    let manual = std::fs::read_to_string(get_source_path("docs/co4.md")).unwrap();
    let mut command_count = 0;
    for block in manual.split("```").skip(1).step_by(2) {
        if let Some((name, turtle)) =
            block.strip_prefix("turtle\n# ").and_then(|it| it.split_once('\n'))
        {
            hosts.iter().for_each(|host| drop(host.write_file(name, turtle)));
        }
        let mut lines = block.strip_prefix("console\n").unwrap_or_default().lines().peekable();
        while let Some((person, command)) = lines.next().and_then(|it| it.split_once("$ wayfare "))
        {
            let expected =
                std::iter::from_fn(|| lines.next_if(|line| !line.contains("$ wayfare ")));
            let expected = expected.collect::<Vec<_>>().join("\n");
            let host = &hosts[people.iter().position(|name| *name == person).unwrap()];
            let quoted = command.split('"').zip([false, true].into_iter().cycle());
            let words =
                quoted.flat_map(|(part, is_quoted)| part.split(move |c| c == ' ' && !is_quoted));
            let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
            wait_until(&format!("`{command}` prints:\n{expected}"), || {
                let result = host.run_cli(&words);
                result.status == Some(0)
                    && (expected.is_empty() || result.stdout.trim_end() == expected)
            });
            command_count += 1;
        }
    }
    assert_eq!(command_count, manual.matches("$ wayfare ").count());
}
