//! Whether the API takes a request at all.

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;

use super::errors::ApiError;
use crate::api::state::AppState;
use crate::api::web::logged_in::LoggedIn;

pub struct Admitted(pub LoggedIn);

impl FromRequestParts<AppState> for Admitted {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, state: &AppState) -> Result<Self, ApiError> {
        if let Some(started) = state.get() {
            let settings = started.service.settings.current();
            if settings
                .config
                .gateway
                .http
                .endpoints
                .chat_completions
                .enabled
                != Some(true)
            {
                let message = "this API is off: set gateway.http.endpoints.chatCompletions.enabled";
                return Err(ApiError::new(StatusCode::NOT_FOUND, message));
            }
            if started.service.membership.is_draining() {
                return Err(ApiError::shutting_down());
            }
        }
        Ok(Self(LoggedIn::from_request_parts(request, state).await?))
    }
}
