//! The `trace` command: adding, removing and listing traces.

use crate::exception::{Exception, Result, bail};
use crate::interp::Interp;
use crate::interp::builtin::Builtin;
use crate::interp::command_trace::{CommandTrace, Event};
use crate::interp::name::VarName;
use crate::interp::variable_trace::{Operation, TraceStyle, VarTrace};
use crate::value::Value;

pub(super) const COMMANDS: &[Builtin] = &[Builtin::plain("trace", "option ?arg ...?", run_trace)];

/// The traceable operations for one trace type.
struct OperationTable<T: 'static> {
    /// In the order in which `trace info` lists them.
    items: &'static [T],
    word: fn(T) -> &'static str,
    /// In the order in which error messages list them.
    words: &'static [&'static str],
    choices: &'static str,
}

const VARIABLE: OperationTable<Operation> = OperationTable {
    items: &[Operation::Array, Operation::Read, Operation::Write, Operation::Unset],
    word: Operation::as_str,
    words: &["array", "read", "unset", "write"],
    choices: "array, read, unset, or write",
};
const COMMAND: OperationTable<Event> = OperationTable {
    items: &[Event::Rename, Event::Delete],
    word: Event::as_str,
    words: &["delete", "rename"],
    choices: "delete or rename",
};
const EXECUTION: OperationTable<Event> = OperationTable {
    items: &[Event::Enter, Event::Leave, Event::EnterStep, Event::LeaveStep],
    word: Event::as_str,
    words: &["enter", "leave", "enterstep", "leavestep"],
    choices: "enter, leave, enterstep, or leavestep",
};

impl<T: Copy> OperationTable<T> {
    fn parse(&self, list: &Value) -> Result<Vec<T>> {
        let words =
            list.as_list()?.iter().map(|word| word.match_exact_keyword("operation", self.words));
        let words = words.collect::<Result<Vec<_>>>()?;
        if words.is_empty() {
            bail!(
                ["TCL", "OPERATION", "TRACE", "NOOPS"],
                "bad operation list \"\": must be one or more of {}",
                self.choices
            );
        }
        Ok(self.items.iter().copied().filter(|&item| words.contains(&(self.word)(item))).collect())
    }

    fn format_trace(&self, items: &[T], script: &Value) -> Value {
        Value::list([Value::list(items.iter().copied().map(self.word)), script.clone()])
    }
}

fn run_trace(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let options = ["add", "info", "remove", "variable", "vdelete", "vinfo"];
    match (args[0].match_keyword("option", &options)?, &args[1..]) {
        ("vinfo", [name]) => Ok(list_variable_traces(interp, name, |trace| {
            let has = |letter| trace.operations.iter().any(|it| it.as_str().starts_with(letter));
            let letters: String = "rwua".chars().filter(|&letter| has(letter)).collect();
            Value::list([letters.into(), trace.script.clone()])
        })),
        ("vinfo", _) => Err(Exception::usage("vinfo name")),
        (subcommand @ ("variable" | "vdelete"), [name, letters, script]) => {
            let (operations, script) = (parse_letters(letters)?, script.clone());
            let trace = VarTrace { operations, script, style: TraceStyle::Letters };
            update_variable_traces(interp, subcommand == "variable", name, trace)
        }
        (subcommand @ ("variable" | "vdelete"), _) => {
            Err(Exception::usage(&format!("{subcommand} name ops command")))
        }
        ("info", []) => Err(Exception::usage("info type name")),
        (subcommand, []) => Err(Exception::usage(&format!("{subcommand} type ?arg ...?"))),
        (subcommand, [kind, rest @ ..]) => run_typed_subcommand(
            interp,
            subcommand,
            kind.match_keyword("option", &["execution", "command", "variable"])?,
            rest,
        ),
    }
}

fn run_typed_subcommand(
    interp: &mut Interp,
    subcommand: &str,
    kind: &str,
    args: &[Value],
) -> Result<Value> {
    let table = if kind == "command" { &COMMAND } else { &EXECUTION };
    match (subcommand, kind, args) {
        ("info", "variable", [name]) => Ok(list_variable_traces(interp, name, |trace| {
            VARIABLE.format_trace(&trace.operations, &trace.script)
        })),
        ("info", _, [name]) => {
            let command = interp.require_command(name)?;
            let traces = interp.commands[command].traces.iter().rev();
            let is_of_kind =
                |trace: &&CommandTrace| trace.events.iter().all(|it| table.items.contains(it));
            Ok(Value::list(
                traces.filter(is_of_kind).map(|it| table.format_trace(&it.events, &it.script)),
            ))
        }
        ("info", ..) => Err(Exception::usage(&format!("info {kind} name"))),
        (_, "variable", [name, operations, script]) => {
            let (operations, script) = (VARIABLE.parse(operations)?, script.clone());
            let trace = VarTrace { operations, script, style: TraceStyle::Words };
            update_variable_traces(interp, subcommand == "add", name, trace)
        }
        (_, _, [name, events, script]) => {
            let (events, command) = (table.parse(events)?, interp.require_command(name)?);
            if subcommand == "add" {
                interp.add_command_trace(command, events, script.clone());
            } else {
                let traces = &mut interp.commands[command].traces;
                remove_last_match(traces, |trace| {
                    trace.events == events && trace.script == *script
                });
                interp.invalidate_command_caches(command);
            }
            Ok(Value::EMPTY)
        }
        _ => Err(Exception::usage(&format!("{subcommand} {kind} name opList command"))),
    }
}

fn parse_letters(letters: &Value) -> Result<Vec<Operation>> {
    let text = letters.text();
    if text.is_empty() || !text.chars().all(|letter| "rwua".contains(letter)) {
        bail!(
            ["TCL", "OPERATION", "TRACE", "BADOPS"],
            "bad operations \"{letters}\": should be one or more of rwua"
        );
    }
    Ok(VARIABLE.items.iter().copied().filter(|it| text.contains(&it.as_str()[..1])).collect())
}

fn remove_last_match<T>(traces: &mut Vec<T>, predicate: impl Fn(&T) -> bool) {
    wayfare_engine::meter::work(traces.len());
    if let Some(position) = traces.iter().rposition(predicate) {
        traces.remove(position);
    }
}

fn update_variable_traces(
    interp: &mut Interp,
    adds: bool,
    name: &Value,
    trace: VarTrace,
) -> Result<Value> {
    let text = name.text();
    let name = VarName::from(&text);
    match interp.locate_var(name, adds) {
        Ok(located) if adds => located.var.get_mut().traces.push(trace),
        Err(error) if adds => return Err(error.to_exception("trace", name)),
        Ok(located) => remove_last_match(&mut located.var.get_mut().traces, |other| {
            other.style != TraceStyle::Hidden
                && (&other.operations, &other.script) == (&trace.operations, &trace.script)
        }),
        Err(_) => {}
    }
    Ok(Value::EMPTY)
}

fn list_variable_traces(
    interp: &mut Interp,
    name: &Value,
    format_entry: impl Fn(&VarTrace) -> Value,
) -> Value {
    let Ok(located) = interp.locate_var((&name.text()).into(), false) else { return Value::EMPTY };
    let traces = &located.var.get().traces;
    Value::list(
        traces.iter().rev().filter(|trace| trace.style != TraceStyle::Hidden).map(format_entry),
    )
}
