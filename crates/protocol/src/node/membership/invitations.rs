//! The member's side of joining: creating and revoking invitations, and enrolling hosts.

use chacha20::rand_core::Rng;

use super::check_tags;
use crate::crypto::keys::{Signed, Statement};
use crate::members::{
    AdminRecord, BootstrapEndpoint, InvitationClaims, InvitationRevocation, JoinRequest, Token,
};
use crate::node::components::{Membership, MembershipMut};
use crate::node::network::bootstrap::UNKNOWN_INVITER;
use crate::types::limits::{MAX_BOOTSTRAP_ENDPOINTS, MAX_INVITATIONS, MAX_MEMBERS, MAX_ROTATIONS};
use crate::wire::codec::sanitize_text;
use crate::{
    Broker, Error, Invitation, InvitationEndReason, InviteOptions, JoinRole, Member, Name,
    PublicKey,
};

/// A handshake frame is too small for the largest networks. The remaining records follow on the
/// first link.
const MAX_JOIN_RESPONSE_MEMBERS: usize = 1000;
/// How many mailboxes per broker a token lists. Each adds about 160 characters.
const MAX_ENDPOINTS_PER_BROKER: usize = 2;

impl Membership<'_> {
    fn create_replacement_role(self, host: &str) -> Result<JoinRole, Error> {
        let directory = &self.context.records.directory;
        let member = directory.resolve_member(host)?;
        let host = member.name().clone();
        if member.is_founder() || member.is_name_server() {
            Err(Error::Irreplaceable(host))
        } else if !directory.may_replace(&self.context.name, member) {
            Err(Error::NotFounder(self.context.get_founder_name()))
        } else if member.rotations.len() >= MAX_ROTATIONS {
            Err(Error::from_exceeded_limit(&format!("another key for {host}"), MAX_ROTATIONS))
        } else {
            Ok(JoinRole::Replacement { host, key: member.key() })
        }
    }

    /// Lists this host first, because it is the first to know of a revocation.
    fn list_bootstrap_endpoints(self, role: &JoinRole) -> Vec<BootstrapEndpoint> {
        let listeners = self.context.list_ranked_listeners();
        let is_replaced =
            |it: &Name| matches!(role, JoinRole::Replacement { host, .. } if host == it);
        let is_available = |it: &&Member| {
            !is_replaced(it.name()) && self.context.get_active_host_owner(it.name()).is_some()
        };
        let mut hosts: Vec<_> = self.context.iter_members().filter(is_available).collect();
        hosts.sort_by_cached_key(|it| {
            let rank = listeners.iter().position(|host| host == it.name());
            (*it.name() != self.context.name, rank.unwrap_or(usize::MAX), !it.is_admin())
        });
        let ports = hosts.iter().filter_map(|it| {
            let websocket = it.transports().websocket.clone();
            Some(BootstrapEndpoint::Port { address: it.address()?.to_owned(), websocket })
        });
        let broker_endpoints = |broker| {
            let broker_hosts =
                hosts.iter().filter(move |it| it.transports().supports_broker(broker));
            broker_hosts.take(MAX_ENDPOINTS_PER_BROKER).map(move |it| BootstrapEndpoint::Broker {
                broker,
                host: it.name().clone(),
                mailbox: it.compute_mailbox(),
                keys: it.keys(),
            })
        };
        let ports = ports.take(MAX_BOOTSTRAP_ENDPOINTS - 2 * MAX_ENDPOINTS_PER_BROKER);
        broker_endpoints(Broker::Cluster)
            .chain(ports)
            .chain(broker_endpoints(Broker::Email))
            .collect()
    }

    /// See [`Node::list_invitations`](crate::Node::list_invitations).
    pub fn list_invitations(self) -> Vec<Invitation> {
        let directory = &self.context.records.directory;
        let mut all: Vec<_> = directory.iter_invitations().collect();
        all.sort_by_key(|claims| claims.issued);
        let view = |claims: &InvitationClaims| Invitation {
            id: claims.format_id(),
            by: claims.by.clone(),
            expires: claims.expires,
            uses: claims.uses,
            tags: claims.tags.clone(),
            role: claims.role.clone(),
            used_by: directory
                .iter_invitation_users(claims)
                .map(|member| member.name().clone())
                .collect(),
            end_reason: directory.get_invitation_end_reason(claims, self.context.now),
        };
        all.into_iter().map(view).collect()
    }

    /// Returns the member record that `request` results in.
    fn build_member_record(self, request: JoinRequest) -> Result<Member, String> {
        let known = self.context.get_member(request.name());
        match request {
            JoinRequest::Reinstalled(rotation, presence) => {
                let mut record = known.ok_or(UNKNOWN_INVITER)?.clone();
                if record.is_revoked() {
                    return Err(Error::Revoked(record.name().clone()).to_string());
                }
                record.rotations.push(*rotation);
                Ok(Member { endpoints: *presence, ..record })
            }
            JoinRequest::NewMember(record) => {
                let (name, owner) = (record.name(), record.owner());
                let is_new_owner =
                    record.invitation().is_some_and(|it| it.body.role == JoinRole::NewOwner);
                let owner_conflict = owner.find_member_conflict().filter(|_| is_new_owner);
                if let Some(cause) = name.find_member_conflict().or(owner_conflict) {
                    Err(format!("{cause}. Delete this home, and init again with another name"))
                } else if record.has_reserved_name() {
                    Err("name-server is a reserved name: init again with another".into())
                } else if known.is_some_and(Member::is_revoked) {
                    Err(format!(
                        "the name {name} has been revoked for good: delete this home's directory, and init again with another --name"
                    ))
                } else if known.is_some() {
                    Err(format!(
                        "the network already has a host named {name}: if this is that machine reinstalled, ask for `wayfare invite --replace {name}`. Otherwise delete this home's directory, and init again with another --name"
                    ))
                } else if is_new_owner && self.context.records.directory.has_owner(owner) {
                    Err(format!(
                        "the network already has an owner named {owner}: ask that owner for `wayfare invite --same-owner`, or make a home with another --owner"
                    ))
                } else if self.context.iter_members().count() >= MAX_MEMBERS {
                    Err(Error::from_exceeded_limit("another member", MAX_MEMBERS).to_string())
                } else {
                    Ok(*record)
                }
            }
        }
    }
}

impl MembershipMut<'_> {
    /// See [`Node::create_invitation`](crate::Node::create_invitation).
    pub fn create_invitation(&mut self, invite: InviteOptions) -> Result<(String, String), Error> {
        self.context.require_admin()?;
        let InviteOptions { tags, same_owner, lifetime, uses, replace } = invite;
        check_tags(&tags)?;
        if uses as usize > MAX_MEMBERS {
            return Err(Error::from_exceeded_limit("the invitation's uses", MAX_MEMBERS));
        }
        if self.context.records.directory.iter_invitations().count() >= MAX_INVITATIONS {
            return Err(Error::from_exceeded_limit("another invitation", MAX_INVITATIONS));
        }
        let role = match replace {
            Some(host) => self.view().create_replacement_role(&host)?,
            None if same_owner => JoinRole::DeviceOf(self.context.get_own_member().owner().clone()),
            None => JoinRole::NewOwner,
        };
        let endpoints = self.view().list_bootstrap_endpoints(&role);
        if endpoints.is_empty() {
            return Err(Error::NotListening);
        }
        let mut secret = [0; 16];
        self.context.rng.fill_bytes(&mut secret);
        let (key, by) = (Token::derive_key(&secret).public_key(), self.context.name.clone());
        let (issued, expires) = (self.context.now, self.context.now + lifetime);
        let claims =
            InvitationClaims { key, by, issued, expires, uses, tags, role }.sign(&self.context.key);
        self.replication_mut()
            .handle_admin_records(None, vec![AdminRecord::Invitation(claims.clone())]);
        let token = Token {
            network: self.context.records.directory.compute_network_id(),
            claims,
            secret,
            endpoints,
        };
        Ok((token.claims.body.format_id(), token.to_string()))
    }

    /// See [`Node::revoke_invitation`](crate::Node::revoke_invitation).
    pub fn revoke_invitation(&mut self, invitation: &str) -> Result<String, Error> {
        self.context.require_admin()?;
        let directory = &self.context.records.directory;
        let has_id =
            |claims: &&InvitationClaims| claims.format_id().eq_ignore_ascii_case(invitation.trim());
        let claims = match invitation.parse::<Token>() {
            Ok(token) => {
                (token.network == directory.compute_network_id()).then_some(token.claims.body)
            }
            Err(_) => directory.iter_invitations().find(has_id).cloned(),
        };
        // The argument may contain most of a secret, so it is truncated.
        let unknown = || Error::UnknownInvitation(sanitize_text(&format!("{invitation:.20}")));
        let claims = claims.ok_or_else(unknown)?;
        let revocation = InvitationRevocation {
            invitation: claims.key,
            expires: claims.expires,
            by: self.context.name.clone(),
        };
        let records = vec![AdminRecord::InvitationRevocation(revocation.sign(&self.context.key))];
        self.replication_mut().handle_admin_records(None, records);
        self.network_mut().dial_all_members();
        Ok(claims.format_id())
    }

    /// Merges the `records` that an unauthenticated peer presents. Members replicate records long
    /// after enrolment, but this peer's invitation must be valid now.
    pub(super) fn handle_handshake_records(&mut self, mut records: Vec<Member>) {
        let directory = &self.context.records.directory;
        let is_open = |claims: &InvitationClaims| {
            directory.get_invitation_end_reason(claims, self.context.now).is_none()
        };
        records.retain(|record| directory.iter_required_invitations(record).all(is_open));
        self.replication_mut().handle_member_records(None, records);
    }

    /// Enrols the host that authenticated with `key`. Returns the records for the join response, or
    /// the rejection reason.
    pub(super) fn enrol_member(
        &mut self,
        key: PublicKey,
        request: JoinRequest,
    ) -> Result<Vec<Member>, String> {
        let (name, invitation) = (request.name().clone(), request.invitation());
        // An enrolled host retries if it missed the response.
        if self
            .context
            .records
            .directory
            .get_active_member(&name)
            .is_none_or(|member| member.key() != key)
        {
            self.check_invitation(invitation.ok_or(UNKNOWN_INVITER)?)?;
            let record = self.view().build_member_record(request)?;
            if record.key() == key {
                self.replication_mut().handle_member_records(None, vec![record]);
            }
            let enrolled = self
                .context
                .records
                .directory
                .get_active_member(&name)
                .filter(|it| it.key() == key);
            enrolled.ok_or("the application was not properly signed")?;
            self.context.log_notice(format!("host {name} has joined"));
            self.network_mut().record_contact(&name);
        }
        let mut members: Vec<_> = self.context.records.directory.members.values().collect();
        let hubs = self.context.list_ranked_listeners();
        members.sort_by_key(|it| {
            let is_needed =
                [&name, &self.context.name].contains(&it.name()) || hubs.contains(it.name());
            !(is_needed || it.attributes.body.admin || it.is_name_server())
        });
        Ok(members.into_iter().take(MAX_JOIN_RESPONSE_MEMBERS).cloned().collect())
    }

    fn check_invitation(&mut self, invitation: &Signed<InvitationClaims>) -> Result<(), String> {
        let (directory, claims) = (&mut self.context.records.directory, &invitation.body);
        if !directory.is_signed_by(&claims.by, invitation) {
            return Err(UNKNOWN_INVITER.into());
        }
        let reason = match directory.get_invitation_end_reason(claims, self.context.now) {
            Some(InvitationEndReason::Revoked) => "it has been revoked".into(),
            Some(InvitationEndReason::Spent) if claims.uses == 1 => {
                "it is spent, having been used once".into()
            }
            Some(InvitationEndReason::Spent) => {
                format!("it is spent, having been used {} times", claims.uses)
            }
            Some(InvitationEndReason::Expired) => "it has expired".into(),
            None if directory.is_admin(&claims.by) => return Ok(()),
            None => return Err(UNKNOWN_INVITER.into()),
        };
        Err(format!("{reason}: ask for a new one"))
    }
}
