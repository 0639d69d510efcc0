//! Agents, under the names that clients take for models.

use axum::Json;
use axum::extract::Path;
use axum::http::StatusCode;
use serde_json::{Value, json};

use super::access::Admitted;
use super::errors::ApiError;
use crate::api::web::logged_in::LoggedIn;

pub const DEFAULT_MODEL: &str = "openclaw";

/// The agent that a model's name stands for, or `None` for the default one.
pub fn agent_in(model: &str) -> Result<Option<String>, ApiError> {
    let name = model.trim().to_lowercase();
    if matches!(name.as_str(), DEFAULT_MODEL | "openclaw/default") {
        return Ok(None);
    }
    let agent = ["openclaw/", "openclaw:", "agent:"]
        .into_iter()
        .find_map(|it| name.strip_prefix(it));
    let unknown = || {
        ApiError::invalid(
            "model must be openclaw or openclaw/<agent id>: GET /v1/models has the choices",
        )
    };
    Ok(Some(
        agent
            .ok_or_else(|| unknown().with_code("model_not_found"))?
            .to_owned(),
    ))
}

fn models(LoggedIn(service, caller, _): &LoggedIn) -> Vec<Value> {
    let settings = service.settings.current();
    let agents = settings
        .agents_for(caller)
        .into_iter()
        .map(|it| it.id.as_str())
        .filter(|id| *id != "default");
    let named = ["default"]
        .into_iter()
        .chain(agents)
        .map(|id| format!("{DEFAULT_MODEL}/{id}"));
    let ids = [DEFAULT_MODEL.to_owned()].into_iter().chain(named);
    ids.map(|id| json!({"id": id, "object": "model", "created": 0, "owned_by": "openclaw"}))
        .collect()
}

pub async fn list(Admitted(user): Admitted) -> Json<Value> {
    Json(json!({"object": "list", "data": models(&user)}))
}

pub async fn one(
    Admitted(user): Admitted,
    Path(id): Path<String>,
) -> Result<Json<Value>, ApiError> {
    let model = models(&user)
        .into_iter()
        .find(|it| it["id"] == id.trim().to_lowercase());
    let unknown =
        || ApiError::new(StatusCode::NOT_FOUND, "no such model").with_code("model_not_found");
    model.map(Json).ok_or_else(unknown)
}
