//! A file as the body of a request or a response.

use std::time::Duration;

use axum::body::{Body, BodyDataStream, Bytes};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};

use super::refusal::Refusal;
use crate::blobs::check_file_size;
use crate::domain::{Caller, Error};
use crate::service::Service;
use crate::shares::Counted;

/// An upload may be slow, but fails if nothing arrives for this long.
const STALL_LIMIT: Duration = Duration::from_secs(60);
/// What a refusal calls an upload.
pub const LABEL: &str = "the file";

pub struct IncomingFile {
    /// In lower case, without parameters.
    pub declared_type: String,
    pub body: BoxStream<'static, Result<Bytes, Error>>,
}

impl IncomingFile {
    pub fn new(
        headers: &HeaderMap,
        body: Body,
        service: &Service,
        caller: &Caller,
    ) -> Result<Self, Refusal> {
        let text = |name| {
            headers
                .get(name)
                .and_then(|it| it.to_str().ok())
                .unwrap_or_default()
        };
        check_file_size(LABEL, text(header::CONTENT_LENGTH).parse().unwrap_or(0))?;
        let declared_type = text(header::CONTENT_TYPE)
            .split(';')
            .next()
            .unwrap_or_default();
        Ok(Self {
            declared_type: declared_type.trim().to_lowercase(),
            body: service.until_revoked(caller, pieces(body)).boxed(),
        })
    }

    /// Reads to the end, because a browser that is cut off while it sends shows a network error, and not the refusal.
    pub async fn finish<T>(mut self, stored: Result<T, Error>) -> Result<T, Refusal> {
        while self.body.next().await.is_some() {}
        stored.map_err(|error| match error == broke_off() {
            true => Refusal(StatusCode::REQUEST_TIMEOUT, error.into()),
            false => error.into(),
        })
    }
}

/// A user's file must never run as a page of this origin.
pub fn outgoing_file(
    mime_type: &str,
    bytes: usize,
    chunks: impl Stream<Item = Result<Bytes, Error>> + Send + 'static,
    counted: Counted,
) -> Response {
    let chunks = chunks.inspect(move |_| {
        let _until_sent = &counted;
    });
    let headers = [
        (header::CONTENT_TYPE, mime_type),
        (header::CONTENT_LENGTH, &bytes.to_string()),
        (header::CONTENT_DISPOSITION, "attachment"),
        (
            header::CONTENT_SECURITY_POLICY,
            "sandbox; default-src 'none'",
        ),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (headers, Body::from_stream(chunks)).into_response()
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
