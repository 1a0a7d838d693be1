//! A Tcl REPL with history and completion. The caller decides where commands run.

use std::cell::RefCell;
use std::path::PathBuf;

use etcetera::BaseStrategy;
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{CompletionType, Config, Context, Editor};

const HISTORY_LENGTH: usize = 1000;

/// An interactive interpreter session.
pub trait Session {
    /// Returns the prompt to show before the next command.
    fn format_prompt(&self) -> String;

    /// Runs `command` and prints its result. Returns whether the session continues.
    fn evaluate_command(&mut self, command: &str) -> bool;

    /// Returns the completions of `word`, given the text `before` it. `::tcl::Completions` computes
    /// them.
    fn complete_word(&mut self, before: &str, word: &str) -> Vec<String>;
}

struct EditorHelper<S>(RefCell<S>);

impl<S: Session> Completer for EditorHelper<S> {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let start = find_word_start(&line[..cursor]);
        Ok((start, self.0.borrow_mut().complete_word(&line[..start], &line[start..cursor])))
    }
}

fn find_word_start(typed: &str) -> usize {
    typed.rfind([' ', '\t', '\n', '[', '{', '"', ';', '$']).map_or(0, |separator| separator + 1)
}

impl<S> Validator for EditorHelper<S> {
    fn validate(&self, context: &mut ValidationContext<'_>) -> rustyline::Result<ValidationResult> {
        Ok(match wayfare_tcl::is_complete(&format!("{}\n", context.input())) {
            true => ValidationResult::Valid(None),
            false => ValidationResult::Incomplete,
        })
    }
}

impl<S> rustyline::hint::Hinter for EditorHelper<S> {
    type Hint = String;
}

impl<S> rustyline::highlight::Highlighter for EditorHelper<S> {}

impl<S: Session> rustyline::Helper for EditorHelper<S> {}

/// Reads commands from the terminal until Ctrl-D, or until the session ends.
pub fn run_repl(session: impl Session) -> Result<(), ReadlineError> {
    let config = Config::builder().completion_type(CompletionType::List).history_ignore_space(true);
    let mut editor =
        Editor::<_, FileHistory>::with_config(config.max_history_size(HISTORY_LENGTH)?.build())?;
    editor.set_helper(Some(EditorHelper(RefCell::new(session))));
    // History is optional, so errors in loading or saving it are ignored.
    let history = prepare_history_file();
    history.iter().for_each(|file| drop(editor.load_history(file)));
    while let Some(prompt) = editor.helper().map(|helper| helper.0.borrow().format_prompt()) {
        let command = match editor.readline(&prompt) {
            Ok(command) => command,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => break,
            Err(error) => return Err(error),
        };
        editor.add_history_entry(&command)?;
        history.iter().for_each(|file| drop(editor.append_history(file)));
        if !editor.helper().is_some_and(|helper| helper.0.borrow_mut().evaluate_command(&command)) {
            break;
        }
    }
    Ok(())
}

fn prepare_history_file() -> Option<PathBuf> {
    let base = etcetera::choose_base_strategy().ok()?;
    let directory = base.state_dir().unwrap_or_else(|| base.data_dir());
    std::fs::create_dir_all(&directory).ok()?;
    Some(directory.join("wayfare-history"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_word_starts_after_a_space_a_bracket_or_a_dollar() {
        for (typed, word) in
            [("pu", "pu"), ("puts [string le", "le"), ("puts é$ar(k", "ar(k"), ("if {[", "")]
        {
            assert_eq!(&typed[super::find_word_start(typed)..], word);
        }
    }
}
