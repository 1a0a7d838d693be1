//! Describing a stopped interpreter to its owner, in bounded time and space.

use wayfare_engine::{Call, Inspection};

use crate::exception::abbreviate_text;
use crate::interp::Interp;
use crate::interp::scope::Scope;
use crate::interp::storage::{Content, Slot};
use crate::value::{Form, Value};

const MAX_CALLS: usize = 100;
const MAX_VARIABLES: usize = 200;
const MAX_TEXT_LENGTH: usize = 200;

pub(super) fn inspect_interp(interp: &Interp) -> Inspection {
    let scopes = &interp.fiber.scopes;
    let shown = scopes[1..].iter().rev().take(MAX_CALLS).chain(&scopes[..1]);
    let describe = |scope: &Scope| Call {
        command: format_excerpt(&scope.words.clone().into()),
        variables: list_variables(interp, scope),
    };
    Inspection { calls: shown.map(|scope| describe(scope)).collect() }
}

fn list_variables(interp: &Interp, scope: &Scope) -> Vec<(String, String)> {
    let mut slots = match scope.proc {
        Some(_) => scope.list_locals(),
        None => interp.namespaces[scope.namespace]
            .variables
            .iter()
            .map(|(name, slot)| (name.clone(), slot))
            .collect(),
    };
    slots.sort_by(|(left, _), (right, _)| left.text().cmp(&right.text()));
    let mut shown = Vec::new();
    // The environment may hold the host's secrets.
    for (name, slot) in slots.iter().filter(|(name, _)| name != "env") {
        shown.extend(slot.peek_value().map(|value| (format_excerpt(name), format_excerpt(&value))));
        if let Some(var) = slot.as_var()
            && let Content::Array(elements) = &var.get().content
        {
            let element = |(index, slot): (&Value, &Slot)| {
                Some((
                    format!("{}({})", format_excerpt(name), format_excerpt(index)),
                    format_excerpt(&slot.peek_value()?),
                ))
            };
            shown.extend(elements.iter().filter_map(element).take(MAX_VARIABLES));
        }
        if shown.len() >= MAX_VARIABLES {
            break;
        }
    }
    shown
}

/// Returns the start of the text of `value`. A collection is truncated first, because formatting it
/// could take unbounded time.
fn format_excerpt(value: &Value) -> String {
    let mut budget = MAX_TEXT_LENGTH;
    abbreviate_text(&truncate_value(value, &mut budget).text(), MAX_TEXT_LENGTH)
}

/// Returns a copy of `value` with at most `budget` elements, which also bounds the recursion.
fn truncate_value(value: &Value, budget: &mut usize) -> Value {
    match value.form() {
        Form::List | Form::Dict => {
            let items = value.as_list().unwrap_or_default().iter();
            Value::list(items.map_while(|item| {
                *budget = budget.checked_sub(1)?;
                Some(truncate_value(item, budget))
            }))
        }
        Form::Big if value.as_big().is_ok_and(|big| big.bits() > 4096) => {
            "(a very large integer)".into()
        }
        _ => value.substring(0..value.char_count().min(MAX_TEXT_LENGTH + 1)),
    }
}
