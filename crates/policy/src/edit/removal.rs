//! Removes one rule from `policy.toml`, selected by its id or by the arguments of `wayfare disallow`.
//!
//! A call never changes more than one rule. If the arguments match several different rules, it fails
//! and lists a command for each.

use std::collections::BTreeSet;
use std::path::Path;

use toml_edit::Item;
use wayfare_os::Grant;

use super::{PolicyEditor, VIA, describe_entry, layout, parse_hosts, remove_hosts};
use crate::format::format_long_form;
use crate::kind::{format_grant_arguments, format_subject_words, quote_shell_word};
use crate::{
    Entry, GrantKind, GrantResolver, Policy, PolicyError, Rule, Via, parse, parse_owner_name,
    review,
};

/// The rule that the arguments of `disallow` describe.
pub(crate) struct RuleSelector {
    rule: Rule,
    /// A long form also selects by a program's options, and by `via` if it has that key.
    is_long_form: bool,
}

impl RuleSelector {
    /// Parses `subject`, resolving a relative path against `directory`.
    pub fn parse(kind: &str, subject: &[String], directory: &Path) -> Result<Self, PolicyError> {
        let kind = GrantKind::parse(kind)?;
        let value = kind.build_value(subject, directory)?;
        let is_long_form = value.is_inline_table();
        let rule = parse::parse_rule(kind, &Item::Value(value));
        Ok(Self { rule: rule.map_err(|error| PolicyError::Usage(error.message))?, is_long_form })
    }

    fn matches(&self, rule: &Rule, resolver: &GrantResolver) -> bool {
        let has_same_path = || {
            resolver.resolve_grant(&rule.grant).real_path()
                == resolver.resolve_grant(&self.rule.grant).real_path()
        };
        let has_same_subject = match (&rule.grant, &self.rule.grant) {
            (Grant::Exec(stored), Grant::Exec(selected)) => {
                let mut expected = if self.is_long_form { selected } else { stored }.clone();
                expected.program.clone_from(&stored.program);
                expected.arguments.clone_from(&selected.arguments);
                *stored == expected && has_same_path()
            }
            (Grant::Read(_), Grant::Read(_)) | (Grant::Write(_), Grant::Write(_)) => {
                has_same_path()
            }
            (stored, selected) => stored == selected,
        };
        !rule.ask
            && has_same_subject
            && (self.rule.via.is_empty() || has_same_hosts(&rule.via, &self.rule.via))
    }

    /// Returns the rules of `entry` that match best. With `via`, each lists one of those hosts.
    fn find_rules<'a>(
        &self,
        entry: &'a Entry,
        via: &[Via],
        resolver: &GrantResolver,
    ) -> Vec<&'a Rule> {
        let lists_host = |rule: &Rule| via.is_empty() || via.iter().any(|it| rule.via.contains(it));
        let mut rules: Vec<_> =
            entry.rules.iter().filter(|it| self.matches(it, resolver) && lists_host(it)).collect();
        let expected_via = if self.rule.via.is_empty() { via } else { &self.rule.via };
        let has_same_spelling = |rule: &Rule| {
            format_subject_words(&rule.grant) == format_subject_words(&self.rule.grant)
        };
        let is_exact =
            |rule: &Rule| rule.grant == self.rule.grant && has_same_hosts(&rule.via, expected_via);
        for is_preferred in [&has_same_spelling as &dyn Fn(&Rule) -> bool, &is_exact] {
            if rules.iter().any(|rule| is_preferred(rule)) {
                rules.retain(|rule| is_preferred(rule));
            }
        }
        rules
    }
}

/// Removes one grant, or with `via` only those hosts from it. The report names what still permits it.
pub fn disallow_grant(
    home: &Path,
    owner: &str,
    kind: &str,
    subject: &[String],
    via: &[String],
) -> Result<String, PolicyError> {
    let owner = parse_owner_name(owner)?;
    let mut editor = PolicyEditor::open(home)?;
    let policy = editor.before.clone();
    let no_such_grant = |advice| PolicyError::NoSuchGrant { owner: owner.clone(), advice };
    if kind.eq_ignore_ascii_case(VIA) {
        if !remove_hosts(editor.key(&owner, VIA), &parse_hosts(&[subject, via].concat())?) {
            return Err(no_such_grant(describe_entry(&policy, &owner)));
        }
        return Ok(describe_entry(&editor.save()?, &owner));
    }
    let selector =
        RuleSelector::parse(kind, subject, &std::env::current_dir().unwrap_or_default())?;
    let (via, resolver) = (parse_hosts(via)?, GrantResolver::new(&policy, &[]));
    let empty_entry = Entry::default();
    let entry = policy.entries.get(&owner).unwrap_or(&empty_entry);
    let rules = selector.find_rules(entry, &via, &resolver);
    // Of identical rules the last is removed, which leaves the order of precedence unchanged.
    let Some(&rule) = rules.last() else {
        let related = describe_overlapping(&policy, &owner, &selector.rule.grant, &resolver);
        return Err(no_such_grant(match related.is_empty() {
            true => "Nothing else in the policy permits it".into(),
            false => format!("These rules overlap it:\n{}", related.join("\n")),
        }));
    };
    if rules.iter().any(|it| it.grant != rule.grant || !has_same_hosts(&it.via, &rule.via)) {
        let commands = rules.iter().map(|rule| format_command(&owner, rule, &via)).collect();
        return Err(PolicyError::AmbiguousGrant { owner, commands });
    }
    apply_removal(editor, entry, rule, &via)
}

/// Removes the rule whose id in an [`PolicySummary`](crate::PolicySummary) is `id`.
pub fn remove_rule(home: &Path, id: &str) -> Result<String, PolicyError> {
    let editor = PolicyEditor::open(home)?;
    let policy = editor.before.clone();
    let found = policy.entries.values().find_map(|entry| {
        let index = entry.compute_rule_ids().iter().position(|candidate| candidate == id)?;
        Some((entry, &entry.rules[index]))
    });
    let (entry, rule) = found.ok_or_else(|| PolicyError::UnknownRuleId(id.to_owned()))?;
    apply_removal(editor, entry, rule, &[])
}

/// Removes `rule`, which is an element of `entry.rules`, or with `via` only those hosts from it.
fn apply_removal(
    mut editor: PolicyEditor,
    entry: &Entry,
    rule: &Rule,
    via: &[Via],
) -> Result<String, PolicyError> {
    let (owner, kind) = (&entry.owner, GrantKind::from_grant(&rule.grant));
    let preceding = entry.rules.iter().take_while(|other| !std::ptr::eq(*other, rule));
    let index = preceding
        .filter(|it| it.ask == rule.ask && GrantKind::from_grant(&it.grant) == kind)
        .count();
    let grants = match rule.ask {
        true => &mut editor.key(owner, "ask")[kind.as_key()],
        false => editor.key(owner, kind.as_key()),
    };
    let removed = if via.is_empty() {
        layout::remove_element(grants, index);
        review::describe_rule(entry, rule)
    } else {
        remove_hosts(&mut layout::get_element(grants, index)[VIA], via);
        let listed = via.iter().filter(|host| rule.via.contains(host));
        let listed: Vec<_> = listed.map(Via::to_string).collect();
        format!("{owner} {}", format_grant_arguments(&rule.grant, &listed))
    };
    let policy = editor.save()?;
    let remaining =
        describe_overlapping(&policy, owner, &rule.grant, &GrantResolver::new(&policy, &[]));
    let mut report = vec![format!("removed: {removed}")];
    report.extend(remaining.iter().map(|rule| format!("still allowed: {rule}")));
    report.extend(review::describe_manager_override(&policy, &rule.grant));
    Ok(report.join("\n"))
}

fn has_same_hosts(left: &[Via], right: &[Via]) -> bool {
    BTreeSet::from_iter(left) == BTreeSet::from_iter(right)
}

/// Returns the `wayfare disallow` command that selects exactly `rule`.
fn format_command(owner: &str, rule: &Rule, via: &[Via]) -> String {
    let (kind, long_form) =
        (GrantKind::from_grant(&rule.grant), quote_shell_word(&format_long_form(rule)));
    let options = via.iter().map(|host| format!(" --via {}", quote_shell_word(&host.to_string())));
    let options: String = options.collect();
    format!("wayfare disallow {} {kind} {long_form}{options}", quote_shell_word(owner))
}

/// Describes the rules for `owner` that permit all or part of `grant`.
fn describe_overlapping(
    policy: &Policy,
    owner: &str,
    grant: &Grant,
    resolver: &GrantResolver,
) -> Vec<String> {
    let contains = |outer: &Grant, inner: &Grant| {
        let permission = GrantKind::from_grant(inner)
            .parse_permission(&format_subject_words(inner), Path::new("/"));
        permission.is_ok_and(|permission| resolver.resolve_grant(outer).may_cover(&permission))
    };
    let overlaps = |rule: &Rule| {
        rule.grant == *grant || contains(&rule.grant, grant) || contains(grant, &rule.grant)
    };
    policy
        .iter_owner_rules(owner)
        .filter(|(_, rule)| overlaps(rule))
        .map(|(entry, rule)| review::describe_rule(entry, rule))
        .collect()
}
