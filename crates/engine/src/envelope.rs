//! An envelope for images: a magic word, a version, a checksum, and MessagePack by field name.
//!
//! The names of stored fields and variants are the format. A language adds to them, with defaults,
//! and renames nothing, so that every later version resumes its images.

use serde::{Deserialize, Serialize};

use crate::{LoadError, meter};

const HEADER_LENGTH: usize = 12;
/// Well above the nesting of what is stored, and well within any thread's stack.
const MAX_DEPTH: usize = 64;

/// The header values that identify one language's images.
#[derive(Clone, Copy, Debug)]
pub struct Envelope {
    /// The magic number.
    pub magic: [u8; 4],
    /// The format version.
    pub version: u32,
    /// The kind of image, for error messages, such as `a repository's`.
    pub description: &'static str,
}

impl Envelope {
    /// Encodes `state` as an image. `expected_length` bytes are preallocated.
    pub fn encode_image(self, state: &impl Serialize, expected_length: usize) -> Vec<u8> {
        meter::reserve(expected_length);
        let mut image = Vec::with_capacity(expected_length);
        image.extend([self.magic, self.version.to_le_bytes(), [0; 4]].as_flattened());
        rmp_serde::encode::write_named(&mut image, state).expect("plain data can be encoded");
        let checksum = compute_checksum(&image[HEADER_LENGTH..]);
        image[HEADER_LENGTH - 4..HEADER_LENGTH].copy_from_slice(&checksum);
        image
    }

    /// Verifies the header and checksum of `image`, and decodes its state.
    pub fn decode_image<'a, T: Deserialize<'a>>(self, image: &'a [u8]) -> Result<T, LoadError> {
        let damaged = |reason: &str| LoadError::Damaged(reason.to_owned());
        let (header, body) =
            image.split_at_checked(HEADER_LENGTH).ok_or_else(|| damaged("it is too short"))?;
        let (version, sum) = match *header.as_chunks().0 {
            [magic, version, sum] if magic == self.magic => (u32::from_le_bytes(version), sum),
            _ => return Err(damaged(&format!("it is not {}", self.description))),
        };
        if version != self.version {
            return Err(LoadError::Version { found: version, supported: self.version });
        }
        if compute_checksum(body) != sum {
            return Err(damaged("its checksum is wrong"));
        }
        let mut decoder = rmp_serde::Deserializer::from_read_ref(body);
        decoder.set_max_depth(MAX_DEPTH);
        T::deserialize(&mut decoder).map_err(|error| damaged(&error.to_string()))
    }
}

fn compute_checksum(body: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    for part in body.chunks(1 << 20) {
        meter::work(part.len() / 8);
        hasher.update(part);
    }
    hasher.finalize().to_le_bytes()
}
