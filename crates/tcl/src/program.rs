//! Starting an interpreter on a program, as tclsh does.

use wayfare_engine::{Failure, Program};

use crate::encoding::Encoding;
use crate::exception::Exception;
use crate::interp::Interp;
use crate::value::Value;
use crate::vm::Body;

/// Decodes a script file, removing any byte order mark and normalizing line endings.
pub(crate) fn decode_script(bytes: &[u8], encoding: Encoding) -> String {
    let mut text = encoding.decode(bytes);
    // Tcl stops at Control-Z, so that data can follow a script in its file.
    text.truncate(text.find('\x1a').unwrap_or(text.len()));
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    normalize_newlines(text)
}

/// Converts every line ending in `text` to a newline.
pub(crate) fn normalize_newlines(text: String) -> String {
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text }
}

impl Interp {
    /// Sets `argv0`, `argv`, `argc` and `tcl_interactive`, and returns the body that runs
    /// `program`.
    pub fn load(&mut self, program: &Program) -> Body {
        let file = Value::from(program.file.as_deref().unwrap_or_default());
        self.set_global("argv0", program.file.as_deref().unwrap_or("wayfare"));
        self.set_global("argv", Value::list(program.args.iter().map(String::as_str)));
        self.set_global("argc", program.args.len());
        self.set_global("tcl_interactive", false);
        Body::program(decode_script(&program.code, Encoding::UTF8).into(), file)
    }
}

impl From<Exception> for Failure {
    fn from(error: Exception) -> Self {
        let location = error.location.as_ref();
        Self {
            message: error.value.to_string(),
            code: error.error_code().to_string(),
            trace: error.error_info().to_string(),
            file: location
                .map(|location| location.file.to_string())
                .filter(|file| !file.is_empty()),
            line: location.map(|location| location.line),
        }
    }
}
