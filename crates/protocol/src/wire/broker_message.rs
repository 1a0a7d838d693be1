//! Messages that hosts send through brokers.
//!
//! All broker messages between members are encrypted under a shared secret, so a broker cannot see
//! who belongs to a network or who writes to whom. This layer does not authenticate the sender. Its
//! payload is sealed or signed, exactly as for a relay.

use chacha20::ChaCha20Rng;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::crypto::keys::{Capsule, Cipher, SealingKey, Signed, Statement};
use crate::crypto::sealed_packet::SealedPacket;
use crate::members::AdminRecord;
use crate::types::limits::{MAX_ITEMS, MAX_MEMBERS};
use crate::wire::codec::{Digest, at_most, compute_digest};
use crate::wire::naming::NameEntry;
use crate::wire::{self, KillRequest};
use crate::{AgentId, Member, Name, OpaqueId, PublicKey, SecretKey};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum BrokerMessage {
    /// An encrypted [`BrokerPayload`] and, separately, the body of its sealed packet, which is
    /// already encrypted.
    Encrypted(#[serde(with = "serde_bytes")] Vec<u8>, #[serde(with = "serde_bytes")] Vec<u8>),
    /// Between a joining host and a member, which share no secret yet. The key is the signer's.
    Handshake(PublicKey, Box<Signed<Sealed>>),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum BrokerPayload {
    /// Includes the sender's member record, in case the packet arrives before that record.
    SealedPacket(Box<Member>, Box<SealedPacket>),
    Members(#[serde(deserialize_with = "at_most::<MAX_MEMBERS, _, _>")] Vec<Member>),
    Kills(#[serde(deserialize_with = "at_most::<MAX_ITEMS, _, _>")] Vec<Signed<KillRequest>>),
    /// Digests of a host's members and kill requests, for e-mail, which has no handshake and no
    /// key-value store.
    StateDigest {
        from: Box<Member>,
        members: Digest,
        kills: Digest,
    },
    Locate {
        agent: AgentId,
        requester: Name,
    },
    Name(Box<Signed<NameEntry>>),
    /// The secret of a cluster's name server, for an admin.
    Key {
        admin: Name,
        /// The key that the admin had when this was sealed for it.
        holder: PublicKey,
        secret: Sealed,
    },
    AdminRecords(#[serde(deserialize_with = "at_most::<MAX_ITEMS, _, _>")] Vec<AdminRecord>),
}

/// A value that only one host can decrypt. It does not authenticate the sender.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Sealed {
    capsule: Capsule,
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
}

impl Statement for Sealed {
    const PURPOSE: &str = "greeting";
}

impl Sealed {
    pub fn new(value: &impl Serialize, to: &SealingKey, rng: &mut ChaCha20Rng) -> Option<Self> {
        let (capsule, cipher) = to.encapsulate(rng)?;
        Some(Self { capsule, bytes: cipher.seal(0, b"sealed post", &wire::encode(value)) })
    }

    pub fn open<T: DeserializeOwned>(&self, keys: &[SecretKey]) -> Option<T> {
        let mut ciphers = keys.iter().rev().filter_map(|key| key.decapsulate(&self.capsule));
        let bytes = ciphers.find_map(|cipher| cipher.open(0, b"sealed post", &self.bytes))?;
        wire::decode(&bytes).ok()
    }
}

/// Encrypts under a shared secret, with no counter to keep: each text has a key of its own.
#[derive(Clone)]
pub struct NetworkCipher(Digest);

impl NetworkCipher {
    pub(crate) fn new(secret: Digest) -> Self {
        Self(secret)
    }

    /// Returns an id for `value` that only holders of the secret can derive.
    pub fn derive_id(&self, value: &impl Serialize) -> OpaqueId {
        OpaqueId::derive("cloak", &(self.0, value))
    }

    /// Encrypts `bytes` deterministically and appends the salt.
    pub fn encrypt(&self, bytes: &[u8]) -> Vec<u8> {
        let salt: Digest = blake3::keyed_hash(&self.0, bytes).into();
        let mut ciphertext = self.derive_cipher(&salt).seal(0, &[], bytes);
        ciphertext.extend(salt);
        ciphertext
    }

    /// Returns the plaintext, or `None` if `ciphertext` was altered or encrypted under another
    /// secret.
    pub fn decrypt(&self, ciphertext: &[u8]) -> Option<Vec<u8>> {
        let (sealed, salt) = ciphertext.split_last_chunk()?;
        self.derive_cipher(salt).open(0, &[], sealed)
    }

    fn derive_cipher(&self, salt: &Digest) -> Cipher {
        Cipher::new(compute_digest("cloak key", &(self.0, salt)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_network_cipher_decrypts_only_its_own_unaltered_ciphertext() {
        let (ours, theirs) = (NetworkCipher::new([1; 32]), NetworkCipher::new([2; 32]));
        let ciphertext = ours.encrypt(b"needle");
        assert_eq!(ours.decrypt(&ciphertext).unwrap(), b"needle");
        assert_eq!(theirs.decrypt(&ciphertext), None);
        for index in 0..ciphertext.len() {
            let mut altered = ciphertext.clone();
            altered[index] ^= 1;
            assert_eq!(ours.decrypt(&altered).or(ours.decrypt(&ciphertext[..index])), None);
        }
    }
}
