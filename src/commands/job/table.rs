//! A job's rows, as a table or as JSON Lines.

use std::io;

use wayfare_client::json;
use wayfare_control::{AgentView, Client, Outcome, TargetStatus, request, text};
use wayfare_host::AgentId;

use crate::connection::HostEndpoint;
use crate::error::Result;
use crate::{Context, output};

const TITLES: [&str; 3] = ["HOST", "STATE", "ID"];

/// Prints and returns the current status of each target of job `id`.
pub async fn print_target_statuses(
    context: &Context,
    endpoint: &HostEndpoint,
    client: &mut Client,
    id: &AgentId,
) -> Result<Vec<TargetStatus>> {
    let rows = super::fetch_target_statuses(endpoint, client, id).await?;
    let widths = measure_columns(&rows);
    if !context.json {
        print_line(widths, TITLES.map(str::to_owned), "RESULT")?;
    }
    for row in &rows {
        // A result may be large, so each is fetched and printed by itself.
        let copy = match row.get_deciding_agent().cloned().filter(|_| row.result.is_some()) {
            Some(copy) => Some(
                endpoint
                    .request_with_retry(client, id, request::GetStatus { id: copy, wait: false })
                    .await?,
            ),
            None => None,
        };
        if context.json {
            output::write_line(json::target_status_to_json(id, row, copy.as_ref()))?;
        } else {
            print_row(widths, row, copy)?;
        }
    }
    Ok(rows)
}

/// Returns the cells that precede the result column.
fn format_cells(row: &TargetStatus) -> [String; 3] {
    let id = row.get_deciding_agent().map(ToString::to_string).unwrap_or_default();
    [row.host.to_string(), text::escape_line(&row.state), id]
}

fn measure_columns(rows: &[TargetStatus]) -> [usize; 3] {
    rows.iter().map(format_cells).fold(TITLES.map(str::len), |widths, cells| {
        std::array::from_fn(|column| widths[column].max(cells[column].chars().count()))
    })
}

fn print_line(widths: [usize; 3], cells: [String; 3], result: &str) -> io::Result<()> {
    let cells = cells.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
    output::write_line(cells.chain([text::escape_line(result)]).collect::<String>().trim_end())
}

/// Prints `row`. A multi-line result continues in the last column.
fn print_row(widths: [usize; 3], row: &TargetStatus, copy: Option<AgentView>) -> io::Result<()> {
    let outcome = copy.and_then(|copy| copy.outcome).map(|outcome| match outcome {
        Outcome::Returned(text) | Outcome::Stopped(text) => text,
        Outcome::Exited(status) => format!("exit {status}"),
        // The message goes last, since it may end in a command to copy.
        Outcome::Failed(failure) => match output::format_location_and_code(&failure).trim_start() {
            "" => failure.message,
            location => format!("{location}: {}", failure.message),
        },
    });
    let result = row.format_remark().or(outcome).unwrap_or_default();
    let retried = row.retried_as.as_ref().map(|retry_id| format!("retried as {retry_id}"));
    let mut result = result.lines().map(|line| line.replace('\t', "    ")).chain(retried);
    print_line(widths, format_cells(row), &result.next().unwrap_or_default())?;
    result.try_for_each(|line| print_line(widths, Default::default(), &line))
}
