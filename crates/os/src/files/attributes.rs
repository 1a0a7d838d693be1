//! A file's kind, owners, permissions and times.

use nix::sys::stat::FchmodatFlags;
use rustix::fs::{self, FileType, Stat, Timespec};
use wayfare_engine::os::{Attributes, FileKind, Metadata, OsReply};

use super::resolved_path::ResolvedPath;
use crate::error::Result;
use crate::machine;

pub(super) fn get_owners(resolved: &ResolvedPath) -> Result<OsReply> {
    let stat = resolved.stat()?;
    Ok(OsReply::Texts(vec![
        machine::get_user_name(stat.st_uid),
        machine::get_group_name(stat.st_gid),
    ]))
}

pub(super) fn set_attributes(resolved: &ResolvedPath, attributes: &Attributes) -> Result<()> {
    if resolved.is_for_visitor() {
        resolved.reject_special_file(&resolved.stat()?)?;
    }
    let user = attributes.user.as_deref().map(machine::resolve_user_id).transpose()?;
    let group = attributes.group.as_deref().map(machine::resolve_group_id).transpose()?;
    if user.is_some() || group.is_some() {
        let user = user.map(|user| fs::Uid::from_raw_unchecked(user.as_raw()));
        let group = group.map(|group| fs::Gid::from_raw_unchecked(group.as_raw()));
        fs::chownat(
            resolved.get_directory_fd(),
            &resolved.name,
            user,
            group,
            resolved.get_at_flags(),
        )?;
    }
    if let Some(permissions) = attributes.permissions {
        // Only the C library knows how to do this without following a link on older kernels.
        let mode =
            nix::sys::stat::Mode::from_bits_truncate(resolved.build_mode(permissions).bits());
        let link = if resolved.follow {
            FchmodatFlags::FollowSymlink
        } else {
            FchmodatFlags::NoFollowSymlink
        };
        nix::sys::stat::fchmodat(resolved.get_directory_fd(), &resolved.name, mode, link)?;
    }
    if attributes.accessed.is_some() || attributes.modified.is_some() {
        let time = |seconds: Option<i64>| Timespec {
            tv_sec: seconds.unwrap_or(0),
            tv_nsec: seconds.map_or(fs::UTIME_OMIT, |_| 0),
        };
        let times = fs::Timestamps {
            last_access: time(attributes.accessed),
            last_modification: time(attributes.modified),
        };
        fs::utimensat(
            resolved.get_directory_fd(),
            &resolved.name,
            &times,
            resolved.get_at_flags(),
        )?;
    }
    Ok(())
}

pub(super) fn to_file_kind(kind: FileType) -> FileKind {
    match kind {
        FileType::RegularFile | FileType::Unknown => FileKind::File,
        FileType::Directory => FileKind::Directory,
        FileType::Symlink => FileKind::Link,
        FileType::Fifo => FileKind::Fifo,
        FileType::Socket => FileKind::Socket,
        FileType::CharacterDevice => FileKind::CharacterDevice,
        FileType::BlockDevice => FileKind::BlockDevice,
    }
}

/// The widths of these fields differ between systems.
pub(crate) fn build_metadata_reply(stat: &Stat) -> OsReply {
    OsReply::Metadata(Box::new(Metadata {
        kind: to_file_kind(FileType::from_raw_mode(stat.st_mode)),
        mode: stat.st_mode as _,
        size: stat.st_size as _,
        user: stat.st_uid,
        group: stat.st_gid,
        links: stat.st_nlink as _,
        device: stat.st_dev as _,
        inode: stat.st_ino as _,
        blocks: stat.st_blocks as _,
        block_size: stat.st_blksize as _,
        accessed: stat.st_atime as _,
        modified: stat.st_mtime as _,
        changed: stat.st_ctime as _,
    }))
}
