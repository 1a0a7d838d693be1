//! The secrets in the URLs of agents' pages. They are stored only in memory.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use wayfare_host::Name;

use crate::keyring::{generate_secret, hash_secret};

/// The oldest ticket is evicted above this count.
const MAX_TICKETS: usize = 1000;

/// Authorizes access to one agent's pages while the browser's session is valid.
#[derive(Clone)]
pub struct Ticket {
    /// The browser's cookie.
    pub session: String,
    pub name: Name,
    pub agent: String,
}

/// Issued tickets, each paired with the hash of its secret.
#[derive(Default)]
pub struct Tickets(Mutex<VecDeque<(String, Ticket)>>);

impl Tickets {
    pub fn issue(&self, ticket: Ticket) -> String {
        let (mut tickets, secret) = (self.lock(), generate_secret());
        tickets.truncate(MAX_TICKETS - 1);
        tickets.push_front((hash_secret(&secret), ticket));
        secret
    }

    pub fn find(&self, secret: &str) -> Option<Ticket> {
        let secret_hash = hash_secret(secret);
        self.lock()
            .iter()
            .find(|(stored_hash, _)| *stored_hash == secret_hash)
            .map(|(_, ticket)| ticket.clone())
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<(String, Ticket)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
