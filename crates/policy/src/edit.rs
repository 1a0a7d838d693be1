//! `wayfare allow` and `wayfare disallow`, which change one grant and preserve the rest of the
//! file.
//!
//! An entry's `via` applies to all of its grants, so adding a host there for one grant would widen
//! the others. The hosts given with `--via` are therefore written on the grant itself.

mod editor;
mod layout;
mod removal;

use std::path::Path;

use toml_edit::{Array, InlineTable, Item, Value};
use wayfare_os::Grant;

use super::entry::read_host_owner;
use super::kind::format_subject_words;
use super::{
    ANY_OWNER, GrantKind, Policy, PolicyError, Rule, Via, join_with_commas, parse,
    parse_owner_name, review,
};
pub(super) use editor::{PolicyEditor, lock_home, replace_file};
pub(super) use layout::set as set_value;
pub(super) use removal::RuleSelector;
pub use removal::{disallow_grant, remove_rule};

/// The word in place of a kind that edits the entry's own list of hosts.
pub(super) const VIA: &str = "via";

/// Adds a grant, or adds the hosts in `via` to an existing one. Returns a report of the resulting
/// rules.
pub fn allow_grant(
    home: &Path,
    owner: &str,
    kind: &str,
    subject: &[String],
    via: &[String],
) -> Result<String, PolicyError> {
    add_grant(home, owner, kind, subject, via, ConflictMode::Merge)
}

/// Like [`allow_grant`], but leaves a grant for the same command with other options unchanged. An
/// approval must neither extend such a grant to further hosts nor replace it.
pub fn allow_exact_grant(
    home: &Path,
    owner: &str,
    kind: &str,
    subject: &[String],
    via: &[String],
) -> Result<String, PolicyError> {
    add_grant(home, owner, kind, subject, via, ConflictMode::Keep)
}

/// What to do with an existing grant for the same command that has other options.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ConflictMode {
    /// A short form extends it, and a long form replaces it.
    Merge,
    Keep,
}

fn add_grant(
    home: &Path,
    owner: &str,
    kind: &str,
    subject: &[String],
    via: &[String],
    conflict_mode: ConflictMode,
) -> Result<String, PolicyError> {
    let owner = parse_owner_name(owner)?;
    let mut editor = PolicyEditor::open(home)?;
    if kind.eq_ignore_ascii_case(VIA) {
        let hosts = parse_hosts(&[subject, via].concat())?;
        if hosts.is_empty() {
            return Err(PolicyError::Usage("name a host, a `tag:TAG` or `*`".into()));
        }
        add_hosts(editor.key(&owner, VIA), &hosts);
        return Ok(describe_entry(&editor.save()?, &owner));
    }
    let (kind, mut value, grant) = parse_grant_arguments(kind, subject)?;
    let hosts = parse_hosts(via)?;
    let previous_entry = editor.before.entries.get(&owner).cloned().unwrap_or_default();
    let mut report = Vec::new();
    let grants = editor.key(&owner, kind.as_key());
    let has_options = value.is_inline_table() || conflict_mode == ConflictMode::Keep;
    let same = |rule: &Rule| {
        if has_options {
            rule.grant == grant
        } else {
            format_subject_words(&rule.grant) == format_subject_words(&grant)
        }
    };
    let (index, grant) = match parse_rules(kind, grants)
        .into_iter()
        .enumerate()
        .find(|(_, rule)| same(rule))
    {
        Some((index, rule)) => (index, rule.grant),
        None => {
            // Of two grants for the same command the first applies, so the old one is removed.
            let is_replaced = |rule: &Rule| {
                conflict_mode == ConflictMode::Merge
                    && !rule.ask
                    && GrantKind::from_grant(&rule.grant) == kind
                    && format_subject_words(&rule.grant) == format_subject_words(&grant)
            };
            for rule in previous_entry.rules.iter().filter(|rule| is_replaced(rule)) {
                report.push(format!("replaced: {}", review::describe_rule(&previous_entry, rule)));
            }
            let outdated = find_rule_indices(kind, grants, is_replaced);
            outdated.into_iter().rev().for_each(|index| layout::remove_element(grants, index));
            value.decor_mut().clear();
            (layout::push_grant(kind, grants, value), grant)
        }
    };
    if !hosts.is_empty() {
        add_hosts(convert_to_long_form(kind, layout::get_element(grants, index)), &hosts);
    }
    let policy = editor.save()?;
    for (entry, rule) in policy
        .iter_owner_rules(&owner)
        .filter(|(entry, rule)| entry.owner == owner && rule.grant == grant)
    {
        report.push(format!("allowed: {}", review::describe_rule(entry, rule)));
        report.extend(
            review::list_rule_warnings(&policy, entry, rule, home)
                .iter()
                .map(|text| format!("warning: {text}")),
        );
    }
    report.extend(review::describe_manager_override(&policy, &grant));
    if owner != ANY_OWNER
        && !policy.is_owner_admitted(&owner, read_host_owner(home) == Some(owner.clone()))
    {
        report.push(format!("note: {owner}'s agents may not enter until `wayfare admit {owner}`"));
    }
    Ok(report.join("\n"))
}

fn parse_grant_arguments(
    kind: &str,
    subject: &[String],
) -> Result<(GrantKind, Value, Grant), PolicyError> {
    let kind = GrantKind::parse(kind)?;
    let value = kind.build_value(subject, &std::env::current_dir().unwrap_or_default())?;
    let grant = kind.parse_grant(&value)?;
    Ok((kind, value, grant))
}

pub(super) fn parse_hosts(words: &[String]) -> Result<Vec<Via>, PolicyError> {
    words
        .iter()
        .flat_map(|word| word.split(','))
        .map(|host| Via::parse(host).map_err(PolicyError::from))
        .collect()
}

/// Parses the rules under one key of a file that is known to be valid.
fn parse_rules(kind: GrantKind, grants: &Item) -> Vec<Rule> {
    let items = parse::list_grant_items(kind, grants).unwrap_or_default();
    items.iter().map_while(|item| parse::parse_rule(kind, item).ok()).collect()
}

fn find_rule_indices(
    kind: GrantKind,
    grants: &Item,
    predicate: impl Fn(&Rule) -> bool,
) -> Vec<usize> {
    parse_rules(kind, grants)
        .iter()
        .enumerate()
        .filter(|(_, rule)| predicate(rule))
        .map(|(index, _)| index)
        .collect()
}

/// Rewrites `grant` as an inline table, and returns its `via` item.
fn convert_to_long_form(kind: GrantKind, grant: &mut Item) -> &mut Item {
    if let Item::Value(short) = grant
        && !short.is_inline_table()
    {
        let mut long = InlineTable::new();
        *long.decor_mut() = std::mem::take(short.decor_mut());
        long.extend(kind.get_subject_key().map(|key| (key, short.clone())));
        *short = long.into();
    }
    if let Some(table) = grant.as_inline_table_mut() {
        table.fmt();
    }
    &mut grant[VIA]
}

fn get_host_at(list: &Item, index: usize) -> Option<Via> {
    Via::parse(list.get(index)?.as_str()?).ok()
}

fn add_hosts(list: &mut Item, hosts: &[Via]) {
    let list = list.or_insert(toml_edit::value(Array::new()));
    for host in hosts {
        if !(0..).map_while(|index| get_host_at(list, index)).any(|listed| listed == *host) {
            layout::append_value(list, host.to_string().into());
        }
    }
}

fn remove_hosts(list: &mut Item, hosts: &[Via]) -> bool {
    let listed: Vec<_> = (0..).map_while(|index| get_host_at(list, index)).enumerate().collect();
    let to_remove: Vec<_> = listed.into_iter().filter(|(_, host)| hosts.contains(host)).collect();
    to_remove.iter().rev().for_each(|(index, _)| layout::remove_element(list, *index));
    !to_remove.is_empty()
}

fn describe_entry(policy: &Policy, owner: &str) -> String {
    let entry = policy.entries.get(owner);
    let owner_label = if owner == ANY_OWNER { "any owner" } else { owner };
    let summary = match entry.map(|entry| &entry.via).filter(|via| !via.is_empty()) {
        Some(via) => format!(
            "Every grant to {owner_label}, now or later, holds via {}",
            join_with_commas(via)
        ),
        None => format!("No host is trusted for every grant to {owner_label}"),
    };
    let rules = entry
        .iter()
        .flat_map(|entry| entry.rules.iter().map(|rule| review::describe_rule(entry, rule)));
    [summary].into_iter().chain(rules).collect::<Vec<_>>().join("\n")
}
