//! The command that sends a message to an agent.

use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use wayfare_engine::agent::Address;
use wayfare_protocol::{AgentExit, AgentId, ExitKind};

use crate::control::error::{CommandError, Result};
use crate::control::session::ControlSession;
use crate::runtime::Host;

const SEND_TIMEOUT: Duration = Duration::from_secs(20);
const SEND_POLL_INTERVAL: Duration = Duration::from_millis(10);

impl ControlSession {
    pub async fn send_mail(&self, to: &AgentId, code: i64, text: String) -> Result<()> {
        if let Ok(agent) = self.get_agent_view(to)
            && agent.outcome.is_some()
        {
            return Err(CommandError::RecipientEnded(to.clone()));
        }
        if self.list_target_statuses(to).is_ok_and(|rows| !rows.is_empty()) {
            return Err(CommandError::IsJob(to.clone()));
        }
        self.require_store()?;
        self.host.update_state(|core| core.node.check_space(text.len()))?;
        // In its own task, the proxy agent ends even if the client disconnects.
        let sent =
            tokio::spawn(send_through_proxy_agent(self.host.clone(), to.clone(), code, text)).await;
        sent??;
        self.wait_for_commit().await
    }
}

/// Sends `text` to `to` from a temporary agent, since only agents can send mail. It waits if the
/// recipient must be looked up on another host, or has a full mailbox.
async fn send_through_proxy_agent(
    host: Arc<Host>,
    to: AgentId,
    code: i64,
    text: String,
) -> Result<()> {
    let (address, deadline) = (Address::Word(to.to_string()), Instant::now() + SEND_TIMEOUT);
    let mut proxy_agent = None;
    loop {
        let sent = host.update_state(|core| {
            let node = &mut core.node;
            let id = proxy_agent
                .get_or_insert_with(|| node.launch_agent(wayfare_protocol::Launch::new(b"")));
            let sent = match node.send_message(id, &address, code, &text) {
                Poll::Ready(sent) => sent.map_err(CommandError::Protocol),
                Poll::Pending if Instant::now() < deadline => return None,
                Poll::Pending => Err(CommandError::SendTimeout(to.clone())),
            };
            node.end_agent(id, AgentExit::new(ExitKind::Returned, format!("a message for {to}")));
            Some(sent)
        });
        match sent {
            Some(sent) => return sent,
            None => tokio::time::sleep(SEND_POLL_INTERVAL).await,
        }
    }
}
