//! Remote policy edits: validation at the sender, and replacement of the whole file at the
//! receiver.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{ANY_OWNER, GrantKind, Policy, PolicyError, edit, live, parse_owner_name, review};
use crate::quote_words;

const MAX_POLICY_BYTES: u64 = 1 << 20;

/// The arguments of `wayfare allow`. Each host resolves a program's name itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GrantArguments {
    /// The owner whose agents the grant applies to, or `*`.
    pub owner: String,
    /// The kind of grant, such as `read` or `exec`.
    pub kind: String,
    /// The path, command or address.
    pub what: Vec<String>,
    /// The hosts that are trusted for this grant.
    pub via: Vec<String>,
}

impl fmt::Display for GrantArguments {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let via = self.via.iter().flat_map(|host| ["--via".to_owned(), host.clone()]);
        let words = [&self.owner, &self.kind].into_iter().chain(&self.what).cloned().chain(via);
        f.write_str(&quote_words(&words.collect::<Vec<_>>()))
    }
}

/// Checks `grant` for the errors that every host would report. `is_removal` is set for `disallow`.
pub fn validate_remote_grant(grant: &GrantArguments, is_removal: bool) -> Result<(), PolicyError> {
    let GrantArguments { owner, kind, what, via } = grant;
    parse_owner_name(owner)?;
    edit::parse_hosts(via)?;
    if kind.eq_ignore_ascii_case(edit::VIA) {
        return edit::parse_hosts(what).map(drop);
    }
    // Without a base directory, a relative path is rejected.
    if is_removal {
        edit::RuleSelector::parse(kind, what, Path::new(""))?;
    } else {
        let kind = GrantKind::parse(kind)?;
        kind.parse_grant(&kind.build_value(what, Path::new(""))?)?;
    }
    match what.first().filter(|path| path.split('/').any(|part| part == "..")) {
        Some(path) => Err(PolicyError::Usage(format!("write {path:?} without `..`"))),
        None => Ok(()),
    }
}

/// Reads and validates the policy in `file`. Returns its text and the owners that it has entries
/// for.
pub fn read_policy_for_push(file: &Path) -> Result<(String, Vec<String>), PolicyError> {
    let wrap_read_error =
        |reason| PolicyError::File { verb: "read", file: file.to_owned(), reason };
    let mut bytes = Vec::new();
    let opened = File::open(file).map_err(wrap_read_error)?;
    opened.take(MAX_POLICY_BYTES + 1).read_to_end(&mut bytes).map_err(wrap_read_error)?;
    if bytes.len() as u64 > MAX_POLICY_BYTES {
        return Err(wrap_read_error(std::io::Error::other(
            "a policy to push can have at most 1 MiB",
        )));
    }
    let text = std::io::read_to_string(&bytes[..]).map_err(wrap_read_error)?;
    let owners = Policy::parse(&text, file)?.entries.into_keys().filter(|it| it != ANY_OWNER);
    Ok((text, owners.collect()))
}

/// Replaces the policy of `home` with `text`, and keeps the previous one as `policy.toml.old`.
pub fn replace_policy(home: &Path, text: &str) -> Result<String, PolicyError> {
    let (lock, file) = (edit::lock_home(home)?, live::get_policy_path(home));
    Policy::parse(text, &file)?;
    let old = live::read_policy_text(&file)?;
    let mut report = vec!["the policy was the same already".to_owned()];
    if old != text {
        edit::replace_file(&lock, &file.with_added_extension("old"), &old)?;
        edit::replace_file(&lock, &file, text)?;
        report = vec!["replaced the policy".to_owned()];
    }
    report.extend(review::check_policy(home)?.iter().map(|warning| format!("warning: {warning}")));
    Ok(report.join("\n"))
}
