//! `wayfare console`: login links and API tokens for the web console.

use clap::Subcommand;
use serde_json::json;
use wayfare_console::{Keyring, TokenScope};
use wayfare_control::Client;
use wayfare_host::{Home, Name};

use crate::error::{Error, Result};
use crate::{Context, output};

#[derive(Subcommand)]
pub enum ConsoleCommand {
    /// Print a token for the API and the metrics. It replaces any other of that name
    Token {
        name: Name,
        /// Allow only read access
        #[arg(long)]
        read_only: bool,
        /// Let it read /metrics, and nothing else
        #[arg(long, conflicts_with = "read_only")]
        metrics_only: bool,
        /// Revoke the token
        #[arg(long, conflicts_with_all = ["read_only", "metrics_only"])]
        revoke: bool,
    },
    /// List the tokens
    Tokens,
    /// Log every browser out
    Logout,
}

#[derive(clap::Args)]
pub struct ConsoleArgs {
    #[command(subcommand)]
    access: Option<ConsoleCommand>,
}

pub async fn run_subcommand(context: &Context, args: ConsoleArgs) -> Result<()> {
    let ConsoleArgs { access } = args;
    let home = context.locate_home()?;
    home.check_initialized()?;
    let keyring = Keyring::open(&home)?;
    match access {
        None => {
            let link = create_login_link(&home).await?;
            Ok(output::write_json_or_text(context.json, &json!({"url": link}), &link)?)
        }
        Some(ConsoleCommand::Token { name, revoke: true, .. }) => Ok(keyring.revoke_token(&name)?),
        Some(ConsoleCommand::Token { name, read_only, metrics_only, .. }) => {
            let scope = match (metrics_only, read_only) {
                (true, _) => TokenScope::Metrics,
                (false, true) => TokenScope::ReadOnly,
                (false, false) => TokenScope::Full,
            };
            let token = keyring.issue_token(&name, scope)?;
            Ok(output::write_json_or_text(context.json, &json!({"token": token}), &token)?)
        }
        Some(ConsoleCommand::Tokens) => list_tokens(context, &keyring),
        Some(ConsoleCommand::Logout) => Ok(keyring.end_all_sessions()?),
    }
}

/// Returns a login URL. Fails unless the host is serving, since another process could otherwise
/// hold the port and receive the login.
pub async fn create_login_link(home: &Home) -> Result<String> {
    Client::connect(home, &[]).await?.ok_or_else(|| Error::NoConsole(home.directory().into()))?;
    Ok(Keyring::open(home)?.create_login_link()?)
}

fn list_tokens(context: &Context, keyring: &Keyring) -> Result<()> {
    let rows = keyring.list_tokens()?.into_iter().map(|token| {
        let scope_text = match token.scope {
            TokenScope::Metrics => "read metrics",
            TokenScope::ReadOnly => "read",
            TokenScope::Full => "read and change",
        };
        let created_at = humantime::format_rfc3339_seconds(token.created);
        [token.name.to_string(), scope_text.to_owned(), created_at.to_string()]
    });
    if context.json {
        let object = |[name, scope_text, created_at]: [String; 3]| json!({"name": name, "may": scope_text, "made": created_at});
        return Ok(rows.map(object).try_for_each(output::write_line)?);
    }
    Ok(output::write_table(["NAME", "MAY", "MADE"], rows)?)
}
