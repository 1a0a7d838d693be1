//! Compression in the raw deflate, zlib and gzip formats, with state that can be captured.
//!
//! A compression library keeps its state in tables that no image should depend on. So only what the
//! formats define is saved: the last 32 KiB of uncompressed data, and the bytes since the last
//! block boundary. `miniz_oxide` does the compression, and is restarted from that state.

mod compressor;
mod decompressor;
mod header;
mod inflater;

use serde::{Deserialize, Serialize};
use wayfare_engine::meter;

pub use compressor::{Compressor, Flush};
pub use decompressor::Decompressor;
pub use header::Header;

use crate::Exception;

/// The maximum distance of a back reference.
const WINDOW: usize = 1 << 15;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Format {
    Raw,
    Zlib,
    Gzip,
}

impl Format {
    /// Returns the checksum of empty data.
    pub fn get_initial_checksum(self) -> u32 {
        (self != Self::Gzip).into()
    }

    /// Updates the checksum `current` with `data`: Adler-32 for zlib, CRC-32 for gzip.
    pub fn update_checksum(self, current: u32, data: &[u8]) -> u32 {
        data.chunks(WINDOW).fold(current, |current, chunk| {
            meter::work(chunk.len() / 2);
            match self {
                Self::Raw => current,
                Self::Zlib => {
                    let mut adler = adler2::Adler32::from_checksum(current);
                    adler.write_slice(chunk);
                    adler.checksum()
                }
                Self::Gzip => {
                    let mut crc = crc32fast::Hasher::new_with_initial(current);
                    crc.update(chunk);
                    crc.finalize()
                }
            }
        })
    }
}

/// The checksum and size of the plain data so far.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct RunningChecksum {
    format: Format,
    checksum: u32,
    size: u32,
}

impl RunningChecksum {
    fn new(format: Format) -> Self {
        Self { format, checksum: format.get_initial_checksum(), size: 0 }
    }

    fn add(&mut self, data: &[u8]) {
        self.checksum = self.format.update_checksum(self.checksum, data);
        self.size = self.size.wrapping_add(data.len() as u32);
    }

    /// Returns the trailer that follows the compressed data.
    fn build_trailer(self) -> Vec<u8> {
        match self.format {
            Format::Raw => Vec::new(),
            Format::Zlib => self.checksum.to_be_bytes().to_vec(),
            Format::Gzip => [self.checksum.to_le_bytes(), self.size.to_le_bytes()].concat(),
        }
    }
}

/// Returns the id of `dictionary` in the zlib format.
fn compute_dictionary_id(dictionary: &[u8]) -> u32 {
    Format::Zlib.update_checksum(1, dictionary)
}

/// Returns the suffix of `data` that back references can reach.
fn get_window(data: &[u8]) -> &[u8] {
    &data[data.len().saturating_sub(WINDOW)..]
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    Corrupt,
    /// The data is truncated, or an operation is invalid at this point of the stream.
    Stream,
    /// The data was compressed with the dictionary that has this checksum.
    NeedsDictionary(u32),
    PastTheEnd,
}

impl From<Error> for Exception {
    fn from(error: Error) -> Self {
        match error {
            Error::Corrupt => Self::error("data error").with_code(["TCL", "ZLIB", "DATA"]),
            Error::Stream => Self::error("stream error").with_code(["TCL", "ZLIB", "STREAM"]),
            Error::NeedsDictionary(id) => Self::error("need dictionary").with_code([
                "TCL",
                "ZLIB",
                "NEED_DICT",
                &id.to_string(),
            ]),
            Error::PastTheEnd => Self::error("already past compressed stream end")
                .with_code(["TCL", "ZIP", "CLOSED"]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn round_trip<T: Serialize + serde::de::DeserializeOwned>(state: &T) -> T {
        rmp_serde::from_slice(&rmp_serde::to_vec_named(state).unwrap()).unwrap()
    }

    #[test]
    fn stream_output_is_independent_of_serialization() {
        let data: Vec<u8> =
            (0..60_000u64).flat_map(|n| format!("{} ", n * n % 9973).into_bytes()).collect();
        for format in [Format::Raw, Format::Zlib, Format::Gzip] {
            let pack = |between: fn(Compressor) -> Compressor| {
                let (mut compressor, mut packed) = (Compressor::new(format, 2, None), Vec::new());
                let flushes = [Flush::None, Flush::Sync, Flush::Sync].into_iter().cycle();
                for (chunk, flush) in data.chunks(50_001).zip(flushes) {
                    compressor.write_data(chunk, flush, &mut packed).unwrap();
                    compressor = between(compressor);
                }
                compressor.write_data(&[], Flush::Finish, &mut packed).unwrap();
                packed
            };
            let mut packed = pack(|compressor| round_trip(&compressor));
            assert!(packed == pack(|compressor| compressor));

            packed.extend(b"more");
            let (mut decompressor, mut plain) = (Decompressor::new(format), Vec::new());
            for chunk in packed.chunks(20_003) {
                decompressor.push_input(chunk).unwrap();
                decompressor.read_output(30_000, &mut plain).unwrap();
                decompressor = round_trip(&decompressor);
            }
            decompressor.read_output(usize::MAX, &mut plain).unwrap();
            assert!(plain == data && decompressor.is_finished());
            assert_eq!(decompressor.get_trailing_input(), b"more");
        }
    }

    #[test]
    fn data_may_arrive_a_byte_at_a_time() {
        let header = Header { comment: Some(b"note".to_vec()), checked: true, ..Header::default() };
        let (mut packed, mut plain) = (Vec::new(), Vec::new());
        let mut compressor = Compressor::new(Format::Gzip, 6, Some(header.clone()));
        compressor.write_data(b"abcabcabc", Flush::Sync, &mut packed).unwrap();
        compressor.write_data(b"abcabc", Flush::Finish, &mut packed).unwrap();
        let mut decompressor = Decompressor::new(Format::Gzip);
        for byte in packed {
            assert!(!decompressor.is_finished());
            decompressor.push_input(&[byte]).unwrap();
            decompressor.read_output(usize::MAX, &mut plain).unwrap();
            decompressor = round_trip(&decompressor);
        }
        assert!(decompressor.is_finished());
        assert_eq!((plain, decompressor.header()), (b"abc".repeat(5), Some(&header)));
    }
}
