//! The members tab: a group's members, the group tree, and the forms to join, leave and expel.

use std::collections::BTreeMap;
use std::time::Duration;

use maud::{Markup, html};
use wayfare_client::repo::{RepositoryClient, ResponseRow};
use wayfare_co4::Name;
use wayfare_control::text;

use super::{TabContext, render_level_field, render_repository_link};
use crate::api_error::Result;
use crate::pages::components::{render_table, render_text_field};

/// A group that does not respond within this timeout is rendered without its members.
const GROUP_QUERY_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_GROUPS: usize = 64;

/// A repository's ancestor groups, and the members of each readable group.
struct GroupTree {
    /// The repository itself, then its ancestors up to the root.
    ancestors: Vec<Name>,
    members: BTreeMap<Name, Vec<ResponseRow>>,
    /// The owner who is viewing the page.
    viewer: String,
}

impl GroupTree {
    async fn load_for_repository(context: &TabContext<'_>) -> Result<Self> {
        let (console, name) = (context.console, &context.repository.name);
        let client = RepositoryClient {
            response_timeout: GROUP_QUERY_TIMEOUT,
            ..console.create_repository_client()
        };
        let (mut ancestors, mut parent) =
            (vec![name.clone()], context.status.get_text("group").parse().ok());
        while let Some(group) =
            parent.filter(|it| !ancestors.contains(it) && ancestors.len() < MAX_GROUPS)
        {
            parent = client
                .fetch_status(&group)
                .await
                .ok()
                .and_then(|it| it.get_text("group").parse().ok());
            ancestors.push(group);
        }
        // Another owner's member may be any kind of agent, so only known groups are queried.
        let mut own = console.list_names().await?;
        own.retain(|entry| console.is_host_owner(&entry.owner));
        let mut pending_groups = ancestors[usize::from(!context.is_group())..].to_vec();
        let mut members = BTreeMap::new();
        while let Some(group) = pending_groups.pop().filter(|_| members.len() < MAX_GROUPS) {
            if members.contains_key(&group) {
                continue;
            }
            let Ok(listing) = client.list_topic(&group, "members").await else { continue };
            let is_member =
                |name: &str| listing.rows.iter().any(|row| row.get_text("name") == name);
            let own_members: Vec<_> =
                own.iter().filter(|entry| is_member(&entry.name)).cloned().collect();
            for (member, agent_kind) in console.detect_agent_kinds(&own_members).await {
                let is_group =
                    agent_kind.as_repository().is_some_and(|it| it.get_text("kind") == "group");
                pending_groups.extend(member.parse::<Name>().ok().filter(|_| is_group));
            }
            members.insert(group, listing.rows);
        }
        Ok(Self { ancestors, members, viewer: console.config.owner.to_string() })
    }

    /// Renders the subtree at `name`. Each group is removed from `members` when rendered, so a
    /// cycle terminates.
    fn render_subtree(&mut self, name: &Name, is_readable: bool) -> Markup {
        let members = self.members.remove(name);
        let is_readable = is_readable || members.is_some();
        let is_partial = members.is_none();
        let known_child =
            self.ancestors.windows(2).find(|pair| pair[1] == *name).map(|pair| pair[0].clone());
        let children: Vec<_> = match members {
            Some(rows) => rows
                .iter()
                .filter_map(|row| {
                    Some((row.get_text("name").parse().ok()?, row.get_escaped_line("owner")))
                })
                .collect(),
            None => known_child.map(|name| (name, String::new())).into_iter().collect(),
        };
        html! {
            @if *name == self.ancestors[0] { strong { (name) } } @else if is_readable { (render_repository_link(name.as_str())) } @else { (name) }
            @if !children.is_empty() {
                ul {
                    @for (child, owner) in &children { li { (self.render_subtree(child, *owner == self.viewer)) } }
                    @if is_partial { li.faint { "and any others, which it did not name" } }
                }
            }
        }
    }
}

pub(super) async fn render_members_tab(context: &TabContext<'_>) -> Result<Markup> {
    let mut tree = GroupTree::load_for_repository(context).await?;
    let group = tree.ancestors.get(usize::from(!context.is_group())).cloned();
    let rows =
        group.as_ref().and_then(|group| tree.members.get(group)).map_or(&[][..], Vec::as_slice);
    let list = html! {
        @match &group {
            None => p.empty { (context.repository.name) " is in no group." },
            Some(group) if !tree.members.contains_key(group) => p.empty { (group) " did not list its members." },
            Some(_) if rows.is_empty() => p.empty { "There are no members yet. The first to ask is admitted at once." },
            Some(_) => (render_table(&["Member", "Owner"], html! {
                @for row in rows { tr { td { (row.get_escaped_line("name")) } td { (row.get_escaped_line("owner")) } } }
            })),
        }
    };
    let root = tree.ancestors[tree.ancestors.len() - 1].clone();
    Ok(html! {
        div.halves {
            section #members .card { h2 { "Members" @if let Some(group) = &group { " of " (group) } } (list) }
            section #tree .card { h2 { "Tree" } div.tree { (tree.render_subtree(&root, false)) } }
        }
        @if context.is_owner_controlled() { (render_membership_forms(context)) }
    })
}

fn render_membership_forms(context: &TabContext) -> Markup {
    let redirect_path = context.build_tab_path("initiatives");
    let comment = render_text_field("Comment", "comment", "");
    html! {
        div.halves {
            form #join .card data-call=(context.build_api_call("register")) data-then=(redirect_path) {
                h2 { @match context.get_group() { Some(group) => { "Have " (text::escape_line(group)) " join a group" }, None => "Join a group" } }
                div.fields {
                    (render_text_field("Group", "group", ""))
                    @if context.get_group().is_some() { label.field { span { "Levels up" } input type="number" name="up" min="1" max="32" value="1"; } }
                }
                (comment)
                div { button.primary[context.get_group().is_none()] { "Ask to join" } }
            }
            @if context.get_group().is_some() {
                form #expel .card data-call=(context.build_api_call("expel")) data-then=(redirect_path) {
                    h2 { "Expel a member" }
                    div.fields { (render_text_field("Member", "member", "")) (render_level_field()) }
                    (comment)
                    div { button.danger { "Propose the expulsion" } }
                }
                form #leave .card data-call=(context.build_api_call("leave")) data-then=(redirect_path) data-confirm="Leave? Coming back needs everyone's consent." {
                    h2 { "Leave" }
                    div.fields { (render_level_field()) }
                    (comment)
                    div { button.danger { "Leave the group" } }
                }
            }
        }
    }
}
