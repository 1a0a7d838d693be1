//! Requesting and serving the attachments of agents.
//!
//! Nothing here is stored or retransmitted. The requester keeps what it has received and requests
//! the rest.

#[cfg(test)]
mod tests;

use crate::node::action::Action;
use crate::node::components::{Attachments, AttachmentsMut};
use crate::node::network::path::{NetworkPath, Origin};
use crate::wire::attachment::RelayBlobToken;
use crate::wire::{Frame, Packet};
use crate::{
    AgentId, Attachment, Credentials, FetchRequest, FetchTarget, FileChunk, MAX_CHUNK_BYTES, Name,
    RelayBlob, RelayBlobKey,
};

/// Another host's request for a file range, with its reply path.
#[derive(Clone, Debug)]
pub struct RangeRequest {
    /// The file to read.
    pub source: BlobSource,
    /// The start of the range, in bytes.
    pub offset: u64,
    /// The length of the range, in bytes.
    pub length: u32,
    origin: Origin,
    number: u64,
}

/// A file that a host may have on its disk.
#[derive(Clone, Debug)]
pub enum BlobSource {
    /// An attachment.
    File {
        /// The agent's owner.
        owner: Name,
        /// The attachment's metadata.
        file: Attachment,
        /// If set, the bytes are for a relay and must be encrypted with this key.
        key: Option<RelayBlobKey>,
    },
    /// An encrypted blob that this host caches as a relay.
    RelayBlob(RelayBlob),
}

impl Attachments<'_> {
    /// See [`Node::find_relay_blob`](crate::Node::find_relay_blob).
    pub fn find_relay_blob(
        self,
        id: &AgentId,
        file: &Attachment,
    ) -> Option<(Vec<Name>, RelayBlob, RelayBlobKey)> {
        let (blob, key) =
            self.context.records.local_agents.get(id)?.blob_token.as_ref()?.derive_blob(file);
        Some((self.network().list_relays_for(&self.context.name), blob, key))
    }

    /// The same files yield the same token, so all copies of a job share their relay blobs.
    fn derive_blob_token(self, credentials: &Credentials) -> RelayBlobToken {
        let secret =
            self.context.key.derive_secret("voucher", &(credentials.owner(), credentials.files()));
        RelayBlobToken { uploader: self.context.name.clone(), secret }
    }

    /// Returns the file behind a `blob` that this host uploads. Its agent stays here while the
    /// relays store the offer.
    fn find_blob_source(self, blob: &RelayBlob) -> Option<BlobSource> {
        let agents = self
            .context
            .records
            .local_agents
            .values()
            .filter(|_| blob.uploader == self.context.name);
        let leaving = agents.filter(|it| it.outbound_migration.is_some()).map(|it| &it.credentials);
        let files = leaving.flat_map(|credentials| {
            credentials.files().iter().map(move |file| (credentials, file))
        });
        files.filter(|(_, file)| file.size == blob.size).find_map(|(credentials, file)| {
            let (derived_blob, key) = self.derive_blob_token(credentials).derive_blob(file);
            let (owner, file) = (credentials.owner().clone(), file.clone());
            (derived_blob == *blob).then_some(BlobSource::File { owner, file, key: Some(key) })
        })
    }
}

impl AttachmentsMut<'_> {
    /// See [`Node::request_file_chunk`](crate::Node::request_file_chunk).
    pub fn request_file_chunk(&mut self, host: &Name, fetch: FetchRequest) {
        self.network_mut().send_best_effort(host, Packet::Fetch(Box::new(fetch)));
    }

    /// If `path` is store-and-forward, asks its relays to fetch and cache the agent's files.
    pub fn upload_files_to_relays(
        &mut self,
        credentials: &Credentials,
        path: &NetworkPath,
    ) -> Option<RelayBlobToken> {
        let NetworkPath::StoreAndForward(relays) = path else { return None };
        let token = (!credentials.files().is_empty())
            .then(|| self.view().derive_blob_token(credentials))?;
        for file in credentials.files() {
            let frame = Frame::Packet(Packet::CacheBlob(token.derive_blob(file).0));
            relays.iter().for_each(|&link| self.network_mut().send_frame(link, &frame));
        }
        Some(token)
    }

    pub fn handle_cache_blob_request(&mut self, host: &Name, blob: RelayBlob) {
        if blob.uploader == *host {
            self.context.action_queue.push_immediate(Action::CacheBlob(blob));
        }
    }

    pub fn handle_fetch_request(&mut self, origin: &Origin, fetch: FetchRequest) {
        let FetchRequest { target, number, offset, length } = fetch;
        let source = match target {
            FetchTarget::File { credentials, index } => {
                self.authorize_file_access(&origin.host, &credentials, index)
            }
            FetchTarget::RelayBlob(blob) => {
                Some(self.view().find_blob_source(&blob).unwrap_or(BlobSource::RelayBlob(blob)))
            }
        };
        if let Some(source) = source {
            let (length, origin) = (length.min(MAX_CHUNK_BYTES), origin.clone());
            let request = RangeRequest { source, offset, length, origin, number };
            self.context.action_queue.push_immediate(Action::ServeRange(Box::new(request)));
        }
    }

    /// Invalid credentials get no response, because a member record that validates them may still
    /// arrive.
    fn authorize_file_access(
        &mut self,
        requester: &Name,
        credentials: &Credentials,
        index: usize,
    ) -> Option<BlobSource> {
        credentials.verify(requester, &mut self.context.records.directory).ok()?;
        let (owner, file) = (credentials.owner().clone(), credentials.files().get(index)?.clone());
        let is_alive = !credentials.has_expired(self.context.now)
            && !self.agents().has_kill_request(credentials);
        is_alive.then_some(BlobSource::File { owner, file, key: None })
    }

    /// See [`Node::send_file_chunk`](crate::Node::send_file_chunk).
    pub fn send_file_chunk(&mut self, request: &RangeRequest, bytes: Option<Vec<u8>>) {
        let &RangeRequest { ref origin, number, offset, .. } = request;
        self.network_mut().send_reply(
            origin,
            Packet::FileChunk(FileChunk { number, offset, bytes: bytes.map(Into::into) }),
        );
    }
}
