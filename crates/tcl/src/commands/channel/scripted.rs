//! Channels and transforms that scripts implement: `chan create`, `postevent`, `push` and `pop`.

use wayfare_engine::os::Direction;

use super::parse_direction;
use crate::channel::reflection::Reflection;
use crate::channel::transform::{self, Transform};
use crate::channel::{Channel, Device};
use crate::events;
use crate::exception::{Result, bail};
use crate::io::replay::ReplayContext;
use crate::value::Value;

const CHANNEL_METHODS: [&str; 10] = [
    "blocking",
    "cget",
    "cgetall",
    "configure",
    "finalize",
    "initialize",
    "read",
    "seek",
    "watch",
    "write",
];
const TRANSFORM_METHODS: [&str; 8] =
    ["clear", "drain", "finalize", "flush", "initialize", "limit?", "read", "write"];

fn parse_directions(words: &Value, description: &str) -> Result<Vec<Direction>> {
    let given = words
        .as_list()?
        .iter()
        .map(|word| parse_direction(word, description))
        .collect::<Result<Vec<_>>>()?;
    if given.is_empty() {
        bail!("bad {description} list: is empty");
    }
    Ok([Direction::Read, Direction::Write]
        .into_iter()
        .filter(|direction| given.contains(direction))
        .collect())
}

/// Fails unless the handler has the `required` methods, and for each pair the second with the first.
fn check_methods(reflection: &Reflection, required: &[&str], pairs: [[&str; 2]; 2]) -> Result<()> {
    if !required.iter().all(|method| reflection.has_method(method)) {
        return reflection.fail_validation("does not support all required methods");
    }
    match pairs
        .iter()
        .find(|[one, other]| reflection.has_method(one) && !reflection.has_method(other))
    {
        Some([one, other]) => {
            reflection.fail_validation(&format!("supports \"{one}\" but not \"{other}\""))
        }
        None => Ok(()),
    }
}

pub(super) fn run_chan_create(replay: &mut ReplayContext, args: &[Value]) -> Result<Value> {
    let (directions, handler) =
        (parse_directions(&args[0], "mode")?, replay.interp.create_callback(args[1].clone()));
    let name = replay.run_once(|replay| Ok(replay.interp.generate_channel_name("rc")))?;
    let reflection =
        Reflection::initialize(replay, handler, name.clone(), &directions, &CHANNEL_METHODS)?;
    check_methods(
        &reflection,
        &["initialize", "finalize", "watch"],
        [["cget", "cgetall"], ["cgetall", "cget"]],
    )?;
    let (reads, writes) =
        (directions.contains(&Direction::Read), directions.contains(&Direction::Write));
    if let Some((_, method)) = [(reads, "read"), (writes, "write")]
        .iter()
        .find(|(is_needed, method)| *is_needed && !reflection.has_method(method))
    {
        return reflection.fail_validation(&format!("lacks a \"{method}\" method"));
    }
    let interp_id = replay.interp.global();
    replay.interp.add_channel_as(
        name.clone(),
        Channel::new(Device::Script(reflection), reads, writes),
        interp_id,
    );
    Ok(name)
}

pub(super) fn run_chan_postevent(replay: &mut ReplayContext, args: &[Value]) -> Result<Value> {
    let (name, interp_id) = (&args[0], replay.interp.global());
    replay.run_once(|replay| {
        match replay.interp.get_any_channel(name).map(|channel| &channel.device) {
            Ok(Device::Script(reflection)) if reflection.handler.realm == interp_id => {
                if !parse_directions(&args[1], "event")?
                    .iter()
                    .all(|event| reflection.interest.contains(event))
                {
                    bail!("tried to post events channel \"{name}\" is not interested in");
                }
                Ok(())
            }
            _ => bail!(
                ["TCL", "LOOKUP", "CHANNEL", name],
                "can not find reflected channel named \"{name}\""
            ),
        }
    })?;
    for direction in parse_directions(&args[1], "event")? {
        replay.run_once(|replay| events::serve_channel(replay, name, direction))?;
    }
    Ok(Value::EMPTY)
}

pub(super) fn run_chan_push(replay: &mut ReplayContext, args: &[Value]) -> Result<Value> {
    let (name, handler) = (&args[0], replay.interp.create_callback(args[1].clone()));
    let channel = replay.interp.get_channel(name)?;
    let directions: Vec<_> = [Direction::Read, Direction::Write]
        .into_iter()
        .filter(|&direction| channel.allows_direction(direction))
        .collect();
    let own_name = replay.run_once(|replay| Ok(replay.interp.generate_channel_name("rt")))?;
    let reflection =
        Reflection::initialize(replay, handler, own_name, &directions, &TRANSFORM_METHODS)?;
    check_methods(&reflection, &["initialize", "finalize"], [["initialize"; 2]; 2])?;
    if !directions.iter().any(|&direction| {
        reflection.has_method(crate::channel::reflection::format_direction(direction))
    }) {
        return reflection.fail_validation("makes the channel inaccessible");
    }
    check_methods(&reflection, &[], [["drain", "read"], ["flush", "write"]])?;
    transform::push_transform(replay, name, Transform::Script(reflection)).map(|()| name.clone())
}

/// With no transform to remove, it closes the channel.
pub(super) fn run_chan_pop(replay: &mut ReplayContext, args: &[Value]) -> Result<Value> {
    replay.run_once(|replay| replay.interp.get_channel(&args[0]).map(drop))?;
    if replay.run_once(|replay| transform::pop_transform(replay, &args[0]))? {
        Ok(Value::EMPTY)
    } else {
        super::run_close(replay, args)
    }
}
