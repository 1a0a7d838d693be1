//! The JSON API, which `docs/reference/api.md` describes. Its responses match `wayfare --json`.

mod agents;
mod launch;
mod names;
mod policy_admin;
mod repos;

use axum::Json;
use serde_json::{Value, json};

use crate::Routes;
use crate::api_error::Result;

type JsonResult = Result<Json<Value>>;

pub fn build_routes() -> Routes {
    agents::build_routes()
        .merge(names::build_routes())
        .merge(policy_admin::build_routes())
        .merge(repos::build_routes())
}

fn build_list_response<T>(
    items: impl IntoIterator<Item = T>,
    to_json: impl FnMut(T) -> Value,
) -> JsonResult {
    Ok(Json(items.into_iter().map(to_json).collect()))
}

/// Builds the response to a change. A page displays `message`.
fn build_message_response(message: impl ToString) -> JsonResult {
    Ok(Json(json!({"message": message.to_string()})))
}
