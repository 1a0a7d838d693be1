mod removal;

use std::fs;
use std::path::Path;
use std::time::Duration;

use tempfile::TempDir;
use wayfare_os::{Grant, ResolvedGrant};

use super::*;

const EXAMPLE: &str = r#"[owner.Ann]
read    = ["/var/log/"]
write   = ["/srv/drop"]
exec    = ["/usr/bin/who", ["/usr/bin/systemctl", "is-active", "*"],
           { program = "/usr/bin/apt-get", confine = false, timeout = "1h", env = { A = "b" } }]
connect = ["127.0.0.1:5432"]
screen  = true
cpu     = "20s/min"
wall    = "30d"
memory  = "256MiB"
agents  = 5000
via     = ["relay", "tag:db"]
ask     = { exec = ["*"] }

[owner."*"]
read    = ["/srv/public", { path = "/srv/shared", via = ["*"] }]
mail    = "1kB"

[trust]
relay = 80
"#;

fn parse_policy(text: &str) -> Result<Policy, PolicyError> {
    Policy::parse(text, Path::new("policy.toml"))
}

fn split_words(text: &str) -> Vec<String> {
    shlex::split(text).unwrap()
}

/// Returns a visitor that started on its owner's laptop and then ran on `route`. Hosts named
/// `db...` have the tag `db`.
fn create_visitor(owner: &str, route: &str) -> Visitor {
    let hop = |host: String| Hop {
        tags: Vec::from_iter(host.starts_with("db").then(|| "db".into())),
        belongs_to_owner: host == "laptop",
        host,
    };
    Visitor {
        owner: owner.into(),
        host: "beta".into(),
        route: split_words(&format!("laptop {route}")).into_iter().map(hop).collect(),
    }
}

/// Returns `allow`, `ask`, or the command that the denial suggests.
fn decide_request(policy: &Policy, visitor: &Visitor, request: &str) -> String {
    let request = split_words(request);
    let permission = GrantKind::parse(&request[0])
        .unwrap()
        .parse_permission(&request[1..], Path::new("/"))
        .unwrap();
    match policy.decide_access(visitor, &permission, |grant| ResolvedGrant::new(grant.clone(), &[]))
    {
        Decision::Allow(_) => "allow".into(),
        Decision::Ask(..) => "ask".into(),
        Decision::Deny(denial) => denial.allow_command,
    }
}

struct Home(TempDir);

impl Home {
    fn with_policy(text: &str) -> Self {
        let home = Self(tempfile::tempdir().unwrap());
        fs::write(home.0.path().join("policy.toml"), text).unwrap();
        home
    }

    fn read_text(&self) -> String {
        fs::read_to_string(self.0.path().join("policy.toml")).unwrap()
    }

    fn load_policy(&self) -> Policy {
        parse_policy(&self.read_text()).unwrap()
    }

    /// Runs a line such as `allow ann read /x --via relay`.
    fn run_command(&self, line: &str) -> Result<String, PolicyError> {
        let mut words = split_words(line.trim_start_matches("wayfare ")).into_iter();
        let (mut plain, mut via) = (Vec::new(), Vec::new());
        while let Some(word) = words.next() {
            match word.as_str() {
                "--via" => via.extend(words.next()),
                "--" => plain.extend(words.by_ref()),
                _ => plain.push(word),
            }
        }
        let command = if plain[0] == "allow" { allow_grant } else { disallow_grant };
        command(self.0.path(), &plain[1], &plain[2], &plain[3..], &via)
    }
}

#[test]
fn decisions_follow_owner_route_and_pattern() {
    for text in [EXAMPLE.to_owned(), format!("\u{feff}{}", EXAMPLE.replace('\n', "\r\n"))] {
        let policy = parse_policy(&text).unwrap();
        for (owner, route, request, expected) in [
            ("ann", "", "read /var/log/syslog", "allow"),
            ("ann", "", "read /var/log2", "wayfare allow ann read /var/log2"),
            ("ann", "", "write /var/log/x", "wayfare allow ann write /var/log/x"),
            ("ann", "beta relay db7", "read /var/log/x", "allow"),
            (
                "ann",
                "web1 relay web2 web1",
                "read /var/log/x",
                "wayfare allow ann read /var/log --via web1 --via web2",
            ),
            ("ann", "", "exec who -a", "allow"),
            ("ann", "", "exec /usr/bin/systemctl is-active nginx", "allow"),
            ("ann", "", "exec /usr/bin/systemctl stop nginx", "ask"),
            ("ann", "web1", "exec /usr/bin/id", "wayfare allow ann exec /usr/bin/id --via web1"),
            ("ann", "", "connect localhost:5432", "allow"),
            ("ann", "", "listen 127.0.0.1:5432", "wayfare allow ann listen 127.0.0.1:5432"),
            ("ann", "", "screen", "allow"),
            ("ann", "", "read /srv/public/x", "allow"),
            ("ann", "relay", "read /srv/public/x", "wayfare allow ann read /srv/public/x"),
            ("bob", "", "read /srv/public/x", "allow"),
            ("bob", "web1", "read /srv/shared/x", "allow"),
            ("bob", "", "screen", "wayfare allow bob screen"),
        ] {
            assert_eq!(
                decide_request(&policy, &create_visitor(owner, route), request),
                expected,
                "{owner} {route} {request}"
            );
        }
    }
}

#[test]
fn limits_and_trust_have_defaults() {
    let policy = parse_policy(EXAMPLE).unwrap();
    let cpu = CpuBudget { amount: Duration::from_secs(20), per: Duration::from_secs(60) };
    let anyone = Limits { mail: 1000, ..Limits::default() };
    assert_eq!(
        policy.compute_owner_limits("ann"),
        Limits { cpu, memory: 256 << 20, agents: 5000, ..anyone }
    );
    assert_eq!(policy.compute_owner_limits("bob"), anyone);
    assert_eq!(parse_policy(TEMPLATE).unwrap().compute_owner_limits("bob").memory, 64 << 20);
    assert_eq!(
        policy.compute_visitor_limits(&create_visitor("ann", "relay")),
        policy.compute_owner_limits("ann")
    );
    assert_eq!(
        policy.compute_visitor_limits(&create_visitor("ann", "web1")),
        anyone,
        "an untrusted route raises nothing and escapes nothing"
    );
    assert_eq!(
        [
            policy.get_confidence("relay", true),
            policy.get_confidence("a", true),
            policy.get_confidence("a", false)
        ],
        [80, 100, 50]
    );
}

#[test]
fn a_parse_error_reports_its_line() {
    for (invalid_line, reason) in [
        ("reed = [\"/a\"]", "unknown key \"reed\""),
        ("read = \"/a\"", "expected a list"),
        ("read = [\"a\"]", "full path"),
        ("read = [\"~/a\"]", "full path"),
        ("read = [\"/a/../b\"]", "full path"),
        ("read = [\"/a/*.log\"]", "not a pattern"),
        ("read = [7]", "expected text"),
        ("read = [\"/a\" \"/b\"]", "comma"),
        ("exec = [\"who\"]", "full path"),
        ("exec = [[]]", "names no program"),
        ("exec = [[\"/a\", \"**\", \"x\"]]", "must come last"),
        ("exec = [{ program = \"/a\", confined = false }]", "unknown key \"confined\""),
        ("exec = [{ confine = false }]", "no `program`"),
        ("connect = [\"db\"]", "HOST:PORT"),
        ("screen = \"yes\"", "true or false"),
        ("memory = \"lots\"", "unit"),
        ("memory = -1", "not a size"),
        ("cpu = \"10s\"", "not a rate"),
        ("wall = 30", "not a time"),
        ("via = [\"a b\"]", "not a valid name"),
        ("ask = { memory = \"1GiB\" }", "unknown key \"memory\""),
        ("[owner.ANN]", "two entries"),
        ("[owners.bob]", "unknown key \"owners\""),
    ] {
        for (start, line_end) in [("", "\n"), ("\u{feff}", "\r\n")] {
            let text = [start, "[owner.ann]", invalid_line, ""].join(line_end);
            let error = parse_policy(&text).unwrap_err().to_string();
            assert!(
                error.starts_with("policy.toml, line 3: ") && error.contains(reason),
                "{invalid_line}: {error}"
            );
        }
    }
    assert!(
        parse_policy("[trust]\nrelay = 101").unwrap_err().to_string().contains("line 2: trust is")
    );
}

#[test]
fn the_suggested_line_permits_what_was_denied() {
    let limited = "[owner.ann]\nexec = [[\"/usr/bin/df\", \"/\"], { program = \"/opt/x\", confine = false }]\n";
    for request in [
        "read '/a b/$(c)'",
        "write /a",
        "exec id -u",
        "exec df -h",
        "exec df",
        "exec /opt/x",
        "exec '/a b/c' x",
        "connect [::1]:80",
        "screen",
    ] {
        for route in ["", "web1 web2"] {
            let (home, visitor) = (Home::with_policy(limited), create_visitor("ann", route));
            let line = decide_request(&home.load_policy(), &visitor, request);
            if line != "allow" {
                home.run_command(&line).unwrap();
            }
            assert_eq!(decide_request(&home.load_policy(), &visitor, request), "allow", "{line}");
            assert_ne!(
                decide_request(&home.load_policy(), &visitor, "exec df -a"),
                "allow",
                "{line}"
            );
            assert!(home.read_text().contains("confine = false"), "{line}");
        }
    }
}

#[test]
fn a_denial_contains_no_control_characters() {
    let (policy, visitor) = (Policy::default(), create_visitor("ann", ""));
    let permission = wayfare_os::Permission::Read("/a\n\u{1b}[2J\u{202e}".into());
    let Decision::Deny(denial) =
        policy.decide_access(&visitor, &permission, |grant| ResolvedGrant::new(grant.clone(), &[]))
    else {
        panic!()
    };
    assert!(denial.to_string().chars().all(|c| c.is_ascii_graphic() || c == ' '), "{denial}");
}

#[test]
fn a_host_given_for_one_grant_widens_no_other() {
    let home = Home::with_policy("[owner.ann]\nread = [\"/a\"]\nvia = [\"relay\"]\n");
    let report = home.run_command("allow ann read /b --via web1").unwrap();
    assert_eq!(
        report,
        "allowed: ann may read /b, from the owner's own hosts or via relay, web1 (line 2)"
    );
    assert_eq!(
        home.read_text(),
        "[owner.ann]\nread = [\"/a\", { path = \"/b\", via = [\"web1\"] }]\nvia = [\"relay\"]\n"
    );
    let allowed = |path: &str| {
        decide_request(&home.load_policy(), &create_visitor("ann", "web1"), &format!("read {path}"))
            == "allow"
    };
    assert_eq!((allowed("/a"), allowed("/b")), (false, true));

    home.run_command("disallow ann read /b --via web1").unwrap();
    assert_eq!((allowed("/a"), allowed("/b")), (false, false));
    assert!(
        home.run_command("allow ann via web1")
            .unwrap()
            .contains("ann may read /a, from the owner's own hosts or via relay, web1")
    );
    assert_eq!((allowed("/a"), allowed("/b")), (true, true));
    home.run_command("disallow ann via web1").unwrap();
    assert_eq!((allowed("/a"), allowed("/b")), (false, false));
}

#[test]
fn edits_keep_comments_and_line_ends() {
    let before = "# top\n[owner.Ann] # her\nread = [\n    # logs\n    \"/a\", # first\n    \"/b\", # second\n]\nscreen = true # why\n";
    let after = "# top\n[owner.Ann] # her\nread = [\n    # logs\n    # first\n    \"/b\", # second\n    \"/c\",\n]\nscreen = false # why\n\n[owner.\"*\"]\nexec = [\"/usr/bin/who\"]\n";
    for line_end in ["\n", "\r\n"] {
        let home = Home::with_policy(&before.replace('\n', line_end));
        for line in [
            "allow ann read /c",
            "allow ANN read /c/",
            "disallow ann read /a",
            "disallow ann screen",
            "allow '*' exec who",
        ] {
            home.run_command(line).unwrap();
        }
        assert_eq!(home.read_text(), after.replace('\n', line_end));
    }
    let home = Home::with_policy(TEMPLATE);
    home.run_command("allow ann screen").unwrap();
    assert_eq!(home.read_text(), format!("{TEMPLATE}\n[owner.ann]\nscreen = true\n"));
}

#[test]
fn every_way_of_writing_an_entry_can_be_edited() {
    for text in [
        "",
        "\u{feff}[trust]\na = 1",
        "owner.ann.exec = [\"/a\"]",
        "owner = { ann = { exec = [\"/a\"] } }",
        "owner = {}",
        "[owner]\nann = { exec = [] }",
        "[[owner.ann.exec]]\nprogram = \"/a\"",
        "[[owner.ann.exec]]\nprogram = \"/b\"\nconfine = false",
        "[owner.ann]\nexec = [\n  \"/a\" # last\n]",
    ] {
        let home = Home::with_policy(text);
        let allowed = || {
            decide_request(&home.load_policy(), &create_visitor("ann", "web1"), "exec /b")
                == "allow"
        };
        for line in [
            "allow ann exec /b",
            "allow ann exec /b --via web1",
            "allow ann screen --via web1",
            "allow bob screen",
        ] {
            home.run_command(line).unwrap_or_else(|error| panic!("{text}: {line}: {error}"));
        }
        assert!(allowed(), "{}", home.read_text());
        home.run_command("disallow ann exec /b").unwrap();
        assert!(!allowed(), "{}", home.read_text());
        assert_eq!(home.read_text().matches('#').count(), text.matches('#').count());
    }
}

#[test]
fn disallow_says_what_still_permits_it() {
    let home = Home::with_policy(
        "[owner.ann]\nread = [\"/a\", \"/a/b\"]\n[owner.\"*\"]\nread = [\"/a/b/c\"]\n",
    );
    let report = home.run_command("disallow ann read /a/b").unwrap();
    assert!(
        report.contains("still allowed: ann may read /a,")
            && report.contains("still allowed: any owner may read /a/b/c,"),
        "{report}"
    );
    let (before, error) =
        (home.read_text(), home.run_command("disallow ann read /a/b").unwrap_err().to_string());
    assert!(error.contains("no such grant") && error.contains("ann may read /a,"), "{error}");
    assert_eq!(home.read_text(), before);
}

#[test]
fn a_bad_command_or_a_broken_file_changes_nothing() {
    for (text, line, reason) in [
        ("", "allow ann raed /a", "not a kind"),
        ("", "allow ann read", "takes one path"),
        ("", "allow ann via", "name a host"),
        ("", "allow 'a b' screen", "not a valid name"),
        ("", "allow ann screen --via 'a b'", "not a valid name"),
        ("[owner.ann]\nread = 1", "allow ann screen", "line 2"),
    ] {
        let home = Home::with_policy(text);
        let error = home.run_command(line).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
        assert_eq!(home.read_text(), text);
    }
}

#[test]
fn edits_at_the_same_time_are_all_kept() {
    let home = &Home::with_policy("");
    std::thread::scope(|scope| {
        (0..8).for_each(|n| {
            drop(scope.spawn(move || home.run_command(&format!("allow ann read /{n}")).unwrap()))
        })
    });
    assert_eq!(home.load_policy().iter_visitor_rules(&create_visitor("ann", "")).count(), 8);
}

#[test]
fn check_warns_of_unsafe_or_ineffective_grants() {
    let warnings = |text: &str| {
        check_policy(Home::with_policy(&format!("[owner.ann]\n{text}")).0.path())
            .unwrap()
            .join("\n")
    };
    assert_eq!(
        warnings("exec = [\"/usr/bin/who\"]\nwrite = [\"/srv\"]\n[owner.bob]\nwrite = [\"/usr\"]"),
        ""
    );
    for (text, warning) in [
        ("exec = [\"/bin/sh\"]", "line 2: `exec /bin/sh` for ann is a shell"),
        ("exec = [\"*\"]", "every program"),
        ("exec = [{ program = \"/usr/bin/who\", confine = false }]", "unconfined"),
        ("exec = [\"/usr/bin/who\"]\nwrite = [\"/usr\"]", "overwritten under the grant on line 3"),
        (
            "exec = [\"/usr/bin/who\"]\n[owner.\"*\"]\nwrite = [\"/usr/bin/who\"]",
            "overwritten under the grant on line 4",
        ),
        ("exec = [\"/opt/none/systemctl\"]", "sockets = [\"unix\"]"),
        ("exec = [\"/opt/none/x\"]", "not installed"),
    ] {
        assert!(warnings(text).contains(warning), "{text}: {}", warnings(text));
    }
}

#[test]
fn a_launch_grant_means_the_same_wherever_it_is_read() {
    let pin = |text| resolve_launch_grant(text, Path::new("/srv")).unwrap();
    assert_eq!(parse_launch_grant(&pin("write:./out")).unwrap(), Grant::Write("/srv/out".into()));
    assert_eq!(parse_launch_grant(&pin("screen")).unwrap(), Grant::Screen);
    assert_eq!(pin("exec:who"), "exec:/usr/bin/who");
    assert_eq!(
        kind::format_subject_words(&parse_launch_grant(&pin("exec:who -q")).unwrap()),
        ["/usr/bin/who", "-q"]
    );
    assert!(parse_launch_grant("write:out").is_err());
}
