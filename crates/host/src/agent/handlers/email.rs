//! Serves a request to send e-mail.
//!
//! Sending is an effect, like running a program: a mark is committed first, so a host that restarts
//! midway does not send the e-mail again.

use std::path::Path;
use std::time::Instant;

use wayfare_engine::agent::{AgentReply, Email};
use wayfare_engine::{Fault, Reply};
use wayfare_policy::Visitor;
use wayfare_protocol::Credentials;
use wayfare_transport::email::{EmailSettings, submit_email};

use crate::access::AccessController;
use crate::agent::journal::{Fingerprint, Mark};
use crate::agent::{AgentTask, StopReason};
use crate::home::Home;
use crate::services::email::{self, EmailError};

/// An e-mail that is allowed, and ready for the server.
struct OutgoingEmail {
    settings: EmailSettings,
    home: Home,
    owner: String,
    message: lettre::Message,
}

impl AgentTask {
    pub(in crate::agent) async fn send_email(
        &mut self,
        fingerprint: Fingerprint,
        email: Email,
    ) -> Result<(), StopReason> {
        if self.journal.mark() == Some(Mark::Effect) {
            let error = EmailError::Unknown("the host restarted".into());
            return self.send_answer(fingerprint, &Err(error.into()));
        }
        let credentials =
            self.update_state(|core, id, _| core.node.get_credentials(id).cloned())?;
        let credentials = credentials.ok_or(StopReason::Removed)?;
        let allowed = self.authorize_email(&credentials, &email).await?;
        let outgoing = match allowed.and_then(|()| self.prepare_email(&credentials, email)) {
            Ok(outgoing) => outgoing,
            Err(fault) => return self.send_answer(fingerprint, &Err(fault)),
        };
        self.begin_effect(fingerprint).await?;
        let OutgoingEmail { settings, home, owner, message } = outgoing;
        let submit = move || Ok(submit_email(&settings, home.directory(), &message)?);
        let sent = tokio::task::spawn_blocking(submit).await;
        let sent = sent.unwrap_or_else(|error| Err(EmailError::Unknown(error.into())));
        if let Err(EmailError::Transient(_)) = sent {
            self.host.email_quota.refund(&owner);
        }
        self.end_effect(
            fingerprint,
            &sent.map(|()| Reply::Agent(AgentReply::Done)).map_err(Into::into),
        )
    }

    async fn authorize_email(
        &mut self,
        credentials: &Credentials,
        email: &Email,
    ) -> Result<Result<(), Fault>, StopReason> {
        if let Err(error) = wayfare_policy::parse_recipient(&email.to).map_err(EmailError::from) {
            return Ok(Err(error.into()));
        }
        let require = |gate: &mut AccessController| {
            gate.require_permission("email", &email.to, None, Path::new("/"))
        };
        match (&email.on_behalf_of, self.host.get_policy().cloned()) {
            (_, None) => Ok(Err(EmailError::NotConfigured.into())),
            (Some(_), _) if credentials.has_left_home() => {
                Ok(Err(EmailError::DelegationDenied.into()))
            }
            // An agent that sends on behalf of others serves many owners, so it never waits for an
            // approval.
            (Some(owner), Some(policy)) => {
                let requester =
                    Visitor { owner: owner.clone(), host: self.get_host_name(), route: vec![] };
                Ok(require(&mut AccessController::for_visitor(policy, requester, Vec::new())))
            }
            (None, _) => loop {
                self.system.gate.expire_grants();
                let result = require(&mut self.system.gate);
                if let Some(result) = self.resolve_access_result(result).await? {
                    break Ok(result);
                }
            },
        }
    }

    fn get_host_name(&self) -> String {
        self.host.update_state(|core| core.node.get_own_member().name().to_string())
    }

    fn prepare_email(
        &self,
        credentials: &Credentials,
        email: Email,
    ) -> Result<OutgoingEmail, Fault> {
        let policy = self.host.get_policy().ok_or(EmailError::NotConfigured)?;
        let owner = email.on_behalf_of.clone().unwrap_or_else(|| credentials.owner().to_string());
        let home = Home::locate(Some(policy.home().to_owned())).map_err(EmailError::from)?;
        let settings = home.load_config().map_err(EmailError::from)?.email;
        let settings = settings.ok_or(EmailError::NotConfigured)?;
        let message = email::compose_email(&settings, email, &owner, &self.get_host_name())?;
        self.host
            .email_quota
            .consume(&owner, settings.per_hour, Instant::now())
            .map_err(EmailError::from)?;
        Ok(OutgoingEmail { settings, home, owner, message })
    }
}
