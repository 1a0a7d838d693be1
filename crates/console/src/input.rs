//! Request extractors that wrap axum's and convert each rejection to the console's error type.

use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{self, FromRequest, FromRequestParts, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::MAX_BODY_BYTES;
use crate::api_error::{ApiError, Result};

/// The parameters in the URL's path.
pub struct Path<T>(pub T);

pub struct Query<T>(pub T);

/// A JSON object, regardless of the content type. An empty body is an empty object.
pub struct Body<T>(pub T);

/// A duration, in the command line's syntax.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct DurationParameter(pub Duration);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Path<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = extract::Path::from_request_parts(parts, state).await;
        Ok(Self(path.map_err(|rejection| ApiError::not_found(rejection.body_text()))?.0))
    }
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        // A form sends its empty fields too.
        let pairs = parts.uri.query().unwrap_or_default().split('&');
        let non_empty: Vec<_> =
            pairs.filter(|pair| pair.find('=') != pair.len().checked_sub(1)).collect();
        serde_urlencoded::from_str(&non_empty.join("&")).map(Self).map_err(ApiError::bad_request)
    }
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let bytes = read_body(request, state).await?;
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii_end();
        let value = serde_json::from_slice(if json.is_empty() { b"{}" } else { json });
        value.map(Self).map_err(|error| ApiError::bad_request(format!("in the request: {error}")))
    }
}

pub async fn read_body<S: Send + Sync>(request: Request, state: &S) -> Result<Bytes> {
    Bytes::from_request(request, state).await.map_err(|rejection| match rejection.status() {
        status @ StatusCode::PAYLOAD_TOO_LARGE => {
            let advice = "the command line takes larger files";
            ApiError::new(
                status,
                format!("a request may have {} MiB: {advice}", MAX_BODY_BYTES >> 20),
            )
        }
        status => ApiError::new(status, rejection.body_text()),
    })
}

/// A parameter that is not a valid duration.
#[derive(Debug, thiserror::Error)]
#[error("{text:?} is not a time: write it like 30s, 12h or 7d")]
pub struct DurationError {
    text: String,
    source: humantime::DurationError,
}

impl TryFrom<String> for DurationParameter {
    type Error = DurationError;

    fn try_from(text: String) -> std::result::Result<Self, DurationError> {
        humantime::parse_duration(text.trim())
            .map(Self)
            .map_err(|source| DurationError { text, source })
    }
}
