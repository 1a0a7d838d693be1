//! Clocks, time zones and other facts about this machine.

use std::path::{Component, Path};

use nix::unistd::{Gid, Group, Uid, User};
use rustix::io::Errno;
use rustix::time::ClockId;
use wayfare_engine::os::Platform;

use crate::Principal;
use crate::error::{AccessError, Result};
use crate::process_environment::decode_os_name;

const ZONE_DIRECTORY: &str = "/usr/share/zoneinfo";
const LOCAL_ZONE: &str = "/etc/localtime";

pub(crate) fn read_clock_micros(clock: ClockId) -> i64 {
    crate::clock::read_clock(clock).as_micros().try_into().unwrap_or(i64::MAX)
}

pub(crate) fn generate_random_u64() -> Result<u64> {
    getrandom::u64().map_err(|error| AccessError::from_posix_name("EIO", error.to_string()))
}

/// Reads the rules of the zone `name`. No grant is required, so it returns only TZif files from the
/// system's zone directory.
pub(crate) fn read_time_zone(name: Option<&str>) -> Result<Vec<u8>> {
    let is_plain = |name| Path::new(name).components().all(|c| matches!(c, Component::Normal(_)));
    let path = match name {
        None => LOCAL_ZONE.into(),
        Some(name) if is_plain(name) => Path::new(ZONE_DIRECTORY).join(name),
        Some(_) => return Err(Errno::NOENT.into()),
    };
    let rules = std::fs::read(path).ok().filter(|bytes| bytes.starts_with(b"TZif"));
    Ok(rules.ok_or(Errno::NOENT)?)
}

pub(crate) fn get_platform(principal: Principal) -> Platform {
    let uname = rustix::system::uname();
    let user_id = Uid::effective().as_raw();
    let mut platform = Platform {
        system: uname.sysname().to_string_lossy().into_owned(),
        release: uname.release().to_string_lossy().into_owned(),
        machine: uname.machine().to_string_lossy().into_owned(),
        host_name: uname.nodename().to_string_lossy().into_owned(),
        little_endian: cfg!(target_endian = "little"),
        pointer_bytes: size_of::<usize>() as u8,
        user_id,
        process_id: std::process::id(),
        ..Platform::default()
    };
    if let Principal::Own = principal {
        platform.user = get_user_name(user_id);
        platform.executable = std::env::current_exe().map(decode_os_name).unwrap_or_default();
    }
    platform
}

/// Returns the standard library directories for `language`. They are not checked on disk, so they
/// reveal nothing to a visitor.
pub(crate) fn list_library_directories(language: &str) -> Vec<String> {
    let multiarch = format!("/usr/lib/tcltk/{}-linux-gnu", std::env::consts::ARCH);
    let directories: &[&str] = match language {
        "tcl" => &[
            "/usr/share/tcltk/tcl8.6",
            "/usr/share/tcltk",
            "/usr/local/lib/tcltk",
            "/usr/local/share/tcltk",
            &multiarch,
            "/usr/lib/tcltk",
            "/usr/share/tcl8.6",
            "/usr/lib64/tcl8.6",
            "/usr/local/lib",
            "/usr/lib",
        ],
        "tcl-modules" => &[
            "/usr/share/tcltk/tcl8.6/tcl8",
            "/usr/share/tcltk/tcl8",
            "/usr/lib/tcltk/tcl8",
            "/usr/share/tcl8",
            "/usr/local/lib/tcl8",
            "/usr/lib/tcl8",
        ],
        _ => &[],
    };
    directories.iter().map(|&directory| directory.to_owned()).collect()
}

pub(crate) fn find_home_directory(name: &str, principal: Principal) -> Result<String> {
    if let Principal::Visitor(_) = principal {
        return Err(AccessError::Forbidden(
            "a visitor can't look up users: give the full path".into(),
        ));
    }
    Ok(decode_os_name(User::from_name(name)?.ok_or(Errno::NOENT)?.dir))
}

pub(crate) fn get_user_name(id: u32) -> String {
    User::from_uid(Uid::from_raw(id)).ok().flatten().map_or_else(|| id.to_string(), |u| u.name)
}

pub(crate) fn get_group_name(id: u32) -> String {
    Group::from_gid(Gid::from_raw(id)).ok().flatten().map_or_else(|| id.to_string(), |g| g.name)
}

pub(crate) fn resolve_user_id(name: &str) -> Result<Uid> {
    let named = User::from_name(name)?.map(|user| user.uid);
    Ok(named.or_else(|| name.parse().ok().map(Uid::from_raw)).ok_or(Errno::INVAL)?)
}

pub(crate) fn resolve_group_id(name: &str) -> Result<Gid> {
    let named = Group::from_name(name)?.map(|group| group.gid);
    Ok(named.or_else(|| name.parse().ok().map(Gid::from_raw)).ok_or(Errno::INVAL)?)
}
