//! The requests that concern approvals, the audit log and the policy.

use std::path::Path;

use wayfare_policy::{GrantArguments, PolicySummary};

use super::{RemoteListRequest, define_request};
use crate::{Approval, AuditEntry, Command, Explanation, Name, PolicyQuery, RemoteQuery, Response};

define_request! {
    /// Returns the requests that await approval.
    ListApprovals -> Vec<Approval>;
    command: Command::Approvals;
    response: Response::Approvals(value) => value;
}

define_request! {
    /// Approves or denies a pending request.
    DecideApproval {
        /// The request's number.
        number: u32,
        /// Whether it is approved.
        approved: bool,
    } -> ();
    command: Command::Decide { number, approved };
    response: Response::Done => ();
}

define_request! {
    /// Returns the most recent entries of the audit log.
    ReadAuditLog {
        /// Restricts the entries to this owner.
        owner: Option<Name>,
        /// The number of most recent entries.
        last: u32,
    } -> Vec<AuditEntry>;
    command: Command::Audit { owner, last };
    response: Response::Audit(value) => value;
}

define_request! {
    /// Makes a serving host read `policy.toml` now. Send it after an edit: the host otherwise reads
    /// the file at its next use, and would miss the edit if a later one had introduced an error.
    ReloadPolicy -> ();
    command: Command::Policy(PolicyQuery::Reload);
    response: Response::Done => ();
}

define_request! {
    /// Returns a summary of the policy of a serving host.
    GetPolicySummary -> PolicySummary;
    command: Command::Policy(PolicyQuery::Outline);
    response: Response::Policy(value) => *value;
}

define_request! {
    /// Evaluates a request against the policy, as a dry run.
    ExplainRequest {
        /// The request to evaluate.
        request: GrantArguments,
        /// The directory from which a relative path in `request` starts.
        directory: String,
        /// The home from which a host that is not serving reads `policy.toml`.
        home: Vec<u8>,
    } -> Explanation;
    command: Command::Policy(PolicyQuery::Explain { request, directory, home });
    response: Response::Explanation(value) => value;
}

impl ExplainRequest {
    /// Creates a dry run of `request`. For `directory` and `home`, see the fields.
    pub fn new(request: GrantArguments, directory: &Path, home: &Path) -> Self {
        let home = home.as_os_str().as_encoded_bytes().to_vec();
        Self { request, directory: directory.to_string_lossy().into_owned(), home }
    }
}

impl RemoteListRequest for ListApprovals {
    fn into_query(self) -> RemoteQuery {
        RemoteQuery::Approvals
    }
}

impl RemoteListRequest for ReadAuditLog {
    fn into_query(self) -> RemoteQuery {
        RemoteQuery::Audit { owner: self.owner, last: self.last }
    }
}
