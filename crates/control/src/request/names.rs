//! The requests that use the name service.

use super::define_request;
use crate::{Command, Export, Name, NameCommand, NameView, NetworkCommand, Response};

define_request! {
    /// Assigns the name server to another host.
    MoveNameServer {
        /// The new name server.
        host: String,
        /// Whether to proceed without the old name server's names.
        force: bool,
    } -> ();
    command: Command::Network(NetworkCommand::MoveNameServer { host, force });
    response: Response::Done => ();
}

define_request! {
    /// Returns all entries of the name service.
    ListNames -> Vec<NameView>;
    command: Command::Names(NameCommand::List);
    response: Response::Names(value) => value;
}

define_request! {
    /// Returns the entry of a name.
    LookUpName {
        /// The name.
        name: Name,
    } -> NameView;
    command: Command::Names(NameCommand::Show(name));
    response: Response::Name(value) => *value;
}

define_request! {
    /// Suspends the agent that holds a name.
    SuspendName {
        /// The name.
        name: Name,
    } -> ();
    command: Command::Names(NameCommand::Shutdown(name));
    response: Response::Done => ();
}

define_request! {
    /// Resumes the suspended agent that holds a name.
    ResumeName {
        /// The name.
        name: Name,
    } -> ();
    command: Command::Names(NameCommand::Wakeup(name));
    response: Response::Done => ();
}

define_request! {
    /// Deletes the entry of a name.
    DeleteName {
        /// The name.
        name: Name,
    } -> ();
    command: Command::Names(NameCommand::Delete(name));
    response: Response::Done => ();
}

define_request! {
    /// Returns all that the name server stores for a name.
    ExportName {
        /// The name.
        name: Name,
    } -> Export;
    command: Command::Names(NameCommand::Export(name));
    response: Response::Export(value) => *value;
}

define_request! {
    /// Returns the token of a name.
    GetNameToken {
        /// The name.
        name: Name,
    } -> String;
    command: Command::Names(NameCommand::Token(name));
    response: Response::Text(value) => value;
}

define_request! {
    /// Revokes the token of a name.
    RevokeNameToken {
        /// The name.
        name: Name,
    } -> ();
    command: Command::Names(NameCommand::RevokeToken(name));
    response: Response::Done => ();
}
