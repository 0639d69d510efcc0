//! Files over HTTP, beside the socket, so that a slow transfer delays no chat.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::{Body, BodyDataStream, Bytes};
use axum::extract::{FromRequestParts, Path, Query};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use claw_protocol::{ErrorCode, ErrorShape};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::json;

use crate::api::AppState;
use crate::api::listener::TcpClient;
use crate::auth::{self, Offer};
use crate::domain::{Caller, Error, Permission, Scope};
use crate::service::{Service, UploadRoute, check_file_size};
use crate::shares::Counted;

/// An upload may be slow, but fails if nothing arrives for this long.
const STALL_LIMIT: Duration = Duration::from_secs(60);
/// What a refusal calls an upload.
const LABEL: &str = "the file";

/// A request with a valid credential, which counts as one of its tenant's connections.
pub struct LoggedIn(Arc<Service>, Caller, Counted);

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
        let counted = service.admit_connection(&caller)?;
        Ok(Self(service.clone(), caller, counted))
    }
}

/// The id in the path. Every file's id is a UUID.
pub struct FileId(String);

impl FromRequestParts<AppState> for FileId {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, state: &AppState) -> Result<Self, Refusal> {
        match Path::<String>::from_request_parts(request, state).await {
            Ok(Path(id)) if uuid::Uuid::try_parse(&id).is_ok() => Ok(Self(id)),
            _ => Err(Error::file_missing().into()),
        }
    }
}

#[derive(Deserialize)]
pub struct DownloadQuery {
    #[serde(default)]
    scaled: bool,
}

pub async fn download(
    LoggedIn(service, caller, counted): LoggedIn,
    FileId(id): FileId,
    Query(wanted): Query<DownloadQuery>,
) -> Result<Response, Refusal> {
    let stored = service.download(&caller, &id, wanted.scaled).await?;
    let (file, chunks) = stored.ok_or_else(Error::file_missing)?;
    let chunks = chunks.inspect(move |_| {
        let _until_sent = &counted;
    });
    // A user's file must never run as a page of this origin.
    let headers = [
        (header::CONTENT_TYPE, file.mime_type.as_str()),
        (header::CONTENT_LENGTH, &file.bytes.to_string()),
        (header::CONTENT_DISPOSITION, "attachment"),
        (
            header::CONTENT_SECURITY_POLICY,
            "sandbox; default-src 'none'",
        ),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    Ok((headers, Body::from_stream(chunks)).into_response())
}

pub async fn upload(
    LoggedIn(service, caller, _counted): LoggedIn,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Refusal> {
    let text = |name| headers.get(name).and_then(|it| it.to_str().ok());
    let announced = text(header::CONTENT_LENGTH).and_then(|it| it.parse().ok());
    check_file_size(LABEL, announced.unwrap_or(0))?;
    let declared_type = text(header::CONTENT_TYPE).unwrap_or_default();
    let mut body = pin!(pieces(body));
    let uploaded = service
        .upload(&caller, UploadRoute::Ahead, LABEL, declared_type, &mut body)
        .await;
    // A browser that is cut off while it sends shows a network error, and not the refusal.
    while body.next().await.is_some() {}
    let (file, text_bytes) = uploaded.map_err(|error| match error == broke_off() {
        true => Refusal(StatusCode::REQUEST_TIMEOUT, error.into()),
        false => error.into(),
    })?;
    let stored = json!({"id": file.id, "mimeType": file.mime_type, "sizeBytes": file.size_bytes, "textBytes": text_bytes});
    Ok((StatusCode::CREATED, Json(stored)).into_response())
}

pub async fn discard(
    LoggedIn(service, caller, _counted): LoggedIn,
    FileId(id): FileId,
) -> Result<StatusCode, Refusal> {
    service
        .discard_upload(&caller, UploadRoute::Ahead, &id)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Ends with an error if the body stalls, breaks off or passes the limit.
fn pieces(body: Body) -> impl Stream<Item = Result<Bytes, Error>> {
    let next = async |(mut body, bytes): (BodyDataStream, usize)| match tokio::time::timeout(
        STALL_LIMIT,
        body.try_next(),
    )
    .await
    {
        Ok(Ok(Some(piece))) => {
            let bytes = bytes + piece.len();
            check_file_size(LABEL, bytes).map(|()| Some((piece, (body, bytes))))
        }
        Ok(Ok(None)) => Ok(None),
        Ok(Err(_)) | Err(_) => Err(broke_off()),
    };
    stream::try_unfold((body.into_data_stream(), 0), next).fuse()
}

fn broke_off() -> Error {
    Error::Invalid("the upload broke off".to_owned())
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
            Error::FileTooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Error::Exhausted(_) => StatusCode::TOO_MANY_REQUESTS,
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
