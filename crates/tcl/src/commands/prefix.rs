//! `tcl::prefix`: completing abbreviations from a table of words.

use wayfare_engine::meter;

use crate::exception::{Exception, Result, bail};
use crate::interp::Interp;
use crate::interp::builtin::{Builtin, UNBOUNDED};
use crate::value::Value;
use crate::vm::Action;

pub(super) const COMMANDS: &[Builtin] = &[
    Builtin::ensemble("tcl::prefix", "tcl::prefix"),
    Builtin::pure("tcl::prefix::all", "table string", |args| Ok(list_completions(args)?.into())),
    Builtin::pure("tcl::prefix::longest", "table string", run_longest),
    Builtin::control("tcl::prefix::match", "?options? table string", run_match)
        .with_arity(2, UNBOUNDED),
];

fn list_completions(args: &[Value]) -> Result<Vec<Value>> {
    let (table, prefix) = (args[0].as_list()?, args[1].text());
    let completes = |word: &&Value| {
        meter::work(1 + prefix.len() / 16);
        word.text().starts_with(&*prefix)
    };
    Ok(table.iter().filter(completes).cloned().collect())
}

fn run_longest(args: &[Value]) -> Result<Value> {
    let words = list_completions(args)?;
    let Some(first) = words.first().map(Value::text) else { return Ok(Value::EMPTY) };
    let common = words.iter().fold(&*first, |common, word| {
        meter::work(common.len());
        let same = common.bytes().zip(word.text().bytes()).take_while(|(a, b)| a == b).count();
        &common[..common.floor_char_boundary(same)]
    });
    Ok(common.into())
}

fn run_match(_: &mut Interp, args: &[Value]) -> Result<Action> {
    let (options, operands) = args.split_at(args.len() - 2);
    let (mut exact, mut label, mut on_error) = (false, Value::from("option"), None);
    let mut options = options.iter();
    while let Some(option) = options.next() {
        let option = option.match_keyword("option", &["-error", "-exact", "-message"])?;
        if option == "-exact" {
            exact = true;
            continue;
        }
        let Some(value) = options.next() else {
            bail!(["TCL", "OPERATION", "NOARG"], "missing value for {option}")
        };
        if option == "-message" {
            label = value.clone();
        } else if value.as_list()?.len() % 2 == 0 {
            on_error = Some(value.as_list()?);
        } else {
            bail!(
                ["TCL", "VALUE", "DICTIONARY"],
                "error options must have an even number of elements"
            )
        }
    }
    match (find_table_entry(operands, exact, &label.text())?, on_error) {
        (Ok(word), _) => Ok(Action::Done(word)),
        (Err(error), None) => Err(error),
        (Err(_), Some([])) => Ok(Action::EMPTY),
        (Err(error), Some(options)) => {
            let (head, tail) =
                (["::return".into()], ["-code".into(), 1.into(), error.value.clone()]);
            Ok(Action::invoke([&head, options, &tail].concat()))
        }
    }
}

/// The inner error is a failure to match, and the outer one a malformed table.
fn find_table_entry(
    operands: &[Value],
    exact: bool,
    label: &str,
) -> Result<Result<Value, Exception>> {
    let table = operands[0].as_list()?;
    let texts: Vec<_> = table.iter().map(Value::text).collect();
    let names: Vec<&str> = texts.iter().map(|text| &**text).collect();
    meter::reserve(names.iter().map(|name| name.len() + size_of::<&str>()).sum());
    let choose = if exact { Value::match_exact_keyword } else { Value::match_keyword };
    Ok(choose(&operands[1], label, &names).map(Value::from))
}
