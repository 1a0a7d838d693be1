//! A file that is attached to a launch.

use std::fs::File;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use wayfare_engine::os_text;
use wayfare_protocol::Attachment;

/// An attachment and its path on the launching machine.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LocalAttachment {
    /// The absolute path of the original file.
    #[serde(with = "os_text::serde_path")]
    pub source: PathBuf,
    /// The file's name, size, mode and checksum.
    pub file: Attachment,
}

impl LocalAttachment {
    /// Describes the file at `path`. Reads all of it to compute the checksum.
    pub fn read(path: &Path) -> io::Result<Self> {
        let metadata = path.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file: pack a directory with tar"));
        }
        let name = os_text::decode_os_str(path.file_name().unwrap_or_default());
        let file = Attachment {
            name: name.try_into().map_err(io::Error::other)?,
            size: metadata.len(),
            mode: metadata.permissions().mode() & 0o777,
            checksum: compute_checksum(path)?,
        };
        Ok(Self { source: std::path::absolute(path)?, file })
    }
}

/// Returns the BLAKE3 hash of the file at `path`.
pub fn compute_checksum(path: &Path) -> io::Result<[u8; 32]> {
    Ok(blake3::Hasher::new().update_reader(File::open(path)?)?.finalize().into())
}
