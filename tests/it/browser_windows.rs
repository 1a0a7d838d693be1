//! Browser tests of agents' windows, in Chromium.

use serde_json::json;
use wayfare_test_support::browser::{Browser, ENTER, TAB};
use wayfare_test_support::{Host, assert_mentions, get_source_path, start_network, wait_until};

const CONTROL: &str = "\u{e009}";
const RIGHT: &str = "\u{e014}";

/// Returns the CSS selector of the widget `path`.
fn build_widget_selector(path: &str) -> String {
    format!("[data-name='{path}']")
}

fn open_windows(browser: &Browser, host: &Host) -> String {
    let console = browser.log_in(host);
    browser.open_url(&format!("{console}/windows"));
    console
}

fn wait_for_focus(browser: &Browser, path: &str) {
    wait_until(&format!("{path} has the focus"), || {
        browser.eval_script("return document.activeElement.dataset.name") == path
    });
}

#[test]
fn a_form_is_filled_in_on_two_hosts() {
    let [alpha, beta, gamma] = start_network(["alpha", "beta", "gamma"]);
    for host in [&beta, &gamma] {
        host.assert_success(&["allow", "alpha", "screen", "--via", "*"]);
    }
    let form = get_source_path("examples/travelling-form.tcl");
    let id =
        alpha.assert_success(&["run", "--detach", &form, "Upgrade on Friday?", "beta", "gamma"]);

    // By keyboard alone.
    let browser = Browser::start();
    open_windows(&browser, &beta);
    wait_for_focus(&browser, ".form.name");
    assert_mentions(&browser.get_text(".whose"), &[&id, "owned by alpha"]);
    browser.type_keys(&format!("Bea{ENTER}"));
    wait_for_focus(&browser, ".messageBox1.buttons.ok");
    browser.type_keys(ENTER);
    wait_for_focus(&browser, ".form.name");
    browser.type_keys(&format!("{TAB} {TAB}After 18:00{ENTER}please{TAB}{TAB}{ENTER}"));
    browser.wait_for_text("#no-windows:not([hidden])", "No agent is showing a window");

    open_windows(&browser, &gamma);
    browser.wait_for_text(&build_widget_selector(".form.notes"), "After 18:00\nplease");
    assert_mentions(&browser.get_text(".whose"), &["by way of beta"]);
    browser.fill_field(&build_widget_selector(".form.name"), "Gus");
    browser.click(&build_widget_selector(".form.answer.maybe"));
    browser.click_text("Send");
    alpha.assert_success(&["wait", &id]);
    let answers = "beta: Bea says yes\ngamma: Gus says maybe\nNotes: After 18:00\nplease";
    assert_eq!(alpha.assert_success(&["logs", &id]), answers);
}

#[test]
fn every_widget_answers_and_markup_stays_text() {
    let [alpha] = start_network(["alpha"]);
    let id =
        alpha.assert_success(&["run", "--detach", &get_source_path("tests/it/tk/gallery.tcl")]);
    let browser = Browser::start();
    let console = open_windows(&browser, &alpha);

    browser.click(&build_widget_selector(".options.backup"));
    browser.click(&build_widget_selector(".options.night"));
    browser.click("option:nth-child(3)");
    browser.click("[data-shape='1']");
    browser.eval_script("document.querySelector('[type=range]').focus()");
    browser.type_keys(&format!("{RIGHT}{TAB}pw"));
    browser.click(&build_widget_selector(".log"));
    browser.type_keys("é!");
    let keys = [("keyDown", CONTROL), ("keyDown", "s"), ("keyUp", "s"), ("keyUp", CONTROL)];
    let keys = keys.map(|(kind, key)| json!({"type": kind, "value": key}));
    let keyboard = json!({"type": "key", "id": "keyboard", "actions": keys});
    browser.send_command("/actions", json!({"actions": [keyboard]})).unwrap();
    browser.click_text("Start");
    browser.click_text("Yes");
    alpha.wait_for_line(&id, "answer yes");
    let expected_log = "backup 1\nwhen night\nhost db1\nbar 1\nbatch 2\n\
                 saved pw {web1: ok\ndb1: disk full\né!} {2.0 3.0}\nanswer yes";
    assert_eq!(alpha.assert_success(&["logs", &id]), expected_log);

    // A second agent puts markup in every widget and tries to take the keyboard focus.
    browser.click(&build_widget_selector(".options.secret"));
    let markup = "<img src=x onerror=alert(1)>";
    let other = alpha.launch_detached(&format!(
        "set m {{{markup}}}; wm title . $m
         pack [labelframe .f -text $m] [label .l -text $m] [button .b -text $m]
         pack [checkbutton .c -text $m] [scale .s -label $m] [entry .e -textvariable m]
         pack [listbox .i] [text .t] [canvas .v]
         .i insert end $m; .t insert end $m red; .t tag configure red -font [list $m]
         .v create text 9 9 -text $m; focus .e"
    ));
    browser.wait_for_text(".showing + .showing .whose", &other);
    let shown =
        browser.eval_script("return document.querySelector('.showing + .showing').textContent");
    assert_eq!(shown.as_str().unwrap().matches(markup).count(), 9);
    assert_eq!(browser.eval_script("return document.querySelectorAll('main img').length"), 0);
    wait_for_focus(&browser, ".options.secret");

    browser.open_url(&format!("{console}/"));
    browser.wait_for_text("nav a[href='/windows']", "2");
    assert_eq!(browser.get_text(".guest"), "");
}
