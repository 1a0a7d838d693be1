//! `wayfare doctor`: checks a host's configuration, and prints a remedy for each failed check.

use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::process::ExitCode;

use serde_json::json;
use wayfare_control::{AgentView, Client, HostView, LinkView, State, request, text};
use wayfare_host::{Config, Home, policy};

use crate::connection::send_request;
use crate::error::Result;
use crate::{Context, output};

/// Below this much free space, the largest message or result does not fit.
const LOW_DISK_BYTES: u64 = 40_000_000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum CheckStatus {
    Passed,
    /// The condition may be intentional or transient.
    Warning,
    Failed,
}

struct Report {
    json: bool,
    has_failure: bool,
}

pub async fn run_checks(context: &Context) -> Result<ExitCode> {
    let (home, mut report) =
        (context.locate_home()?, Report { json: context.json, has_failure: false });
    match home.load_config() {
        Ok(config) => {
            report.check_home(&home, &config)?;
            report.check_policy(&home)?;
            report.check_sandbox()?;
            report.check_transports(&home).await?;
            if report.check_store(&home)? {
                report.check_host(&home, &config).await?;
            }
        }
        Err(error) => report.print_check("home", CheckStatus::Failed, error)?,
    }
    Ok(if report.has_failure { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

impl Report {
    fn print_check(
        &mut self,
        check: &str,
        status: CheckStatus,
        message: impl ToString,
    ) -> Result<()> {
        self.has_failure |= status == CheckStatus::Failed;
        let status = match status {
            CheckStatus::Passed => "ok",
            CheckStatus::Warning => "warning",
            CheckStatus::Failed => "problem",
        };
        let message = message.to_string();
        let json_line = json!({"check": check, "verdict": status, "message": message});
        let text_line = format!("{status:8} {check:9} {}", text::escape_line(&message));
        Ok(output::write_json_or_text(self.json, &json_line, text_line)?)
    }

    fn check_home(&mut self, home: &Home, config: &Config) -> Result<()> {
        let (Config { name, owner, .. }, directory) = (config, home.directory().display());
        if home.directory().metadata()?.permissions().mode() & 0o077 == 0 {
            return self.print_check(
                "home",
                CheckStatus::Passed,
                format!("host {name} of {owner}, in {directory}"),
            );
        }
        let message_text = format!("other users can look into {directory}: run `chmod 700` on it");
        self.print_check("home", CheckStatus::Warning, message_text)
    }

    fn check_policy(&mut self, home: &Home) -> Result<()> {
        match policy::check_policy(home.directory()) {
            Ok(warnings) if warnings.is_empty() => {
                self.print_check("policy", CheckStatus::Passed, "it is valid")
            }
            Ok(warnings) => warnings
                .iter()
                .try_for_each(|it| self.print_check("policy", CheckStatus::Warning, it)),
            Err(error) => self.print_check("policy", CheckStatus::Failed, error),
        }
    }

    /// Reports corruption and a lack of disk space. Returns false if the store is corrupt.
    fn check_store(&mut self, home: &Home) -> Result<bool> {
        if let Err(error) = home.check_store() {
            return self.print_check("store", CheckStatus::Failed, error).map(|()| false);
        }
        let (available_bytes, directory) =
            (home.get_available_bytes()?, home.directory().display());
        let remedy = format!("free space on the file system of {directory}");
        if available_bytes == 0 {
            let message = format!("the disk is full, so the host accepts no work: {remedy}");
            self.print_check("disk", CheckStatus::Failed, message)?;
        } else if available_bytes < LOW_DISK_BYTES {
            let message = format!(
                "{} kB is available, and storing an agent, a message or a result needs twice its size: {remedy}",
                available_bytes / 1000
            );
            self.print_check("disk", CheckStatus::Warning, message)?;
        }
        Ok(true)
    }

    fn check_sandbox(&mut self) -> Result<()> {
        if wayfare_host::can_confine() {
            return self.print_check(
                "programs",
                CheckStatus::Passed,
                "this kernel can confine visitors' programs",
            );
        }
        let message_text = "this kernel has no Landlock, so visitors can run only programs granted with `confine = false`";
        self.print_check("programs", CheckStatus::Warning, message_text)
    }

    async fn check_transports(&mut self, home: &Home) -> Result<()> {
        match wayfare_host::check_transports(home).await {
            Ok(findings) => findings.into_iter().try_for_each(|(transport, found)| match found {
                Ok(description) => self.print_check(transport, CheckStatus::Passed, description),
                Err(error) => self.print_check(transport, CheckStatus::Failed, error),
            }),
            Err(error) => self.print_check("home", CheckStatus::Failed, error),
        }
    }

    async fn check_host(&mut self, home: &Home, config: &Config) -> Result<()> {
        let Some(mut client) = Client::connect(home, &[]).await? else {
            if self.check_stored_identity(home, config).await? {
                return Ok(());
            }
            return self.print_check(
                "host",
                CheckStatus::Failed,
                "it is not serving: start `wayfare serve`",
            );
        };
        // Probe the members first, since the links that the probe opens may reveal a conflict.
        let probe_result = client.send_request(request::ProbeHosts).await;
        if self.report_conflicts(config, &client.send_request(request::ListHosts).await?)? {
            return Ok(());
        }
        match probe_result {
            Ok(members) => {
                self.print_check(
                    "host",
                    CheckStatus::Passed,
                    "it is serving, and can write to its store",
                )?;
                self.check_members(config, members)?;
            }
            Err(error) => self.print_check("host", CheckStatus::Failed, error)?,
        }
        let agents: Vec<AgentView> =
            client.send_request(request::ListAllAgents { ended_too: false }).await?;
        for AgentView { id, host, .. } in
            agents.iter().filter(|agent| agent.typed_state == Some(State::InDoubt))
        {
            let message_text = format!(
                "{id} is in doubt: if its destination is gone for good, run `wayfare settle {id}` on {host}"
            );
            self.print_check("agents", CheckStatus::Warning, message_text)?;
        }
        Ok(())
    }

    /// Reports each conflict, and returns whether this copy of the host is refused.
    fn report_conflicts(&mut self, config: &Config, members: &[HostView]) -> Result<bool> {
        let mut is_refused = false;
        for member in members {
            let Some(conflict) = member.conflict else { continue };
            let is_local = member.name == config.name.as_str();
            let is_problem = is_local && member.is_refused();
            let status = if is_problem { CheckStatus::Failed } else { CheckStatus::Warning };
            self.print_check("identity", status, conflict.describe(&member.name, is_local))?;
            is_refused |= is_problem;
        }
        Ok(is_refused)
    }

    /// Opens the store of a host that is not serving, and returns whether it is lost or refused.
    async fn check_stored_identity(&mut self, home: &Home, config: &Config) -> Result<bool> {
        if !home.has_store() {
            return Ok(false);
        }
        let context = Context { home: Some(home.directory().to_owned()), json: self.json };
        match send_request(&context, request::ListHosts).await {
            Ok(members) => self.report_conflicts(config, &members),
            Err(error) => self.print_check("home", CheckStatus::Failed, error).map(|()| true),
        }
    }

    fn check_members(&mut self, config: &Config, mut members: Vec<HostView>) -> Result<()> {
        members.retain(|member| !member.revoked);
        let (local, others): (Vec<_>, Vec<_>) =
            members.iter().partition(|it| it.name == config.name.as_str());
        let is_loopback = |member: &&HostView| {
            let address = member.address.as_ref().and_then(|it| it.parse::<SocketAddr>().ok());
            address.is_some_and(|address| address.ip().is_loopback())
        };
        if local.iter().any(is_loopback) && (others.is_empty() || !others.iter().all(is_loopback)) {
            let message_text = "no other machine can dial this host: set `listen = \"0.0.0.0:7400\"` in host.toml if one should";
            self.print_check("address", CheckStatus::Warning, message_text)?;
        }
        if config.cluster.is_some()
            && !others.is_empty()
            && let [admin] = &members.iter().filter(|it| it.admin).collect::<Vec<_>>()[..]
        {
            let message_text = format!(
                "no name can be taken while {0} is down: run `wayfare admin HOST` on {0}, so that another can keep the name server",
                admin.name
            );
            self.print_check("names", CheckStatus::Warning, message_text)?;
        }
        if let Some(server) = members.iter().find(|it| it.name_server)
            && config.cluster.is_some()
            && !others.is_empty()
        {
            let message_text = format!(
                "the names are still on {}: they move to the cluster once the first host is the name server and has `[cluster]`",
                server.name
            );
            self.print_check("names", CheckStatus::Warning, message_text)?;
        }
        let revoked_message = format!("host {} has been revoked", config.name);
        // A refusal in the link handshake carries only text.
        let reports_revocation = |link: &LinkView| matches!(link, LinkView::Down(reason) if reason.contains(&revoked_message));
        if local.iter().any(|it| it.revoked)
            || others.iter().filter_map(|it| it.typed_link.as_ref()).any(reports_revocation)
        {
            let message_text =
                "this host has been revoked: make a new home, and enrol it under another name";
            return self.print_check("members", CheckStatus::Failed, message_text);
        }
        if others.iter().any(|it| it.typed_link.is_none()) {
            let message_text = "the serving host is too old to report its links: restart `wayfare serve` with this version";
            return self.print_check("members", CheckStatus::Warning, message_text);
        }
        let (email_members, others): (Vec<_>, Vec<_>) =
            others.into_iter().partition(|it| it.typed_link == Some(LinkView::Email));
        for HostView { name, .. } in email_members {
            self.print_check(
                "members",
                CheckStatus::Passed,
                format!("only e-mail reaches {name}, so it was not asked"),
            )?;
        }
        let (reachable, unreachable): (Vec<_>, Vec<_>) = others
            .into_iter()
            .partition(|it| !matches!(it.typed_link, Some(LinkView::Idle | LinkView::Down(_))));
        for HostView { name, typed_link, address, .. } in &unreachable {
            let reason = match (address, typed_link) {
                (_, Some(LinkView::Down(reason))) => reason.as_str(),
                (Some(_), _) => "it did not answer",
                (None, _) => "it only dials out",
            };
            let message_text =
                format!("{name} is out of reach ({reason}): run `wayfare doctor` there");
            self.print_check("members", CheckStatus::Warning, message_text)?;
        }
        let (reachable_count, total_count) = (reachable.len(), reachable.len() + unreachable.len());
        let status =
            if unreachable.is_empty() { CheckStatus::Passed } else { CheckStatus::Warning };
        self.print_check(
            "members",
            status,
            format!("{reachable_count} of {total_count} other members are within reach"),
        )
    }
}
