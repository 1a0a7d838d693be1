//! The CLI's output: lines, tables, and agents' output and exit statuses.
//!
//! Much of this text comes from other hosts, so control characters are escaped.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use serde_json::{Value, json};
use wayfare_client::json::get_exit_status;
pub use wayfare_client::json::{agent_to_json as agent_json, format_time};
use wayfare_control::text::{self, Utf8Decoder};
use wayfare_control::{AgentView, Outcome, OutputChunk};
use wayfare_engine::Failure;

/// Prints a result.
pub fn write_line(result: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{result}")
}

/// Prints `json_value` if `json` is set, and otherwise `plain_text`.
pub fn write_json_or_text(
    json: bool,
    json_value: &Value,
    plain_text: impl Display,
) -> io::Result<()> {
    if json { write_line(json_value) } else { write_line(plain_text) }
}

/// Prints `message` to standard error.
pub fn write_diagnostic(message: impl Display) {
    writeln!(io::stderr(), "wayfare: {message}").ok();
}

pub fn write_table<const N: usize>(
    titles: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> io::Result<()> {
    write_columns(&titles, rows.map(Vec::from))
}

/// Prints a table. Each of `rows` must have one cell for each of `titles`.
pub fn write_columns(titles: &[&str], rows: impl Iterator<Item = Vec<String>>) -> io::Result<()> {
    let heading = titles.iter().map(|&title| title.to_owned()).collect();
    let escaped = rows.map(|row| row.iter().map(|cell| text::escape_line(cell)).collect());
    let rows: Vec<Vec<String>> = std::iter::once(heading).chain(escaped).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: Vec<_> = (0..titles.len()).filter_map(width).collect();
    rows.iter().try_for_each(|row| {
        // The last column is not padded, since its width may exceed the formatter's maximum.
        let widths = widths.iter().take(titles.len() - 1).chain([&0]);
        let cells = row.iter().zip(widths).map(|(cell, &width)| format!("{cell:width$}  "));
        write_line(cells.collect::<String>().trim_end())
    })
}

/// Writes agents' output to the standard streams.
pub struct AgentOutput {
    json: bool,
    /// For standard output and standard error.
    decoders: [Utf8Decoder; 2],
}

impl AgentOutput {
    pub fn new(json: bool) -> Self {
        Self { json, decoders: Default::default() }
    }

    pub fn write_chunk(&mut self, chunk: &OutputChunk) -> io::Result<()> {
        let decoder = &mut self.decoders[usize::from(chunk.is_error)];
        if self.json {
            let stream = if chunk.is_error { "stderr" } else { "stdout" };
            write_line(
                json!({"id": chunk.agent, "stream": stream, "text": decoder.decode(&chunk.bytes)}),
            )
        } else if chunk.is_error {
            write_to_stream(io::stderr(), chunk, decoder)
        } else {
            write_to_stream(io::stdout(), chunk, decoder)
        }
    }
}

/// Writes `chunk` to `stream`. Only a terminal gets escaped text: a file or pipe receives the exact
/// bytes, so binary output is preserved.
fn write_to_stream(
    mut stream: impl Write + IsTerminal,
    chunk: &OutputChunk,
    decoder: &mut Utf8Decoder,
) -> io::Result<()> {
    if chunk.is_foreign && stream.is_terminal() {
        stream.write_all(text::escape_multiline(&decoder.decode(&chunk.bytes)).as_bytes())?;
    } else {
        stream.write_all(&chunk.bytes)?;
    }
    stream.flush()
}

/// Prints the result of `agent`, unless it is empty.
pub fn write_result(agent: &AgentView) -> io::Result<()> {
    match &agent.outcome {
        Some(Outcome::Returned(result)) if result.is_empty() => Ok(()),
        Some(Outcome::Returned(result)) if io::stdout().is_terminal() => {
            write_line(text::escape_multiline(result))
        }
        Some(Outcome::Returned(result)) => write_line(result),
        _ => Ok(()),
    }
}

/// Prints the error of the ended `agent`, if any, and returns its exit status.
pub fn report_exit(json: bool, agent: &AgentView) -> io::Result<ExitCode> {
    if json {
        write_line(agent_json(agent))?;
    }
    let AgentView { id, host, state, .. } = agent;
    match &agent.outcome {
        Some(Outcome::Failed(failure)) => {
            let trace = if failure.trace.is_empty() { &failure.message } else { &failure.trace };
            let heading = text::escape_line(&format!(
                "{id} failed on {host}{}",
                format_location_and_code(failure)
            ));
            write_diagnostic(format_args!("{heading}:\n{}", text::escape_multiline(trace)));
        }
        Some(Outcome::Stopped(reason)) => {
            write_diagnostic(text::escape_line(&format!("{id} {state} on {host}: {reason}")))
        }
        _ => {}
    }
    Ok(agent.outcome.as_ref().map_or(1, get_exit_status).into())
}

pub fn format_location_and_code(failure: &Failure) -> String {
    let location = match (&failure.file, failure.line) {
        (Some(file), Some(line)) => format!(" at {file}:{line}"),
        (None, Some(line)) => format!(" at line {line}"),
        (_, None) => String::new(),
    };
    match failure.code.as_str() {
        "" | "NONE" => location,
        code => format!("{location} ({code})"),
    }
}
