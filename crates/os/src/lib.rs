//! Performs an agent's requests for files, programs, sockets and the time.
//!
//! Each agent has a [`Session`]: its own working directory, environment, standard streams and
//! handles. A request is performed for a [`Principal`], either the user or a visitor with
//! [`AccessLists`]. This crate enforces the lists and never populates them. If they are
//! insufficient, it performs nothing and returns the missing [`AccessMode`], so that the host can
//! request a grant and retry.
//!
//! Every blocking operation is a plain future that any executor can drive. Waiting uses no thread,
//! and dropping the future cancels the request. [`Session::answer`] serves callers with no
//! executor.

mod background;
mod channel;
mod clock;
mod error;
mod files;
mod handles;
mod heap;
mod input_buffer;
mod machine;
mod permissions;
mod process_attributes;
mod process_environment;
mod program;
mod session;
mod sockets;

pub use channel::{Stream, Streams};
pub use clock::Deadline;
pub use error::AccessError;
pub use heap::Heap;
pub use input_buffer::InputBuffer;
pub use permissions::{
    AccessLists, AddressPattern, Grant, Permission, Principal, ProgramGrant, ProtectedDirectory,
    ResolvedGrant, SocketKind,
};
pub use process_attributes::ProcessAttributes;
pub use process_environment::ProcessEnvironment;
pub use program::{can_confine, find_system_program};
pub use session::Session;
