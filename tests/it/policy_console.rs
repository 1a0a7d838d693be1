//! The console, the API and the CLI edit, show and explain exactly the policy that is enforced.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};
use wayfare_test_support::http::ApiClient;
use wayfare_test_support::{Host, assert_mentions, start_network, wait_until};

const DF_POLICY: &str = "[owner.alpha]
exec = ['/usr/bin/df', ['/usr/bin/df', '-h'], ['/usr/bin/df', '-i']]
read = ['/srv', { path = '/srv', via = ['web1'] }]
";

/// Returns each grant in force as `KIND WHAT... VIA...`.
fn list_grants(api: &ApiClient) -> Vec<String> {
    let summarize_grant = |grant: &Value| {
        let lists = ["what", "via"].into_iter().flat_map(|key| grant[key].as_array().unwrap());
        let words = [&grant["kind"]].into_iter().chain(lists).map(|word| word.as_str().unwrap());
        words.collect::<Vec<_>>().join(" ")
    };
    get_outline(api)["grants"].as_array().unwrap().iter().map(summarize_grant).collect()
}

fn get_outline(api: &ApiClient) -> Value {
    api.call_json("GET", "/api/policy", json!({}))
}

/// Returns the text of the policy page without its markup, and without the listing of the file.
fn get_page_text(api: &ApiClient) -> String {
    let page = api.send("GET", "/policy", "").body;
    let markup = page.split("id=\"file\"").next().unwrap();
    markup.split('<').filter_map(|tag| Some(tag.split_once('>')?.1)).collect()
}

/// Returns the path that the Remove button of each row on the policy page calls.
fn get_removal_paths(api: &ApiClient) -> Vec<String> {
    let page = api.send("GET", "/policy", "").body;
    let calls = page.split("data-call=\"DELETE ").skip(1);
    calls.map(|call| call.split('"').next().unwrap().to_owned()).collect()
}

/// Returns the explanation of `request`, which must be the same from the CLI and from the API.
#[track_caller]
fn explain_request(
    host: &Host,
    api: &ApiClient,
    owner: &str,
    request: &[&str],
    via: &[&str],
) -> String {
    let options: Vec<_> = via.iter().flat_map(|name| ["--via", name]).collect();
    let from_cli = host
        .assert_success(&[&["policy", "explain"], &options[..], &["--", owner], request].concat());
    let body = json!({"owner": owner, "kind": request[0], "what": request[1..], "via": via});
    assert_eq!(api.call_json("POST", "/api/policy/explain", body)["message"], from_cli);
    from_cli
}

/// Runs `script` on beta after a tour of `via`, and returns `allowed` or `denied`.
fn get_real_decision(launcher: &Host, via: &[&str], script: &str) -> String {
    let jumps: String = via.iter().map(|name| format!("agent_jump {name} -wait; ")).collect();
    launcher.run_script(&format!(
        "{jumps}try {{agent_jump beta -wait; {script}; puts allowed}} \
         trap {{AGENT DENIED}} {{}} {{puts denied}} trap {{AGENT REFUSED}} {{}} {{puts denied}}"
    ))
}

#[track_caller]
fn assert_starts_with(text: &str, prefix: &str) {
    assert!(text.starts_with(prefix), "expected the prefix {prefix:?} in:\n{text}");
}

#[test]
fn disallow_removes_one_grant_in_the_api_the_cli_and_an_order() {
    let [alpha] = start_network(["alpha"]);
    let mut beta = Host::init("beta", &[]);
    beta.assert_success(&["join", &alpha.assert_success(&["invite"]), "--admin", "alpha"]);
    beta.start();
    wait_until("beta is linked", || alpha.get_member("beta")["link"] == "direct");
    let api = ApiClient::from_host(&beta);
    type Disallow<'a> = &'a dyn Fn(&str, &str);
    let interfaces: [Disallow; 3] = [
        &|kind, what| {
            let body = json!({"owner": "alpha", "kind": kind, "what": [what]});
            api.call_json("POST", "/api/policy/disallow", body);
        },
        &|kind, what| drop(beta.assert_success(&["disallow", "alpha", kind, what])),
        &|kind, what| {
            drop(alpha.assert_success(&["disallow", "alpha", kind, what, "--on", "beta"]))
        },
    ];
    for remove_grant in interfaces {
        beta.set_policy(DF_POLICY);
        remove_grant("exec", "/usr/bin/df");
        remove_grant("read", "/srv");
        let expected = ["exec /usr/bin/df -h", "exec /usr/bin/df -i", "read /srv web1"];
        assert_eq!(list_grants(&api), expected);

        beta.set_policy(DF_POLICY);
        remove_grant("read", "{ path = '/srv', via = ['web1'] }");
        assert_eq!(list_grants(&api)[3..], ["read /srv"]);
    }
}

#[test]
fn a_remove_button_removes_its_row_once_although_the_file_has_changed() {
    let [beta] = start_network(["beta"]);
    let api = ApiClient::from_host(&beta);
    beta.set_policy(DF_POLICY);
    let paths = get_removal_paths(&api);
    assert_eq!(paths.len(), 5);
    beta.set_policy(&DF_POLICY.replace("exec = [", "\nexec = ['/usr/bin/id', "));
    for path in [&paths[0], &paths[4]] {
        api.call_json("DELETE", path, json!({}));
        assert_eq!(api.send("DELETE", path, "").status, 409);
    }
    let expected = ["exec /usr/bin/id", "exec /usr/bin/df -h", "exec /usr/bin/df -i", "read /srv"];
    assert_eq!(list_grants(&api), expected);
}

#[test]
fn approving_always_does_not_extend_a_grant_that_has_other_terms() {
    let [alpha, beta, _gamma] = start_network(["alpha", "beta", "gamma"]);
    beta.set_policy(
        "[owner.alpha]\nexec = [{ program = ['/usr/bin/echo', 'hi'], confine = false }]\n\
         ask = { exec = [{ program = '*', via = ['gamma'] }] }\n",
    );
    let id = alpha.launch_detached("agent_jump gamma -wait; agent_jump beta -wait; exec echo hi");
    alpha.wait_for_state(&id, "waiting-for-approval", "beta");
    beta.assert_success(&["approve", "1", "--always"]);
    let explain = ["policy", "explain", "alpha", "exec", "echo", "hi"];
    assert_mentions(
        &beta.assert_success(&[&explain[..], &["--via", "gamma"]].concat()),
        &["hi, confined"],
    );
    assert_mentions(&beta.assert_success(&explain), &["hi, unconfined"]);
}

#[test]
fn the_displayed_entry_rules_are_the_enforced_ones() {
    let [ann, beta, bob] = start_network(["ann", "beta", "bob"]);
    let api = ApiClient::from_host(&beta);
    let may_enter = |launcher| get_real_decision(launcher, &[], "list") == "allowed";
    for (command, owner) in [("refuse", "ann"), ("admit", "ann"), ("refuse", "*")] {
        api.call_json("POST", &format!("/api/policy/{command}"), json!({"owner": owner}));
    }
    assert_eq!([may_enter(&ann), may_enter(&bob)], [true, false]);
    assert_mentions(&get_page_text(&api), &["Every owner except ann, beta is refused"]);
    assert_mentions(
        &beta.assert_success(&["refuse", "*"]),
        &["every owner except ann, beta are refused"],
    );

    let settings = ["", "enter = true", "enter = false"];
    for (for_ann, for_any) in settings.iter().flat_map(|it| settings.map(|other| (it, other))) {
        beta.set_policy(&format!(
            "[owner.Ann]\n{for_ann}\n[owner.'*']\nscreen = true\n{for_any}\n"
        ));
        let outline = get_outline(&api);
        let is_listed = |key: &str, owner| outline[key].as_array().unwrap().contains(&json!(owner));
        for (owner, launcher, via) in
            [("ann", &ann, "ann"), ("bob", &bob, "bob"), ("beta", &beta, "bob")]
        {
            let expected = get_real_decision(launcher, &[via], "list") == "allowed";
            let is_refused = is_listed("refused", owner)
                || is_listed("refused", "*") && !is_listed("admitted", owner);
            assert_eq!(!is_refused, expected, "{owner}: {outline}");
            let explanation = explain_request(&beta, &api, owner, &["screen"], &[]);
            assert_starts_with(&explanation, if expected { "allowed" } else { "denied" });
        }
    }
}

#[test]
fn the_policy_in_force_is_displayed_and_explained_while_the_file_is_invalid() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    let api = ApiClient::from_host(&beta);
    for invalid in [&b"[owner.alpha]\nraed = ['/usr']\n"[..], b"# caf\xe9\n"] {
        beta.set_policy("[owner.alpha]\nscreen = true\nread = ['/usr']\n");
        assert_eq!(get_real_decision(&alpha, &[], "require read /usr"), "allowed");
        // No agent makes the host read the file between these edits and the invalid one.
        beta.assert_success(&["refuse", "bob"]);
        beta.assert_success(&["disallow", "alpha", "read", "/usr"]);
        fs::write(beta.home.join("policy.toml"), invalid).unwrap();

        assert_eq!(get_real_decision(&alpha, &[], "require read /usr"), "denied");
        assert_eq!(list_grants(&api), ["screen"]);
        assert_mentions(&get_page_text(&api), &["bob is refused", "last valid policy"]);
        let explanation = explain_request(&beta, &api, "alpha", &["screen"], &[]);
        assert_starts_with(&explanation, "allowed");
        assert_mentions(&explanation, &["the previous policy stays in force"]);
    }
}

#[test]
fn the_page_shows_program_terms_and_manager_scripts() {
    let [beta] = start_network(["beta"]);
    let api = ApiClient::from_host(&beta);
    beta.set_policy("[owner.ann.ask]\nexec = [{ program = '/usr/bin/id', confine = false }]\n");
    assert_mentions(&get_page_text(&api), &["/usr/bin/id (any arguments, confine = false)"]);
    fs::write(beta.home.join("open.tcl"), "return grant").unwrap();
    beta.set_policy("[managers]\nfiles = 'open.tcl'\n");
    let page_text = get_page_text(&api);
    assert_mentions(&page_text, &["The files manager is the script open.tcl"]);
    assert!(!page_text.contains("Nothing is granted"), "{page_text}");
}

#[test]
fn explain_uses_the_tags_and_owners_of_the_hosts_on_the_route() {
    let [alpha, mut beta, _db1, _web1] = start_network(["alpha", "beta", "db1", "web1"]);
    let api = ApiClient::from_host(&beta);
    alpha.assert_success(&["tag", "db1", "db"]);
    wait_until("beta knows the tag", || beta.get_member("db1")["tags"] == json!(["db"]));
    beta.set_policy("[owner.alpha]\nscreen = { via = ['tag:db'] }\n");
    let cases = [
        ("db1", "allowed"),
        ("DB1", "allowed"),
        ("alpha", "allowed"),
        ("beta", "allowed"),
        ("web1", "denied"),
    ];
    let explanations = cases.map(|(via, expected)| {
        assert_eq!(get_real_decision(&alpha, &[via], "require screen"), expected);
        let explanation = explain_request(&beta, &api, "Alpha", &["screen"], &[via]);
        assert_starts_with(&explanation, expected);
        explanation
    });
    for (via, expected) in [("web1:db", "allowed"), ("tag:db", "allowed"), ("*", "denied")] {
        assert_starts_with(&explain_request(&beta, &api, "alpha", &["screen"], &[via]), expected);
    }
    let misspelled = explain_request(&beta, &api, "alpha", &["screen"], &["db2"]);
    assert_mentions(&misspelled, &["denied", "no host named db2"]);

    beta.stop();
    for ((via, _), expected) in cases.iter().zip(explanations) {
        assert_eq!(
            beta.assert_success(&["policy", "explain", "alpha", "screen", "--via", via]),
            expected
        );
    }
}

#[test]
fn explain_resolves_paths_as_the_access_controller_does() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    let api = ApiClient::from_host(&beta);
    let root = beta.resolve_path("").canonicalize().unwrap().display().to_string();
    for directory in ["public/inner", "private"] {
        fs::create_dir_all(beta.resolve_path(directory)).unwrap();
    }
    for file in ["public/file", "public/a*b", "private/file"] {
        beta.write_file(file, "");
    }
    symlink("../private/file", beta.resolve_path("public/outward")).unwrap();
    symlink("../public/file", beta.resolve_path("private/inward")).unwrap();
    beta.set_policy(&format!(
        "[owner.alpha]\nread = ['{root}/public', '{root}/home', '/proc', '/dev']\nexec = [['/usr/bin/echo', '*']]"
    ));
    for (path, expected) in [
        ("ROOT/public//./file", "allowed"),
        ("ROOT/public/inner/../file", "allowed"),
        ("ROOT/public/a*b", "allowed"),
        ("ROOT/private/../public/file", "denied"),
        ("ROOT/public/outward", "denied"),
        ("ROOT/private/inward", "denied"),
        ("ROOT/home/host.toml", "denied"),
        ("/proc/self/environ", "denied"),
        ("/dev/zero", "denied"),
        ("/dev/null", "allowed"),
    ] {
        let path = path.replace("ROOT", &root);
        let real_decision = get_real_decision(&alpha, &[], &format!("close [open {{{path}}}]"));
        assert_eq!(real_decision, expected, "{path}");
        assert_starts_with(&explain_request(&beta, &api, "alpha", &["read", &path], &[]), expected);
    }
    for (command, expected) in
        [("echo hi", "allowed"), ("/usr/absent/../bin/echo hi", "allowed"), ("echo -n", "denied")]
    {
        assert_eq!(get_real_decision(&alpha, &[], &format!("exec {command}")), expected);
        assert_starts_with(
            &explain_request(&beta, &api, "alpha", &["exec", command], &[]),
            expected,
        );
    }
    assert_starts_with(
        &beta.assert_success(&["policy", "explain", "alpha", "read", "public/file"]),
        "allowed",
    );
}

#[test]
fn explain_runs_manager_scripts_and_has_no_other_effect() {
    let mut beta = Host::init("beta", &[]);
    let file = beta.write_file("file", "content");
    let script = "lassign $argv owner id route policy kind what
        if {$kind eq {read}} {return grant}
        if {$what eq {/tmp/asked}} {return ask}
        return {deny under maintenance}";
    fs::write(beta.home.join("files.tcl"), script).unwrap();
    beta.set_policy(&format!(
        "[managers]\nfiles = 'files.tcl'\n[owner.ann]\nwrite = ['{file}']\nask = {{ exec = ['*'] }}"
    ));
    let assert_explanations = |host: &Host| {
        for (kind, what, expected) in [
            ("read", file.as_str(), "allowed: by the files manager"),
            ("write", file.as_str(), "denied: the files manager of beta"),
            ("write", "/tmp/asked", "put to the host's owner: by the files manager"),
            ("exec", "id", "put to the host's owner: ann may ask to exec"),
        ] {
            assert_starts_with(
                &host.assert_success(&["policy", "explain", "ann", kind, what]),
                expected,
            );
        }
    };
    assert_explanations(&beta);
    assert!(!beta.home.join("store.db").exists());
    beta.start();
    assert_explanations(&beta);
    assert!(beta.run_json(&["audit"]).is_empty() && beta.run_json(&["approvals"]).is_empty());
    beta.stop();
    assert_explanations(&beta);

    beta.set_policy(&format!("[owner.ann]\nwrite = ['{file}']"));
    assert_starts_with(
        &beta.assert_success(&["policy", "explain", "ann", "write", &file]),
        "allowed",
    );
    assert_eq!(fs::read_to_string(file).unwrap(), "content");
}

#[test]
fn files_with_a_bom_crlf_or_upper_case_names_behave_as_clean_ones() {
    let mut beta = Host::init("beta", &[]);
    let convert_text = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let config = convert_text("name = 'Beta'\nowner = 'BETA'\nlisten = 'LocalHost:0'\n");
    fs::write(beta.home.join("host.toml"), config).unwrap();
    beta.start();
    let api = ApiClient::from_host(&beta);
    for text in ["", "\n", "# comment\n", "[owner.ANN] # comment\nread = [\n  '/old',\n]\n"] {
        beta.set_policy(&convert_text(text));
        beta.assert_success(&["allow", "Ann", "READ", "/srv", "--via", "Web1"]);
        assert_mentions(&beta.assert_success(&["refuse", "*"]), &["except beta"]);
        assert_eq!(list_grants(&api).last().unwrap(), "read /srv web1");
        beta.assert_success(&["disallow", "ann", "read", "/srv/"]);
        assert_eq!(list_grants(&api).len(), text.matches("/old").count());
        let saved = fs::read_to_string(beta.home.join("policy.toml")).unwrap();
        assert_eq!(saved.matches("# comment\r\n").count(), text.matches('#').count(), "{saved:?}");
    }
}
