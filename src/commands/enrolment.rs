//! The subcommands for invitations and joining.

use std::io::{self, IsTerminal, Read};
use std::num::NonZero;
use std::time::Duration;

use humantime::parse_duration;
use serde_json::json;
use wayfare_control::{HostView, request};
use wayfare_host::{Invitation, InvitationEndReason, JoinRole, Name};

use crate::commands::members::find_unknown_owner;
use crate::commands::shared_args::parse_tag;
use crate::connection::{HostEndpoint, send_request, with_host};
use crate::error::{Error, Result, UsageError};
use crate::{Context, output};

/// The input size limit, far above the size of any token.
const MAX_TOKEN_BYTES: u64 = 64 << 10;

#[derive(clap::Args)]
pub struct InviteArgs {
    /// How many hosts may join with it
    #[arg(long, value_name = "N", default_value = "1")]
    pub uses: NonZero<u32>,
    /// Give each new member a tag
    #[arg(long = "tag", value_name = "TAG", value_parser = parse_tag)]
    pub tags: Vec<Name>,
    /// Make each new member another device of this host's owner
    #[arg(long)]
    pub same_owner: bool,
    /// How long the token is valid, such as 15m or 7d [default: 1d]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub expires: Option<Duration>,
    /// Let a reinstalled machine take this member's name, owner and tags
    #[arg(long, value_name = "HOST", conflicts_with_all = ["uses", "tags", "same_owner"])]
    pub replace: Option<String>,
    /// Revoke an invitation instead of making one
    #[arg(long, value_name = "ID|TOKEN")]
    #[arg(conflicts_with_all = ["uses", "tags", "same_owner", "expires", "replace"])]
    pub revoke: Option<String>,
}

pub async fn create_invitation(context: &Context, invite: InviteArgs) -> Result<()> {
    let InviteArgs { tags, same_owner, expires, uses, replace, revoke } = invite;
    if let Some(invitation) = revoke {
        return revoke_invitation(context, invitation).await;
    }
    let lifetime = expires.unwrap_or(wayfare_host::InviteOptions::default().lifetime);
    let invite =
        wayfare_host::InviteOptions { tags, same_owner, lifetime, uses: uses.get(), replace };
    let (id, token): (String, String) =
        send_request(context, request::CreateInvitation { options: invite }).await?;
    Ok(output::write_json_or_text(context.json, &json!({"id": id, "token": token}), &token)?)
}

async fn revoke_invitation(context: &Context, invitation: String) -> Result<()> {
    with_host(context, async |endpoint, client| {
        let id: String = client.send_request(request::WithdrawInvitation { invitation }).await?;
        output::write_diagnostic(format_args!(
            "revoked invitation {id}; the hosts that have used it stay"
        ));
        if let HostEndpoint::InProcess(_) = endpoint {
            output::write_diagnostic(
                "the other members accept it until this host serves and tells them",
            );
        }
        Ok(())
    })
    .await
}

pub async fn list_invitations(context: &Context) -> Result<()> {
    let all: Vec<Invitation> = send_request(context, request::ListInvitations).await?;
    let state = |invitation: &Invitation| match invitation.end_reason {
        None => "open",
        Some(InvitationEndReason::Spent) => "spent",
        Some(InvitationEndReason::Expired) => "expired",
        Some(InvitationEndReason::Revoked) => "revoked",
    };
    let purpose = |invitation: &Invitation| match &invitation.role {
        JoinRole::NewOwner | JoinRole::NameServer => "new owners".to_owned(),
        JoinRole::DeviceOf(owner) => format!("devices of {owner}"),
        JoinRole::Replacement { host, .. } => format!("replacing {host}"),
    };
    let expires = |invitation: &Invitation| output::format_time(invitation.expires.as_millis());
    if context.json {
        let object = |it: &Invitation| {
            json!({"id": it.id, "state": state(it), "by": it.by, "uses": it.uses, "for": purpose(it),
                   "used_by": it.used_by, "expires": expires(it), "tags": it.tags})
        };
        return Ok(all.iter().map(object).try_for_each(output::write_line)?);
    }
    let rows = all.iter().map(|it| {
        let used = format!("{}/{}", it.used_by.len(), it.uses);
        let tags = it.tags.iter().map(Name::as_str).collect::<Vec<_>>().join(",");
        [it.id.clone(), state(it).into(), used, expires(it), it.by.to_string(), tags, purpose(it)]
    });
    Ok(output::write_table(["ID", "STATE", "USED", "EXPIRES", "BY", "TAGS", "FOR"], rows)?)
}

#[derive(clap::Args)]
pub struct JoinArgs {
    /// What `wayfare invite` printed. With `-` or none, it is read from standard input
    pub token: Option<String>,
    /// Let this owner change the host's policy from her own hosts
    #[arg(long = "admin", value_name = "OWNER")]
    pub administrators: Vec<Name>,
    /// Connect to this address, instead of those that the token lists
    #[arg(long, value_name = "ADDRESS")]
    pub at: Option<String>,
}

pub async fn join_network(context: &Context, join: JoinArgs) -> Result<()> {
    let JoinArgs { token, administrators, at: bootstrap_address } = join;
    let home = context.locate_home()?;
    let name = home.load_config()?.name;
    let token = match token.filter(|token| token != "-") {
        Some(token) => token,
        None => read_token()?,
    };
    with_host(context, async |_, client| {
        let before: Vec<HostView> = client.send_request(request::ListHosts).await?;
        // The inviter checks this too, unless it runs 0.1.0.
        if let Some(reason) = name.find_member_conflict().filter(|_| before.len() == 1) {
            return Err(Error::ReservedName { reason });
        }
        client.send_request(request::JoinNetwork { token, endpoint: bootstrap_address }).await?;
        let members: Vec<HostView> = client.send_request(request::ListHosts).await?;
        let count = members.iter().filter(|member| !member.revoked).count();
        let status_text =
            if before.len() > 1 || count == 1 { "already belongs to" } else { "joined" };
        output::write_diagnostic(format_args!(
            "{name} {status_text} a network of {count} hosts; `wayfare hosts` lists them"
        ));

        // An unused owner name would be assigned to the first host that joins with it.
        let unknown_owner_error =
            administrators.iter().find_map(|it| find_unknown_owner(&members, it.as_str()));
        let local_member = members.iter().find(|member| member.name == name.as_str());
        if let Some(owner) = local_member.and_then(|local_member| local_member.owner.parse().ok()) {
            home.record_join(
                &owner,
                if unknown_owner_error.is_none() { &administrators } else { &[] },
            )?;
        }
        unknown_owner_error.map_or(Ok(()), |cause| Err(Error::UnknownAdministrator(cause)))
    })
    .await
}

fn read_token() -> Result<String> {
    let mut token = String::new();
    if io::stdin().is_terminal() {
        output::write_diagnostic("paste the token, and press Enter");
        io::stdin().read_line(&mut token)?;
        return Ok(token);
    }
    let mut bytes = Vec::new();
    io::stdin().take(MAX_TOKEN_BYTES).read_to_end(&mut bytes)?;
    match String::from_utf8_lossy(&bytes).trim() {
        "" => Err(UsageError::MissingToken.into()),
        token => Ok(token.to_owned()),
    }
}
