//! The base IRI of a Turtle file.

use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Returns the `file:` URL of `path`, with symbolic links resolved so that one file has one URL.
/// Returns `None` for anything but a regular file, since a pipe's name does not identify its
/// content.
pub fn get_file_url(path: &Path) -> Option<String> {
    let path = path.canonicalize().ok().filter(|path| path.is_file())?;
    let mut url = String::from("file://");
    for &byte in path.as_os_str().as_bytes() {
        // These are the characters that RFC 3986 allows in a path.
        if byte.is_ascii_alphanumeric() || b"/-._~!$&'()*+,;=:@".contains(&byte) {
            url.push(byte.into());
        } else {
            write!(url, "%{byte:02X}").expect("writing to a string succeeds");
        }
    }
    Some(url)
}
