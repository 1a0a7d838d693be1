//! The actions that a node requests from its host.

use crate::node::admin::inspect::ReplyHandle;
use crate::{AdminOrder, AgentId, Credentials, Error, Image, Name, Stream, TransportCommand};

/// Identifies one connection. A node never reuses an id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkId(pub(crate) u64);

/// Identifies an [`InboundMigration`] in the admission decision.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MigrationId {
    pub(crate) from: Name,
    pub(crate) number: u64,
}

/// An agent that awaits admission. Its credentials are verified; its image is not validated yet.
#[derive(Clone, Debug)]
pub struct InboundMigration {
    /// The id to pass to `admit_migration`.
    pub migration_id: MigrationId,
    /// The agent's verified credentials.
    pub credentials: Credentials,
    /// The source host, which is this host for a local child.
    pub from: Name,
    /// Whether this is a child's first host rather than the destination of a jump.
    pub is_new_child: bool,
    /// Whether the agent was suspended. The image is then the one captured at suspension.
    pub is_resumed: bool,
    /// The agent's image.
    pub image: Image,
}

/// An operation that the host must perform for the node.
#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "actions are taken apart at once, and not stored")]
pub enum Action {
    /// Connect to `address`, or else to `websocket`, and report the result to the node.
    Dial {
        /// The connection.
        link: LinkId,
        /// The TCP address.
        address: String,
        /// The WebSocket URL, if the peer has one.
        websocket: Option<String>,
    },
    /// Send `frame` if `link` is still open.
    Send {
        /// The connection.
        link: LinkId,
        /// The encoded frame.
        frame: Vec<u8>,
    },
    /// Pass `command` to a broker if `link` is still open.
    Transport {
        /// The connection.
        link: LinkId,
        /// The command.
        command: TransportCommand,
    },
    /// Close `link` after flushing it.
    Close {
        /// The connection.
        link: LinkId,
    },
    /// Read the blob `key`, then call `handle_blob_loaded`.
    Load {
        /// The key of the blob.
        key: Vec<u8>,
    },
    /// Decide whether an agent may run here, then call `admit_migration`.
    Admit(InboundMigration),
    /// Run an agent that was admitted.
    Start(AgentId),
    /// Run the program of the service that this new local agent provides.
    StartService(AgentId),
    /// Retry the call on which this agent is blocked.
    Wake(AgentId),
    /// The owner requested suspension: capture the agent when possible, then call `suspend_agent`.
    Suspend(AgentId),
    /// The agent is on another host now. Delete its state.
    Migrated(AgentId),
    /// The node has ended the agent. Stop it and its programs, and delete its state.
    Stop(AgentId),
    /// At home: log and show an agent's next output.
    Output {
        /// The id of the agent.
        agent: AgentId,
        /// The id of the agent's root ancestor.
        root: AgentId,
        /// The stream that the agent wrote to.
        stream: Stream,
        /// The output.
        bytes: Vec<u8>,
    },
    /// At home: an agent has ended, and all of its output has been shown.
    Ended(AgentId),
    /// At home: an agent's status is no longer kept. Delete its log.
    DeleteLog(AgentId),
    /// Describe a local agent for its owner, then call `send_query_response`.
    Inspect {
        /// The id of the agent.
        agent: AgentId,
        /// Identifies the query in the response.
        reply_handle: ReplyHandle,
    },
    /// The response of `host` to `request_inspection`. `view` is `None` if it does not have the
    /// agent.
    Inspected {
        /// The name of the host.
        host: Name,
        /// The number of the request.
        number: u64,
        /// The encoded result.
        view: Option<Vec<u8>>,
    },
    /// As a relay: fetch a blob from its uploader and cache it.
    CacheBlob(crate::RelayBlob),
    /// Read a file range for another host, then call `send_file_chunk`.
    ServeRange(Box<crate::RangeRequest>),
    /// The response of `host` to `request_file_chunk`.
    FileChunk {
        /// The name of the host.
        host: Name,
        /// The file range.
        chunk: crate::FileChunk,
    },
    /// Authorize and answer a `send_remote_query` from host `from`, with `send_query_response`.
    RemoteQuery {
        /// The host that sent the request.
        from: Name,
        /// The encoded query.
        query: Vec<u8>,
        /// Identifies the query in the response.
        reply_handle: ReplyHandle,
    },
    /// Execute `command` if the owner of `from` is authorized, then report the result to the node.
    /// After a crash the last command may be repeated.
    ExecuteAdminCommand {
        /// The host that sent the request.
        from: Name,
        /// The command.
        command: AdminOrder,
    },
    /// An admin has changed a member's attributes, on which visitors' permissions may depend.
    MemberAttributesChanged,
    /// The store was rolled back or cloned. Stop every agent, and keep its state.
    StoreRefused,
    /// The outcome of `join`.
    Joined(Result<(), Error>),
    /// A line for the host's log.
    Log(String),
}
