//! Headless Chromium, controlled through chromedriver. Assertions poll until the page matches.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, geteuid, kill_process_group};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::http::send_request;
use crate::{Host, wait_until};

/// The WebDriver code of the tab key.
pub const TAB: &str = "\u{e004}";
/// The WebDriver code of the enter key.
pub const ENTER: &str = "\u{e007}";

const ELEMENT_KEY: &str = "element-6066-11e4-a52e-4f735466cecf";
const CHROMIUM_FLAGS: [&str; 10] = [
    "--headless",
    "--window-size=1280,900",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
];

/// A WebDriver session. Dropping it kills chromedriver and Chromium.
pub struct Browser {
    driver: Child,
    session: String,
    _temp_directory: TempDir,
}

impl Browser {
    /// Starts chromedriver and opens a session.
    pub fn start() -> Self {
        let temp_directory = tempfile::tempdir().unwrap();
        let mut command = Command::new("chromedriver");
        command
            .arg("--port=0")
            .env("TMPDIR", temp_directory.path())
            .env("HOME", temp_directory.path());
        command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut driver = command.spawn().expect("scripts/test installs chromedriver");
        let mut lines = BufReader::new(driver.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let port = lines.find_map(|line| {
            line.split_once("successfully on port ")?.1.trim_end_matches('.').parse::<u16>().ok()
        });
        let session = format!("http://127.0.0.1:{}/session", port.unwrap());
        let mut browser = Self { driver, session, _temp_directory: temp_directory };

        // Chromium has no sandbox for root, and starts only with `--no-sandbox`.
        let flags: Vec<_> = CHROMIUM_FLAGS
            .into_iter()
            .chain(geteuid().is_root().then_some("--no-sandbox"))
            .collect();
        let capabilities = json!({"goog:chromeOptions": {"args": flags}});
        let session_response = browser
            .send_command("", json!({"capabilities": {"alwaysMatch": capabilities}}))
            .unwrap();
        browser.session += &format!("/{}", session_response["sessionId"].as_str().unwrap());
        browser
    }

    /// Logs in to the console of `host` and returns its URL.
    pub fn log_in(&self, host: &Host) -> String {
        let link = host.assert_success(&["console"]);
        self.open_url(&link);
        self.wait_for_text("nav", "Agents");
        link.split("/login").next().unwrap().to_owned()
    }

    /// Navigates to `url`.
    pub fn open_url(&self, url: &str) {
        self.send_command("/url", json!({"url": url})).unwrap();
    }

    /// Runs `script` as a function body in the page, and returns its result after any promise
    /// resolves.
    #[track_caller]
    pub fn eval_script(&self, script: &str) -> Value {
        self.send_command("/execute/sync", json!({"script": script, "args": []})).unwrap()
    }

    /// Returns the text of all elements that match the CSS `selector`.
    pub fn get_text(&self, selector: &str) -> String {
        let script = "return [...document.querySelectorAll(arguments[0])]
            .map(it => it.innerText ?? it.textContent).join('\\n')";
        let text =
            self.send_command("/execute/sync", json!({"script": script, "args": [selector]}));
        text.unwrap_or_default().as_str().unwrap_or_default().to_owned()
    }

    /// Waits until the text of the elements that match `selector` contains `expected`.
    #[track_caller]
    pub fn wait_for_text(&self, selector: &str, expected: &str) {
        wait_until(&format!("{selector} shows {expected:?}"), || {
            self.get_text(selector).contains(expected)
        });
    }

    /// Clicks the first element that matches the CSS `selector`.
    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.act_on_element("css selector", selector, "click", &json!({}));
    }

    /// Clicks the first button, link or summary that has this text.
    #[track_caller]
    pub fn click_text(&self, text: &str) {
        let path = format!("(//button|//a|//summary)[normalize-space() = '{text}']");
        self.act_on_element("xpath", &path, "click", &json!({}));
    }

    /// Replaces the text of a field.
    #[track_caller]
    pub fn fill_field(&self, selector: &str, text: &str) {
        self.act_on_element("css selector", selector, "clear", &json!({}));
        self.act_on_element("css selector", selector, "value", &json!({"text": text}));
    }

    /// Accepts the page's confirmation dialog.
    #[track_caller]
    pub fn accept_dialog(&self) {
        wait_until("a dialog is open", || self.send_command("/alert/accept", json!({})).is_ok());
    }

    /// Presses the tab key until the focus is on something that has this text.
    #[track_caller]
    pub fn focus_with_tab(&self, text: &str) {
        wait_until(&format!("the focus reaches {text:?}"), || {
            self.type_keys(TAB);
            self.eval_script("return document.activeElement.textContent.trim()") == text
        });
    }

    /// Presses keys, wherever the focus is.
    pub fn type_keys(&self, keys: &str) {
        let stroke = |key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key}));
        let strokes: Vec<_> = keys.chars().flat_map(stroke).collect();
        let keyboard = json!({"type": "key", "id": "keyboard", "actions": strokes});
        self.send_command("/actions", json!({"actions": [keyboard]})).unwrap();
    }

    /// Sends the WebDriver command `path`, such as `/alert/accept` or `/frame`.
    pub fn send_command(&self, path: &str, body: Value) -> Result<Value, String> {
        let reply =
            send_request("POST", &format!("{}{path}", self.session), &[], &body.to_string());
        if reply.status == 200 { Ok(reply.parse_json()["value"].take()) } else { Err(reply.body) }
    }

    /// Performs `action` on `target`. Retries until it succeeds, since live updates replace
    /// elements.
    #[track_caller]
    fn act_on_element(&self, using: &str, target: &str, action: &str, body: &Value) {
        wait_until(&format!("{target} accepts the action {action}"), || {
            let found = self.send_command("/element", json!({"using": using, "value": target}));
            found.is_ok_and(|found| {
                let path = format!("/element/{}/{action}", found[ELEMENT_KEY].as_str().unwrap());
                self.send_command(&path, body.clone()).is_ok()
            })
        });
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the page showed:\n{}", self.get_text("body"));
        }
        kill_process_group(Pid::from_child(&self.driver), Signal::KILL).ok();
        self.driver.wait().ok();
    }
}
