//! File names, by Tcl's rules for Unix.
//!
//! A path that starts with `~` is relative to a user's home directory. So a later component that
//! starts with `~` is returned as `./~name`, to prevent that expansion.

use wayfare_engine::meter;
use wayfare_engine::os::{OsReply, OsRequest};

use crate::exception::{Result, bail};
use crate::io::replay::{ReplayContext, reply};
use crate::value::Value;

/// No system resolves a longer path, so longer ones are not sent to the host.
const MAX_PATH_LENGTH: usize = 4096;

pub(crate) fn is_absolute(path: &str) -> bool {
    path.starts_with(['/', '~'])
}

fn iter_components(path: &str) -> impl Iterator<Item = &str> {
    meter::reserve(path.len());
    path.split('/').filter(|name| !name.is_empty())
}

pub(super) fn split_path(path: &str) -> Vec<String> {
    let mut parts = Vec::from_iter(path.starts_with('/').then(|| "/".to_owned()));
    for name in iter_components(path) {
        meter::reserve(size_of::<String>());
        let guard = if name.starts_with('~') && !parts.is_empty() { "./" } else { "" };
        parts.push([guard, name].concat());
    }
    parts
}

pub(crate) fn join_path<T: std::ops::Deref<Target = str>>(
    parts: impl IntoIterator<Item = T>,
) -> String {
    let mut joined = String::new();
    for part in parts {
        let mut part = &*part;
        if is_absolute(part) {
            joined.clear();
            joined.extend(part.starts_with('/').then_some('/'));
        } else if !joined.is_empty() && part.starts_with("./~") {
            part = &part[2..];
        }
        iter_components(part).for_each(|name| push_name(&mut joined, name));
    }
    joined
}

pub(crate) fn push_name(path: &mut String, name: &str) {
    if !path.is_empty() && !path.ends_with('/') {
        path.push('/');
    }
    path.push_str(name);
}

/// Returns the path of entry `name` in `directory`.
pub(crate) fn join_entry(directory: &str, name: &str) -> String {
    let mut path = directory.to_owned();
    push_name(&mut path, name);
    path
}

pub(crate) fn split_extension(path: &str) -> (&str, &str) {
    let dot = path.rfind(['.', '/']).filter(|&offset| path[offset..].starts_with('.'));
    path.split_at(dot.unwrap_or(path.len()))
}

/// Splits `path` into its directory and its last component.
pub(crate) fn split_last(path: &str) -> (String, String) {
    let mut parts = split_path(path);
    match parts.pop() {
        Some(last) if !parts.is_empty() => (join_path(parts), last),
        Some(root) if is_absolute(&root) => (root, String::new()),
        last => (".".into(), last.unwrap_or_default()),
    }
}

/// Like [`split_last`], but first expands a path that is only a home directory.
pub(super) fn split_directory_and_tail(
    replay: &mut ReplayContext,
    path: &Value,
) -> Result<(String, String)> {
    let text = path.text();
    if text.starts_with('~') && iter_components(&text).count() == 1 {
        return Ok(split_last(&to_native_path(replay, path)?));
    }
    Ok(split_last(&text))
}

/// Returns `path` with a leading `~` expanded.
pub(crate) fn to_native_path(replay: &mut ReplayContext, path: &Value) -> Result<String> {
    expand_tilde(replay, path)?
}

/// Like [`to_native_path`], but returns an unknown home directory as the inner error.
pub(super) fn expand_tilde(replay: &mut ReplayContext, path: &Value) -> Result<Result<String>> {
    let text = path.text();
    let Some(rest) = text.strip_prefix('~') else { return Ok(Ok(text.to_string())) };
    let (user, rest) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let request = OsRequest::UserDirectory { user: (!user.is_empty()).then(|| user.to_owned()) };
    let Ok(home) = replay.request_os(request)? else { return Ok(fail_home_lookup(user)) };
    Ok(Ok(join_path([reply!(Text, home) + rest])))
}

fn fail_home_lookup(user: &str) -> Result<String> {
    if user.is_empty() {
        bail!(
            ["TCL", "VALUE", "PATH", "HOMELESS"],
            "couldn't find HOME environment variable to expand path"
        );
    }
    bail!(["TCL", "VALUE", "PATH", "NOUSER"], "user \"{user}\" doesn't exist")
}

pub(crate) fn get_working_directory(replay: &mut ReplayContext) -> Result<String> {
    Ok(reply!(
        Text,
        replay.require_os(OsRequest::WorkingDirectory, "error getting working directory name")?
    ))
}

/// The absolute path without `.`, `..` and links, though the last name may be a link.
pub(crate) fn normalize_path(replay: &mut ReplayContext, path: &Value) -> Result<String> {
    let mut path = to_native_path(replay, path)?;
    if path.is_empty() {
        return Ok(path);
    }
    if !path.starts_with('/') {
        path = join_entry(&get_working_directory(replay)?, &path);
    }
    let can_resolve = path.len() < MAX_PATH_LENGTH;
    let mut normal = String::from("/");
    for name in iter_components(&path).filter(|name| *name != ".") {
        if name == ".." {
            normal = if can_resolve { resolve_links(replay, &normal)? } else { normal };
            normal.truncate(normal.rfind('/').unwrap_or(0).max(1));
        } else {
            push_name(&mut normal, name);
        }
    }
    match normal.rsplit_once('/') {
        Some((directory, last)) if can_resolve && !directory.is_empty() => {
            Ok(join_entry(&resolve_links(replay, directory)?, last))
        }
        _ => Ok(normal),
    }
}

/// Resolves symbolic links in the longest prefix of the absolute `path` that exists and is
/// accessible.
fn resolve_links(replay: &mut ReplayContext, path: &str) -> Result<String> {
    let ends =
        std::iter::once(path.len()).chain(path.rmatch_indices('/').map(|(offset, _)| offset));
    let resolved = replay.run_once(|replay| {
        for (known, rest) in ends.filter(|&end| end > 1).map(|end| path.split_at(end)) {
            if let Some(OsReply::Text(real)) =
                replay.probe_os(OsRequest::RealPath { path: known.into() })?
            {
                return Ok(Value::from(join_path([real + rest])));
            }
        }
        Ok(path.into())
    })?;
    Ok(resolved.to_string())
}
