//! One host's replica of the member records, and the rules for merging another replica.
//!
//! Merging keeps the newer of each part, by a total order. Records may therefore arrive in any
//! order and repeatedly, and hosts that have seen the same records converge.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::{AdminRecord, AdminRecordKey, InvitationClaims, InvitationEndReason, JoinRole, Member};
use crate::crypto::keys::{Signature, Signed, Statement};
use crate::store::Table;
use crate::types::limits::{MAX_ADMINS, MAX_MEMBERS};
use crate::wire::codec::{Digest, compute_digest, sanitize_text};
use crate::{Error, Name, RecordKind, Time};

/// The capacity of the verified-signature cache.
const MAX_CACHED_SIGNATURES: usize = 1 << 16;

pub(crate) struct Directory {
    pub members: Table<Name, Member>,
    pub admin_records: Table<AdminRecordKey, AdminRecord>,
    /// Caches verified signatures, so that an agent's credentials are verified once and not per
    /// message.
    verified_signatures: BTreeSet<Digest>,
}

impl Directory {
    pub fn new() -> Self {
        Self {
            members: Table::new(RecordKind::Member),
            admin_records: Table::new(RecordKind::AdminRecord),
            verified_signatures: BTreeSet::new(),
        }
    }

    /// Builds a directory from the `records` that can be verified from the founder that `network`
    /// identifies.
    pub fn from_records(network: &Digest, records: Vec<Member>) -> Option<Self> {
        let founder = records.iter().find(|it| it.enrolment.compute_digest() == *network)?;
        let is_genuine = founder.is_founder()
            && founder.iter_replacement_invitations(0).next().is_none()
            && founder.has_valid_key_chain()
            && founder.verify_signature(
                &founder.attributes.compute_digest(),
                &founder.attributes.signature,
            )
            && founder.attributes.body.enrolment == *network;
        let mut directory = Self::new();
        directory.reset_to_founder(is_genuine.then(|| founder.clone())?);
        directory.merge_records(records);
        Some(directory)
    }

    /// Returns the network's unique id.
    pub fn compute_network_id(&self) -> Digest {
        self.find_founder().map(|founder| founder.enrolment.compute_digest()).unwrap_or_default()
    }

    /// Removes every record and restarts from the `founder` of another network.
    pub fn reset_to_founder(&mut self, founder: Member) {
        self.members.remove_where(|_, _| true);
        self.admin_records.remove_where(|_, _| true);
        self.verified_signatures.clear();
        self.members.insert(founder.name().clone(), founder);
    }

    pub fn find_founder(&self) -> Option<&Member> {
        self.members.values().find(|member| member.is_founder())
    }

    /// Returns the member, unless it or an admin in its signer chain has been revoked.
    pub fn get_active_member(&self, name: &Name) -> Option<&Member> {
        let member = self.members.get(name)?;
        (!member.is_revoked() && self.has_admin_signer(member)).then_some(member)
    }

    fn has_admin_signer(&self, member: &Member) -> bool {
        self.is_admin(&member.attributes.body.by)
    }

    /// Returns the member, the admin that signed its attributes, and so on up to the founder.
    pub fn iter_signer_chain(&self, name: &Name) -> impl Iterator<Item = &Member> {
        let get_signer = |member: &&Member| {
            self.members.get(&member.attributes.body.by).filter(|_| !member.is_founder())
        };
        std::iter::successors(self.members.get(name), get_signer).take(MAX_ADMINS + 1)
    }

    pub fn is_admin(&self, name: &Name) -> bool {
        self.iter_signer_chain(name).take_while(|member| member.is_admin()).any(Member::is_founder)
    }

    /// Returns the members that joined with the invitation `claims`.
    pub fn iter_invitation_users<'a>(
        &'a self,
        claims: &'a InvitationClaims,
    ) -> impl Iterator<Item = &'a Member> {
        self.members.values().filter(|member| {
            let mut used =
                member.invitation().into_iter().chain(member.iter_replacement_invitations(0));
            used.any(|it| it.body.key == claims.key)
        })
    }

    fn is_exhausted(&self, claims: &InvitationClaims) -> bool {
        let is_taken = match &claims.role {
            JoinRole::Replacement { host, key } => {
                let has_had = |member: &Member| {
                    let later = member.rotations.iter().map(|it| it.body.keys);
                    later.chain([member.enrolment.body.keys]).any(|it| it.signing == *key)
                };
                self.members.get(host).is_some_and(|member| member.key() != *key && has_had(member))
            }
            _ => false,
        };
        is_taken || self.iter_invitation_users(claims).count() >= claims.uses as usize
    }

    /// Returns why the invitation is no longer usable, or `None` if it is usable.
    pub fn get_invitation_end_reason(
        &self,
        claims: &InvitationClaims,
        now: Time,
    ) -> Option<InvitationEndReason> {
        let inviter = self.members.get(&claims.by);
        if self.is_invitation_revoked(claims)
            || inviter.is_some_and(|it| self.get_active_member(it.name()).is_none())
        {
            Some(InvitationEndReason::Revoked)
        } else if self.is_exhausted(claims) {
            Some(InvitationEndReason::Spent)
        } else {
            (claims.expires <= now).then_some(InvitationEndReason::Expired)
        }
    }

    /// Returns the invitations that are the only authority for a new key in `record`.
    pub fn iter_required_invitations<'a>(
        &self,
        record: &'a Member,
    ) -> impl Iterator<Item = &'a InvitationClaims> {
        let known = self.members.get(record.name()).map(|known| known.rotations.len());
        let first =
            record.invitation().filter(|_| known.is_none() && record.has_initial_attributes());
        first
            .into_iter()
            .chain(record.iter_replacement_invitations(known.unwrap_or(0)))
            .map(|it| &it.body)
    }

    /// Returns whether `admin` may assign the name of `member` to a new key. That key then acts for
    /// the member's owner, so no admin may replace another admin or a device of the founder's
    /// owner.
    pub fn may_replace(&self, admin: &Name, member: &Member) -> bool {
        let Some((signer, founder)) = self.members.get(admin).zip(self.find_founder()) else {
            return false;
        };
        let is_guarded = member.attributes.body.admin
            || member.owner() == founder.owner() && signer.owner() != founder.owner();
        let is_fixed = member.is_founder() || member.is_name_server();
        self.is_admin(admin) && !is_fixed && (signer.is_founder() || !is_guarded)
    }

    /// Returns the active member whose name or address is `text`.
    pub fn resolve_member(&self, text: &str) -> Result<&Member, Error> {
        let named = text.parse().ok().and_then(|name| self.members.get(&name));
        let listens_there =
            |member: &&Member| !member.is_revoked() && member.address() == Some(text);
        let member = named.or_else(|| self.members.values().find(listens_there));
        let name = member.ok_or_else(|| self.build_unknown_host_error(text))?.name();
        self.get_active_member(name).ok_or_else(|| Error::Revoked(name.clone()))
    }

    /// The error for a host that is not a member.
    pub fn build_unknown_host_error(&self, text: &str) -> Error {
        let active = self.members.values().filter(|it| !it.is_revoked() && !it.is_name_server());
        match crate::find_closest_name(text, active.map(Member::name)) {
            Some(nearest) => {
                Error::MistypedHost { host: sanitize_text(text), nearest: nearest.clone() }
            }
            None => Error::UnknownHost(sanitize_text(text)),
        }
    }

    pub fn is_owned_by(&self, host: &Name, owner: &Name) -> bool {
        self.members.get(host).is_some_and(|member| member.owner() == owner)
    }

    pub fn has_owner(&self, owner: &Name) -> bool {
        self.members.values().any(|member| member.owner() == owner)
    }

    /// Returns a digest that is equal on two hosts exactly when they hold the same records.
    pub fn compute_digest(&self) -> Digest {
        compute_digest(
            "directory",
            &(&*self.members, self.admin_records.keys().collect::<Vec<_>>()),
        )
    }

    pub fn verify_signature(
        &mut self,
        signer: &Name,
        statement: &Digest,
        signature: &Signature,
    ) -> bool {
        let cache_key =
            compute_digest("checked", &(signer, serde_bytes::Bytes::new(statement), signature));
        if self.verified_signatures.contains(&cache_key) {
            return true;
        }
        let is_valid =
            self.members.get(signer).is_some_and(|it| it.verify_signature(statement, signature));
        if is_valid {
            if self.verified_signatures.len() == MAX_CACHED_SIGNATURES {
                self.verified_signatures.clear();
            }
            self.verified_signatures.insert(cache_key);
        }
        is_valid
    }

    pub fn is_signed_by<T: Statement>(&mut self, signer: &Name, statement: &Signed<T>) -> bool {
        self.verify_signature(signer, &statement.compute_digest(), &statement.signature)
    }

    /// Merges the new, validly signed `records`. Returns the names whose records changed.
    pub fn merge_records(&mut self, mut records: Vec<Member>) -> BTreeSet<Name> {
        let mut changed = BTreeSet::new();
        // Admins sort first, so that other records are validated against their signers' latest
        // attributes.
        let founder = self.find_founder().map(|founder| founder.name().clone());
        records.sort_by_key(|Member { attributes, .. }| {
            Reverse((attributes.body.admin, Some(&attributes.body.by) == founder.as_ref()))
        });
        // A record cannot be validated before the admins in its signer chain, so it is retried.
        for _ in 0..=MAX_ADMINS {
            let mut has_converged = true;
            records.retain(|record| {
                if let Some(merged) = self.merge_record(record) {
                    changed.insert(merged.name().clone());
                    self.members.insert(merged.name().clone(), merged);
                    has_converged = false;
                }
                self.members.get(record.name()) != Some(record)
            });
            if has_converged {
                break;
            }
        }
        changed
    }

    /// Returns the result of merging `record`, if it differs from the stored record.
    fn merge_record(&mut self, record: &Member) -> Option<Member> {
        let Some(known) = self.members.get(record.name()) else {
            return self.may_enrol(record).then(|| record.clone());
        };
        if known == record || known.enrolment != record.enrolment {
            return None;
        }
        let mut merged = known.clone();
        let replaceable = self.compute_precedence(record) > self.compute_precedence(known)
            || !self.has_admin_signer(known);
        if replaceable && self.are_attributes_valid(record) {
            merged.attributes = record.attributes.clone();
        }
        let age = |member: &Member| (member.rotations.len(), member.endpoints.body.sequence);
        if age(record) > age(&merged) && record.rotations.starts_with(&merged.rotations) {
            let newer = Member { attributes: merged.attributes.clone(), ..record.clone() };
            if self.are_keys_valid(&newer, merged.rotations.len()) {
                merged = newer;
            }
        }
        (self.members.get(merged.name()) != Some(&merged)).then_some(merged)
    }

    fn may_enrol(&mut self, record: &Member) -> bool {
        let Some(invitation) = record.invitation() else { return false };
        let claims = &invitation.body;
        // Only an owner's own host can add a device to her name.
        let owner_agrees = match &claims.role {
            JoinRole::NameServer => {
                record.is_name_server()
                    && self.members.get(&claims.by).is_some_and(Member::is_founder)
            }
            _ if record.has_reserved_name() => false,
            JoinRole::NewOwner => !self.has_owner(record.owner()),
            JoinRole::DeviceOf(owner) => {
                owner == record.owner() && self.is_owned_by(&claims.by, owner)
            }
            JoinRole::Replacement { .. } => false,
        };
        // Admin-signed attributes suffice for a new owner, even if the inviter is not known yet.
        let depends_on_inviter =
            record.has_initial_attributes() || claims.role != JoinRole::NewOwner;
        // The time of use cannot be verified afterwards, but the use count can.
        owner_agrees
            && self.members.len() < MAX_MEMBERS
            && record.enrolment.body.enrolled_at >= claims.issued
            && !(record.has_initial_attributes() && self.is_exhausted(claims))
            && (!depends_on_inviter || self.is_signed_by(&claims.by, invitation))
            && record.enrolment.is_signed_by(&claims.key)
            && self.are_attributes_valid(record)
            && self.are_keys_valid(record, 0)
    }

    fn are_attributes_valid(&mut self, record: &Member) -> bool {
        let standing = &record.attributes.body;
        let by = &standing.by;
        // No admin may sign for an admin in its own signer chain, and only the founder revokes
        // admins.
        let entitled = self.members.get(by).is_some_and(Member::is_founder)
            || self.is_admin(by)
                && self.iter_signer_chain(by).all(|admin| admin.name() != record.name())
                && !(standing.admin && standing.revoked);
        entitled
            && standing.enrolment == record.enrolment.compute_digest()
            && match record.invitation().filter(|_| record.has_initial_attributes()) {
                Some(claims) => record.attributes.is_signed_by(&claims.body.key),
                None => self.is_signed_by(by, &record.attributes),
            }
    }

    /// Returns whether the key chain of `record` is valid, given that its first `known` rotations
    /// are.
    fn are_keys_valid(&mut self, record: &Member, known: usize) -> bool {
        let mut invitations =
            record.iter_replacement_invitations(known.max(record.count_endorsed_rotations()));
        invitations
            .all(|it| self.may_replace(&it.body.by, record) && self.is_signed_by(&it.body.by, it))
            && record.has_valid_key_chain()
    }

    /// No admin can override an admin that the founder appointed. Otherwise a revocation is final.
    /// The signature breaks ties between concurrent updates.
    fn compute_precedence(&self, member: &Member) -> impl Ord + use<> {
        let Signed { body, signature } = &member.attributes;
        let is_founders = body.admin && self.members.get(&body.by).is_some_and(Member::is_founder);
        (is_founders, body.revoked, body.sequence, *signature)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::members::fixture::{
        create_applicant, create_directory, create_enrolled_member, create_invitation, derive_key,
        parse_name,
    };
    use crate::members::{MemberAttributes, MemberEndpoints, Rotation};

    fn change_attributes(
        directory: &Directory,
        host: &str,
        by: &str,
        change: fn(&mut MemberAttributes),
    ) -> Member {
        let member = directory.members[&parse_name(host)].clone();
        let mut standing =
            MemberAttributes { by: parse_name(by), ..member.attributes.body.clone() };
        standing.sequence += 1;
        change(&mut standing);
        Member { attributes: standing.sign(&derive_key(by)), ..member }
    }

    /// Beta and gamma are admins.
    fn create_directory_with_admins() -> Directory {
        let mut directory = create_directory();
        let admin = |host| change_attributes(&directory, host, "alpha", |it| it.admin = true);
        directory.merge_records(vec![admin("beta"), admin("gamma")]);
        directory
    }

    #[test]
    fn unauthorized_records_are_ignored() {
        let mut directory = create_directory_with_admins();
        let mut moved = directory.members[&parse_name("delta")].clone();
        moved.endpoints.body.sequence += 1;
        moved.endpoints = moved.endpoints.body.sign(&derive_key("beta"));
        let forgeries = vec![
            create_enrolled_member("omega", "omega", "delta"),
            create_enrolled_member("omega", "omega", "omega"),
            create_enrolled_member("omega", "alpha", "beta"),
            create_enrolled_member("delta", "omega", "beta"),
            create_enrolled_member("name-server", "omega", "alpha"),
            create_enrolled_member("omega", "name-server", "alpha"),
            change_attributes(&directory, "delta", "delta", |it| it.tags.push(parse_name("db"))),
            change_attributes(&directory, "delta", "delta", |it| it.admin = true),
            change_attributes(&directory, "gamma", "beta", |it| it.revoked = true),
            change_attributes(&directory, "alpha", "beta", |it| {
                (it.admin, it.revoked) = (false, true)
            }),
            moved,
        ];
        assert_eq!(directory.merge_records(forgeries), BTreeSet::new());
        assert_eq!(
            directory.merge_records(vec![create_enrolled_member("omega", "beta", "beta")]).len(),
            1
        );
    }

    #[test]
    fn an_invitation_key_signs_only_what_its_claims_allow() {
        let mut directory = create_directory();
        let apply_with_token = |host| {
            create_applicant(
                host,
                host,
                "secret",
                Some(create_invitation("secret", JoinRole::NewOwner, "alpha")),
            )
        };
        let mut tagged = apply_with_token("omega");
        tagged.attributes.body.tags.push(parse_name("hub"));
        tagged.attributes = tagged.attributes.body.sign(&derive_key("secret"));
        let claims = apply_with_token("omega").enrolment.body.invitation;
        let without_key = create_applicant("omega", "omega", "guess", claims);
        assert_eq!(directory.merge_records(vec![tagged, without_key]), BTreeSet::new());
        let twice =
            directory.merge_records(vec![apply_with_token("psi"), apply_with_token("omega")]);
        assert_eq!(twice, BTreeSet::from([parse_name("psi")]));
    }

    #[test]
    fn only_a_higher_admin_can_reassign_a_name_to_a_new_key() {
        let is_taken = |host: &str, by: &str| {
            let mut directory = create_directory_with_admins();
            let mut record = directory.members[&parse_name(host)].clone();
            let role = JoinRole::Replacement { host: parse_name(host), key: record.key() };
            let (keys, invitation) = (
                derive_key("new").derive_public_keys(),
                Some(create_invitation("secret", role, by)),
            );
            let rotation = Rotation { name: parse_name(host), keys, invitation };
            record.rotations.push(rotation.sign(&derive_key("secret")));
            record.endpoints =
                MemberEndpoints::new(parse_name(host), None).sign(&derive_key("new"));
            !directory.merge_records(vec![record]).is_empty()
        };
        assert!(is_taken("delta", "beta") && is_taken("gamma", "alpha"));
        assert!(!is_taken("gamma", "beta") && !is_taken("alpha", "beta"));
        assert!(!is_taken("delta", "delta") && !is_taken("alpha", "alpha"));
    }

    #[test]
    fn hosts_agree_whatever_the_order_and_a_revocation_is_final() {
        let known = create_directory_with_admins();
        let records = [
            change_attributes(&known, "delta", "beta", |it| it.revoked = true),
            change_attributes(&known, "delta", "gamma", |it| it.sequence = 99),
            create_enrolled_member("omega", "omega", "gamma"),
        ];
        let admins = known.members.values().cloned();
        let (mut forwards, mut backwards) = (create_directory(), create_directory());
        forwards.merge_records(admins.clone().chain(records.clone()).collect());
        backwards.merge_records(admins.chain(records).rev().collect());
        assert_eq!(forwards.compute_digest(), backwards.compute_digest());
        assert!(forwards.get_active_member(&parse_name("delta")).is_none());
        assert!(forwards.get_active_member(&parse_name("omega")).is_some());
    }
}
