//! Wayfare's protocol logic and formats, without I/O.
//!
//! A host owns one [`Node`]. It passes events to the node (a received frame, a migration request,
//! the time), commits each [`Batch`] of writes, and executes each [`Action`]. The node never
//! accesses a socket, a disk, a clock or a source of randomness, so a simulator can drive it
//! deterministically.
//!
//! `docs/internals/protocol.md` explains the rules, and `docs/reference/guarantees.md` what follows from them.

mod credentials;
mod crypto;
mod image_payload;
mod members;
mod node;
mod store;
mod transport;
mod types;
mod wire;

pub use credentials::{Credentials, Launch};
pub use crypto::keys::{PublicKey, SecretKey};
pub use members::{Invitation, InvitationEndReason, InviteOptions, JoinRole, Member, Release};
pub use node::{
    Action, BlobSource, ByteSize, Config, InboundMigration, LinkId, LinkState,
    MAX_INLINE_RECORD_BYTES, MAX_SMALL_WRITE, MigrationId, NameServerKeys, NamedAgent, Node,
    QueuedCounts, RangeRequest, RecoverySummary, ReplyHandle, Settlement, StorageError,
    StoredResult, UndeliveredBytes, get_storage_cost, migrate_record,
};
pub use store::{Batch, Persisted, RecordKind, STORE_VERSION, Write};
pub use transport::{
    Broker, BrokerAddress, Event, Mailbox, OpaqueId, TransportAddresses, TransportCommand,
};
pub use types::error::{Error, MigrationRejection, OpenError};
pub use types::limits::{
    Limits, MAX_FRAME, MAX_HANDSHAKE_FRAME, MAX_IMAGE, MAX_ROTATIONS, MAX_TEXT, MailLimit,
};
pub use types::name::{AgentId, Name};
pub use types::spelling::find_closest_name;
pub use types::time::Time;
pub use wire::admin_command::{AdminOrder, Answer};
pub use wire::attachment::{
    Attachment, FetchRequest, FetchTarget, FileChunk, FileName, MAX_ATTACHMENTS, MAX_CHUNK_BYTES,
    RelayBlob, RelayBlobKey,
};
pub use wire::broker_message::NetworkCipher;
pub use wire::checkpoint::ConflictKind;
pub use wire::naming::{Listing, NameError, NameRequest, NameResponse, NameState};
pub use wire::report::{AgentExit, ExitKind, HopRecord, State, Status, Stream};
pub use wire::{Image, WIRE_VERSION, WireError, describe_frame, reencode_frame};
