//! The files of the caller's workspace over HTTP. A file's `ETag` is its hash.

use axum::Json;
use axum::body::Body;
use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::file_body::{IncomingFile, outgoing_file};
use super::logged_in::LoggedIn;
use super::refusal::Refusal;
use crate::domain::Error;
use crate::service::FileAddress;
use crate::workspace::Expected;

/// The agent's id and the file's path.
type Address = Result<Path<(String, String)>, PathRejection>;

pub async fn download(
    LoggedIn(service, caller, counted): LoggedIn,
    address: Address,
) -> Result<Response, Refusal> {
    let Path((agent, path)) = address.map_err(|_| Error::PathNotFound)?;
    let workspace = service.workspace(&caller, Some(&agent))?;
    let file = workspace
        .find(&workspace.path(&path)?)
        .await?
        .ok_or(Error::PathNotFound)?;
    let file = workspace.download(&file).await?;
    let tag = [(header::ETAG, format!("\"{}\"", file.hash))];
    Ok((
        tag,
        outgoing_file(
            &file.mime_type,
            file.bytes,
            service.until_revoked(&caller, file.chunks),
            counted,
        ),
    )
        .into_response())
}

pub async fn upload(
    LoggedIn(service, caller, _counted): LoggedIn,
    address: Address,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Refusal> {
    let Path((agent, path)) =
        address.map_err(|_| Error::Invalid("the path is not UTF-8".to_owned()))?;
    let expected = match headers
        .get(header::IF_MATCH)
        .map(|it| it.to_str().unwrap_or_default())
    {
        // A proxy that compresses a file marks its tag as weak.
        Some(tag) => Expected::Hash(tag.trim_start_matches("W/").trim_matches('"')),
        None if headers.contains_key(header::IF_NONE_MATCH) => Expected::Nothing,
        None => Expected::Anything,
    };
    let (mut incoming, address) = (
        IncomingFile::new(&headers, body, &service, &caller)?,
        FileAddress {
            agent_id: Some(&agent),
            path: &path,
        },
    );
    let saved = service
        .save_file(
            &caller,
            address,
            expected,
            &incoming.declared_type,
            &mut incoming.body,
        )
        .await;
    let file = incoming.finish(saved).await?;
    Ok(
        Json(json!({"path": file.path.as_str(), "size": file.bytes(), "hash": file.version()}))
            .into_response(),
    )
}
