//! The error of a failed request. API clients receive JSON, and `layout` renders it as a page for
//! browsers.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use serde_json::json;
use wayfare_client::ApprovalError;
use wayfare_client::repo::RepoError;
use wayfare_control::ControlError;
use wayfare_host::policy::PolicyError;

use crate::KeyringError;

pub type Result<T> = std::result::Result<T, ApiError>;

#[derive(Clone, Debug)]
pub struct ApiError {
    pub status: StatusCode,
    pub message: String,
}

impl ApiError {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string() }
    }

    pub fn not_found(message: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    /// Returns a 400 error with `message`.
    pub fn bad_request(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn host_stopping() -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "the host is stopping")
    }
}

impl From<ControlError> for ApiError {
    fn from(error: ControlError) -> Self {
        match error {
            ControlError::Refused(reason) => Self::new(StatusCode::CONFLICT, reason),
            _ => Self::new(StatusCode::SERVICE_UNAVAILABLE, error),
        }
    }
}

impl From<PolicyError> for ApiError {
    fn from(error: PolicyError) -> Self {
        match error {
            PolicyError::Usage(_) => Self::bad_request(error),
            PolicyError::File { .. } => Self::new(StatusCode::INTERNAL_SERVER_ERROR, error),
            _ => Self::new(StatusCode::CONFLICT, error),
        }
    }
}

impl From<ApprovalError> for ApiError {
    fn from(error: ApprovalError) -> Self {
        match error {
            ApprovalError::NoRule(_) => Self::new(StatusCode::CONFLICT, error),
            ApprovalError::Control(error) => error.into(),
            ApprovalError::Policy(error) => error.into(),
        }
    }
}

impl From<RepoError> for ApiError {
    fn from(error: RepoError) -> Self {
        match error {
            RepoError::NotServing(_) => Self::host_stopping(),
            RepoError::Syntax { .. } => Self::bad_request(error),
            RepoError::Refused(_) => Self::new(StatusCode::CONFLICT, error),
            RepoError::TimedOut { .. } => Self::new(StatusCode::GATEWAY_TIMEOUT, error),
            RepoError::Control(error) => error.into(),
        }
    }
}

impl From<KeyringError> for ApiError {
    fn from(error: KeyringError) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, error)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let body = Json(json!({"error": self.message}));
        (self.status, Extension(self), body).into_response()
    }
}
