//! Invitations, with which a new host joins a network.
//!
//! An invitation is a key pair, and admin-signed *claims* state what that key may do. The token
//! holds both. The joining host signs its own record with the key, and any member can verify that
//! without the inviter. The secret is never sent, so the contacted endpoint need not be trusted.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use data_encoding::BASE32_NOPAD;
use serde::{Deserialize, Serialize};

use super::{Member, MemberEndpoints, Rotation};
use crate::crypto::keys::{PublicKeys, Signed, Statement};
use crate::types::limits::{MAX_BOOTSTRAP_ENDPOINTS, MAX_TAGS};
use crate::types::time::DAY;
use crate::wire::codec::{Digest, at_most, compute_digest, decode, encode};
use crate::{Broker, Error, Mailbox, Name, PublicKey, SecretKey, Time};

/// Options for creating an invitation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InviteOptions {
    /// The tags that each new member gets.
    pub tags: Vec<Name>,
    /// Makes each new member another device of the inviter's owner.
    pub same_owner: bool,
    /// How long the invitation is valid.
    pub lifetime: Duration,
    /// How many hosts may join with it.
    pub uses: u32,
    /// Assigns this member's name, owner and attributes to one host that has lost its key.
    pub replace: Option<String>,
}

impl Default for InviteOptions {
    fn default() -> Self {
        Self { tags: Vec::new(), same_owner: false, lifetime: DAY, uses: 1, replace: None }
    }
}

/// An invitation and its usage, as known to one host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Invitation {
    /// The public id.
    pub id: String,
    /// The admin that issued it.
    pub by: Name,
    /// The expiry time.
    pub expires: Time,
    /// How many hosts may join with it.
    pub uses: u32,
    /// The tags that each new member gets.
    pub tags: Vec<Name>,
    /// The role that it grants.
    #[serde(rename = "seat")]
    pub role: JoinRole,
    /// The members that have joined with it.
    pub used_by: Vec<Name>,
    /// Set if it is no longer usable.
    #[serde(rename = "closure")]
    pub end_reason: Option<InvitationEndReason>,
}

/// Why an invitation is no longer usable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum InvitationEndReason {
    /// The invitation or its issuer was revoked.
    Revoked,
    /// All of its uses are consumed.
    Spent,
    /// Its lifetime has passed.
    Expired,
}

/// The permissions that an admin grants to the holders of `key`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct InvitationClaims {
    pub key: PublicKey,
    pub by: Name,
    pub issued: Time,
    pub expires: Time,
    pub uses: u32,
    #[serde(deserialize_with = "at_most::<MAX_TAGS, _, _>")]
    pub tags: Vec<Name>,
    pub role: JoinRole,
}

/// The role that an invitation grants.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JoinRole {
    /// The first host of an owner whom the network does not know yet.
    NewOwner,
    /// Another device of this owner.
    DeviceOf(Name),
    /// Replaces the member `host`, as long as that member has `key`.
    #[serde(rename = "Vacated")]
    Replacement {
        /// The member to replace.
        host: Name,
        /// The member's key when the invitation was issued.
        key: PublicKey,
    },
    /// The name server of a cluster. The founder enrols it, with no token.
    NameServer,
}

impl Statement for InvitationClaims {
    const PURPOSE: &str = "invitation";
}

impl InvitationClaims {
    /// Returns the invitation's public id, which reveals no secret.
    pub fn format_id(&self) -> String {
        format!("{:.12}", self.key)
    }
}

/// The request that a joining host sends to a member.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum JoinRequest {
    NewMember(Box<Member>),
    /// The parts that it adds to the record of the member that it replaces.
    Reinstalled(Box<Signed<Rotation>>, Box<Signed<MemberEndpoints>>),
}

impl JoinRequest {
    pub fn name(&self) -> &Name {
        match self {
            Self::NewMember(record) => record.name(),
            Self::Reinstalled(rotation, _) => &rotation.body.name,
        }
    }

    pub fn keys(&self) -> PublicKeys {
        match self {
            Self::NewMember(record) => record.keys(),
            Self::Reinstalled(rotation, _) => rotation.body.keys,
        }
    }

    /// Returns the invitation if the applicant has proved possession of its key.
    pub fn get_verified_invitation(&self) -> Option<&Signed<InvitationClaims>> {
        self.invitation().filter(|claims| match self {
            Self::NewMember(record) => record.enrolment.is_signed_by(&claims.body.key),
            Self::Reinstalled(rotation, _) => rotation.is_signed_by(&claims.body.key),
        })
    }

    pub fn invitation(&self) -> Option<&Signed<InvitationClaims>> {
        match self {
            Self::NewMember(record) => record.invitation(),
            Self::Reinstalled(rotation, _) => rotation.body.invitation.as_deref(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Token {
    /// The digest of the founder's enrolment, which is the network's root of trust.
    pub network: Digest,
    pub claims: Signed<InvitationClaims>,
    pub secret: [u8; 16],
    /// The endpoints to try, in order.
    #[serde(deserialize_with = "at_most::<MAX_BOOTSTRAP_ENDPOINTS, _, _>")]
    pub endpoints: Vec<BootstrapEndpoint>,
}

/// An address at which a member accepts join requests.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum BootstrapEndpoint {
    Port { address: String, websocket: Option<String> },
    Broker { broker: Broker, host: Name, mailbox: Mailbox, keys: PublicKeys },
}

impl fmt::Display for BootstrapEndpoint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Port { address, .. } => address.fmt(f),
            Self::Broker { host, .. } => host.fmt(f),
        }
    }
}

const PREFIX: &str = "wayfare1-";

impl Token {
    pub fn derive_key(secret: &[u8; 16]) -> SecretKey {
        SecretKey::from_bytes(compute_digest("invitation key", secret))
    }

    /// Distinguishes a mistyped token from an invitation to another network.
    fn compute_checksum(&self) -> [u8; 2] {
        let [first, second, ..] = compute_digest("token", self);
        [first, second]
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let text = BASE32_NOPAD.encode(&encode(&(self, self.compute_checksum())));
        write!(f, "{PREFIX}{}", text.to_ascii_lowercase())
    }
}

impl FromStr for Token {
    type Err = Error;

    /// Ignores whitespace, a byte-order mark and letter case, which copying may introduce.
    fn from_str(text: &str) -> Result<Self, Error> {
        let mut text = text.to_ascii_lowercase();
        text.retain(|c| !c.is_whitespace() && c != '\u{feff}');
        let body = text.strip_prefix(PREFIX).ok_or(Error::BadToken)?.to_ascii_uppercase();
        let bytes = BASE32_NOPAD.decode(body.as_bytes()).map_err(|_| Error::BadToken)?;
        match decode::<(Self, [u8; 2])>(&bytes) {
            Some((token, checksum)) if token.compute_checksum() == checksum => Ok(token),
            _ => Err(Error::BadToken),
        }
    }
}
