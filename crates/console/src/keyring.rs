//! The console's secrets, in the home's `console` directory.
//!
//! Each secret is a file named after its kind and its hash. So any process that can write to the
//! home can create one, with or without a serving host, no secret can be read back, and removal
//! takes effect immediately.

use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, chown};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use wayfare_host::{Home, Name};

const ADDRESS: &str = "address";
const ID: &str = "id";

/// An error in accessing the keyring.
#[derive(Debug, thiserror::Error)]
pub enum KeyringError {
    /// A file operation failed.
    #[error("{path}: {cause}")]
    File {
        /// The file or directory.
        path: PathBuf,
        /// The error from the operating system.
        cause: io::Error,
    },
    /// The console is disabled.
    #[error("this host has no console: remove `console = \"none\"` from host.toml, and restart it")]
    Off,
    /// No token has this name.
    #[error("there is no token named {0}: `wayfare console tokens` lists them")]
    NoToken(Name),
}

type Result<T> = std::result::Result<T, KeyringError>;

/// The login codes, sessions and API tokens of a home's console.
pub struct Keyring {
    directory: PathBuf,
    /// The home's user, who must be able to read what `sudo wayfare console` writes.
    user: u32,
}

/// The metadata of an API token.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Token {
    /// The token's name.
    pub name: Name,
    /// The requests that the token may make.
    pub scope: TokenScope,
    /// When the token was issued.
    pub created: SystemTime,
}

/// The requests that an API token may make.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TokenScope {
    /// Only `GET /metrics`.
    Metrics,
    /// Only requests that change nothing.
    ReadOnly,
    /// Every request.
    Full,
}

impl TokenScope {
    /// Returns the text that follows the token's name in its file.
    fn get_suffix(self) -> &'static str {
        match self {
            Self::Metrics => " metrics-only",
            Self::ReadOnly => " read-only",
            Self::Full => "",
        }
    }
}

/// A browser's two secrets. See `guard` for why there are two.
pub(crate) struct Session {
    pub cookie: String,
    pub key: String,
}

#[derive(Clone, Copy)]
enum SecretKind {
    Login,
    Session,
    Token,
}

impl SecretKind {
    fn get_prefix(self) -> &'static str {
        match self {
            Self::Login => "login-",
            Self::Session => "session-",
            Self::Token => "token-",
        }
    }

    fn get_lifetime(self) -> Duration {
        match self {
            Self::Login => Duration::from_mins(15),
            Self::Session => Keyring::SESSION_LIFETIME,
            Self::Token => Duration::MAX,
        }
    }
}

/// A secret's file.
struct Entry {
    path: PathBuf,
    contents: String,
    created: SystemTime,
}

impl Keyring {
    pub(crate) const SESSION_LIFETIME: Duration = Duration::from_hours(7 * 24);

    /// Opens the keyring of `home`, creating its directory if necessary.
    pub fn open(home: &Home) -> Result<Self> {
        let user = home.directory().metadata().map_err(wrap_io_error(home.directory()))?.uid();
        let directory = home.directory().join("console");
        let created = DirBuilder::new().recursive(true).mode(0o700).create(&directory);
        created
            .and_then(|()| chown(&directory, Some(user), None))
            .map_err(wrap_io_error(&directory))?;
        Ok(Self { directory, user })
    }

    /// Returns a single-use URL that logs one browser in.
    pub fn create_login_link(&self) -> Result<String> {
        let address = self.read_file(ADDRESS)?.ok_or(KeyringError::Off)?;
        Ok(format!("{address}/login?code={}", self.issue_secret(SecretKind::Login, "")?))
    }

    /// Logs every browser out.
    pub fn end_all_sessions(&self) -> Result<()> {
        let entries =
            [self.list_entries(SecretKind::Login)?, self.list_entries(SecretKind::Session)?];
        entries.iter().flatten().try_for_each(|entry| remove_file_durably(&entry.path).map(drop))
    }

    /// Issues an API token and returns its secret. It replaces any token called `name`.
    pub fn issue_token(&self, name: &Name, scope: TokenScope) -> Result<String> {
        self.remove_token(name)?;
        self.issue_secret(SecretKind::Token, &format!("{name}{}", scope.get_suffix()))
    }

    /// Revokes the token called `name`.
    pub fn revoke_token(&self, name: &Name) -> Result<()> {
        self.remove_token(name)?.then_some(()).ok_or_else(|| KeyringError::NoToken(name.clone()))
    }

    /// Returns every API token, sorted by name.
    pub fn list_tokens(&self) -> Result<Vec<Token>> {
        let mut tokens: Vec<_> =
            self.list_entries(SecretKind::Token)?.iter().filter_map(Entry::parse_token).collect();
        tokens.sort();
        Ok(tokens)
    }

    pub(crate) fn find_token(&self, secret: &str) -> Option<Token> {
        self.find_secret(SecretKind::Token, secret)?.parse_token()
    }

    /// Exchanges the login `code` for a session. Of two callers with one code, only one can remove
    /// its file.
    pub(crate) fn begin_session(&self, code: &str) -> Result<Option<Session>> {
        match self.find_secret(SecretKind::Login, code) {
            Some(login) if remove_file_durably(&login.path)? => {
                let key = generate_secret();
                Ok(Some(Session {
                    cookie: self.issue_secret(SecretKind::Session, &hash_secret(&key))?,
                    key,
                }))
            }
            _ => Ok(None),
        }
    }

    /// Returns whether `key` belongs to the session of `cookie`, or `None` if there is no such
    /// session.
    pub(crate) fn check_session(&self, cookie: &str, key: &str) -> Option<bool> {
        Some(self.find_secret(SecretKind::Session, cookie)?.contents == hash_secret(key))
    }

    pub(crate) fn end_session(&self, cookie: &str) -> Result<()> {
        remove_file_durably(&self.get_secret_path(SecretKind::Session, cookie)).map(drop)
    }

    pub(crate) fn set_address(&self, address: Option<&str>) -> Result<()> {
        match address {
            // A host whose disk is full must still start.
            _ if self.read_file(ADDRESS)?.as_deref() == address => Ok(()),
            Some(address) => self.write_file(&self.directory.join(ADDRESS), address),
            None => remove_file_durably(&self.directory.join(ADDRESS)).map(drop),
        }
    }

    /// Returns a unique, non-secret id of this home.
    pub(crate) fn get_or_create_id(&self) -> Result<String> {
        if let Some(id) = self.read_file(ID)?.filter(|id| !id.is_empty()) {
            return Ok(id);
        }
        let id = generate_secret()[..12].to_owned();
        self.write_file(&self.directory.join(ID), &id).map(|()| id)
    }

    fn remove_token(&self, name: &Name) -> Result<bool> {
        let is_named =
            |entry: &&Entry| entry.parse_token().is_some_and(|token| token.name == *name);
        let entries = self.list_entries(SecretKind::Token)?;
        entries
            .iter()
            .filter(is_named)
            .try_fold(false, |any, it| Ok(remove_file_durably(&it.path)? || any))
    }

    fn issue_secret(&self, kind: SecretKind, contents: &str) -> Result<String> {
        for expired in self.list_entries(kind)?.iter().filter(|entry| !entry.is_unexpired(kind)) {
            remove_file_durably(&expired.path)?;
        }
        let secret = generate_secret();
        self.write_file(&self.get_secret_path(kind, &secret), contents).map(|()| secret)
    }

    fn find_secret(&self, kind: SecretKind, secret: &str) -> Option<Entry> {
        Entry::read(self.get_secret_path(kind, secret)).filter(|entry| entry.is_unexpired(kind))
    }

    fn list_entries(&self, kind: SecretKind) -> Result<Vec<Entry>> {
        let files =
            fs::read_dir(&self.directory).map_err(wrap_io_error(&self.directory))?.flatten();
        let files =
            files.filter(|it| it.file_name().to_string_lossy().starts_with(kind.get_prefix()));
        Ok(files.filter_map(|file| Entry::read(file.path())).collect())
    }

    fn get_secret_path(&self, kind: SecretKind, secret: &str) -> PathBuf {
        self.directory.join(format!("{}{}", kind.get_prefix(), hash_secret(secret)))
    }

    fn read_file(&self, name: &str) -> Result<Option<String>> {
        let path = self.directory.join(name);
        match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => read.map(Some).map_err(wrap_io_error(&path)),
        }
    }

    fn write_file(&self, path: &Path, text: &str) -> Result<()> {
        fs::write(path, text)
            .and_then(|()| chown(path, Some(self.user), None))
            .map_err(wrap_io_error(path))
    }
}

impl Entry {
    fn read(path: PathBuf) -> Option<Self> {
        let created = path.metadata().and_then(|file| file.modified()).ok()?;
        Some(Self { contents: fs::read_to_string(&path).ok()?, created, path })
    }

    fn is_unexpired(&self, kind: SecretKind) -> bool {
        self.created.elapsed().unwrap_or_default() < kind.get_lifetime()
    }

    fn parse_token(&self) -> Option<Token> {
        [TokenScope::Metrics, TokenScope::ReadOnly, TokenScope::Full].into_iter().find_map(
            |scope| {
                let name = self.contents.strip_suffix(scope.get_suffix())?.parse().ok()?;
                Some(Token { name, scope, created: self.created })
            },
        )
    }
}

/// Removes `path` and returns whether it existed. Syncs the directory, so that a revoked secret
/// stays revoked after a crash.
fn remove_file_durably(path: &Path) -> Result<bool> {
    let sync_directory = || fs::File::open(path.with_file_name("."))?.sync_all();
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        removed => {
            removed.and_then(|()| sync_directory()).map(|()| true).map_err(wrap_io_error(path))
        }
    }
}

pub(crate) fn generate_secret() -> String {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the kernel supplies random bytes");
    format!("{:032x}", u128::from_le_bytes(bytes))
}

pub(crate) fn hash_secret(secret: &str) -> String {
    blake3::hash(secret.as_bytes()).to_string()
}

fn wrap_io_error(path: &Path) -> impl FnOnce(io::Error) -> KeyringError {
    move |cause| KeyringError::File { path: path.to_owned(), cause }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logins_and_sessions_expire_and_tokens_do_not() {
        let directory = tempfile::tempdir().unwrap();
        let keyring = Keyring::open(&Home::locate(Some(directory.path().into())).unwrap()).unwrap();
        let is_valid_after = |kind, age| {
            let secret = keyring.issue_secret(kind, "").unwrap();
            let file = fs::File::open(keyring.get_secret_path(kind, &secret)).unwrap();
            file.set_modified(SystemTime::now() - age).unwrap();
            keyring.find_secret(kind, &secret).is_some()
        };
        assert!(is_valid_after(SecretKind::Login, Duration::from_mins(5)));
        assert!(!is_valid_after(SecretKind::Login, Duration::from_mins(16)));
        assert!(is_valid_after(SecretKind::Session, Duration::from_hours(6 * 24)));
        assert!(!is_valid_after(SecretKind::Session, Duration::from_hours(8 * 24)));
        assert!(is_valid_after(SecretKind::Token, Duration::from_hours(9000)));
    }
}
