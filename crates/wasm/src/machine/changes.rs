//! Finds the ranges of a memory that differ from the module's initial memory.

use serde::{Deserialize, Serialize};
use wayfare_engine::meter;

/// Memory is compared in blocks of this many bytes.
const BLOCK_SIZE: usize = 512;

/// A modified range of memory.
#[derive(Serialize, Deserialize)]
pub(crate) struct Change<'a> {
    pub at: usize,
    #[serde(borrow, with = "serde_bytes")]
    pub bytes: &'a [u8],
}

/// The initial memory: whole blocks from offset `start`, and zeros elsewhere.
pub(crate) struct Baseline {
    start: usize,
    bytes: Vec<u8>,
}

impl Baseline {
    pub fn from_segments(data: &[(usize, &[u8])]) -> Self {
        let start = data.iter().map(|(at, _)| at / BLOCK_SIZE * BLOCK_SIZE).min().unwrap_or(0);
        let end = data.iter().map(|(at, bytes)| at + bytes.len()).max().unwrap_or(0);
        let size = end.next_multiple_of(BLOCK_SIZE) - start;
        meter::reserve(size);
        let mut bytes = vec![0; size];
        for (at, segment) in data {
            bytes[at - start..][..segment.len()].copy_from_slice(segment);
        }
        Self { start, bytes }
    }

    fn get_block(&self, at: usize) -> &[u8] {
        let block = at.checked_sub(self.start).and_then(|at| self.bytes.get(at..at + BLOCK_SIZE));
        block.unwrap_or(&[0; BLOCK_SIZE])
    }

    pub fn find_changes<'a>(&self, memory: &'a [u8]) -> Vec<Change<'a>> {
        let mut changes: Vec<Change> = Vec::new();
        for (at, block) in (0..).step_by(BLOCK_SIZE).zip(memory.chunks(BLOCK_SIZE)) {
            meter::work(BLOCK_SIZE / 8);
            if block == self.get_block(at) {
                continue;
            }
            match changes.last_mut() {
                Some(last) if last.at + last.bytes.len() == at => {
                    last.bytes = &memory[last.at..at + BLOCK_SIZE];
                }
                _ => changes.push(Change { at, bytes: block }),
            }
        }
        changes
    }
}
