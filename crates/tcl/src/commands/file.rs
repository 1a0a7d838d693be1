//! `file`, `cd` and `pwd`.

mod changes;
mod metadata;
pub(crate) mod path;

use wayfare_engine::os::{AccessMode, FileKind, OsRequest};

use crate::exception::{Result, bail};
use crate::interp::builtin::Builtin;
use crate::io::replay::ReplayContext;
use crate::value::Value;
use metadata::{check_access, is_kind};

pub(super) const COMMANDS: &[Builtin] = &[
    Builtin::replaying("cd", "?dirName?", run_cd),
    Builtin::ensemble("file", "tcl::file"),
    Builtin::replaying("pwd", "", |replay, _| path::get_working_directory(replay).map(Value::from)),
    Builtin::replaying("tcl::file::atime", "name ?time?", metadata::run_file_atime),
    Builtin::replaying(
        "tcl::file::attributes",
        metadata::ATTRIBUTES_USAGE,
        metadata::run_file_attributes,
    ),
    Builtin::replaying("tcl::file::copy", changes::TRANSFER_USAGE, changes::run_file_copy)
        .with_arity(2, usize::MAX),
    Builtin::replaying("tcl::file::delete", "?-option ...? ?name ...?", changes::run_file_delete),
    Builtin::replaying("tcl::file::dirname", "name", |replay, args| {
        Ok(path::split_directory_and_tail(replay, &args[0])?.0.into())
    }),
    Builtin::replaying("tcl::file::executable", "name", |replay, args| {
        check_access(replay, &args[0], Some(AccessMode::Execute))
    }),
    Builtin::replaying("tcl::file::exists", "name", |replay, args| {
        check_access(replay, &args[0], None)
    }),
    Builtin::pure("tcl::file::extension", "name", |args| {
        Ok(path::split_extension(&args[0].text()).1.into())
    }),
    Builtin::replaying("tcl::file::isdirectory", "name", |replay, args| {
        is_kind(replay, &args[0], FileKind::Directory).map(Value::from)
    }),
    Builtin::replaying("tcl::file::isfile", "name", |replay, args| {
        is_kind(replay, &args[0], FileKind::File).map(Value::from)
    }),
    Builtin::pure("tcl::file::join", "name ?name ...?", |args| {
        Ok(path::join_path(args.iter().map(Value::text)).into())
    }),
    Builtin::replaying("tcl::file::link", "?-linktype? linkname ?target?", changes::run_file_link),
    Builtin::replaying("tcl::file::lstat", "name varName", |replay, args| {
        metadata::run_file_stat(replay, args, false)
    }),
    Builtin::replaying("tcl::file::mkdir", "?name ...?", changes::run_file_mkdir),
    Builtin::replaying("tcl::file::mtime", "name ?time?", metadata::run_file_mtime),
    Builtin::replaying("tcl::file::nativename", "name", |replay, args| {
        Ok(path::join_path([path::to_native_path(replay, &args[0])?]).into())
    }),
    Builtin::replaying("tcl::file::normalize", "name", |replay, args| {
        path::normalize_path(replay, &args[0]).map(Value::from)
    }),
    Builtin::replaying("tcl::file::owned", "name", metadata::run_file_owned),
    Builtin::pure("tcl::file::pathtype", "name", |args| {
        Ok(if path::is_absolute(&args[0].text()) { "absolute" } else { "relative" }.into())
    }),
    Builtin::replaying("tcl::file::readable", "name", |replay, args| {
        check_access(replay, &args[0], Some(AccessMode::Read))
    }),
    Builtin::replaying("tcl::file::readlink", "name", |replay, args| {
        metadata::read_link(replay, &args[0])
    }),
    Builtin::replaying("tcl::file::rename", changes::TRANSFER_USAGE, changes::run_file_rename)
        .with_arity(2, usize::MAX),
    Builtin::pure("tcl::file::rootname", "name", |args| {
        Ok(path::split_extension(&args[0].text()).0.into())
    }),
    Builtin::pure("tcl::file::separator", "?name?", |args| {
        args.iter().try_for_each(check_path_not_empty).map(|()| "/".into())
    }),
    Builtin::replaying("tcl::file::size", "name", |replay, args| {
        Ok(metadata::get_metadata(replay, &args[0], true)?.size.cast_signed().into())
    }),
    Builtin::pure("tcl::file::split", "name", |args| {
        Ok(Value::list(path::split_path(&args[0].text())))
    }),
    Builtin::replaying("tcl::file::stat", "name varName", |replay, args| {
        metadata::run_file_stat(replay, args, true)
    }),
    Builtin::pure("tcl::file::system", "name", |args| {
        check_path_not_empty(&args[0]).map(|()| "native".into())
    }),
    Builtin::replaying("tcl::file::tail", "name", |replay, args| {
        Ok(path::split_directory_and_tail(replay, &args[0])?.1.into())
    }),
    Builtin::replaying("tcl::file::type", "name", |replay, args| {
        Ok(metadata::format_file_kind(metadata::get_metadata(replay, &args[0], false)?.kind).into())
    }),
    Builtin::pure("tcl::file::volumes", "", |_| Ok("/".into())),
    Builtin::replaying("tcl::file::writable", "name", |replay, args| {
        check_access(replay, &args[0], Some(AccessMode::Write))
    }),
];

fn run_cd(replay: &mut ReplayContext, args: &[Value]) -> Result<Value> {
    let directory = args.first().cloned().unwrap_or_else(|| "~".into());
    let request = OsRequest::ChangeDirectory { path: path::to_native_path(replay, &directory)? };
    replay
        .require_os(request, format_args!("couldn't change working directory to \"{directory}\""))
        .map(|_| Value::EMPTY)
}

fn check_path_not_empty(path: &Value) -> Result<()> {
    if path.is_empty() {
        bail!(["TCL", "LOOKUP", "FILESYSTEM", path], "unrecognised path");
    }
    Ok(())
}
