//! The handlers of an agent's requests, with one module for each family of requests.

mod approval;
mod email;
mod files;
mod info;
mod meetings;
mod requests;
pub(super) mod system;
mod windows;
