//! The JSON API and the metrics, accessed with a token.

use serde_json::json;
use wayfare_test_support::http::ApiClient;
use wayfare_test_support::{assert_mentions, start_network, wait_until};

#[test]
fn an_agent_is_launched_followed_and_answered_as_on_the_command_line() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    let api = ApiClient::from_host(&alpha);
    let script = "agent_jump beta\r\nputs é$argv\r\nagent_receive code text\r\nlist $code $text";
    let agent = api.launch_agent(json!({"script": script, "args": ["x"], "hops": 5}));
    let id = agent.strip_prefix("/api/agents/").unwrap();
    let output = api.get_json(&format!("{agent}/output?wait=true"));
    assert_eq!(output["output"], json!([{"id": id, "stream": "stdout", "text": "éx\n"}]));
    alpha.wait_for_state(id, "receiving", "beta");
    assert_eq!(api.get_json(&format!("{agent}/route")), json!(alpha.run_json(&["trace", id])));
    assert_eq!(api.get_json(&format!("{agent}/stack")), json!(alpha.run_json(&["inspect", id])));
    let hops = json!({"resource": "hops", "used": 1, "limit": 5});
    assert_eq!(api.get_json(&format!("{agent}/budgets"))["budgets"][0], hops);

    let at_beta = ApiClient::from_host(&beta);
    assert_eq!(at_beta.get_json("/api/agents")["agents"], json!(beta.run_json(&["ps"])));
    assert_eq!(at_beta.get_json(&format!("{agent}/budgets"))["hosts"], json!(["alpha", "beta"]));
    at_beta.assert_rejected(&format!("GET {agent}/stack"), "", 409, "alpha");
    let metrics = at_beta.send("GET", "/metrics", "").body;
    assert_mentions(
        &metrics,
        &[
            "# TYPE wayfare_agents gauge\n",
            "\nwayfare_agents{state=\"receiving\"} 1\n",
            "\nwayfare_visitors 1\n",
            "\nwayfare_members{link=\"direct\"} 1\n",
            "\nwayfare_audit_events_total{owner=\"alpha\",event=\"arrived\"} 1\n",
        ],
    );

    api.call_json("POST", &format!("{agent}/mail"), json!({"text": "bye", "code": 7}));
    let ended = api.get_json(&format!("{agent}?wait=true"));
    assert_eq!((&ended["result"], &ended), (&json!("7 bye"), &alpha.run_json(&["status", id])[0]));
    let rest = api.get_json(&format!("{agent}/output?after={}", output["after"]));
    assert_eq!((&rest["output"], &rest["ended"]), (&json!([]), &json!(true)));
}

#[test]
fn a_job_has_rows_and_is_retried_after_a_grant() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    let (api, at_beta) = (ApiClient::from_host(&alpha), ApiClient::from_host(&beta));
    let job = api.launch_agent(json!({"script": "exec echo hi", "on": ["all"], "parallel": 1}));
    api.get_json(&format!("{job}?wait=true"));
    let rows = api.get_json(&format!("{job}/rows"));
    assert_eq!([&rows[0]["result"], &rows[1]["state"]], ["hi", "failed"]);
    assert_mentions(&api.send("GET", &job.replace("api/agents", "agent"), "").body, &["Retry"]);

    let grant = json!({"owner": "alpha", "kind": "exec", "what": ["echo hi"]});
    at_beta.call_json("POST", "/api/policy/allow", grant.clone());
    let explained = at_beta.call_json("POST", "/api/policy/explain", grant);
    assert_mentions(explained["message"].as_str().unwrap(), &["allowed"]);
    assert_eq!(
        at_beta.get_json("/api/policy")["grants"][0]["what"],
        json!(["/usr/bin/echo", "hi"])
    );
    let again = api.call_json("POST", &format!("{job}/retry"), json!({}));
    alpha.assert_success(&["wait", again["id"].as_str().unwrap()]);
    assert_eq!(at_beta.get_json("/api/audit?owner=alpha"), json!(beta.run_json(&["audit"])));
}

#[test]
fn agents_are_listed_a_page_at_a_time() {
    let [host] = start_network(["alpha"]);
    let api = ApiClient::from_host(&host);
    let parent = host.launch_detached(
        "for {set n 0} {$n < 60} {incr n} {agent_submit alpha {agent_receive code text}}
         string repeat é 5000",
    );
    host.assert_success(&["wait", &parent]);
    let ids = |query: &str| {
        let page = api.get_json(&format!("/api/agents?{query}"));
        let ids = page["agents"].as_array().unwrap().iter().map(|it| it["id"].as_str().unwrap());
        format!("{}: {}", page["total"], ids.collect::<Vec<_>>().join(" "))
    };
    assert_eq!(ids("limit=2&q=&host="), "60: alpha/61 alpha/60");
    assert_eq!(ids("state=all&offset=59"), "61: alpha/2 alpha/1");
    assert_eq!(ids("q=A/6&parent=alpha/1"), "3: alpha/61 alpha/60 alpha/6");
    assert_eq!(ids("host=beta"), "0: ");
    assert_eq!(
        api.get_json("/api/agents?state=done")["agents"][0]["result"],
        "é".repeat(100) + "..."
    );
    let page = api.send("GET", "/agents", "").body;
    assert_eq!(page.matches("<tr id=").count(), 50);
    assert_mentions(&page, &["1–50 of 60", "offset=50"]);
    assert_eq!(api.send("GET", &format!("/agents?offset={}", usize::MAX), "").status, 200);
}

#[test]
fn the_name_server_registers_lists_keeps_files_and_mail_and_unregisters() {
    let [_server, host] = start_network(["server", "alpha"]);
    let api = ApiClient::from_host(&host);
    let diary = json!({"name": "Diary", "script": "while 1 {agent_receive code text; puts $text}"});
    let id = api.call_json("POST", "/api/names", diary.clone())["id"].clone();
    api.assert_rejected("POST /api/names", &diary.to_string(), 409, "is taken");
    assert_eq!(api.get_json("/api/names"), json!(host.run_json(&["ans", "list"])));
    assert_eq!(api.get_json("/api/names/diary")["agent"], id);
    api.assert_rejected("GET /api/repos/diary", "", 404, "not a repository");
    api.assert_rejected("DELETE /api/names/diary", "", 409, "still active");
    api.assert_rejected("PUT /api/names/diary/files/url", "x", 405, "keeps `url` itself");

    let file = |method, path: &str, body| {
        let reply = api.send(method, &format!("/api/names/{path}"), body);
        assert_eq!(reply.status, 200, "{reply:?}");
        reply.body
    };
    file("DELETE", "diary/files/active", "");
    assert_eq!(file("GET", "diary/files/active", ""), "false\n");
    api.call_json("POST", "/api/names/diary/mail", json!({"text": "hello"}));
    wait_until("the mail is kept", || file("GET", "diary/files/mbox", "").contains("hello"));
    file("PUT", "diary/files/active", "true\r\n");
    host.wait_for_line(id.as_str().unwrap(), "hello");
    file("DELETE", "diary/files/active", "");
    file("DELETE", "diary", "");
    api.assert_rejected("GET /api/names/diary", "", 404, "no agent has");

    api.call_json("POST", "/api/names", json!({"name": "ann", "kind": "person"}));
    file("PUT", "ann/files/knowledge", "<x:a> <x:p> <x:1>, <x:2> .");
    file("PUT", "ann/files/knowledge", "<x:a> <x:p> <x:2> .");
    assert_eq!(file("GET", "ann/files/knowledge", ""), "<x:a> <x:p> <x:2> .\n");
    file("DELETE", "ann/files/knowledge", "");
    assert_eq!(host.assert_success(&["repo", "show", "ann"]), "");
}

#[test]
fn groups_nest_and_repository_queries_leak_no_agents() {
    let [host] = start_network(["alpha"]);
    let api = ApiClient::from_host(&host);
    for (name, kind) in [("top", "group"), ("lab", "group"), ("ann", "person")] {
        api.call_json("POST", "/api/names", json!({"name": name, "kind": kind}));
    }
    let order = |verb: &str, parameters| {
        api.call_json("POST", &format!("/api/repos/ann/{verb}"), parameters)
    };
    let submit_and_wait = |verb, parameters| {
        let id = order(verb, parameters)["id"].clone();
        wait_until("it is accepted", || {
            let rows = api.get_json("/api/repos/ann/initiatives");
            rows.as_array().unwrap().iter().any(|it| it["id"] == id && it["status"] == "accepted")
        });
    };
    order("set", json!({"accepts_all": true, "takes_all": true}));
    submit_and_wait("register", json!({"group": "lab"}));
    submit_and_wait("register", json!({"group": "top", "up": 1}));
    let change = json!({"assert": "<x:a> <x:p> 1 ."});
    assert_eq!(order("evaluate", change.clone())["status"], "ADMISSIBLE");
    submit_and_wait("submit", change.clone());
    wait_until("ann has it", || order("test", change.clone())["status"] == "CONTAINED");
    assert_eq!(
        api.get_json("/api/repos/lab/history"),
        json!(host.run_json(&["repo", "history", "lab"]))
    );
    assert_eq!(
        api.send("GET", "/api/repos/ann/content.ttl", "").body,
        host.assert_success(&["repo", "show", "ann", "--turtle"]) + "\n"
    );
    assert_mentions(
        &api.send("GET", "/repos/top/members", "").body,
        &["/repos/lab\"", "/repos/ann\""],
    );
    submit_and_wait("leave", json!({}));
    assert_eq!(api.get_json("/api/repos/lab/members"), json!([]));
    assert_eq!(api.get_json("/api/agents?state=all")["total"], 3);

    host.assert_success(&["repo", "shutdown", "ann"]);
    assert_eq!(order("add", json!({"assert": "<x:b> <x:p> 2 ."}))["queued"], true);
    api.assert_rejected("GET /api/repos/ann/log", "", 409, "shut down");
}

#[test]
fn an_invalid_request_is_reported_and_changes_nothing() {
    let [host] = start_network(["alpha"]);
    let api = ApiClient::from_host(&host);
    host.assert_success(&["repo", "create", "ann"]);
    for (call, body, status, reason) in [
        ("GET /api/nothing", "", 404, "nothing at this address"),
        ("DELETE /api/agents", "", 405, "other methods"),
        ("GET /api/agents/alpha/99", "", 404, "knows no agent"),
        ("GET /api/agents/alpha/x", "", 404, "number"),
        ("GET /api/agents?state=happy", "", 400, "not a state"),
        ("GET /api/agents?limit=5000", "", 400, "1000 at most"),
        ("POST /api/agents", "", 400, "no script"),
        ("POST /api/agents", "{", 400, "line 1"),
        ("POST /api/agents", "[".repeat(100_000).as_str(), 400, "in the request"),
        ("POST /api/agents", r#"{"script": "x", "hosts": []}"#, 400, "unknown field `hosts`"),
        ("POST /api/agents", r#"{"script": "x", "expires": "soon"}"#, 400, "not a time"),
        ("POST /api/agents", r#"{"script": "x", "parallel": 2}"#, 400, "need hosts"),
        ("POST /api/agents", r#"{"script": "x", "on": ["alpah"]}"#, 409, "alpha"),
        ("POST /api/agents", r#"{"script": "x", "allow": ["read:logs"]}"#, 400, "logs"),
        ("POST /api/approvals/1/approve", "", 409, "not waiting"),
        (
            "POST /api/policy/allow",
            r#"{"owner": "*", "kind": "read", "what": ["."]}"#,
            400,
            "start with /",
        ),
        ("POST /api/repos/ann/accept", "", 400, "needs `id`"),
        ("POST /api/repos/ann/add", r#"{"assert": "<x:a> ."}"#, 400, "line 1"),
        ("POST /api/repos/anne/leave", "", 404, "did you mean ann"),
    ] {
        api.assert_rejected(call, body, status, reason);
    }
    api.assert_rejected("POST /api/agents", &" ".repeat((16 << 20) + 1), 413, "16 MiB");
    assert_eq!(api.get_json("/api/agents?state=all")["total"], 1);
    assert_eq!(api.get_json("/api/policy")["grants"], json!([]));
}
