//! The rules in `policy.toml`, which define what visitors may do on a host.
//!
//! A [`Policy`] is plain data, with one entry per owner. A rule applies to a [`Visitor`] only if
//! every host that the agent has run on is trusted for it, since any of them could have modified
//! the agent. The policy decides and explains. The access controller enforces its decisions.

mod decision;
mod edit;
mod entry;
mod error;
mod format;
mod kind;
mod limits;
mod live;
mod managers;
mod outline;
mod parse;
mod recipient;
mod remote;
mod review;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use wayfare_os::Grant;
use wayfare_protocol::Name;

pub use decision::{Decision, Denial, narrow_grant};
pub use edit::{allow_exact_grant, allow_grant, disallow_grant, remove_rule};
pub use entry::set_entry;
pub use error::{PolicyError, ValueError};
pub use format::{build_exact_rule, format_plain_words, quote_words};
pub use kind::{
    GrantKind, build_minimal_grant, parse_launch_grant, quote_shell_word, resolve_launch_grant,
    split_command,
};
pub use limits::{Amount, CpuBudget, Limits};
pub use live::{GrantResolver, LivePolicy};
pub use managers::Manager;
pub use outline::{GrantView, PolicySummary, build_policy_summary};
pub use recipient::{OWNER_RECIPIENT, RecipientError, parse_recipient};
pub use remote::{GrantArguments, read_policy_for_push, replace_policy, validate_remote_grant};
pub use review::check_policy;

/// The `policy.toml` of a new home, which grants nothing.
pub const TEMPLATE: &str = include_str!("template.toml");

/// The name of the entry that applies to every owner.
const ANY_OWNER: &str = "*";

/// A parsed `policy.toml`.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    entries: BTreeMap<String, Entry>,
    trust: BTreeMap<String, u8>,
    scripts: BTreeMap<Manager, PathBuf>,
}

/// One `[owner.NAME]` table.
#[derive(Clone, Debug, Default)]
struct Entry {
    owner: String,
    enter: Option<bool>,
    rules: Vec<Rule>,
    via: Vec<Via>,
    limits: Vec<limits::Setting>,
}

/// One grant in the file.
#[derive(Clone, Debug)]
pub struct Rule {
    /// What the rule permits.
    pub grant: Grant,
    /// Whether each use needs the approval of the host's owner.
    pub ask: bool,
    /// Hosts that are trusted for this grant alone, besides those of its entry.
    via: Vec<Via>,
    /// The rule's line number in the file.
    pub line: usize,
}

/// Hosts that an agent may have run on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Via {
    Any,
    Host(String),
    Tag(String),
}

/// An agent that has left home, as its credentials describe it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Visitor {
    /// The agent's owner.
    pub owner: String,
    /// This host.
    pub host: String,
    /// The hosts that it has run on.
    pub route: Vec<Hop>,
}

/// One host on a visitor's route.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hop {
    /// The host's name.
    pub host: String,
    /// The host's tags.
    pub tags: Vec<String>,
    /// Whether the host belongs to the agent's owner.
    pub belongs_to_owner: bool,
}

impl Policy {
    /// Returns the limits for agents of `owner` that have a trusted route.
    pub fn compute_owner_limits(&self, owner: &str) -> Limits {
        Limits::from_settings(self.iter_owner_entries(owner).rev().flat_map(|entry| &entry.limits))
    }

    /// Returns the limits for `visitor`. An entry that does not trust its route can lower them, but
    /// not raise them.
    pub fn compute_visitor_limits(&self, visitor: &Visitor) -> Limits {
        let applicable = self
            .iter_owner_entries(&visitor.owner)
            .filter(|e| visitor.list_untrusted_hosts(&[&e.via]).is_empty());
        Limits::from_settings(applicable.rev().flat_map(|entry| &entry.limits))
            .min(self.compute_owner_limits(&visitor.owner))
    }

    /// Returns the confidence in messages from `host`, from 0 to 100.
    pub fn get_confidence(&self, host: &str, enrolled_directly: bool) -> u8 {
        self.trust.get(host).copied().unwrap_or(if enrolled_directly { 100 } else { 50 })
    }

    /// Returns the hosts on the route of `visitor` that its owner's entry does not trust.
    pub fn list_untrusted_hosts(&self, visitor: &Visitor) -> Vec<String> {
        visitor.list_untrusted_hosts(&[self
            .entries
            .get(&visitor.owner)
            .map_or(&[][..], |entry| &entry.via)])
    }

    /// Returns the rules that apply to `visitor`.
    pub fn iter_visitor_rules<'a>(
        &'a self,
        visitor: &'a Visitor,
    ) -> impl Iterator<Item = &'a Rule> {
        let applies = |(entry, rule): &(&Entry, &Rule)| {
            visitor.list_untrusted_hosts(&[&entry.via, &rule.via]).is_empty()
        };
        self.iter_owner_rules(&visitor.owner).filter(applies).map(|(_, rule)| rule)
    }

    /// Returns the entry of `owner`, then the entry for every owner.
    fn iter_owner_entries<'a>(
        &'a self,
        owner: &str,
    ) -> impl DoubleEndedIterator<Item = &'a Entry> + use<'a> {
        let own = self.entries.get(owner).filter(|_| owner != ANY_OWNER);
        own.into_iter().chain(self.entries.get(ANY_OWNER))
    }

    fn iter_owner_rules<'a>(
        &'a self,
        owner: &str,
    ) -> impl Iterator<Item = (&'a Entry, &'a Rule)> + use<'a> {
        self.iter_owner_entries(owner)
            .flat_map(|entry| entry.rules.iter().map(move |rule| (entry, rule)))
    }
}

impl Visitor {
    /// Returns the hosts on the route that none of `lists` trusts, without duplicates.
    fn list_untrusted_hosts(&self, lists: &[&[Via]]) -> Vec<String> {
        let is_trusted = |hop: &Hop| {
            hop.belongs_to_owner
                || hop.host == self.host
                || lists.iter().copied().flatten().any(|via| via.matches_hop(hop))
        };
        let mut hosts: Vec<_> =
            self.route.iter().filter(|hop| !is_trusted(hop)).map(|hop| hop.host.clone()).collect();
        hosts.sort();
        hosts.dedup();
        hosts
    }
}

impl Via {
    fn parse(text: &str) -> Result<Self, ValueError> {
        match text.split_once(':') {
            None if text == "*" => Ok(Self::Any),
            Some((word, tag)) if word.eq_ignore_ascii_case("tag") => parse_name(tag).map(Self::Tag),
            _ => parse_name(text).map(Self::Host),
        }
    }

    fn matches_hop(&self, hop: &Hop) -> bool {
        match self {
            Self::Any => true,
            Self::Host(host) => *host == hop.host,
            Self::Tag(tag) => hop.tags.contains(tag),
        }
    }
}

impl fmt::Display for Via {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Any => write!(f, "*"),
            Self::Host(host) => write!(f, "{host}"),
            Self::Tag(tag) => write!(f, "tag:{tag}"),
        }
    }
}

/// Parses the name of a host, an owner or a tag, and returns its canonical form.
fn parse_name(text: &str) -> Result<String, ValueError> {
    Ok(text.parse::<Name>()?.to_string())
}

/// Parses the name of an owner, or `*`, and returns its canonical form.
pub fn parse_owner_name(text: &str) -> Result<String, ValueError> {
    if text == ANY_OWNER { Ok(text.to_owned()) } else { parse_name(text) }
}

/// Joins `items` with commas.
fn join_with_commas(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
