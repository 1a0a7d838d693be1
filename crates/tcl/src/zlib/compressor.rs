//! Compresses in batches, each with a new compressor primed with the preceding data. After a
//! capture the current batch is replayed, including its flushes. Batch boundaries are fixed, so the
//! output does not depend on whether the stream was captured.

use miniz_oxide::deflate::core::{
    CompressorOxide, TDEFLFlush, compress_to_output, create_comp_flags_from_zip_params,
};
use serde::{Deserialize, Serialize};
use wayfare_engine::meter;

use super::{Error, Format, Header, RunningChecksum, WINDOW, compute_dictionary_id, get_window};

/// A batch ends at this many bytes, or at this many flushes.
const MAX_BATCH_BYTES: usize = 1 << 18;
const MAX_BATCH_FLUSHES: usize = 1 << 10;
/// The number of bytes compressed between reports to the meter, and the approximate cost of each.
const CHUNK_BYTES: usize = 1 << 13;
const STEPS_PER_BYTE: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flush {
    None,
    /// All data so far can be decompressed from the output so far.
    Sync,
    /// Moreover, later output does not refer to it.
    Full,
    Finish,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Compressor {
    level: u8,
    header: Option<Header>,
    tally: RunningChecksum,
    /// The dictionary's checksum, if there is one.
    dictionary: Option<u32>,
    #[serde(with = "serde_bytes")]
    history: Vec<u8>,
    #[serde(with = "serde_bytes")]
    batch: Vec<u8>,
    /// The offsets in `batch` of each flush. All data before the last is already compressed.
    flushes: Vec<usize>,
    started: bool,
    finished: bool,
    #[serde(skip)]
    running: Option<Box<CompressorOxide>>,
}

impl Compressor {
    pub const DEFAULT_LEVEL: u8 = 6;

    /// Creates a compressor with a `level` from 0 to 9. Only gzip uses `header`.
    pub fn new(format: Format, level: u8, header: Option<Header>) -> Self {
        let (history, batch, tally) = (Vec::new(), Vec::new(), RunningChecksum::new(format));
        Self {
            level,
            header,
            tally,
            dictionary: None,
            history,
            batch,
            flushes: Vec::new(),
            running: None,
            started: false,
            finished: false,
        }
    }

    /// Resets the stream and discards the dictionary.
    pub fn reset(&mut self) {
        *self = Self::new(self.tally.format, self.level, self.header.take());
    }

    pub fn get_checksum(&self) -> u32 {
        self.tally.checksum
    }

    /// Sets `dictionary`. Raw streams accept one after any flush, zlib only at the start, and gzip
    /// never.
    pub fn set_dictionary(&mut self, dictionary: &[u8]) -> Result<(), Error> {
        match self.tally.format {
            Format::Raw if self.get_flushed_length() == self.batch.len() => self.end_batch(),
            Format::Zlib if !self.started => {
                self.dictionary = Some(compute_dictionary_id(dictionary))
            }
            _ => return Err(Error::Stream),
        }
        self.history = get_window(dictionary).to_vec();
        Ok(())
    }

    /// Compresses `data`, and appends any completed bytes to `output`.
    pub fn write_data(
        &mut self,
        mut data: &[u8],
        flush: Flush,
        output: &mut Vec<u8>,
    ) -> Result<(), Error> {
        if self.finished {
            return if data.is_empty() { Ok(()) } else { Err(Error::Stream) };
        }
        if data.is_empty() && flush == Flush::None {
            return Ok(());
        }
        if !std::mem::replace(&mut self.started, true) {
            output.extend(self.build_header());
        }
        self.tally.add(data);
        while let Some((fits, rest)) =
            data.split_at_checked(MAX_BATCH_BYTES.saturating_sub(self.batch.len()))
        {
            self.batch.extend_from_slice(fits);
            self.compress_pending(TDEFLFlush::Sync, output)?;
            self.end_batch();
            data = rest;
        }
        self.batch.extend_from_slice(data);
        match flush {
            Flush::None => return Ok(()),
            Flush::Sync | Flush::Full if self.get_flushed_length() == self.batch.len() => {}
            Flush::Sync | Flush::Full => self.compress_pending(TDEFLFlush::Sync, output)?,
            Flush::Finish => {
                self.compress_pending(TDEFLFlush::Finish, output)?;
                output.extend(self.tally.build_trailer());
                self.finished = true;
            }
        }
        if flush != Flush::Sync || self.flushes.len() >= MAX_BATCH_FLUSHES {
            self.end_batch();
        }
        if flush != Flush::Sync {
            self.history = Vec::new();
        }
        Ok(())
    }

    fn build_header(&self) -> Vec<u8> {
        match self.tally.format {
            Format::Raw => Vec::new(),
            Format::Gzip => {
                let plain = Header { os: Header::UNIX, ..Header::default() };
                self.header.as_ref().unwrap_or(&plain).to_bytes(self.level)
            }
            Format::Zlib => {
                // RFC 1950: the method and window, the effort, a dictionary flag, and a check by 31.
                let effort = [2, 6, 7].iter().filter(|&&step| self.level >= step).count() as u16;
                let flags = 0x7800 | effort << 6 | u16::from(self.dictionary.is_some()) << 5;
                let id = self.dictionary.into_iter().flat_map(u32::to_be_bytes);
                flags.next_multiple_of(31).to_be_bytes().into_iter().chain(id).collect()
            }
        }
    }

    fn get_flushed_length(&self) -> usize {
        self.flushes.last().copied().unwrap_or(0)
    }

    fn compress_pending(&mut self, flush: TDEFLFlush, output: &mut Vec<u8>) -> Result<(), Error> {
        let mut compressor = self.running.take().map_or_else(|| self.rebuild_compressor(), Ok)?;
        compress_metered(&mut compressor, &self.batch[self.get_flushed_length()..], flush, output);
        self.flushes.push(self.batch.len());
        self.running = Some(compressor);
        Ok(())
    }

    /// Returns a compressor that has processed all data up to the last flush.
    fn rebuild_compressor(&self) -> Result<Box<CompressorOxide>, Error> {
        meter::work(WINDOW);
        let flags = create_comp_flags_from_zip_params(self.level.into(), -15, 0);
        let mut compressor = Box::new(CompressorOxide::new(flags));
        let mut feed =
            |data| compress_metered(&mut compressor, data, TDEFLFlush::Sync, &mut Vec::new());
        if !self.history.is_empty() {
            feed(&self.history);
        }
        let mut start = 0;
        for &end in &self.flushes {
            feed(self.batch.get(start..end).ok_or(Error::Stream)?);
            start = end;
        }
        Ok(compressor)
    }

    fn end_batch(&mut self) {
        self.history.extend(std::mem::take(&mut self.batch));
        self.history = get_window(&self.history).to_vec();
        (self.flushes, self.running) = (Vec::new(), None);
    }
}

fn compress_metered(
    compressor: &mut CompressorOxide,
    data: &[u8],
    flush: TDEFLFlush,
    output: &mut Vec<u8>,
) {
    let chunks = data.chunks(CHUNK_BYTES).map(|chunk| (chunk, TDEFLFlush::None));
    for (chunk, flush) in chunks.chain([(&[][..], flush)]) {
        meter::work((64 + chunk.len()) * STEPS_PER_BYTE);
        compress_to_output(compressor, chunk, flush, |bytes| {
            output.extend_from_slice(bytes);
            true
        });
    }
}
