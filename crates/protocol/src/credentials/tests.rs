//! Tests of credentials that a malicious host has tampered with.

use super::*;
use crate::members::fixture::{create_directory, derive_key, parse_name};
use crate::wire::codec::encode;

fn parse_id(text: &str) -> AgentId {
    text.parse().unwrap()
}

fn issue_credentials(owner: &str, signer: &str) -> Credentials {
    Credentials::issue(
        parse_id("alpha/1"),
        parse_name(owner),
        Launch::new(b""),
        Time::from_millis(0),
        &derive_key(signer),
    )
}

fn add_hop(credentials: &Credentials, by: &str, to: &str) -> Credentials {
    credentials.with_hop(&parse_name(by), &parse_name(to), &derive_key(by)).unwrap()
}

/// Returns credentials with the route alpha, beta, gamma, delta.
fn create_multi_hop_credentials() -> Credentials {
    let at_beta = add_hop(&issue_credentials("alpha", "alpha"), "alpha", "beta");
    add_hop(&add_hop(&at_beta, "beta", "gamma"), "gamma", "delta")
}

fn verify_credentials(credentials: &Credentials, bearer: &str) -> Result<(), CredentialError> {
    credentials.verify(&parse_name(bearer), &mut create_directory())
}

fn verify_tampered(change: impl FnOnce(&mut Credentials)) -> Result<(), CredentialError> {
    let mut credentials = create_multi_hop_credentials();
    change(&mut credentials);
    verify_credentials(&credentials, "delta")
}

#[test]
fn valid_credentials_verify_and_stop_growing() {
    let mut credentials = create_multi_hop_credentials();
    let size = encode(&credentials).len();
    for _ in 0..50 {
        credentials = add_hop(&add_hop(&credentials, "delta", "beta"), "beta", "delta");
    }
    assert_eq!(verify_credentials(&credentials, "delta"), Ok(()));
    assert_eq!(encode(&credentials).len(), size);
}

#[test]
fn only_the_owners_host_can_issue_or_change_a_launch_certificate() {
    let not_alphas = Err(CredentialError::NotSignedByOwner(parse_name("alpha")));
    assert_eq!(verify_credentials(&issue_credentials("alpha", "beta"), "alpha"), not_alphas);
    assert_eq!(
        verify_credentials(&issue_credentials("beta", "alpha"), "alpha"),
        Err(CredentialError::NotSignedByOwner(parse_name("beta")))
    );
    assert_eq!(verify_tampered(|it| it.launch_certificate.body.expires = None), not_alphas);
    assert_eq!(
        verify_tampered(|it| it.launch_certificate.body.grants.push("read:/".into())),
        not_alphas
    );
    assert_eq!(verify_tampered(|it| it.children_left += 1), Err(CredentialError::BudgetExceeded));
    assert_eq!(verify_tampered(|it| it.hops = 0), Err(CredentialError::BudgetExceeded));
}

#[test]
fn a_host_can_hide_neither_itself_nor_one_before_it() {
    assert_eq!(verify_tampered(|it| drop(it.route.remove(1))), Err(CredentialError::ForgedRoute));
    assert_eq!(verify_tampered(|it| it.route.swap(0, 1)), Err(CredentialError::ForgedRoute));
    assert_eq!(
        verify_tampered(|it| drop(it.route.pop())),
        Err(CredentialError::NeverSentTo(parse_name("delta")))
    );
    let self_signed = add_hop(&issue_credentials("alpha", "alpha"), "delta", "delta");
    assert_eq!(verify_credentials(&self_signed, "delta"), Err(CredentialError::ForgedRoute));
}

#[test]
fn a_host_can_present_only_credentials_of_agents_that_it_has_run() {
    let child = create_multi_hop_credentials()
        .for_child(parse_id("delta/1"), None, &derive_key("delta"))
        .unwrap();
    assert_eq!(verify_credentials(&child, "delta"), Ok(()));
    assert_eq!(
        verify_credentials(&child, "beta"),
        Err(CredentialError::NeverSentTo(parse_name("beta")))
    );
    assert_eq!(
        verify_credentials(&add_hop(&child, "beta", "gamma"), "gamma"),
        Err(CredentialError::ForgedRoute)
    );
    assert_eq!(verify_credentials(&add_hop(&child, "delta", "beta"), "beta"), Ok(()));

    let root = issue_credentials("alpha", "alpha");
    for (id, signer) in [(parse_id("alpha/2"), "beta"), (parse_id("beta/2"), "beta")] {
        let forged = root.for_child(id, None, &derive_key(signer)).unwrap();
        assert_eq!(
            verify_credentials(&forged, "beta"),
            Err(CredentialError::ForgedSpawnCertificate)
        );
    }
}
