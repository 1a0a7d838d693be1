//! `wayfare ps`, which reads its lists a page at a time so that results of any total size fit.

use std::collections::BTreeMap;
use std::io;

use wayfare_control::{AgentPage, AgentView, Client, ControlError, PageRequest, request};
use wayfare_host::Name;

use crate::connection::with_host;
use crate::error::Result;
use crate::{Context, output};

/// A page ends once its large results total this many bytes.
const PAGE_RESULT_BYTES: usize = 1 << 20;

/// Prints JSON Lines as they arrive. A table has no results, and is printed at the end.
struct AgentList {
    is_json: bool,
    table_rows: Vec<[String; 6]>,
    /// This host's visitors. A visitor that another device lists is removed, to avoid duplicates.
    visitors: BTreeMap<String, (usize, AgentView)>,
}

#[derive(clap::Args)]
pub struct PsArgs {
    /// Include agents that have ended
    #[arg(short, long)]
    all: bool,
    /// Do not ask your other hosts
    #[arg(long)]
    here: bool,
}

pub async fn list_agents(context: &Context, args: PsArgs) -> Result<()> {
    let PsArgs { all: include_ended, here: local_only } = args;
    let mut list =
        AgentList { is_json: context.json, table_rows: Vec::new(), visitors: BTreeMap::new() };
    let request = PageRequest { include_ended, after: None, result_bytes: None };
    with_host(context, async |_, client| {
        list.add_pages(client, None, Some(request.clone())).await??;
        if local_only { Ok(()) } else { list.add_other_devices(client, request).await }
    })
    .await?;
    Ok(list.finish()?)
}

impl AgentList {
    /// Adds the pages from `next` on. The inner error is the host's, and the outer one is local.
    async fn add_pages(
        &mut self,
        client: &mut Client,
        device: Option<&Name>,
        mut next: Option<PageRequest>,
    ) -> io::Result<std::result::Result<(), ControlError>> {
        while let Some(mut request) = next {
            request.result_bytes = self.is_json.then_some(PAGE_RESULT_BYTES);
            match client
                .send_request(request::ListAgents { device: device.cloned(), request })
                .await
            {
                Ok(page) => next = self.add_page(page)?,
                Err(error) => return Ok(Err(error)),
            }
        }
        Ok(Ok(()))
    }

    /// Adds the agents launched from the owner's other devices, and reports the unreachable
    /// devices.
    async fn add_other_devices(
        &mut self,
        client: &mut Client,
        mut request: PageRequest,
    ) -> Result<()> {
        // All first pages come in one response, so they stop before their first large result.
        request.result_bytes = self.is_json.then_some(0);
        let responses = client.send_request(request::ListAgentsOfDevices { request }).await?;
        let mut unreachable_devices = Vec::new();
        for (device, response) in responses {
            let next = match response {
                Ok(page) => self.add_page(page)?,
                _ => {
                    unreachable_devices.push(device.to_string());
                    continue;
                }
            };
            if let Err(error) = self.add_pages(client, Some(&device), next).await? {
                output::write_diagnostic(format_args!(
                    "the list of {device} is incomplete: {error}"
                ));
            }
        }
        if !unreachable_devices.is_empty() {
            let devices = unreachable_devices.join(", ");
            output::write_diagnostic(format_args!("no word of the agents launched on {devices}"));
        }
        Ok(())
    }

    fn add_page(&mut self, page: AgentPage) -> io::Result<Option<PageRequest>> {
        for agent in page.agents {
            self.visitors.remove(&agent.id);
            self.add_agent(agent)?;
        }
        let visitors = page.visitors.into_iter().enumerate();
        self.visitors.extend(visitors.map(|(index, agent)| (agent.id.clone(), (index, agent))));
        Ok(page.next)
    }

    fn add_agent(&mut self, agent: AgentView) -> io::Result<()> {
        if self.is_json {
            return output::write_line(output::agent_json(&agent));
        }
        let host = match agent.bound_for {
            Some(destination) => format!("{} -> {destination}", agent.host),
            None => agent.host,
        };
        let started = agent.started.map(output::format_time).unwrap_or_default();
        let state = agent.state + if agent.kill_requested { " (kill requested)" } else { "" };
        self.table_rows.push([agent.id, state, host, agent.owner, agent.hops.to_string(), started]);
        Ok(())
    }

    fn finish(mut self) -> io::Result<()> {
        let mut visitors: Vec<_> = std::mem::take(&mut self.visitors).into_values().collect();
        visitors.sort_by_key(|(index, _)| *index);
        visitors.into_iter().try_for_each(|(_, agent)| self.add_agent(agent))?;
        if self.is_json {
            return Ok(());
        }
        let titles = ["ID", "STATE", "HOST", "OWNER", "HOPS", "STARTED"];
        output::write_table(titles, self.table_rows.into_iter())
    }
}
