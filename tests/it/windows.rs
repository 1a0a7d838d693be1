//! Tk for agents, tested through the console's API.

use std::process::{Command, Stdio};

use serde_json::{Value, json};
use wayfare_test_support::http::ApiClient;
use wayfare_test_support::{
    Host, assert_mentions, get_source_path, start_network, wait_for_output, wait_until,
};

const FORM: &str = "
    package require Tk
    pack [entry .name -textvariable name] [button .go -text Go -command {set go 1}]";

/// Waits for the first agent's window set, and returns it.
fn wait_for_windows(api: &ApiClient) -> Value {
    wait_for_matching_windows(api, |_| true)
}

fn wait_for_matching_windows(api: &ApiClient, condition: impl Fn(&Value) -> bool) -> Value {
    let mut found = Value::Null;
    wait_until("the window is as expected", || {
        found = api.call_json("GET", "/api/windows", Value::Null)["showings"][0].clone();
        !found.is_null() && condition(&found)
    });
    found
}

fn wait_for_no_windows(api: &ApiClient) {
    wait_until("no window is shown", || {
        api.call_json("GET", "/api/windows", Value::Null)["showings"] == json!([])
    });
}

fn find_widget<'a>(window_set: &'a Value, name: &str) -> &'a Value {
    let windows = window_set["windows"].as_array().unwrap().iter();
    let mut widgets = windows.flat_map(|window| window["widgets"].as_array().unwrap());
    widgets.find(|widget| widget["name"] == name).unwrap_or(&Value::Null)
}

fn get_entry_text(window_set: &Value) -> &Value {
    &find_widget(window_set, ".name")["content"]["entry"]["text"]
}

fn build_edit_input(text: &str) -> Value {
    json!({"edit": {"text": text, "cursor": [0, 0]}})
}

/// Sends `acts` in one request, and returns the HTTP status.
fn send_inputs(api: &ApiClient, window_set: &Value, acts: &[(&str, Value)]) -> u16 {
    let input = |(name, act): &(&str, Value)| json!({"widget": find_widget(window_set, name)["id"], "act": act});
    let body = json!({"inputs": acts.iter().map(input).collect::<Vec<_>>()});
    api.send("POST", &format!("/api/windows/{}", window_set["serial"]), &body.to_string()).status
}

#[test]
fn widgets_answer_as_they_do_in_wish() {
    let script = get_source_path("tests/it/tk/widgets.tcl");
    let mut wish = Command::new("xvfb-run");
    wish.args(["-a", "wish8.6", &script]).env("LC_ALL", "C.UTF-8").stdout(Stdio::piped());
    let expected = wait_for_output(wish.spawn().expect("scripts/test installs xvfb-run")).stdout;
    assert_mentions(&expected, &["tkwait window .l =>"]);
    let [alpha] = start_network(["alpha"]);
    let got = alpha.run_cli(&["run", &script]);
    expected.lines().zip(got.stdout.lines()).for_each(|(wish, ours)| assert_eq!(ours, wish));
    assert_eq!(got.stdout, expected, "{}", got.stderr);
}

#[test]
fn what_is_not_supported_is_named() {
    let cases = [
        ("ttk::treeview .t", "\"ttk::treeview\""),
        ("menu .m", "\"menu\""),
        ("label .l -image logo", "the option \"-image\""),
        ("canvas .c; .c create window 0 0", "a canvas item of the type \"window\""),
        ("text .x; .x image create end", "\".x image\""),
        (".x tag configure t -elide 1", "the tag option \"-elide\""),
        ("wm overrideredirect . 1", "\"wm overrideredirect\""),
        ("bind . <Configure> x", "the event \"<Configure>\""),
    ];
    let tries = cases.map(|(script, _)| format!("catch {{{script}}} m; puts \"$errorCode: $m\"\n"));
    let expected =
        cases.map(|it| format!("TK UNSUPPORTED: {} is not supported in an agent's window", it.1));
    assert_eq!(
        Host::new_uninitialized().run_script(&format!("package require Tk\n{}", tries.concat())),
        expected.join("\n")
    );
}

#[test]
fn a_window_needs_a_host_and_loading_tk_does_not() {
    let without_home = Host::new_uninitialized();
    let sandboxed = "[interp create -safe] eval {package require Tk}";
    assert_mentions(
        &without_home.assert_failure(&["run", "-e", sandboxed]),
        &["not for safe interpreters"],
    );
    assert_eq!(without_home.run_script("puts [package require Tk]; update"), "8.6.13");
    assert_mentions(
        &without_home.assert_failure(&["run", "-e", FORM]),
        &["windows are shown in a host's console"],
    );
}

#[test]
fn what_was_typed_survives_a_crash_and_a_stop() {
    let [mut alpha] = start_network(["alpha"]);
    let id = alpha.launch_detached(&format!("{FORM}; vwait go; puts $name"));
    let api = ApiClient::from_host(&alpha);
    let before = wait_for_windows(&api);
    send_inputs(&api, &before, &[(".name", build_edit_input("Zoë [exit]"))]);
    wait_for_matching_windows(&api, |it| get_entry_text(it) == "Zoë [exit]");
    alpha.sync_store();
    alpha.restart();

    let api = ApiClient::from_host(&alpha);
    assert_eq!(get_entry_text(&wait_for_windows(&api)), "Zoë [exit]");
    assert_eq!(send_inputs(&api, &before, &[(".go", json!("invoke"))]), 410);
    alpha.stop();
    alpha.start();

    let api = ApiClient::from_host(&alpha);
    send_inputs(&api, &wait_for_windows(&api), &[(".go", json!("invoke"))]);
    alpha.wait_for_line(&id, "Zoë [exit]");
    wait_for_no_windows(&api);
}

#[test]
fn typing_travels_but_a_second_click_does_not() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    beta.assert_success(&["allow", "alpha", "screen"]);
    let id =
        alpha.launch_detached(&format!("{FORM}; vwait go; agent_jump beta; vwait go; puts $name"));
    let (here, there) = (ApiClient::from_host(&alpha), ApiClient::from_host(&beta));
    let press = (".go", json!("invoke"));
    send_inputs(
        &here,
        &wait_for_windows(&here),
        &[press.clone(), press.clone(), (".name", build_edit_input("late"))],
    );

    let arrived = wait_for_windows(&there);
    assert_eq!(get_entry_text(&arrived), "late");
    assert_eq!([&arrived["agent"], &arrived["owner"]], [&id, "alpha"]);
    wait_for_no_windows(&here);
    send_inputs(&there, &arrived, &[(".name", build_edit_input("at beta")), press]);
    alpha.wait_for_line(&id, "at beta");
}

#[test]
fn the_screen_permission_can_be_granted_and_revoked() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    let (script, api) = (format!("{FORM}; agent_jump beta; vwait go"), ApiClient::from_host(&beta));
    let denial = ["AGENT DENIED", "wayfare allow alpha screen"];
    assert_mentions(&alpha.assert_failure(&["run", "-e", &script]), &denial);
    wait_for_no_windows(&api);

    beta.assert_success(&["allow", "alpha", "screen"]);
    let id = alpha.launch_detached(&script);
    wait_for_windows(&api);
    beta.assert_success(&["disallow", "alpha", "screen"]);
    wait_for_no_windows(&api);
    assert_mentions(&alpha.assert_failure(&["wait", &id]), &denial);
}

#[test]
fn input_is_checked_against_the_widgets_as_they_are() {
    let [alpha] = start_network(["alpha"]);
    let id = alpha.launch_detached(
        "pack [entry .fixed -state readonly] [button .off -state disabled -command {puts off}]
         pack [entry .name -show * -textvariable name] [button .behind -command {puts behind}]
         pack [entry .digits -validate key -vcmd {string is digit %P}]
         pack [button .ask -command {
             puts [list [tk_messageBox -type yesno] [.fixed get] [.digits get] $name]
         }]",
    );
    let (api, press) = (ApiClient::from_host(&alpha), json!("invoke"));
    let main = wait_for_windows(&api);
    assert_eq!(send_inputs(&api, &main, &[(".name", build_edit_input(&"x".repeat(2 << 20)))]), 413);
    assert_eq!(send_inputs(&api, &main, &[(".name", json!("explode"))]), 400);
    let acts = [
        (".fixed", build_edit_input("forced")),
        (".off", press.clone()),
        (".digits", build_edit_input("12")),
        (".name", build_edit_input("hunter2")),
        (".digits", build_edit_input("12 [exit]")),
        (".name", press.clone()),
        (".ask", press.clone()),
        (".behind", press),
    ];
    assert_eq!(send_inputs(&api, &main, &acts), 200);
    let asking = wait_for_matching_windows(&api, |it| it["windows"][1]["is_modal"] == true);
    assert_eq!(get_entry_text(&asking), "*******");
    send_inputs(&api, &asking, &[(".messageBox1", json!("close"))]);
    alpha.wait_for_line(&id, "no {} 12 hunter2");

    // The script has ended, but the agent lives until its window is closed.
    send_inputs(&api, &main, &[(".", json!("close"))]);
    alpha.assert_success(&["wait", &id]);
    assert_eq!(alpha.assert_success(&["logs", &id]), "no {} 12 hunter2");
}

#[test]
fn a_dialog_travels_from_inside_a_command_and_bindings_follow_changes() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    beta.assert_success(&["allow", "alpha", "screen"]);
    let id = alpha.launch_detached(
        "pack [button .go -command {
             bind .go <1> {puts hit}; wm title . Moved
             after 0 {agent_jump beta}
             set ::answer [tk_messageBox -type okcancel]
         }]
         vwait answer; set answer",
    );
    let (here, there) = (ApiClient::from_host(&alpha), ApiClient::from_host(&beta));
    send_inputs(&here, &wait_for_windows(&here), &[(".go", json!("invoke"))]);
    let asking = wait_for_windows(&there);
    assert_eq!(asking["windows"][0]["title"], "Moved");
    assert_eq!(find_widget(&asking, ".go")["wants"], json!(["press"]));
    send_inputs(&there, &asking, &[(".messageBox1.buttons.ok", json!("invoke"))]);
    assert_eq!(alpha.assert_success(&["wait", &id]), "ok");
}

#[test]
fn too_much_to_draw_is_refused() {
    let [alpha] = start_network(["alpha"]);
    let nest = |depth| format!("time {{pack [frame [append path .f]]}} {depth}; update; destroy .");
    alpha.run_script(&nest(32));
    let refusal = alpha.assert_failure(&["run", "-e", &nest(33)]);
    assert_mentions(&refusal, &["AGENT LIMIT", "at most 32 frames within each other"]);
    let huge = "pack [label .l -text [string repeat x 5000000]]; update";
    assert_mentions(&alpha.assert_failure(&["run", "-e", huge]), &["AGENT LIMIT", "bytes of text"]);
}
