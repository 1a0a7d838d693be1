//! Hidden commands, which only a trusted interpreter can call, through `interp invokehidden`.

use super::{list_keys, require_trust};
use crate::exception::{Exception, Result, bail};
use crate::interp::command::CommandId;
use crate::interp::namespace::NamespaceId;
use crate::interp::{Interp, name};
use crate::value::Value;
use crate::vm::{Action, Invocation};

fn find_hidden_command(interp: &Interp, global: NamespaceId, name: &Value) -> Option<CommandId> {
    let command = interp.interps[&global].hidden.get(&name.text()).copied();
    command.filter(|&command| interp.commands.contains_key(command))
}

pub(super) fn run_hidden(interp: &mut Interp, global: NamespaceId, _: &[Value]) -> Result<Action> {
    Ok(Action::done(list_keys(&interp.interps[&global].hidden)))
}

pub(super) fn run_hide(interp: &mut Interp, global: NamespaceId, args: &[Value]) -> Result<Action> {
    require_trust(interp, "permission denied: safe interpreter cannot hide commands")?;
    let (name, token) = (&args[0], &args[args.len() - 1]);
    if name::is_qualified(&token.text()) {
        bail!(
            ["TCL", "VALUE", "HIDDENTOKEN"],
            "cannot use namespace qualifiers in hidden command token (rename)"
        );
    }
    let Some(command) = interp.find_command_from(global, &name.text()) else {
        bail!(["TCL", "LOOKUP", "COMMAND", name], "unknown command \"{name}\"");
    };
    if interp.commands[command].namespace != global {
        bail!(
            ["TCL", "HIDE", "NON_GLOBAL"],
            "can only hide global namespace commands (use rename then hide)"
        );
    }
    if find_hidden_command(interp, global, token).is_some() {
        bail!(["TCL", "HIDE", "ALREADY_HIDDEN"], "hidden command named \"{token}\" already exists");
    }
    interp.hide_command(command, token);
    Ok(Action::EMPTY)
}

pub(super) fn run_expose(
    interp: &mut Interp,
    global: NamespaceId,
    args: &[Value],
) -> Result<Action> {
    require_trust(interp, "permission denied: safe interpreter cannot expose commands")?;
    let (token, name) = (&args[0], args[args.len() - 1].text());
    if name::is_qualified(&name) {
        bail!(
            ["TCL", "EXPOSE", "NON_GLOBAL"],
            "cannot expose to a namespace (use expose to toplevel, then rename)"
        );
    }
    let Some(command) = find_hidden_command(interp, global, token) else {
        bail!(["TCL", "LOOKUP", "HIDDENTOKEN", token], "unknown hidden command \"{token}\"");
    };
    if interp.find_command_in(global, &name).is_some() {
        bail!(["TCL", "EXPOSE", "COMMAND_EXISTS"], "exposed command \"{name}\" already exists");
    }
    interp.move_command(command, global, &name);
    Ok(Action::EMPTY)
}

pub(super) fn run_invokehidden(
    interp: &mut Interp,
    global: NamespaceId,
    mut args: &[Value],
) -> Result<Action> {
    let mut path = None;
    while let Some(option) = args.first().filter(|word| word.text().starts_with('-')) {
        args = &args[1..];
        match option.match_keyword("option", &["-global", "-namespace", "--"])? {
            "-global" => path = Some("::".into()),
            "-namespace" => path = args.split_off_first().cloned(),
            _ => break,
        }
    }
    let name = args.first().ok_or_else(|| Exception::usage(""))?;
    require_trust(interp, "not allowed to invoke hidden commands from safe interpreter")?;
    let command = find_hidden_command(interp, global, name);
    if command.is_none() {
        bail!(["TCL", "LOOKUP", "HIDDENTOKEN", name], "invalid hidden command name \"{name}\"");
    }
    interp.switch_to_interp_preserving_return(global)?;
    if let Some(path) = path {
        let namespace = interp.ensure_namespace(global, &path.text());
        interp.enter_namespace(namespace, Vec::new());
    }
    interp.invoke_quoted(Invocation { command, ..Invocation::new(args.to_vec()) })
}
