//! Files over HTTP, beside the socket, so that a slow one holds up no chat.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use claw_protocol::{ErrorCode, ErrorShape, Scope};
use futures_util::StreamExt;
use serde_json::json;

use super::accept::Visitor;
use super::auth::{Offer, Principal};
use super::{Edge, EdgeSlot};
use crate::rpc::attachments;
use crate::store::StoreError;
use crate::transcript::{MAX_ATTACHMENT_BYTES, decode_file};

/// An upload may be as slow as its link, but not stand still.
const STALL_LIMIT: Duration = Duration::from_secs(60);

/// A request with a valid credential, and with write scope unless it only reads.
pub struct Authorised {
    edge: Arc<Edge>,
    user: Principal,
}

/// A status, and the error in the protocol's shape.
pub struct Refusal(StatusCode, ErrorShape);

impl FromRequestParts<EdgeSlot> for Authorised {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, slot: &EdgeSlot) -> Result<Self, Refusal> {
        let (Some(edge), Some(visitor)) = (slot.get(), request.extensions.get::<Visitor>()) else {
            return Err(Refusal(
                StatusCode::SERVICE_UNAVAILABLE,
                ErrorShape::retry_later("the pod is starting"),
            ));
        };
        let arrival = edge.credentials.arrival(visitor.peer, &request.headers);
        let scope = if request.method.is_safe() {
            Scope::Read
        } else {
            Scope::Write
        };
        // Behind a login proxy, any site's form could otherwise post as its visitor.
        if let Some(origin) = arrival.origin.as_ref().filter(|_| scope == Scope::Write) {
            origin
                .check(&edge.allowed_origins)
                .map_err(|error| Refusal(StatusCode::FORBIDDEN, error))?;
        }
        let offer = Offer {
            token: bearer(&request.headers),
            ..Offer::default()
        };
        let grant = edge.authenticate(&arrival, &offer).await;
        let user = grant.map_err(Refusal::of_credential)?.principal;
        if user.ceiling < Some(scope) {
            let error = ErrorShape::new(
                ErrorCode::Forbidden,
                format!("missing scope: {}", scope.name()),
            );
            return Err(Refusal(StatusCode::FORBIDDEN, error));
        }
        Ok(Self {
            edge: edge.clone(),
            user,
        })
    }
}

/// The id in the path. What is no UUID names no file.
pub struct FileId(String);

impl FromRequestParts<EdgeSlot> for FileId {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, slot: &EdgeSlot) -> Result<Self, Refusal> {
        match Path::<String>::from_request_parts(request, slot).await {
            Ok(Path(id)) if uuid::Uuid::try_parse(&id).is_ok() => Ok(Self(id)),
            _ => Err(not_found()),
        }
    }
}

pub async fn download(
    Authorised { edge, user }: Authorised,
    FileId(id): FileId,
) -> Result<Response, Refusal> {
    let stored = edge.api.runner.store.attachment(&user.tenant, &id).await?;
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
    Authorised { edge, user }: Authorised,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Refusal> {
    let text = |name| {
        headers
            .get(name)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
    };
    let announced = text(header::CONTENT_LENGTH).parse().unwrap_or(0);
    let (content, declared_type) = (
        read(body, announced).await?,
        text(header::CONTENT_TYPE).to_owned(),
    );
    let checking = tokio::task::spawn_blocking(move || {
        let file = attachments::check("the file", &declared_type, &content)?;
        let text_bytes = (!file.is_image()).then(|| decode_file(&content).len());
        Ok((file, text_bytes, content))
    });
    let checked = checking
        .await
        .unwrap_or_else(|_| Err(ErrorShape::invalid("the file cannot be read")));
    let (file, text_bytes, content) =
        checked.map_err(|error| Refusal(StatusCode::UNPROCESSABLE_ENTITY, error))?;
    edge.api
        .runner
        .store
        .upload(&user.tenant, &user.name, &file, &content)
        .await?;
    let stored = json!({"id": file.id, "mimeType": file.mime_type, "sizeBytes": file.size_bytes, "textBytes": text_bytes});
    Ok((StatusCode::CREATED, Json(stored)).into_response())
}

/// Removes an upload of the caller's that no message has.
pub async fn discard(
    Authorised { edge, user }: Authorised,
    FileId(id): FileId,
) -> Result<StatusCode, Refusal> {
    edge.api
        .runner
        .store
        .discard_upload(&user.tenant, &user.name, &id)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn read(body: Body, announced_bytes: usize) -> Result<Vec<u8>, Refusal> {
    let (mut chunks, mut content) = (body.into_data_stream(), Vec::new());
    while announced_bytes.max(content.len()) <= MAX_ATTACHMENT_BYTES {
        match tokio::time::timeout(STALL_LIMIT, chunks.next()).await {
            Ok(Some(Ok(chunk))) => content.extend_from_slice(&chunk),
            Ok(None) => return Ok(content),
            Ok(Some(Err(_))) | Err(_) => {
                return Err(Refusal(
                    StatusCode::REQUEST_TIMEOUT,
                    ErrorShape::invalid("the upload broke off"),
                ));
            }
        }
    }
    let error = ErrorShape::invalid(format!(
        "the file is over the limit of {MAX_ATTACHMENT_BYTES} bytes"
    ));
    Err(Refusal(
        StatusCode::PAYLOAD_TOO_LARGE,
        error.with_details(json!({"reason": "too-large-attachment"})),
    ))
}

fn not_found() -> Refusal {
    let error = ErrorShape::invalid("the file is no longer stored");
    Refusal(
        StatusCode::NOT_FOUND,
        error.with_details(json!({"reason": "missing-attachment"})),
    )
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let value = str::from_utf8(headers.get(header::AUTHORIZATION)?.as_bytes()).ok()?;
    let (scheme, token) = value.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

impl Refusal {
    fn of_credential(error: ErrorShape) -> Self {
        let status = match (error.code, error.retry_after_ms) {
            (ErrorCode::Unavailable, _) => StatusCode::SERVICE_UNAVAILABLE,
            (_, Some(_)) => StatusCode::TOO_MANY_REQUESTS,
            (_, None) => StatusCode::UNAUTHORIZED,
        };
        Self(status, error)
    }
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, error.into())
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
