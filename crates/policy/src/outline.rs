//! The policy in force as a table, for the console and the API.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use wayfare_os::Grant;

use super::format::format_options;
use super::kind::format_subject_words;
use super::{Entry, GrantKind, LivePolicy, Manager, Policy, Rule, Via, live, review};

/// A summary of a host's policy. All fields but `text` and `error_message` describe the policy in
/// force, which is an earlier version while the file is invalid.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct PolicySummary {
    /// The whole of `policy.toml`.
    pub text: String,
    /// Why the file can't be read or parsed.
    #[serde(rename = "mistake")]
    pub error_message: Option<String>,
    /// The warnings of `wayfare policy check`.
    pub warnings: Vec<String>,
    /// Every rule.
    pub grants: Vec<GrantView>,
    /// The owners whose agents may not enter. `*` is every owner that is not in `admitted`.
    pub refused: Vec<String>,
    /// The owners whose agents may enter although `*` is refused.
    pub admitted: Vec<String>,
    /// The script of each manager that has been replaced. Its decision overrides `grants`.
    pub managers: BTreeMap<String, String>,
}

/// A rule, as the arguments of `wayfare allow`.
#[derive(Debug, Serialize, Deserialize)]
pub struct GrantView {
    /// Selects this rule for [`remove_rule`](super::remove_rule).
    pub id: String,
    /// The owner that the rule applies to, or `*`.
    pub owner: String,
    /// The kind of grant.
    pub kind: String,
    /// The path, command or address.
    pub what: Vec<String>,
    /// A program's options that differ from the defaults, each as `key = value`.
    pub terms: Vec<String>,
    /// The hosts that are trusted for this rule.
    pub via: Vec<String>,
    /// Whether each use needs approval.
    pub ask: bool,
    /// The rule's line number in the file.
    pub line: usize,
}

/// Describes the policy that `live_policy` enforces on a host that belongs to `host_owner`.
pub fn build_policy_summary(live_policy: &LivePolicy, host_owner: &str) -> PolicySummary {
    let (policy, file) = (live_policy.get_current(), live::get_policy_path(live_policy.home()));
    let (text, error) = match live::read_policy_text(&file) {
        Ok(text) => (text.clone(), Policy::parse(&text, &file).err()),
        Err(error) => (String::new(), Some(error)),
    };
    let (refused, admitted) = policy.list_entry_decisions(Some(host_owner));
    let get_script = |manager: Manager| {
        Some((manager.to_string(), policy.get_manager_script(manager)?.display().to_string()))
    };
    let grants = policy.entries.values().flat_map(|entry| {
        let ids = entry.compute_rule_ids();
        entry.rules.iter().zip(ids).map(move |(rule, id)| build_view(entry, rule, id))
    });
    PolicySummary {
        text,
        error_message: error.map(|error| error.to_string()),
        warnings: review::collect_warnings(&policy, live_policy.home()),
        grants: grants.collect(),
        refused,
        admitted,
        managers: Manager::ALL.into_iter().filter_map(get_script).collect(),
    }
}

fn build_view(entry: &Entry, rule: &Rule, id: String) -> GrantView {
    GrantView {
        id,
        owner: entry.owner.clone(),
        kind: GrantKind::from_grant(&rule.grant).to_string(),
        what: format_subject_words(&rule.grant),
        terms: match &rule.grant {
            Grant::Exec(program) => format_options(program),
            _ => Vec::new(),
        },
        via: entry.via.iter().chain(&rule.via).map(ToString::to_string).collect(),
        ask: rule.ask,
        line: rule.line,
    }
}

impl Entry {
    /// Returns an id for each element of `self.rules`.
    ///
    /// An id is a hash of the rule's content, so edits to other rules do not change it. Identical rules
    /// are numbered and their count is hashed too, so a repeated removal does not remove a second copy.
    pub(super) fn compute_rule_ids(&self) -> Vec<String> {
        let encode_rule = |rule: &Rule| {
            let via: BTreeSet<_> = rule.via.iter().map(Via::to_string).collect();
            encode_hash_input(&(&self.owner, rule.ask, &rule.grant, via))
        };
        let contents: Vec<_> = self.rules.iter().map(encode_rule).collect();
        let mut counts = HashMap::<&[u8], u64>::new();
        let mut ordinals = Vec::new();
        for content in &contents {
            let count = counts.entry(content).or_default();
            ordinals.push(*count);
            *count += 1;
        }
        let compute_id = |(content, ordinal): (&Vec<u8>, u64)| {
            let input = encode_hash_input(&(content, ordinal, counts[content.as_slice()]));
            format!("{:.32}", blake3::hash(&input).to_hex())
        };
        contents.iter().zip(ordinals).map(compute_id).collect()
    }
}

/// Encodes `value` as MessagePack. Rule ids are hashes of this encoding.
fn encode_hash_input(value: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec_named(value).expect("plain data can always be encoded")
}
