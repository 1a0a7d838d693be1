//! E-mail, sent through the SMTP server that `host.toml` names.
//!
//! An agent chooses one recipient, a subject and a body. The host writes every header, so nobody can
//! pass for another sender, and an agent's text never becomes a header of its own.

use std::error::Error;

use lettre::message::header::{ContentType, HeaderName, HeaderValue};
use lettre::message::{Mailbox, Message};
use wayfare_engine::agent::Email;
use wayfare_engine::{AgentFault, Fault};
use wayfare_policy::{RecipientError, parse_recipient};
use wayfare_transport::email::{EmailSettings, SmtpError};

use crate::home::HomeError;
use crate::runtime::QuotaExceeded;

const MAX_BODY: usize = 1 << 20;
const MAX_SUBJECT: usize = 200;

#[derive(Debug, thiserror::Error)]
pub(crate) enum EmailError {
    #[error("this host sends no e-mail: add an [email] table to its host.toml, and serve it")]
    NotConfigured,
    #[error(transparent)]
    Settings(#[from] HomeError),
    #[error(transparent)]
    Certificate(SmtpError),
    #[error(transparent)]
    Recipient(#[from] RecipientError),
    #[error("only an agent that has never left home may send e-mail for somebody else")]
    DelegationDenied,
    #[error("the body of an e-mail may have at most {MAX_BODY} bytes")]
    TooLarge,
    #[error(transparent)]
    TooMany(#[from] QuotaExceeded),
    #[error("the mail server did not take the e-mail, but may later: {0}")]
    Transient(#[source] SmtpError),
    #[error("the e-mail was refused: {0}")]
    Refused(#[source] Box<dyn Error + Send + Sync>),
    #[error("the e-mail may or may not have been sent, and was not sent again: {0}")]
    Unknown(#[source] Box<dyn Error + Send + Sync>),
}

impl From<SmtpError> for EmailError {
    fn from(error: SmtpError) -> Self {
        match error {
            SmtpError::Certificate(_) => Self::Certificate(error),
            SmtpError::Transient(_) => Self::Transient(error),
            SmtpError::InsecureLogin | SmtpError::Refused(_) => Self::Refused(error.into()),
            SmtpError::Unknown(_) => Self::Unknown(error.into()),
        }
    }
}

impl From<EmailError> for Fault {
    fn from(error: EmailError) -> Self {
        let kind = match error {
            EmailError::DelegationDenied => AgentFault::Denied,
            EmailError::TooLarge | EmailError::TooMany(_) => AgentFault::Limit,
            EmailError::Transient(_) => AgentFault::Unreachable,
            EmailError::Unknown(_) => AgentFault::UnknownOutcome,
            _ => AgentFault::Refused,
        };
        Self::agent(kind, error.to_string())
    }
}

/// Builds the message for `email` from an agent of `owner` on `host`.
pub(crate) fn compose_email(
    settings: &EmailSettings,
    email: Email,
    owner: &str,
    host: &str,
) -> Result<Message, EmailError> {
    if email.body.len() > MAX_BODY {
        return Err(EmailError::TooLarge);
    }
    let to = parse_recipient(&email.to)?.unwrap_or_else(|| settings.get_owner_address().clone());
    let from = settings.get_sender_address().clone();
    let printable = |c: char| if c.is_control() { ' ' } else { c };
    let id = blake3::Hash::from(crate::util::generate_random_bytes()).to_hex();
    let automatic = HeaderName::new_from_ascii_str("Auto-Submitted");
    Message::builder()
        .message_id(Some(format!("<{}@{}>", &id[..32], from.domain())))
        .from(Mailbox::new(Some(format!("Agent of {owner} on {host}")), from))
        .to(to.into())
        .subject(email.subject.chars().take(MAX_SUBJECT).map(printable).collect::<String>())
        .raw_header(HeaderValue::new(automatic, "auto-generated".into()))
        .header(ContentType::TEXT_PLAIN)
        .body(email.body.replace("\r\n", "\n").replace('\r', "\n"))
        .map_err(|error| EmailError::Refused(error.into()))
}
