//! Parses a format's header and trailer around the raw data. Decompression is lazy, so a small
//! input cannot exhaust memory unless the script reads all of the output.

use serde::{Deserialize, Serialize};
use wayfare_engine::meter;

use super::inflater::Inflater;
use super::{Error, Format, Header, RunningChecksum, WINDOW, compute_dictionary_id};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum Stage {
    Header,
    Body,
    Finished,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Decompressor {
    stage: Stage,
    inflater: Inflater,
    tally: RunningChecksum,
    header: Option<Header>,
    /// The dictionary's checksum, if there is one.
    dictionary: Option<u32>,
}

impl Decompressor {
    pub fn new(format: Format) -> Self {
        let (inflater, tally) = (Inflater::default(), RunningChecksum::new(format));
        Self { stage: Stage::Header, inflater, tally, header: None, dictionary: None }
    }

    /// Resets the stream and discards the dictionary.
    pub fn reset(&mut self) {
        *self = Self::new(self.get_format());
    }

    pub fn get_format(&self) -> Format {
        self.tally.format
    }

    pub fn get_checksum(&self) -> u32 {
        self.tally.checksum
    }

    /// Returns the gzip header, once it has been read.
    pub fn header(&self) -> Option<&Header> {
        self.header.as_ref()
    }

    /// Returns whether all output has been read and its checksum matched.
    pub fn is_finished(&self) -> bool {
        self.stage == Stage::Finished
    }

    /// Returns the input that follows the end of the compressed data.
    pub fn get_trailing_input(&self) -> &[u8] {
        if self.is_finished() { self.inflater.get_unread_input() } else { &[] }
    }

    /// Sets `dictionary`, which is ignored once the data has started.
    pub fn set_dictionary(&mut self, dictionary: &[u8]) {
        if self.stage == Stage::Header {
            self.dictionary = Some(compute_dictionary_id(dictionary));
            self.inflater.set_dictionary(dictionary);
        }
    }

    pub fn push_input(&mut self, data: &[u8]) -> Result<(), Error> {
        if self.is_finished() {
            return Err(Error::PastTheEnd);
        }
        self.inflater.push_input(data);
        Ok(())
    }

    /// Appends up to `max_length` bytes to `output`. Fewer means that the input is exhausted or has
    /// ended.
    pub fn read_output(
        &mut self,
        mut max_length: usize,
        output: &mut Vec<u8>,
    ) -> Result<(), Error> {
        if self.stage == Stage::Header
            && let Some(length) = self.read_header()?
        {
            self.inflater.skip_input(length);
            self.stage = Stage::Body;
        }
        while self.stage == Stage::Body {
            let data = self.inflater.read_output(max_length.min(WINDOW))?;
            meter::reserve(data.len());
            self.tally.add(data);
            output.extend_from_slice(data);
            max_length -= data.len();
            if data.len() < WINDOW {
                return self.read_trailer();
            }
        }
        Ok(())
    }

    /// Returns the header's length, or `None` if more input is needed.
    fn read_header(&mut self) -> Result<Option<usize>, Error> {
        let bytes = self.inflater.get_unread_input();
        match self.tally.format {
            Format::Raw => Ok((!bytes.is_empty()).then_some(0)),
            Format::Zlib => self.read_zlib_header(bytes),
            Format::Gzip => {
                let length;
                (self.header, length) = Header::parse(bytes)?.unzip();
                Ok(length)
            }
        }
    }

    fn read_zlib_header(&self, bytes: &[u8]) -> Result<Option<usize>, Error> {
        let Some((&[method, flags], rest)) = bytes.split_first_chunk() else { return Ok(None) };
        if method & 0x8F != 8 || !u16::from_be_bytes([method, flags]).is_multiple_of(31) {
            return Err(Error::Corrupt);
        }
        match (rest.first_chunk().copied().map(u32::from_be_bytes), self.dictionary) {
            _ if flags & 0x20 == 0 => Ok(Some(2)),
            (None, _) => Ok(None),
            (Some(expected), None) => Err(Error::NeedsDictionary(expected)),
            (expected, actual) if expected == actual => Ok(Some(6)),
            _ => Err(Error::Corrupt),
        }
    }

    fn read_trailer(&mut self) -> Result<(), Error> {
        let trailer = self.tally.build_trailer();
        if self.inflater.is_drained() && self.inflater.get_unread_input().len() >= trailer.len() {
            if !self.inflater.get_unread_input().starts_with(&trailer) {
                return Err(Error::Corrupt);
            }
            self.inflater.skip_input(trailer.len());
            self.stage = Stage::Finished;
        }
        Ok(())
    }
}
