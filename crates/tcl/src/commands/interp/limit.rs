//! `interp limit`: reading and setting a child's limits.

use super::get_interp_state;
use crate::exception::{Exception, Result, bail};
use crate::interp::Interp;
use crate::interp::limit::{Limit, Resource};
use crate::interp::namespace::NamespaceId;
use crate::value::Value;
use crate::vm::Action;

const MICROS_PER_SECOND: i64 = 1_000_000;
const MICROS_PER_MILLI: i64 = 1_000;

pub(super) fn run_limit(interp: &mut Interp, child: NamespaceId, args: &[Value]) -> Result<Action> {
    let kind = args[0].match_keyword("limit type", &["commands", "time"])?;
    let (resource, options): (_, &[&str]) = match kind {
        "commands" => (Resource::Commands, &["-command", "-granularity", "-value"]),
        _ => (Resource::Time, &["-command", "-granularity", "-milliseconds", "-seconds"]),
    };
    let setter = interp.global();
    if child == setter {
        bail!(["TCL", "OPERATION", "INTERP", "SELF"], "limits on current interpreter inaccessible");
    }
    let mut limit = get_interp_state(interp, child).watch.limits.get_limit_mut(resource).clone();
    match &args[1..] {
        [] => {
            let pair = |&option: &&str| [option.into(), get_option(&limit, setter, option)];
            return Ok(Action::done(Value::list(options.iter().flat_map(pair))));
        }
        [option] => {
            return Ok(Action::Done(get_option(
                &limit,
                setter,
                option.match_keyword("option", options)?,
            )));
        }
        pairs if pairs.len().is_multiple_of(2) => set_options(&mut limit, setter, options, pairs)?,
        _ => return Err(Exception::usage(&format!("{kind} ?-option value ...?"))),
    }
    apply_limit(interp, child, resource, limit);
    Ok(Action::EMPTY)
}

fn apply_limit(interp: &mut Interp, child: NamespaceId, resource: Resource, limit: Limit) {
    interp.change_watch(child, |watch| {
        if limit.bound.is_some() {
            watch.command_count.get_or_insert(0);
        }
        *watch.limits.get_limit_mut(resource) = limit;
    });
}

/// Prevents escaping a limit through a child: `child` gets the deadline of `parent` and a command
/// limit of 0.
pub(super) fn inherit_limits(interp: &mut Interp, parent: NamespaceId, child: NamespaceId) {
    for resource in [Resource::Commands, Resource::Time] {
        let outer = get_interp_state(interp, parent).watch.limits.get_limit_mut(resource);
        let Some(bound) = outer.bound else { continue };
        let bound = Some(if resource == Resource::Commands { 0 } else { bound });
        let limit = Limit { bound, handlers: Vec::new(), ..*outer };
        apply_limit(interp, child, resource, limit);
    }
}

fn get_option(limit: &Limit, setter: NamespaceId, option: &str) -> Value {
    let bound = |part: fn(i64) -> i64| limit.bound.map(|bound| part(bound).into());
    match option {
        "-command" => limit.handlers.iter().find(|it| it.0 == setter).map(|it| it.1.clone()),
        "-granularity" => Some(limit.granularity.into()),
        "-milliseconds" => bound(|micros| micros % MICROS_PER_SECOND / MICROS_PER_MILLI),
        "-seconds" => bound(|micros| micros / MICROS_PER_SECOND),
        _ => bound(|count| count),
    }
    .unwrap_or_default()
}

fn parse_at_least(minimum: i64, label: &str, word: &Value) -> Result<i64> {
    match word.as_int()? {
        number if number >= minimum => Ok(number),
        _ => {
            bail!(["TCL", "OPERATION", "INTERP", "BADVALUE"], "{label} must be at least {minimum}")
        }
    }
}

fn set_options(
    limit: &mut Limit,
    setter: NamespaceId,
    options: &[&str],
    pairs: &[Value],
) -> Result<()> {
    let (mut seconds, mut millis) = (None, None);
    for [option, word] in pairs.as_chunks().0 {
        let optional =
            |label| (!word.is_empty()).then(|| parse_at_least(0, label, word)).transpose();
        match option.match_keyword("option", options)? {
            "-command" => {
                limit.handlers.retain(|(global, _)| *global != setter);
                limit.handlers.extend((!word.is_empty()).then(|| (setter, word.clone())));
            }
            "-granularity" => {
                limit.granularity =
                    parse_at_least(1, "granularity", word)?.try_into().unwrap_or(u32::MAX);
            }
            "-milliseconds" => millis = Some(optional("milliseconds")?),
            "-seconds" => seconds = Some(optional("seconds")?),
            _ => (limit.bound, limit.is_exceeded) = (optional("command limit value")?, false),
        }
    }
    if seconds.is_some() || millis.is_some() {
        (limit.bound, limit.is_exceeded) = (compute_deadline(limit.bound, seconds, millis)?, false);
    }
    Ok(())
}

/// `seconds` and `millis` are `None` if the option was omitted, and `Some(None)` if its value was
/// empty.
fn compute_deadline(
    old: Option<i64>,
    seconds: Option<Option<i64>>,
    millis: Option<Option<i64>>,
) -> Result<Option<i64>> {
    let message = match (seconds, millis) {
        (Some(None), Some(Some(_))) => {
            "may only set -milliseconds if -seconds is not also being reset"
        }
        (None | Some(Some(_)), Some(None)) => {
            "may only reset -milliseconds if -seconds is also being reset"
        }
        (Some(None), _) => return Ok(None),
        _ => {
            let old = old.unwrap_or(0);
            let seconds = seconds.flatten().unwrap_or(old / MICROS_PER_SECOND);
            let fraction = millis.flatten().map(|millis| millis.saturating_mul(MICROS_PER_MILLI));
            let fraction = fraction.unwrap_or(old % MICROS_PER_SECOND);
            return Ok(Some(seconds.saturating_mul(MICROS_PER_SECOND).saturating_add(fraction)));
        }
    };
    bail!(["TCL", "OPERATION", "INTERP", "BADUSAGE"], "{message}")
}
