//! Hands Slack's requests to `channels/slack`. Their path is a setting, which is not known when routes are built.

use axum::extract::{Request, State};
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::AppState;
use super::listener::TcpClient;
use crate::channels::slack::answer_request;

pub async fn intercept(State(state): State<AppState>, request: Request, next: Next) -> Response {
    let slack = state.get().and_then(|it| it.slack.get());
    let Some(slack) = slack.filter(|it| {
        request.method() == Method::POST && it.takes_requests_at(request.uri().path())
    }) else {
        return next.run(request).await;
    };
    // The body is read before its signature can be checked, so the number of these must be bounded.
    let is_counted = request
        .extensions()
        .get::<TcpClient>()
        .is_some_and(|it| it.permit.is_some());
    match is_counted {
        true => answer_request(&slack, request).await,
        false => StatusCode::SERVICE_UNAVAILABLE.into_response(),
    }
}
