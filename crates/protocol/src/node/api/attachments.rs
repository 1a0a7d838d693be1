//! The public methods that `Node` routes to `attachments`.

use crate::node::Node;
use crate::node::attachments::RangeRequest;
use crate::{AgentId, Attachment, FetchRequest, Name, RelayBlob, RelayBlobKey};

impl Node {
    /// Requests a file range from `host`, if a path exists. The response is an
    /// [`Action::FileChunk`](crate::Action::FileChunk).
    pub fn request_file_chunk(&mut self, host: &Name, fetch: FetchRequest) {
        self.run_and_dispatch(|node| node.attachments_mut().request_file_chunk(host, fetch))
    }

    /// Returns the relays at which the previous host of agent `id` may have stored `file`, with the
    /// blob and its key.
    pub fn find_relay_blob(
        &self,
        id: &AgentId,
        file: &Attachment,
    ) -> Option<(Vec<Name>, RelayBlob, RelayBlobKey)> {
        self.attachments().find_relay_blob(id, file)
    }

    /// Answers [`Action::ServeRange`](crate::Action::ServeRange). `bytes` is `None` if this host
    /// does not have the range.
    pub fn send_file_chunk(&mut self, request: &RangeRequest, bytes: Option<Vec<u8>>) {
        self.run_and_dispatch(|node| node.attachments_mut().send_file_chunk(request, bytes))
    }
}
