//! The entries of the name service.

use serde::{Deserialize, Serialize};
use wayfare_engine::agent::Message;
use wayfare_protocol::{Listing, NameState};

/// An entry of the name service, for display.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NameView {
    /// The name.
    pub name: String,
    /// The id of the agent that holds it.
    pub agent: String,
    /// The agent's owner.
    pub owner: String,
    /// The agent's last known host.
    pub host: String,
    /// Whether the agent is active.
    pub active: bool,
    /// The agent's lifecycle state.
    pub state: String,
    /// The messages that wait for it while it is shut down.
    pub mail: u64,
    /// Whether the agent accepts guests.
    pub guests: bool,
}

impl From<Listing> for NameView {
    fn from(listing: Listing) -> Self {
        Self {
            name: listing.name.to_string(),
            agent: listing.agent.to_string(),
            owner: listing.owner.to_string(),
            host: listing.host.to_string(),
            active: listing.life == NameState::Active,
            state: listing.life.to_string(),
            mail: listing.mail,
            guests: listing.guests,
        }
    }
}

/// All that the name server keeps for a name. For an active agent that is its entry alone.
#[derive(Debug, Serialize, Deserialize)]
pub struct Export {
    /// The name's entry.
    pub entry: NameView,
    /// The language of a suspended agent.
    pub language: Option<String>,
    /// The image of a suspended agent.
    #[serde(with = "serde_bytes")]
    pub image: Vec<u8>,
    /// The messages that wait for a suspended agent.
    pub mail: Vec<Message>,
}
