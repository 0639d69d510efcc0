//! All of the caller's data, as one ZIP file.

use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;

use super::logged_in::LoggedIn;
use super::refusal::Refusal;

pub async fn download(LoggedIn(service, caller, counted): LoggedIn) -> Result<Response, Refusal> {
    let pieces = service.download_all(&caller).await?.inspect(move |_| {
        let _until_sent = &counted;
    });
    let headers = [
        (header::CONTENT_TYPE, "application/zip"),
        (
            header::CONTENT_DISPOSITION,
            "attachment; filename=my-data.zip",
        ),
        (header::CACHE_CONTROL, "no-store"),
    ];
    Ok((headers, Body::from_stream(pieces)).into_response())
}
