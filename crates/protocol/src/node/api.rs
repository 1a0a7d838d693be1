//! The public methods of `Node`. Each routes to one component and dispatches its events.

mod admin;
mod agents;
mod attachments;
mod channels;
mod context;
mod delivery;
mod job_queue;
mod membership;
mod messaging;
mod migration;
mod name_service;
mod network;
mod replication;
mod supervisor;
