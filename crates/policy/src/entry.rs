//! Admission by owner: the `enter` key, `wayfare refuse` and `wayfare admit`.

use std::collections::BTreeSet;
use std::path::Path;

use super::edit::{PolicyEditor, set_value};
use super::{ANY_OWNER, Policy, PolicyError, join_with_commas, parse_name, parse_owner_name};

pub(super) const ENTER: &str = "enter";

impl Policy {
    /// Returns whether agents of `owner` may enter. Refusing `*` does not cover the host's own
    /// owner, whose agents could otherwise never return home.
    pub fn is_owner_admitted(&self, owner: &str, owns_host: bool) -> bool {
        let mut entries =
            self.iter_owner_entries(owner).filter(|it| !owns_host || it.owner != ANY_OWNER);
        entries.find_map(|entry| entry.enter).unwrap_or(true)
    }

    /// Returns the owners that [`Policy::is_owner_admitted`] refuses, with `*` for all unlisted
    /// owners, and the owners that it admits although `*` is refused.
    pub(super) fn list_entry_decisions(
        &self,
        host_owner: Option<&str>,
    ) -> (Vec<String>, Vec<String>) {
        let configured = self.entries.values().filter(|entry| entry.enter.is_some());
        let owners: BTreeSet<_> =
            configured.map(|it| it.owner.as_str()).chain(host_owner).collect();
        let owners = owners.into_iter().map(str::to_owned);
        let (mut admitted, refused): (Vec<_>, Vec<_>) = owners
            .partition(|owner| self.is_owner_admitted(owner, Some(owner.as_str()) == host_owner));
        if self.is_owner_admitted(ANY_OWNER, false) {
            admitted.clear();
        }
        (refused, admitted)
    }
}

/// Admits or refuses the agents of `owner`, according to `may_enter`. Returns a report of the
/// result.
pub fn set_entry(home: &Path, owner: &str, may_enter: bool) -> Result<String, PolicyError> {
    let owner = parse_owner_name(owner)?;
    let mut editor = PolicyEditor::open(home)?;
    set_value(editor.key(&owner, ENTER), may_enter.into());
    let (refused, admitted) = editor.save()?.list_entry_decisions(read_host_owner(home).as_deref());
    let exceptions = if may_enter { refused } else { admitted };
    let owners = match owner.as_str() {
        ANY_OWNER if exceptions.is_empty() => "every owner".to_owned(),
        ANY_OWNER => format!("every owner except {}", join_with_commas(exceptions)),
        _ => owner,
    };
    Ok(if may_enter {
        format!("agents of {owners} may enter")
    } else {
        format!("agents of {owners} are refused entry; `wayfare kill ID` evicts one that is here")
    })
}

/// Returns the owner in `host.toml`. An unreadable `host.toml` must not prevent a policy edit.
pub(super) fn read_host_owner(home: &Path) -> Option<String> {
    let text = std::fs::read_to_string(home.join("host.toml")).ok()?;
    let config = toml_edit::Document::parse(text).ok()?;
    parse_name(config.get("owner")?.as_str()?).ok()
}
