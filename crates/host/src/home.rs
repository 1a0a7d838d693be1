//! A home: the directory that holds one host's keys, configuration, policy and store.
//!
//! The directory is private to its user. Whoever can read it is the host's owner, so the secret for
//! the control socket is a file in it.

mod backup;
mod config;
mod console;
mod identity;
mod port;
mod start_error;
mod store_check;

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, fchown};
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use toml_edit::{Array, DocumentMut, value};
use wayfare_protocol::Name;

pub use config::{AddressError, Advertise, Config, Listen, WebSocket};
pub use console::ConsoleUrl;
pub(crate) use identity::build_node_config;
pub use start_error::StartError;

use crate::util::create_private_file_options;

const CONFIG_FILE: &str = "host.toml";
const POLICY_FILE: &str = "policy.toml";
const HOST_KEY: &str = "host.key";
const CONTROL_KEY: &str = wayfare_control::socket::KEY_FILE;
const LOCK_FILE: &str = "host.lock";
const STORE_FILE: &str = "store.db";

/// An error in accessing a home.
#[derive(Debug, thiserror::Error)]
pub enum HomeError {
    /// The default directory cannot be determined.
    #[error("can't determine your state directory: pass --home DIR or set WAYFARE_HOME")]
    NoDefault,
    /// The directory holds no host.
    #[error("there is no host in {0}: make one with `wayfare init --name HOST`")]
    Missing(PathBuf),
    /// The directory already holds a host.
    #[error("{0} already holds a host: choose another directory with --home")]
    Exists(PathBuf),
    /// The store of a previously opened host is missing or empty.
    #[error(
        "{0} is missing or empty, but this host has had a store, and starting without it would reuse agent ids. If the file was moved, put it back. Otherwise run `wayfare recover`, which gives the host an empty store under the same name and keys"
    )]
    StoreLost(PathBuf),
    /// A file operation failed.
    #[error("{path}: {cause}")]
    File {
        /// The file or directory.
        path: PathBuf,
        /// The operating system's error.
        cause: io::Error,
    },
    /// The configuration file is invalid.
    #[error("{path}, line {line}: {message}")]
    Config {
        /// The configuration file.
        path: PathBuf,
        /// The line number, from 1.
        line: usize,
        /// What is invalid on that line.
        message: String,
    },
    /// A key file is corrupt.
    #[error("{0} is damaged: restore it from a backup")]
    Key(PathBuf),
    /// A backup is corrupt or still encrypted.
    #[error("that is not a whole file from `wayfare backup`: it is damaged, or still encrypted")]
    Backup,
    /// Other users can read a key file.
    #[error(
        "other users can read {0}: run `chmod 600` on it, and revoke this host if one may have"
    )]
    Exposed(PathBuf),
    /// Another process holds the home's lock.
    #[error("the host of {0} is running: stop it, rotate its key, and start it again")]
    InUse(PathBuf),
    /// The host's key cannot be rotated.
    #[error(transparent)]
    Rotation(wayfare_protocol::OpenError),
    /// A configured address cannot be bound.
    #[error("can't listen on {address}: {cause}. Free it, or change `{key}` in {config}")]
    Listen {
        /// The configured address.
        address: Listen,
        /// The operating system's error.
        cause: io::Error,
        /// The key that sets the address.
        key: &'static str,
        /// The configuration file.
        config: PathBuf,
    },
}

/// The directory that holds one host's files.
#[derive(Clone, Debug)]
pub struct Home {
    directory: PathBuf,
}

/// An exclusive lock on a home's store. It is released when the process exits for any reason.
#[derive(Debug)]
pub(crate) struct Lock {
    _file: File,
}

impl Home {
    /// The home of the host that `wayfare service --install` sets up.
    pub const SERVICE_DIRECTORY: &str = "/var/lib/wayfare";

    /// Returns the home in `directory`, or else the default home. It need not exist yet.
    pub fn locate(directory: Option<PathBuf>) -> Result<Self, HomeError> {
        let directory = directory.map_or_else(Self::find_default_directory, Ok)?;
        Ok(Self { directory: std::path::absolute(&directory).map_err(wrap_io_error(&directory))? })
    }

    /// Returns the user's own home directory, or the service's if that holds no host and the user
    /// is root or the service's account.
    fn find_default_directory() -> Result<PathBuf, HomeError> {
        let base = etcetera::choose_base_strategy().ok();
        let own = base.map(|it| it.state_dir().unwrap_or_else(|| it.data_dir()).join("wayfare"));
        let user = rustix::process::geteuid();
        let may_use = |directory: fs::Metadata| user.is_root() || directory.uid() == user.as_raw();
        if !own.as_ref().is_some_and(|own| own.join(CONFIG_FILE).exists())
            && fs::metadata(Self::SERVICE_DIRECTORY).is_ok_and(may_use)
        {
            return Ok(Self::SERVICE_DIRECTORY.into());
        }
        own.ok_or(HomeError::NoDefault)
    }

    /// Returns the home's absolute path.
    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Returns whether the home has a configuration file.
    pub fn exists(&self) -> bool {
        self.get_path(CONFIG_FILE).exists()
    }

    /// Fails unless the home holds a host that has not lost its store.
    pub fn check_initialized(&self) -> Result<(), HomeError> {
        self.check_config_exists()?;
        self.check_store_file()
    }

    fn check_config_exists(&self) -> Result<(), HomeError> {
        if self.exists() { Ok(()) } else { Err(HomeError::Missing(self.directory.clone())) }
    }

    /// Creates the home. The configuration is written last, so an interrupted attempt can be
    /// repeated.
    pub fn init(&self, config: &Config) -> Result<(), HomeError> {
        self.create_directory()?;
        self.write_file(HOST_KEY, &crate::util::generate_random_bytes())?;
        self.write_file(CONTROL_KEY, &crate::util::generate_random_bytes())?;
        self.write_file(identity::MEMBERSHIP, &[])?;
        if !self.get_path(POLICY_FILE).exists() {
            self.write_file(POLICY_FILE, wayfare_policy::TEMPLATE.as_bytes())?;
        }
        let text = toml::to_string(config).expect("every setting is a string");
        self.write_file(CONFIG_FILE, text.as_bytes())
    }

    fn create_directory(&self) -> Result<(), HomeError> {
        if self.exists() || self.has_store() {
            return Err(HomeError::Exists(self.directory.clone()));
        }
        let mut builder = DirBuilder::new();
        builder
            .recursive(true)
            .mode(0o700)
            .create(&self.directory)
            .map_err(wrap_io_error(&self.directory))
    }

    /// Whether the host has ever been opened.
    pub fn has_store(&self) -> bool {
        self.get_store_path().exists()
    }

    /// Writes `owner` and any new `administrators` into `host.toml`, preserving the rest of the
    /// file.
    pub fn record_join(&self, owner: &Name, administrators: &[Name]) -> Result<(), HomeError> {
        let (config, path) = (self.load_config()?, self.get_path(CONFIG_FILE));
        let text = fs::read_to_string(&path).map_err(wrap_io_error(&path))?;
        let mut document: DocumentMut =
            text.parse().map_err(|error| wrap_io_error(&path)(io::Error::other(error)))?;
        let all: BTreeSet<_> = config.administrators.iter().chain(administrators).collect();
        let has_more = administrators.iter().any(|it| !config.administrators.contains(it));
        if has_more {
            document["administrators"] = value(Array::from_iter(all.iter().map(|it| it.as_str())));
        }
        if config.owner != *owner {
            document["owner"] = value(owner.as_str());
        } else if !has_more {
            return Ok(());
        }
        self.write_file(CONFIG_FILE, document.to_string().as_bytes())
    }

    /// Checks the home and reads its `host.toml`.
    pub fn load_config(&self) -> Result<Config, HomeError> {
        self.check_initialized()?;
        self.read_config()
    }

    fn read_config(&self) -> Result<Config, HomeError> {
        let path = self.get_path(CONFIG_FILE);
        let text = fs::read_to_string(&path).map_err(wrap_io_error(&path))?;
        toml::from_str(&text).map_err(|error| {
            let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start)];
            let line = before.split(|&byte| byte == b'\n').count();
            HomeError::Config { path, line, message: error.message().to_owned() }
        })
    }

    /// Returns the seeds of the host's signing keys. The current key is last.
    pub(crate) fn read_host_keys(&self) -> Result<Vec<[u8; 32]>, HomeError> {
        let path = self.get_path(HOST_KEY);
        if path.metadata().map_err(wrap_io_error(&path))?.mode() & 0o077 != 0 {
            return Err(HomeError::Exposed(path));
        }
        self.read_keys(HOST_KEY)
    }

    /// Generates a new host key, which the host announces when it is next opened. The old keys are
    /// kept to decrypt packets that were sealed for them.
    pub fn rotate_key(&self) -> Result<(), HomeError> {
        self.check_initialized()?;
        let _lock = self.try_lock()?.ok_or_else(|| HomeError::InUse(self.directory.clone()))?;
        let mut keys = self.read_host_keys()?;
        if keys.len() > wayfare_protocol::MAX_ROTATIONS {
            return Err(HomeError::Rotation(wayfare_protocol::OpenError::TooManyKeys));
        }
        keys.push(crate::util::generate_random_bytes());
        self.write_file(HOST_KEY, keys.as_flattened())
    }

    pub(crate) fn read_control_key(&self) -> Result<[u8; 32], HomeError> {
        Ok(self.read_keys(CONTROL_KEY)?[0])
    }

    pub(crate) fn get_store_path(&self) -> PathBuf {
        self.get_path(STORE_FILE)
    }

    /// Locks the home for this process. Returns `None` if another process holds the lock.
    pub(crate) fn try_lock(&self) -> Result<Option<Lock>, HomeError> {
        self.mark_unopened()?;
        let path = self.get_path(LOCK_FILE);
        let file = create_private_file_options().open(&path).map_err(wrap_io_error(&path))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Lock { _file: file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(HomeError::File { path, cause }),
        }
    }

    fn get_path(&self, name: &str) -> PathBuf {
        self.directory.join(name)
    }

    fn read_keys(&self, name: &str) -> Result<Vec<[u8; 32]>, HomeError> {
        let path = self.get_path(name);
        match fs::read(&path).map_err(wrap_io_error(&path))?.as_chunks() {
            (keys @ [_, ..], []) => Ok(keys.to_vec()),
            _ => Err(HomeError::Key(path)),
        }
    }

    /// Replaces a file so that a crash leaves either the old one or the new one.
    fn write_file(&self, name: &str, contents: &[u8]) -> Result<(), HomeError> {
        let (path, temporary_path) = (self.get_path(name), self.get_path(&format!("{name}.new")));
        let replace = || {
            let mut file = create_private_file_options().truncate(true).open(&temporary_path)?;
            file.write_all(contents)?;
            // After `sudo wayfare join`, the host's own user must still be able to read it.
            if file.metadata()?.uid() == 0 {
                let directory = self.directory.metadata()?;
                fchown(&file, Some(directory.uid()), Some(directory.gid()))?;
            }
            file.sync_all()?;
            fs::rename(&temporary_path, &path)?;
            File::open(&self.directory)?.sync_all()
        };
        replace().map_err(wrap_io_error(&path))
    }
}

impl AsRef<Path> for Home {
    fn as_ref(&self) -> &Path {
        &self.directory
    }
}

pub(crate) fn wrap_io_error(path: &Path) -> impl FnOnce(io::Error) -> HomeError {
    move |cause| HomeError::File { path: path.to_owned(), cause }
}
