//! Connects the host's node to other hosts: links, brokers, and a cluster's name server.

pub(crate) mod link;
mod name_server_leader;
pub(crate) mod transport;
