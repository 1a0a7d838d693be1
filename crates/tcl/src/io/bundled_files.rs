//! The package files bundled in an agent's image.
//!
//! Loading a package leaves its procedures in the interpreter, and those migrate with it. But they
//! may `source` more files or require more packages when first called. So before a jump the
//! package's scripts are scanned for the names of such files and packages, which are bundled and
//! scanned recursively. A file that no package names is not bundled.

use std::collections::{BTreeSet, VecDeque};
use std::ops::ControlFlow::{Break, Continue};

use serde::{Deserialize, Serialize};
use wayfare_engine::meter;
use wayfare_engine::os::{FileKind, OsReply, OsRequest};

use super::replay::ReplayContext;
use crate::commands::file::path;
use crate::commands::source::read_file;
use crate::encoding::Encoding;
use crate::exception::{Result, bail};
use crate::interp::Interp;
use crate::pattern::glob_matches;
use crate::value::{Table, Value};

/// The maximum total size of one agent's bundled files, in bytes.
const CAPACITY: usize = 16 << 20;
/// The maximum depth of referenced directories that are searched below a script.
const MAX_DEPTH: usize = 3;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct BundledFiles {
    /// The contents of files, by [`normalize_path`].
    files: Table<Value>,
    size: usize,
    /// Every file that has been loaded or found, by [`normalize_path`].
    known: Table<()>,
    /// The files still to scan, each with whether to bundle it.
    pending: VecDeque<(String, bool)>,
    /// Whether the agent has migrated. Until then, files are read from the file system.
    #[serde(rename = "is_abroad")]
    pub has_migrated: bool,
    /// Whether each package is bundled as soon as it loads, because the agent can be moved at any
    /// time.
    #[serde(rename = "stays_packed")]
    bundles_eagerly: bool,
}

/// Normalizes `path` lexically, without accessing the file system.
fn normalize_path(path: &str) -> String {
    let mut names = Vec::new();
    for name in path.split('/').filter(|name| !matches!(*name, "" | ".")) {
        if name != ".." || names.pop_if(|last| *last != "..").is_none() {
            names.push(name);
        }
    }
    [if path.starts_with('/') { "/" } else { "" }, &names.join("/")].concat()
}

impl BundledFiles {
    fn enqueue_file(&mut self, path: &str, must_bundle: bool) {
        if self.known.insert(normalize_path(path).into(), ()).is_none() {
            self.pending.push_back((path.to_owned(), must_bundle));
        }
    }
}

impl Interp {
    fn get_bundled_files(&mut self) -> &mut BundledFiles {
        self.get_io_state().bundled_files.get_or_insert_default()
    }

    /// Returns the contents of the bundled file `path`, once the agent has migrated.
    pub(crate) fn get_bundled_file(&self, path: &str) -> Option<Value> {
        let bundle =
            self.io_state.as_ref()?.bundled_files.as_ref().filter(|bundle| bundle.has_migrated)?;
        bundle.files.get(&normalize_path(path)).cloned()
    }

    /// Records that `path` is being sourced, if a package is loading.
    pub(crate) fn record_sourced_file(&mut self, path: &str) {
        if self
            .get_interp_io()
            .packages
            .as_ref()
            .is_some_and(|packages| packages.loading > 0 && packages.searching == 0)
        {
            self.get_bundled_files().enqueue_file(path, false);
        }
    }
}

/// The files, directories and packages that a script references outside its comments.
#[derive(Default)]
struct ScriptReferences {
    /// Glob patterns for file base names. A variable in a name becomes a wildcard.
    files: BTreeSet<String>,
    /// Words near file names or `file join`, which may be directory names.
    directories: BTreeSet<String>,
    packages: BTreeSet<String>,
}

impl ScriptReferences {
    fn from_script(script: &str) -> Self {
        let mut references = Self::default();
        meter::work(script.len());
        let is_relevant = |line: &&str| {
            [".tcl", "package req", "file join", "auto_path"]
                .iter()
                .any(|marker| line.contains(marker))
        };
        for line in
            script.lines().filter(|line| !line.trim_start().starts_with('#')).filter(is_relevant)
        {
            let line = line.replace("${", "$");
            let words: Vec<_> = line
                .split([' ', '\t', ';', '"', '[', ']', '{', '/'])
                .map(|word| word.trim_matches('}'))
                .filter(|word| !word.is_empty())
                .collect();
            for (index, word) in words.iter().enumerate() {
                meter::work(16);
                match words[index..] {
                    ["package", "require", "-exact", name, ..]
                    | ["package", "require", name, ..] => {
                        references.packages.insert(name.trim_start_matches(':').to_owned())
                    }
                    _ if word.ends_with("auto_path") => references.files.insert("tclIndex".into()),
                    _ if !word.ends_with(".tcl") => {
                        references.directories.insert((*word).to_owned())
                    }
                    _ if word.contains(['$', '*']) && !words.contains(&"source") => false,
                    _ => references.files.insert(
                        word.split_once('$')
                            .map_or((*word).to_owned(), |(start, _)| format!("{start}*.tcl")),
                    ),
                };
            }
        }
        references
    }

    fn has_file(&self, name: &str) -> bool {
        name != "pkgIndex.tcl"
            && self.files.iter().any(|pattern| glob_matches(pattern, name, false))
    }
}

/// Prepares an agent for migrations that it does not request.
pub(crate) fn enable_eager_bundling(replay: &mut ReplayContext) -> Result<()> {
    replay.interp.get_bundled_files().bundles_eagerly = true;
    bundle_pending_files(replay)
}

pub(crate) fn bundle_after_load(replay: &mut ReplayContext) -> Result<()> {
    let is_due = replay.run_once(|replay| {
        let is_outermost = replay.interp.get_packages().loading == 0;
        let bundle = replay.interp.get_io_state().bundled_files.as_ref();
        Ok(is_outermost && bundle.is_some_and(|bundle| bundle.bundles_eagerly))
    })?;
    if is_due { bundle_pending_files(replay) } else { Ok(()) }
}

/// Returns the packages that `script` requires by name outside its comments.
pub(super) fn list_required_packages(script: &str) -> BTreeSet<String> {
    ScriptReferences::from_script(script).packages
}

/// Bundles all files queued since the last jump.
pub(super) fn bundle_pending_files(replay: &mut ReplayContext) -> Result<()> {
    replay.run_loop(|replay| {
        let next = replay
            .interp
            .get_io_state()
            .bundled_files
            .as_ref()
            .and_then(|bundle| bundle.pending.front().cloned());
        let Some((path, must_bundle)) = next else { return Ok(Break(())) };
        // A file that is unreadable here could not have been loaded here either.
        if let Ok(bytes) =
            replay.try_once(|replay| read_file(replay, &path, &Value::from(&*path)))?
        {
            scan_file(replay, &path, &bytes, must_bundle)?;
        }
        replay.interp.get_bundled_files().pending.pop_front();
        Ok(Continue(()))
    })
}

fn scan_file(
    replay: &mut ReplayContext,
    path: &str,
    bytes: &Value,
    must_bundle: bool,
) -> Result<()> {
    let references = bytes.get_or_cache(
        |_| true,
        || Ok(ScriptReferences::from_script(&Encoding::UTF8.decode(&bytes.as_bytes())).into()),
    )?;
    let (directory, name) = path::split_last(path);
    let found = replay.run_once(|replay| find_files(replay, &directory, &references))?;
    // The package may have normalized its directory name.
    let real = replay.probe_os(OsRequest::RealPath { path: directory })?;
    let bundle = replay.interp.get_bundled_files();
    if must_bundle {
        let size = bundle.size.saturating_add(bytes.as_bytes().len());
        if size > CAPACITY {
            bail!(
                ["AGENT", "LIMIT"],
                "can't take \"{path}\" along: an agent carries at most {} MiB of its packages' files",
                CAPACITY >> 20
            );
        }
        bundle.size = size;
        bundle.files.insert(normalize_path(path).into(), bytes.clone());
        if let Some(OsReply::Text(real)) = real {
            bundle
                .files
                .insert(normalize_path(&path::join_entry(&real, &name)).into(), bytes.clone());
        }
    }
    found.as_list()?.iter().for_each(|file| bundle.enqueue_file(&file.text(), true));
    references.packages.iter().for_each(|package| bundle_package(replay.interp, package));
    Ok(())
}

/// Returns the files under `root` that match `references`.
fn find_files(
    replay: &mut ReplayContext,
    root: &str,
    references: &ScriptReferences,
) -> Result<Value> {
    let (mut directories, mut found) = (vec![(root.to_owned(), 0)], Vec::new());
    while let Some((directory, depth)) = directories.pop().filter(|_| !references.files.is_empty())
    {
        let Some(OsReply::Entries(entries)) =
            replay.probe_os(OsRequest::List { path: directory.clone() })?
        else {
            continue;
        };
        for entry in entries {
            let path = path::join_entry(&directory, &entry.name);
            if entry.kind != FileKind::Directory && references.has_file(&entry.name) {
                found.push(path);
            } else if depth < MAX_DEPTH && references.directories.contains(&entry.name) {
                directories.push((path, depth + 1));
            }
        }
    }
    Ok(Value::list(found))
}

/// Retains the `ifneeded` scripts of the unloaded package `name`, and queues their files for
/// bundling.
pub(super) fn bundle_package(interp: &mut Interp, name: &str) {
    let registries =
        interp.get_io_state().realms.values_mut().filter_map(|local| local.packages.as_mut());
    let packages = registries.filter_map(|packages| packages.known.get_mut(name));
    let mut commands = Vec::new();
    for offer in packages
        .filter(|package| package.provided.is_none())
        .flat_map(|package| &mut package.offers)
    {
        offer.is_local = false;
        commands.extend(offer.script.text().split([';', '\n']).map(Value::from));
    }
    for command in commands {
        if let Ok([command_name, .., file]) = command.as_list()
            && command_name.text().trim_start_matches(':') == "source"
        {
            interp.get_bundled_files().enqueue_file(&file.text(), true);
        }
    }
}
