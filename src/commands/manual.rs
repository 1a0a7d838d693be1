//! Shell completions and manual pages, both made from the command line's grammar.

use std::io::{self, Write};
use std::path::PathBuf;

use clap::CommandFactory;
use clap_complete::Shell;

use crate::commands::Args;
use crate::error::Result;

#[derive(clap::Args)]
pub struct CompletionsArgs {
    shell: Shell,
}

pub fn print_completions(args: CompletionsArgs) -> Result<()> {
    let CompletionsArgs { shell } = args;
    // The generator panics if a write fails, as one to a closed pipe would.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Args::command(), "wayfare", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

#[derive(clap::Args)]
pub struct ManArgs {
    /// Write it into this directory, with a page for each command
    #[arg(id = "folder", value_name = "FOLDER")]
    directory: Option<PathBuf>,
}

/// Prints the main page, or writes it and a page for each subcommand into `directory`.
pub fn write_man_pages(args: ManArgs) -> Result<()> {
    let ManArgs { directory } = args;
    let Some(directory) = directory else {
        return Ok(clap_mangen::Man::new(Args::command()).render(&mut io::stdout())?);
    };
    std::fs::create_dir_all(&directory)?;
    Ok(clap_mangen::generate_to(Args::command(), directory)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Appends a line for `command` and for each of its subcommands: the command's path, a colon,
    /// and every spelling of its arguments. Hidden ones count, since `upgrade` and units use them.
    fn list_grammar(command: &clap::Command, path: &str, lines: &mut Vec<String>) {
        let mut line = format!("{path}:");
        for argument in command.get_arguments() {
            let longs = argument
                .get_long()
                .into_iter()
                .chain(argument.get_all_aliases().unwrap_or_default());
            let shorts = argument
                .get_short()
                .into_iter()
                .chain(argument.get_all_short_aliases().unwrap_or_default());
            let spellings = (longs.map(|long| format!("--{long}")))
                .chain(shorts.map(|short| format!("-{short}")))
                .chain(argument.get_index().map(|index| format!("#{index}")))
                .chain(argument.get_env().map(|name| format!("${}", name.display())));
            let takes_value = argument.get_action().takes_values();
            for spelling in spellings {
                line += &format!(" {spelling}{}", if takes_value { "=" } else { "" });
                for value in argument.get_possible_values() {
                    line += &format!(" {spelling}={}", value.get_name());
                }
            }
        }
        lines.push(line);
        for subcommand in command.get_subcommands().filter(|it| it.get_name() != "help") {
            for name in std::iter::once(subcommand.get_name()).chain(subcommand.get_all_aliases()) {
                list_grammar(subcommand, &format!("{path} {name}"), lines);
            }
        }
    }

    /// Returns each pair of a command path and an argument in `text`. An empty argument denotes the
    /// command itself.
    fn parse_grammar(text: &str) -> Vec<(&str, &str)> {
        let commands = text.lines().map(|line| line.split_once(':').unwrap());
        commands.flat_map(|(path, rest)| rest.split(' ').map(move |it| (path, it))).collect()
    }

    #[test]
    fn released_commands_and_flags_are_kept() {
        let (mut command, mut lines) = (Args::command(), Vec::new());
        command.build();
        list_grammar(&command, "wayfare", &mut lines);
        let text = lines.join("\n") + "\n";
        let snapshot =
            wayfare_format_check::read_snapshot("tests/samples/commands-0.1.0.txt", &text);
        let (current, mut missing) = (parse_grammar(&text), parse_grammar(&snapshot));
        missing.retain(|released| !current.contains(released));
        assert_eq!(missing, [], "release 0.1.0 accepted these");
    }
}
