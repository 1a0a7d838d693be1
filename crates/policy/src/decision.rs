//! Policy decisions, and the command that would permit a denied request.

use std::fmt;

use wayfare_os::{Grant, Permission, ProgramGrant, ResolvedGrant};

use super::kind::{build_minimal_grant, format_grant_arguments, quote_shell_word};
use super::{Policy, Rule, Visitor, join_with_commas};

/// The policy's decision on one permission.
#[derive(Debug)]
pub enum Decision<'a> {
    /// This rule allows it.
    Allow(&'a Rule),
    /// The host's owner must approve it. The agent receives the denial if the owner does not.
    Ask(&'a Rule, Denial),
    /// No rule allows it.
    Deny(Denial),
}

/// A denial, with the command that would permit the request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Denial {
    /// The host that denies the request.
    pub host: String,
    /// The agent's owner.
    pub owner: String,
    /// The permission that is denied.
    pub permission: Permission,
    /// The hosts that the agent has run on and that are not trusted for this.
    pub untrusted: Vec<String>,
    /// The `wayfare allow` line that would permit it.
    pub allow_command: String,
    awaits_approval: bool,
}

impl Policy {
    /// Decides whether `visitor` has `permission`. `resolve_grant` resolves a grant's path, which
    /// is the only file system access that a decision needs.
    pub fn decide_access<'a>(
        &'a self,
        visitor: &'a Visitor,
        permission: &Permission,
        resolve_grant: impl Fn(&Grant) -> ResolvedGrant,
    ) -> Decision<'a> {
        let matching = self
            .iter_visitor_rules(visitor)
            .filter(|rule| resolve_grant(&rule.grant).may_cover(permission));
        match matching.min_by_key(|rule| rule.get_precedence()) {
            Some(rule) if rule.ask => Decision::Ask(
                rule,
                Denial {
                    awaits_approval: true,
                    ..self.build_denial(visitor, permission, resolve_grant)
                },
            ),
            Some(rule) => Decision::Allow(rule),
            None => Decision::Deny(self.build_denial(visitor, permission, resolve_grant)),
        }
    }

    fn build_denial(
        &self,
        visitor: &Visitor,
        permission: &Permission,
        resolve_grant: impl Fn(&Grant) -> ResolvedGrant,
    ) -> Denial {
        let entry = self.entries.get(&visitor.owner);
        let entry_via = entry.map_or(&[][..], |entry| &entry.via);
        let mut own_rules = entry.iter().flat_map(|entry| &entry.rules).filter(|rule| !rule.ask);
        // A grant that fails only because of the route is extended, which preserves its options.
        let (grant, untrusted) =
            match own_rules.clone().find(|rule| resolve_grant(&rule.grant).may_cover(permission)) {
                Some(rule) => {
                    (rule.grant.clone(), visitor.list_untrusted_hosts(&[entry_via, &rule.via]))
                }
                None => {
                    // If a rule limits this program's arguments, the suggested command must not
                    // remove that limit.
                    let exactly = matches!(permission, Permission::Exec { program, .. }
                    if own_rules.any(|rule| resolve_grant(&rule.grant).matches_program(program)));
                    (
                        build_minimal_grant(permission, exactly),
                        visitor.list_untrusted_hosts(&[entry_via]),
                    )
                }
            };
        Denial {
            allow_command: format!(
                "wayfare allow {} {}",
                quote_shell_word(&visitor.owner),
                format_grant_arguments(&grant, &untrusted)
            ),
            host: visitor.host.clone(),
            owner: visitor.owner.clone(),
            permission: permission.clone(),
            untrusted,
            awaits_approval: false,
        }
    }
}

/// Returns the part of `grant` that covers `permission`, with the same options. An approval grants
/// no more.
pub fn narrow_grant(grant: &Grant, permission: &Permission) -> Grant {
    match (grant, build_minimal_grant(permission, true)) {
        (Grant::Exec(options), Grant::Exec(ProgramGrant { program, arguments, .. })) => {
            let program = options.program.clone().or(program);
            Grant::Exec(ProgramGrant { program, arguments, ..options.clone() })
        }
        // Both read and write grants permit reading metadata, which must not convert one kind into
        // the other.
        (Grant::Write(_), Grant::Read(path)) => Grant::Write(path),
        (_, narrow) => narrow,
    }
}

impl Rule {
    /// Returns the sort key among matching rules: a grant before an `ask` rule, and a narrow rule
    /// before a wide one.
    pub fn get_precedence(&self) -> impl Ord + use<> {
        match &self.grant {
            Grant::Exec(grant) => (self.ask, grant.program.is_none(), grant.arguments.is_none()),
            _ => (self.ask, false, false),
        }
    }
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { host, owner, permission, untrusted, allow_command, awaits_approval } = self;
        write!(f, "{host} does not let {owner}'s agent {permission}")?;
        if *awaits_approval {
            write!(f, " without the approval of the host's owner")?;
        } else if !untrusted.is_empty() {
            write!(
                f,
                " after running on {}, which {host} does not trust for that",
                join_with_commas(untrusted)
            )?;
        }
        write!(f, ". To permit it, run on {host}: {allow_command}")
    }
}
