//! Files over HTTP, beside the socket, so that a slow transfer delays no chat.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use claw_protocol::{ErrorCode, ErrorShape};
use futures_util::StreamExt;
use serde_json::json;

use crate::api::AppState;
use crate::api::listener::TcpClient;
use crate::auth::{self, Offer};
use crate::domain::{Caller, Error, Permission, Scope};
use crate::service::Service;
use crate::transcript::MAX_ATTACHMENT_BYTES;

/// An upload may be slow, but fails if nothing arrives for this long.
const STALL_LIMIT: Duration = Duration::from_secs(60);

/// A request with a valid credential.
pub struct LoggedIn(Arc<Service>, Caller);

pub struct Refusal(StatusCode, ErrorShape);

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
        let caller = service.log_in(&source, &offer).await?.caller;
        // The service checks this too, but only after the body has been read.
        caller.require(permission)?;
        Ok(Self(service.clone(), caller))
    }
}

/// The id in the path. Every file's id is a UUID.
pub struct FileId(String);

impl FromRequestParts<AppState> for FileId {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, state: &AppState) -> Result<Self, Refusal> {
        match Path::<String>::from_request_parts(request, state).await {
            Ok(Path(id)) if uuid::Uuid::try_parse(&id).is_ok() => Ok(Self(id)),
            _ => Err(not_found()),
        }
    }
}

pub async fn download(
    LoggedIn(service, caller): LoggedIn,
    FileId(id): FileId,
) -> Result<Response, Refusal> {
    let stored = service.download(&caller, &id).await?;
    let (mime_type, content) = stored.ok_or_else(not_found)?;
    // A user's file must never run as a page of this origin.
    let headers = [
        (header::CONTENT_TYPE, mime_type.as_str()),
        (header::CONTENT_DISPOSITION, "attachment"),
        (
            header::CONTENT_SECURITY_POLICY,
            "sandbox; default-src 'none'",
        ),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    Ok((headers, content).into_response())
}

pub async fn upload(
    LoggedIn(service, caller): LoggedIn,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Refusal> {
    let text = |name| headers.get(name).and_then(|it| it.to_str().ok());
    let announced = text(header::CONTENT_LENGTH).and_then(|it| it.parse().ok());
    let content = read(body, announced.unwrap_or(0)).await?;
    let declared_type = text(header::CONTENT_TYPE).unwrap_or_default().to_owned();
    let (file, text_bytes) = service.upload(&caller, declared_type, content).await?;
    let stored = json!({"id": file.id, "mimeType": file.mime_type, "sizeBytes": file.size_bytes, "textBytes": text_bytes});
    Ok((StatusCode::CREATED, Json(stored)).into_response())
}

pub async fn discard(
    LoggedIn(service, caller): LoggedIn,
    FileId(id): FileId,
) -> Result<StatusCode, Refusal> {
    service.discard_upload(&caller, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn read(body: Body, announced_bytes: usize) -> Result<Vec<u8>, Refusal> {
    let (mut chunks, mut content) = (body.into_data_stream(), Vec::new());
    while announced_bytes.max(content.len()) <= MAX_ATTACHMENT_BYTES {
        match tokio::time::timeout(STALL_LIMIT, chunks.next()).await {
            Ok(Some(Ok(chunk))) => content.extend_from_slice(&chunk),
            Ok(None) => return Ok(content),
            Ok(Some(Err(_))) | Err(_) => {
                let error = ErrorShape::invalid("the upload broke off");
                return Err(Refusal(StatusCode::REQUEST_TIMEOUT, error));
            }
        }
    }
    let message = format!("the file is over the limit of {MAX_ATTACHMENT_BYTES} bytes");
    let error = Error::FileTooLarge(message).into();
    Err(Refusal(StatusCode::PAYLOAD_TOO_LARGE, error))
}

fn not_found() -> Refusal {
    Error::FileMissing("the file is no longer stored".to_owned()).into()
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let value = str::from_utf8(headers.get(header::AUTHORIZATION)?.as_bytes()).ok()?;
    let (scheme, token) = value.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

impl From<auth::Error> for Refusal {
    fn from(error: auth::Error) -> Self {
        let status = match error {
            auth::Error::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
            auth::Error::LockedOut { .. } => StatusCode::TOO_MANY_REQUESTS,
            auth::Error::OriginNotAllowed(_) => StatusCode::FORBIDDEN,
            _ => StatusCode::UNAUTHORIZED,
        };
        Self(status, error.into())
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::MissingScope(_) => {
                let error = ErrorShape::new(ErrorCode::Forbidden, error.to_string());
                return Self(StatusCode::FORBIDDEN, error);
            }
            Error::FileMissing(_) => StatusCode::NOT_FOUND,
            Error::Unavailable(_) | Error::Failed(_) => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::UNPROCESSABLE_ENTITY,
        };
        Self(status, error.into())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self(status, error) = self;
        let advice = match error.retry_after_ms {
            Some(wait) => Some([(header::RETRY_AFTER, wait.div_ceil(1000).to_string())]),
            None => (status == StatusCode::UNAUTHORIZED)
                .then(|| [(header::WWW_AUTHENTICATE, "Bearer".to_owned())]),
        };
        (status, advice, Json(json!({"error": error}))).into_response()
    }
}
