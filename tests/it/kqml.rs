//! The facilitator's TCP port, and Tcl's `kqml` commands.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::time::Duration;

use wayfare_test_support::{
    Host, assert_mentions, get_source_path, start_network, wait_for_output, wait_until,
};

use crate::names::start_named_agent;

/// Replies to each message with its content, its owner and whether the owner is authenticated.
const ECHO: &str = "while 1 {
    kqml receive asked -security facts
    set who [dict get $facts owner]-[dict get $facts owner-authenticated]
    kqml reply $asked reply :content \"([kqml get $asked :content] $who)\"
}";

/// Restarts `host` with a KQML port, and returns the port's address.
fn enable_kqml_port(host: &mut Host) -> String {
    let path = host.home.join("host.toml");
    let settings = fs::read_to_string(&path).unwrap();
    if !settings.contains("\nkqml") {
        fs::write(path, format!("{settings}\nkqml = \"127.0.0.1:0\"\n")).unwrap();
    }
    host.restart();
    let log = host.read_log();
    log.rsplit_once("KQML clients can connect to ").unwrap().1.lines().next().unwrap().to_owned()
}

struct Client(BufReader<TcpStream>);

impl Client {
    fn connect(address: &str) -> Self {
        let socket = TcpStream::connect(address).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        Self(BufReader::new(socket))
    }

    #[track_caller]
    fn register(address: &str, keys: &str) -> Self {
        let mut client = Self::connect(address);
        assert_mentions(
            &client.send_request(&format!("(register :reply-with r {keys})")),
            &["registered"],
        );
        client
    }

    fn send_text(&mut self, text: &str) {
        self.0.get_mut().write_all(text.as_bytes()).unwrap();
    }

    fn read_line(&mut self) -> String {
        let mut line = String::new();
        self.0.read_line(&mut line).unwrap();
        line.trim_end().to_owned()
    }

    fn send_request(&mut self, text: &str) -> String {
        self.send_text(text);
        self.read_line()
    }

    /// Sends `text`, which has no response, and waits until the facilitator has processed it.
    #[track_caller]
    fn send_and_sync(&mut self, text: &str) {
        let response = self.send_request(&format!("{text} (nothing :reply-with done)"));
        assert_mentions(&response, &["(sorry", ":in-reply-to done"]);
    }
}

#[test]
fn tcl_builds_and_reads_messages_and_text_stays_text() {
    let script = r#"
        set m [kqml build TELL :content {(price "a b" (1 2))} comment [kqml string {") :sender x}]]
        puts $m
        puts [kqml verb $m]|[kqml get $m :Comment]|[kqml get $m sender none]
        puts [kqml items [kqml get $m :content]]
        puts [expr {[kqml build {*}[kqml parse $m]] eq $m}]
        puts [kqml matches {(tell &key :content (price . *))} $m][kqml matches (ask) $m]
        catch {kqml build tell :content {a :sender b}} why; puts $why
        agent_send $agent(local) {not KQML}; kqml receive m; puts $m"#;
    let expected = r#"(tell :content (price "a b" (1 2)) :comment "\") :sender x")
tell|") :sender x|none
price {a b} {(1 2)}
1
10
bad KQML at line 1, column 3: only one value may be given, and a second starts here
(tell :content "not KQML" :sender local/1)"#;
    assert_eq!(Host::new_uninitialized().run_script(script), expected);
}

#[test]
fn guests_reach_only_those_who_accept_them_and_tokens_carry_the_owner() {
    let [alpha, mut beta] = start_network(["alpha", "beta"]);
    let address = enable_kqml_port(&mut beta);
    start_named_agent(&alpha, "-guests", "open", ECHO);
    let closed = start_named_agent(&alpha, "", "closed", ECHO);
    let token = beta.assert_success(&["ans", "token", "bob"]);

    let mut guest = Client::register(&address, ":name Eve");
    assert_eq!(
        guest.send_request("(ask-one :sender bob :receiver open :reply-with q :content hi)"),
        "(reply :sender open :receiver eve :in-reply-to q :content (hi kqml.guest-0))"
    );
    for message in [
        "(ask-one :receiver closed :content hi)".to_owned(),
        format!("(ask-one :receiver {closed} :content hi)"),
        "(forward :to closed :content (ask-one :content hi))".to_owned(),
    ] {
        assert_mentions(&guest.send_request(&message), &["(sorry", "does not accept guests"]);
    }
    for (keys, expected_error) in [
        (":name closed".to_owned(), "is taken"),
        (":name bob".to_owned(), "has an owner"),
        (":name bob :token wft-00".to_owned(), "not the token"),
        (format!(":name ann :token {token}"), "not the token"),
    ] {
        assert_mentions(
            &Client::connect(&address).send_request(&format!("(register {keys})")),
            &[expected_error],
        );
    }
    alpha.run_script("agent_name -global eve");

    let mut bob = Client::register(&address, &format!(":name bob :token {token}"));
    assert_mentions(&bob.send_request("(ask-one :receiver closed :content hi)"), &["(hi beta-1)"]);
    beta.assert_success(&["ans", "token", "bob", "--revoke"]);
    assert_mentions(
        &bob.send_request("(ask-one :receiver closed :content hi)"),
        &["has been ended"],
    );
}

#[test]
fn mail_waits_for_a_client_with_a_token_and_a_guest_leaves_no_trace() {
    let [mut alpha] = start_network(["alpha"]);
    let address = enable_kqml_port(&mut alpha);
    let keys = format!(":name ann :token {}", alpha.assert_success(&["ans", "token", "ann"]));
    let _connected = (Client::register(&address, &keys), Client::register(&address, ":name eve"));
    let address = enable_kqml_port(&mut alpha);
    alpha.run_script("kqml send ann {(tell :content later)}");
    assert_mentions(
        &Client::register(&address, &keys).read_line(),
        &["(tell :content later :sender"],
    );
    assert_eq!(alpha.run_json(&["ans", "list"]).len(), 1);

    let agents = alpha.run_json(&["ps", "--all"]).len();
    drop(Client::register(&address, ":name eve"));
    wait_until("the visitor is removed", || alpha.run_json(&["ps", "--all"]).len() == agents);
}

#[test]
fn the_facilitator_matches_requests_with_advertisements() {
    let [mut alpha] = start_network(["alpha"]);
    let address = enable_kqml_port(&mut alpha);
    let [mut ann, mut bob, mut cat] =
        ["ann", "bob", "cat"].map(|name| Client::register(&address, &format!(":name {name}")));
    let query = ":content (ask-one :content (price ibm))";
    assert_mentions(&ann.send_request(&format!("(recommend-one {query})")), &["(sorry"]);
    for seller in [&mut bob, &mut cat] {
        seller.send_and_sync("(advertise :content (ask-one :content (price *)))");
    }
    assert_mentions(&ann.send_request(&format!("(recommend-one {query})")), &[":content bob)"]);
    assert_mentions(
        &ann.send_request(&format!("(recommend-all {query})")),
        &[":content (bob cat))"],
    );
    for performative in ["broker", "recruit"] {
        ann.send_text(&format!(
            "({performative}-one :reply-with one {query}) ({performative}-all :reply-with all {query})"
        ));
        assert_mentions(&bob.read_line(), &["(ask-one", ":sender ann", ":reply-with one"]);
        assert_mentions(&bob.read_line(), &[":reply-with all"]);
        assert_mentions(&cat.read_line(), &[":reply-with all"]);
    }
    cat.send_text("(reply :receiver ann :in-reply-to all :content 14)");
    assert_eq!(ann.read_line(), "(reply :receiver ann :in-reply-to all :content 14 :sender cat)");
    cat.send_and_sync("(unadvertise :content (ask-one :content (price *)))");
    assert_mentions(&ann.send_request(&format!("(recommend-all {query})")), &[":content (bob))"]);
    ann.send_text(
        "(error :content unanswered :reply-with e) (broadcast :content (tell :content all))",
    );
    for listener in [&mut bob, &mut cat] {
        assert_mentions(&listener.read_line(), &["(tell :content all :sender ann"]);
    }

    let seller = alpha.launch_detached(&format!(
        "kqml send {{alpha facilitator}} {{(advertise :guests yes :content (ask-if))}}
        kqml send {{alpha facilitator}} {{(broadcast :content (tell :content open))}}; {ECHO}"
    ));
    assert_mentions(&ann.read_line(), &["(tell :content open", &seller]);
    assert_mentions(
        &ann.send_request("(broker-one :content (ask-if :content hi))"),
        &["(hi kqml.guest-0)"],
    );
}

#[test]
fn a_bad_message_is_refused_and_disturbs_no_other_client() {
    let [mut alpha] = start_network(["alpha"]);
    let address = enable_kqml_port(&mut alpha);
    start_named_agent(&alpha, "-guests", "echo", ECHO);
    let mut other_client = Client::register(&address, ":name ann");
    let mut stalled = Client::connect(&address);
    stalled.send_text("(tell :content \"half");
    let long = |bytes| format!("(ask-one :receiver echo :content {})", "a".repeat(bytes));
    for (message, expected_error) in [
        ("(".repeat(65), "nests more than 64 deep"),
        (long(1 << 20), "longer than 1048576 bytes"),
        ("(tell :content #99999999999\"".to_owned(), "longer than"),
        ("\n  )".to_owned(), "line 2, column 3"),
    ] {
        let mut client = Client::connect(&address);
        assert_mentions(&client.send_request(&message), &["(error", expected_error]);
        assert_eq!(client.read_line(), "", "the connection is closed");
    }
    assert_mentions(&other_client.send_request("(tell :content)"), &["(error", "has no value"]);
    assert!(other_client.send_request(&long(1_000_000)).starts_with("(reply"));
}

#[test]
fn the_reviewer_votes_by_its_rule() {
    let [alpha] = start_network(["alpha"]);
    let group = start_named_agent(
        &alpha,
        "",
        "lab",
        r#"kqml receive joining
        set ours [kqml string {<urn:lab:a> <urn:p> "1" .}]
        set theirs [kqml string {<urn:b> <urn:p> "1" .}]
        foreach change [list [list :content $ours] [list :content $theirs] [list :retract $ours]] {
            set change [kqml build achieve {*}$change]
            kqml send rev [kqml build ask-all :sender lab :reply-with n[incr n] :content $change]
            kqml receive vote
            lappend votes [kqml get $vote :in-reply-to] [kqml get $vote :content] [kqml get $vote :comment]
        }
        join $votes |"#,
    );
    alpha.assert_success(&[
        "run",
        "--detach",
        &get_source_path("examples/reviewer.tcl"),
        "rev",
        "lab",
        "urn:lab:",
    ]);
    assert_eq!(
        alpha.assert_success(&["wait", &group]),
        "n1|accept||n2|reject|<urn:b> is outside urn:lab:|n3|reject|it retracts facts"
    );
}

/// Runs `script` in Python with pykqml, which `scripts/test` installs. In the script, `connect`
/// returns an unregistered module, and `ask` sends a message and returns the next one received.
fn run_pykqml(address: &str, script: &str) -> String {
    let python = get_source_path("target/pykqml/bin/python");
    let (host, port) = address.split_once(':').unwrap();
    let prelude = format!(
        "from kqml import KQMLModule, KQMLPerformative
def connect(kind=KQMLModule, **options):
    return kind(host='{host}', port={port}, **options)
def ask(module, text):
    module.send(KQMLPerformative.from_string(text))
    return module.inp.read_performative()
"
    );
    let mut command = Command::new(python);
    command.args(["-c", &(prelude + script)]).stdout(Stdio::piped()).stderr(Stdio::piped());
    let response = wait_for_output(command.spawn().expect("scripts/test installs pykqml"));
    assert_eq!(response.status, Some(0), "{response:?}");
    response.stdout
}

#[test]
fn pykqml_registers_subscribes_and_asks_a_tcl_agent() {
    let [mut alpha] = start_network(["alpha"]);
    let address = enable_kqml_port(&mut alpha);
    start_named_agent(&alpha, "-guests", "echo", ECHO);
    let script = r#"
class Ponger(KQMLModule):
    def receive_request(self, message, content):
        self.reply(message, KQMLPerformative.from_string('(reply :content (pong %s))' % content[1]))
        self.stop_waiting()
ponger, asker = connect(Ponger, name='Ponger'), connect(name='Asker')
ponger.subscribe_request('ping')
print(ask(ponger, '(ask-one :receiver echo :reply-with q1 :content "a b")'))
asker.send(KQMLPerformative.from_string('(request :reply-with q2 :content (PING 7))'))
ponger.start()
print(asker.inp.read_performative())
"#;
    assert_eq!(
        run_pykqml(&address, script),
        "(reply :sender echo :receiver ponger :in-reply-to q1 :content (a b kqml.guest-0))
(reply :content (pong 7) :receiver asker :in-reply-to q2 :sender ponger)\n"
    );
}

#[test]
fn pykqml_votes_beside_the_reviewer_with_a_token_and_not_without() {
    let [mut alpha] = start_network(["alpha"]);
    let address = enable_kqml_port(&mut alpha);
    alpha.assert_success(&["repo", "create", "lab", "--group"]);
    alpha.assert_success(&["repo", "create", "bob"]);
    alpha.assert_success(&[
        "run",
        "--detach",
        &get_source_path("examples/reviewer.tcl"),
        "rev",
        "lab",
        "urn:lab:",
    ]);
    let has_members = |count| alpha.run_json(&["repo", "members", "lab"]).len() == count;
    wait_until("the reviewer has joined", || has_members(1));
    alpha.assert_success(&["repo", "register", "bob", "lab"]);
    wait_until("bob has joined", || has_members(2));
    let fact = "<urn:lab:a> <urn:p> <urn:b> .";
    alpha.assert_success(&["repo", "submit", "bob", &alpha.write_file("fact.nt", fact)]);
    let proposal = || alpha.run_json(&["repo", "proposals", "bob"]).pop();
    wait_until("bob is asked", || proposal().is_some());
    let id = proposal().unwrap()["id"].as_str().unwrap().to_owned();
    let vote = format!("(request :receiver bob :reply-with v :content (accept :id {id}))");

    let as_guest = format!(
        "guest = connect(name='py')
print(ask(guest, '{vote}'))
print(ask(guest, '(reply :sender bob :receiver lab :in-reply-to {id} :content accept)'))"
    );
    assert_eq!(run_pykqml(&address, &as_guest).matches("does not accept guests").count(), 2);
    assert_eq!(proposal().unwrap()["status"], "new");

    let token = alpha.assert_success(&["ans", "token", "py"]);
    let as_owner = format!(
        "owner = connect()
ask(owner, '(register :name py :token {token} :reply-with r)')
print(ask(owner, '{vote}').head())"
    );
    assert_eq!(run_pykqml(&address, &as_owner), "reply\n");
    wait_until("the group has the fact", || alpha.assert_success(&["repo", "show", "lab"]) == fact);
}
