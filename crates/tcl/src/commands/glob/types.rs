//! The `-types` of `glob`.

use wayfare_engine::os::{AccessMode, FileKind, Metadata, OsRequest};

use crate::exception::{Result, bail};
use crate::io::replay::{ReplayContext, reply};
use crate::value::Value;

#[derive(Default)]
pub(super) struct Types {
    /// A file must be of one of these, if there are any.
    kinds: Vec<FileKind>,
    /// It must allow all of these.
    permissions: Vec<AccessMode>,
    read_only: bool,
    pub hidden: bool,
}

impl Types {
    pub fn parse(words: &[Value]) -> Result<Self> {
        let (mut types, mut has_mac_type) = (Self::default(), false);
        for word in words {
            match &*word.text() {
                "b" => types.kinds.push(FileKind::BlockDevice),
                "c" => types.kinds.push(FileKind::CharacterDevice),
                "d" => types.kinds.push(FileKind::Directory),
                "f" => types.kinds.push(FileKind::File),
                "l" => types.kinds.push(FileKind::Link),
                "p" => types.kinds.push(FileKind::Fifo),
                "s" => types.kinds.push(FileKind::Socket),
                "r" => types.permissions.push(AccessMode::Read),
                "w" => types.permissions.push(AccessMode::Write),
                "x" => types.permissions.push(AccessMode::Execute),
                "readonly" => types.read_only = true,
                "hidden" => types.hidden = true,
                // The types and creators of classic Mac OS are allowed everywhere, and mean nothing.
                other if other.len() == 4 || other.starts_with("macintosh ") => {
                    if std::mem::replace(&mut has_mac_type, true) {
                        bail!(
                            ["TCL", "ARGUMENT", "BAD"],
                            "only one MacOS type or creator argument to \"-types\" allowed"
                        );
                    }
                }
                _ => bail!(["TCL", "ARGUMENT", "BAD"], "bad argument to \"-types\": {word}"),
            }
        }
        Ok(types)
    }

    /// Returns whether `path` exists and matches these types. `listed` is its file type from a
    /// directory listing, if known.
    pub fn matches_file(
        &self,
        replay: &mut ReplayContext,
        path: &str,
        listed: Option<FileKind>,
        requires_directory: bool,
    ) -> Result<bool> {
        let link_kind = match listed {
            None => find_metadata(replay, path, false)?.map(|file| file.kind),
            known => known,
        };
        let Some(link_kind) = link_kind else { return Ok(false) };
        let follows_link =
            link_kind == FileKind::Link && (requires_directory || !self.kinds.is_empty());
        let kind = if follows_link {
            find_metadata(replay, path, true)?.map_or(link_kind, |file| file.kind)
        } else {
            link_kind
        };
        let matches_kind =
            self.kinds.is_empty() || self.kinds.contains(&link_kind) || self.kinds.contains(&kind);
        let is_hidden = path.rsplit('/').next().is_some_and(|name| name.starts_with('.'));
        if !matches_kind
            || requires_directory && kind != FileKind::Directory
            || self.hidden && !is_hidden
        {
            return Ok(false);
        }
        for permission in [AccessMode::Read, AccessMode::Write, AccessMode::Execute] {
            let request = OsRequest::Access { path: path.into(), permission: Some(permission) };
            if self.permissions.contains(&permission) && replay.request_os(request)?.is_err() {
                return Ok(false);
            }
        }
        Ok(!self.read_only
            || find_metadata(replay, path, true)?.is_some_and(|file| file.mode & 0o222 == 0))
    }
}

fn find_metadata(replay: &mut ReplayContext, path: &str, follow: bool) -> Result<Option<Metadata>> {
    let Ok(found) = replay.request_os(OsRequest::Stat { path: path.into(), follow })? else {
        return Ok(None);
    };
    Ok(Some(*reply!(Metadata, found)))
}
