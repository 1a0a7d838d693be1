//! File metadata: queries, and setting times and attributes.

use wayfare_engine::os::{AccessMode, Attributes, FileKind, Metadata, OsReply, OsRequest};

use super::path;
use crate::exception::{Exception, Result, bail};
use crate::interp::name::VarName;
use crate::io::replay::{ReplayContext, reply};
use crate::io::{build_posix_error, variables};
use crate::value::Value;

pub(super) const ATTRIBUTES_USAGE: &str = "name ?-option value ...?";
const ATTRIBUTES: [&str; 3] = ["-group", "-owner", "-permissions"];

pub(super) fn check_access(
    replay: &mut ReplayContext,
    name: &Value,
    permission: Option<AccessMode>,
) -> Result<Value> {
    let Ok(path) = path::expand_tilde(replay, name)? else { return Ok(false.into()) };
    if matches!(permission, None | Some(AccessMode::Read))
        && replay.interp.get_bundled_file(&path).is_some()
    {
        return Ok(true.into());
    }
    Ok(replay.request_os(OsRequest::Access { path, permission })?.is_ok().into())
}

/// Returns the metadata of file `name`, or `None` if it does not exist.
pub(super) fn find_metadata(
    replay: &mut ReplayContext,
    name: &Value,
    follow: bool,
) -> Result<Option<Metadata>> {
    let Ok(path) = path::expand_tilde(replay, name)? else { return Ok(None) };
    let Ok(found) = replay.request_os(OsRequest::Stat { path, follow })? else { return Ok(None) };
    Ok(Some(*reply!(Metadata, found)))
}

pub(super) fn is_kind(replay: &mut ReplayContext, name: &Value, kind: FileKind) -> Result<bool> {
    if replay.interp.get_bundled_file(&name.text()).is_some() {
        return Ok(kind == FileKind::File);
    }
    Ok(find_metadata(replay, name, true)?.is_some_and(|file| file.kind == kind))
}

pub(super) fn run_file_owned(replay: &mut ReplayContext, args: &[Value]) -> Result<Value> {
    let Some(file) = find_metadata(replay, &args[0], true)? else { return Ok(false.into()) };
    Ok((file.user == variables::fetch_platform(replay)?.user_id).into())
}

/// The reply to a request about a file that must exist.
fn query_file(
    replay: &mut ReplayContext,
    name: &Value,
    request: impl FnOnce(String) -> OsRequest,
) -> Result<OsReply> {
    let path = path::to_native_path(replay, name)?;
    replay.require_os(request(path), format_args!("could not read \"{name}\""))
}

pub(super) fn get_metadata(
    replay: &mut ReplayContext,
    name: &Value,
    follow: bool,
) -> Result<Metadata> {
    Ok(*reply!(Metadata, query_file(replay, name, |path| OsRequest::Stat { path, follow })?))
}

pub(super) fn read_link(replay: &mut ReplayContext, name: &Value) -> Result<Value> {
    let request = OsRequest::ReadLink { path: path::to_native_path(replay, name)? };
    Ok(reply!(Text, replay.require_os(request, format_args!("could not read link \"{name}\""))?)
        .into())
}

pub(super) fn format_file_kind(kind: FileKind) -> &'static str {
    match kind {
        FileKind::File => "file",
        FileKind::Directory => "directory",
        FileKind::Link => "link",
        FileKind::Fifo => "fifo",
        FileKind::Socket => "socket",
        FileKind::CharacterDevice => "characterSpecial",
        FileKind::BlockDevice => "blockSpecial",
    }
}

pub(super) fn run_file_stat(
    replay: &mut ReplayContext,
    args: &[Value],
    follow: bool,
) -> Result<Value> {
    let file = get_metadata(replay, &args[0], follow)?;
    let number = |number: u64| Value::from(number.cast_signed());
    let entries = [
        ("dev", number(file.device)),
        ("ino", number(file.inode)),
        ("nlink", number(file.links)),
        ("uid", file.user.into()),
        ("gid", file.group.into()),
        ("size", number(file.size)),
        ("blocks", number(file.blocks)),
        ("blksize", number(file.block_size)),
        ("atime", file.accessed.into()),
        ("mtime", file.modified.into()),
        ("ctime", file.changed.into()),
        ("mode", file.mode.into()),
        ("type", format_file_kind(file.kind).into()),
    ];
    for (key, value) in entries {
        replay.interp.set_var(VarName::element(&args[1].text(), key), value)?;
    }
    Ok(Value::EMPTY)
}

pub(super) fn run_file_atime(replay: &mut ReplayContext, args: &[Value]) -> Result<Value> {
    let change = |time| Attributes { accessed: Some(time), ..Attributes::default() };
    Ok(update_timestamp(replay, args, "access", change)?.accessed.into())
}

pub(super) fn run_file_mtime(replay: &mut ReplayContext, args: &[Value]) -> Result<Value> {
    let change = |time| Attributes { modified: Some(time), ..Attributes::default() };
    Ok(update_timestamp(replay, args, "modification", change)?.modified.into())
}

/// Sets a timestamp if `args` contains one, and returns the resulting metadata.
fn update_timestamp(
    replay: &mut ReplayContext,
    args: &[Value],
    which: &str,
    change: fn(i64) -> Attributes,
) -> Result<Metadata> {
    let name = &args[0];
    let file = get_metadata(replay, name, true)?;
    let Some(time) = args.get(1) else { return Ok(file) };
    let request = OsRequest::SetAttributes {
        path: path::to_native_path(replay, name)?,
        attributes: change(time.as_int()?),
    };
    replay.require_os(request, format_args!("could not set {which} time for file \"{name}\""))?;
    get_metadata(replay, name, true)
}

pub(super) fn run_file_attributes(replay: &mut ReplayContext, args: &[Value]) -> Result<Value> {
    let name = &args[0];
    match &args[1..] {
        [] => {
            let mut all = Vec::new();
            for option in ATTRIBUTES {
                all.extend([option.into(), get_attribute(replay, name, option)?]);
            }
            Ok(all.into())
        }
        [option] => get_attribute(replay, name, option.match_keyword("option", &ATTRIBUTES)?),
        words => {
            let (pairs, odd) = words.as_chunks();
            replay.for_each(pairs, |replay, [option, value]| {
                set_attribute(replay, name, option.match_keyword("option", &ATTRIBUTES)?, value)
            })?;
            if let [option] = odd {
                option.match_keyword("option", &ATTRIBUTES)?;
                bail!(["TCL", "OPERATION", "FATTR", "NOVALUE"], "value for \"{option}\" missing");
            }
            Ok(Value::EMPTY)
        }
    }
}

fn get_attribute(replay: &mut ReplayContext, name: &Value, option: &str) -> Result<Value> {
    if option == "-permissions" {
        return Ok(format!("0{:04o}", get_metadata(replay, name, true)?.mode & 0o77777).into());
    }
    let owners = reply!(Texts, query_file(replay, name, |path| OsRequest::Owners { path })?);
    Ok(owners.into_iter().nth(usize::from(option == "-group")).unwrap_or_default().into())
}

fn set_attribute(
    replay: &mut ReplayContext,
    name: &Value,
    option: &str,
    value: &Value,
) -> Result<()> {
    let mut attributes = Attributes::default();
    match (option, value.as_i32()) {
        ("-group", _) => attributes.group = Some(value.to_string()),
        ("-owner", _) => attributes.user = Some(value.to_string()),
        (_, Ok(mode)) => attributes.permissions = Some(mode.cast_unsigned() & 0o7777),
        (_, Err(_)) => {
            let (old, text) = (get_metadata(replay, name, true)?.mode & 0o7777, value.text());
            let Some(mode) = parse_ls_mode(&text).or_else(|| apply_symbolic_mode(old, &text))
            else {
                bail!(
                    ["TCL", "VALUE", "PERMISSION"],
                    "unknown permission string format \"{value}\""
                );
            };
            attributes.permissions = Some(mode);
        }
    }
    let request =
        OsRequest::SetAttributes { path: path::to_native_path(replay, name)?, attributes };
    let Err(error) = replay.request_os(request)? else { return Ok(()) };
    let error_context = format!("could not set {} for file \"{name}\"", &option[1..]);
    let (noun, code) = match (option, &*error.name) {
        ("-group", "EINVAL") => ("group", ["SETGRP", "NO_GROUP"]),
        ("-owner", "EINVAL") => ("user", ["SETOWN", "NO_USER"]),
        _ => return Err(build_posix_error(error_context, &error)),
    };
    Err(Exception::error(format!("{error_context}: {noun} \"{value}\" does not exist"))
        .with_code(["TCL", "OPERATION", code[0], code[1]]))
}

/// Reads permissions as `ls` shows them: `rwxr-s--T`.
fn parse_ls_mode(text: &str) -> Option<u32> {
    let letters: &[u8; 9] = text.as_bytes().try_into().ok()?;
    letters.iter().enumerate().try_fold(0, |mode, (index, letter)| {
        let (bit, special) = (0o400 >> index, 0o4000 >> (index / 3));
        let bits = match (letter, index) {
            (b'-', _) => 0,
            (b'r', 0 | 3 | 6) | (b'w', 1 | 4 | 7) | (b'x', 2 | 5 | 8) => bit,
            (b's', 2 | 5) | (b't', 8) => bit | special,
            (b'S', 2 | 5) | (b'T', 8) => special,
            _ => return None,
        };
        Some(mode | bits)
    })
}

/// Applies changes as `chmod` takes them: `u+x,go-w`.
fn apply_symbolic_mode(mode: u32, text: &str) -> Option<u32> {
    let bits = |letters: &str, meanings: &[(char, u32)]| {
        letters.chars().try_fold(0, |all, letter| {
            Some(all | meanings.iter().find(|(known, _)| *known == letter)?.1)
        })
    };
    text.split(',').try_fold(mode, |mode, clause| {
        let (who, change) = clause.split_at(clause.find(['+', '-', '='])?);
        let who = bits(
            if who.is_empty() { "a" } else { who },
            &[('u', 0o4700), ('g', 0o2070), ('o', 0o1007), ('a', 0o7777)],
        )?;
        let what = who
            & bits(
                &change[1..],
                &[('r', 0o444), ('w', 0o222), ('x', 0o111), ('s', 0o6000), ('t', 0o1000)],
            )?;
        Some(match &change[..1] {
            "+" => mode | what,
            "-" => mode & !what,
            _ => mode & !who | what,
        })
    })
}
