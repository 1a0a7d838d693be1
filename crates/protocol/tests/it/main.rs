//! Tests of the real `Node` with simulated disks, links and clocks.

mod admin_commands;
mod brokers;
mod formats;
mod full_disk;
mod image_dedup;
mod job_queue;
mod jumps;
mod mail;
mod members;
mod relays;
mod reports;
mod rollback;
mod simulation;
mod simulator;
