//! Queries on the member directory.

use std::cmp::Reverse;

use super::Context;
use crate::members::AdminRecord;
use crate::{Error, Member, Name};

const MAX_HUB_CANDIDATES: usize = 16;

impl Context {
    /// See [`Node::get_active_host_owner`](crate::Node::get_active_host_owner).
    pub fn get_active_host_owner(&self, host: &Name) -> Option<&Name> {
        self.records.directory.get_active_member(host).map(|member| member.owner())
    }

    /// Members tagged `hub` rank first, then admins, then the rest by age.
    pub fn list_ranked_listeners(&self) -> Vec<Name> {
        let is_active =
            |member: &&Member| self.records.directory.get_active_member(member.name()).is_some();
        let mut listeners: Vec<_> = self
            .iter_members()
            .filter(is_active)
            .filter(|member| member.address().is_some())
            .collect();
        listeners.sort_by_key(|member| {
            let tagged = member.tags().iter().any(|tag| tag.as_str() == "hub");
            (Reverse((tagged, member.is_admin())), member.enrolment.body.enrolled_at)
        });
        listeners.into_iter().take(MAX_HUB_CANDIDATES).map(|member| member.name().clone()).collect()
    }

    /// See [`Node::get_own_member`](crate::Node::get_own_member).
    pub fn get_own_member(&self) -> &Member {
        &self.records.directory.members[&self.name]
    }

    /// See [`Node::iter_members`](crate::Node::iter_members).
    pub fn iter_members(&self) -> impl Iterator<Item = &Member> {
        self.records.directory.members.values().filter(|member| !member.is_name_server())
    }

    /// Returns all member records, for a full synchronization.
    pub fn list_member_records(&self) -> Vec<Member> {
        self.records.directory.members.values().cloned().collect()
    }

    pub fn list_admin_records(&self) -> Vec<AdminRecord> {
        self.records.directory.admin_records.values().cloned().collect()
    }

    /// See [`Node::get_member`](crate::Node::get_member).
    pub fn get_member(&self, name: &Name) -> Option<&Member> {
        self.records.directory.members.get(name)
    }

    /// See [`Node::is_local_host`](crate::Node::is_local_host).
    pub fn is_local_host(&self, host: &str) -> bool {
        self.find_host(host).is_ok_and(|name| name == self.name)
    }

    /// See [`Node::find_host`](crate::Node::find_host).
    pub fn find_host(&self, host: &str) -> Result<Name, Error> {
        if self.get_own_member().address() == Some(host)
            || self.name.as_str().eq_ignore_ascii_case(host)
        {
            return Ok(self.name.clone());
        }
        self.records.directory.resolve_member(host).map(|member| member.name().clone())
    }

    pub fn get_founder_name(&self) -> Name {
        self.records.directory.find_founder().map_or(&self.name, Member::name).clone()
    }

    pub fn require_admin(&self) -> Result<(), Error> {
        if self.records.directory.is_admin(&self.name) {
            return Ok(());
        }
        let admins = self.iter_members().filter(|member| member.is_admin());
        let admins = admins.map(|admin| admin.name().as_str()).collect::<Vec<_>>().join(" or ");
        Err(Error::NotAdmin { admins, local_host: self.name.clone() })
    }

    /// See [`Node::get_name_server`](crate::Node::get_name_server).
    pub fn get_name_server(&self) -> &Name {
        let directory = &self.records.directory;
        let appointed = || directory.find_current_assignment().map(|appointment| &appointment.host);
        let server = self.get_cluster_name_server().map(|it| it.name()).or_else(appointed);
        server.or_else(|| directory.find_founder().map(|it| it.name())).unwrap_or(&self.name)
    }

    pub fn is_name_server(&self) -> bool {
        *self.get_name_server() == self.name
    }

    pub fn get_cluster_name_server(&self) -> Option<&Member> {
        self.get_member(&Name::for_name_server()).filter(|member| member.is_name_server())
    }

    /// Whether `host` is the name server, or ever was.
    pub fn has_served_names(&self, host: &Name) -> bool {
        let directory = &self.records.directory;
        let mut assignments = directory.iter_assignments().filter(|it| directory.is_admin(&it.by));
        assignments.any(|it| it.host == *host)
            || *host == self.get_founder_name()
            || host == self.get_name_server()
    }

    pub fn is_revoked(&self, host: &Name) -> bool {
        self.get_member(host).is_some_and(Member::is_revoked)
    }
}
