//! Edits `policy.toml` in memory, and replaces the file atomically.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use toml_edit::{DocumentMut, Item, Table};

use crate::{Policy, PolicyError, live};

const BYTE_ORDER_MARK: char = '\u{feff}';

pub(crate) struct PolicyEditor {
    file: PathBuf,
    original: String,
    pub before: Policy,
    document: DocumentMut,
    home: File,
}

impl PolicyEditor {
    pub fn open(home: &Path) -> Result<Self, PolicyError> {
        let lock = lock_home(home)?;
        let file = live::get_policy_path(home);
        let original = live::read_policy_text(&file)?;
        let before = Policy::parse(&original, &file)?;
        let document = original.parse().map_err(|error| PolicyError::Usage(format!("{error}")))?;
        Ok(Self { file, original, before, document, home: lock })
    }

    /// Returns `key` in the entry of `owner`, creating the entry if necessary. A missing key is
    /// `Item::None`.
    pub fn key(&mut self, owner: &str, key: &str) -> &mut Item {
        let mut table = Table::new();
        if self.document.is_empty() {
            // A file of comments alone keeps them at its top.
            let comments = self.original.trim_start_matches(BYTE_ORDER_MARK).trim_end();
            table.decor_mut().set_prefix(if comments.is_empty() {
                String::new()
            } else {
                format!("{comments}\n\n")
            });
            self.document.set_trailing("");
        }
        let mut no_owners = Table::new();
        no_owners.set_implicit(true);
        let owners = self.document["owner"].or_insert(Item::Table(no_owners));
        let spellings = owners
            .as_table_like()
            .into_iter()
            .flat_map(|owners| owners.iter().map(|(name, _)| name));
        let spelling = spellings
            .filter(|name| name.eq_ignore_ascii_case(owner))
            .last()
            .unwrap_or(owner)
            .to_owned();
        let new_entry = if owners.is_table() {
            Item::Table(table)
        } else {
            toml_edit::value(table.into_inline_table())
        };
        &mut owners[&spelling].or_insert(new_entry)[key]
    }

    /// Writes the file with its original line endings, and returns the new policy.
    pub fn save(self) -> Result<Policy, PolicyError> {
        let mut text = self.document.to_string();
        if self.original.contains("\r\n") {
            text = text.replace("\r\n", "\n").replace('\n', "\r\n");
        }
        let policy = Policy::parse(&text, &self.file)?;
        replace_file(&self.home, &self.file, &text).map(|()| policy)
    }
}

/// Opens and locks the directory `home`, so that concurrent edits lose no change.
pub(crate) fn lock_home(home: &Path) -> Result<File, PolicyError> {
    let lock = File::open(home).and_then(|directory| directory.lock().map(|()| directory));
    lock.map_err(|reason| PolicyError::File { verb: "open", file: home.to_owned(), reason })
}

pub(crate) fn replace_file(home: &File, file: &Path, text: &str) -> Result<(), PolicyError> {
    let wrap_error = |reason| PolicyError::File { verb: "write", file: file.to_owned(), reason };
    write_atomically(home, &file.canonicalize().unwrap_or_else(|_| file.to_owned()), text)
        .map_err(wrap_error)
}

fn write_atomically(home: &File, file: &Path, text: &str) -> io::Result<()> {
    let temporary_path = file.with_added_extension("new");
    let mut output = File::options()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(&temporary_path)?;
    output.write_all(text.as_bytes())?;
    if let Ok(old) = fs::metadata(file) {
        output.set_permissions(old.permissions())?;
    }
    // After `sudo wayfare allow`, the host's own user must still be able to read it.
    let reference_metadata = fs::metadata(file).or_else(|_| home.metadata())?;
    if output.metadata()?.uid() == 0 {
        fchown(&output, Some(reference_metadata.uid()), Some(reference_metadata.gid()))?;
    }
    output.sync_all()?;
    fs::rename(temporary_path, file)?;
    home.sync_all()
}
