//! The commands that are hidden or removed in a safe interpreter.

use super::get_interp_state;
use crate::exception::Exception;
use crate::interp::builtin::{Builtin, BuiltinNamespace};
use crate::interp::command::CommandKind;
use crate::interp::namespace::NamespaceId;
use crate::interp::{Interp, name};

/// These are hidden, as is every command whose name starts with [`AGENT_PREFIX`].
#[rustfmt::skip]
const HIDDEN: &[&str] = &[
    "cd", "encoding", "exec", "exit", "fconfigure", "file", "glob", "load", "open", "pwd", "socket",
    "source", "unload",
];
const AGENT_PREFIX: &str = "agent_";

/// The commands of the standard library, which finds files and programs, start with one of these.
const REMOVED_PREFIXES: &[&str] = &["auto_", "history", "parray", "pkg_", "tcl", "unknown"];

/// The subcommands of `file` that expose no information about the system.
const SAFE_FILE_SUBCOMMANDS: &[&str] =
    &["channels", "join", "pathtype", "separator", "split", "system"];

pub(super) fn make_safe(interp: &mut Interp, global: NamespaceId) {
    get_interp_state(interp, global).is_safe = true;
    for builtin in list_builtins("") {
        let tail = builtin.get_tail();
        if REMOVED_PREFIXES.iter().any(|start| tail.starts_with(start)) {
            interp.namespaces[global].removed_builtins.insert(tail.into(), ());
        } else if (HIDDEN.contains(&tail) || tail.starts_with(AGENT_PREFIX))
            && let Some(command) = interp.find_command_in(global, tail)
        {
            interp.hide_command(command, &tail.into());
        }
    }
    let file_subcommands =
        list_builtins("tcl::file").filter(|row| !SAFE_FILE_SUBCOMMANDS.contains(&row.get_tail()));
    for builtin in file_subcommands.chain(Builtin::from_name("tcl::encoding::dirs")) {
        let Some(command) = interp.find_command_from(global, builtin.name) else { continue };
        let namespace = interp.commands[command].namespace;
        interp.hide_command(command, &builtin.name.replace("::", ":").into());
        interp.define_command(namespace, builtin.get_tail(), CommandKind::Forbidden(builtin));
    }
}

fn list_builtins(namespace: &str) -> impl Iterator<Item = &'static Builtin> {
    BuiltinNamespace::from_name(namespace)
        .into_iter()
        .flat_map(|table| table.commands.iter().copied())
}

/// The error for calling a subcommand that has been hidden.
pub(crate) fn build_forbidden_error(builtin: &Builtin) -> Exception {
    let (path, tail) = name::split_tail(builtin.name);
    let ensemble = name::split_components(path).last().unwrap_or_default();
    Exception::error(format!("not allowed to invoke subcommand {tail} of {ensemble}")).with_code([
        "TCL",
        "SAFE",
        "SUBCOMMAND",
    ])
}
