//! Prints a repository's responses: key-value rows and triples.
//!
//! The text comes from other users, so it is escaped before it reaches a terminal.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::time::Duration;

use serde_json::json;
use wayfare_client::repo::ResponseRow;
use wayfare_co4::content::{BlankNodePolicy, Triples};
use wayfare_control::text;

use crate::output;

/// Writes the heading and details of `row`, and its diff if it is an event or undecided.
fn write_change(row: &ResponseRow, out: &mut impl Write) -> io::Result<()> {
    let is_event = row.get_kind() == "event";
    let summary = match is_event {
        true => output::format_time(row.get_number("time")),
        false => format!("{}  {}", row.get_text("status"), row.format_headline()),
    };
    let heading = format!("{}  {summary}, by {}", row.get_text("id"), row.format_proposer());
    writeln!(out, "{}", text::escape_line(&heading))?;
    let details = [
        ("comment", row.get_text("comment").to_owned()),
        ("reason", row.get_text("reason").to_owned()),
        ("accepted by", row.get_names("accepted-by").join(", ")),
        ("waiting for", row.get_names("awaited").join(", ")),
    ];
    for (title, detail) in details.iter().filter(|(_, detail)| !detail.is_empty()) {
        // Continuation lines are indented past the diff's signs, so that a comment cannot imitate a
        // diff.
        writeln!(
            out,
            "    {title}: {}",
            text::escape_multiline(detail).replace('\n', "\n      | ")
        )?;
    }
    if is_event || row.is_under_vote() || matches!(row.get_text("status"), "new" | "open") {
        write_diff(row, out)?;
    }
    Ok(())
}

fn write_diff(row: &ResponseRow, out: &mut impl Write) -> io::Result<()> {
    for (sign, key) in [('-', "retract"), ('+', "assert")] {
        let mut triples = row.get_text(key).lines();
        triples.try_for_each(|triple| writeln!(out, "  {sign} {}", text::escape_line(triple)))?;
    }
    match row.get_number("omitted") {
        0 => Ok(()),
        count => writeln!(out, "    and {count} more"),
    }
}

fn write_repository(row: &ResponseRow, out: &mut impl Write) -> io::Result<()> {
    for key in
        ["name", "kind", "owner", "group"].into_iter().filter(|key| !row.get_text(key).is_empty())
    {
        writeln!(out, "{key:<9} {}", row.get_escaped_line(key))?;
    }
    if row.get_text("kind") == "group" {
        let time = humantime::format_duration(Duration::from_millis(row.get_number("patience")));
        writeln!(out, "deadline  {time}")?;
    } else {
        let format_mode = |key| if row.get_text(key) == "true" { "auto" } else { "ask" };
        writeln!(
            out,
            "accept    {}\ntake      {}",
            format_mode("accepts-all"),
            format_mode("takes-all")
        )?;
    }
    writeln!(out, "trace     {}", row.get_escaped_line("trace"))
}

pub fn print_rows(rows: &[ResponseRow], json: bool) -> io::Result<()> {
    if !json && rows.first().is_some_and(|row| row.get_kind() == "member") {
        let cells = |row: &ResponseRow| ["name", "owner"].map(|key| row.get_text(key).to_owned());
        return output::write_table(["MEMBER", "OWNER"], rows.iter().map(cells));
    }
    let mut out = BufWriter::new(io::stdout().lock());
    rows.iter().try_for_each(|row| match row.get_kind() {
        _ if json => writeln!(out, "{}", row.to_json()),
        "repository" => write_repository(row, &mut out),
        _ => write_change(row, &mut out),
    })?;
    out.flush()
}

/// Prints `triples`. A file or pipe receives them unescaped, so that they can be parsed again.
pub fn print_content(triples: &str, as_turtle: bool, json: bool) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    if json {
        triples.lines().try_for_each(|triple| writeln!(out, "{}", json!({"triple": triple})))?;
        return out.flush();
    }
    let mut turtle = Vec::new();
    if as_turtle {
        Triples::parse(triples, BlankNodePolicy::Refuse)
            .map_err(io::Error::other)?
            .write_turtle(&mut turtle)?;
    }
    let output_text = if as_turtle { String::from_utf8_lossy(&turtle) } else { triples.into() };
    let output_text = if io::stdout().is_terminal() {
        text::escape_multiline(&output_text).into()
    } else {
        output_text
    };
    out.write_all(output_text.as_bytes())?;
    out.flush()
}
