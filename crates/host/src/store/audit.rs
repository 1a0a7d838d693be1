//! The audit log: arrivals, grants and denials.
//!
//! Only `detail` can hold an agent's text. It is a separate column, escaped to one line. Each owner
//! and kind of event has its own cap, so a flood of denials evicts no other entries.

use rusqlite::{Transaction, params};
use wayfare_control::AuditEntry;

use super::{Result, Store};

const MAX_ENTRIES_PER_KIND: i64 = 10_000;
const MAX_DETAIL_BYTES: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AuditEvent {
    Arrived,
    Refused,
    Granted,
    Denied,
    Asked,
    Evicted,
    Ordered,
    Obeyed,
    Declined,
}

/// Creates an entry with the current time. `detail` is escaped and truncated.
pub fn build_audit_entry(
    owner: impl ToString,
    agent: impl ToString,
    event: AuditEvent,
    detail: &str,
) -> AuditEntry {
    let kept = &detail[..detail.floor_char_boundary(MAX_DETAIL_BYTES)];
    let ellipsis = if kept.len() < detail.len() { "..." } else { "" };
    AuditEntry {
        at: crate::util::get_current_time().as_millis(),
        event: format!("{event:?}").to_lowercase(),
        owner: owner.to_string(),
        agent: agent.to_string(),
        detail: wayfare_control::text::escape_line(kept) + ellipsis,
    }
}

impl Store {
    /// Returns the `last` entries of `owner`, or of all owners, oldest first.
    pub fn read_audit_log(&self, owner: Option<&str>, last: u32) -> Result<Vec<AuditEntry>> {
        let mut query = self.db.prepare(
            "SELECT at, event, owner, agent, detail FROM audit
             WHERE ?1 IS NULL OR owner = ?1 ORDER BY position DESC LIMIT ?2",
        )?;
        let rows = query.query_map(params![owner, last], |row| {
            let (at, event, owner, agent, detail): (i64, _, _, _, _) = row.try_into()?;
            Ok(AuditEntry { at: at.cast_unsigned(), event, owner, agent, detail })
        })?;
        let mut entries = rows.collect::<rusqlite::Result<Vec<_>>>()?;
        entries.reverse();
        Ok(entries)
    }

    /// Returns the total number of events for each owner and kind, including evicted entries.
    pub fn count_audit_events(&self) -> Result<Vec<(String, String, u64)>> {
        let mut query =
            self.db.prepare("SELECT owner, event, max(serial) FROM audit GROUP BY owner, event")?;
        let rows = query.query_map([], |row| {
            let (owner, event, count): (_, _, i64) = row.try_into()?;
            Ok((owner, event, count.cast_unsigned()))
        })?;
        Ok(rows.collect::<rusqlite::Result<_>>()?)
    }
}

pub(super) fn write_audit_entry(
    transaction: &Transaction<'_>,
    entry: &AuditEntry,
) -> rusqlite::Result<usize> {
    let AuditEntry { at, event, owner, agent, detail } = entry;
    let serial: i64 = transaction
        .prepare_cached(
            "SELECT ifnull(max(serial), 0) + 1 FROM audit WHERE owner = ?1 AND event = ?2",
        )?
        .query_row([owner, event], |row| row.get(0))?;
    transaction
        .prepare_cached("INSERT INTO audit VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6)")?
        .execute(params![owner, event, serial, at.cast_signed(), agent, detail])?;
    transaction
        .prepare_cached("DELETE FROM audit WHERE owner = ?1 AND event = ?2 AND serial <= ?3")?
        .execute(params![owner, event, serial - MAX_ENTRIES_PER_KIND])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Changes;

    #[test]
    fn eviction_affects_only_the_same_owner_and_kind() {
        let (mut store, mut changes) = (Store::in_memory().unwrap(), Changes::default());
        changes.add_audit_entry(build_audit_entry("bob", "b/1", AuditEvent::Denied, "bob's"));
        changes.add_audit_entry(build_audit_entry("ann", "a/1", AuditEvent::Granted, "ann's"));
        for count in 0..MAX_ENTRIES_PER_KIND + 5 {
            changes.add_audit_entry(build_audit_entry(
                "ann",
                "a/1",
                AuditEvent::Denied,
                &count.to_string(),
            ));
        }
        store.commit(&[], &changes).unwrap();
        let kept = store.read_audit_log(None, u32::MAX).unwrap();
        assert_eq!(kept.len() as i64, MAX_ENTRIES_PER_KIND + 2);
        assert_eq!([0, 1, 2].map(|index| &kept[index].detail), ["bob's", "ann's", "5"]);
    }

    #[test]
    fn a_detail_is_one_short_line() {
        let entry = build_audit_entry("ann", "a/1", AuditEvent::Denied, &"\né".repeat(5000));
        assert!(entry.detail.starts_with("\\né") && entry.detail.len() < 2 * MAX_DETAIL_BYTES);
    }
}
