//! Removal of single rules, by id and by the arguments of `disallow`.

use super::*;

/// Rules that differ in one respect each, in every form that the file allows.
const SIMILAR_RULES: &str = r#"[owner.ann]
via = ["relay"]
read = ["/srv", { path = "/srv", via = ["web1"] }, { path = "/srv/", via = ["web2"] }, "/srv"]
write = ["/srv"]
screen = { via = ["web1"] }
ask = { exec = ["/opt/df", "*"], read = ["/srv"], screen = true }
exec = [
    "/opt/df", # any arguments
    ["/opt/df"], ["/opt/df", "-h"], ["/opt/df", "-i"],
    { program = "/opt/df", confine = false },
    { program = "/opt/df", timeout = "1h", env = { A = "it's" }, via = ["tag:db"] },
]

[[owner."*".exec]]
program = "/opt/df"

[[owner."*".exec]]
program = "/opt/df"
sockets = ["ip"]

[owner.Bob.ask]
read = ["/srv"]
"#;

fn list_rules(home: &Home) -> Vec<GrantView> {
    build_policy_summary(&LivePolicy::open(home.0.path()).unwrap(), "beta").grants
}

/// Returns the content of each rule, sorted, without its id and line number.
fn summarize_rules(rules: &[GrantView]) -> Vec<String> {
    let summarize_rule = |GrantView { owner, kind, what, terms, via, ask, .. }: &GrantView| {
        format!("{owner} {kind} {what:?} {terms:?} {via:?} {ask}")
    };
    let mut summaries: Vec<_> = rules.iter().map(summarize_rule).collect();
    summaries.sort();
    summaries
}

#[test]
fn an_id_removes_exactly_its_rule_once_although_the_file_has_changed() {
    let rule_count = list_rules(&Home::with_policy(SIMILAR_RULES)).len();
    assert_eq!(rule_count, 19);
    for index in 0..rule_count {
        let home = Home::with_policy(SIMILAR_RULES);
        let id = list_rules(&home).remove(index).id;
        let edited = SIMILAR_RULES.replacen("read = [", "read = [\n\"/first\", ", 1);
        let home = Home::with_policy(&format!("\u{feff}{}", edited.replace('\n', "\r\n")));
        let mut expected = list_rules(&home);
        expected.retain(|rule| rule.id != id);
        assert_eq!(expected.len(), rule_count);

        remove_rule(home.0.path(), &id).unwrap();
        let repeated = remove_rule(home.0.path(), &id);
        assert!(matches!(repeated, Err(PolicyError::UnknownRuleId(_))), "{repeated:?}");
        assert_eq!(summarize_rules(&list_rules(&home)), summarize_rules(&expected));
    }
}

#[test]
fn the_long_form_of_each_grant_selects_exactly_that_grant() {
    let policy = parse_policy(SIMILAR_RULES).unwrap();
    let rules = policy.entries.values().flat_map(|it| it.rules.iter().map(move |rule| (it, rule)));
    for (index, (entry, rule)) in rules.enumerate().filter(|(_, (_, rule))| !rule.ask) {
        let home = Home::with_policy(SIMILAR_RULES);
        let mut expected = list_rules(&home);
        expected.remove(index);
        let (kind, what) =
            (GrantKind::from_grant(&rule.grant).as_key(), [format::format_long_form(rule)]);
        disallow_grant(home.0.path(), &entry.owner, kind, &what, &[]).unwrap();
        assert_eq!(summarize_rules(&list_rules(&home)), summarize_rules(&expected), "{what:?}");
    }
}

#[test]
fn arguments_that_match_no_single_grant_change_nothing() {
    let text = "[owner.ann]\nexec = [['/opt/df', '-h']]\n\
                read = [{ path = '/srv', via = ['web1'] }, { path = '/srv', via = ['web2'] }]\n";
    let home = Home::with_policy(text);
    let result = home.run_command("disallow ann exec /opt/df");
    assert!(matches!(result, Err(PolicyError::NoSuchGrant { .. })), "{result:?}");
    let Err(PolicyError::AmbiguousGrant { commands, .. }) =
        home.run_command("disallow ann read /srv")
    else {
        panic!("expected an ambiguous match")
    };
    assert_eq!(home.read_text(), text);
    home.run_command(&commands[1]).unwrap();
    assert_eq!(home.read_text(), text.replace(", { path = '/srv', via = ['web2'] }", ""));
}

#[test]
fn a_host_is_removed_from_one_grant_only() {
    let home = Home::with_policy(
        "[owner.ann]\nexec = [{ program = '/opt/df', via = ['web1', 'web2'] }, \
         { program = ['/opt/df', '-h'], via = ['web1'] }]\n",
    );
    let report = home.run_command("disallow ann exec /opt/df --via WEB1 --via web3").unwrap();
    assert_eq!(report.lines().next(), Some("removed: ann exec /opt/df --via web1"));
    let via_lists: Vec<_> = list_rules(&home).into_iter().map(|rule| rule.via).collect();
    assert_eq!(via_lists, [["web2"], ["web1"]]);
}

#[test]
fn allow_reports_the_grant_that_it_replaces() {
    let home = Home::with_policy("[owner.ann]\nexec = [{ program = '/opt/df', via = ['web1'] }]\n");
    let report =
        home.run_command(r#"allow ann exec '{ program = "/opt/df", timeout = "1h" }'"#).unwrap();
    let first_line = report.lines().next().unwrap();
    assert!(first_line.starts_with("replaced: ") && first_line.contains("via web1"), "{report}");
}
