//! The files of messages over HTTP, beside the socket, so that a slow transfer delays no chat.

use axum::Json;
use axum::body::Body;
use axum::extract::{FromRequestParts, Path, Query};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::json;

use super::file_body::{IncomingFile, LABEL, outgoing_file};
use super::logged_in::LoggedIn;
use super::refusal::Refusal;
use crate::api::AppState;
use crate::domain::Error;
use crate::service::UploadRoute;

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
    let chunks = service.until_revoked(&caller, chunks);
    Ok(outgoing_file(&file.mime_type, file.bytes, chunks, counted))
}

pub async fn upload(
    LoggedIn(service, caller, _counted): LoggedIn,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Refusal> {
    let mut incoming = IncomingFile::new(&headers, body, &service, &caller)?;
    let uploaded = service
        .upload(
            &caller,
            UploadRoute::Ahead,
            LABEL,
            &incoming.declared_type,
            &mut incoming.body,
        )
        .await;
    let file = incoming.finish(uploaded).await?;
    let text = service.text_of_upload(&caller, &file).await?;
    let text_bytes = text.as_ref().and_then(|it| it.as_ref().ok());
    let mut stored = json!({"id": file.id, "mimeType": file.mime_type, "sizeBytes": file.size_bytes, "textBytes": text_bytes});
    if let Some(Err(problem)) = text {
        stored["problem"] = problem.into();
    }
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
