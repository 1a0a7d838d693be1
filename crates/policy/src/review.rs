//! Describes rules, and finds the warnings of `wayfare policy check`.

use std::path::Path;

use wayfare_os::{Grant, Permission, ProgramGrant, ProtectedDirectory, SocketKind, can_confine};

use super::format::format_options;
use super::kind::format_grant_arguments;
use super::{
    ANY_OWNER, Decision, Entry, GrantResolver, Manager, Policy, PolicyError, Rule, Visitor,
    join_with_commas, live,
};

/// Programs that execute a command or code from their arguments. Version suffixes are omitted.
const SHELLS: &[&str] = &[
    "ash",
    "awk",
    "bash",
    "busybox",
    "csh",
    "dash",
    "doas",
    "env",
    "find",
    "fish",
    "gawk",
    "ksh",
    "lua",
    "make",
    "mawk",
    "nice",
    "node",
    "nohup",
    "perl",
    "php",
    "python",
    "ruby",
    "sed",
    "sh",
    "ssh",
    "su",
    "sudo",
    "tclsh",
    "tcsh",
    "timeout",
    "wayfare",
    "wayfare-tclsh",
    "xargs",
    "zsh",
];

/// Programs that need sockets, to reach a local service or the network.
const SOCKET_USERS: &[(SocketKind, &str, &[&str])] = &[
    (
        SocketKind::Unix,
        "unix",
        &["busctl", "docker", "hostnamectl", "loginctl", "systemctl", "timedatectl"],
    ),
    (SocketKind::Ip, "ip", &["curl", "dig", "host", "nc", "ping", "wget"]),
    (SocketKind::Netlink, "netlink", &["ip", "ss"]),
];

/// Reads the policy of `home`, and returns warnings about unsafe or ineffective grants.
pub fn check_policy(home: &Path) -> Result<Vec<String>, PolicyError> {
    Ok(collect_warnings(&load_policy(home)?, home))
}

pub(super) fn collect_warnings(policy: &Policy, home: &Path) -> Vec<String> {
    let rules =
        policy.entries.values().flat_map(|entry| entry.rules.iter().map(move |rule| (entry, rule)));
    let mut rules: Vec<_> = rules.collect();
    rules.sort_by_key(|(_, rule)| rule.line);
    let missing = policy.scripts.iter().filter(|(_, file)| !home.join(file).is_file());
    let missing = missing.map(|(manager, file)| {
        format!("the {manager} manager denies everything, because {file:?} is not in {home:?}")
    });
    let risks =
        rules.into_iter().flat_map(|(entry, rule)| list_rule_warnings(policy, entry, rule, home));
    risks.chain(missing).collect()
}

impl Policy {
    /// Returns the rule that grants `permission` or escalates it to the host's owner, and its
    /// description.
    pub fn find_deciding_rule<'a>(
        &'a self,
        visitor: &'a Visitor,
        permission: &Permission,
    ) -> Option<(&'a Rule, String)> {
        let resolver = GrantResolver::new(self, &[]);
        let (Decision::Allow(rule) | Decision::Ask(rule, _)) =
            self.decide_access(visitor, permission, |grant| resolver.resolve_grant(grant))
        else {
            return None;
        };
        let (entry, _) =
            self.iter_owner_rules(&visitor.owner).find(|(_, it)| std::ptr::eq(*it, rule))?;
        Some((rule, describe_rule(entry, rule)))
    }
}

/// Returns a note for an edit's report if a script decides in place of the rules for `grant`.
pub(super) fn describe_manager_override(policy: &Policy, grant: &Grant) -> Option<String> {
    let manager = Manager::from_grant(grant);
    let file = policy.get_manager_script(manager)?;
    Some(format!("note: the {manager} manager, {file:?}, can override the rules"))
}

fn load_policy(home: &Path) -> Result<Policy, PolicyError> {
    let file = live::get_policy_path(home);
    Policy::parse(&live::read_policy_text(&file)?, &file)
}

/// Formats `rule` as one line, with every host that is trusted for it.
pub(super) fn describe_rule(entry: &Entry, rule: &Rule) -> String {
    let owner_label = if entry.owner == ANY_OWNER { "any owner" } else { &entry.owner };
    let options = match &rule.grant {
        Grant::Exec(program) => {
            let arguments = if program.arguments.is_none() { " with any arguments" } else { "" };
            let confinement = if program.confine { "confined" } else { "unconfined" };
            let other_options = format_options(&ProgramGrant { confine: true, ..program.clone() });
            format!(
                "{arguments}, {}",
                join_with_commas([confinement.to_owned()].into_iter().chain(other_options))
            )
        }
        _ => String::new(),
    };
    let route = match join_with_commas(entry.via.iter().chain(&rule.via)) {
        via if via.is_empty() => "straight from the owner's own hosts".into(),
        via => format!("from the owner's own hosts or via {via}"),
    };
    let verb = if rule.ask { "may ask to" } else { "may" };
    format!(
        "{owner_label} {verb} {}{options}, {route} (line {})",
        format_grant_arguments(&rule.grant, &[]),
        rule.line
    )
}

pub(super) fn list_rule_warnings(
    policy: &Policy,
    entry: &Entry,
    rule: &Rule,
    home: &Path,
) -> Vec<String> {
    let resolver = GrantResolver::new(policy, &[]);
    let messages = match &rule.grant {
        Grant::Exec(grant) if !rule.ask => list_program_warnings(policy, entry, grant, &resolver),
        Grant::Read(_) | Grant::Write(_)
            if resolver
                .resolve_grant(&rule.grant)
                .real_path()
                .starts_with(ProtectedDirectory::new(home).real_path()) =>
        {
            vec!["is in the host's home, which no grant reaches".into()]
        }
        _ => Vec::new(),
    };
    let grant = format_grant_arguments(&rule.grant, &[]);
    messages
        .into_iter()
        .map(|message| format!("line {}: `{grant}` for {} {message}", rule.line, entry.owner))
        .collect()
}

fn list_program_warnings(
    policy: &Policy,
    entry: &Entry,
    grant: &ProgramGrant,
    resolver: &GrantResolver,
) -> Vec<String> {
    let mut messages = Vec::new();
    if !grant.confine {
        messages.push(
            "is unconfined: it has all the rights of the host's user, and can read the host's keys"
                .into(),
        );
    } else if !can_confine() {
        messages
            .push("will be refused, since this machine has no Landlock to confine it with".into());
    }
    let Some(program) = &grant.program else {
        messages.push("allows every program, shells included".into());
        return messages;
    };
    let real = program.canonicalize();
    let paths = [
        resolver.resolve_grant(&Grant::Exec(grant.clone())).real_path().to_owned(),
        program.clone(),
    ];
    let paths: Vec<_> = paths.into_iter().chain(real.as_ref().ok().cloned()).collect();
    let is_among = |names: &[&str]| {
        let stems = paths.iter().filter_map(|path| path.file_name()?.to_str());
        stems
            .map(|name| name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'))
            .any(|name| names.contains(&name))
    };
    if real.is_err() {
        messages.push("names a program that is not installed".into());
    }
    if is_among(SHELLS) {
        messages.push("is a shell or can act as one: it can run any other program".into());
    }
    for (kind, word, programs) in SOCKET_USERS {
        if grant.confine && !grant.sockets.contains(kind) && is_among(programs) {
            messages.push(format!(
                "will fail without sockets: use the long form, with sockets = [\"{word}\"]"
            ));
        }
    }
    // The entry for every owner shares its grants with each of the others.
    let shares = |other: &&Entry| {
        entry.owner == ANY_OWNER || [ANY_OWNER, &entry.owner].contains(&other.owner.as_str())
    };
    let overwrites = |rule: &&Rule| {
        paths.iter().any(|path| {
            resolver.resolve_grant(&rule.grant).may_cover(&Permission::Write(path.clone()))
        })
    };
    for rule in
        policy.entries.values().filter(shares).flat_map(|entry| &entry.rules).filter(overwrites)
    {
        messages.push(format!(
            "can be overwritten under the grant on line {}, and so can be any program",
            rule.line
        ));
    }
    messages
}
