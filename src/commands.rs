//! The list of subcommands, and their dispatch.
//!
//! To add a subcommand, put its arguments and handler in its group's module, and list it here. Doc
//! comments on variants and fields are the text of `--help`. The argument structs have none, since
//! clap would print it in place of the variant's.

mod agents;
mod ans;
mod approvals;
mod backup;
mod console;
mod demo;
mod doctor;
mod enrolment;
mod init;
mod inspect;
mod job;
mod manual;
pub mod members;
pub mod orders;
mod pack;
mod policy;
mod recover;
mod repo;
pub mod run;
mod serve;
mod shared_args;
pub mod systemd;
pub mod upgrade;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::Context;
use crate::error::Result;

/// Runs Tcl scripts that move from host to host. Try `wayfare demo`.
#[derive(Parser)]
#[command(name = "wayfare", version)]
pub struct Args {
    /// The directory with this host's keys, settings and store [default: ~/.local/state/wayfare]
    #[arg(long, global = true, env = "WAYFARE_HOME", value_name = "DIR", display_order = 100)]
    pub home: Option<PathBuf>,
    /// Print results as JSON Lines
    #[arg(long, global = true, display_order = 100)]
    pub json: bool,
    #[command(subcommand)]
    pub command: CliCommand,
}

// Only the arguments of the invoked subcommand are built.
#[derive(Subcommand)]
#[command(defer = true)]
pub enum CliCommand {
    /// Start three hosts on this machine and send an agent round them
    Demo(demo::DemoArgs),
    /// Create a home directory for a host
    Init(init::InitArgs),
    /// Run the host
    Serve(serve::ServeArgs),
    /// Print a systemd unit for the host, or install it
    Service(systemd::ServiceArgs),
    /// Upgrade the host to a new binary, with rollback
    #[command(subcommand)]
    Upgrade(upgrade::UpgradeCommand),
    /// Print a token with which hosts can join this network
    Invite(enrolment::InviteArgs),
    /// List the network's invitations, and how often each has been used
    Invitations,
    /// Enrol this host in the inviter's network
    Join(enrolment::JoinArgs),
    /// List the network's members, their links and the work that waits for them
    Hosts,
    /// Revoke a member
    Revoke(members::RevokeArgs),
    /// Let a member invite, tag and revoke others, and name further admins
    Admin(members::AdminArgs),
    /// Change a member's tags
    Tag(members::TagArgs),
    /// Print which member is the name server, or move the names to another
    NameServer(members::NameServerArgs),
    /// Show the status of the orders that were sent with --on
    Orders(orders::OrdersArgs),
    /// Save this host's keys, settings and membership
    Backup(backup::BackupArgs),
    /// Create a home from a backup, to replace a lost host
    Restore(backup::RestoreArgs),
    /// Make this home usable again after its store was lost, rolled back or cloned
    Recover(recover::RecoverArgs),
    /// Give this host a new key. It must be stopped
    RotateKey,
    /// Run an agent to its end, wherever it goes, with its output here
    Run(run::RunArgs),
    /// Make a WebAssembly module into an agent that `run` takes. It needs Binaryen's wasm-opt
    Pack(pack::PackArgs),
    /// Run a job again on the hosts where it did not succeed
    Retry(job::RetryArgs),
    /// Wait for an agent to end, print its result and exit as `run` would
    Wait(agents::WaitArgs),
    /// Show an agent's state and host, or a job's rows so far
    Status(agents::StatusArgs),
    /// Show the hosts that an agent has been on
    Trace(inspect::TraceArgs),
    /// Show the stack and variables of an agent of yours, wherever it is
    Inspect(inspect::InspectArgs),
    /// List the agents launched from your hosts, and this one's visitors
    Ps(agents::PsArgs),
    /// Print an agent's output from every host
    Logs(agents::LogsArgs),
    /// Send an agent a message
    Send(agents::SendArgs),
    /// End an agent and its children, wherever they are
    Kill(agents::KillArgs),
    /// Decide a jump that is in doubt because its destination is permanently lost
    Settle(agents::SettleArgs),
    /// Check and print the results that an agent has sealed
    Unseal(agents::UnsealArgs),
    /// Refuse entry to an owner's agents
    Refuse(policy::RefuseArgs),
    /// Admit an owner's agents again
    Admit(policy::AdmitArgs),
    /// List the requests that wait for your approval
    Approvals(shared_args::TargetHosts),
    /// Approve a request
    Approve(approvals::ApproveArgs),
    /// Deny a request
    Deny(approvals::DenyArgs),
    /// Print the log of arrivals, grants and denials
    Audit(approvals::AuditArgs),
    /// Print the URL of the web console, with a single-use login
    Console(console::ConsoleArgs),
    /// List network-wide names, and shut down, wake or delete their agents
    #[command(subcommand)]
    Ans(ans::AnsCommand),
    /// Keep facts that change only when everyone agrees
    Repo(repo::RepoArgs),
    /// Let an owner's agents do something on this host, or on others
    #[command(disable_help_flag = true)]
    Allow(policy::GrantChange),
    /// Remove a grant
    #[command(disable_help_flag = true)]
    Disallow(policy::GrantChange),
    /// Check this host's policy, ask what it would decide, or push one to others
    #[command(subcommand)]
    Policy(policy::PolicyCommand),
    /// Check this host's set-up, and its links to the other members
    Doctor,
    /// Print a script that completes these commands in a shell
    Completions(manual::CompletionsArgs),
    /// Print the manual page
    Man(manual::ManArgs),
}

impl CliCommand {
    /// Runs the subcommand's handler, and returns the process's exit status.
    pub async fn run(self, context: &Context) -> Result<ExitCode> {
        match self {
            Self::Demo(args) => return demo::run_demo(context, args).await,
            Self::Init(args) => init::init_home(context, args).await,
            Self::Serve(args) => serve::serve_host(context, args).await,
            Self::Service(args) => systemd::run_subcommand(context, &args),
            Self::Upgrade(args) => upgrade::run_subcommand(context, args).await,
            Self::Invite(args) => enrolment::create_invitation(context, args).await,
            Self::Invitations => enrolment::list_invitations(context).await,
            Self::Join(args) => enrolment::join_network(context, args).await,
            Self::Hosts => members::list_hosts(context).await,
            Self::Revoke(args) => members::revoke_member(context, args).await,
            Self::Admin(args) => members::appoint_admin(context, args).await,
            Self::Tag(args) => members::set_tags(context, args).await,
            Self::NameServer(args) => members::run_name_server_command(context, args).await,
            Self::Orders(args) => orders::list_orders(context, args).await,
            Self::Backup(args) => backup::write_backup(context, args).await,
            Self::Restore(args) => backup::restore_backup(context, args),
            Self::Recover(args) => recover::recover_home(context, args).await,
            Self::RotateKey => members::rotate_key(context).await,
            Self::Run(args) => return run::run_agent(context, args).await,
            Self::Pack(args) => pack::pack_module(context, args),
            Self::Retry(args) => return job::retry_job(context, args).await,
            Self::Wait(args) => return agents::wait_for_agent(context, args).await,
            Self::Status(args) => agents::print_status(context, args).await,
            Self::Trace(args) => inspect::print_trace(context, args).await,
            Self::Inspect(args) => inspect::print_inspection(context, args).await,
            Self::Ps(args) => agents::list_agents(context, args).await,
            Self::Logs(args) => return agents::print_logs(context, args).await,
            Self::Send(args) => agents::send_message(context, args).await,
            Self::Kill(args) => agents::kill_agent(context, args).await,
            Self::Settle(args) => agents::settle_jump(context, args).await,
            Self::Unseal(args) => agents::print_seals(context, args).await,
            Self::Refuse(args) => policy::refuse_owner(context, args).await,
            Self::Admit(args) => policy::admit_owner(context, args).await,
            Self::Approvals(args) => approvals::list_approvals(context, args).await,
            Self::Approve(args) => approvals::approve_request(context, args).await,
            Self::Deny(args) => approvals::deny_request(context, args).await,
            Self::Audit(args) => approvals::print_audit_log(context, args).await,
            Self::Console(args) => console::run_subcommand(context, args).await,
            Self::Ans(args) => ans::run_subcommand(context, args).await,
            Self::Repo(args) => repo::run_subcommand(context, args).await,
            Self::Allow(args) => policy::change_grant(context, args, true).await,
            Self::Disallow(args) => policy::change_grant(context, args, false).await,
            Self::Policy(args) => policy::run_subcommand(context, args).await,
            Self::Doctor => return doctor::run_checks(context).await,
            Self::Completions(args) => manual::print_completions(args),
            Self::Man(args) => manual::write_man_pages(args),
        }
        .map(|()| ExitCode::SUCCESS)
    }
}
