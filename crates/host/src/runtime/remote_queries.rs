//! The table of queries that await a response from another host.

use std::collections::HashMap;

use tokio::sync::oneshot;
use wayfare_protocol::Name;

/// This host's pending queries to other hosts.
#[derive(Default)]
pub(crate) struct RemoteQueries {
    waiting: HashMap<(Name, u64), oneshot::Sender<Option<Vec<u8>>>>,
}

impl RemoteQueries {
    /// Registers query `number` to `host`, and returns the receiver of its response.
    pub fn register_query(
        &mut self,
        host: &Name,
        number: u64,
    ) -> oneshot::Receiver<Option<Vec<u8>>> {
        let (sender, response) = oneshot::channel();
        self.waiting.retain(|_, response_sender| !response_sender.is_closed());
        self.waiting.insert((host.clone(), number), sender);
        response
    }

    pub fn handle_response(&mut self, host: Name, number: u64, view: Option<Vec<u8>>) {
        if let Some(response_sender) = self.waiting.remove(&(host, number)) {
            response_sender.send(view).ok();
        }
    }
}
