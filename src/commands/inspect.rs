//! `wayfare trace` and `wayfare inspect`: an agent's hop history, and its stack and variables.

use wayfare_client::json;
use wayfare_control::{HopView, request, text};
use wayfare_engine::Call;
use wayfare_host::AgentId;

use crate::connection::send_request;
use crate::error::Result;
use crate::{Context, output};

#[derive(clap::Args)]
pub struct TraceArgs {
    id: AgentId,
}

pub async fn print_trace(context: &Context, args: TraceArgs) -> Result<()> {
    let TraceArgs { id } = args;
    let hops: Vec<HopView> = send_request(context, request::GetTrace { id }).await?;
    if context.json {
        return Ok(hops.iter().map(json::hop_to_json).try_for_each(output::write_line)?);
    }
    let rows =
        hops.into_iter().map(|hop| [hop.hop.to_string(), hop.host, output::format_time(hop.at)]);
    Ok(output::write_table(["HOP", "HOST", "ARRIVED"], rows)?)
}

#[derive(clap::Args)]
pub struct InspectArgs {
    id: AgentId,
}

pub async fn print_inspection(context: &Context, args: InspectArgs) -> Result<()> {
    let InspectArgs { id } = args;
    let calls = send_request(context, request::InspectAgent { id }).await?.inspection.calls;
    if context.json {
        return Ok(calls.iter().map(json::call_to_json).try_for_each(output::write_line)?);
    }
    for Call { command, variables } in calls {
        let command = if command.is_empty() { "the top level" } else { &command };
        output::write_line(format_args!("in {}", text::escape_line(command)))?;
        for (name, value) in variables {
            output::write_line(text::escape_line(&format!("    {name} = {value}")))?;
        }
    }
    Ok(())
}
