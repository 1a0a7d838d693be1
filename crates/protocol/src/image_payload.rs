//! The wire form of an image: chunks, some of which the destination may have cached.
//!
//! Chunk boundaries are content-defined, so a library, a module or unchanged data yields the same
//! chunks at any offset and in any language.

mod generational_cache;

use std::collections::BTreeSet;
use std::ops::Range;

use fastcdc::v2020::FastCDC;
use serde::{Deserialize, Serialize};

use self::generational_cache::GenerationalCache;
use crate::types::limits::MAX_IMAGE;
use crate::wire::codec::{Digest, at_most, compute_digest};
use crate::{Credentials, Image, Name};

/// An image up to this size is sent unchunked.
const MAX_UNCHUNKED_BYTES: usize = 4 << 10;
/// The minimum, average and maximum chunk size.
const CHUNK_SIZES: [usize; 3] = [256, 1024, 8192];
/// Only this many bytes are chunked and compressed, because that work blocks the host.
const MAX_CHUNKED_BYTES: usize = 16 << 20;
const MAX_CHUNKS: usize = MAX_CHUNKED_BYTES / CHUNK_SIZES[0] + 1;
/// Sending this many bytes costs no more than a round trip to ask whether they are needed.
const MAX_SPECULATIVE_BYTES: usize = 16 << 10;
/// The memory budgets for cached chunks and for the table of their holders.
const CHUNK_CACHE_BYTES: usize = 64 << 20;
const HOLDER_CACHE_BYTES: usize = 16 << 20;

/// A truncated hash. The whole image's hash detects a collision, which then only costs time.
type ChunkId = [u8; 8];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ImagePayload {
    language: String,
    chunked: Option<ChunkedImage>,
    /// The unchunked remainder of the image. Omitted from a payload that may have to be resent.
    #[serde(with = "serde_bytes")]
    tail: Option<Vec<u8>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct ChunkedImage {
    /// Distinguishes this payload from others of the same image.
    stamp: u64,
    #[serde(with = "serde_bytes")]
    image: Digest,
    #[serde(deserialize_with = "at_most::<MAX_CHUNKS, _, _>")]
    chunks: Vec<Chunk>,
    /// The inline chunks, as one LZ4 block.
    #[serde(with = "serde_bytes")]
    inline_bytes: Vec<u8>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Chunk {
    Reference(ChunkId),
    Inline { size: u16 },
}

/// The chunks that a destination needs to complete a payload.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct MissingChunks {
    pub stamp: u64,
    /// Indices into the payload's chunk list.
    #[serde(deserialize_with = "at_most::<MAX_CHUNKS, _, _>")]
    chunks: Vec<u32>,
}

/// Selects the chunks to send inline.
pub(crate) enum PackMode {
    /// Those that the destination probably does not have.
    Estimate,
    Missing(MissingChunks),
    /// All chunks, so that the source need not be online when the payload arrives.
    Complete,
}

pub(crate) enum UnpackError {
    Incomplete(MissingChunks),
    Damaged,
}

/// A hash of the chunks' owner and holder, used as a table key.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Scope([u8; 16]);

/// The scopes of one transfer.
struct Scopes {
    owner: Scope,
    peer: Scope,
    program: Scope,
}

impl Scopes {
    fn new(credentials: &Credentials, peer: &Name) -> Self {
        let scope = |purpose, holder: &[u8]| {
            let digest = compute_digest(purpose, &(credentials.owner(), holder));
            Scope(*digest.first_chunk().expect("a digest is longer"))
        };
        Self {
            owner: scope("owner", &[]),
            peer: scope("peer", peer.as_str().as_bytes()),
            program: scope("program", credentials.code()),
        }
    }
}

/// An in-memory cache of recently sent and received chunks. Correctness does not depend on it.
///
/// It is partitioned by owner, so one owner cannot observe what another has sent.
pub(crate) struct ChunkCache {
    chunks: GenerationalCache<(Scope, ChunkId), Box<[u8]>>,
    /// The hosts and programs that have held a chunk, with the stamp of the last payload that
    /// included it.
    holders: GenerationalCache<(Scope, ChunkId), u64>,
    stamp: u64,
}

impl ImagePayload {
    /// Returns the stamp for requesting missing chunks, or `None` if the payload is complete.
    pub fn get_partial_stamp(&self) -> Option<u64> {
        let chunked = self.chunked.as_ref()?;
        (self.tail.is_none() || chunked.has_references()).then_some(chunked.stamp)
    }
}

impl ChunkedImage {
    fn has_references(&self) -> bool {
        self.chunks.iter().any(|chunk| matches!(chunk, Chunk::Reference(_)))
    }

    fn decompress(&self) -> Option<Vec<u8>> {
        let sizes = self.chunks.iter().map(|chunk| match *chunk {
            Chunk::Reference(_) => 0,
            Chunk::Inline { size } => u64::from(size),
        });
        let size =
            usize::try_from(sizes.sum::<u64>()).ok().filter(|&size| size <= MAX_CHUNKED_BYTES)?;
        let mut bytes = vec![0; size];
        (lz4_flex::block::decompress_into(&self.inline_bytes, &mut bytes).ok()? == size)
            .then_some(bytes)
    }
}

fn compute_chunk_id(chunk: &[u8]) -> ChunkId {
    *blake3::hash(chunk).as_bytes().first_chunk().expect("a hash is longer")
}

fn split_into_chunks(bytes: &[u8]) -> Vec<(ChunkId, Range<usize>)> {
    let [min_size, average_size, max_size] = CHUNK_SIZES;
    let spans = FastCDC::new(bytes, min_size, average_size, max_size);
    let spans = spans.map(|chunk| chunk.offset..chunk.offset + chunk.length);
    spans.map(|span| (compute_chunk_id(&bytes[span.clone()]), span)).collect()
}

impl Default for ChunkCache {
    fn default() -> Self {
        Self {
            chunks: GenerationalCache::new(CHUNK_CACHE_BYTES),
            holders: GenerationalCache::new(HOLDER_CACHE_BYTES),
            stamp: 0,
        }
    }
}

impl ChunkCache {
    /// Packs the image, whose hash is `hash`, of the agent that will have `credentials` at host
    /// `to`.
    pub fn pack(
        &mut self,
        Image { language, mut bytes }: Image,
        hash: Digest,
        credentials: &Credentials,
        to: &Name,
        mode: &PackMode,
    ) -> ImagePayload {
        if bytes.len() <= MAX_UNCHUNKED_BYTES {
            return ImagePayload { language, chunked: None, tail: Some(bytes) };
        }
        self.stamp += 1;
        let (scopes, end) = (Scopes::new(credentials, to), bytes.len().min(MAX_CHUNKED_BYTES));
        let spans = split_into_chunks(&bytes[..end]);
        let inline_flags = match mode {
            PackMode::Estimate => {
                self.estimate_missing_chunks(&scopes, &spans, credentials.hops() <= 1)
            }
            PackMode::Missing(missing) => self.select_missing_chunks(&scopes, &spans, missing),
            PackMode::Complete => vec![true; spans.len()],
        };
        let (stamp, mut chunks, mut inline_bytes) = (self.stamp, Vec::new(), Vec::new());
        for ((name, span), is_inline) in spans.into_iter().zip(inline_flags) {
            let chunk = &bytes[span];
            let last_sent = self.record_chunk(&scopes, name, chunk);
            // A repeated chunk is inlined once, unless the payload must be self-contained.
            if is_inline && (*last_sent != stamp || matches!(mode, PackMode::Complete)) {
                *last_sent = stamp;
                inline_bytes.extend_from_slice(chunk);
                chunks.push(Chunk::Inline { size: chunk.len() as u16 });
            } else {
                chunks.push(Chunk::Reference(name));
            }
        }
        let inline_bytes = lz4_flex::block::compress(&inline_bytes);
        let chunked = ChunkedImage { stamp, image: hash, chunks, inline_bytes };
        let is_withheld =
            end < bytes.len() && matches!(mode, PackMode::Estimate) && chunked.has_references();
        let tail = (!is_withheld).then(|| bytes.split_off(end));
        ImagePayload { language, chunked: Some(chunked), tail }
    }

    /// Returns which chunks to inline: those created on this host, but not those the destination
    /// has held. Others came from another host or from launch files, and may have reached it by
    /// another path.
    fn estimate_missing_chunks(
        &mut self,
        scopes: &Scopes,
        spans: &[(ChunkId, Range<usize>)],
        is_first_hop: bool,
    ) -> Vec<bool> {
        let mut uncertain_bytes = 0;
        let classify = |(name, span): &(ChunkId, Range<usize>)| {
            if self.holders.get(&(scopes.peer, *name)).is_some() {
                Some(false)
            } else if is_first_hop || self.chunks.get(&(scopes.owner, *name)).is_some() {
                uncertain_bytes += span.len();
                None
            } else {
                Some(true)
            }
        };
        let decisions: Vec<_> = spans.iter().map(classify).collect();
        decisions
            .into_iter()
            .map(|it| it.unwrap_or(uncertain_bytes <= MAX_SPECULATIVE_BYTES))
            .collect()
    }

    /// Omits chunks that a later payload has delivered, so concurrently migrating copies send their
    /// code once.
    fn select_missing_chunks(
        &mut self,
        scopes: &Scopes,
        spans: &[(ChunkId, Range<usize>)],
        missing: &MissingChunks,
    ) -> Vec<bool> {
        let missing_indices: BTreeSet<_> = missing.chunks.iter().copied().collect();
        let is_inline = |(index, (name, _)): (u32, &(ChunkId, _))| {
            missing_indices.contains(&index)
                && self.holders.get(&(scopes.peer, *name)).is_none_or(|&mut it| it <= missing.stamp)
        };
        (0..).zip(spans).map(is_inline).collect()
    }

    /// Records that both hosts have `chunk`. Returns the stamp with which it was last sent.
    fn record_chunk(&mut self, scopes: &Scopes, name: ChunkId, chunk: &[u8]) -> &mut u64 {
        self.chunks.get_or_insert((scopes.owner, name), || chunk.into());
        self.holders.get_or_insert((scopes.program, name), || 0);
        self.holders.get_or_insert((scopes.peer, name), || 0)
    }

    /// Reassembles an image. `credentials` must have been verified.
    ///
    /// A host of the agent's owner may reference any of that owner's chunks. Another host may
    /// reference only those that it or the agent's program has held; otherwise it could probe the
    /// contents of the owner's other agents.
    pub fn unpack(
        &mut self,
        ImagePayload { language, chunked, tail }: ImagePayload,
        credentials: &Credentials,
        from: &Name,
        is_owners_host: bool,
    ) -> Result<Image, UnpackError> {
        let Some(chunked) = chunked else {
            let bytes =
                tail.filter(|bytes| bytes.len() <= MAX_IMAGE).ok_or(UnpackError::Damaged)?;
            return Ok(Image { language, bytes });
        };
        let scopes = Scopes::new(credentials, from);
        let inline_bytes = chunked.decompress().ok_or(UnpackError::Damaged)?;
        let (mut inline_bytes, mut bytes, mut missing_indices) =
            (&inline_bytes[..], Vec::new(), Vec::new());
        for (index, chunk) in (0..).zip(&chunked.chunks) {
            let start = bytes.len();
            let name = match *chunk {
                Chunk::Inline { size } => {
                    bytes
                        .extend(inline_bytes.split_off(..size.into()).ok_or(UnpackError::Damaged)?);
                    compute_chunk_id(&bytes[start..])
                }
                Chunk::Reference(name) => {
                    let Some(chunk) = self.find_chunk(&scopes, name, is_owners_host) else {
                        missing_indices.push(index);
                        continue;
                    };
                    bytes.extend_from_slice(chunk);
                    name
                }
            };
            if bytes.len() > MAX_CHUNKED_BYTES {
                return Err(UnpackError::Damaged);
            }
            self.record_chunk(&scopes, name, &bytes[start..]);
        }
        let missing =
            |chunks| UnpackError::Incomplete(MissingChunks { stamp: chunked.stamp, chunks });
        let tail =
            tail.filter(|_| missing_indices.is_empty()).ok_or_else(|| missing(missing_indices))?;
        if bytes.len() + tail.len() > MAX_IMAGE {
            return Err(UnpackError::Damaged);
        }
        bytes.extend(tail);
        if blake3::hash(&bytes) == chunked.image {
            Ok(Image { language, bytes })
        } else if chunked.has_references() {
            Err(missing((0..chunked.chunks.len() as u32).collect()))
        } else {
            Err(UnpackError::Damaged)
        }
    }

    fn find_chunk(
        &mut self,
        scopes: &Scopes,
        name: ChunkId,
        is_owners_host: bool,
    ) -> Option<&[u8]> {
        let mut has_had = |scope| self.holders.get(&(scope, name)).is_some();
        (is_owners_host || has_had(scopes.peer) || has_had(scopes.program)).then_some(())?;
        self.chunks.get(&(scopes.owner, name)).map(|chunk| &**chunk)
    }
}

#[cfg(test)]
mod tests;
