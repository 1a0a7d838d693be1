//! The requests that manage the members of the network.

use super::define_request;
use crate::{Command, HostView, Invitation, InviteOptions, Name, NetworkCommand, Response};

define_request! {
    /// Returns the members of the network, without contacting any.
    ListHosts -> Vec<HostView>;
    command: Command::Hosts;
    response: Response::Hosts(value) => value;
}

define_request! {
    /// Tries to reach every member, and returns the members.
    ProbeHosts -> Vec<HostView>;
    command: Command::ProbeHosts;
    response: Response::Hosts(value) => value;
}

define_request! {
    /// Returns the members of the network, with the last contact times that the hubs know.
    ListHostsWithContacts -> Vec<HostView>;
    command: Command::Network(NetworkCommand::ListHosts);
    response: Response::Hosts(value) => value;
}

define_request! {
    /// Revokes a member.
    RevokeMember {
        /// The member's name.
        host: String,
    } -> ();
    command: Command::Revoke { host };
    response: Response::Done => ();
}

define_request! {
    /// Makes a member an admin.
    GrantAdmin {
        /// The member's name.
        host: String,
    } -> ();
    command: Command::NameAdmin { host };
    response: Response::Done => ();
}

define_request! {
    /// Replaces a member's tags.
    SetTags {
        /// The member's name.
        host: String,
        /// The new tags.
        tags: Vec<Name>,
    } -> ();
    command: Command::SetTags { host, tags };
    response: Response::Done => ();
}

define_request! {
    /// Creates an invitation. The response is its id and its token.
    CreateInvitation {
        /// The invitation's options.
        options: InviteOptions,
    } -> (String, String);
    command: Command::Network(NetworkCommand::Invite(options));
    response: Response::Token { id, token } => (id, token);
}

define_request! {
    /// Returns the known invitations.
    ListInvitations -> Vec<Invitation>;
    command: Command::Network(NetworkCommand::Invitations);
    response: Response::Invitations(value) => value;
}

define_request! {
    /// Revokes an invitation. The response is its id.
    WithdrawInvitation {
        /// The invitation's id or token.
        invitation: String,
    } -> String;
    command: Command::Network(NetworkCommand::Withdraw(invitation));
    response: Response::Text(value) => value;
}

define_request! {
    /// Joins a network. No admin command is executed until the connection closes, so that the
    /// client can opt in first.
    JoinNetwork {
        /// The invitation token.
        token: String,
        /// The address at which to join, if not one from the token.
        endpoint: Option<String>,
    } -> ();
    command: Command::Network(NetworkCommand::Join { token, endpoint });
    response: Response::Done => ();
}

define_request! {
    /// Returns an encoded backup of the membership.
    ExportMembership -> Vec<u8>;
    command: Command::Network(NetworkCommand::Membership);
    response: Response::Membership(value) => value;
}
