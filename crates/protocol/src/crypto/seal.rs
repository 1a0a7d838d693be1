//! Results that an agent carries but only its home can read.
//!
//! Each entry is sealed for the home and signed by the host that added it, together with a digest
//! of the entry before. Altering one, or dropping one from the middle, breaks the next signature.
//! A host can still cut off the end of the chain: nothing that travels with the agent can show that.

use chacha20::ChaCha20Rng;
use serde::{Deserialize, Serialize};

use crate::crypto::keys::{Capsule, Signed, Statement};
use crate::members::Directory;
use crate::wire::codec::{Digest, compute_digest, encode};
use crate::{AgentId, Error, Member, Name, SecretKey};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Entry {
    host: Name,
    previous: Digest,
    capsule: Capsule,
    #[serde(with = "serde_bytes")]
    pub sealed: Vec<u8>,
}

impl Statement for Entry {
    const PURPOSE: &str = "seal";
}

pub(crate) type Seal = Signed<Entry>;

fn compute_initial_digest(agent: &AgentId) -> Digest {
    compute_digest("first seal", agent)
}

/// Binds the ciphertext to its host and chain position, so that another host cannot sign it as its
/// own.
fn encode_associated_data(host: &Name, previous: &Digest) -> Vec<u8> {
    encode(&(host, previous))
}

/// Returns the entry that `host` appends after `last`, or `None` if the home's key is unusable.
pub(crate) fn append_seal(
    agent: &AgentId,
    last: Option<&Seal>,
    text: &str,
    home: &Member,
    (host, key): (&Name, &SecretKey),
    rng: &mut ChaCha20Rng,
) -> Option<Seal> {
    let previous = last.map_or_else(|| compute_initial_digest(agent), Signed::compute_digest);
    let (capsule, cipher) = home.keys().sealing.encapsulate(rng)?;
    let sealed = cipher.seal(0, &encode_associated_data(host, &previous), text.as_bytes());
    Some(Entry { host: host.clone(), previous, capsule, sealed }.sign(key))
}

/// Checks a chain with the home's keys, and returns each host with what it added.
pub(crate) fn open_chain(
    agent: &AgentId,
    chain: &[Seal],
    keys: &[SecretKey],
    directory: &Directory,
) -> Result<Vec<(Name, String)>, Error> {
    let mut previous = compute_initial_digest(agent);
    let open_next = |seal: &Seal| {
        let Entry { host, capsule, sealed, .. } = &seal.body;
        let expected = std::mem::replace(&mut previous, seal.compute_digest());
        let signer = directory.members.get(host)?;
        if seal.body.previous != expected || !signer.verify_signature(&previous, &seal.signature) {
            return None;
        }
        let context = encode_associated_data(host, &expected);
        let open = |key: &SecretKey| key.decapsulate(capsule)?.open(0, &context, sealed);
        Some((host.clone(), String::from_utf8(keys.iter().rev().find_map(open)?).ok()?))
    };
    let entries = chain.iter().map(open_next).enumerate();
    entries.map(|(index, entry)| entry.ok_or(Error::BrokenSeal(index + 1))).collect()
}

#[cfg(test)]
mod tests {
    use chacha20::rand_core::SeedableRng;

    use super::*;
    use crate::members::fixture::{create_directory, derive_key, parse_name};

    fn create_agent_id() -> AgentId {
        "alpha/1".parse().unwrap()
    }

    /// Each host adds its own name.
    fn create_chain(hosts: &[&str]) -> Vec<Seal> {
        let (home, mut chain) = (&create_directory().members[&parse_name("alpha")], Vec::new());
        let mut rng = ChaCha20Rng::from_seed([0; 32]);
        for host in hosts {
            let signer = (&parse_name(host), &derive_key(host));
            chain.push(
                append_seal(&create_agent_id(), chain.last(), host, home, signer, &mut rng)
                    .unwrap(),
            );
        }
        chain
    }

    fn read_chain(chain: &[Seal], reader: &str) -> Result<Vec<String>, Error> {
        let entries =
            open_chain(&create_agent_id(), chain, &[derive_key(reader)], &create_directory())?;
        Ok(entries.into_iter().map(|(_, text)| text).collect())
    }

    #[test]
    fn only_the_home_reads_a_chain() {
        let chain = create_chain(&["beta", "gamma"]);
        assert_eq!(read_chain(&chain, "alpha").unwrap(), ["beta", "gamma"]);
        assert_eq!(read_chain(&chain, "beta"), Err(Error::BrokenSeal(1)));
    }

    #[test]
    fn altering_dropping_or_claiming_an_entry_is_detected() {
        let whole = create_chain(&["beta", "gamma", "delta"]);
        let tampered = |change: fn(&mut Vec<Seal>)| {
            let mut chain = whole.clone();
            change(&mut chain);
            read_chain(&chain, "alpha")
        };
        assert_eq!(tampered(|chain| chain[1].body.sealed[0] ^= 1), Err(Error::BrokenSeal(2)));
        assert_eq!(tampered(|chain| drop(chain.remove(1))), Err(Error::BrokenSeal(2)));
        assert_eq!(tampered(|chain| drop(chain.remove(0))), Err(Error::BrokenSeal(1)));
        let claim = |chain: &mut Vec<Seal>| {
            chain[2] = Entry { host: parse_name("beta"), ..chain[2].body.clone() }
                .sign(&derive_key("beta"));
        };
        assert_eq!(tampered(claim), Err(Error::BrokenSeal(3)));
    }
}
