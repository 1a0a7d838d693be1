//! Founding and administering a network.
//!
//! Every change is a signed record, which is flooded to the peers that lack it.

mod broker_join;
mod handshake;
mod invitations;
mod joining;
#[cfg(test)]
mod tests;

use crate::crypto::keys::Statement;
use crate::members::{Enrolment, MemberAttributes, MemberEndpoints, Rotation};
use crate::node::components::{Membership, MembershipMut};
use crate::types::limits::{MAX_ADMINS, MAX_ROTATIONS, MAX_TAGS};
use crate::{Error, Member, Name, OpenError, RecordKind};

fn check_tags(tags: &[Name]) -> Result<(), Error> {
    if tags.len() > MAX_TAGS {
        Err(Error::from_exceeded_limit("the tags", MAX_TAGS))
    } else {
        Ok(())
    }
}

impl Membership<'_> {
    /// Returns the record of `name` with `change` applied to its attributes, signed by this host.
    fn sign_changed_attributes(
        self,
        name: &Name,
        change: impl FnOnce(&mut MemberAttributes),
    ) -> Result<Member, Error> {
        self.context.require_admin()?;
        let member = self.context.get_member(name).filter(|member| !member.is_name_server());
        let member = member.ok_or_else(|| {
            self.context.records.directory.build_unknown_host_error(name.as_str())
        })?;
        let mut attributes = member.attributes.body.clone();
        if attributes.admin && !self.context.get_own_member().is_founder() {
            return Err(Error::NotFounder(self.context.get_founder_name()));
        }
        change(&mut attributes);
        attributes.rotations = member.summarize_rotations();
        attributes.by = self.context.name.clone();
        attributes.sequence = attributes.sequence.saturating_add(1);
        Ok(Member { attributes: attributes.sign(&self.context.key), ..member.clone() })
    }
}

impl MembershipMut<'_> {
    /// Founds a network if there is none, and updates this host's record to match its
    /// configuration.
    pub fn initialize_membership(
        &mut self,
        owner: Name,
        address: Option<String>,
    ) -> Result<(), OpenError> {
        let name = self.context.name.clone();
        let transports =
            self.context.get_member(&name).map(Member::transports).cloned().unwrap_or_default();
        let endpoints =
            MemberEndpoints { transports, ..MemberEndpoints::new(name.clone(), address) };
        if !endpoints.is_well_formed() {
            return Err(OpenError::BadAddress);
        }
        if self.context.iter_members().next().is_none() {
            let keys = self.context.key.derive_public_keys();
            let enrolment =
                Enrolment { name, owner, keys, enrolled_at: self.context.now, invitation: None };
            let founder =
                Member::enrol(enrolment, endpoints.sign(&self.context.key), &self.context.key);
            self.context.records.directory.reset_to_founder(founder);
            return Ok(());
        }
        self.context
            .records
            .directory
            .find_founder()
            .ok_or(OpenError::Damaged(RecordKind::Member))?;
        let mut own_record = self
            .context
            .get_member(&name)
            .ok_or_else(|| OpenError::WrongName(name.clone()))?
            .clone();
        if own_record.key() != self.context.key.public_key() {
            let old = self.context.keys.iter().find(|key| key.public_key() == own_record.key());
            let rotation =
                Rotation { name, keys: self.context.key.derive_public_keys(), invitation: None };
            own_record.rotations.push(rotation.sign(old.ok_or(OpenError::WrongKey)?));
            if own_record.rotations.len() > MAX_ROTATIONS {
                return Err(OpenError::TooManyKeys);
            }
        } else if own_record.endpoints.body.address == endpoints.address
            && own_record.version() == endpoints.version
        {
            return Ok(());
        }
        let reinstalled = own_record.endpoints.body.reinstalled;
        self.network_mut()
            .publish_endpoints(own_record, MemberEndpoints { reinstalled, ..endpoints });
        Ok(())
    }

    /// See [`Node::revoke_member`](crate::Node::revoke_member).
    pub fn revoke_member(&mut self, host: &str) -> Result<(), Error> {
        let name = self.context.find_host(host)?;
        if name == self.context.get_founder_name() {
            return Err(Error::Founder(name));
        }
        let mut records = vec![
            self.view().sign_changed_attributes(&name, |attributes| attributes.revoked = true)?,
        ];
        // A revoked admin's signatures become invalid, so its members' attributes are signed again.
        // The admins that it appointed become ordinary members.
        let directory = &self.context.records.directory;
        let depends_on_revoked =
            |admin: &Name| directory.iter_signer_chain(admin).any(|it| *it.name() == name);
        for member in self.context.iter_members().filter(|member| *member.name() != name) {
            if depends_on_revoked(member.name()) {
                records.push(self.view().sign_changed_attributes(member.name(), |attributes| {
                    attributes.admin = false
                })?);
            } else if member
                .iter_replacement_invitations(0)
                .any(|claims| depends_on_revoked(&claims.body.by))
            {
                records.push(self.view().sign_changed_attributes(member.name(), |_| {})?);
            }
        }
        self.replication_mut().handle_member_records(None, records);
        self.network_mut().dial_all_members();
        Ok(())
    }

    /// See [`Node::grant_admin`](crate::Node::grant_admin).
    pub fn grant_admin(&mut self, host: &str) -> Result<(), Error> {
        self.context.require_admin()?;
        let name = self.context.find_host(host)?;
        if self.context.records.directory.is_admin(&name) {
            return Ok(());
        }
        if self.context.iter_members().filter(|member| member.attributes.body.admin).count()
            >= MAX_ADMINS
        {
            return Err(Error::from_exceeded_limit("another admin", MAX_ADMINS));
        }
        let record =
            self.view().sign_changed_attributes(&name, |attributes| attributes.admin = true)?;
        self.replication_mut().handle_member_records(None, vec![record]);
        Ok(())
    }

    /// See [`Node::set_tags`](crate::Node::set_tags).
    pub fn set_tags(&mut self, host: &str, tags: Vec<Name>) -> Result<(), Error> {
        check_tags(&tags)?;
        let record =
            self.view().sign_changed_attributes(&self.context.find_host(host)?, |attributes| {
                attributes.tags = tags
            })?;
        self.replication_mut().handle_member_records(None, vec![record]);
        Ok(())
    }
}
