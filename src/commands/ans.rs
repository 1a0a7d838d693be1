//! `wayfare ans`: lists network-wide names, and shuts down, wakes, deletes and exports their
//! agents.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use clap::Subcommand;
use serde_json::json;
use wayfare_control::{Export, NameView, request};
use wayfare_host::Name;

use crate::connection::send_request;
use crate::error::{Error, Result};
use crate::{Context, output};

#[derive(Subcommand)]
pub enum AnsCommand {
    /// List the network-wide names
    List,
    /// Stop a named agent and keep it at the name server, where its mail collects
    Shutdown { name: Name },
    /// Run an agent that is shut down, on this host
    Wakeup { name: Name },
    /// Remove an agent that is shut down, with its names and its mail
    Delete { name: Name },
    /// Write what the name server stores for a name to a directory
    Export {
        name: Name,
        /// The directory to create [default: NAME]
        #[arg(id = "folder", value_name = "FOLDER")]
        directory: Option<PathBuf>,
    },
    /// Print a token with which a KQML client takes a name here and speaks for this host's owner
    Token {
        name: Name,
        /// Withdraw the name's token
        #[arg(long)]
        revoke: bool,
    },
}

pub async fn run_subcommand(context: &Context, command: AnsCommand) -> Result<()> {
    match command {
        AnsCommand::List => list_names(context).await,
        AnsCommand::Shutdown { name } => suspend_agent(context, name).await,
        AnsCommand::Wakeup { name } => wake_agent(context, name).await,
        AnsCommand::Delete { name } => delete_agent(context, name).await,
        AnsCommand::Export { name, directory } => {
            let directory = directory.unwrap_or_else(|| name.as_str().into());
            let export = send_request(context, request::ExportName { name }).await?;
            write_export(&directory, export)
                .map_err(|cause| Error::CreateDirectory { path: directory, cause })
        }
        AnsCommand::Token { name, revoke: true } => {
            send_request(context, request::RevokeNameToken { name }).await
        }
        AnsCommand::Token { name, revoke: false } => {
            let token: String = send_request(context, request::GetNameToken { name }).await?;
            Ok(output::write_json_or_text(context.json, &json!({"token": token}), &token)?)
        }
    }
}

pub async fn suspend_agent(context: &Context, name: Name) -> Result<()> {
    send_request(context, request::SuspendName { name }).await
}

pub async fn wake_agent(context: &Context, name: Name) -> Result<()> {
    send_request(context, request::ResumeName { name }).await
}

pub async fn delete_agent(context: &Context, name: Name) -> Result<()> {
    send_request(context, request::DeleteName { name }).await
}

async fn list_names(context: &Context) -> Result<()> {
    let names: Vec<NameView> = send_request(context, request::ListNames).await?;
    if context.json {
        return Ok(names.iter().map(|name| json!(name)).try_for_each(output::write_line)?);
    }
    let rows = names.into_iter().map(|it| {
        let mail = if it.active { String::new() } else { it.mail.to_string() };
        [it.name, it.agent, it.owner, it.state, it.host, mail]
    });
    Ok(output::write_table(["NAME", "AGENT", "OWNER", "STATE", "HOST", "MAIL"], rows)?)
}

/// Writes `export` to `directory`. It must not exist, so nothing is overwritten, and gets mode
/// 0700, since an image may be confidential.
fn write_export(directory: &Path, export: Export) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(directory)?;
    let files = wayfare_client::build_export_files(export);
    files.into_iter().try_for_each(|(name, bytes)| fs::write(directory.join(name), bytes))
}
