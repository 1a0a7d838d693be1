//! Separates a script's arguments from options of `wayfare run` that were typed after them.
//!
//! Option parsing ends at the first positional argument. Without this check, `run x.tcl --on box`
//! would run on the local host and pass `--on box` to the script.

use clap::{Arg, Args as _, Command, CommandFactory};

use super::RunArgs;
use crate::commands::Args;

const SEPARATOR: &str = "--";

#[derive(Debug, thiserror::Error)]
#[error(
    "{option} is an option of `wayfare run`, but it follows {position}, so nothing was run.\n\
     To use it as an option:    wayfare run {as_option}\n\
     To pass it to the script:  wayfare run {as_argument}"
)]
pub struct MisplacedOption {
    option: String,
    position: &'static str,
    as_option: String,
    as_argument: String,
}

/// Rejects an option of `run` among `run.words`, unless a `--` precedes it. Removes a `--` that
/// directly follows FILE.
pub fn check_script_arguments(run: &mut RunArgs) -> Result<(), Box<MisplacedOption>> {
    // The parser drops a `--` before the positional arguments, which end the command line.
    let preceding_word = std::env::args_os().rev().nth(run.words.len());
    if preceding_word.is_some_and(|word| word == SEPARATOR) {
        return Ok(());
    }
    let first_argument = usize::from(run.script.is_none());
    if run.words.get(first_argument).is_some_and(|word| word == SEPARATOR) {
        run.words.remove(first_argument);
        return Ok(());
    }
    let arguments = run.words.get(first_argument..).unwrap_or_default();
    if !arguments.iter().any(|word| word.starts_with('-')) {
        return Ok(());
    }
    let (options, others) = split_options(arguments);
    let Some(option) = options.first() else { return Ok(()) };
    let (script, position) = match run.script {
        Some(_) => ("-e SCRIPT".to_owned(), "an argument of the script"),
        None => (quote_word(&run.words[0]), "the script's file"),
    };
    let arguments: Vec<_> = arguments.iter().map(|word| quote_word(word)).collect();
    Err(Box::new(MisplacedOption {
        option: option.clone(),
        position,
        as_argument: format!("{script} -- {}", arguments.join(" ")),
        as_option: [options, vec![script], others].concat().join(" "),
    }))
}

/// Returns the options of `run` with their values, and the remaining words, quoted for a shell.
fn split_options(arguments: &[String]) -> (Vec<String>, Vec<String>) {
    let (global, run) = (Args::command(), RunArgs::augment_args(Command::new("run")));
    // `--json` does not change where a script runs, and many scripts have such an option too.
    let global_options = || global.get_arguments().filter(|option| option.get_id() != "json");
    let (mut options, mut others) = (Vec::new(), Vec::new());
    let mut words = arguments.iter();
    while let Some(word) = words.next() {
        match global_options().chain(run.get_arguments()).find(|it| is_option(it, word)) {
            Some(option) => {
                options.push(quote_word(word));
                if option.get_action().takes_values() && !word.contains('=') {
                    options.extend(words.next().map(|value| quote_word(value)));
                }
            }
            None => others.push(quote_word(word)),
        }
        if word == SEPARATOR {
            others.extend(words.by_ref().map(|word| quote_word(word)));
        }
    }
    (options, others)
}

/// Returns whether `word` is `option`. A short option matches only alone, since words such as
/// `-debug` are common in Tcl.
fn is_option(option: &Arg, word: &str) -> bool {
    match word.strip_prefix(SEPARATOR) {
        Some(rest) => option.get_long() == rest.split('=').next(),
        None => option.get_short().is_some_and(|short| word.chars().eq(['-', short])),
    }
}

fn quote_word(word: &str) -> String {
    let is_plain = |character: char| character.is_alphanumeric() || "-_./:,=@+".contains(character);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', "'\\''"))
    }
}
