//! Edits the arrays of a TOML file and preserves its comments.
//!
//! In an array, an end-of-line comment is stored with what follows it: the next element, or the
//! closing bracket.

use toml_edit::{Array, InlineTable, Item, RawString, Value};

use crate::GrantKind;

/// Adds `value` to `grants`, which may be missing, and returns its index.
pub(super) fn push_grant(kind: GrantKind, grants: &mut Item, value: Value) -> usize {
    match (kind, grants) {
        (GrantKind::Screen, screen) => {
            set(screen, value);
            0
        }
        (_, Item::ArrayOfTables(tables)) => {
            let table = match value {
                Value::InlineTable(long) => long,
                short => InlineTable::from_iter(kind.get_subject_key().map(|key| (key, short))),
            };
            tables.push(table.into_table());
            tables.len() - 1
        }
        (_, list) => append_value(list.or_insert(toml_edit::value(Array::new())), value),
    }
}

/// Appends `value` to `list`, on its own line if the list is multi-line, and returns its index.
pub(super) fn append_value(list: &mut Item, value: Value) -> usize {
    let Some(list) = list.as_array_mut() else { return 0 };
    let after_last =
        list.iter().last().map(|last| raw_to_string(last.decor().suffix())).unwrap_or_default();
    let closing = after_last + &raw_to_string(Some(list.trailing()));
    if let Some(last) = list.iter_mut().last() {
        last.decor_mut().set_suffix("");
    }
    if closing.contains('\n') {
        list.push_formatted(value.decorated(format!("{}\n    ", closing.trim_end()), ""));
        list.set_trailing("\n");
    } else {
        list.push(value);
    }
    list.len() - 1
}

pub(super) fn get_element(grants: &mut Item, index: usize) -> &mut Item {
    if grants.is_array() || grants.is_array_of_tables() { &mut grants[index] } else { grants }
}

pub(super) fn remove_element(grants: &mut Item, index: usize) {
    match grants {
        Item::ArrayOfTables(tables) => drop(tables.remove(index)),
        Item::Value(Value::Array(list)) => {
            let removed = list.remove(index);
            let before = raw_to_string(removed.decor().prefix());
            let comments = [before.as_str(), &raw_to_string(removed.decor().suffix())]
                .map(|text| text.trim_end())
                .concat();
            let next = list.get(index).map_or(Some(list.trailing()), |next| next.decor().prefix());
            let next = raw_to_string(next);
            let joined = match next.contains('\n') {
                // The removed element's own comment stays on a line of its own.
                true if before.contains('\n') && next.trim_start_matches(' ').starts_with('#') => {
                    before + &raw_to_string(removed.decor().suffix()) + next.trim_start()
                }
                true => comments + &next,
                false if comments.is_empty() && index < list.len() => before,
                false if comments.is_empty() => next,
                false => comments + "\n",
            };
            match list.get_mut(index) {
                Some(next) => next.decor_mut().set_prefix(joined),
                None => list.set_trailing(joined),
            }
        }
        screen => set(screen, false.into()),
    }
}

pub(crate) fn set(item: &mut Item, mut value: Value) {
    if let Some(old) = item.as_value() {
        value.decor_mut().clone_from(old.decor());
    }
    *item = Item::Value(value);
}

fn raw_to_string(text: Option<&RawString>) -> String {
    text.and_then(RawString::as_str).unwrap_or_default().to_owned()
}
