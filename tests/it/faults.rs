//! Full disks, corrupt stores and faulty interpreters.

use std::sync::Arc;

use rustix::process::{Resource, Rlimit, getrlimit, prlimit};
use wayfare_engine::{Agent, Answer, Engine, Fuel, Inspection, LoadError, Program, Step};
use wayfare_host::{Home, Service};
use wayfare_tcl::Tcl;
use wayfare_test_support::{Host, assert_mentions, start_network, wait_until};

/// Makes every write of `host` fail if `is_full` is set, and otherwise restores its file size
/// limit.
fn set_disk_full(host: &Host, is_full: bool) {
    let default_limit = getrlimit(Resource::Fsize);
    let limit = if is_full { Rlimit { current: Some(0), ..default_limit } } else { default_limit };
    prlimit(Some(host.get_pid()), Resource::Fsize, limit).unwrap();
}

#[test]
fn a_full_disk_acknowledges_nothing_and_work_resumes_once_space_is_free() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    let local_agent = beta.launch_detached("agent_receive code text; exec touch effect; set text");
    beta.wait_for_state(&local_agent, "receiving", "beta");
    alpha.run_script("agent_jump beta");
    beta.sync_store();
    set_disk_full(&beta, true);

    assert_mentions(
        &beta.assert_failure(&["run", "--detach", "-e", "exec touch refused"]),
        &["can't write to its store"],
    );
    let visitor = alpha.launch_detached(&format!(
        "agent_send {local_agent} hello; agent_jump beta -wait; set agent(local-server)"
    ));
    wait_until("the jump is unanswered", || {
        matches!(
            alpha.run_json(&["status", &visitor])[0]["state"].as_str(),
            Some("in-doubt" | "waiting-for-host")
        )
    });
    assert!(!beta.resolve_path("effect").exists());

    set_disk_full(&beta, false);
    assert_eq!(alpha.assert_success(&["wait", &visitor]), "beta");
    assert_eq!(beta.assert_success(&["wait", &local_agent]), "hello");
    assert!(beta.resolve_path("effect").exists() && !beta.resolve_path("refused").exists());
}

#[test]
fn a_crash_on_a_full_disk_keeps_the_previous_state() {
    let [mut alpha] = start_network(["alpha"]);
    let id = alpha.launch_detached("agent_receive code text; set text");
    alpha.wait_for_state(&id, "receiving", "alpha");
    alpha.sync_store();
    set_disk_full(&alpha, true);
    alpha.assert_failure(&["send", &id, "never stored"]);
    alpha.restart();
    alpha.assert_success(&["send", &id, "stored"]);
    assert_eq!(alpha.assert_success(&["wait", &id]), "stored");
}

#[test]
fn a_corrupt_agent_is_quarantined_and_other_agents_resume() {
    let [mut alpha] = start_network(["alpha"]);
    let [bad_checksum, bad_journal, intact] = ["a", "b", "c"].map(|word| {
        let id = alpha.launch_detached(&format!(
            "puts {word}; agent_receive code text; exec touch {word}; set text"
        ));
        alpha.wait_for_state(&id, "receiving", "alpha");
        id
    });
    alpha.sync_store();
    alpha.crash();
    let damage = format!(
        "UPDATE states SET bytes = substr(bytes, 2) WHERE agent = '{bad_checksum}' AND part = 0;
         DELETE FROM states WHERE agent = '{bad_journal}' AND part > 0;
         INSERT INTO states SELECT '{bad_journal}', part, checksum, bytes FROM states
             WHERE agent = '{intact}' AND part > 0"
    );
    alpha.open_store().execute_batch(&damage).unwrap();
    alpha.start();
    assert_mentions(&alpha.assert_failure(&["wait", &bad_checksum]), &["set aside", "checksum"]);
    assert_mentions(&alpha.assert_failure(&["wait", &bad_journal]), &["set aside", "journal"]);
    let kept =
        alpha
            .open_store()
            .query_row("SELECT count(DISTINCT agent) FROM set_aside", [], |row| row.get(0));
    assert_eq!(kept, Ok(2));
    alpha.assert_success(&["send", &intact, "fine"]);
    assert_eq!(alpha.assert_success(&["wait", &intact]), "fine");
}

#[test]
fn a_store_from_a_later_version_is_refused_with_both_versions() {
    let alpha = Host::init("alpha", &[]);
    alpha.assert_success(&["hosts"]);
    alpha.open_store().pragma_update(None, "user_version", 99).unwrap();
    assert_mentions(&alpha.assert_failure(&["serve"]), &["store.db", "version 99", "version 2"]);
}

type LoadResult = Result<Box<dyn Agent>, LoadError>;

/// The Tcl engine with a test-defined `restore` function.
struct FaultyEngine(fn(&[u8]) -> LoadResult);

impl Engine for FaultyEngine {
    fn language(&self) -> &'static str {
        Tcl.language()
    }

    fn launch(&self, program: &Program) -> LoadResult {
        Tcl.launch(program)
    }

    fn restore(&self, image: &[u8]) -> LoadResult {
        self.0(image)
    }
}

/// Runs `test` with a normal host, alpha, and a host beta that uses `engine`.
fn run_with_engine(engine: FaultyEngine, test: fn(&Host, &Host)) {
    let [alpha] = start_network(["alpha"]);
    let beta = Host::init("beta", &[]);
    beta.join(&alpha);
    let home = Home::locate(Some(beta.home.clone())).unwrap();
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let service = Service::serve(&home, vec![Arc::new(engine)], &[]).await.unwrap();
        let tested = tokio::task::spawn_blocking(move || {
            test(&alpha, &beta);
            beta
        });
        let tested = tested.await;
        service.stop().await;
        tested.unwrap();
    });
}

#[test]
fn a_corrupt_image_is_rejected_and_the_agent_stays_intact() {
    run_with_engine(FaultyEngine(|image| Tcl.restore(&image[..image.len() / 2])), |alpha, beta| {
        let output = alpha.run_script(
            r#"set kept 42; catch {agent_jump beta -wait} reason
               puts "[lrange $errorCode 0 1] $kept $agent(local-server) $reason""#,
        );
        assert_mentions(&output, &["AGENT REFUSED 42 alpha", "damaged"]);
        assert!(beta.run_json(&["ps"]).is_empty());
    });
}

struct PanickingAgent;

impl Agent for PanickingAgent {
    fn run(&mut self, _: &mut Fuel) -> Step<'_> {
        panic!("a bug in the interpreter")
    }

    fn reply(&mut self, _: &Answer) {}

    fn capture(&mut self) -> Vec<u8> {
        Vec::new()
    }

    fn inspect(&mut self) -> Inspection {
        Inspection::default()
    }
}

#[test]
fn a_panic_ends_one_agent() {
    run_with_engine(FaultyEngine(|_| Ok(Box::new(PanickingAgent))), |alpha, beta| {
        let neighbour = beta.launch_detached("agent_receive code text; set text");
        let error_output = alpha.assert_failure(&["run", "-e", "agent_jump beta -wait"]);
        assert_mentions(&error_output, &["on beta", "a bug in the interpreter"]);
        beta.assert_success(&["send", &neighbour, "unharmed"]);
        assert_eq!(beta.assert_success(&["wait", &neighbour]), "unharmed");
    });
}
