//! The commands that change, check and explain `policy.toml`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Subcommand;
use serde_json::json;
use wayfare_control::{Client, Explanation, HostView, request, text};
use wayfare_host::{Access, GrantArguments, Home, Service, policy};

use crate::commands::shared_args::{TargetHosts, build_os_text_parser};
use crate::commands::{members, orders};
use crate::connection::send_request;
use crate::error::Result;
use crate::{Context, create_engines, output};

const RELOAD_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct GrantChange {
    #[command(flatten)]
    pub grant: Grant,
    #[command(flatten)]
    pub on: TargetHosts,
}

#[derive(clap::Args)]
pub struct Grant {
    /// An owner's name, or * for any owner in this network
    pub owner: String,
    /// read, write, exec, connect, ...
    pub kind: String,
    /// A path, an address, or a program and its arguments. Put `--` first if one starts with `-`
    #[arg(value_parser = build_os_text_parser())]
    pub what: Vec<String>,
    /// A host or tag:TAG that the agents may have run on before
    #[arg(long, value_name = "HOST")]
    pub via: Vec<String>,
    /// Print help
    // There is no `-h`, which in `exec df -h` must not pass for a request for help.
    #[arg(long, action = clap::ArgAction::Help)]
    help: Option<bool>,
}

pub async fn change_grant(context: &Context, change: GrantChange, is_allow: bool) -> Result<()> {
    let GrantChange { grant, on } = change;
    if !on.hosts.is_empty() {
        return orders::send_grant(context, grant, on.hosts, is_allow).await;
    }
    let home = context.locate_home()?;
    home.check_initialized()?;
    let edit = if is_allow { policy::allow_grant } else { policy::disallow_grant };
    let report = edit(home.directory(), &grant.owner, &grant.kind, &grant.what, &grant.via)?;
    reload_policy(&home).await;
    print_message(context, &report)?;
    if is_allow && let Some(warning) = query_unknown_owner(context, &grant.owner).await {
        output::write_diagnostic(format_args!(
            "warning: {warning} The grant goes to whoever joins under that name"
        ));
    }
    Ok(())
}

/// Returns an error if `owner` is unknown. Returns `None` if the host has no network yet or cannot
/// be queried.
async fn query_unknown_owner(context: &Context, owner: &str) -> Option<members::UnknownOwner> {
    context.locate_home().ok().filter(|home| home.has_store())?;
    let members: Vec<HostView> = send_request(context, request::ListHosts).await.ok()?;
    members::find_unknown_owner(&members, owner).filter(|_| members.len() > 1)
}

#[derive(clap::Args)]
pub struct RefuseArgs {
    /// An owner's name, or * for all other owners
    owner: String,
}

pub async fn refuse_owner(context: &Context, args: RefuseArgs) -> Result<()> {
    let RefuseArgs { owner } = args;
    set_entry(context, &owner, false).await
}

#[derive(clap::Args)]
pub struct AdmitArgs {
    owner: String,
}

pub async fn admit_owner(context: &Context, args: AdmitArgs) -> Result<()> {
    let AdmitArgs { owner } = args;
    set_entry(context, &owner, true).await
}

async fn set_entry(context: &Context, owner: &str, may_enter: bool) -> Result<()> {
    let home = context.locate_home()?;
    home.check_initialized()?;
    let report = policy::set_entry(home.directory(), owner, may_enter)?;
    reload_policy(&home).await;
    print_message(context, &report)
}

/// Makes a serving host load the file now. An error is ignored, and the wait is bounded, since the
/// host also loads the file at its next use.
async fn reload_policy(home: &Home) {
    let reload = async {
        let mut client = Client::connect(home, &[]).await.ok()??;
        client.send_request(request::ReloadPolicy).await.ok()
    };
    tokio::time::timeout(RELOAD_TIMEOUT, reload).await.ok();
}

fn print_message(context: &Context, message: &str) -> Result<()> {
    Ok(output::write_json_or_text(
        context.json,
        &json!({"message": message}),
        text::escape_multiline(message),
    )?)
}

async fn explain_request(context: &Context, grant: Grant) -> Result<()> {
    let Grant { owner, kind, what, via, .. } = grant;
    let (home, directory) = (context.locate_home()?, std::env::current_dir().unwrap_or_default());
    home.check_initialized()?;
    let request = GrantArguments { owner, kind, what, via };
    let command = request::ExplainRequest::new(request, &directory, home.directory());
    // Opening a home that has no store would create a store and a new network.
    let access = match home.has_store() {
        true => Service::access_host_with_engines(&home, create_engines()).await?,
        false => Access::OneShot(Service::start_ephemeral(Some(&home), create_engines(), &[])?),
    };
    let explanation: Explanation = match access {
        Access::Served(mut client) => client.send_request(command).await?,
        Access::OneShot(service) => {
            let result = async { service.connect(&[]).await?.send_request(command).await }.await;
            service.stop().await;
            result?
        }
    };
    print_message(context, &explanation.into_result()?)
}

#[derive(Subcommand)]
pub enum PolicyCommand {
    /// Check policy.toml for errors and risks
    Check,
    /// Print what would be decided for a request, and why
    #[command(disable_help_flag = true)]
    Explain(Grant),
    /// Check a file, and make it the whole policy of the hosts that you administer
    #[command(mut_arg("hosts", |on| on.required(true)))]
    Push {
        /// A policy, in the form of policy.toml
        file: PathBuf,
        #[command(flatten)]
        on: TargetHosts,
    },
}

pub async fn run_subcommand(context: &Context, command: PolicyCommand) -> Result<()> {
    match command {
        PolicyCommand::Check => check_policy(context).await,
        PolicyCommand::Explain(grant) => explain_request(context, grant).await,
        PolicyCommand::Push { file, on } => orders::push_policy(context, &file, on.hosts).await,
    }
}

async fn check_policy(context: &Context) -> Result<()> {
    let home = context.locate_home()?;
    home.check_initialized()?;
    let warnings = policy::check_policy(home.directory())?;
    reload_policy(&home).await;
    for warning in &warnings {
        output::write_json_or_text(
            context.json,
            &json!({"warning": warning}),
            format_args!("warning: {warning}"),
        )?;
    }
    output::write_diagnostic("the policy is valid");
    Ok(())
}
