//! Name server handover.
//!
//! An admin's assignment replicates to every member. The old name server then stops responding and
//! sends its table, and the new one does not respond until it has that, so no name is assigned
//! twice. If an abandoned name server returns, only its unclaimed names are merged.

use super::NameHolder;
use super::request::wrap_name_packet;
use crate::crypto::keys::Statement;
use crate::members::{AdminRecord, NameServerAssignment};
use crate::node::components::{NameService, NameServiceMut};
use crate::node::network::path::{Origin, Reachability};
use crate::node::records::Counter;
use crate::node::scheduler::TaskKey;
use crate::wire::envelope::AgentLocation;
use crate::wire::naming::NamePacket;
use crate::{Error, Listing, Name};

impl<'a> NameService<'a> {
    fn get_name_server_term(self) -> u64 {
        self.context
            .records
            .directory
            .find_current_assignment()
            .map_or(0, |assignment| assignment.term)
    }

    /// Returns the old name server while this host has yet to send or receive its table.
    pub(super) fn get_pending_predecessor(self) -> Option<&'a Name> {
        let assignment = self.context.records.directory.find_current_assignment();
        let NameServerAssignment { term, host, predecessor, .. } =
            assignment.filter(|_| self.context.get_cluster_name_server().is_none())?;
        // A name server that has lost its store since will not be sent the names again.
        let reinstalled = self.context.get_member(host)?.endpoints.body.reinstalled;
        if reinstalled.is_some_and(|time| time.as_millis() >= *term) {
            return None;
        }
        let is_member =
            |host: &&Name| self.context.records.directory.get_active_member(host).is_some();
        predecessor
            .as_ref()
            .filter(|_| self.context.records.get_counter(Counter::NameServerHandover) < *term)
            .filter(is_member)
    }
}

impl NameServiceMut<'_> {
    /// See [`Node::appoint_name_server`](crate::Node::appoint_name_server).
    pub fn appoint_name_server(&mut self, host: &str, immediately: bool) -> Result<(), Error> {
        self.context.require_admin()?;
        if self.context.get_cluster_name_server().is_some() {
            return Err(Error::NamesAreInCluster);
        }
        let (host, old) = (self.context.find_host(host)?, self.context.get_name_server().clone());
        if host == old && !immediately {
            return Ok(());
        }
        let latest =
            self.context.records.directory.iter_assignments().next().map_or(0, |it| it.term);
        // The clock orders the term above assignments that this host has not received yet.
        let term = latest.saturating_add(1).max(self.context.now.as_millis());
        let predecessor = (!immediately).then(|| old.clone());
        let assignment = NameServerAssignment {
            term,
            host: host.clone(),
            predecessor,
            by: self.context.name.clone(),
        };
        let records = vec![AdminRecord::NameServerAssignment(assignment.sign(&self.context.key))];
        self.replication_mut().handle_admin_records(None, records);
        self.network_mut().dial_host_now(&old);
        self.network_mut().dial_host_now(&host);
        Ok(())
    }

    /// Handles changed member or admin records, before which `old` was the name server.
    pub fn handle_name_server_change(&mut self, old: &Name) {
        self.context.scheduler.schedule_now(TaskKey::NameServerHandover);
        if self.context.get_name_server() != old {
            self.redirect_name_requests(old);
        }
    }

    pub fn poll_name_server_handover(&mut self) {
        let must_send_names = !self.context.records.names.is_empty()
            || self.view().get_pending_predecessor() == Some(&self.context.name);
        // A cluster gets its names from the founder in another way.
        if self.context.is_name_server()
            || !must_send_names
            || self.context.get_cluster_name_server().is_some()
        {
            return self.context.scheduler.remove_task(&TaskKey::NameServerHandover);
        }
        let (server, term) =
            (self.context.get_name_server().clone(), self.view().get_name_server_term());
        if let Reachability::Live(path) =
            self.network_mut().resolve_path(&TaskKey::NameServerHandover, &server)
            && self.context.scheduler.try_start_transmission(
                &TaskKey::NameServerHandover,
                &path,
                term,
                0,
            )
        {
            let names = self
                .context
                .records
                .names
                .keys()
                .filter_map(|name| self.view().build_name_listing(name))
                .collect();
            self.network_mut().send_packet(
                &server,
                &path,
                wrap_name_packet(NamePacket::NameTableTransfer(term, names)),
            );
        }
    }

    pub(super) fn handle_name_table_transfer(
        &mut self,
        origin: &Origin,
        term: u64,
        names: Vec<Listing>,
    ) {
        if !self.context.is_name_server()
            || term != self.view().get_name_server_term()
            || !self.context.has_served_names(&origin.host)
        {
            return;
        }
        for Listing { name, agent, owner, host, hops, guests, .. } in names {
            let location = AgentLocation { host, hops };
            let holder = || NameHolder { agent, owner, location, guests, is_former: false };
            self.context.records.names.get_or_insert(name, holder);
        }
        if self.view().get_pending_predecessor() == Some(&origin.host) {
            self.context.records.raise_counter(Counter::NameServerHandover, term);
            self.context.scheduler.schedule_now(TaskKey::ClusterKv);
        }
        self.network_mut().send_reply(origin, wrap_name_packet(NamePacket::NameTableAck(term)));
    }

    pub(super) fn handle_name_table_ack(&mut self, host: &Name, term: u64) {
        if host == self.context.get_name_server() && term == self.view().get_name_server_term() {
            self.context.records.names.remove_where(|_, _| true);
            self.context.records.raise_counter(Counter::NameServerHandover, term);
            self.context.scheduler.remove_task(&TaskKey::NameServerHandover);
        }
    }
}
