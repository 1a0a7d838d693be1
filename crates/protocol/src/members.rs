//! Network membership.
//!
//! A member's record has four separately signed parts, so any host can forward it. An invitation
//! key signs the immutable *enrolment* and the initial *attributes*. Admins sign later attributes.
//! The member signs its *rotations* and its *endpoints*.

mod admin_record;
mod directory;
#[cfg(test)]
pub(crate) mod fixture;
mod invitation;
mod release;

use serde::{Deserialize, Serialize};

pub(crate) use admin_record::{
    AdminRecord, AdminRecordKey, InvitationRevocation, NameServerAssignment,
};
pub(crate) use directory::Directory;
pub(crate) use invitation::{BootstrapEndpoint, InvitationClaims, JoinRequest, Token};
pub use invitation::{Invitation, InvitationEndReason, InviteOptions, JoinRole};
pub use release::Release;

use crate::crypto::keys::{PublicKeys, Signature, Signed, Statement};
use crate::types::limits::{MAX_ADDRESS, MAX_ROTATIONS, MAX_TAGS, MAX_VERSION};
use crate::types::name::NAME_SERVER;
use crate::wire::codec::{Digest, at_most, compute_digest};
use crate::{Mailbox, Name, OpaqueId, PublicKey, SecretKey, Time, TransportAddresses};

/// Binds a name to a key and an owner. The founder enrols itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Enrolment {
    pub name: Name,
    pub owner: Name,
    pub keys: PublicKeys,
    pub enrolled_at: Time,
    /// The claims of the invitation key that signs this. `None` only for the founder.
    pub invitation: Option<Box<Signed<InvitationClaims>>>,
}

/// The admin-signed attributes of a member.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct MemberAttributes {
    pub enrolment: Digest,
    /// The count and digest of the rotations known to the signer. They stay valid even if the
    /// admins that authorized them are revoked.
    pub rotations: Option<(usize, Digest)>,
    #[serde(deserialize_with = "at_most::<MAX_TAGS, _, _>")]
    pub tags: Vec<Name>,
    pub admin: bool,
    pub revoked: bool,
    pub by: Name,
    pub sequence: u64,
}

/// A member's next keys, signed with the previous key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Rotation {
    pub name: Name,
    pub keys: PublicKeys,
    /// The claims of the invitation key that signs instead, if the previous key was lost.
    pub invitation: Option<Box<Signed<InvitationClaims>>>,
}

/// A member's self-signed addresses and version.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct MemberEndpoints {
    pub name: Name,
    pub address: Option<String>,
    /// The relays that store its packets, if it can reach none of the network's default hubs.
    #[serde(deserialize_with = "at_most::<MAX_TAGS, _, _>")]
    pub relays: Vec<Name>,
    pub transports: TransportAddresses,
    /// The release of Wayfare that it runs.
    pub version: String,
    /// When it last resumed its identity with an empty store, if ever.
    pub reinstalled: Option<Time>,
    pub sequence: u64,
}

impl MemberEndpoints {
    pub fn new(name: Name, address: Option<String>) -> Self {
        let version = env!("CARGO_PKG_VERSION").to_owned();
        let (relays, transports) = Default::default();
        Self { name, address, relays, transports, version, reinstalled: None, sequence: 0 }
    }

    pub fn is_well_formed(&self) -> bool {
        let fits = |text: &String, max_length| {
            text.len() <= max_length && !text.contains(char::is_control)
        };
        let addresses = [&self.address, &self.transports.websocket, &self.transports.email];
        addresses.into_iter().flatten().all(|address| fits(address, MAX_ADDRESS))
            && fits(&self.version, MAX_VERSION)
    }
}

impl MemberAttributes {
    /// Returns the initial attributes, which are the only ones that an invitation key may sign.
    fn from_enrolment(enrolment: &Signed<Enrolment>) -> Self {
        let claims = enrolment.body.invitation.as_ref().map(|claims| &claims.body);
        Self {
            enrolment: enrolment.compute_digest(),
            rotations: None,
            tags: claims.map(|claims| claims.tags.clone()).unwrap_or_default(),
            admin: claims.is_none(),
            revoked: false,
            by: claims.map_or(&enrolment.body.name, |claims| &claims.by).clone(),
            sequence: 0,
        }
    }
}

impl Statement for Enrolment {
    const PURPOSE: &str = "enrolment";
}

impl Statement for MemberAttributes {
    const PURPOSE: &str = "standing";
}

impl Statement for Rotation {
    const PURPOSE: &str = "rotation";
}

impl Statement for MemberEndpoints {
    const PURPOSE: &str = "presence";
}

/// The record of a current or revoked member of the network.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub(crate) enrolment: Signed<Enrolment>,
    pub(crate) attributes: Signed<MemberAttributes>,
    #[serde(deserialize_with = "at_most::<MAX_ROTATIONS, _, _>")]
    pub(crate) rotations: Vec<Signed<Rotation>>,
    pub(crate) endpoints: Signed<MemberEndpoints>,
}

impl Member {
    /// `key` is the invitation's, or the founder's own.
    pub(crate) fn enrol(
        enrolment: Enrolment,
        endpoints: Signed<MemberEndpoints>,
        key: &SecretKey,
    ) -> Self {
        let enrolment = enrolment.sign(key);
        let attributes = MemberAttributes::from_enrolment(&enrolment).sign(key);
        Self { enrolment, attributes, rotations: Vec::new(), endpoints }
    }

    /// Returns the host name.
    pub fn name(&self) -> &Name {
        &self.enrolment.body.name
    }

    /// Returns the name of the host's owner.
    pub fn owner(&self) -> &Name {
        &self.enrolment.body.owner
    }

    /// Returns the admin that invited the host, or its own name for the founder.
    pub fn enrolled_by(&self) -> &Name {
        self.invitation().map_or(self.name(), |claims| &claims.body.by)
    }

    /// Returns the key with which the host authenticates on a link.
    pub fn key(&self) -> PublicKey {
        self.keys().signing
    }

    /// Returns the listen address, or `None` if the host only dials out.
    pub fn address(&self) -> Option<&str> {
        self.endpoints.body.address.as_deref()
    }

    /// Returns the advertised transports.
    pub fn transports(&self) -> &TransportAddresses {
        &self.endpoints.body.transports
    }

    pub(crate) fn compute_mailbox(&self) -> Mailbox {
        let id = OpaqueId::derive("mailbox", &self.enrolment.body.keys);
        Mailbox { id, email: self.transports().email.clone() }
    }

    /// Returns whether this is a cluster's virtual name server member.
    pub(crate) fn is_name_server(&self) -> bool {
        self.name().as_str() == NAME_SERVER && !self.is_founder()
    }

    pub(crate) fn has_reserved_name(&self) -> bool {
        [self.name(), self.owner()].iter().any(|name| name.as_str() == NAME_SERVER)
    }

    /// Returns the admin-assigned tags.
    pub fn tags(&self) -> &[Name] {
        &self.attributes.body.tags
    }

    /// Returns the Wayfare version that the host advertises.
    pub fn version(&self) -> &str {
        &self.endpoints.body.version
    }

    /// Returns whether the host founded the network.
    pub fn is_founder(&self) -> bool {
        self.invitation().is_none()
    }

    /// Returns whether the host has the admin flag and is not revoked.
    pub fn is_admin(&self) -> bool {
        self.attributes.body.admin && !self.is_revoked()
    }

    /// Returns whether the host has been revoked.
    pub fn is_revoked(&self) -> bool {
        self.attributes.body.revoked
    }

    pub(crate) fn keys(&self) -> PublicKeys {
        self.rotations.last().map_or(self.enrolment.body.keys, |rotation| rotation.body.keys)
    }

    pub(crate) fn invitation(&self) -> Option<&Signed<InvitationClaims>> {
        self.enrolment.body.invitation.as_deref()
    }

    /// Returns the invitations that re-enrolled the member, skipping its first `known` rotations.
    pub(crate) fn iter_replacement_invitations(
        &self,
        known: usize,
    ) -> impl Iterator<Item = &Signed<InvitationClaims>> {
        self.rotations.iter().skip(known).filter_map(|it| it.body.invitation.as_deref())
    }

    /// Returns whether no admin has updated the attributes since enrolment.
    pub(crate) fn has_initial_attributes(&self) -> bool {
        self.attributes.body == MemberAttributes::from_enrolment(&self.enrolment)
    }

    /// Returns the count and digest with which an admin endorses the current rotations.
    pub(crate) fn summarize_rotations(&self) -> Option<(usize, Digest)> {
        let count = self.rotations.len();
        (count > 0).then(|| (count, compute_digest("rotations", &self.rotations)))
    }

    /// Returns how many rotations the attributes endorse.
    fn count_endorsed_rotations(&self) -> usize {
        let is_ours = |&(count, sum): &(usize, Digest)| {
            self.rotations
                .get(..count)
                .is_some_and(|first| compute_digest("rotations", &first) == sum)
        };
        self.attributes.body.rotations.filter(is_ours).map_or(0, |(count, _)| count)
    }

    /// Returns whether any current or earlier key made `signature`. Agents and records outlive a
    /// rotation.
    pub(crate) fn verify_signature(&self, digest: &Digest, signature: &Signature) -> bool {
        let later = self.rotations.iter().rev().map(|rotation| rotation.body.keys);
        later
            .chain([self.enrolment.body.keys])
            .any(|keys| keys.signing.verify_signature(digest, signature))
    }

    /// Returns whether the member's signatures form a chain from its enrolled key to its endpoints.
    fn has_valid_key_chain(&self) -> bool {
        let mut key = self.enrolment.body.keys.signing;
        for rotation in &self.rotations {
            let role = JoinRole::Replacement { host: self.name().clone(), key };
            let signer = match &rotation.body.invitation {
                Some(claims) if claims.body.role == role => &claims.body.key,
                Some(_) => return false,
                None => &key,
            };
            if rotation.body.name != *self.name() || !rotation.is_signed_by(signer) {
                return false;
            }
            key = rotation.body.keys.signing;
        }
        let endpoints = &self.endpoints;
        endpoints.body.name == *self.name()
            && endpoints.body.is_well_formed()
            && endpoints.is_signed_by(&key)
    }
}
