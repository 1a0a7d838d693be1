//! `/agents/NAME/...`, and the isolation of the pages that agents serve.

use serde_json::json;
use wayfare_test_support::browser::Browser;
use wayfare_test_support::http::{ApiClient, send_request};
use wayfare_test_support::{Host, assert_mentions, start_network, wait_until};

const GUESTBOOK: &str = r#"
    proc page {request} {
        dict with request {}
        switch $path {
            / {
                return "<h1>On $::agent(local-server): [agent_escape $::names]</h1>
                    <form method=post action=sign><input name=name><button>Sign</button></form>
                    <img src=dot.svg>"
            }
            /sign {lappend ::names [dict get $form name]; return -location /}
            /dot.svg {return -type image/svg+xml {<svg xmlns="http://www.w3.org/2000/svg" width="7" height="7"/>}}
            /bytes {return -type application/octet-stream [binary format c2 {65 66}]}
            /move {after 0 [list agent_jump [dict get $query to]]}
            /nap {after 0 {agent_sleep 3600}}
            /away {return -location [dict get $query to]}
            /broken {error <b>oops</b>}
            default {return -status 404 -type text/plain [list $method $path $query $body]}
        }
    }
    set names {}
    agent_serve -owners {alpha beta} page
    agent_name -global book
    puts ready
    vwait forever"#;

fn start_guestbook(host: &Host) -> String {
    let id = host.launch_detached(GUESTBOOK);
    host.wait_for_line(&id, "ready");
    id
}

#[test]
fn a_name_reaches_its_agent_wherever_it_is() {
    let [alpha, beta, gamma] = start_network(["alpha", "beta", "gamma"]);
    let id = start_guestbook(&alpha);
    let api = ApiClient::from_host(&beta);
    let get = |path: &str| api.send("GET", &format!("/agents/book{path}"), "");
    assert_mentions(&get("").body, &["On alpha"]);
    get("/move?to=gamma");
    alpha.wait_for_state(&id, "receiving", "gamma");
    let page = get("/");
    assert_mentions(&page.body, &["On gamma"]);
    assert_eq!(page.get_header("content-type"), "text/html; charset=utf-8");
    assert!(
        page.get_header("content-security-policy")
            .starts_with("sandbox allow-scripts allow-forms;")
    );

    let echo = api.send("PUT", "/agents/book/a%20b/%5Bexit%5D?x=1+2&x=%C3%A9", "$body");
    assert_eq!((echo.status, &*echo.body), (404, "PUT {/a b/[exit]} {x {1 2} x é} {$body}"));
    assert_eq!(get("/bytes").body, "AB");
    assert_eq!(get("/away?to=/next").get_header("location"), "/agents/book/next");
    for outside in ["http://localhost/", "//localhost/", "../../api/x", "%252e%252E/x"] {
        assert_mentions(&get(&format!("/away?to={outside}")).body, &["only to its own pages"]);
    }
    let broken = get("/broken");
    assert_eq!(broken.status, 502);
    assert_eq!(broken.parse_json()["error"], "book failed to make the page: <b>oops</b>");
    assert_eq!(api.send("POST", "/agents/book/", &"x".repeat((1 << 20) + 1)).status, 413);
    assert_eq!(api.send("GET", "/agents/nobody/", "").status, 404);

    assert_eq!(send_request("GET", &format!("{}/agents/book/", api.address), &[], "").status, 401);
    assert_eq!(ApiClient::from_host(&gamma).send("GET", "/agents/book/", "").status, 403);
    let agents = beta.run_json(&["ps"]);
    assert!(agents.is_empty(), "a request left something behind: {agents:?}");
}

#[test]
fn an_agent_that_is_asleep_gets_a_page_that_says_so() {
    let [alpha] = start_network(["alpha"]);
    let (id, api) = (start_guestbook(&alpha), ApiClient::from_host(&alpha));
    let get = |path: &str| api.send("GET", &format!("/agents/book{path}"), "");
    alpha.assert_success(&["ans", "shutdown", "book"]);
    let asleep = get("/");
    assert_eq!(asleep.status, 503);
    assert_mentions(&asleep.body, &["book is asleep", "wayfare ans wakeup book"]);
    alpha.assert_success(&["ans", "wakeup", "book"]);
    wait_until("it serves again", || get("/").status == 200);

    get("/nap");
    alpha.wait_for_state(&id, "sleeping", "alpha");
    assert_mentions(&get("/").body, &["book is asleep", "agent_sleep"]);
}

#[test]
fn a_page_works_in_its_frame_and_cannot_use_the_login() {
    let [alpha] = start_network(["alpha"]);
    let id = start_guestbook(&alpha);
    let browser = Browser::start();
    let console = browser.log_in(&alpha);
    let frame = |id| browser.send_command("/frame", json!({"id": id})).unwrap();
    let enter = |path: &str| {
        browser.open_url(&format!("{console}/agents/book{path}"));
        wait_until("the frame has its address", || browser.eval_script("return visit.src") != "");
        let address = browser.eval_script("return visit.src").as_str().unwrap().to_owned();
        assert_mentions(&browser.get_text(".whose"), &[&id, "owned by alpha"]);
        frame(json!(0));
        address
    };

    enter("/broken");
    browser.wait_for_text("p", "<b>oops</b>");
    let visit = enter("");
    browser.fill_field("input", "<i>Ann</i>");
    browser.click_text("Sign");
    browser.wait_for_text("h1", "On alpha: <i>Ann</i>");
    wait_until("its picture is shown", || {
        browser.eval_script("return document.images[0].width") == 7
    });

    let attempt_results = browser.eval_script(
        "const attempt = async (act) => { try { return await act() } catch { return 'refused' } };
         const status = (address, options) => fetch(address, options).then((it) => it.status);
         return Promise.all([
             () => status('bytes'),
             () => document.cookie,
             () => localStorage.length,
             () => parent.document.title,
             () => status('/api/windows', {credentials: 'include'}),
             () => { top.location = '/policy' },
         ].map(attempt))",
    );
    assert_eq!(
        attempt_results,
        json!([200, "refused", "refused", "refused", "refused", "refused"])
    );
    // A `no-cors` request carries no credentials either.
    let sign = "return fetch('/agents/book/sign', {method: 'POST', mode: 'no-cors',
        credentials: 'include', body: new URLSearchParams('name=forged')}).catch(() => {}).then(() => 1)";
    browser.eval_script(sign);
    assert_mentions(&send_request("GET", &visit, &[], "").body, &["&lt;i&gt;Ann&lt;/i&gt;</h1>"]);

    // A page opened outside its iframe redirects to the framed page.
    browser.open_url(&visit);
    browser.wait_for_text(".whose", &id);
    alpha.assert_success(&["ans", "shutdown", "book"]);
    browser.open_url(&format!("{console}/agents/book/"));
    browser.wait_for_text("h1", "book is asleep");

    alpha.assert_success(&["ans", "wakeup", "book"]);
    alpha.assert_success(&["kill", &id]);
    wait_until("the name is free", || {
        alpha.run_cli(&["run", "-e", "agent_name -global book"]).status == Some(0)
    });
    start_guestbook(&alpha);
    assert_eq!(send_request("GET", &visit, &[], "").status, 410);
    browser.click_text("Log out");
    wait_until("the ticket has expired", || send_request("GET", &visit, &[], "").status == 401);
}
