//! Signing and sealing.
//!
//! A host has one secret. It is the seed of an Ed25519 key, which signs statements and proves the
//! host on a link, and an X25519 key for HPKE is derived from it, so that others can seal things
//! that only this host opens.

use std::fmt;

use chacha20::ChaCha20Rng;
use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{ChaCha20Poly1305, KeyInit};
use ed25519_dalek::{Signer, SigningKey, VerifyingKey};
use hpke::aead::ExportOnlyAead;
use hpke::kdf::HkdfSha256;
use hpke::kem::X25519HkdfSha256 as Kem;
use hpke::{Deserializable, Kem as _, OpModeR, OpModeS, Serializable};
use serde::{Deserialize, Serialize};

use crate::wire::codec::{Digest, compute_digest};

type SealingPair = (<Kem as hpke::Kem>::PrivateKey, <Kem as hpke::Kem>::PublicKey);

/// A host's secret.
#[derive(Clone)]
pub struct SecretKey(SigningKey);

impl SecretKey {
    /// Creates the key from its Ed25519 seed.
    pub fn from_bytes(seed: [u8; 32]) -> Self {
        Self(SigningKey::from_bytes(&seed))
    }

    /// Returns the seed.
    pub fn to_bytes(&self) -> [u8; 32] {
        self.0.to_bytes()
    }

    /// Returns the public signing key.
    pub fn public_key(&self) -> PublicKey {
        PublicKey(self.0.verifying_key().to_bytes())
    }

    /// Returns the Ed25519 signature of `message`.
    pub fn sign(&self, message: &[u8]) -> [u8; 64] {
        self.0.sign(message).to_bytes()
    }

    pub(crate) fn derive_public_keys(&self) -> PublicKeys {
        PublicKeys {
            signing: self.public_key(),
            sealing: SealingKey(self.derive_sealing_pair().1.to_bytes().into()),
        }
    }

    /// Returns a hash of `purpose` and `value`, keyed with this secret.
    pub(crate) fn derive_secret(&self, purpose: &str, value: &impl Serialize) -> Digest {
        blake3::keyed_hash(self.0.as_bytes(), &compute_digest(purpose, value)).into()
    }

    fn derive_sealing_pair(&self) -> SealingPair {
        Kem::derive_keypair(&self.derive_secret("sealing key", &()))
    }

    /// Returns the cipher that [`SealingKey::encapsulate`] returned to the sender. If `capsule` was
    /// made for another host, the cipher decrypts nothing.
    pub(crate) fn decapsulate(&self, capsule: &Capsule) -> Option<Cipher> {
        let capsule = <Kem as hpke::Kem>::EncappedKey::from_bytes(&capsule.0).ok()?;
        let context = hpke::setup_receiver::<ExportOnlyAead, HkdfSha256, Kem>(
            &OpModeR::Base,
            &self.derive_sealing_pair().0,
            &capsule,
            HPKE_INFO,
        );
        let mut key = [0; 32];
        context.ok()?.export(&[], &mut key).ok()?;
        Some(Cipher::new(key))
    }
}

impl fmt::Debug for SecretKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "SecretKey for {}", self.public_key())
    }
}

/// The public key that identifies a host.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PublicKey(#[serde(with = "serde_bytes")] [u8; 32]);

impl PublicKey {
    /// Creates the key from its Ed25519 encoding.
    pub const fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }

    /// Returns the Ed25519 encoding.
    pub const fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    pub(crate) fn verify_signature(&self, digest: &Digest, signature: &Signature) -> bool {
        let signature = ed25519_dalek::Signature::from_bytes(&signature.0);
        VerifyingKey::from_bytes(&self.0)
            .is_ok_and(|key| key.verify_strict(digest, &signature).is_ok())
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&data_encoding::HEXLOWER.encode(&self.0))
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self:.8}")
    }
}

/// The public keys derived from one secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PublicKeys {
    pub signing: PublicKey,
    pub sealing: SealingKey,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Signature(#[serde(with = "serde_bytes")] [u8; 64]);

impl Signature {
    pub fn new(key: &SecretKey, digest: &Digest) -> Self {
        Self(key.sign(digest))
    }
}

impl fmt::Debug for Signature {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("signature")
    }
}

/// A value that a host can sign. `PURPOSE` provides domain separation between types.
pub(crate) trait Statement: Serialize + Sized {
    const PURPOSE: &str;

    fn sign(self, key: &SecretKey) -> Signed<Self> {
        Signed { signature: Signature::new(key, &compute_digest(Self::PURPOSE, &self)), body: self }
    }
}

/// A statement and a signature, which may or may not have been checked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Signed<T> {
    pub body: T,
    pub signature: Signature,
}

impl<T: Statement> Signed<T> {
    pub fn compute_digest(&self) -> Digest {
        compute_digest(T::PURPOSE, &self.body)
    }

    pub fn is_signed_by(&self, key: &PublicKey) -> bool {
        key.verify_signature(&self.compute_digest(), &self.signature)
    }
}

const HPKE_INFO: &[u8] = b"wayfare sealing";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SealingKey(#[serde(with = "serde_bytes")] [u8; 32]);

/// The encapsulated key from which the recipient derives a [`Cipher`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Capsule(#[serde(with = "serde_bytes")] [u8; 32]);

impl SealingKey {
    /// Creates a new cipher shared with this key's owner. It does not authenticate the sender.
    pub fn encapsulate(&self, random: &mut ChaCha20Rng) -> Option<(Capsule, Cipher)> {
        let key = <Kem as hpke::Kem>::PublicKey::from_bytes(&self.0).ok()?;
        let (capsule, context) = hpke::setup_sender_with_rng::<ExportOnlyAead, HkdfSha256, Kem>(
            &OpModeS::Base,
            &key,
            HPKE_INFO,
            random,
        )
        .ok()?;
        let mut key = [0; 32];
        context.export(&[], &mut key).ok()?;
        Some((Capsule(capsule.to_bytes().into()), Cipher::new(key)))
    }
}

/// A key exported from HPKE. HPKE's own cipher must decrypt in order, but sealed packets arrive in
/// any order.
pub(crate) struct Cipher(ChaCha20Poly1305);

impl Cipher {
    pub fn new(key: [u8; 32]) -> Self {
        Self(ChaCha20Poly1305::new(&key.into()))
    }

    /// No `count` may be used twice with one cipher.
    pub fn seal(&self, count: u64, aad: &[u8], msg: &[u8]) -> Vec<u8> {
        let sealed = self.0.encrypt(&build_nonce(count).into(), Payload { msg, aad });
        sealed.expect("frames are far smaller than the cipher's limit")
    }

    pub fn open(&self, count: u64, aad: &[u8], msg: &[u8]) -> Option<Vec<u8>> {
        self.0.decrypt(&build_nonce(count).into(), Payload { msg, aad }).ok()
    }
}

fn build_nonce(count: u64) -> [u8; 12] {
    let mut nonce = [0; 12];
    nonce[..8].copy_from_slice(&count.to_le_bytes());
    nonce
}
