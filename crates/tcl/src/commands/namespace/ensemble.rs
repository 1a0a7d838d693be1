//! `namespace ensemble`: creating and configuring ensembles.

use crate::exception::{Exception, Result, bail};
use crate::interp::command::CommandKind;
use crate::interp::ensemble::Ensemble;
use crate::interp::{Interp, name};
use crate::value::Value;

const CREATE_OPTIONS: &[&str] =
    &["-command", "-map", "-parameters", "-prefixes", "-subcommands", "-unknown"];
const CONFIGURE_OPTIONS: &[&str] =
    &["-map", "-namespace", "-parameters", "-prefixes", "-subcommands", "-unknown"];

pub(super) fn run_ensemble(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    if !interp.is_namespace_alive(interp.namespace()) {
        bail!(["TCL", "ENSEMBLE", "DEAD"], "tried to manipulate ensemble of deleted namespace");
    }
    match (args[0].match_keyword("subcommand", &["configure", "create", "exists"])?, &args[1..]) {
        ("create", options) if options.len().is_multiple_of(2) => run_create(interp, options),
        ("create", _) => Err(Exception::usage("create ?option value ...?")),
        ("exists", [name]) => {
            let command =
                interp.find_command(&name.text()).map(|found| interp.resolve_command_origin(found));
            Ok(command.and_then(|command| interp.get_ensemble_settings(command)).is_some().into())
        }
        ("exists", _) => Err(Exception::usage("exists cmdname")),
        (_, [name, options @ ..]) if options.len() == 1 || options.len().is_multiple_of(2) => {
            run_configure(interp, name, options)
        }
        _ => Err(Exception::usage("configure cmdname ?-option value ...? ?arg ...?")),
    }
}

fn run_create(interp: &mut Interp, options: &[Value]) -> Result<Value> {
    let current = interp.namespace();
    let (mut ensemble, mut name) =
        (Ensemble::new(current), interp.namespaces[current].name.clone());
    for [option, value] in options.as_chunks().0 {
        match option.match_keyword("option", CREATE_OPTIONS)? {
            "-command" => name = value.clone(),
            option => set_option(interp, &mut ensemble, option, value)?,
        }
    }
    let name = name.text();
    let (path, tail) = name::split_tail(&name);
    let namespace = interp.ensure_namespace(current, path);
    let command = interp.define_command(namespace, tail, CommandKind::Ensemble(Box::new(ensemble)));
    interp.bind_command(current, command);
    Ok(interp.namespaces[namespace].qualify_name(tail))
}

fn run_configure(interp: &mut Interp, name: &Value, options: &[Value]) -> Result<Value> {
    let command = interp.require_command(name)?;
    let command = interp.resolve_command_origin(command);
    let Some(mut ensemble) = interp.get_ensemble_settings(command) else {
        bail!(["TCL", "LOOKUP", "ENSEMBLE", name], "\"{name}\" is not an ensemble command");
    };
    match options {
        [] => {
            let pair = |&option: &&str| [option.into(), get_option(interp, &ensemble, option)];
            return Ok(Value::list(CONFIGURE_OPTIONS.iter().flat_map(pair)));
        }
        [option] => {
            return Ok(get_option(
                interp,
                &ensemble,
                option.match_keyword("option", CONFIGURE_OPTIONS)?,
            ));
        }
        _ => {}
    }
    for [option, value] in options.as_chunks().0 {
        set_option(
            interp,
            &mut ensemble,
            option.match_keyword("option", CONFIGURE_OPTIONS)?,
            value,
        )?;
    }
    interp.invalidate_command_caches(command);
    interp.commands[command].kind = CommandKind::Ensemble(Box::new(ensemble));
    Ok(Value::EMPTY)
}

fn get_option(interp: &Interp, ensemble: &Ensemble, option: &str) -> Value {
    match option {
        "-map" => ensemble.map.clone(),
        "-parameters" => ensemble.parameters.clone(),
        "-prefixes" => (!ensemble.is_exact).into(),
        "-subcommands" => ensemble.subcommands.clone(),
        "-unknown" => ensemble.unknown.clone(),
        _ => {
            interp.namespaces.get(ensemble.namespace).map(|it| it.name.clone()).unwrap_or_default()
        }
    }
}

fn set_option(interp: &Interp, ensemble: &mut Ensemble, option: &str, value: &Value) -> Result<()> {
    let list =
        || value.as_list().map(|items| if items.is_empty() { Value::EMPTY } else { value.clone() });
    match option {
        "-map" => ensemble.map = qualify_map(interp, value)?,
        "-parameters" => ensemble.parameters = list()?,
        "-prefixes" => ensemble.is_exact = !value.as_bool()?,
        "-subcommands" => ensemble.subcommands = list()?,
        "-unknown" => ensemble.unknown = list()?,
        _ => bail!(["TCL", "ENSEMBLE", "READ_ONLY"], "option -namespace is read-only"),
    }
    Ok(())
}

/// Qualifies the command names in `map` with the current namespace.
fn qualify_map(interp: &Interp, map: &Value) -> Result<Value> {
    let mut qualified = if map.as_dict()?.is_empty() { Value::EMPTY } else { map.clone() };
    for (subcommand, prefix) in map.as_dict()?.iter() {
        wayfare_engine::meter::work(1);
        let Some(command) = prefix.as_list()?.first().map(Value::text) else {
            bail!(
                ["TCL", "ENSEMBLE", "EMPTY_TARGET"],
                "ensemble subcommand implementations must be non-empty lists"
            );
        };
        if !command.starts_with("::") {
            let mut prefix = prefix.clone();
            prefix.list_mut()?[0] = interp.namespaces[interp.namespace()].qualify_name(&command);
            qualified.dict_mut()?.insert(subcommand.clone(), prefix);
        }
    }
    Ok(qualified)
}
