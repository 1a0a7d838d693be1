//! Browser tests of the console's pages.

use wayfare_test_support::browser::{Browser, ENTER};
use wayfare_test_support::{Host, assert_mentions, start_network, wait_until};

const ASK_POLICY: &str = "[owner.alpha]\nask = { exec = ['*'] }\n";
const MARKUP: &str = "<img src=x onerror=alert(1)></pre></td><b>bold</b>";

/// Waits until repository `name` has a new proposal, and accepts it.
fn accept_next_proposal(host: &Host, name: &str) {
    let mut proposal = None;
    wait_until(&format!("{name} is asked"), || {
        proposal = host
            .run_json(&["repo", "proposals", name])
            .into_iter()
            .find(|it| it["status"] == "new");
        proposal.is_some()
    });
    host.assert_success(&["repo", "accept", name, proposal.unwrap()["id"].as_str().unwrap()]);
}

#[test]
fn a_touring_agent_is_launched_monitored_inspected_and_killed() {
    let [alpha, _beta, _gamma] = start_network(["alpha", "beta", "gamma"]);
    let browser = Browser::start();
    let console = browser.log_in(&alpha);
    browser.click_text("Launch");
    browser.fill_field(
        "[name=script]",
        "proc rest {why} {agent_receive code text}
         agent_receive code text
         foreach host {beta gamma} {agent_jump $host; puts \"at $host\"}
         rest tired",
    );
    browser.click("button.primary");
    browser.wait_for_text("#controls", "receiving");
    let id = browser.get_text("h1");

    browser.click_text("Map");
    browser.wait_for_text("#map", "gamma");
    browser.eval_script(
        "window.seen = [];
         new MutationObserver((changes) => changes.forEach(({target}) => seen.push(target.textContent + ' ' + target.dataset.reached)))
             .observe(document.getElementById('travellers'), {subtree: true, attributeFilter: ['data-reached']})",
    );
    alpha.assert_success(&["send", &id, "go"]);
    let seen = || browser.eval_script("return seen.join(', ')");
    wait_until("the agent crosses the map", || seen() == format!("{id} beta, {id} gamma"));
    browser.wait_for_text("#journeys", "alpha → beta → gamma");
    browser.wait_for_text("#host-gamma .agents", "1");

    browser.open_url(&format!("{console}/agents?q=GAMMA"));
    browser.click_text(&id);
    browser.wait_for_text("#output", "at beta\nat gamma");
    assert_eq!(browser.get_text("#route strong"), "alpha\nbeta\ngamma");
    browser.wait_for_text("#calls", "rest tired");
    assert_mentions(&browser.get_text("#calls dl"), &["why", "tired"]);
    assert_mentions(&browser.get_text("#budgets"), &["2 of 10,000", "of 64 MiB"]);
    browser.click_text("Kill");
    browser.accept_dialog();
    browser.wait_for_text("#controls", "killed");
    assert_mentions(&alpha.assert_failure(&["wait", &id]), &["killed on gamma"]);
}

#[test]
fn requests_are_approved_by_keyboard_and_denied_and_their_owner_is_refused() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    beta.set_policy(ASK_POLICY);
    let browser = Browser::start();
    browser.log_in(&beta);
    browser.focus_with_tab("Approvals");
    browser.type_keys(ENTER);
    browser.wait_for_text("#approvals", "Nothing is waiting");
    let id = alpha
        .launch_detached("agent_jump beta; list [exec echo 1] [catch {exec echo 2}] [exec echo 3]");
    browser.wait_for_text(".request", "echo 1");
    browser.focus_with_tab("Approve once");
    browser.type_keys(ENTER);
    browser.wait_for_text(".request", "echo 2");
    // Focus must not move to the next request's button while the key is still pressed.
    assert_ne!(browser.eval_script("return document.activeElement.tagName"), "BUTTON");
    browser.click_text("Deny");
    browser.wait_for_text(".request", "echo 3");

    // The host's owner sees a visitor's resource usage, but not its stack or variables.
    browser.click_text(&id);
    browser.wait_for_text("#budgets", "of 64 MiB");
    assert_eq!(browser.get_text("#calls details"), "");
    browser.click_text("Refuse alpha");
    browser.accept_dialog();
    browser.wait_for_text("#toast", "refused entry");
    browser.click_text("Always allow this");
    assert_eq!(alpha.assert_success(&["wait", &id]), "1 1 3");
    assert_mentions(&alpha.assert_failure(&["run", "-e", "agent_jump beta"]), &["AGENT REFUSED"]);

    browser.click_text("Audit");
    browser.wait_for_text("#audit", "refused");
    browser.click_text("Policy");
    browser.wait_for_text("#grants", "echo 3");
    browser.click_text("Admit");
    browser.wait_for_text("#refused", "may enter");
    assert_eq!(alpha.run_script("agent_jump beta; puts [exec echo 3]"), "3");
    browser.click_text("Remove");
    browser.accept_dialog();
    wait_until("the grant is gone", || !browser.get_text("#grants").contains("echo 3"));
}

#[test]
fn a_repository_joins_a_group_and_votes_on_its_proposals() {
    let [ann, bob] = start_network(["ann", "bob"]);
    for arguments in
        [&["create", "lab", "--group"][..], &["create", "ann"], &["register", "ann", "lab"]]
    {
        ann.assert_success(&[&["repo"], arguments].concat());
    }
    let browser = Browser::start();
    browser.log_in(&bob);
    browser.click_text("Directory");
    browser.fill_field("[name=name]", "Bob");
    browser.click_text("Create");
    browser.click_text("join a group");
    browser.fill_field("#join [name=group]", "lab");
    browser.click_text("Ask to join");
    accept_next_proposal(&ann, "ann");
    browser.wait_for_text("#motion-i1", "accepted");

    browser.click_text("Inbox");
    let propose = |turtle| {
        ann.assert_success(&["repo", "submit", "ann", &ann.write_file("change.ttl", turtle)])
    };
    propose("<x:db1> <x:rack> <x:r1> .");
    browser.wait_for_text(".diff ins", "<x:db1> <x:rack> <x:r1>");
    browser.click_text("Reject");
    browser.fill_field(".answers [name=comment]", "wrong rack");
    browser.click_text("Send the rejection");
    wait_until("ann hears why", || {
        ann.assert_success(&["repo", "initiatives", "ann"]).contains("bob: wrong rack")
    });

    propose("<x:db1> <x:rack> <x:r2> .");
    browser.wait_for_text(".diff ins", "<x:r2>");
    browser.click_text("Challenge");
    browser.fill_field("[name=retract]", "<x:db1> <x:rack> <x:r2> .");
    browser.fill_field("[name=assert]", "<x:db1> <x:rack> r3 .");
    browser.click_text("Send the challenge");
    browser.wait_for_text(".outcome", "the triples to assert: line 1, column 18");
    browser.fill_field("[name=assert]", "<x:db1> <x:rack> <x:r3>; <x:os> <x:linux> .");
    browser.click_text("Send the challenge");
    browser.wait_for_text(".diff ins", "<x:r3>");
    browser.click_text("Accept");
    browser.wait_for_text("#repository", "Accepted by");
    accept_next_proposal(&ann, "ann");
    browser.wait_for_text(".badge.good", "passed");

    browser.click(".tabs [href$=log]");
    browser.wait_for_text(".diff ins", "<x:r3>");
    browser.click_text("Take in up to here");
    browser.wait_for_text(".badge.good", "taken");
    browser.click_text("Content");
    browser.wait_for_text("#triples", "<x:linux>");
    browser.type_keys(&["/RACK", ENTER].concat());
    wait_until("one triple is found", || {
        browser.get_text("#triples td.text") == "<x:db1>\n<x:rack>\n<x:r3>"
    });
    browser.click_text("Group");
    browser.wait_for_text("#tree", "lab\nann\nbob");

    browser.click_text("Options");
    browser.click("[name=takes_all]");
    browser.click_text("Save");
    browser.wait_for_text("#toast", "Saved");
    assert_eq!(bob.run_json(&["repo", "status", "bob"])[0]["takes_all"], true);
    browser.click_text("Shut down");
    browser.click_text("Wake here");
    browser.wait_for_text(".tabs", "Inbox");
}

#[test]
fn markup_in_a_name_an_output_line_or_a_triple_stays_text() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    beta.set_policy(ASK_POLICY);
    let script = "lassign $argv text
        proc $text {} {global text; set $text $text; puts $text; exec echo =$text; error $text}
        agent_jump beta; $text";
    let id = alpha.assert_success(&["run", "--detach", "-e", script, MARKUP]);
    alpha.wait_for_state(&id, "waiting-for-approval", "beta");
    alpha.assert_success(&["repo", "create", "ann"]);
    let triples = alpha.write_file("markup.ttl", format!("<x:a> <x:b> \"{MARKUP}\" ."));
    alpha.assert_success(&["repo", "add", "ann", &triples, "-m", MARKUP]);

    let browser = Browser::start();
    let (at_beta, at_alpha) = (browser.log_in(&beta), browser.log_in(&alpha));
    let assert_markup_is_text = |selectors: &[&str]| {
        selectors.iter().for_each(|selector| browser.wait_for_text(selector, MARKUP));
        assert_eq!(
            browser.eval_script("return document.querySelectorAll('main img, main b').length"),
            0
        );
    };
    let visit = |console: &str, path: &str, selectors: &[&str]| {
        browser.open_url(&format!("{console}{path}"));
        assert_markup_is_text(selectors);
    };
    visit(
        &at_alpha,
        &format!("/agent/{id}"),
        &["#output", "#calls summary", "#calls dt", "#calls dd"],
    );
    visit(&at_alpha, "/repos/ann/content", &["#triples"]);
    visit(&at_alpha, "/repos/ann/history", &[".diff", ".prose"]);
    visit(&at_beta, "/audit", &["#audit"]);
    visit(&at_beta, "/approvals", &[".request"]);
    browser.click_text("Approve once");
    alpha.assert_failure(&["wait", &id]);
    visit(&at_alpha, &format!("/agent/{id}"), &["#ending"]);
    visit(&at_alpha, "/agents?state=failed", &["#agents"]);
    visit(&at_alpha, "/directory", &[]);
    browser.fill_field("[name=name]", MARKUP);
    browser.click_text("Create");
    assert_markup_is_text(&[".outcome"]);
}
