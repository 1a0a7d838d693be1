//! `regexp` and `regsub`, and compiled patterns for every command that takes one.

mod pattern;
mod substitute;

use std::ops::Range;

use wayfare_engine::meter;
use wayfare_regex::{Group, Options};

pub(crate) use pattern::{Pattern, PatternCache, compile_pattern};

use crate::exception::{Exception, Result, bail};
use crate::interp::Interp;
use crate::interp::builtin::Builtin;
use crate::value::{Index, Value};

const USAGE: &str = "?-option ...? exp string ?matchVar? ?subMatchVar ...?";
#[rustfmt::skip]
const SWITCHES: &[&str] = &[
    "-all", "-about", "-indices", "-inline", "-expanded", "-line", "-linestop", "-lineanchor",
    "-nocase", "-start", "--",
];

pub(super) const COMMANDS: &[Builtin] = &[
    Builtin::plain("regexp", USAGE, run_regexp),
    Builtin::plain("regsub", substitute::USAGE, substitute::run_regsub),
];

#[derive(Default)]
struct Switches {
    options: Options,
    all: bool,
    about: bool,
    indices: bool,
    inline: bool,
    start: Option<Index>,
}

impl Switches {
    /// Parses the leading switches of `args`, which must be in `known`. Also returns the remaining
    /// arguments.
    fn parse<'a>(mut args: &'a [Value], known: &[&str]) -> Result<(Self, &'a [Value])> {
        let mut switches = Self::default();
        while let [word, rest @ ..] = args
            && word.text().starts_with('-')
        {
            args = rest;
            // tclsh accepts an abbreviation of this one switch when it compiles the command.
            let is_nocase = word.text().len() > 1 && "-nocase".starts_with(&*word.text());
            match if is_nocase { "-nocase" } else { word.match_exact_keyword("option", known)? } {
                "-all" => switches.all = true,
                "-about" => switches.about = true,
                "-indices" => switches.indices = true,
                "-inline" => switches.inline = true,
                "-expanded" => switches.options.expanded = true,
                "-line" => {
                    (switches.options.line_stop, switches.options.line_anchor) = (true, true)
                }
                "-linestop" => switches.options.line_stop = true,
                "-lineanchor" => switches.options.line_anchor = true,
                "-nocase" => switches.options.nocase = true,
                "-start" => {
                    switches.start = args.split_off_first().map(Value::as_index).transpose()?
                }
                _ => break,
            }
        }
        Ok((switches, args))
    }

    /// Returns the byte offset in `subject` at which to start. Past the end, each character counts
    /// as one byte.
    fn compute_start_offset(&self, subject: &Value) -> usize {
        let Some(start) = self.start else { return 0 };
        let count = subject.char_count();
        // Here `end` is the index after the last character.
        let index = start.resolve(count + 1).max(0) as usize;
        subject.to_byte_offset(index) + index.saturating_sub(count)
    }
}

fn run_regexp(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let (switches, args) = Switches::parse(args, SWITCHES)?;
    let (pattern, subject, names) = match args {
        [_, _, _, ..] if switches.inline => bail!(
            ["TCL", "OPERATION", "REGEXP", "MIX_VAR_INLINE"],
            "regexp match variables not allowed when using -inline"
        ),
        [pattern, ..] if switches.about => {
            return Ok(describe_pattern(&*interp.patterns.compile(pattern, switches.options)?));
        }
        [pattern, subject, names @ ..] => (pattern, subject, names),
        _ => return Err(Exception::usage(USAGE)),
    };
    let pattern = interp.patterns.compile(pattern, switches.options)?;
    let (text, mut start) = (subject.text(), switches.compute_start_offset(subject));
    let group_count = if switches.inline { pattern.group_count() + 1 } else { names.len() };
    if group_count == 0 && !switches.all && start == 0 {
        return Ok(pattern.is_match(&text).into());
    }
    let (mut groups, mut results, mut count) = (Vec::new(), Vec::new(), 0usize);
    while let Some(whole) = pattern.find_next_match(&text, start, group_count, &mut groups) {
        count += 1;
        let report =
            |number| format_group(subject, groups.get(number).unwrap_or(&None), switches.indices);
        if switches.inline {
            meter::reserve(group_count * size_of::<Value>());
            results.extend((0..group_count).map(report));
        } else {
            for (number, name) in names.iter().enumerate() {
                interp.assign_named_var(name, report(number))?;
            }
        }
        start = compute_next_search_offset(&text, &whole);
        if !switches.all || start >= text.len() {
            break;
        }
    }
    Ok(if switches.inline { results.into() } else { count.into() })
}

/// Returns the offset at which to continue after `match_range`. An empty match must not be found
/// again.
fn compute_next_search_offset(text: &str, match_range: &Range<usize>) -> usize {
    let next = text.get(match_range.end..).and_then(|rest| rest.chars().next());
    match_range.end + if match_range.is_empty() { next.map_or(1, char::len_utf8) } else { 0 }
}

/// Returns the text that `group` matched in `subject` or, if `indices` is set, its first and last
/// character indices.
pub(crate) fn format_group(subject: &Value, group: &Group, indices: bool) -> Value {
    let text = subject.text();
    let index = |offset: usize| {
        (subject.to_char_index(offset.min(text.len())) + offset.saturating_sub(text.len())) as i64
    };
    match group {
        Some(range) if indices => Value::list([index(range.start), index(range.end) - 1]),
        None if indices => Value::list([-1, -1]),
        Some(range) if range.len() == text.len() => subject.clone(),
        Some(range) => text.get(range.clone()).unwrap_or_default().into(),
        None => Value::EMPTY,
    }
}

fn describe_pattern(pattern: &Pattern) -> Value {
    let traits = Value::list(pattern.list_flags().iter().map(|each| each.name()));
    Value::list([pattern.group_count().into(), traits])
}
