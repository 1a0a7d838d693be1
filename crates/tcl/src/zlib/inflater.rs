//! Decompresses raw deflate data. After a capture it starts again from the last block boundary,
//! where the format's whole state is a few bits and the output before it.

use miniz_oxide::inflate::TINFLStatus;
use miniz_oxide::inflate::core::inflate_flags::{
    TINFL_FLAG_HAS_MORE_INPUT, TINFL_FLAG_STOP_ON_BLOCK_BOUNDARY,
    TINFL_FLAG_USING_NON_WRAPPING_OUTPUT_BUF,
};
use miniz_oxide::inflate::core::{BlockBoundaryState, DecompressorOxide, decompress};
use serde::{Deserialize, Serialize};
use wayfare_engine::meter;

use super::{Error, WINDOW, get_window};

const FLAGS: u32 = TINFL_FLAG_HAS_MORE_INPUT
    | TINFL_FLAG_STOP_ON_BLOCK_BOUNDARY
    | TINFL_FLAG_USING_NON_WRAPPING_OUTPUT_BUF;

/// Offsets into an [`Inflater`]'s buffers.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct BufferOffsets {
    input: usize,
    output: usize,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Inflater {
    #[serde(with = "serde_bytes")]
    input: Vec<u8>,
    #[serde(with = "serde_bytes")]
    output: Vec<u8>,
    /// The last block boundary, and the unconsumed bits of the byte before it.
    boundary: BufferOffsets,
    bit_count: u8,
    bits: u8,
    /// The number of bytes of `output` already returned.
    given: usize,
    /// The boundary is the end of the data.
    ended: bool,
    #[serde(skip)]
    running: Option<(Box<DecompressorOxide>, BufferOffsets)>,
}

impl Inflater {
    pub fn push_input(&mut self, data: &[u8]) {
        meter::reserve(data.len());
        self.input.extend_from_slice(data);
    }

    /// Returns the input before the compressed data starts, or after it has ended.
    pub fn get_unread_input(&self) -> &[u8] {
        self.input.get(self.boundary.input..).unwrap_or_default()
    }

    /// Skips `count` bytes of [`Self::get_unread_input`].
    pub fn skip_input(&mut self, count: usize) {
        self.boundary.input += count;
    }

    /// Sets `dictionary`. Must be called before the first [`Self::read_output`].
    pub fn set_dictionary(&mut self, dictionary: &[u8]) {
        self.output = get_window(dictionary).to_vec();
        (self.boundary.output, self.given) = (self.output.len(), self.output.len());
    }

    /// Returns whether the data has ended and all output has been read.
    pub fn is_drained(&self) -> bool {
        self.ended && self.given == self.boundary.output
    }

    /// Returns up to `max_length` bytes, which must not exceed [`WINDOW`]. Fewer means that no more
    /// are available.
    pub fn read_output(&mut self, max_length: usize) -> Result<&[u8], Error> {
        let is_in_bounds = self.boundary.output.max(self.given) <= self.output.len();
        if !is_in_bounds || self.boundary.input > self.input.len() || self.bit_count > 7 {
            return Err(Error::Corrupt);
        }
        self.compact_buffers();
        let start = self.given;
        // Going one byte further shows whether the data ends here.
        self.given = self.inflate_until(start + max_length + 1)?.clamp(start, start + max_length);
        Ok(&self.output[start..self.given])
    }

    /// Decompresses until the output reaches `target_length` or the input runs out. Returns the
    /// output length.
    fn inflate_until(&mut self, target_length: usize) -> Result<usize, Error> {
        if self.ended {
            return Ok(self.boundary.output);
        }
        if self.output.len() < target_length {
            self.output.resize(target_length, 0);
        }
        let (decompressor, offsets) = self.running.get_or_insert_with(|| {
            let (num_bits, bit_buf) = (self.bit_count, self.bits);
            let state = BlockBoundaryState { num_bits, bit_buf, ..BlockBoundaryState::default() };
            (Box::new(DecompressorOxide::from_block_boundary_state(&state)), self.boundary)
        });
        while offsets.output < target_length && !self.ended {
            let output = &mut self.output[..target_length.min(offsets.output + 2 * WINDOW)];
            let (status, read, written) = decompress(
                decompressor,
                &self.input[offsets.input..],
                output,
                offsets.output,
                FLAGS,
            );
            meter::work(1024 + read + written);
            *offsets =
                BufferOffsets { input: offsets.input + read, output: offsets.output + written };
            match status {
                TINFLStatus::HasMoreOutput => {}
                TINFLStatus::NeedsMoreInput if written == 0 => break,
                TINFLStatus::NeedsMoreInput => {}
                TINFLStatus::Done => (self.boundary, self.ended) = (*offsets, true),
                TINFLStatus::BlockBoundary => {
                    let state = decompressor.block_boundary_state().ok_or(Error::Corrupt)?;
                    (self.boundary, self.bit_count, self.bits) =
                        (*offsets, state.num_bits, state.bit_buf);
                }
                _ => {
                    self.running = None;
                    return Err(Error::Corrupt);
                }
            }
        }
        Ok(offsets.output)
    }

    /// Drops what is no longer needed, once that is most of a buffer.
    fn compact_buffers(&mut self) {
        let shrink = |buffer: &mut Vec<u8>, consumed: usize| {
            let consumed = if consumed > buffer.len() / 2 { consumed } else { 0 };
            buffer.drain(..consumed);
            consumed
        };
        let input = shrink(&mut self.input, self.boundary.input);
        let consumed = self.boundary.output.saturating_sub(WINDOW).min(self.given);
        let output = shrink(&mut self.output, consumed);
        let running = self.running.as_mut().map(|(_, offsets)| offsets);
        for offsets in running.into_iter().chain([&mut self.boundary]) {
            *offsets =
                BufferOffsets { input: offsets.input - input, output: offsets.output - output };
        }
        self.given -= output;
    }
}
