//! The subcommands that approve and deny visitors' requests and print the audit log.

use serde_json::{Value, json};
use wayfare_client::{ApprovalError, json};
use wayfare_control::{AdminInstruction, Approval, AuditEntry, request};
use wayfare_host::Name;

use crate::commands::orders::{self, HostResponses};
use crate::commands::shared_args::TargetHosts;
use crate::connection::{send_request, with_host};
use crate::error::{Error, Result, UsageError};
use crate::{Context, output};

/// Prints a list from this host, or from the hosts in `on` with an added HOST column.
async fn print_list<T, R, const N: usize>(
    context: &Context,
    on: TargetHosts,
    request: R,
    titles: [&str; N],
    cells: fn(&T) -> [String; N],
    object: fn(&T) -> Value,
) -> Result<()>
where
    R: request::RemoteListRequest<Response = Vec<T>>,
{
    if on.hosts.is_empty() {
        let items: Vec<T> = send_request(context, request).await?;
        if context.json {
            return Ok(items.iter().map(object).try_for_each(output::write_line)?);
        }
        return Ok(output::write_table(titles, items.iter().map(cells))?);
    }
    let responses = HostResponses::query_hosts(context, on.hosts, request).await?;
    if context.json {
        for (host, item) in &responses.items {
            let mut object = object(item);
            object["host"] = json!(host);
            output::write_line(object)?;
        }
    } else {
        let row = |(host, item): &(Name, T)| [&[host.to_string()][..], &cells(item)].concat();
        output::write_columns(&[&["HOST"][..], &titles].concat(), responses.items.iter().map(row))?;
    }
    responses.require_all()
}

pub async fn list_approvals(context: &Context, on: TargetHosts) -> Result<()> {
    let titles = ["NUMBER", "AGENT", "OWNER", "ASKED", "VIA", "REQUEST"];
    let cells = |it: &Approval| {
        let (number, agent) = (it.number.to_string(), it.agent.to_string());
        [
            number,
            agent,
            it.owner.clone(),
            output::format_time(it.at),
            it.via.join(","),
            it.request.clone(),
        ]
    };
    print_list(context, on, request::ListApprovals, titles, cells, json::approval_to_json).await
}

#[derive(clap::Args)]
pub struct ApproveArgs {
    /// The request's number in `wayfare approvals`
    number: u32,
    /// Also add a grant for exactly this to the policy
    #[arg(long)]
    always: bool,
    /// The host that has the request, if you administer it
    #[arg(long, value_name = "HOST")]
    on: Option<Name>,
}

pub async fn approve_request(context: &Context, args: ApproveArgs) -> Result<()> {
    let ApproveArgs { number, always, on } = args;
    match on {
        Some(host) => {
            orders::send_instruction(
                context,
                vec![host.to_string()],
                AdminInstruction::Approve { number, always },
            )
            .await
        }
        None if always => approve_always(context, number).await,
        None => send_request(context, request::DecideApproval { number, approved: true }).await,
    }
}

#[derive(clap::Args)]
pub struct DenyArgs {
    number: u32,
    /// The host that has the request, if you administer it
    #[arg(long, value_name = "HOST")]
    on: Option<Name>,
}

pub async fn deny_request(context: &Context, args: DenyArgs) -> Result<()> {
    let DenyArgs { number, on } = args;
    match on {
        Some(host) => {
            orders::send_instruction(
                context,
                vec![host.to_string()],
                AdminInstruction::Deny { number },
            )
            .await
        }
        None => send_request(context, request::DecideApproval { number, approved: false }).await,
    }
}

async fn approve_always(context: &Context, number: u32) -> Result<()> {
    let home = context.locate_home()?;
    let approved = with_host(context, async |_, client| {
        wayfare_client::approve_always(client, &home, number).await.map_err(|error| match error {
            ApprovalError::NoRule(_) => UsageError::Approval(error).into(),
            ApprovalError::Control(error) => Error::Control(error),
            ApprovalError::Policy(error) => error.into(),
        })
    });
    let text = approved.await?;
    Ok(output::write_json_or_text(context.json, &json!({"message": text}), &text)?)
}

#[derive(clap::Args)]
pub struct AuditArgs {
    /// Only this owner's agents
    #[arg(long, value_name = "NAME")]
    owner: Option<Name>,
    /// How many of the newest entries
    #[arg(short = 'n', long, value_name = "N", default_value_t = 100)]
    last: u32,
    #[command(flatten)]
    on: TargetHosts,
}

pub async fn print_audit_log(context: &Context, args: AuditArgs) -> Result<()> {
    let AuditArgs { owner, last, on } = args;
    let query = request::ReadAuditLog { owner, last };
    let cells = |it: &AuditEntry| {
        let AuditEntry { at, event, owner, agent, detail } = it.clone();
        [output::format_time(at), event, owner, agent, detail]
    };
    print_list(
        context,
        on,
        query,
        ["TIME", "EVENT", "OWNER", "AGENT", "DETAIL"],
        cells,
        json::audit_entry_to_json,
    )
    .await
}
