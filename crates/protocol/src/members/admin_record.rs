//! Admin-signed records that are not about one member. They replicate like member records.

use serde::{Deserialize, Serialize};

use super::{Directory, InvitationClaims};
use crate::crypto::keys::{Signed, Statement};
use crate::types::limits::RETENTION;
use crate::{Name, PublicKey, Time};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum AdminRecord {
    /// The token also contains these claims. They replicate so that any admin can list and revoke
    /// the invitation.
    Invitation(Signed<InvitationClaims>),
    InvitationRevocation(Signed<InvitationRevocation>),
    NameServerAssignment(Signed<NameServerAssignment>),
}

/// Revokes an invitation.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct InvitationRevocation {
    pub invitation: PublicKey,
    pub expires: Time,
    pub by: Name,
}

/// Makes a member the name server. The highest term counts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct NameServerAssignment {
    pub term: u64,
    pub host: Name,
    /// The previous name server, whose table `host` needs before it serves. `None` if that one was
    /// abandoned.
    pub predecessor: Option<Name>,
    pub by: Name,
}

impl Statement for InvitationRevocation {
    const PURPOSE: &str = "withdrawal";
}

impl Statement for NameServerAssignment {
    const PURPOSE: &str = "appointment";
}

/// Records with equal keys are interchangeable. Assignments sort last, by term.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum AdminRecordKey {
    Invitation(PublicKey),
    InvitationRevocation(PublicKey),
    NameServerAssignment(u64, Name),
}

impl AdminRecord {
    pub fn get_key(&self) -> AdminRecordKey {
        match self {
            Self::Invitation(it) => AdminRecordKey::Invitation(it.body.key),
            Self::InvitationRevocation(it) => {
                AdminRecordKey::InvitationRevocation(it.body.invitation)
            }
            Self::NameServerAssignment(it) => {
                AdminRecordKey::NameServerAssignment(it.body.term, it.body.by.clone())
            }
        }
    }

    pub fn get_signer(&self) -> &Name {
        match self {
            Self::Invitation(it) => &it.body.by,
            Self::InvitationRevocation(it) => &it.body.by,
            Self::NameServerAssignment(it) => &it.body.by,
        }
    }

    /// An invitation is retained long after it expires, in case a member's clock is behind.
    pub fn is_stale(&self, now: Time) -> bool {
        match self {
            Self::Invitation(it) => it.body.expires + RETENTION <= now,
            Self::InvitationRevocation(it) => it.body.expires + RETENTION <= now,
            Self::NameServerAssignment(_) => false,
        }
    }
}

impl Directory {
    /// Stores `record` if it is new and signed by an admin. Returns whether it was stored.
    pub fn insert_admin_record(&mut self, record: &AdminRecord) -> bool {
        let key = record.get_key();
        let is_new = !self.admin_records.contains_key(&key)
            && match record {
                AdminRecord::Invitation(it) => self.is_signed_by_admin(&it.body.by, it),
                AdminRecord::InvitationRevocation(it) => self.is_signed_by_admin(&it.body.by, it),
                AdminRecord::NameServerAssignment(it) => self.is_signed_by_admin(&it.body.by, it),
            };
        if is_new {
            self.admin_records.insert(key, record.clone());
        }
        is_new
    }

    /// A revoked admin's records are kept so that hosts converge. Readers check that the signer is
    /// still an admin.
    fn is_signed_by_admin<T: Statement>(&mut self, signer: &Name, statement: &Signed<T>) -> bool {
        self.members.get(signer).is_some_and(|member| member.attributes.body.admin)
            && self.is_signed_by(signer, statement)
    }

    pub fn iter_invitations(&self) -> impl Iterator<Item = &InvitationClaims> {
        self.admin_records.values().map_while(|record| match record {
            AdminRecord::Invitation(claims) => Some(&claims.body),
            _ => None,
        })
    }

    pub fn is_invitation_revoked(&self, claims: &InvitationClaims) -> bool {
        self.admin_records.contains_key(&AdminRecordKey::InvitationRevocation(claims.key))
    }

    /// Returns all name server assignments, newest first.
    pub fn iter_assignments(&self) -> impl Iterator<Item = &NameServerAssignment> {
        self.admin_records.values().rev().map_while(|record| match record {
            AdminRecord::NameServerAssignment(assignment) => Some(&assignment.body),
            _ => None,
        })
    }

    /// Returns the effective assignment. If there is none, the founder is the name server.
    pub fn find_current_assignment(&self) -> Option<&NameServerAssignment> {
        self.iter_assignments()
            .find(|it| self.is_admin(&it.by) && self.get_active_member(&it.host).is_some())
    }
}
