//! Creating, copying, renaming and removing files.

use wayfare_engine::os::{FileKind, OsError, OsRequest};

use super::{metadata, path};
use crate::exception::{Exception, Result, bail};
use crate::io::replay::{ReplayContext, reply};
use crate::io::{build_os_error, build_posix_error, build_posix_error_with_message};
use crate::value::Value;

pub(super) const TRANSFER_USAGE: &str = "?-option value ...? source ?source ...? target";

#[derive(Clone, Copy, PartialEq)]
enum Transfer {
    Copy,
    Rename,
}

impl Transfer {
    fn get_verb(self) -> &'static str {
        if self == Self::Copy { "copying" } else { "renaming" }
    }
}

fn build_exists_error() -> OsError {
    build_os_error("EEXIST", "file already exists")
}

/// Whether `-force` is among the options, and the words after them.
fn parse_force(mut words: &[Value]) -> Result<(bool, &[Value])> {
    let mut is_forced = false;
    while let [option, rest @ ..] = words
        && option.text().starts_with('-')
    {
        words = rest;
        match option.match_exact_keyword("option", &["-force", "--"])? {
            "-force" => is_forced = true,
            _ => break,
        }
    }
    Ok((is_forced, words))
}

pub(super) fn run_file_mkdir(replay: &mut ReplayContext, names: &[Value]) -> Result<Value> {
    replay.for_each(names, |replay, name| {
        let path = path::to_native_path(replay, name)?;
        let Err(error) =
            replay.request_os(OsRequest::MakeDirectory { path: path.clone(), parents: true })?
        else {
            return Ok(());
        };
        // The error names the conflicting file, which may be an ancestor.
        let ancestor = path.match_indices('/').map(|(offset, _)| &path[..offset]);
        for ancestor in ancestor.filter(|ancestor| error.name == "ENOTDIR" && !ancestor.is_empty())
        {
            if let Some(found) =
                replay.probe_os(OsRequest::Stat { path: ancestor.into(), follow: true })?
                && reply!(Metadata, found).kind != FileKind::Directory
            {
                return Err(build_posix_error(
                    format_args!("can't create directory \"{ancestor}\""),
                    &build_exists_error(),
                ));
            }
        }
        Err(build_posix_error(format_args!("can't create directory \"{name}\""), &error))
    })?;
    Ok(Value::EMPTY)
}

pub(super) fn run_file_delete(replay: &mut ReplayContext, args: &[Value]) -> Result<Value> {
    let (recursive, names) = parse_force(args)?;
    replay.for_each(names, |replay, name| {
        let request = OsRequest::Remove { path: path::to_native_path(replay, name)?, recursive };
        let Err(error) = replay.request_os(request)? else { return Ok(()) };
        match &*error.name {
            "ENOENT" | "ENOTDIR" => Ok(()),
            "ENOTEMPTY" | "EEXIST" => Err(build_posix_error_with_message(
                format!("error deleting \"{name}\": directory not empty"),
                &build_exists_error(),
            )),
            _ => Err(build_posix_error(format_args!("error deleting \"{name}\""), &error)),
        }
    })?;
    Ok(Value::EMPTY)
}

pub(super) fn run_file_copy(replay: &mut ReplayContext, args: &[Value]) -> Result<Value> {
    transfer_files(replay, args, Transfer::Copy).map(|()| Value::EMPTY)
}

pub(super) fn run_file_rename(replay: &mut ReplayContext, args: &[Value]) -> Result<Value> {
    transfer_files(replay, args, Transfer::Rename).map(|()| Value::EMPTY)
}

fn transfer_files(replay: &mut ReplayContext, args: &[Value], kind: Transfer) -> Result<()> {
    let (is_forced, [sources @ .., target]) = parse_force(args)? else {
        return Err(Exception::usage(TRANSFER_USAGE));
    };
    if sources.is_empty() {
        return Err(Exception::usage(TRANSFER_USAGE));
    }
    if metadata::is_kind(replay, target, FileKind::Directory)? {
        return replay.for_each(sources, |replay, source| {
            let tail = path::split_directory_and_tail(replay, source)?.1;
            transfer_file(
                replay,
                kind,
                source,
                &path::join_path([&*target.text(), &tail]).into(),
                is_forced,
            )
        });
    }
    let [source] = sources else {
        let message = format!("error {}: target \"{target}\" is not a directory", kind.get_verb());
        return Err(build_posix_error_with_message(
            message,
            &build_os_error("ENOTDIR", "not a directory"),
        ));
    };
    transfer_file(replay, kind, source, target, is_forced)
}

fn transfer_file(
    replay: &mut ReplayContext,
    kind: Transfer,
    source: &Value,
    target: &Value,
    replace: bool,
) -> Result<()> {
    let (from, to, verb) = (
        path::to_native_path(replay, source)?,
        path::to_native_path(replay, target)?,
        kind.get_verb(),
    );
    let found = replay.require_os(
        OsRequest::Stat { path: from.clone(), follow: false },
        format_args!("error {verb} \"{source}\""),
    )?;
    let original = reply!(Metadata, found);
    let error_context = format!("error {verb} \"{source}\" to \"{target}\"");
    if let Some(old) = metadata::find_metadata(replay, target, false)? {
        if !replace {
            return Err(build_posix_error(error_context, &build_exists_error()));
        }
        if (old.device, old.inode) == (original.device, original.inode) {
            return Ok(());
        }
        let type_conflict =
            |message| Err(build_posix_error_with_message(message, &build_os_error("EISDIR", "")));
        match (original.kind == FileKind::Directory, old.kind == FileKind::Directory) {
            (true, false) => {
                return type_conflict(format!(
                    "can't overwrite file \"{target}\" with directory \"{source}\""
                ));
            }
            (false, true) => {
                return type_conflict(format!(
                    "can't overwrite directory \"{target}\" with file \"{source}\""
                ));
            }
            (true, true) if kind == Transfer::Copy => {
                return Err(build_posix_error(error_context, &build_exists_error()));
            }
            _ => {}
        }
    }
    let request = match kind {
        Transfer::Copy => OsRequest::Copy { from, to, replace },
        Transfer::Rename => OsRequest::Rename { from, to, replace },
    };
    replay.request_os(request)?.map(drop).map_err(|error| match &*error.name {
        "ENOTEMPTY" => build_posix_error(error_context, &build_exists_error()),
        "EINVAL" if original.kind == FileKind::Directory => build_posix_error_with_message(
            format!("{error_context}: trying to rename a volume or move a directory into itself"),
            &error,
        ),
        _ => build_posix_error(error_context, &error),
    })
}

pub(super) fn run_file_link(replay: &mut ReplayContext, args: &[Value]) -> Result<Value> {
    let (symbolic, name, target) = match args {
        [kind, name, target] => {
            (kind.match_keyword("option", &["-symbolic", "-hard"])? == "-symbolic", name, target)
        }
        [name, target] => (true, name, target),
        _ => return metadata::read_link(replay, &args[0]),
    };
    let (path, to) = (path::to_native_path(replay, name)?, path::to_native_path(replay, target)?);
    let error_context = format!("could not create new link \"{name}\"");
    if metadata::find_metadata(replay, name, false)?.is_some() {
        return Err(build_posix_error_with_message(
            format!("{error_context}: that path already exists"),
            &build_exists_error(),
        ));
    }
    let directory = path::split_last(&path).0;
    let resolved_target = if symbolic && !to.starts_with('/') {
        path::join_entry(&directory, &to)
    } else {
        to.clone()
    };
    if let Err(error) =
        replay.request_os(OsRequest::Access { path: resolved_target, permission: None })?
    {
        if replay.request_os(OsRequest::Access { path: directory, permission: None })?.is_err() {
            return Err(build_posix_error(error_context, &error));
        }
        bail!(
            ["POSIX", "ENOENT", "no such file or directory"],
            "{error_context}: target \"{target}\" doesn't exist"
        );
    }
    match replay.request_os(OsRequest::MakeLink { path, target: to, symbolic })? {
        Ok(_) => Ok(target.clone()),
        Err(error) if error.name == "ENOENT" => Err(build_posix_error(error_context, &error)),
        Err(error) => {
            Err(build_posix_error(format_args!("{error_context} pointing to \"{target}\""), &error))
        }
    }
}
