//! The public methods that `Node` routes to `membership`.

use crate::node::Node;
use crate::node::action::LinkId;
use crate::{Error, Invitation, InviteOptions, Name, OpenError, PublicKey};

impl Node {
    /// Creates an invitation and returns its id and token. Publish the token only after the next
    /// batch is durable.
    pub fn create_invitation(&mut self, invite: InviteOptions) -> Result<(String, String), Error> {
        self.run_and_dispatch(|node| node.membership_mut().create_invitation(invite))
    }

    /// Returns the invitations of all admins, oldest first, until 30 days after they expire.
    pub fn list_invitations(&self) -> Vec<Invitation> {
        self.membership().list_invitations()
    }

    /// Revokes the invitation with this id or token, and returns its id. Members that used it
    /// remain.
    pub fn revoke_invitation(&mut self, invitation: &str) -> Result<String, Error> {
        self.run_and_dispatch(|node| node.membership_mut().revoke_invitation(invitation))
    }

    /// Returns the encoded membership records, for a backup. They contain no secret and no agent.
    pub fn export_membership(&self) -> Vec<u8> {
        self.membership().export_membership()
    }

    /// Restores `membership` on a new node that has the keys of the node that exported it.
    pub fn restore_membership(&mut self, membership: &[u8]) -> Result<(), OpenError> {
        self.run_and_dispatch(|node| node.membership_mut().restore_membership(membership))
    }

    /// Answers [`Action::Dial`](crate::Action::Dial): the peer has authenticated with `key`.
    pub fn handle_connected(&mut self, id: LinkId, key: PublicKey) {
        self.run_and_dispatch(|node| node.membership_mut().handle_connected(id, key))
    }

    /// Permanently revokes the member `host`.
    pub fn revoke_member(&mut self, host: &str) -> Result<(), Error> {
        self.run_and_dispatch(|node| node.membership_mut().revoke_member(host))
    }

    /// Makes the member `host` an admin.
    pub fn grant_admin(&mut self, host: &str) -> Result<(), Error> {
        self.run_and_dispatch(|node| node.membership_mut().grant_admin(host))
    }

    /// Replaces the tags of the member `host`. Requires an admin.
    pub fn set_tags(&mut self, host: &str, tags: Vec<Name>) -> Result<(), Error> {
        self.run_and_dispatch(|node| node.membership_mut().set_tags(host, tags))
    }
}
