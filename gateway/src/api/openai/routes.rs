//! The routes under `/v1`.

use axum::Router;
use axum::http::StatusCode;
use axum::routing::{get, post};

use super::errors::ApiError;
use super::{completions, models};
use crate::api::state::AppState;

pub fn routes() -> Router<AppState> {
    let refuse = |status| {
        move || {
            std::future::ready(ApiError::new(
                status,
                "the API has GET /v1/models and POST /v1/chat/completions",
            ))
        }
    };
    Router::new()
        .route("/models", get(models::list))
        .route("/models/{*id}", get(models::one))
        .route("/chat/completions", post(completions::create))
        .method_not_allowed_fallback(refuse(StatusCode::METHOD_NOT_ALLOWED))
        .fallback(refuse(StatusCode::NOT_FOUND))
}
