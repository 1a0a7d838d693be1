//! `agent_submit`: a child is a new interpreter that receives the selected variables and procedures
//! and is then captured. With `-language` it is a program that the host launches.

use wayfare_engine::agent::{AgentRequest, DeliveryOptions};
use wayfare_engine::{Program, meter};

use super::{parse_seconds, send_agent_request};
use crate::exception::{Exception, Result, bail};
use crate::interp::Interp;
use crate::interp::command::CommandKind;
use crate::interp::name::{self, VarName};
use crate::interp::storage::{Content, Slot};
use crate::value::Value;
use crate::vm::{Action, Body, Origin};

pub(super) const USAGE: &str = "host ?-vars name ...? ?-procs name ...? ?-children count? ?-wait? ?-time seconds? ?-language name? ?-args list? ?-script? script";

const OPTIONS: [&str; 10] = [
    "-args",
    "-children",
    "-language",
    "-proc",
    "-procs",
    "-script",
    "-time",
    "-var",
    "-vars",
    "-wait",
];

pub(super) fn run_agent_submit(interp: &mut Interp, args: &[Value]) -> Result<Action> {
    // Without `-script`, the script is the last word.
    let flagged = args[..args.len() - 1].iter().position(|word| word == "-script");
    let script = flagged.map_or(args.len() - 1, |flag| flag + 1);
    let is_option = |(_, word): &(usize, &Value)| word.text().starts_with('-');
    let mut words =
        args.iter().enumerate().skip(1).filter(|&(index, _)| index != script).peekable();
    let mut child = Interp::new();
    let (mut children, mut delivery) = (None, DeliveryOptions::default());
    let (mut language, mut arguments, mut has_copies) = (None, None, false);
    while let Some((_, word)) = words.next() {
        let mut operand =
            || words.next().map(|(_, word)| word).ok_or_else(|| Exception::usage(USAGE));
        match word.match_exact_keyword("option", &OPTIONS)? {
            "-children" => children = Some(parse_child_count(operand()?)?),
            "-args" => {
                arguments = Some(operand()?.as_list()?.iter().map(super::copy_metered).collect())
            }
            "-language" => language = Some(operand()?.to_string()),
            "-time" => delivery.timeout = Some(parse_seconds(operand()?)?),
            "-wait" => delivery.wait = true,
            "-script" => {}
            option => {
                has_copies = true;
                let copy = if option.starts_with("-var") { copy_variable } else { copy_proc };
                while let Some((_, names)) = words.next_if(|word| !is_option(word)) {
                    names
                        .as_list()?
                        .iter()
                        .try_for_each(|name| copy(interp, &mut child, &name.text()))?;
                }
            }
        }
    }
    let host = args[0].to_string();
    if language.is_some() && has_copies || language.is_none() && arguments.is_some() {
        bail!(
            ["TCL", "WRONGARGS"],
            "a child with -language takes -args, and a child without it takes -vars and -procs"
        );
    }
    if let Some(language) = language {
        let code = args[script].as_bytes();
        meter::reserve(code.len());
        let (code, args) = (code.into_owned(), arguments.unwrap_or_default());
        let program = Box::new(Program { file: None, code, args });
        return send_agent_request(
            interp,
            AgentRequest::SubmitProgram { host, language, program, children, delivery },
        );
    }
    let origin = interp
        .find_argument_anchor(args, script)
        .map_or(Origin::Unknown, |anchor| Origin::At(Box::new(anchor)));
    child.start_agent(Body { origin, ..Body::script(args[script].clone()) });
    send_agent_request(
        interp,
        AgentRequest::Submit { host, image: child.capture(), children, delivery },
    )
}

pub(super) fn parse_child_count(value: &Value) -> Result<u32> {
    match value.as_int().map(u32::try_from) {
        Ok(Ok(count)) => Ok(count),
        _ => bail!(
            ["TCL", "VALUE", "NUMBER"],
            "expected a number of children, 0 or more, but got \"{value}\""
        ),
    }
}

/// Copies variable `name`, scalar or array, from `parent` to a global of the same name in `child`.
fn copy_variable(parent: &mut Interp, child: &mut Interp, name: &str) -> Result<()> {
    let name = VarName::from(name);
    let is_set = parent.var_exists(name)?;
    let namespace = child.ensure_namespace(child.root, name::split_tail(name.name).0);
    if let (true, Ok(located)) = (is_set, parent.locate_var(name, false))
        && let Content::Array(elements) = &located.var.get().content
    {
        let copies = elements
            .iter()
            .filter_map(|(index, slot)| Some((index.clone(), Slot::Value(slot.peek_value()?))));
        let array = child.ensure_var_in_namespace(
            namespace,
            name::split_tail(name.name).1.into(),
            "set",
        )?;
        array.get_mut().content = Content::Array(Box::new(copies.collect()));
        return Ok(());
    }
    child.set_var(name, parent.var(name)?)
}

/// Copies procedure `name` from `parent` to `child`, under the same qualified name.
fn copy_proc(parent: &mut Interp, child: &mut Interp, name: &str) -> Result<()> {
    let command = parent.find_command(name);
    let Some((command, proc @ CommandKind::Proc(_))) =
        command.map(|id| (id, &parent.commands[id].kind))
    else {
        bail!(["TCL", "LOOKUP", "PROCEDURE", name], "\"{name}\" isn't a procedure");
    };
    let full_name = parent.get_full_command_name(command);
    let full_name = full_name.text();
    let (path, tail) = name::split_tail(&full_name);
    let namespace = child.ensure_namespace(child.root, path);
    child.define_command(namespace, tail, proc.clone());
    Ok(())
}
