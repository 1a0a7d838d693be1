//! The public methods that `Node` routes to `network`.

use std::task::Poll;
use std::time::Duration;

use crate::node::Node;
use crate::node::action::LinkId;
use crate::node::network::path::LinkState;
use crate::{Broker, BrokerAddress, Error, Name, OpenError, PublicKey, TransportAddresses};

impl Node {
    /// Sets the transports that this host advertises besides its address. Call it once the node is
    /// open.
    pub fn set_transports(&mut self, transports: TransportAddresses) -> Result<(), OpenError> {
        self.run_and_dispatch(|node| node.network_mut().set_transports(transports))
    }

    /// Starts using `broker`. Its transport reports to
    /// [`handle_transport_event`](Self::handle_transport_event) until it disconnects or receives
    /// [`Action::Close`](crate::Action::Close), and is then attached again.
    pub fn attach_broker(&mut self, broker: Broker) -> (LinkId, BrokerAddress) {
        self.run_and_dispatch(|node| node.network_mut().attach_broker(broker))
    }

    /// Returns whether this host has been revoked, replaced or refused. It must then not consume
    /// its mailbox.
    pub fn is_identity_invalid(&self) -> bool {
        self.network().is_identity_invalid()
    }

    /// Returns whether `host` is connected to the cluster. If the cached result is stale, sends a
    /// query and returns `None`.
    pub fn check_cluster_presence(&mut self, host: &Name) -> Option<bool> {
        self.run_and_dispatch(|node| node.network_mut().check_cluster_presence(host))
    }

    /// Returns whether this copy of the host's store is refused.
    pub fn is_refused(&self) -> bool {
        self.network().is_refused()
    }

    /// Registers an inbound connection whose peer has authenticated with `key`.
    pub fn handle_accepted(&mut self, key: PublicKey) -> LinkId {
        self.run_and_dispatch(|node| node.network_mut().handle_accepted(key))
    }

    /// Records that `link` uses WebSocket. This affects only the host list.
    pub fn mark_link_as_websocket(&mut self, link: LinkId) {
        self.run_and_dispatch(|node| node.network_mut().mark_link_as_websocket(link))
    }

    /// Returns the maximum size of the next frame on `link`.
    pub fn get_frame_limit(&self, link: LinkId) -> usize {
        self.network().get_frame_limit(link)
    }

    /// Records that part of a long frame has arrived, so `link` is alive.
    pub fn handle_receive_progress(&mut self, link: LinkId) {
        self.run_and_dispatch(|node| node.network_mut().handle_receive_progress(link))
    }

    /// Handles a broken link, a failed dial or an unreachable broker.
    pub fn handle_closed(&mut self, link: LinkId, reason: &str) {
        self.run_and_dispatch(|node| node.network_mut().handle_closed(link, reason))
    }

    /// Returns the state of the connection to `host`.
    pub fn get_link_state(&self, host: &Name) -> LinkState {
        self.network().get_link_state(host)
    }

    /// Returns whether `host` is reachable now. Each call dials it if the backoff allows; no work
    /// continues between calls.
    pub fn poll_reachability(&mut self, host: &Name) -> Poll<Result<(), Error>> {
        self.run_and_dispatch(|node| node.network_mut().poll_reachability(host))
    }

    /// Clears cached failures to reach `host`, so that the next result is current.
    pub fn reset_reachability(&mut self, host: &Name) {
        self.run_and_dispatch(|node| node.network_mut().reset_reachability(host))
    }

    /// The members that this host stays linked to.
    pub fn hubs(&self) -> &[Name] {
        self.network().hubs()
    }

    /// Returns the time since this host last received anything from `host`.
    pub fn get_last_contact_age(&self, host: &Name) -> Option<Duration> {
        self.network().get_last_contact_age(host)
    }
}
