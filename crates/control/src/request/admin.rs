//! The requests that an administrator sends to other hosts.

use super::{HostResults, Request, convert_to_error, define_request, extract_each};
use crate::{
    AdminCommandView, AdminInstruction, Command, ControlError, NetworkCommand, RemoteQuery,
    Response,
};

define_request! {
    /// Sends an admin command. The response comes once every reachable target has reported its
    /// result.
    SendAdminCommand {
        /// The target selectors.
        targets: Vec<String>,
        /// The admin command.
        instruction: AdminInstruction,
    } -> Vec<AdminCommandView>;
    command: Command::Network(NetworkCommand::Order { targets, instruction });
    response: Response::Orders(value) => value;
}

define_request! {
    /// Returns the admin commands that this host has sent, with their results.
    ListAdminCommands -> Vec<AdminCommandView>;
    command: Command::Network(NetworkCommand::Orders);
    response: Response::Orders(value) => value;
}

/// A request for a list that an administrator may also send to other hosts, with [`QueryHosts`].
pub trait RemoteListRequest: Request {
    /// Converts the request to the form that is sent between hosts.
    fn into_query(self) -> RemoteQuery;
}

/// Sends `request` to each of the `targets` now, and returns each host's result.
pub struct QueryHosts<R> {
    /// The target selectors.
    pub targets: Vec<String>,
    /// The request for each host.
    pub request: R,
}

impl<R: RemoteListRequest> Request for QueryHosts<R> {
    type Response = HostResults<R::Response>;

    fn into_command(self) -> Command {
        let question = self.request.into_query();
        Command::Network(NetworkCommand::Ask { targets: self.targets, question })
    }

    fn extract_response(response: Response) -> Result<Self::Response, ControlError> {
        match response {
            Response::Each(responses) => Ok(extract_each::<R>(responses)),
            other => Err(convert_to_error(other)),
        }
    }
}
