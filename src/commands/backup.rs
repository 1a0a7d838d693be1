//! `wayfare backup` and `wayfare restore`.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};

use wayfare_control::request;

use crate::connection::send_request;
use crate::error::{Error, Result, UsageError};
use crate::{Context, output};

/// The input size limit, far above the size of any backup.
const MAX_BACKUP_BYTES: u64 = 64 << 20;

#[derive(clap::Args)]
pub struct BackupArgs {
    /// The output file, or `-` for standard output
    file: PathBuf,
}

pub async fn write_backup(context: &Context, args: BackupArgs) -> Result<()> {
    let BackupArgs { file } = args;
    let is_stdout = file == Path::new("-");
    if is_stdout && io::stdout().is_terminal() {
        return Err(UsageError::BackupToTerminal.into());
    }
    let membership = send_request(context, request::ExportMembership).await?;
    let backup = context.locate_home()?.create_backup(membership)?;
    if is_stdout {
        return Ok(io::stdout().write_all(&backup).and_then(|()| io::stdout().flush())?);
    }
    write_private_file(&file, &backup)
        .map_err(|cause| Error::Write { path: file.display().to_string(), cause })?;
    output::write_diagnostic(format_args!(
        "whoever has {} can act as this host: keep it secret",
        file.display()
    ));
    Ok(())
}

/// Writes `bytes` to a temporary file with mode 0600, then atomically replaces `file` with it.
fn write_private_file(file: &Path, bytes: &[u8]) -> io::Result<()> {
    if file.symlink_metadata().is_ok_and(|existing| !existing.is_file()) {
        return Err(io::Error::other("it is not a plain file; `-` is standard output"));
    }
    let file = std::path::absolute(file)?;
    let mut temp_file = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(&file))?;
    temp_file.write_all(bytes)?;
    temp_file.as_file().sync_all()?;
    Ok(temp_file.persist(&file).map(drop)?)
}

#[derive(clap::Args)]
pub struct RestoreArgs {
    /// What `wayfare backup` wrote, or `-` for standard input
    file: PathBuf,
}

pub fn restore_backup(context: &Context, args: RestoreArgs) -> Result<()> {
    let RestoreArgs { file } = args;
    let mut backup = Vec::new();
    let read = if file == Path::new("-") {
        io::stdin().take(MAX_BACKUP_BYTES).read_to_end(&mut backup)
    } else {
        File::open(&file).and_then(|file| file.take(MAX_BACKUP_BYTES).read_to_end(&mut backup))
    };
    read.map_err(|cause| Error::Read { path: file.display().to_string(), cause })?;
    let home = context.locate_home()?;
    let config = home.restore_backup(&backup)?;
    let (name, owner, directory) = (config.name, config.owner, home.directory().display());
    output::write_diagnostic(format_args!(
        "restored the host {name} of {owner} in {directory}; `wayfare serve` starts it. The old one must never run again"
    ));
    Ok(())
}
