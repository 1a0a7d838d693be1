//! The admin commands that `--on` sends to other hosts, and their results.

use std::fmt;
use std::path::Path;

use serde_json::json;
use wayfare_control::{AdminCommandView, AdminInstruction, ControlError, HostView, request, text};
use wayfare_host::{GrantArguments, Name, policy};

use crate::commands::members::find_unknown_owner;
use crate::commands::policy::Grant;
use crate::connection::{HostEndpoint, send_request, with_host};
use crate::error::{Error, Result};
use crate::{Context, output};

pub async fn send_grant(
    context: &Context,
    grant: Grant,
    on: Vec<String>,
    is_allow: bool,
) -> Result<()> {
    let Grant { owner, kind, what, via, .. } = grant;
    let words = GrantArguments { owner, kind, what, via };
    policy::validate_remote_grant(&words, !is_allow)?;
    if !is_allow {
        return send_instruction(context, on, AdminInstruction::Disallow(words)).await;
    }
    require_owners(context, std::slice::from_ref(&words.owner)).await?;
    send_instruction(context, on, AdminInstruction::Allow(words)).await
}

pub async fn push_policy(context: &Context, file: &Path, on: Vec<String>) -> Result<()> {
    let (text, owners) = policy::read_policy_for_push(file)?;
    require_owners(context, &owners).await?;
    send_instruction(context, on, AdminInstruction::Push(text)).await
}

/// Fails if one of `owners` is unknown, since its grants would apply to the first host that joins
/// with that name.
async fn require_owners(context: &Context, owners: &[String]) -> Result<()> {
    let members: Vec<HostView> = send_request(context, request::ListHosts).await?;
    let unknown_owner_error = owners.iter().find_map(|owner| find_unknown_owner(&members, owner));
    unknown_owner_error.map_or(Ok(()), |cause| Err(Error::UnknownGrantee(cause)))
}

pub async fn send_instruction(
    context: &Context,
    targets: Vec<String>,
    instruction: AdminInstruction,
) -> Result<()> {
    let command = request::SendAdminCommand { targets, instruction };
    with_host(context, async |endpoint, client| {
        let orders: Vec<AdminCommandView> = client.send_request(command).await?;
        if let HostEndpoint::InProcess(_) = endpoint {
            output::write_diagnostic(
                "this host is not serving, so the order waits for `wayfare serve`",
            );
        }
        orders.iter().try_for_each(|order| print_order(context, order))
    })
    .await
}

#[derive(clap::Args)]
pub struct OrdersArgs {
    number: Option<u64>,
}

pub async fn list_orders(context: &Context, args: OrdersArgs) -> Result<()> {
    let OrdersArgs { number } = args;
    let orders: Vec<AdminCommandView> = send_request(context, request::ListAdminCommands).await?;
    if let Some(number) = number {
        let order = orders.iter().find(|order| order.number == number);
        return print_order(context, order.ok_or(Error::UnknownOrder(number))?);
    }
    if context.json {
        let object = |it: &AdminCommandView| {
            let [applied, queued, refused] = count_by_state(it);
            json!({"order": it.number, "time": output::format_time(it.at), "instruction": it.instruction,
                   "applied": applied, "queued": queued, "refused": refused})
        };
        return Ok(orders.iter().map(object).try_for_each(output::write_line)?);
    }
    let rows = orders.into_iter().map(|it| {
        let [applied, queued, refused] = count_by_state(&it).map(|count| count.to_string());
        [
            it.number.to_string(),
            output::format_time(it.at),
            applied,
            queued,
            refused,
            it.instruction,
        ]
    });
    Ok(output::write_table(["ORDER", "TIME", "APPLIED", "QUEUED", "REFUSED", "INSTRUCTION"], rows)?)
}

/// Returns the host name, state and response message for each target of `order`.
fn list_host_results(
    order: &AdminCommandView,
) -> impl Iterator<Item = (&Name, &'static str, &str)> {
    order.answers.iter().map(|(host, answer)| match answer {
        Some(Ok(message)) => (host, "applied", message.as_str()),
        Some(Err(message)) => (host, "refused", message.as_str()),
        None => (host, "queued", ""),
    })
}

fn count_by_state(order: &AdminCommandView) -> [usize; 3] {
    ["applied", "queued", "refused"]
        .map(|state| list_host_results(order).filter(|row| row.1 == state).count())
}

/// How many targets of an order are in each state.
#[derive(Debug)]
pub struct OrderSummary {
    number: u64,
    applied: usize,
    queued: usize,
    refused: usize,
}

impl fmt::Display for OrderSummary {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { number, applied, queued, refused } = *self;
        write!(formatter, "order {number}: {applied} applied, {queued} queued, {refused} refused")?;
        if queued > 0 {
            write!(formatter, "; `wayfare orders {number}` shows how it stands")?;
        }
        Ok(())
    }
}

fn print_order(context: &Context, order: &AdminCommandView) -> Result<()> {
    let number = order.number;
    if context.json {
        let object = |(host, state, message)| json!({"order": number, "host": host, "state": state, "message": message});
        list_host_results(order).map(object).try_for_each(output::write_line)?;
    } else {
        let cells = |(host, state, message): (&Name, &str, &str)| {
            [host.to_string(), state.to_owned(), message.replace('\n', "; ")]
        };
        output::write_table(["HOST", "STATE", "MESSAGE"], list_host_results(order).map(cells))?;
    }
    let [applied, queued, refused] = count_by_state(order);
    let summary = OrderSummary { number, applied, queued, refused };
    if refused > 0 {
        return Err(Error::OrderRefused(summary));
    }
    output::write_diagnostic(summary);
    Ok(())
}

/// The items that the hosts returned for a query.
pub struct HostResponses<T> {
    pub items: Vec<(Name, T)>,
    missing_count: usize,
}

impl<T> HostResponses<T> {
    /// Sends `request` to `targets`. Hosts that return no list are reported on standard error.
    pub async fn query_hosts(
        context: &Context,
        targets: Vec<String>,
        request: impl request::RemoteListRequest<Response = Vec<T>>,
    ) -> Result<Self> {
        let query = request::QueryHosts { targets, request };
        let mut responses = Self { items: Vec::new(), missing_count: 0 };
        for (host, result) in send_request(context, query).await? {
            match result {
                Ok(items) => responses.items.extend(items.into_iter().map(|it| (host.clone(), it))),
                Err(error) => {
                    responses.missing_count += 1;
                    if let ControlError::Refused(reason) = error {
                        output::write_diagnostic(text::escape_line(&format!("{host}: {reason}")));
                    }
                }
            }
        }
        Ok(responses)
    }

    pub fn require_all(&self) -> Result<()> {
        match self.missing_count {
            0 => Ok(()),
            missing_count => Err(Error::IncompleteList { missing_count }),
        }
    }
}
