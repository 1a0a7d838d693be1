//! `wayfare run --file`: an agent's attachments.

use std::fs::File;
use std::os::fd::AsFd;
use std::path::PathBuf;

use wayfare_control::{Client, Launch, LocalAttachment, request};
use wayfare_host::MAX_ATTACHMENTS;

use crate::connection::HostEndpoint;
use crate::error::{Error, Result, UsageError, map_read_error};

pub fn read_attachments(paths: &[PathBuf]) -> Result<Vec<LocalAttachment>> {
    if paths.len() > MAX_ATTACHMENTS {
        return Err(UsageError::TooManyAttachments.into());
    }
    let mut files: Vec<LocalAttachment> = Vec::new();
    for path in paths {
        let next = LocalAttachment::read(path).map_err(map_read_error(path))?;
        if files.iter().any(|earlier| earlier.file.name == next.file.name) {
            let name = next.file.name.as_str().to_owned();
            return Err(UsageError::DuplicateAttachment { name }.into());
        }
        files.push(next);
    }
    Ok(files)
}

/// Copies the attachments of `launch` into the host's cache. This process opens them, since a
/// service may lack access.
pub async fn import_attachments(endpoint: &HostEndpoint, launch: &Launch) -> Result<()> {
    for attachment in &launch.files {
        let contents =
            File::open(&attachment.source).map_err(map_read_error(&attachment.source))?;
        let streams = [contents.as_fd()];
        let mut client = match endpoint {
            HostEndpoint::InProcess(service) => service.connect(&streams).await?,
            HostEndpoint::Served(home) => Client::connect(home, &streams)
                .await?
                .ok_or_else(|| Error::NotServing(home.directory().into()))?,
        };
        client.send_request(request::ImportAttachment { attachment: attachment.clone() }).await?;
    }
    Ok(())
}
