//! The page that displays agents' windows, and its API endpoints.
//!
//! `assets/windows.js` renders each window from plain data, inside a frame that names its owner. No
//! other page displays windows, so a window never appears next to an approval request.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{get, post};
use maud::html;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use wayfare_engine::agent::screen::{Input, Window};
use wayfare_host::screen::{InputError, WindowOwner};

use crate::api_error::{ApiError, Result};
use crate::input::{Body, Path, Query};
use crate::layout::Page;
use crate::{Console, Routes};

/// How long a request waits for a new revision before it returns the current one.
const LONG_POLL_TIMEOUT: Duration = Duration::from_secs(20);

pub fn build_routes() -> Routes {
    Routes::new()
        .route("/windows", get(render_windows_page))
        .route("/api/windows", get(list_windows))
        .route("/api/windows/{serial}", post(send_inputs))
}

async fn render_windows_page() -> Page {
    let body = html! {
        p #no-windows .card.empty hidden {
            "No agent is showing a window here. A visitor may after "
            code { "wayfare allow OWNER screen" } "."
        }
        noscript { p.notice { "Windows need JavaScript." } }
        div #desk {}
    };
    Page { assets: &["windows.css", "windows.js"], ..Page::new("/windows", "Windows", body) }
}

#[derive(Deserialize)]
struct RevisionQuery {
    after: Option<u64>,
}

#[derive(Serialize)]
struct WindowSetView<'a> {
    serial: u64,
    #[serde(flatten)]
    #[serde(rename = "exhibitor")]
    owner: &'a WindowOwner,
    seen: u64,
    /// Omitted if the client already has this revision.
    #[serde(skip_serializing_if = "Option::is_none")]
    windows: Option<&'a [Window]>,
}

async fn list_windows(
    State(console): State<Arc<Console>>,
    Query(query): Query<RevisionQuery>,
) -> Json<Value> {
    let mut revisions = console.screen.subscribe_to_revisions();
    let change = revisions.wait_for(|revision| Some(*revision) != query.after);
    drop(tokio::time::timeout(LONG_POLL_TIMEOUT, change).await);
    let revision = *revisions.borrow();
    // A client revision greater than `revision` predates a restart.
    let client_revision = query.after.filter(|after| *after <= revision).unwrap_or_default();
    let views = console.screen.list_window_sets();
    let window_sets =
        views.iter().filter(|view| !view.windows.is_empty()).map(|view| WindowSetView {
            serial: view.serial,
            owner: &view.window_owner,
            seen: view.seen,
            windows: (view.revision > client_revision).then_some(&view.windows),
        });
    Json(json!({"revision": revision, "showings": window_sets.collect::<Vec<_>>()}))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct InputBatch {
    inputs: Vec<Input>,
}

async fn send_inputs(
    State(console): State<Arc<Console>>,
    Path(serial): Path<u64>,
    Body(InputBatch { inputs }): Body<InputBatch>,
) -> Result<Json<Value>> {
    let number = console.screen.queue_inputs(serial, inputs).map_err(|error| match error {
        InputError::Gone => ApiError::new(StatusCode::GONE, error),
        InputError::Busy => ApiError::new(StatusCode::TOO_MANY_REQUESTS, error),
        InputError::TooLarge => ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, error),
    })?;
    Ok(Json(json!({"number": number})))
}
