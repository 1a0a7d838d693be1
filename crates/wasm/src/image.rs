//! What an image holds. `tests/samples` has one that every later version must resume.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use wayfare_engine::{Ending, Envelope, LoadError};

use crate::imports::{ImportState, OpenCall};
use crate::machine::Snapshot;

const ENVELOPE: Envelope =
    Envelope { magic: *b"WWAS", version: 1, description: "a WebAssembly agent's" };
/// The estimated size of an image without its module and memory.
const OVERHEAD_BYTES: usize = 4096;

#[derive(Serialize, Deserialize)]
pub(crate) struct Image<'a> {
    /// Stored verbatim, so that chunks that a host already has need not be sent.
    #[serde(borrow, with = "serde_bytes")]
    pub module: &'a [u8],
    #[serde(borrow)]
    pub machine: Snapshot<'a>,
    #[serde(rename = "belongings")]
    pub import_state: Cow<'a, ImportState>,
    #[serde(rename = "rest")]
    pub suspend_point: SuspendPoint<'a>,
}

/// The states in which an agent can be captured.
#[derive(Serialize, Deserialize)]
pub(crate) enum SuspendPoint<'a> {
    Calling(Cow<'a, OpenCall>),
    Ended(Cow<'a, Ending>),
}

pub(crate) fn encode_image(image: &Image) -> Vec<u8> {
    ENVELOPE
        .encode_image(image, image.module.len() + image.machine.estimate_size() + OVERHEAD_BYTES)
}

pub(crate) fn decode_image(bytes: &[u8]) -> Result<Image<'_>, LoadError> {
    ENVELOPE.decode_image(bytes)
}

#[cfg(test)]
mod tests {
    use wayfare_format_check::Schema;

    #[test]
    fn released_names_are_kept() {
        Schema::default()
            .with_root::<super::Image>("image")
            .assert_compatible_with("tests/samples/image-0.1.0.schema");
    }
}
