//! `glob`.
//!
//! A directory is listed only for a pattern component that contains wildcards. Earlier components
//! are never accessed, so a visitor can search a granted directory without permission on its
//! ancestors.

mod types;

use std::ops::ControlFlow::{self, Break, Continue};

use serde::{Deserialize, Serialize};
use wayfare_engine::meter;
use wayfare_engine::os::{Entry, FileKind, OsRequest};

use super::file::path;
use crate::exception::{Result, bail};
use crate::interp::builtin::Builtin;
use crate::io::build_posix_error;
use crate::io::replay::{ReplayContext, reply};
use crate::pattern::glob_matches;
use crate::value::Value;
use types::Types;

pub(super) const COMMANDS: &[Builtin] =
    &[Builtin::replaying("glob", "?-option ...? ?pattern ...?", run_glob)];

const OPTIONS: [&str; 7] =
    ["-directory", "-join", "-nocomplain", "-path", "-tails", "-types", "--"];

#[derive(Default)]
struct Options<'a> {
    /// `-directory` or `-path`, with its value.
    start: Option<(&'static str, &'a Value)>,
    joins: bool,
    may_be_empty: bool,
    tails: bool,
    types: Types,
    patterns: &'a [Value],
}

/// A search in progress.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Walk {
    /// The next is last.
    pending: Vec<GlobCandidate>,
    found: Vec<Value>,
}

/// A path that matches a prefix of a pattern, and the rest of that pattern.
#[derive(Clone, Serialize, Deserialize)]
struct GlobCandidate {
    path: String,
    rest: String,
    /// The file type from a directory listing, if known.
    kind: Option<FileKind>,
    /// Whether the pattern starts with `~`, which is expanded in the results.
    starts_at_home: bool,
}

fn run_glob(replay: &mut ReplayContext, args: &[Value]) -> Result<Value> {
    let options = Options::parse(args)?;
    let (base, prefix) = match options.start {
        None => Default::default(),
        Some(("-directory", directory)) => (directory.to_string(), String::new()),
        Some((_, start)) => {
            let start = start.text();
            let (directory, name) = start.split_at(start.rfind('/').map_or(0, |slash| slash + 1));
            (directory.to_owned(), name.chars().flat_map(|character| ['\\', character]).collect())
        }
    };
    let patterns = || match options.joins {
        true => vec![options.patterns.iter().map(Value::to_string).collect::<Vec<_>>().join("/")],
        false => options.patterns.iter().map(Value::to_string).collect(),
    };
    let start = || {
        let mut pending = Vec::new();
        for pattern in patterns() {
            let expanded = expand_braces(format!("{prefix}{pattern}"))?.into_iter();
            pending.extend(expanded.map(|pattern| GlobCandidate::new(&base, &pattern)));
        }
        pending.reverse();
        Ok(Walk { pending, found: Vec::new() })
    };
    let mut found = replay
        .run_loop_with_state(start, |replay, walk| {
            walk.process_next_candidate(replay, &options.types)
        })?
        .found;
    if found.is_empty() && !options.may_be_empty {
        let patterns = patterns();
        let plural = if patterns.len() == 1 { "" } else { "s" };
        bail!(
            ["TCL", "OPERATION", "GLOB", "NOMATCH"],
            "no files matched glob pattern{plural} \"{}\"",
            patterns.join(" ")
        );
    }
    if options.tails {
        for path in &mut found {
            let tail = path.text().get(base.len()..).map(|tail| {
                let tail = tail.trim_start_matches('/');
                Value::from([if tail.starts_with('~') { "./" } else { "" }, tail].concat())
            });
            *path = tail.filter(|tail| !tail.is_empty()).unwrap_or_else(|| ".".into());
        }
    }
    Ok(found.into())
}

impl<'a> Options<'a> {
    fn parse(mut words: &'a [Value]) -> Result<Self> {
        let mut options = Self::default();
        while let [word, rest @ ..] = words
            && word.text().starts_with('-')
        {
            words = rest;
            match word.match_keyword("option", &OPTIONS)? {
                "-join" => options.joins = true,
                "-nocomplain" => options.may_be_empty = true,
                "-tails" => options.tails = true,
                "--" => break,
                option => {
                    let Some(value) = words.split_off_first() else {
                        bail!(["TCL", "ARGUMENT", "MISSING"], "missing argument to \"{option}\"");
                    };
                    options.set_option(option, value)?;
                }
            }
        }
        if options.tails && options.start.is_none() {
            bail!(
                ["TCL", "OPERATION", "GLOB", "BADOPTIONCOMBINATION"],
                "\"-tails\" must be used with either \"-directory\" or \"-path\""
            );
        }
        Ok(Self { patterns: words, ..options })
    }

    fn set_option(&mut self, option: &'static str, value: &'a Value) -> Result<()> {
        if option == "-types" {
            self.types = Types::parse(value.as_list()?)?;
        } else if let Some((earlier, _)) = self.start.replace((option, value)) {
            let reason = if earlier == option {
                "may only be used once".into()
            } else {
                format!("cannot be used with \"{earlier}\"")
            };
            bail!(["TCL", "OPERATION", "GLOB", "BADOPTIONCOMBINATION"], "\"{option}\" {reason}");
        }
        Ok(())
    }
}

/// The characters of a pattern that no backslash protects, with their offsets.
fn iter_unescaped(pattern: &str) -> impl Iterator<Item = (usize, char)> {
    meter::work(pattern.len());
    let mut is_escaped = false;
    pattern.char_indices().filter(move |&(_, character)| {
        let was_escaped = is_escaped;
        is_escaped = !was_escaped && character == '\\';
        !was_escaped && !is_escaped
    })
}

fn unescape_component(part: &str) -> String {
    let mut characters = part.chars();
    std::iter::from_fn(|| {
        characters.next().map(|character| {
            if character == '\\' { characters.next().unwrap_or(character) } else { character }
        })
    })
    .collect()
}

/// The patterns that `a{b,c}` stands for, in order.
fn expand_braces(pattern: String) -> Result<Vec<String>> {
    let (mut pending, mut plain) = (vec![pattern], Vec::new());
    while let Some(pattern) = pending.pop() {
        let delimiters = find_first_brace_group(&pattern)?;
        let (Some(&open), Some(&close)) = (delimiters.first(), delimiters.last()) else {
            plain.push(pattern);
            continue;
        };
        for choice in delimiters.windows(2).rev() {
            meter::reserve(pattern.len() + size_of::<GlobCandidate>());
            pending.push(
                [&pattern[..open], &pattern[choice[0] + 1..choice[1]], &pattern[close + 1..]]
                    .concat(),
            );
        }
    }
    Ok(plain)
}

/// The offsets of the first outermost braces and of the commas between them.
fn find_first_brace_group(pattern: &str) -> Result<Vec<usize>> {
    let (mut delimiters, mut depth) = (Vec::new(), 0usize);
    for (offset, character) in iter_unescaped(pattern) {
        match (character, depth) {
            ('}', 0) => {
                bail!(["TCL", "OPERATION", "GLOB", "BALANCE"], "unmatched close-brace in file name")
            }
            ('}', 1) => return Ok([delimiters, vec![offset]].concat()),
            ('{', 0) | (',', 1) => delimiters.push(offset),
            _ => {}
        }
        depth = depth + usize::from(character == '{') - usize::from(character == '}');
    }
    if depth > 0 {
        bail!(["TCL", "OPERATION", "GLOB", "BALANCE"], "unmatched open-brace in file name");
    }
    Ok(delimiters)
}

impl GlobCandidate {
    fn new(base: &str, pattern: &str) -> Self {
        let path = match base {
            "" if pattern.starts_with('/') => "/",
            "" if pattern.is_empty() || pattern.starts_with("\\~") => ".",
            _ => base,
        };
        let starts_at_home = base.is_empty() && pattern.starts_with('~');
        Self { path: path.into(), rest: pattern.replace("\\/", "/"), kind: None, starts_at_home }
    }

    /// Appends the components without wildcards to `path`. Returns the first component with
    /// wildcards, if any.
    fn skip_literal_components(&mut self) -> Option<String> {
        while !self.rest.trim_start_matches('/').is_empty() {
            let rest = self.rest.trim_start_matches('/');
            let (part, after) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            let part = part.to_owned();
            (self.rest, self.kind) = (after.to_owned(), None);
            if iter_unescaped(&part).any(|(_, character)| matches!(character, '*' | '?' | '[')) {
                return Some(part);
            }
            path::push_name(&mut self.path, &unescape_component(&part));
        }
        None
    }
}

impl Walk {
    fn process_next_candidate(
        &mut self,
        replay: &mut ReplayContext,
        types: &Types,
    ) -> Result<ControlFlow<()>> {
        let Some(mut candidate) = self.pending.last().cloned() else { return Ok(Break(())) };
        let wildcard = candidate.skip_literal_components();
        let native = path::to_native_path(replay, &Value::from(&*candidate.path))?;
        if candidate.starts_at_home {
            (candidate.path, candidate.starts_at_home) = (native.clone(), false);
        }
        if let Some(part) = wildcard {
            let entries = list_directory(replay, &native)?;
            self.pending.pop();
            self.push_matching_entries(&candidate, &part, entries, types);
            return Ok(Continue(()));
        }
        let requires_directory = !candidate.rest.is_empty();
        if types.matches_file(replay, &native, candidate.kind, requires_directory)? {
            let mut path = candidate.path;
            if requires_directory {
                path::push_name(&mut path, "");
            }
            self.found.push(path.into());
        }
        self.pending.pop();
        Ok(Continue(()))
    }

    /// Pushes a candidate for each of `entries` that matches `part`.
    fn push_matching_entries(
        &mut self,
        candidate: &GlobCandidate,
        part: &str,
        entries: Vec<Entry>,
        types: &Types,
    ) {
        let is_last = candidate.rest.trim_start_matches('/').is_empty();
        let matches_hidden =
            part.starts_with('.') || part.starts_with("\\.") || is_last && types.hidden;
        let dots = [".", ".."].map(|name| Entry { name: name.into(), kind: FileKind::Directory });
        for Entry { name, kind } in dots.into_iter().chain(entries).rev() {
            let can_descend =
                candidate.rest.is_empty() || matches!(kind, FileKind::Directory | FileKind::Link);
            if can_descend
                && name.starts_with('.') == matches_hidden
                && glob_matches(part, &name, false)
            {
                meter::reserve(candidate.path.len() + name.len() + candidate.rest.len());
                // Without the `./` prefix, another command would expand the name as a home
                // directory.
                let directory = if candidate.path.is_empty() && name.starts_with('~') {
                    "."
                } else {
                    &candidate.path
                };
                self.pending.push(GlobCandidate {
                    path: path::join_entry(directory, &name),
                    rest: candidate.rest.clone(),
                    kind: Some(kind),
                    starts_at_home: false,
                });
            }
        }
    }
}

/// Returns the entries of `directory`, or none if it does not exist.
fn list_directory(replay: &mut ReplayContext, directory: &str) -> Result<Vec<Entry>> {
    match replay.request_os(OsRequest::List {
        path: if directory.is_empty() { "." } else { directory }.into(),
    })? {
        Ok(entries) => Ok(reply!(Entries, entries)),
        Err(error) if error.name == "EACCES" => {
            Err(build_posix_error(format_args!("couldn't read directory \"{directory}\""), &error))
        }
        Err(_) => Ok(Vec::new()),
    }
}
