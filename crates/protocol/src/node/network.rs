//! Links, brokers and relays: finding a path to a host and sending packets on it.

pub(super) mod bootstrap;
mod broker_route;
mod brokers;
pub(super) mod checkpoints;
pub(super) mod cluster_kv;
mod dial;
mod email_sync;
pub(super) mod initial_sync;
pub(super) mod links;
pub(super) mod path;
pub(super) mod peer_status;
mod relay;
mod tables;
#[cfg(test)]
mod tests;

use self::brokers::BrokerState;
use self::checkpoints::IdentityState;
use self::links::Links;
use self::tables::NetworkTables;

pub(super) struct NetworkState {
    pub links: Links,
    pub brokers: BrokerState,
    pub identity: IdentityState,
    pub tables: NetworkTables,
}

impl NetworkState {
    pub fn new(run_id: u64) -> Self {
        let (brokers, identity, tables) = Default::default();
        Self { links: Links::new(run_id), brokers, identity, tables }
    }
}
