//! One SMTP session.
//!
//! The point of failure determines what the agent may do next. Before the e-mail is transmitted it
//! has certainly not been sent. After that, only an explicit rejection by the server proves so.

use std::path::Path;
use std::time::Duration;

use lettre::Message;
use lettre::transport::smtp::Error;
use lettre::transport::smtp::authentication::{Credentials, DEFAULT_MECHANISMS};
use lettre::transport::smtp::client::{Certificate, SmtpConnection, TlsParameters};
use lettre::transport::smtp::extension::ClientId;

use super::settings::{EmailSettings, Security};

/// The timeout of each SMTP step.
const SMTP_TIMEOUT: Duration = Duration::from_secs(60);

/// An error in submitting an e-mail.
#[derive(Debug, thiserror::Error)]
pub enum SmtpError {
    /// The configured certificate cannot be read or parsed.
    #[error("can't use the `certificate` under [email] in host.toml: {0}")]
    Certificate(#[source] Box<dyn std::error::Error + Send + Sync>),
    /// The settings would send the password without TLS.
    #[error("a `login` under [email] in host.toml needs `security` of starttls or tls")]
    InsecureLogin,
    /// The e-mail was not sent, and a later attempt may succeed.
    #[error(transparent)]
    Transient(Error),
    /// The e-mail was rejected permanently.
    #[error(transparent)]
    Refused(Error),
    /// The session was interrupted, so the e-mail may have been sent.
    #[error(transparent)]
    Unknown(Error),
}

/// Blocks until the server has taken `message`. Relative paths in `settings` start from `home`.
pub fn submit_email(
    settings: &EmailSettings,
    home: &Path,
    message: &Message,
) -> Result<(), SmtpError> {
    send_message(open_connection(settings, home)?, message)
}

pub(super) fn open_connection(
    settings: &EmailSettings,
    home: &Path,
) -> Result<SmtpConnection, SmtpError> {
    if settings.login.is_some() && settings.security == Security::None {
        return Err(SmtpError::InsecureLogin);
    }
    let tls = (settings.security != Security::None)
        .then(|| build_tls_parameters(settings, home))
        .transpose()?;
    connect(settings, tls.as_ref()).map_err(|error| classify_error(error, SmtpError::Transient))
}

pub(super) fn send_message(
    mut connection: SmtpConnection,
    message: &Message,
) -> Result<(), SmtpError> {
    let sent = connection.send(message.envelope(), &message.formatted());
    connection.abort();
    sent.map(drop).map_err(|error| classify_error(error, SmtpError::Unknown))
}

fn build_tls_parameters(settings: &EmailSettings, home: &Path) -> Result<TlsParameters, SmtpError> {
    let unusable = |error: Error| SmtpError::Certificate(error.into());
    let mut tls = TlsParameters::builder(settings.server.clone());
    if let Some(file) = &settings.certificate {
        let pem =
            std::fs::read(home.join(file)).map_err(|error| SmtpError::Certificate(error.into()))?;
        tls = tls.add_root_certificate(Certificate::from_pem(&pem).map_err(unusable)?);
    }
    tls.build().map_err(unusable)
}

fn connect(settings: &EmailSettings, tls: Option<&TlsParameters>) -> Result<SmtpConnection, Error> {
    let hello = ClientId::Domain(settings.from.0.domain().to_owned());
    let server = (settings.server.as_str(), settings.get_port());
    let implicit_tls = tls.filter(|_| settings.security == Security::Tls);
    let mut connection =
        SmtpConnection::connect(server, Some(SMTP_TIMEOUT), &hello, implicit_tls, None)?;
    if let (Some(tls), Security::Starttls) = (tls, settings.security) {
        connection.starttls(tls, &hello)?;
    }
    if let Some(login) = settings.login.clone() {
        connection.auth(DEFAULT_MECHANISMS, &Credentials::new(login.user, login.password))?;
    }
    Ok(connection)
}

/// Maps an SMTP `error` to an [`SmtpError`]. `otherwise` handles an interrupted session.
fn classify_error(error: Error, otherwise: fn(Error) -> SmtpError) -> SmtpError {
    if error.is_permanent() || error.is_client() {
        SmtpError::Refused(error)
    } else if error.is_transient() {
        SmtpError::Transient(error)
    } else {
        otherwise(error)
    }
}
