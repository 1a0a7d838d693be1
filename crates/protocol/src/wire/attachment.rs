//! Files attached to an agent.
//!
//! The launch certificate holds only their names and checksums. The contents are transferred in
//! chunks, so intermediate hosts need not be trusted.
//!
//! A host that stores an agent at the relays also uploads its files there as encrypted *relay
//! blobs*. One blob serves every destination, and each receives the key with the agent.

use chacha20::ChaCha20;
use chacha20::cipher::{KeyIvInit, StreamCipher, StreamCipherSeek};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::wire::codec::{Digest, compute_digest};
use crate::{Credentials, Name};

/// The maximum number of attachments per launch.
pub const MAX_ATTACHMENTS: usize = 64;
/// The maximum number of file bytes in one packet.
pub const MAX_CHUNK_BYTES: u32 = 1 << 20;
/// File systems allow 255 bytes, of which a host needs a few for a suffix.
const MAX_FILE_NAME: usize = 240;

/// The owner-signed metadata of an attached file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Attachment {
    /// The file name.
    pub name: FileName,
    /// The size in bytes.
    pub size: u64,
    /// Its permission bits.
    pub mode: u32,
    /// BLAKE3, of its contents.
    #[serde(with = "serde_bytes")]
    pub checksum: [u8; 32],
}

/// A single path component, which cannot escape the directory that it is joined to.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct FileName(String);

#[derive(Debug, thiserror::Error)]
#[error("a file that is sent along needs a plain name of at most {MAX_FILE_NAME} bytes")]
pub struct FileNameError;

impl TryFrom<String> for FileName {
    type Error = FileNameError;

    fn try_from(name: String) -> Result<Self, FileNameError> {
        let is_plain = !matches!(&*name, "" | "." | "..") && !name.contains(['/', '\0']);
        if is_plain && name.len() <= MAX_FILE_NAME { Ok(Self(name)) } else { Err(FileNameError) }
    }
}

impl FileName {
    /// Returns the name as a string slice.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// A relay's metadata for a stored file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RelayBlob {
    /// The host that uploaded the blob.
    #[serde(rename = "by")]
    pub uploader: Name,
    /// The lookup key, known only to the relays and the holders of the encryption key.
    #[serde(with = "serde_bytes")]
    pub tag: [u8; 32],
    /// The size in bytes.
    pub size: u64,
}

/// Encrypts one relay blob. It does not authenticate: the checksum in the launch certificate does.
#[derive(Clone, Copy, Debug)]
pub struct RelayBlobKey(Digest);

impl RelayBlobKey {
    /// Encrypts or decrypts the bytes at `offset`. It fails past 256 GiB, where the cipher ends.
    pub fn apply_keystream(self, offset: u64, mut bytes: Vec<u8>) -> Option<Vec<u8>> {
        // A key is for one content alone, so it needs no nonce.
        let mut cipher = ChaCha20::new(&self.0.into(), &[0; 12].into());
        cipher.try_seek(offset).and_then(|()| cipher.try_apply_keystream(&mut bytes)).ok()?;
        Some(bytes)
    }
}

/// The secret that locates and decrypts the relay blobs of all of an agent's files.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RelayBlobToken {
    pub uploader: Name,
    #[serde(with = "serde_bytes")]
    pub secret: Digest,
}

impl RelayBlobToken {
    pub fn derive_blob(&self, file: &Attachment) -> (RelayBlob, RelayBlobKey) {
        let key = compute_digest("deposit key", &(self.secret, file));
        let tag = compute_digest("deposit tag", &key);
        (RelayBlob { uploader: self.uploader.clone(), tag, size: file.size }, RelayBlobKey(key))
    }
}

/// The file that a [`FetchRequest`] reads.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum FetchTarget {
    /// An attachment. The credentials prove that the requester has hosted the agent.
    File {
        /// The agent's credentials.
        credentials: Box<Credentials>,
        /// The index in the launch certificate's attachment list.
        index: usize,
    },
    /// An encrypted file stored at a relay.
    RelayBlob(RelayBlob),
}

/// A request for a byte range of a file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FetchRequest {
    /// The file to read.
    pub target: FetchTarget,
    /// The request number, which the response repeats.
    pub number: u64,
    /// The start of the range, in bytes.
    pub offset: u64,
    /// At most [`MAX_CHUNK_BYTES`].
    pub length: u32,
}

/// The response to the [`FetchRequest`] with the same `number` and `offset`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileChunk {
    /// The request number.
    pub number: u64,
    /// The start of the range, in bytes.
    pub offset: u64,
    /// `None` if the host does not have the file.
    pub bytes: Option<ByteBuf>,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::codec::{decode, encode};

    #[test]
    fn a_relay_blob_decrypts_at_any_offset() {
        let key = RelayBlobKey([7; 32]);
        let sealed = key.apply_keystream(0, vec![1; 300]).unwrap();
        assert_ne!(sealed[..16], [1; 16]);
        assert_eq!(key.apply_keystream(99, sealed[99..].to_vec()), Some(vec![1; 201]));
        assert_eq!(key.apply_keystream(1 << 40, vec![1]), None);
    }

    #[test]
    fn a_name_that_escapes_its_directory_does_not_decode() {
        for name in ["", ".", "..", "../host.key", "/etc/passwd", "a\0b", &"x".repeat(241)] {
            assert_eq!(decode::<FileName>(&encode(&name)), None, "{name:?}");
        }
        assert_eq!(decode::<FileName>(&encode(&"..a b")).unwrap().as_str(), "..a b");
    }
}
