//! A small network for the tests of forged records and credentials.

use super::{Directory, Enrolment, InvitationClaims, JoinRole, Member, MemberEndpoints};
use crate::crypto::keys::{Signed, Statement};
use crate::{Name, SecretKey, Time};

pub(crate) fn parse_name(text: &str) -> Name {
    text.parse().unwrap()
}

pub(crate) fn derive_key(host: &str) -> SecretKey {
    SecretKey::from_bytes(blake3::hash(host.as_bytes()).into())
}

/// Returns a single-use invitation whose key is `derive_key(secret)`.
pub(crate) fn create_invitation(
    secret: &str,
    role: JoinRole,
    by: &str,
) -> Box<Signed<InvitationClaims>> {
    let (issued, expires, tags) = (Time::from_millis(0), Time::from_millis(1), Vec::new());
    let claims = InvitationClaims {
        key: derive_key(secret).public_key(),
        by: parse_name(by),
        issued,
        expires,
        uses: 1,
        tags,
        role,
    };
    Box::new(claims.sign(&derive_key(by)))
}

/// Returns the record that `host` signs with `derive_key(secret)`.
pub(crate) fn create_applicant(
    host: &str,
    owner: &str,
    secret: &str,
    invitation: Option<Box<Signed<InvitationClaims>>>,
) -> Member {
    let (keys, enrolled_at) = (derive_key(host).derive_public_keys(), Time::from_millis(0));
    let enrolment = Enrolment {
        name: parse_name(host),
        owner: parse_name(owner),
        keys,
        enrolled_at,
        invitation,
    };
    Member::enrol(
        enrolment,
        MemberEndpoints::new(parse_name(host), None).sign(&derive_key(host)),
        &derive_key(secret),
    )
}

pub(crate) fn create_enrolled_member(host: &str, owner: &str, by: &str) -> Member {
    if host == by {
        return create_applicant(host, owner, host, None);
    }
    let role = if owner == by { JoinRole::DeviceOf(parse_name(owner)) } else { JoinRole::NewOwner };
    let secret = format!("for {host}");
    create_applicant(host, owner, &secret, Some(create_invitation(&secret, role, by)))
}

/// Alpha, the founder, with beta, gamma and delta. Each is its own owner.
pub(crate) fn create_directory() -> Directory {
    let mut directory = Directory::new();
    directory.reset_to_founder(create_enrolled_member("alpha", "alpha", "alpha"));
    directory.merge_records(
        ["beta", "gamma", "delta"].map(|host| create_enrolled_member(host, host, "alpha")).into(),
    );
    directory
}
