//! Tests that the name-based formats of release 0.1.0 for agents and jobs are still read and
//! written identically.

use wayfare_control::Approval;
use wayfare_engine::agent::AgentReply;
use wayfare_engine::{Answer, Failure, Reply, Request};
use wayfare_format_check::{Sample, Schema, check_samples};

use super::journal::{Entry, Fingerprint, Mark, SavedAgent, decode_entries};
use super::suspend::SuspendedState;
use crate::home::Config;
use crate::runtime::job::Job;
use crate::store::Store;

#[test]
fn released_names_are_kept() {
    Schema::default()
        .with_root::<Request>("request")
        .with_root::<Answer>("answer")
        .with_root::<Entry>("journal-entry")
        .with_root::<SavedAgent>("saved-agent")
        .with_root::<SuspendedState>("sleeping-agent")
        .with_root::<Failure>("failure")
        .with_root::<Job>("job")
        .with_root::<Approval>("approval")
        .with_root::<Config>("config")
        .assert_compatible_with("tests/samples/0.1.0/store.schema");
}

/// A journal holds the hash of each request, so even a new field must not change these bytes.
#[test]
fn released_requests_keep_their_bytes_and_fingerprints() {
    let samples = check_samples::<(Request, Fingerprint)>("tests/samples/0.1.0/request.jsonl");
    for Sample { bytes, value } in samples {
        let (request, fingerprint) = &value;
        assert_eq!(crate::util::encode(&value), bytes, "{request:?}");
        assert_eq!(Fingerprint::from_request(request), *fingerprint, "{request:?}");
    }
}

#[test]
fn released_records_lose_nothing() {
    check_samples::<Answer>("tests/samples/0.1.0/answer.jsonl");
    check_samples::<Entry>("tests/samples/0.1.0/journal-entry.jsonl");
    check_samples::<SavedAgent>("tests/samples/0.1.0/saved-agent.jsonl");
    check_samples::<SuspendedState>("tests/samples/0.1.0/sleeping-agent.jsonl");
    check_samples::<Failure>("tests/samples/0.1.0/failure.jsonl");
    check_samples::<Job>("tests/samples/0.1.0/job.jsonl");
    check_samples::<Approval>("tests/samples/0.1.0/approval.jsonl");
}

/// The sample is the store of a host that was killed after this agent had got one message:
/// `puts hello; agent_receive code text; agent_sleep 3600`.
#[test]
fn the_sample_of_format_1_opens() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("store.db");
    std::fs::write(&path, include_bytes!("../../tests/samples/store-1.db")).unwrap();
    let store = Store::open(&path).unwrap();
    assert!(!store.read_records().unwrap().is_empty());
    let id = "alpha/1".parse().unwrap();
    let log = store.read_log(&id, &id, 0).unwrap();
    assert_eq!(log.iter().map(|chunk| &chunk.bytes[..]).collect::<Vec<_>>(), [b"hello\n"]);

    let parts = store.read_state(&id).unwrap();
    let saved: SavedAgent = rmp_serde::from_slice(&parts[0]).unwrap();
    assert_eq!(
        (saved.language.as_str(), saved.environment.working_directory.to_str()),
        ("tcl", Some("/"))
    );
    let journal: Vec<_> = decode_entries(&parts[1..]).map(std::result::Result::unwrap).collect();
    let [.., Entry::Answered { answer, .. }, Entry::Marked { mark: Mark::Until(_), .. }] =
        &journal[..]
    else {
        panic!("{journal:?}");
    };
    assert!(
        matches!(answer, Ok(Reply::Agent(AgentReply::Message(message))) if message.text == "wake up")
    );
}
