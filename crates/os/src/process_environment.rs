//! An agent's working directory, environment and process attributes. They are its own, never the
//! host's.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::PathBuf;

use rustix::io::Errno;
use serde::{Deserialize, Serialize};
use wayfare_engine::os_text;

use crate::ProcessAttributes;
use crate::error::{AccessError, Result};
use crate::program::SYSTEM_PATH;

/// The maximum size of an environment, which is stored in the host's memory and not in the agent's.
const MAX_ENVIRONMENT_BYTES: usize = 2 << 20;
const MAX_VARIABLES: usize = 10_000;

/// An agent's working directory, environment variables and process attributes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessEnvironment {
    /// The directory against which relative paths are resolved.
    #[serde(with = "os_text::serde_path")]
    #[serde(rename = "folder")]
    pub working_directory: PathBuf,
    /// Names and values are in the form of [`os_text`].
    pub environment: BTreeMap<String, String>,
    /// With `None`, files and programs get the attributes of the host's process.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub process: Option<Box<ProcessAttributes>>,
}

impl ProcessEnvironment {
    /// A copy of this process's working directory, environment and attributes.
    pub fn from_current_process() -> Self {
        Self {
            // If the directory has been removed, `.` makes relative paths fail as expected.
            working_directory: std::env::current_dir().unwrap_or_else(|_| ".".into()),
            environment: std::env::vars_os()
                .map(|(name, value)| (decode_os_name(name), decode_os_name(value)))
                .collect(),
            process: Some(Box::new(ProcessAttributes::capture())),
        }
    }

    /// Returns a visitor's initial environment, which reveals nothing about the host.
    pub fn for_visitor() -> Self {
        let variables = [("HOME", "/"), ("LANG", "C.UTF-8"), ("PATH", SYSTEM_PATH)];
        let environment = variables.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        Self { working_directory: "/".into(), environment, process: None }
    }

    pub(crate) fn get_umask(&self) -> Option<u32> {
        self.process.as_deref().map(ProcessAttributes::umask)
    }

    pub(crate) fn to_absolute_path(&self, path: &str) -> Result<PathBuf> {
        let native_path = os_text::encode_os_string(path);
        match path {
            "" => Err(Errno::NOENT.into()),
            _ if path.contains('\0') => Err(Errno::INVAL.into()),
            _ if native_path.len() >= libc::PATH_MAX as usize => Err(Errno::NAMETOOLONG.into()),
            _ => Ok(self.working_directory.join(native_path)),
        }
    }

    pub(crate) fn set_variable(&mut self, name: &str, value: Option<&str>) -> Result<()> {
        let Some(value) = value else {
            self.environment.remove(name);
            return Ok(());
        };
        if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
            return Err(Errno::INVAL.into());
        }
        let others = self.environment.iter().filter(|(other, _)| *other != name);
        let size: usize = others.clone().map(|(name, value)| name.len() + value.len()).sum();
        if size + name.len() + value.len() > MAX_ENVIRONMENT_BYTES
            || others.count() >= MAX_VARIABLES
        {
            return Err(AccessError::from_limit(format!(
                "an environment holds at most {MAX_VARIABLES} variables and {MAX_ENVIRONMENT_BYTES} bytes"
            )));
        }
        self.environment.insert(name.to_owned(), value.to_owned());
        Ok(())
    }
}

/// Decodes an operating system string into the text that agents see.
pub(crate) fn decode_os_name(name: impl AsRef<OsStr>) -> String {
    os_text::decode_os_str(name)
}
