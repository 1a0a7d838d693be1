//! Fixtures for the integration tests and the benchmarks.
//!
//! The crate root has the process harness: [`start_network`] starts the `wayfare` binary as
//! [`Host`]s on loopback, and [`wait_until`] polls for a condition. Fixtures panic on failure,
//! which fails the calling test.
//!
//! Set `WAYFARE_TEST_BINARY` to run the hosts with a binary other than the one that Cargo built.

pub mod bench;
pub mod browser;
pub mod clock;
pub mod guarded_hosts;
pub mod http;
pub mod proxy;
pub mod servers;
pub mod toolchain;

mod assertions;
mod host;
mod network;
mod paths;
mod process;
mod repo;
mod rng;

pub use assertions::{assert_mentions, wait_until};
pub use host::Host;
pub use network::{
    create_dial_out_member, enrol_hosts, start_and_join, start_network, start_relayed_network,
};
pub use paths::get_source_path;
pub use process::{CommandOutput, RunningCommand, wait_for_output};
pub use repo::build_repo_arguments;
pub use rng::SeededRng;
