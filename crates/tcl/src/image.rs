//! Capturing an interpreter to bytes, and restoring it.
//!
//! An image holds source text, positions in that text, and values. It holds no compiled code and no
//! slot numbers, so it outlives any change to the compiler.
//!
//! ```text
//! "WFTCL"  version: u32 LE  BLAKE3 of the rest: 16 bytes  values  procs  variables  state
//! ```
//!
//! The last four are MessagePack, with structures stored by the names of their fields. What can be
//! shared or nested without bound is in the three flat tables, and is referred to by position. So
//! shared things stay shared, and neither direction recurses.

mod check;
mod frames;
mod tables;

use wayfare_engine::LoadError;

pub(crate) use tables::{optional_shared_proc, shared_proc};

use crate::interp::Interp;

const MAGIC: &[u8] = b"WFTCL";
const VERSION: u32 = 1;
const CHECKSUM_BYTES: usize = 16;
const HEADER_BYTES: usize = MAGIC.len() + size_of::<u32>() + CHECKSUM_BYTES;

impl Interp {
    /// Serializes the interpreter's state, between two calls of [`Interp::run`]. The interpreter
    /// remains usable.
    pub fn capture(&mut self) -> Vec<u8> {
        for fiber in self.fibers_mut() {
            fiber.deoptimise();
            fiber.scopes.iter_mut().for_each(|scope| scope.spill_locals());
        }
        let mut image = [MAGIC, &VERSION.to_le_bytes(), &[0; CHECKSUM_BYTES]].concat();
        tables::encode_interp(self, &mut image);
        let checksum = compute_checksum(&image[HEADER_BYTES..]);
        image[HEADER_BYTES - CHECKSUM_BYTES..HEADER_BYTES].copy_from_slice(&checksum);
        image
    }

    /// Rebuilds an interpreter from an `image` that [`Interp::capture`] returned. No script is run.
    pub fn restore(image: &[u8]) -> Result<Self, LoadError> {
        let damaged = |reason: &str| LoadError::Damaged(reason.to_owned());
        let rest = image
            .strip_prefix(MAGIC)
            .ok_or_else(|| damaged("it is not the image of a Tcl agent"))?;
        let (version, rest) = rest.split_first_chunk().ok_or_else(|| damaged("it is truncated"))?;
        let found = u32::from_le_bytes(*version);
        if found != VERSION {
            return Err(LoadError::Version { found, supported: VERSION });
        }
        let (expected, body) =
            rest.split_first_chunk().ok_or_else(|| damaged("it is truncated"))?;
        if compute_checksum(body) != *expected {
            return Err(damaged("its checksum does not match"));
        }
        let mut interp = tables::decode_interp(body).map_err(LoadError::Damaged)?;
        check::check_interp(&mut interp).map_err(damaged)?;
        Ok(interp)
    }
}

fn compute_checksum(body: &[u8]) -> [u8; CHECKSUM_BYTES] {
    let mut checksum = [0; CHECKSUM_BYTES];
    blake3::Hasher::new().update(body).finalize_xof().fill(&mut checksum);
    checksum
}
