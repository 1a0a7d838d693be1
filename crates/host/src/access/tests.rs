use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;
use wayfare_engine::os::{Handle, Input, OpenOptions, Output, Pipeline, Stage};
use wayfare_os::{ProcessEnvironment, Streams};
use wayfare_policy::Hop;

use super::*;

/// A host named beta, whose home lies beside `data/file` and `data/other`.
struct TestHost {
    root: PathBuf,
    policy: LivePolicy,
    _scratch: TempDir,
}

struct Agent(AccessController, Session);

impl TestHost {
    fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        ["home", "data"].iter().for_each(|directory| fs::create_dir(root.join(directory)).unwrap());
        ["data/file", "data/other"]
            .iter()
            .for_each(|file| fs::write(root.join(file), file).unwrap());
        Self { policy: LivePolicy::open(root.join("home")).unwrap(), root, _scratch: scratch }
    }

    fn write_policy(&self, text: &str) {
        fs::write(
            self.root.join("home/policy.toml"),
            text.replace("ROOT", &self.root.to_string_lossy()),
        )
        .unwrap();
    }

    fn remove_rule(&self, kind: &str, what: &str) {
        let what = what.replace("ROOT", &self.root.to_string_lossy());
        wayfare_policy::disallow_grant(&self.root.join("home"), "ann", kind, &[what], &[]).unwrap();
    }

    fn create_agent(&self, controller: AccessController) -> Agent {
        Agent(
            controller,
            Session::new(
                ProcessEnvironment {
                    working_directory: self.root.clone(),
                    ..ProcessEnvironment::for_visitor()
                },
                Streams::default(),
            ),
        )
    }

    fn create_visitor(&self, route: &[&str], launch_grants: Vec<Grant>) -> Agent {
        self.create_agent(AccessController::for_visitor(
            self.policy.clone(),
            create_ann_visitor(route),
            launch_grants,
        ))
    }
}

fn create_ann_visitor(route: &[&str]) -> Visitor {
    let route = route.iter().map(|&host| Hop { host: host.into(), ..Hop::default() }).collect();
    Visitor { owner: "ann".into(), host: "beta".into(), route }
}

fn build_open_request(path: &str) -> OsRequest {
    OsRequest::Open { path: path.into(), options: OpenOptions::READ }
}

fn build_pipeline(words: &[&str]) -> Pipeline {
    let stages =
        vec![Stage { words: words.iter().map(|&word| word.into()).collect(), merge_errors: false }];
    Pipeline {
        stages,
        input: Input::Handle(Handle::STDIN),
        output: Output::Capture,
        errors: Output::Capture,
    }
}

impl Agent {
    /// Returns the reply to `request`, or the denial message.
    async fn perform_request(&mut self, request: &OsRequest) -> Result<OsReply, String> {
        self.0.perform_request(&mut self.1, request).await.map_err(|fault| match fault {
            Fault::Agent { kind: AgentFault::Denied, message } => message,
            other => panic!("{other:?}"),
        })
    }

    async fn may_read(&mut self, path: &str) -> bool {
        self.perform_request(&build_open_request(path)).await.is_ok()
    }

    async fn capture_output(&mut self, words: &[&str]) -> String {
        let Ok(OsReply::Outcome(outcome)) =
            self.perform_request(&OsRequest::Run(build_pipeline(words))).await
        else {
            panic!()
        };
        String::from_utf8(outcome.output).unwrap()
    }
}

#[tokio::test]
async fn a_visitor_gets_nothing_until_it_is_granted() {
    let host = TestHost::new();
    assert!(host.create_agent(AccessController::for_owner()).may_read("data/file").await);
    let mut agent = host.create_visitor(&["web1"], Vec::new());
    let who = OsRequest::Run(build_pipeline(&["who"]));
    let denial = "beta does not let ann's agent run \"/usr/bin/who\" after running on web1, which beta does not trust \
                  for that. To permit it, run on beta: wayfare allow ann exec /usr/bin/who --via web1";
    assert_eq!(
        agent.0.authorize_request(&agent.1, &who),
        Err(Fault::agent(AgentFault::Denied, denial))
    );
    assert_eq!(agent.perform_request(&who).await.unwrap_err(), denial);

    wayfare_policy::allow_grant(
        &host.root.join("home"),
        "ann",
        "exec",
        &["/usr/bin/who".into()],
        &["web1".into()],
    )
    .unwrap();
    assert!(agent.capture_output(&["who", "-q"]).await.contains("# users="));
    assert!(
        host.create_visitor(&["web1", "web2"], Vec::new()).perform_request(&who).await.is_err()
    );
}

#[tokio::test]
async fn disallow_applies_to_open_files_and_running_programs() {
    let host = TestHost::new();
    host.write_policy(
        "[owner.ann]\nread = ['ROOT/data/file', 'ROOT/data/other']\nexec = ['/usr/bin/sleep']",
    );
    let mut agent = host.create_visitor(&[], Vec::new());
    let mut reads = Vec::new();
    for path in ["data/file", "data/other"] {
        let Ok(OsReply::Handle(handle)) = agent.perform_request(&build_open_request(path)).await
        else {
            panic!()
        };
        reads.push(OsRequest::Read { handle, limit: 1, wait: true });
    }
    host.remove_rule("read", "ROOT/data/file");
    assert!(agent.perform_request(&reads[0]).await.is_err());
    assert_eq!(agent.perform_request(&reads[1]).await, Ok(OsReply::Bytes("d".into())));

    let Ok(OsReply::Spawned(job)) =
        agent.perform_request(&OsRequest::Spawn(build_pipeline(&["sleep", "600"]))).await
    else {
        panic!()
    };
    host.remove_rule("exec", "sleep");
    assert!(
        agent
            .perform_request(&OsRequest::Wait { handle: job.handle })
            .await
            .unwrap_err()
            .contains("withdrawn")
    );
}

#[tokio::test]
async fn a_broken_file_leaves_the_old_policy_in_force() {
    let host = TestHost::new();
    let mut agent = host.create_visitor(&[], Vec::new());
    host.write_policy("[owner.ann]\nread = ['ROOT/data/file']");
    assert!(agent.may_read("data/file").await);
    host.write_policy("[owner.ann]\nread = ['ROOT/data']\noops = 1");
    assert_eq!(
        (agent.may_read("data/file").await, agent.may_read("data/other").await),
        (true, false)
    );
    assert!(host.policy.reload().unwrap_err().to_string().contains("line 3"));
    host.write_policy("[owner.ann]\nread = ['ROOT/data/other']");
    assert_eq!(
        (agent.may_read("data/file").await, agent.may_read("data/other").await),
        (false, true)
    );
}

#[tokio::test]
async fn a_program_has_its_agents_files_but_not_the_home() {
    let host = TestHost::new();
    host.write_policy("[owner.ann]\nread = ['ROOT']\nexec = ['/usr/bin/cat']");
    let mut agent = host.create_visitor(&[], Vec::new());
    assert_eq!(agent.capture_output(&["cat", "home/policy.toml", "data/file"]).await, "data/file");
    assert!(
        agent
            .perform_request(&build_open_request("home/policy.toml"))
            .await
            .unwrap_err()
            .starts_with("beta denies ann's agent")
    );
}

#[tokio::test]
async fn the_narrowest_grant_for_a_program_sets_its_options() {
    let host = TestHost::new();
    host.write_policy(
        "[owner.ann]\nexec = ['*', { program = ['/usr/bin/cat', 'data/file'], confine = false }]",
    );
    let mut agent = host.create_visitor(&[], Vec::new());
    assert_eq!(agent.capture_output(&["cat", "data/other"]).await, "");
    assert_eq!(agent.capture_output(&["cat", "data/file"]).await, "data/file");
}

#[tokio::test]
async fn a_link_that_a_visitor_could_have_made_moves_no_grant() {
    let host = TestHost::new();
    fs::create_dir(host.root.join("drop")).unwrap();
    std::os::unix::fs::symlink("../data", host.root.join("drop/reports")).unwrap();
    for (others, allowed) in [("", true), ("[owner.bob]\nwrite = ['ROOT/drop']", false)] {
        host.write_policy(&format!("[owner.ann]\nread = ['ROOT/drop/reports']\n{others}"));
        assert_eq!(
            host.create_visitor(&[], Vec::new()).may_read("drop/reports/file").await,
            allowed
        );
    }
}

#[tokio::test]
async fn a_launch_grant_is_for_one_agent_by_any_route() {
    let host = TestHost::new();
    let mut agent = host.create_visitor(&["web1"], vec![Grant::Read(host.root.join("data/file"))]);
    assert_eq!(
        (agent.may_read("data/file").await, agent.may_read("data/other").await),
        (true, false)
    );
    assert!(!host.create_visitor(&[], Vec::new()).may_read("data/file").await);
}

#[tokio::test]
async fn only_an_accepted_answer_changes_the_lists() {
    let host = TestHost::new();
    host.write_policy("[owner.ann]\nask = { read = ['ROOT/data'] }");
    let mut agent = host.create_visitor(&[], Vec::new());
    let question =
        agent.0.find_missing_permission(&agent.1, &build_open_request("data/file")).unwrap();
    assert_eq!(question, AccessQuery::Use(Permission::Read(host.root.join("data/file"))));
    let manager = PolicyManager::new(host.policy.clone(), create_ann_visitor(&[]), Vec::new());
    let PolicyDecision::Escalate(escalation) = manager.decide_query(&question) else { panic!() };
    assert!(!agent.may_read("data/file").await);

    agent.0.apply_approval(*escalation, Grantor::Owner).unwrap();
    assert_eq!(
        (agent.may_read("data/file").await, agent.may_read("data/other").await),
        (true, false)
    );
}

#[test]
fn require_asks_ahead_of_use() {
    let host = TestHost::new();
    host.write_policy("[owner.ann]\nread = ['ROOT/data']\ncpu = '20s/min'");
    let Agent(mut controller, session) = host.create_visitor(&[], Vec::new());
    assert!(
        controller.find_missing_permission(&session, &build_open_request("data/file")).is_some()
    );
    for (kind, what, quantity, expected_fault) in [
        ("read", "data", None, None),
        ("write", "data", None, Some(AgentFault::Denied)),
        ("screen", "", None, Some(AgentFault::Denied)),
        ("time", "cpu", Some("20s"), None),
        ("cpu", "21s", None, Some(AgentFault::Denied)),
        ("luck", "some", None, Some(AgentFault::Refused)),
    ] {
        let fault = controller.require_permission(kind, what, quantity, &host.root).err();
        assert_eq!(
            fault.map(
                |fault| matches!(fault, Fault::Agent { kind, .. } if Some(kind) == expected_fault)
            ),
            expected_fault.map(|_| true),
            "{kind}"
        );
    }
    assert_eq!(
        controller.find_missing_permission(&session, &build_open_request("data/file")),
        None
    );
}

#[tokio::test]
async fn a_request_can_wait_as_a_task_of_its_own() {
    let mut agent = TestHost::new().create_agent(AccessController::for_owner());
    agent.perform_request(&OsRequest::ChangeDirectory { path: "/".into() }).await.unwrap();
    let task = tokio::spawn(async move { agent.capture_output(&["echo", "hi"]).await });
    assert_eq!(task.await.unwrap(), "hi\n");
}
