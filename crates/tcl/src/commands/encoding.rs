//! The `encoding` command.

use serde::{Deserialize, Serialize};

use crate::encoding::Encoding;
use crate::exception::{Result, bail};
use crate::interp::Interp;
use crate::interp::builtin::Builtin;
use crate::value::Value;

pub(super) const COMMANDS: &[Builtin] = &[
    Builtin::ensemble("encoding", "tcl::encoding"),
    Builtin::plain("tcl::encoding::convertfrom", "?encoding? data", |interp, args| {
        let (encoding, data) = parse_operands(interp, args)?;
        Ok(encoding.decode(&data.as_bytes()).into())
    }),
    Builtin::plain("tcl::encoding::convertto", "?encoding? data", |interp, args| {
        let (encoding, data) = parse_operands(interp, args)?;
        Ok(Value::bytes(encoding.encode(&data.text())))
    }),
    Builtin::plain("tcl::encoding::dirs", "?dirList?", run_encoding_dirs),
    Builtin::pure("tcl::encoding::names", "", |_| {
        Ok(Value::list(Encoding::iter_all().map(Encoding::name)))
    }),
    Builtin::plain("tcl::encoding::system", "?encoding?", run_encoding_system),
];

/// What scripts have set with `encoding`.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct EncodingSettings {
    /// UTF-8 on every host until a script changes it.
    pub system: Encoding,
    /// The value of `encoding dirs`. It is never searched, since every encoding is built in.
    #[serde(rename = "folders")]
    directories: Value,
}

/// Returns the encoding called `name`, or Tcl's lookup error.
pub(crate) fn find_encoding(name: &Value) -> Result<Encoding> {
    match Encoding::from_name(&name.text()) {
        Some(encoding) => Ok(encoding),
        None => bail!(["TCL", "LOOKUP", "ENCODING", name], "unknown encoding \"{name}\""),
    }
}

fn parse_operands<'a>(interp: &Interp, args: &'a [Value]) -> Result<(Encoding, &'a Value)> {
    match args {
        [name, data] => Ok((find_encoding(name)?, data)),
        _ => Ok((interp.encodings.system, &args[0])),
    }
}

fn run_encoding_dirs(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    if let [directories] = args {
        if directories.as_list().is_err() {
            bail!(
                ["TCL", "OPERATION", "ENCODING", "BADPATH"],
                "expected directory list but got \"{directories}\""
            );
        }
        interp.encodings.directories = directories.clone();
    }
    Ok(interp.encodings.directories.clone())
}

fn run_encoding_system(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let [name] = args else { return Ok(interp.encodings.system.name().into()) };
    interp.encodings.system = if name.is_empty() { Encoding::LATIN1 } else { find_encoding(name)? };
    Ok(Value::EMPTY)
}
