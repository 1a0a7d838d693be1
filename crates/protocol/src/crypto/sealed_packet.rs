//! End-to-end encryption of packets that pass through relays and brokers.
//!
//! The sender creates and signs one HPKE capsule per destination. Every sealed packet repeats that
//! *session*, so each can be decrypted independently, in any order and days later. Only the first
//! needs public-key operations at either end: the session's cipher authenticates the rest.

use std::collections::BTreeMap;

use chacha20::ChaCha20Rng;
use serde::{Deserialize, Serialize};

use crate::crypto::keys::{Capsule, Cipher, PublicKeys, Signed, Statement};
use crate::members::Directory;
use crate::wire::{self, Packet};
use crate::{Member, Name, PublicKey, SecretKey};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Session {
    pub from: Name,
    pub to: Name,
    /// Which of the destination's keys the capsule is for.
    key: PublicKey,
    capsule: Capsule,
}

impl Statement for Session {
    const PURPOSE: &str = "session";
}

/// Identifies a packet's subject without revealing it.
pub(crate) type DedupKey = [u8; 16];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SealedPacket {
    pub session: Signed<Session>,
    /// A relay stores the newest packet for each key. A packet without a key is forwarded or
    /// dropped.
    pub dedup_key: Option<DedupKey>,
    counter: u64,
    #[serde(with = "serde_bytes")]
    pub sealed: Vec<u8>,
}

struct SessionCipher {
    session: Signed<Session>,
    cipher: Cipher,
    counter: u64,
}

/// The newest session in each direction with each host. A restart begins new ones.
#[derive(Default)]
pub(crate) struct Sessions {
    outgoing: BTreeMap<Name, SessionCipher>,
    incoming: BTreeMap<Name, SessionCipher>,
}

impl Sessions {
    pub fn seal_packet(
        &mut self,
        packet: &Packet,
        dedup_key: Option<DedupKey>,
        (from, key): (&Name, &SecretKey),
        to: &Member,
        rng: &mut ChaCha20Rng,
    ) -> Option<SealedPacket> {
        let PublicKeys { signing, sealing } = to.keys();
        let to = to.name();
        if self.outgoing.get(to).is_none_or(|channel| channel.session.body.key != signing) {
            let (capsule, cipher) = sealing.encapsulate(rng)?;
            let session = Session { from: from.clone(), to: to.clone(), key: signing, capsule };
            let channel = SessionCipher { session: session.sign(key), cipher, counter: 0 };
            self.outgoing.insert(to.clone(), channel);
        }
        let channel = self.outgoing.get_mut(to)?;
        channel.counter += 1;
        let sealed = channel.cipher.seal(channel.counter, &[], &wire::encode(packet));
        Some(SealedPacket {
            session: channel.session.clone(),
            dedup_key,
            counter: channel.counter,
            sealed,
        })
    }

    /// Returns the plaintext of `sealed_packet`, if it is encrypted for one of `keys` and its
    /// sender is authentic.
    pub fn open_packet(
        &mut self,
        sealed_packet: &SealedPacket,
        keys: &[SecretKey],
        directory: &mut Directory,
    ) -> Option<Vec<u8>> {
        let Session { from, key, capsule, .. } = &sealed_packet.session.body;
        directory.get_active_member(from)?;
        if self.incoming.get(from).is_none_or(|channel| channel.session != sealed_packet.session) {
            if !directory.is_signed_by(from, &sealed_packet.session) {
                return None;
            }
            let cipher =
                keys.iter().find(|own_key| own_key.public_key() == *key)?.decapsulate(capsule)?;
            let channel =
                SessionCipher { session: sealed_packet.session.clone(), cipher, counter: 0 };
            self.incoming.insert(from.clone(), channel);
        }
        self.incoming.get(from)?.cipher.open(sealed_packet.counter, &[], &sealed_packet.sealed)
    }
}
