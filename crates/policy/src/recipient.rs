//! The syntax of an e-mail recipient, which grants and agents' requests share.

/// The recipient that stands for the address of the host's owner.
pub const OWNER_RECIPIENT: &str = "OWNER";

const MAX_ADDRESS_BYTES: usize = 254;

/// A recipient that is neither [`OWNER_RECIPIENT`] nor a single plain address.
#[derive(Debug, thiserror::Error)]
#[error("the recipient must be OWNER or one plain address, such as ann@example.org")]
pub struct RecipientError;

/// Returns the single address that `to` names, or `None` for [`OWNER_RECIPIENT`].
pub fn parse_recipient(to: &str) -> Result<Option<lettre::Address>, RecipientError> {
    if to.eq_ignore_ascii_case(OWNER_RECIPIENT) {
        return Ok(None);
    }
    // Servers read `%`, `!` and quoted names as a route, which would lead out of a granted domain.
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "@.-_+='".contains(c);
    if to.len() > MAX_ADDRESS_BYTES || !to.chars().all(is_plain) {
        return Err(RecipientError);
    }
    to.parse().map(Some).map_err(|_| RecipientError)
}
