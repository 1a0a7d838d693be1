use super::*;
use crate::members::fixture::{derive_key, parse_name};
use crate::{Launch, Time};

fn issue_credentials(owner: &str, code: &[u8]) -> Credentials {
    let (id, now) = ("alpha/1".parse().unwrap(), Time::from_millis(0));
    Credentials::issue(id, parse_name(owner), Launch::new(code), now, &derive_key("alpha"))
}

fn generate_random_bytes(size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    blake3::Hasher::new().finalize_xof().fill(&mut bytes);
    bytes
}

fn pack_image(source: &mut ChunkCache, bytes: &[u8], mode: &PackMode) -> ImagePayload {
    let image = Image { language: "any".into(), bytes: bytes.to_vec() };
    source.pack(
        image,
        blake3::hash(bytes).into(),
        &issue_credentials("ann", b""),
        &parse_name("beta"),
        mode,
    )
}

fn unpack_image(
    destination: &mut ChunkCache,
    payload: ImagePayload,
) -> Result<Vec<u8>, UnpackError> {
    destination
        .unpack(payload, &issue_credentials("ann", b""), &parse_name("alpha"), false)
        .map(|it| it.bytes)
}

/// Returns a destination that has received `bytes` from alpha, and a payload that only references
/// them.
fn create_warm_cache(bytes: &[u8]) -> (ChunkCache, ImagePayload) {
    let (mut source, mut destination) = (ChunkCache::default(), ChunkCache::default());
    assert!(
        unpack_image(&mut destination, pack_image(&mut source, bytes, &PackMode::Complete)).is_ok()
    );
    (destination, pack_image(&mut source, bytes, &PackMode::Estimate))
}

#[test]
fn only_previous_holders_may_reference_a_chunk() {
    let may_reference = |owner, code: &[u8], from, is_owners_host| {
        let (mut destination, payload) = create_warm_cache(&generate_random_bytes(10_000));
        destination
            .unpack(payload, &issue_credentials(owner, code), &parse_name(from), is_owners_host)
            .is_ok()
    };
    assert!(may_reference("ann", b"other", "alpha", false), "the host that sent it");
    assert!(may_reference("ann", b"", "gamma", false), "the program that carried it");
    assert!(may_reference("ann", b"other", "gamma", true), "its owner's host");
    assert!(!may_reference("ann", b"other", "gamma", false));
    assert!(!may_reference("bob", b"", "alpha", true));
}

#[test]
fn a_wrong_chunk_is_detected_and_all_are_requested() {
    let (mut destination, mut payload) = create_warm_cache(&generate_random_bytes(10_000));
    let chunks = &mut payload.chunked.as_mut().unwrap().chunks;
    chunks.swap(0, 1);
    let count = chunks.len();
    let unpacked = unpack_image(&mut destination, payload);
    assert!(
        matches!(unpacked, Err(UnpackError::Incomplete(missing)) if missing.chunks.len() == count)
    );
}

#[test]
fn a_small_payload_cannot_unpack_beyond_the_limit() {
    let (mut destination, payload) = create_warm_cache(&[0; 20_000]);
    let named = payload.chunked.as_ref().unwrap().chunks[0];
    for chunk in [named, Chunk::Inline { size: u16::MAX }] {
        let mut payload = payload.clone();
        payload.chunked.as_mut().unwrap().chunks = vec![chunk; MAX_CHUNKS];
        assert!(matches!(unpack_image(&mut destination, payload), Err(UnpackError::Damaged)));
    }
}

#[test]
fn the_unchunked_tail_is_sent_once() {
    let bytes = vec![7; MAX_CHUNKED_BYTES + 1000];
    let (mut source, mut destination) = (ChunkCache::default(), ChunkCache::default());
    let first = pack_image(&mut source, &bytes, &PackMode::Estimate);
    assert!(first.tail.is_none());
    let Err(UnpackError::Incomplete(missing)) = unpack_image(&mut destination, first) else {
        panic!("it is whole")
    };
    let second = pack_image(&mut source, &bytes, &PackMode::Missing(missing));
    assert!(unpack_image(&mut destination, second).is_ok_and(|it| it == bytes));
}
