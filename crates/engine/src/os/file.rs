//! How files are opened and described.

use serde::{Deserialize, Serialize};

/// The options for opening a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpenOptions {
    /// Whether to open for reading.
    pub read: bool,
    /// Whether to open for writing.
    pub write: bool,
    /// Every write goes to the end.
    pub append: bool,
    /// Whether to truncate an existing file.
    pub truncate: bool,
    /// Whether to create the file.
    pub creation: Creation,
    /// The permissions of a new file, before the host's umask.
    pub permissions: u32,
    /// Whether to wait for the other end of a FIFO.
    pub wait: bool,
}

impl OpenOptions {
    /// Reads an existing file.
    pub const READ: Self = Self {
        read: true,
        write: false,
        append: false,
        truncate: false,
        creation: Creation::Never,
        permissions: 0o666,
        wait: true,
    };
    /// Writes a new or emptied file.
    pub const WRITE: Self = Self {
        read: false,
        write: true,
        truncate: true,
        creation: Creation::IfMissing,
        ..Self::READ
    };
    /// Appends to a file, creating it if necessary.
    pub const APPEND: Self = Self { append: true, truncate: false, ..Self::WRITE };

    /// Returns whether opening with these options can modify or create the file.
    pub fn changes_file(&self) -> bool {
        self.write || self.truncate || self.creation != Creation::Never
    }
}

/// Whether opening a file creates it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Creation {
    /// The file must exist.
    Never,
    /// The file is created if it does not exist.
    IfMissing,
    /// An existing file gives `EEXIST`.
    Always,
}

/// What an offset is counted from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Whence {
    /// The start of the file.
    Start,
    /// The current position.
    Current,
    /// The end of the file.
    End,
}

/// The kind of access that `access(2)` tests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AccessMode {
    /// Read access.
    Read,
    /// Write access.
    Write,
    /// Execute or search access.
    Execute,
}

/// The type of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileKind {
    /// A regular file.
    File,
    /// A directory.
    #[serde(rename = "Folder")]
    Directory,
    /// A symbolic link.
    Link,
    /// A named pipe.
    Fifo,
    /// A Unix socket.
    Socket,
    /// A character device.
    CharacterDevice,
    /// A block device.
    BlockDevice,
}

/// The result of `stat`. Times are seconds since the Unix epoch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Metadata {
    /// The file type.
    pub kind: FileKind,
    /// The permissions, together with the bits that give the kind.
    pub mode: u32,
    /// The size in bytes.
    pub size: u64,
    /// The owner's user id.
    pub user: u32,
    /// The group id.
    pub group: u32,
    /// The number of hard links.
    pub links: u64,
    /// The id of the containing device.
    pub device: u64,
    /// The inode number.
    pub inode: u64,
    /// The number of allocated blocks.
    pub blocks: u64,
    /// The preferred I/O block size.
    pub block_size: u64,
    /// The last access time.
    pub accessed: i64,
    /// The last modification time.
    pub modified: i64,
    /// The last status change time.
    pub changed: i64,
}

/// A directory entry. A symbolic link's kind is [`FileKind::Link`], whatever its target is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// The file name.
    pub name: String,
    /// The file type.
    pub kind: FileKind,
}

/// Changes to a file. What is `None` stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attributes {
    /// The permission bits.
    pub permissions: Option<u32>,
    /// A name or a number. An unknown name gives `EINVAL`.
    pub user: Option<String>,
    /// The group's name or number.
    pub group: Option<String>,
    /// Seconds since the Unix epoch.
    pub accessed: Option<i64>,
    /// The modification time, in seconds since the Unix epoch.
    pub modified: Option<i64>,
}
