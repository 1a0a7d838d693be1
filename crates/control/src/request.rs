//! The requests that a client sends. Each is a type that determines the type of its response.
//!
//! To add a request, add a variant to [`Command`], define the request in one of this module's
//! files, and handle the variant in the host.

mod access;
mod admin;
mod agents;
mod host;
mod jobs;
mod listing;
mod members;
mod names;

pub use access::{
    DecideApproval, ExplainRequest, GetPolicySummary, ListApprovals, ReadAuditLog, ReloadPolicy,
};
pub use admin::{ListAdminCommands, QueryHosts, RemoteListRequest, SendAdminCommand};
pub use agents::{
    ForgetAgent, GetStatus, GetTrace, GetUsage, ImportAttachment, InspectAgent, KillAgent,
    LaunchAgent, ReadLog, ReadLogTail, SendMessage, SettleMigration, UnsealResults,
};
pub use host::{GetHostMetrics, RecoverStore, RestartHost};
pub use jobs::{LaunchJob, ListTargetStatuses, RetryJob};
pub use listing::{
    CountAgents, ListAgents, ListAgentsOfDevices, ListAllAgents, ListLiveDescendants, SelectAgents,
};
pub use members::{
    CreateInvitation, ExportMembership, GrantAdmin, JoinNetwork, ListHosts, ListHostsWithContacts,
    ListInvitations, ProbeHosts, RevokeMember, SetTags, WithdrawInvitation,
};
pub use names::{
    DeleteName, ExportName, GetNameToken, ListNames, LookUpName, MoveNameServer, ResumeName,
    RevokeNameToken, SuspendName,
};

use crate::{Command, ControlError, Name, Response};

/// A request for [`Client::send_request`](crate::Client::send_request).
pub trait Request {
    /// The value that the host returns on success.
    type Response;

    /// Converts the request to its wire format.
    fn into_command(self) -> Command;

    /// Extracts the value from `response`. Fails if it is a refusal or has another type.
    fn extract_response(response: Response) -> Result<Self::Response, ControlError>;
}

/// The result from each of several hosts.
pub type HostResults<T> = Vec<(Name, Result<T, ControlError>)>;

fn extract_each<R: Request>(responses: Vec<(Name, Response)>) -> HostResults<R::Response> {
    responses.into_iter().map(|(host, response)| (host, R::extract_response(response))).collect()
}

/// Returns the error for a `response` that does not have the expected type.
fn convert_to_error(response: Response) -> ControlError {
    match response {
        Response::Refused(reason) => ControlError::Refused(reason),
        _ => ControlError::InvalidResponse,
    }
}

/// Defines a struct with public fields and implements [`Request`] for it. The fields are in scope
/// in the `command` expression.
macro_rules! define_request {
    (
        $(#[$attribute:meta])*
        $name:ident $({ $($(#[$field_attribute:meta])* $field:ident: $type:ty,)* })? -> $output:ty;
        command: $command:expr;
        response: $pattern:pat => $value:expr;
    ) => {
        define_request!(
            @struct $(#[$attribute])* $name $({ $($(#[$field_attribute])* pub $field: $type,)* })?
        );

        impl $crate::Request for $name {
            type Response = $output;

            fn into_command(self) -> $crate::Command {
                $(let Self { $($field),* } = self;)?
                $command
            }

            fn extract_response(
                response: $crate::Response,
            ) -> Result<$output, $crate::ControlError> {
                match response {
                    $pattern => Ok($value),
                    other => Err($crate::request::convert_to_error(other)),
                }
            }
        }
    };
    (@struct $(#[$attribute:meta])* $name:ident) => {
        $(#[$attribute])*
        pub struct $name;
    };
    (@struct $(#[$attribute:meta])* $name:ident $fields:tt) => {
        $(#[$attribute])*
        pub struct $name $fields
    };
}

use define_request;
