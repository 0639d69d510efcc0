//! The credential of an HTTP request.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};

use super::refusal::Refusal;
use crate::api::AppState;
use crate::api::listener::TcpClient;
use crate::auth::Offer;
use crate::domain::{Caller, Error, Permission, Scope};
use crate::service::Service;
use crate::shares::Counted;

/// A request with a valid credential, which counts as one of its tenant's connections.
pub struct LoggedIn(pub Arc<Service>, pub Caller, pub Counted);

impl FromRequestParts<AppState> for LoggedIn {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, state: &AppState) -> Result<Self, Refusal> {
        let (Some(started), Some(client)) = (state.get(), request.extensions.get::<TcpClient>())
        else {
            return Err(Error::Unavailable("the pod is starting".to_owned()).into());
        };
        let (service, settings) = (&started.service, started.service.settings.current());
        let source = settings.credentials.source(client.peer, &request.headers);
        let permission = if request.method.is_safe() {
            Permission::Read
        } else {
            // Behind a login proxy, any site's form could otherwise post as the user.
            source.check_origin(&settings.config)?;
            Permission::Write
        };
        let offer = Offer {
            token: bearer(&request.headers),
            scopes: vec![Scope::Admin],
            ..Offer::default()
        };
        let mut caller = service.log_in(&source, &offer).await?.caller;
        caller.traceparent = traceparent(&request.headers);
        // The service checks this too, but only after the body has been read.
        caller.require(permission)?;
        let counted = service.admit_connection(&caller)?;
        Ok(Self(service.clone(), caller, counted))
    }
}

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let value = str::from_utf8(headers.get(header::AUTHORIZATION)?.as_bytes()).ok()?;
    let (scheme, token) = value.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

pub fn traceparent(headers: &HeaderMap) -> Option<String> {
    Some(headers.get("traceparent")?.to_str().ok()?.to_owned())
}
