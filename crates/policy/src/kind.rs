//! Grants in command-line form: a kind, followed by the words of its subject.
//!
//! The words are converted to the value that `policy.toml` would hold and read by the same parser,
//! so the file, `wayfare allow` and `run --allow` cannot disagree.

use std::fmt;
use std::path::Path;

use toml_edit::{Array, Item, Value};
use wayfare_engine::os_text::encode_os_string;
use wayfare_os::{AddressPattern, Grant, Permission, ProgramGrant, find_system_program};

use super::{PolicyError, join_with_commas, parse};

/// The kind of resource that a grant covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GrantKind {
    /// Reading files.
    Read,
    /// Writing files.
    Write,
    /// Running programs.
    Exec,
    /// Opening outbound connections.
    Connect,
    /// Listening on a port.
    Listen,
    /// Showing windows.
    Screen,
    /// Sending e-mail.
    Email,
}

impl GrantKind {
    /// Every kind.
    pub const ALL: [Self; 7] = [
        Self::Read,
        Self::Write,
        Self::Exec,
        Self::Connect,
        Self::Listen,
        Self::Screen,
        Self::Email,
    ];

    /// Parses the name of a kind, ignoring case.
    pub fn parse(word: &str) -> Result<Self, PolicyError> {
        let kind = Self::ALL.into_iter().find(|kind| kind.as_key().eq_ignore_ascii_case(word));
        kind.ok_or_else(|| {
            PolicyError::Usage(format!(
                "{word:?} is not a kind of grant: use one of {}",
                join_with_commas(Self::ALL)
            ))
        })
    }

    pub(super) fn as_key(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Exec => "exec",
            Self::Connect => "connect",
            Self::Listen => "listen",
            Self::Screen => "screen",
            Self::Email => "email",
        }
    }

    /// Returns the key that holds the subject in the long form of a grant.
    pub(super) fn get_subject_key(self) -> Option<&'static str> {
        match self {
            Self::Read | Self::Write => Some("path"),
            Self::Exec => Some("program"),
            Self::Connect | Self::Listen | Self::Email => Some("address"),
            Self::Screen => None,
        }
    }

    pub(super) fn from_grant(grant: &Grant) -> Self {
        match grant {
            Grant::Read(_) => Self::Read,
            Grant::Write(_) => Self::Write,
            Grant::Exec(_) => Self::Exec,
            Grant::Connect(_) => Self::Connect,
            Grant::Listen(_) => Self::Listen,
            Grant::Screen => Self::Screen,
            Grant::Email(_) => Self::Email,
        }
    }

    /// Converts `what` to a TOML value, resolving a relative path against `directory`.
    pub(super) fn build_value(
        self,
        what: &[String],
        directory: &Path,
    ) -> Result<Value, PolicyError> {
        let path = |word: &str| match word {
            // The parser rejects these with a specific error.
            _ if word.is_empty() || word.starts_with('~') => word.to_owned(),
            "*" if self == Self::Exec => word.to_owned(),
            _ if self == Self::Exec && !word.contains('/') => {
                format_path(&find_system_program(word))
            }
            _ if word.split('/').any(|part| part == "..") => directory
                .join(encode_os_string(word))
                .canonicalize()
                .map_or_else(|_| word.to_owned(), |path| format_path(&path)),
            _ => format_path(
                &directory
                    .join(encode_os_string(word))
                    .components()
                    .collect::<std::path::PathBuf>(),
            ),
        };
        let command = |words: &[String]| {
            let program = words.first().map(|program| path(program));
            Value::Array(program.into_iter().chain(words.iter().skip(1).cloned()).collect())
        };
        Ok(match (self, what) {
            (_, [word]) if word.starts_with('{') || self == Self::Exec && word.starts_with('[') => {
                word.parse().map_err(|error: toml_edit::TomlError| {
                    PolicyError::Usage(error.message().to_owned())
                })?
            }
            (Self::Screen, []) => true.into(),
            (Self::Screen, [word]) if word == "true" => true.into(),
            (Self::Read | Self::Write, [word]) => path(word).into(),
            (Self::Connect | Self::Listen | Self::Email, [word]) => word.into(),
            (Self::Exec, [word]) => match split_command(word, directory) {
                Some(words) => command(&words),
                None => path(word).into(),
            },
            (Self::Exec, [_, ..]) => command(what),
            _ => {
                let expected = self
                    .get_subject_key()
                    .map_or("nothing more".into(), |subject| format!("one {subject}"));
                return Err(PolicyError::Usage(format!("`{self}` takes {expected}")));
            }
        })
    }

    pub(super) fn parse_grant(self, value: &Value) -> Result<Grant, PolicyError> {
        match parse::parse_rule(self, &Item::Value(value.clone())) {
            Ok(rule) if rule.via.is_empty() => Ok(rule.grant),
            Ok(_) => Err(PolicyError::Usage("give the hosts with --via".into())),
            Err(error) => Err(PolicyError::Usage(error.message)),
        }
    }

    /// Parses `what` as a permission, as `require` and `policy explain` do.
    pub fn parse_permission(
        self,
        what: &[String],
        directory: &Path,
    ) -> Result<Permission, PolicyError> {
        Ok(match self.parse_grant(&self.build_value(what, directory)?)? {
            Grant::Read(path) => Permission::Read(path),
            Grant::Write(path) => Permission::Write(path),
            Grant::Exec(ProgramGrant { program, arguments, .. }) => Permission::Exec {
                program: program.ok_or_else(|| PolicyError::Usage("name one program".into()))?,
                arguments: arguments.unwrap_or_default(),
            },
            Grant::Connect(address) => Permission::Connect(address.to_endpoint()),
            Grant::Listen(address) => Permission::Listen(address.to_endpoint()),
            Grant::Screen => Permission::Screen,
            Grant::Email(to) => Permission::Email(to),
        })
    }
}

impl fmt::Display for GrantKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.as_key())
    }
}

/// Splits `line` into a program and its arguments, unless it is one word or a file in `directory`.
pub fn split_command(line: &str, directory: &Path) -> Option<Vec<String>> {
    shlex::split(line).filter(|words| words.len() > 1 && !directory.join(line).exists())
}

/// Parses the `KIND:WHAT` of `run --allow`. Its paths must be absolute, as [`resolve_launch_grant`]
/// makes them.
pub fn parse_launch_grant(text: &str) -> Result<Grant, PolicyError> {
    let (kind, value) = parse_launch_value(text, Path::new(""))?;
    kind.parse_grant(&value)
}

/// Validates the `KIND:WHAT` in `text`, and makes its paths absolute relative to `directory`.
pub fn resolve_launch_grant(text: &str, directory: &Path) -> Result<String, PolicyError> {
    let (kind, value) = parse_launch_value(text, directory)?;
    kind.parse_grant(&value)?;
    Ok(format!("{kind}:{}", value.as_str().map_or_else(|| value.to_string(), str::to_owned)))
}

fn parse_launch_value(text: &str, directory: &Path) -> Result<(GrantKind, Value), PolicyError> {
    let (kind, what) =
        text.split_once(':').map_or((text, None), |(kind, what)| (kind, Some(what.to_owned())));
    let kind = GrantKind::parse(kind)?;
    Ok((kind, kind.build_value(what.as_slice(), directory)?))
}

/// Returns the narrowest plain grant that covers `permission`. A program's arguments are fixed only
/// if `exactly` is set.
pub fn build_minimal_grant(permission: &Permission, exactly: bool) -> Grant {
    match permission.clone() {
        Permission::Inspect(path) | Permission::Read(path) => Grant::Read(path),
        Permission::Write(path) => Grant::Write(path),
        Permission::Exec { program, arguments } => {
            Grant::Exec(ProgramGrant::new(Some(program), exactly.then_some(arguments)))
        }
        Permission::Connect(to) => Grant::Connect(AddressPattern::from(&to)),
        Permission::Listen(on) => Grant::Listen(AddressPattern::from(&on)),
        Permission::Screen => Grant::Screen,
        Permission::Email(to) => Grant::Email(to),
    }
}

/// Returns the subject of `grant` as the words that [`GrantKind::build_value`] parses, without a
/// program's options.
pub(super) fn format_subject_words(grant: &Grant) -> Vec<String> {
    match grant {
        Grant::Read(path) | Grant::Write(path) => vec![format_path(path)],
        Grant::Exec(ProgramGrant { program, arguments, .. }) => {
            let program = program.as_deref().map_or_else(|| "*".into(), format_path);
            match arguments {
                None if program.contains(char::is_whitespace) => vec![program, "**".into()],
                None => vec![program],
                Some(none) if none.is_empty() => vec![Array::from_iter([program]).to_string()],
                Some(arguments) => [&[program], &arguments[..]].concat(),
            }
        }
        Grant::Connect(address) | Grant::Listen(address) => vec![address.to_string()],
        Grant::Screen => Vec::new(),
        Grant::Email(to) => vec![to.clone()],
    }
}

/// Formats `grant` as the shell-quoted arguments that follow `wayfare allow OWNER`.
pub(super) fn format_grant_arguments(grant: &Grant, via: &[String]) -> String {
    let what = format_subject_words(grant);
    let via = via.iter().flat_map(|host| ["--via", host]);
    let mut line = vec![GrantKind::from_grant(grant).as_key()];
    if what.iter().any(|word| word.starts_with('-')) {
        line.extend(via.chain(["--"]).chain(what.iter().map(String::as_str)));
    } else {
        line.extend(what.iter().map(String::as_str).chain(via));
    }
    line.into_iter().map(quote_shell_word).collect::<Vec<_>>().join(" ")
}

/// Quotes `word` so that neither a terminal nor a shell interprets it. An agent chooses the word,
/// and a user pastes it.
pub fn quote_shell_word(word: &str) -> String {
    let is_printable = |c: char| "\\'\"".contains(c) || c.escape_debug().len() == 1;
    let shown: String = word.chars().map(|c| if is_printable(c) { c } else { '?' }).collect();
    shlex::try_quote(&shown).map_or_else(|_| "?".into(), Into::into)
}

fn format_path(path: &Path) -> String {
    wayfare_engine::os_text::decode_os_str(path)
}
