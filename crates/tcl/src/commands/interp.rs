//! The `interp` command, and the command that represents a child interpreter.
//!
//! `interp SUBCOMMAND path ARGS` and `child SUBCOMMAND ARGS` are mostly equivalent, so they share
//! one table.

mod alias;
mod hidden;
mod limit;
mod safe;

pub(crate) use safe::build_forbidden_error;

use crate::exception::{Exception, Result, bail};
use crate::interp::builtin::{Builtin, UNBOUNDED};
use crate::interp::command::CommandKind;
use crate::interp::namespace::NamespaceId;
use crate::interp::watch::Cancellation;
use crate::interp::{ChildInterp, Interp, name};
use crate::value::{Table, Value};
use crate::vm::{Action, Body};

pub(super) const COMMANDS: &[Builtin] = &[Builtin::control("interp", "cmd ?arg ...?", interp)];

/// A subcommand that operates on one interpreter.
struct ChildSubcommand {
    name: &'static str,
    /// The usage text and arity of the arguments after the interpreter path.
    usage: &'static str,
    arity: (usize, usize),
    run: fn(&mut Interp, NamespaceId, &[Value]) -> Result<Action>,
}

#[rustfmt::skip]
const CHILD_SUBCOMMANDS: &[ChildSubcommand] = &[
    ChildSubcommand { name: "alias", usage: "aliasName ?targetName? ?arg ...?", arity: (1, UNBOUNDED), run: alias::run_child_alias },
    ChildSubcommand { name: "aliases", usage: "", arity: (0, 0), run: alias::run_aliases },
    ChildSubcommand { name: "bgerror", usage: "?cmdPrefix?", arity: (0, 1), run: run_bgerror },
    ChildSubcommand { name: "debug", usage: "?-frame ?bool??", arity: (0, 2), run: run_debug },
    ChildSubcommand { name: "eval", usage: "arg ?arg ...?", arity: (1, UNBOUNDED), run: run_eval },
    ChildSubcommand { name: "expose", usage: "hiddenCmdName ?cmdName?", arity: (1, 2), run: hidden::run_expose },
    ChildSubcommand { name: "hide", usage: "cmdName ?hiddenCmdName?", arity: (1, 2), run: hidden::run_hide },
    ChildSubcommand { name: "hidden", usage: "", arity: (0, 0), run: hidden::run_hidden },
    ChildSubcommand { name: "issafe", usage: "", arity: (0, 0), run: run_issafe },
    ChildSubcommand { name: "invokehidden", usage: "?-namespace ns? ?-global? ?--? cmd ?arg ..?", arity: (1, UNBOUNDED), run: hidden::run_invokehidden },
    ChildSubcommand { name: "limit", usage: "limitType ?-option value ...?", arity: (1, UNBOUNDED), run: limit::run_limit },
    ChildSubcommand { name: "marktrusted", usage: "", arity: (0, 0), run: run_marktrusted },
    ChildSubcommand { name: "recursionlimit", usage: "?newlimit?", arity: (0, 1), run: run_recursionlimit },
];

#[rustfmt::skip]
const OPTIONS: &[&str] = &[
    "alias", "aliases", "bgerror", "cancel", "children", "create", "debug", "delete", "eval", "exists",
    "expose", "hide", "hidden", "issafe", "invokehidden", "limit", "marktrusted", "recursionlimit",
    "slaves", "share", "target", "transfer",
];

impl ChildSubcommand {
    fn from_name(name: &str) -> &'static Self {
        CHILD_SUBCOMMANDS
            .iter()
            .find(|subcommand| subcommand.name == name)
            .expect("every other option is in the subcommand table")
    }

    /// Runs the subcommand. `subject` is the interpreter's placeholder in the usage text. On wrong
    /// arguments a handler returns an empty usage, or the part that follows `subject`.
    fn apply(
        &self,
        interp: &mut Interp,
        subject: &str,
        realm: impl FnOnce(&mut Interp) -> Result<NamespaceId>,
        args: Option<&[Value]>,
    ) -> Result<Action> {
        let outcome = match args.filter(|args| (self.arity.0..=self.arity.1).contains(&args.len()))
        {
            Some(args) => realm(interp).and_then(|realm| (self.run)(interp, realm, args)),
            None => Err(Exception::usage("")),
        };
        outcome.map_err(|error| {
            if !error.is_usage {
                return error;
            }
            let own = error.value.text();
            let parts = [self.name, subject, if own.is_empty() { self.usage } else { &own }];
            Exception::usage(
                &parts.into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>().join(" "),
            )
        })
    }
}

fn interp(interp: &mut Interp, args: &[Value]) -> Result<Action> {
    let (option, args) = (args[0].match_keyword("option", OPTIONS)?, &args[1..]);
    let result = match (option, args) {
        ("alias", _) => return alias::run_alias(interp, args),
        ("cancel", _) => run_cancel(interp, args)?,
        ("create", _) => run_create(interp, args)?,
        ("delete", _) => run_delete(interp, args)?,
        ("exists", [] | [_]) => find_interp_or_current(interp, args).is_ok().into(),
        ("children" | "slaves", [] | [_]) => {
            list_keys(&interp.interps[&find_interp_or_current(interp, args)?].children)
        }
        ("exists" | "children" | "slaves", _) => {
            return Err(Exception::usage(&format!("{option} ?path?")));
        }
        ("share" | "transfer", [from, channel, to]) => {
            let from = find_interp(interp, from)?;
            let to =
                interp.get_interp_channel(from, channel).map(drop).and(find_interp(interp, to))?;
            interp.share_channel(from, channel, to)?;
            if option == "transfer" && from != to {
                interp.unshare_channel(from, channel)?;
            }
            Value::EMPTY
        }
        ("share" | "transfer", _) => {
            return Err(Exception::usage(&format!("{option} srcPath channelId destPath")));
        }
        ("target", [path, name]) => alias::run_target(interp, path, name)?,
        ("target", _) => return Err(Exception::usage("target path alias")),
        ("aliases" | "hidden" | "issafe", _) => {
            let rest = args.get(1..).unwrap_or_default();
            return ChildSubcommand::from_name(option).apply(
                interp,
                "?path?",
                |it| find_interp_or_current(it, args),
                Some(rest),
            );
        }
        _ => {
            return ChildSubcommand::from_name(option).apply(
                interp,
                "path",
                |it| find_interp(it, &args[0]),
                args.get(1..),
            );
        }
    };
    Ok(Action::Done(result))
}

pub(crate) fn call_child(
    interp: &mut Interp,
    child: NamespaceId,
    words: &[Value],
) -> Result<Action> {
    let names: Vec<_> = CHILD_SUBCOMMANDS.iter().map(|subcommand| subcommand.name).collect();
    let realm = |interp: &mut Interp| {
        interp
            .is_interp_alive(child)
            .then_some(child)
            .ok_or_else(crate::interp::child_interp::build_deleted_interp_error)
    };
    let mut action = match words.get(1) {
        Some(word) => ChildSubcommand::from_name(word.match_keyword("option", &names)?).apply(
            interp,
            "",
            realm,
            words.get(2..),
        ),
        None => Err(Exception::usage("cmd ?arg ...?")),
    };
    if let Err(error) = &mut action {
        interp.complete_usage(error, &words[..1]);
    }
    action
}

/// Resolves `path` relative to the current interpreter.
fn find_interp(interp: &Interp, path: &Value) -> Result<NamespaceId> {
    let child =
        |parent, name: &Value| interp.interps.get(&parent)?.children.get(&name.text()).copied();
    let found = path.as_list()?.iter().try_fold(interp.global(), child);
    match found.filter(|found| interp.interps.contains_key(found)) {
        Some(found) => Ok(found),
        None => bail!(["TCL", "LOOKUP", "INTERP", path], "could not find interpreter \"{path}\""),
    }
}

pub(super) fn find_interp_or_current(interp: &Interp, args: &[Value]) -> Result<NamespaceId> {
    args.first().map_or(Ok(interp.global()), |path| find_interp(interp, path))
}

fn list_keys<T>(table: &Table<T>) -> Value {
    Value::list(table.list_in_tclsh_order().into_iter().map(|(name, _)| name))
}

fn get_interp_state(interp: &mut Interp, global: NamespaceId) -> &mut ChildInterp {
    interp.interps.entry(global).or_default()
}

/// Fails if the current interpreter is a safe one.
fn require_trust(interp: &Interp, message: &str) -> Result<()> {
    if interp.current_interp().is_safe {
        bail!(["TCL", "OPERATION", "INTERP", "UNSAFE"], "{message}");
    }
    Ok(())
}

/// Returns whether `args` begins with `flag`, the only option, and the arguments after the options.
fn take_option<'a>(mut args: &'a [Value], flag: &str) -> Result<(bool, &'a [Value])> {
    let mut is_given = false;
    while let Some(word) = args.split_first().filter(|(word, _)| word.text().starts_with('-')) {
        args = word.1;
        if word.0.match_keyword("option", &[flag, "--"])? == "--" {
            break;
        }
        is_given = true;
    }
    Ok((is_given, args))
}

fn run_create(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let (safe_before, rest) = take_option(args, "-safe")?;
    let (safe_after, extra) = take_option(rest.get(1..).unwrap_or_default(), "-safe")?;
    if !extra.is_empty() {
        return Err(Exception::usage("create ?-safe? ?--? ?path?"));
    }
    let path = rest.first().cloned().unwrap_or_else(|| generate_interp_name(interp));
    let (parent, name) = match path.as_list()? {
        [outer @ .., name] if !outer.is_empty() => {
            (find_interp(interp, &outer.to_vec().into())?, name)
        }
        _ => (interp.global(), &path),
    };
    if interp.interps[&parent].children.contains_key(&name.text()) {
        bail!("interpreter named \"{name}\" already exists, cannot create");
    }
    let is_safe = safe_before || safe_after || interp.current_interp().is_safe;
    create_child(interp, parent, name, is_safe);
    Ok(path)
}

fn generate_interp_name(interp: &mut Interp) -> Value {
    let mut names = (0u64..).map(|number| format!("interp{number}"));
    let is_free = |name: &String| {
        wayfare_engine::meter::work(4);
        interp.find_command(name).is_none() && !interp.current_interp().children.contains_key(name)
    };
    names.find(is_free).unwrap_or_default().into()
}

fn create_child(interp: &mut Interp, parent: NamespaceId, name: &Value, is_safe: bool) {
    let child = interp.create_interp();
    let text = name.text();
    let (path, tail) = name::split_tail(&text);
    let namespace = interp.ensure_namespace(parent, path);
    let command = interp.define_command(namespace, tail, CommandKind::Child(child));
    let outer = get_interp_state(interp, parent);
    outer.children.insert(name.clone(), child);
    let is_safe = is_safe || outer.is_safe;
    let recursion_limit = outer.recursion_limit.saturating_sub(outer.entry_depth);
    let realm = get_interp_state(interp, child);
    realm.parent = Some(parent);
    realm.handle = Some((name.clone(), command));
    realm.recursion_limit = recursion_limit;
    interp.machine.lowest_recursion_limit = 0;
    interp.namespaces[child].variables.insert("tcl_interactive".into(), Value::from(0).into());
    limit::inherit_limits(interp, parent, child);
    if is_safe {
        safe::make_safe(interp, child);
    }
}

fn run_delete(interp: &mut Interp, paths: &[Value]) -> Result<Value> {
    for path in paths {
        let child = find_interp(interp, path)?;
        if child == interp.global() {
            bail!(
                ["TCL", "OPERATION", "INTERP", "DELETESELF"],
                "cannot delete the current interpreter"
            );
        }
        interp.delete_child_interp(child);
    }
    Ok(Value::EMPTY)
}

fn run_cancel(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let (unwinds, args) = take_option(args, "-unwind")?;
    if args.len() > 2 {
        return Err(Exception::usage("cancel ?-unwind? ?--? ?path? ?result?"));
    }
    let target = find_interp_or_current(interp, args)?;
    let cancellation = Some(Cancellation { message: args.get(1).cloned(), unwinds });
    let is_current = target == interp.global();
    interp.change_watch(target, |watch| {
        watch.cancellation = cancellation;
        is_current.then(|| watch.take_cancellation_error()).flatten().map_or(Ok(Value::EMPTY), Err)
    })
}

fn run_eval(interp: &mut Interp, child: NamespaceId, args: &[Value]) -> Result<Action> {
    interp.switch_to_interp(child)?;
    Ok(Body::from_concatenation(args).into())
}

fn run_issafe(interp: &mut Interp, child: NamespaceId, _: &[Value]) -> Result<Action> {
    Ok(Action::done(interp.interps[&child].is_safe))
}

fn run_marktrusted(interp: &mut Interp, child: NamespaceId, _: &[Value]) -> Result<Action> {
    require_trust(interp, "permission denied: safe interpreter cannot mark trusted")?;
    get_interp_state(interp, child).is_safe = false;
    Ok(Action::EMPTY)
}

fn run_bgerror(interp: &mut Interp, child: NamespaceId, args: &[Value]) -> Result<Action> {
    let handler = &mut get_interp_state(interp, child).bgerror;
    if let Some(prefix) = args.first() {
        if !prefix.as_list().is_ok_and(|words| !words.is_empty()) {
            bail!(
                ["TCL", "OPERATION", "INTERP", "BGERRORFORMAT"],
                "cmdPrefix must be list of length >= 1"
            );
        }
        *handler = Some(prefix.clone()).filter(|prefix| prefix != "::tcl::Bgerror");
    }
    Ok(Action::Done(handler.clone().unwrap_or_else(|| "::tcl::Bgerror".into())))
}

/// Source locations are always tracked, so the setting is only stored. It cannot be turned off
/// again.
fn run_debug(interp: &mut Interp, child: NamespaceId, args: &[Value]) -> Result<Action> {
    let setting = &mut get_interp_state(interp, child).debugs_frames;
    let Some(option) = args.first() else {
        return Ok(Action::done(Value::list(["-frame".into(), Value::from(*setting)])));
    };
    option.match_keyword("debug option", &["-frame"])?;
    *setting |= args.get(1).map_or(Ok(false), Value::as_bool)?;
    Ok(Action::done(*setting))
}

fn run_recursionlimit(interp: &mut Interp, child: NamespaceId, args: &[Value]) -> Result<Action> {
    let Some(word) = args.first() else {
        let realm = &interp.interps[&child];
        return Ok(Action::done(realm.recursion_limit.saturating_sub(realm.entry_depth)));
    };
    require_trust(interp, "permission denied: safe interpreters cannot change recursion limit")?;
    let limit @ 1.. = word.as_i32()? else {
        bail!(["TCL", "OPERATION", "INTERP", "BADLIMIT"], "recursion limit must be > 0");
    };
    let realm = get_interp_state(interp, child);
    realm.recursion_limit = realm.entry_depth.saturating_add(limit.unsigned_abs());
    interp.machine.lowest_recursion_limit = 0;
    interp.invalidate_compiled_code();
    if child == interp.global() && interp.fiber.depth >= interp.current_interp().recursion_limit {
        bail!(["TCL", "RECURSION"], "falling back due to new recursion limit");
    }
    Ok(Action::done(word))
}
