//! The subcommands that list and administer a network's members.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::json;
use wayfare_control::{HostView, request};
use wayfare_host::{ConflictKind, Name, QueuedCounts, find_closest_name};

use crate::commands::shared_args::parse_tag;
use crate::connection::{send_request, with_host};
use crate::error::{Error, Result};
use crate::{Context, output};

pub async fn list_hosts(context: &Context) -> Result<()> {
    let hosts: Vec<HostView> = send_request(context, request::ListHostsWithContacts).await?;
    if context.json {
        let object = |host: &HostView| {
            let mut object = wayfare_client::json::host_to_json(host);
            object["last_contact"] = json!(host.last_contact.map(output::format_time));
            object
        };
        return Ok(hosts.iter().map(object).try_for_each(output::write_line)?);
    }
    let own_name = context.locate_home()?.load_config()?.name;
    let describe_conflict =
        |host: &HostView| Some(host.conflict?.describe(&host.name, host.name == own_name.as_str()));
    let conflicts: Vec<_> = hosts.iter().filter_map(describe_conflict).collect();
    let rows = hosts.into_iter().map(|host| {
        let roles = [host.admin.then_some("admin"), host.name_server.then_some("names")];
        let roles = roles.into_iter().flatten().collect::<Vec<_>>().join(",");
        let contact = host.last_contact.map(format_age).unwrap_or_default();
        let link = match host.conflict {
            _ if host.revoked => "revoked".to_owned(),
            Some(ConflictKind::Cloned) => format!("{} (a clone was refused)", host.link),
            Some(ConflictKind::RolledBack) => "refused: rolled back or cloned".to_owned(),
            Some(ConflictKind::Superseded) => "refused: superseded by another copy".to_owned(),
            None => host.link,
        };
        let address = host.address.unwrap_or_else(|| "none".to_owned());
        let (tags, queued) = (host.tags.join(","), format_queue_counts(host.queued));
        [host.name, host.owner, address, tags, roles, host.version, contact, queued, link]
    });
    let titles =
        ["HOST", "OWNER", "ADDRESS", "TAGS", "ROLES", "VERSION", "CONTACT", "QUEUED", "LINK"];
    output::write_table(titles, rows)?;
    conflicts.into_iter().for_each(output::write_diagnostic);
    Ok(())
}

/// Formats the time since the Unix timestamp `millis`, in its largest whole unit.
fn format_age(millis: u64) -> String {
    let timestamp = UNIX_EPOCH + Duration::from_millis(millis);
    match SystemTime::now().duration_since(timestamp).unwrap_or_default().as_secs() {
        seconds @ ..60 => format!("{seconds}s ago"),
        seconds @ ..3600 => format!("{}m ago", seconds / 60),
        seconds @ ..86_400 => format!("{}h ago", seconds / 3600),
        seconds => format!("{}d ago", seconds / 86_400),
    }
}

fn format_queue_counts(
    QueuedCounts { agents, messages, orders, relayed_packets }: QueuedCounts,
) -> String {
    let kinds =
        [(agents, "agent"), (messages, "message"), (orders, "order"), (relayed_packets, "parcel")];
    let counts = kinds.into_iter().filter(|&(count, _)| count > 0);
    let counts =
        counts.map(|(count, kind)| format!("{count} {kind}{}", if count > 1 { "s" } else { "" }));
    counts.collect::<Vec<_>>().join(", ")
}

/// An owner name that no member has.
#[derive(Debug, thiserror::Error)]
#[error("this network has no owner named {owner}: {suggestion}")]
pub struct UnknownOwner {
    owner: String,
    suggestion: String,
}

/// Returns an error if none of `members` belongs to `owner`.
pub fn find_unknown_owner(members: &[HostView], owner: &str) -> Option<UnknownOwner> {
    if owner == "*" || members.iter().any(|member| member.owner.eq_ignore_ascii_case(owner)) {
        return None;
    }
    let active = || members.iter().filter(|member| !member.revoked);
    let matching_host = active().find(|member| member.name.eq_ignore_ascii_case(owner));
    let suggestion =
        match (matching_host, find_closest_name(owner, active().map(|member| &member.owner))) {
            (Some(host), _) => {
                format!("that is a host, so did you mean its owner, {}?", host.owner)
            }
            (None, Some(nearest)) => format!("did you mean {nearest}?"),
            (None, None) => "`wayfare hosts` lists the owners.".to_owned(),
        };
    Some(UnknownOwner { owner: owner.to_owned(), suggestion })
}

#[derive(clap::Args)]
pub struct NameServerArgs {
    host: Option<String>,
    /// Proceed without the old name server, and lose its names
    #[arg(long, requires = "host")]
    force: bool,
}

pub async fn run_name_server_command(context: &Context, args: NameServerArgs) -> Result<()> {
    let NameServerArgs { host, force } = args;
    with_host(context, async |_, client| {
        if let Some(host) = host {
            client.send_request(request::MoveNameServer { host, force }).await?;
        }
        let hosts: Vec<HostView> = client.send_request(request::ListHosts).await?;
        // A cluster's name server is not one of the hosts.
        let name = hosts.iter().find(|host| host.name_server).map_or("name-server", |it| &it.name);
        Ok(output::write_json_or_text(context.json, &json!({"name_server": name}), name)?)
    })
    .await
}

#[derive(clap::Args)]
pub struct RevokeArgs {
    host: String,
}

pub async fn revoke_member(context: &Context, args: RevokeArgs) -> Result<()> {
    let RevokeArgs { host } = args;
    send_request(context, request::RevokeMember { host }).await
}

#[derive(clap::Args)]
pub struct AdminArgs {
    host: String,
}

pub async fn appoint_admin(context: &Context, args: AdminArgs) -> Result<()> {
    let AdminArgs { host } = args;
    send_request(context, request::GrantAdmin { host }).await
}

#[derive(clap::Args)]
pub struct TagArgs {
    pub host: String,
    /// All the tags that it is to have
    #[arg(conflicts_with_all = ["add", "remove"], value_parser = parse_tag)]
    pub tags: Vec<Name>,
    /// Give it a tag, and keep its others
    #[arg(long, value_name = "TAG", value_parser = parse_tag)]
    pub add: Vec<Name>,
    /// Remove one tag
    #[arg(long, value_name = "TAG")]
    pub remove: Vec<Name>,
}

pub async fn set_tags(context: &Context, tag: TagArgs) -> Result<()> {
    let TagArgs { host, mut tags, add, remove } = tag;
    with_host(context, async |_, client| {
        if !(add.is_empty() && remove.is_empty()) {
            let hosts: Vec<HostView> = client.send_request(request::ListHosts).await?;
            let is_target = |it: &&HostView| {
                it.name.eq_ignore_ascii_case(&host) || it.address.as_ref() == Some(&host)
            };
            let member = hosts.iter().find(is_target);
            tags =
                member.iter().flat_map(|it| &it.tags).flat_map(|it| it.parse::<Name>()).collect();
            if let Some(missing_tag) =
                remove.iter().find(|it| member.is_some() && !tags.contains(it))
            {
                return Err(Error::MissingTag { host, tag: missing_tag.clone() });
            }
            tags.retain(|tag| !remove.contains(tag) && !add.contains(tag));
            tags.extend(add);
        }
        Ok(client.send_request(request::SetTags { host, tags }).await?)
    })
    .await
}

pub async fn rotate_key(context: &Context) -> Result<()> {
    let home = context.locate_home()?;
    home.rotate_key()?;
    let name = home.load_config()?.name;
    let hosts: Vec<HostView> = send_request(context, request::ListHosts).await?;
    for HostView { key, .. } in hosts.iter().filter(|host| host.name == name.as_str()) {
        output::write_json_or_text(context.json, &json!({"key": key}), key)?;
    }
    output::write_diagnostic(format_args!(
        "{name} tells the network of its new key when it next serves. Older backups of it are no use now"
    ));
    Ok(())
}
